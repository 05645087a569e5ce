"""The sampler for those who run the model themselves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.labels import Labels
from ..core.problem import DEFAULT_CHAINS, DEFAULT_ESS, Problem, parse_limits
from ..core.records import Request
from ..evaluate.blackbox import SIMULATOR, interpret
from ..results.result import Result
from .naming import check_names
from .parts import compare_with
from .run import Model, Run


class Sampler:
    """`leapfit.sample` turned inside out. The arguments are the same, and so are the draws.

    >>> sampler = leapfit.Sampler(x0, seed=1)
    >>> while not sampler.done:
    ...     for request in sampler.ask():
    ...         sampler.tell(request.id, log_prob(request.point))
    >>> result = sampler.result()

    With `log_prob(x, outputs)`, it asks about `x[slow]`, and is told the simulator's outputs.
    """

    def __init__(
        self,
        x0: ArrayLike,
        *,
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
        noisy: bool = False,
        multimodal: bool = False,
        surrogate: Any = None,
        warm_start: Result | None = None,
        chains: int = DEFAULT_CHAINS,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        problem = Problem.parse(
            x0, bounds=bounds, periodic=periodic, names=names, noisy=noisy,
            multimodal=multimodal, chains=chains, seed=seed, labels=labels, derived=derived,
            prior_is=prior_is, has_log_prior=log_prior is not None,
            has_simulator=log_prob is not None, slow=slow,
        )  # fmt: skip
        limits = parse_limits(problem, ess, max_evals, approximate)
        comparison = None if log_prob is None else compare_with(log_prob, problem, log_prior)
        self._run = Run(problem, limits, Model(log_prior, comparison, surrogate, warm_start))
        self._names_fit = False

    @property
    def done(self) -> bool:
        """Whether the last `ask` found that the run is over."""
        return self._run.done

    def ask(self) -> list[Request]:
        """New points to evaluate: none while the sampler waits for answers, or once it is done."""
        return self._run.ask()

    def tell(self, id: int, value: Any) -> None:
        """Answer a request, in any order: a number, a tuple with blobs, outputs, or an exception."""
        if id not in self._run.pending:
            raise InputError(
                f"No request with id {id!r} is waiting. Answer each request of ask() once."
            )
        name = SIMULATOR if self._run.problem.slow else "log_prob"
        self._run.tell(interpret(self._run.pending[id], value, name=name))
        self._names_fit = self._names_fit or check_names(self._run.problem, self._run.calls)

    def result(self) -> Result:
        """The draws and the verdict so far."""
        return self._run.result()._described(self._run.problem)
