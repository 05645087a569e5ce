"""`sampler="leapfit"` in bilby."""

from __future__ import annotations

import contextlib
import functools
import math
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import FileError, InputError
from ._shared import GUESSES, flat, guess_seed, needs, run, run_options, verdict

with needs("bilby"):
    from bilby.core.likelihood import _safe_likelihood_call
    from bilby.core.sampler.base_sampler import Sampler
    from bilby.core.utils import logger, random

from ._bilby_prior import LogPrior


class Leapfit(Sampler):
    """Takes the options of `leapfit.sample` that do not pose the problem, and these.

    x0: A guess, as a dict by name. Without it, the prior is searched for modes.
    resume: False deletes the store in `outdir` first.
    """

    sampler_name = "leapfit"
    sampling_seed_key = "seed"

    @property
    def default_kwargs(self) -> dict[str, Any]:
        return run_options() | {"workers": None, "multimodal": None, "x0": None, "resume": True}

    @classmethod
    def get_expected_outputs(cls, outdir: str, label: str) -> tuple[list[str], list[str]]:
        return [str(Path(outdir) / f"{label}_leapfit.db")], []

    def run_sampler(self) -> Any:
        names, priors, options = self.search_parameter_keys, self.priors, dict(self.kwargs)
        log_prior = LogPrior(priors, names)
        x0, resume = options.pop("x0"), options.pop("resume")
        guesses = self._prior_draws(options["seed"]) if x0 is None else self._vector(x0)
        constrained = bool(self.constraint_parameter_keys)
        defaults = {
            "workers": self.npool or 1,
            "multimodal": x0 is None or None,
            "seed": random.rng,
            "prior_is": None if constrained else "normalised",
            "store": self._own_store(resume) if options["store"] is None else None,
        }
        options |= {name: value for name, value in defaults.items() if options[name] is None}
        log_likelihood = functools.partial(
            _log_likelihood, self.likelihood, self.parameters, names, self.use_ratio
        )
        try:
            with _exiting_with(self.exit_code, takes_alarm=options["max_time"] is None):
                found = run(
                    log_likelihood, guesses, log_prior=log_prior, names=names,
                    bounds=log_prior.bounds, periodic=log_prior.periodic, **options,
                )  # fmt: skip
        except FileError as error:
            error.add_note("To start afresh in bilby, give a new label, or resume=False.")
            raise
        (logger.info if found.converged else logger.warning)(verdict(found))

        result, log_share = self.result, math.log(priors.normalize_constraint_factor(tuple(names)))
        result.samples = flat(found.draws)
        log_priors = np.array([log_prior(x) for x in result.samples])
        result.log_likelihood_evaluations = flat(found.log_prob) - log_priors
        result.log_prior_evaluations = log_priors + log_share
        result.log_evidence = found.log_evidence + log_share
        result.log_evidence_err = found.log_evidence_error
        result.num_likelihood_evaluations = found.n_evals
        result.meta_data["leapfit"] = {
            "converged": bool(found.converged), "verdict": verdict(found), "ess": float(found.ess),
        }  # fmt: skip
        # A pool or an earlier result cannot go in the result's file.
        result.sampler_kwargs = {
            name: value if isinstance(value, str | float | int | dict | None) else repr(value)
            for name, value in self.kwargs.items()
        }
        return result

    def _time_likelihood(self, n_evaluations: int = 0) -> float:
        return math.nan  # bilby would spend 100 calls on it

    def _check_cached_result(self, result_class: Any = None) -> None:
        # A saved result may be of an unfinished run. The store goes on, or repeats it for one call.
        self.cached_result = None

    def _own_store(self, resume: bool) -> Path:
        store = Path(self.get_expected_outputs(self.outdir, self.label)[0][0])
        store.parent.mkdir(parents=True, exist_ok=True)
        for file in () if resume else (store, Path(f"{store}-journal")):
            file.unlink(missing_ok=True)
        return store

    def _prior_draws(self, seed: Any) -> np.ndarray:
        names = list(self.search_parameter_keys)
        before, random.Generator.rng = random.rng, np.random.default_rng(guess_seed(seed))
        try:
            return self.priors.sample_subset_constrained_as_array(names, GUESSES).T
        finally:
            random.Generator.rng = before

    def _vector(self, x0: Any) -> list[float]:
        names = self.search_parameter_keys
        if not isinstance(x0, Mapping) or not set(names) <= set(x0):
            raise InputError(f"x0 is {x0!r:.80}. Give a dict with a value for: {', '.join(names)}.")
        return [x0[name] for name in names]


@contextlib.contextmanager
def _exiting_with(code: int, takes_alarm: bool) -> Iterator[None]:
    """As bilby's own samplers end on a signal. A scheduler knows by the code to run them again."""
    alarm = getattr(signal, "SIGALRM", None)  # which Windows lacks
    is_main = threading.current_thread() is threading.main_thread()
    is_taken = alarm and takes_alarm and is_main and signal.getsignal(alarm) is signal.SIG_DFL
    if is_taken:
        signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as end:
        if hasattr(end, "result"):  # so it was the run that a signal stopped
            raise SystemExit(code) from end
        raise
    finally:
        if is_taken:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)


def _log_likelihood(
    likelihood: Any, fixed: dict[str, float], names: Sequence[str], ratio: bool, x: np.ndarray
) -> float:
    value = _safe_likelihood_call(likelihood, fixed | dict(zip(names, x, strict=True)), ratio)
    # bilby's likelihoods write -inf as the least float.
    return -math.inf if value == np.nan_to_num(-math.inf) else value
