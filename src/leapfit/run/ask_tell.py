"""The sampler for those who run the model themselves."""

from __future__ import annotations

import contextlib
import numbers
import os
import time
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import FileError, InputError, LeapfitWarning
from ..core.records import Request
from ..evaluate.blackbox import SIMULATOR, interpret
from ..problem.labels import Labels
from ..problem.posing import pose
from ..problem.problem import DEFAULT_CHAINS, DEFAULT_ESS
from ..results.result import Result
from ..store.writer import open_store
from .design import parse_design
from .drive import out_of_time, warn_unless_converged
from .learned import is_learned, limits_for
from .naming import check_names
from .parts import compare_with, is_in_user_units
from .recheck.recheck import Given
from .run import Model, Run
from .same_problem import keep_description, stored_problem
from .signals import parse_deadline
from .stored import StoredRun

# When a round is set aside, its rows pass to other points while its jobs may still be running. The
# ids that are given out then move on by this much, so that no late answer is taken for a new point.
_IDS_APART = 10**7
# A notebook's cell that is run again makes its new sampler before it drops the old one.
_HOLDERS: weakref.WeakValueDictionary[Path, Sampler] = weakref.WeakValueDictionary()


class Sampler:
    """`leapfit.sample` turned inside out. The arguments are the same, and so are the draws.

    >>> sampler = leapfit.Sampler(x0, seed=1)
    >>> while not sampler.done:
    ...     for request in sampler.ask():
    ...         sampler.tell(request.id, log_prob(request.point))
    >>> result = sampler.result()

    Args:
        x0: A guess, or several; or a dict or a Series, which gives the names.
        priors: For each name: a SciPy distribution, a pair for a uniform prior, or a fixed number.
        prior_transform: From the unit cube to the parameters.
        log_prob: Only for a simulator: `log_prob(x, outputs)`, such as a ready likelihood. The
            sampler then asks about `x[slow]`, and is told the simulator's outputs.
        slow: The names or indices of the simulator's parameters, in its order. By default, all.
        approximate: Give the surrogate's draws, with its error measured, after far fewer calls.
        log_prior: Cheap, and added to the answers. Where it is -inf, nothing is asked.
        bounds: A (low, high) pair for each parameter, or a dict of them by name.
        periodic: The indices or names of the parameters that wrap round at their bounds.
        names: A name for each parameter.
        labels: For pictures, LaTeX and GetDist: a list, or a dict by name.
        derived: A name for each value of an answer after the first.
        prior_is: "uniform" or "normalised", for `leapfit.compare`.
        ess: Stop at this many effective draws.
        max_evals: Stop at this many requests.
        max_time: Ask for nothing more after this many seconds.
        noisy: The exponential of an answer is only an unbiased estimate.
        multimodal: False stays near `x0`. True also searches around the guesses at open ends.
        surrogate: None for the learned default, or any other that `sample` takes.
        warm_start: An earlier result, or `(points, answers)` of runs that it did not ask for.
        chains: The number of chains.
        store: A file that keeps every answer. A sampler that is made again with the same arguments
            goes on from there. It asks again for what is unanswered, under the same ids, and those
            may also be told at once.
        seed: The same seed gives the same draws, in whatever order the answers come.

    Args:
        log_prob: Only with a simulator: the cheap `log_prob(x, outputs)`, or a ready likelihood.
        x0, priors, prior_transform, log_prior, bounds, periodic: As for `leapfit.sample`.
        names, labels, derived, prior_is, slow, noisy, multimodal: Likewise.
        approximate, ess, max_evals, surrogate, warm_start, chains, store, seed: Likewise.
        max_time: After this many seconds, `ask` returns nothing and sets `done`.
    """

    def __init__(
        self,
        x0: ArrayLike | Mapping[str, Any] | None = None,
        *,
        priors: Mapping[Any, Any] | None = None,
        prior_transform: Callable[[np.ndarray], ArrayLike] | None = None,
        log_prob: Callable[..., Any] | None = None,
        slow: Sequence[int | str] | None = None,
        approximate: bool = False,
        log_prior: Callable[[np.ndarray], float] | None = None,
        bounds: Any = None,
        periodic: Sequence[int | str] | None = None,
        names: Sequence[str] | None = None,
        labels: Labels = None,
        derived: Sequence[str] | None = None,
        prior_is: str | None = None,
        ess: float = DEFAULT_ESS,
        max_evals: int | None = None,
        max_time: float | None = None,
        noisy: bool = False,
        multimodal: bool | None = None,
        surrogate: Any = None,
        warm_start: Result | tuple[Any, Any] | None = None,
        chains: int = DEFAULT_CHAINS,
        store: str | os.PathLike[str] | None = None,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        self._deadline, self._out_of_time = parse_deadline(max_time), False
        problem, prior = pose(
            x0, priors=priors, prior_transform=prior_transform, plain=is_in_user_units(surrogate),
            bounds=bounds, periodic=periodic, names=names, noisy=noisy or is_learned(log_prob),
            multimodal=multimodal, chains=chains, seed=seed, labels=labels, derived=derived,
            prior_is=prior_is, has_log_prior=log_prior is not None,
            has_simulator=log_prob is not None, slow=slow,
        )  # fmt: skip
        limits = limits_for(log_prob, problem, ess, max_evals, approximate)
        self._posed = problem.as_posed
        comparison = None if log_prob is None else compare_with(log_prob, self._posed, log_prior)
        earlier = parse_design(warm_start, self._posed, log_prob)
        model = Model(log_prior, comparison, surrogate, earlier, prior)
        self._names_fit, self._first_id = False, 0
        if store is None:
            self._run, self._closing = Run(problem, limits, model), None
            return
        if isinstance(store, str | os.PathLike) and (holder := _HOLDERS.get(_key(store))):
            holder.close()
        with contextlib.ExitStack() as stack:
            opened = stack.enter_context(open_store(store))
            problem = stored_problem(opened, problem, model, seeded=isinstance(seed, numbers.Real))
            self._run = run = StoredRun(opened, problem, limits, model, Given(problem.guesses))
            self._names_fit = check_names(self._posed, run.calls)
            run.prepare(None)
            self._first_id = _IDS_APART * opened.renumberings
            if run.done:
                keep_description(opened, problem, limits)
            elif opened.saved:
                run.ask_early()
            self._closing = weakref.finalize(self, stack.pop_all().close)
        _HOLDERS[_key(store)] = self
        if run.done:
            self.close()

    @property
    def done(self) -> bool:
        """Whether the last `ask` found that the run is over, or that `max_time` is."""
        return self._run.done or self._out_of_time

    def ask(self) -> list[Request]:
        """New points to evaluate: none while the sampler waits for answers, or once it is done."""
        self._out_of_time = time.monotonic() >= self._deadline
        if self.done:
            return []
        self._check_open()
        requests = self._run.ask()
        if self._run.done:
            self.close()
        return [request._replace(id=request.id + self._first_id) for request in requests]

    def tell(self, id: int, value: Any) -> None:
        """Answer one request, in any order.

        Args:
            id: The `id` of a request that `ask` gave.
            value: What the model gave at its `point`: a number, a tuple of a number and blobs, or
                a simulator's outputs; or the exception with which it failed.
        """
        if not isinstance(id, numbers.Real):
            raise InputError(
                f"id is {id!r:.60}, and not the number of a request. Write tell(request.id, value) "
                "for each request of ask(). To use runs that it did not ask for, pass them to "
                "Sampler as warm_start=(points, answers)."
            )
        if 0 <= id < self._first_id:
            warnings.warn(
                f"Request {id} is of a round that the run has set aside, so its answer is not "
                "used. Call ask() for the new round.",
                LeapfitWarning,
                stacklevel=2,
            )
            return
        if id - self._first_id not in self._run.pending:
            raise InputError(
                f"No request with id {id!r} is waiting. Answer each request of ask() once."
            )
        self._check_open()
        name = SIMULATOR if self._run.problem.slow else "log_prob"
        self._run.tell(interpret(self._run.pending[id - self._first_id], value, name=name))
        self._names_fit = self._names_fit or check_names(self._posed, self._run.calls)

    def result(self) -> Result:
        """The draws and the verdict so far."""
        ending = out_of_time(self._run) if self._out_of_time else None
        result = self._run.result(ending=ending)._described(self._posed)
        if self.done:
            warn_unless_converged(result)
        return result

    def close(self) -> None:
        """Let go of the store, for another process. The end of the run, or of a `with`, does so."""
        if self._closing:
            self._closing()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._closing and not self._closing.alive:
            raise FileError(
                "This sampler was closed, or a newer one has taken over its store. Use that one, "
                "or make another with the same arguments."
            )


def _key(store: str | os.PathLike[str]) -> Path:
    return Path(store).expanduser().resolve()
