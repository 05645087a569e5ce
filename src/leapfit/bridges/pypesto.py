"""A sampler for `pypesto.sample.sample`."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import FileError, InputError
from ..evaluate.blackbox import CallFailed
from ..store.saved import read
from ._shared import GUESSES, check_options, flat, guess_seed, needs, run, verdict

with needs("pypesto"):
    from pypesto import Problem
    from pypesto.history import NoHistory
    from pypesto.objective import NegLogParameterPriors
    from pypesto.result import McmcPtResult
    from pypesto.sample import Sampler

    from ._petab import parts_of, split

__all__ = ["LeapfitSampler"]


class LeapfitSampler(Sampler):
    """Takes the options of `leapfit.sample` that do not pose the problem, as a dict or by name.

    Attributes:
        result: The `leapfit.Result` of the last run.
        times: For a PEtab problem, those of each series in `result.outputs`. Else it is empty.
    """

    def __init__(self, options: Mapping[str, Any] | None = None, **more: Any) -> None:
        super().__init__()
        self.options = {**(options or {}), **more}
        check_options(self.options)

    def initialize(self, problem: Problem, x0: Any) -> None:
        self.problem = problem
        problem.objective.history = NoHistory()  # as pyPESTO's own samplers do
        guesses = problem.x_guesses if x0 is None else np.array(x0, dtype=float, ndmin=2)
        self._has_guess = bool(len(guesses))
        if self._has_guess:
            if guesses.shape[1] not in (problem.dim, problem.dim_full):
                raise InputError(
                    f"x0 has {guesses.shape[1]} values. Give one for each of the {problem.dim} "
                    "free parameters, on the problem's scales."
                )
            self._guesses = np.array([problem.get_reduced_vector(x) for x in guesses])
        elif np.isfinite([problem.lb_init, problem.ub_init]).all():
            rng = np.random.default_rng(guess_seed(self.options.get("seed")))
            self._guesses = rng.uniform(problem.lb_init, problem.ub_init, (GUESSES, problem.dim))
        else:
            raise InputError("There is no x0, and a bound is infinite. Give x0, or optimise first.")

    def sample(self, n_samples: int | None, beta: float = 1.0) -> None:
        """`n_samples` caps the calls, as it does for Metropolis. The run stops sooner at `ess`."""
        if beta != 1:
            raise InputError("leapfit samples no tempered posterior. Use it as the only sampler.")
        if n_samples is not None and "max_evals" in self.options:
            raise InputError("n_samples and max_evals both cap the calls. Give n_samples=None.")
        problem, self.times = self.problem, {}
        model: dict[str, Any] = {
            "log_prob": functools.partial(_log_posterior, problem.objective, problem.x_priors)
        }
        if (parts := split(problem)) and not _holds_values_alone(self.options.get("store")):
            simulator, likelihood = parts
            model = {"log_prob": likelihood, "simulator": simulator, "slow": simulator.slow}
            if len(parts_of(problem.objective)) > 1:
                model["log_prior"] = functools.partial(_log_prior, problem.objective)
            self.times = {key: each.times for key, each in simulator.series.items()}
        defaults: dict[str, Any] = {
            "max_evals": n_samples,
            "multimodal": not self._has_guess or None,
        }
        self.result = run(
            x0=self._guesses, **model,
            bounds=np.column_stack([problem.lb, problem.ub]),
            names=[problem.x_names[i] for i in problem.x_free_indices],
            **defaults | self.options,
        )  # fmt: skip

    def get_samples(self) -> McmcPtResult:
        """One trace of all chains, since pyPESTO reads further traces as hotter ones."""
        result, priors = self.result, self.problem.x_priors
        draws = flat(result.draws)
        return McmcPtResult(
            trace_x=draws[None],
            trace_neglogpost=-flat(result.log_prob)[None],
            trace_neglogprior=np.array([[0.0 if priors is None else priors(x) for x in draws]]),
            betas=np.ones(1),
            burn_in=0,
            # pyPESTO's ESS is n / (1 + this). Too few draws to judge have an ESS of 0.
            auto_correlation=len(draws) / result.ess - 1 if result.ess else np.inf,
            effective_sample_size=result.ess,
            message=verdict(result),
        )


def _log_posterior(objective: Any, priors: Any, x: np.ndarray) -> float:
    value = objective(x)  # a problem's objective includes its priors
    if value == math.inf and not _is_ruled_out(objective, priors, x):
        raise CallFailed(
            "inf",
            "The objective is infinite, which is how pyPESTO reports a solver that failed. If the "
            "density there is truly zero, say so in the bounds or in x_priors_defs",
        )
    return -value


def _is_ruled_out(objective: Any, priors: Any, x: np.ndarray) -> bool:
    if priors is not None and priors(x) == math.inf:
        return True
    return _log_prior(objective, x) == -math.inf


def _log_prior(objective: Any, x: np.ndarray) -> float:
    full = objective.pre_post_processor.preprocess(x=x)
    priors = (part for part in parts_of(objective) if isinstance(part, NegLogParameterPriors))
    return -sum(float(part.neg_log_density(full)) for part in priors)


def _holds_values_alone(store: Any) -> bool:
    """Whether this store's run was made without outputs. It then goes on as it began."""
    path = store and Path(store).expanduser()
    try:
        return bool(path and path.is_file() and read(path).problem.slow is None)
    except FileError:  # it is empty; or else the run will say what is wrong
        return False
