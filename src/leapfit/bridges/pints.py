"""Sampling a PINTS posterior."""

from __future__ import annotations

import copy
import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError, ModelError
from ._shared import GUESSES, check_options, guess_seed, needs, run

with needs("pints"):
    import pints

if TYPE_CHECKING:
    from ..results.result import Result

__all__ = ["sample"]


class Chains(np.ndarray):
    """(chains, draws, parameters), as `pints.MCMCController.run` gives, with the whole run."""

    leapfit: Result

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)  # sums are no chains


def sample(log_pdf: pints.LogPDF, x0: ArrayLike | None = None, **options: Any) -> Chains:
    """Draw from a `pints.LogPosterior`, or from any `pints.LogPDF`.

    Args:
        log_pdf: If its likelihood is of one problem, that problem's model is the simulator.
        x0: A guess, or several. Without it, the prior is searched for modes.
        options: Those of `leapfit.sample` that do not pose the problem, and `names`, `periodic`
            and `bounds`, which are by default those of the prior.

    Returns:
        The chains, without warm-up. Their attribute `leapfit` is the `leapfit.Result`.
    """
    if not isinstance(log_pdf, pints.LogPDF):
        raise InputError(
            f"log_pdf is a {type(log_pdf).__name__}. Give a pints.LogPosterior or a pints.LogPDF; "
            "a plain function goes to leapfit.sample."
        )
    check_options(options, also=("names", "bounds", "periodic"))
    is_posterior = type(log_pdf).__call__ is pints.LogPosterior.__call__
    log_prob, prior = (
        (log_pdf.log_likelihood(), log_pdf.log_prior()) if is_posterior else (log_pdf, None)
    )
    options.setdefault("multimodal", x0 is None or None)
    guesses = np.array(
        _prior_draws(prior, options.get("seed")) if x0 is None else x0, float, ndmin=2
    )
    if guesses.shape[-1] != (size := log_pdf.n_parameters()):
        raise InputError(
            f"x0 has {guesses.shape[-1]} values, and log_pdf takes {size}. Give one for each "
            "parameter of the model, and then of the noise."
        )
    if prior is not None:
        options = {"log_prior": prior, "bounds": _support(prior, guesses[0])} | options
    if given_outputs := _given_outputs(log_prob, guesses[0]):
        problem = log_prob.problem()
        options["simulator"] = functools.partial(_simulate, problem.model(), problem.times())
        options["slow"], log_prob = range(problem.n_parameters()), given_outputs
    result = run(log_prob, guesses, **options)
    chains = result.draws.copy().view(Chains)
    chains.leapfit = result
    return chains


def _prior_draws(prior: pints.LogPrior | None, seed: Any) -> np.ndarray:
    if prior is None or type(prior).sample is pints.LogPrior.sample:
        raise InputError("There is no x0, and no prior that can be drawn from. Give x0.")
    before = np.random.get_state()  # noqa: NPY002, since PINTS draws from the global state
    np.random.seed(guess_seed(seed))  # noqa: NPY002
    try:
        return np.reshape(prior.sample(GUESSES), (GUESSES, -1))
    finally:
        np.random.set_state(before)  # noqa: NPY002


def _support(prior: pints.LogPrior, guess: np.ndarray) -> np.ndarray:
    """The ends of the quantile function, where the density does vanish beyond them."""
    if type(prior).__call__ is pints.ComposedLogPrior.__call__:
        cuts = np.cumsum([part.n_parameters() for part in prior._priors])[:-1]
        return np.vstack(list(map(_support, prior._priors, np.split(guess, cuts))))
    bounds = np.tile([-math.inf, math.inf], (len(guess), 1))
    for side, outwards in enumerate((-1e-9, 1e-9)):
        try:
            with np.errstate(all="ignore"):
                ends = np.reshape(prior.icdf(np.full(len(guess), float(side))), len(guess))
        except (NotImplementedError, AttributeError, TypeError, ValueError):
            continue  # then the prior's own -inf keeps the draws inside
        for i in np.flatnonzero(np.isfinite(ends)):
            beyond = guess.copy()
            beyond[i] = ends[i] + outwards * (abs(ends[i]) + abs(guess[i]))
            if prior(beyond) == -math.inf:
                bounds[i, side] = ends[i]
    return bounds


class _Replay:
    """Stands in for a model, and gives the outputs of the one simulation that was made."""

    def __init__(self, times: np.ndarray, count: int) -> None:
        self._times, self._count, self.asked = times, count, False

    def log_prob(self, likelihood: Any, x: np.ndarray, outputs: np.ndarray) -> float:
        self._parameters, self._outputs = x[: self._count].copy(), outputs
        return likelihood(x)

    def simulate(self, parameters: np.ndarray, times: np.ndarray) -> np.ndarray:
        if not (
            np.array_equal(parameters, self._parameters) and np.array_equal(times, self._times)
        ):
            raise ModelError(
                "The likelihood simulates at other parameters or times in some calls. Wrap it in "
                "a plain pints.LogLikelihood, which is called whole."
            )
        self.asked = True
        return self._outputs


def _given_outputs(likelihood: Any, guess: np.ndarray) -> Any:
    """The likelihood as `log_prob(x, outputs)`. None unless it needs just that one simulation."""
    if not isinstance(likelihood, pints.ProblemLogLikelihood):
        return None
    try:
        problem = likelihood.problem()
        replay = _Replay(problem.times(), problem.n_parameters())
        twin = copy.deepcopy(likelihood, {id(problem.model()): replay})
        with np.errstate(all="ignore"):
            replay.log_prob(twin, guess, np.array(problem.values()))
    except Exception:  # a subclass may do anything, and can still be called whole
        return None
    return functools.partial(replay.log_prob, twin) if replay.asked else None


def _simulate(model: Any, times: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    outputs = np.asarray(model.simulate(parameters, times))
    return np.where(np.isinf(outputs), np.nan, outputs)  # which is how its models say they failed
