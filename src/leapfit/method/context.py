"""How the method asks for values.

A round is a generator. It yields a `Batch`, is resumed with the ids of those points once all their
values are in `Context.calls`, and at last returns the next state. Given the same state, context and
values, it must ask for the same points: a stored run resumes by repeating its last round.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..core.calls import Calls
from ..core.records import Report
from ..core.settings import Settings
from ..geometry.modes import Mode
from ..geometry.transform import Transform
from ..problem.problem import Problem
from ..surrogates.protocol import Begin

T = TypeVar("T")

PENALTY = 1e4  # a constant this far below the best value is a code's way to say -inf


class Batch(NamedTuple):
    """Points that can all be evaluated at once."""

    points: np.ndarray
    phase: str | np.ndarray  # of all the points, or of each


Asking = Generator[Batch, np.ndarray, T]


class Earlier(NamedTuple):
    """The run that `warm_start` names."""

    names: tuple[str, ...]
    slow: tuple[int, ...] | None
    calls: Calls
    report: Report


def _never(*_: Any) -> Asking[bool]:
    yield from ()
    return False


class Climb(NamedTuple):
    """The task of one local fit."""

    transform: Transform
    start: int  # the id of a call
    scale: np.ndarray  # a rough length for each unconstrained coordinate
    bias: Callable[[np.ndarray], Any]  # energy that is added to each row, such as a spring's
    noise: float
    budget: float
    # Told each new point and its value, and what the latest costly step gained. True ends the fit.
    stop: Callable[[np.ndarray, float, float], Asking[bool]] = _never
    # Whether a value is about as high as any can be, so that no costly step need confirm it.
    is_high: Callable[[float], bool] = lambda value: False


class Optimiser(NamedTuple):
    run: Callable[[Context, Climb], Asking[Mode | None]]
    cost: float  # the usual calls of one fit from the prior
    randomised: bool  # it can be pulled towards its start, so its fits spread over a plateau
    # Whether the data could be fitted much better than at a mode. None if it cannot tell.
    judge: Callable[[Context, Transform, Mode], bool | None] = lambda *_: None


class Loan(NamedTuple):
    """What an earlier run gives to this one, besides rows to learn from."""

    starts: np.ndarray  # the ids of calls to fit from
    modes: tuple[Mode, ...] = ()
    trust: float = 1.0  # in those rows' values
    notes: tuple[str, ...] = ()
    seeds: tuple[int, ...] = ()  # the ids of calls that fits from the prior have got to already


class Parts(NamedTuple):
    """What the form of the user's model decides. Each part is used through its interface alone."""

    optimiser: Optimiser
    surrogate: Begin
    brought: dict[str, Any]  # the user's own objects, which a store cannot keep
    # From the transform, the starts so far and the noise. None if there is no warm start.
    borrow: Callable[[Context, Transform, np.ndarray, float], Asking[Loan]] | None
    # A check that follows ridges with true calls, where that helps.
    pursue: Callable[[Any, tuple[int, ...], float, Context], Asking[Any]] | None = None
    # The rest take the place of the usual parts, where those would need calls for each parameter.
    begin: Callable[[Context, Any], Asking[Any]] | None = None  # the first round, given the goal
    tune: Callable[[Any, Any, Any, Context], Any] | None = None  # a proposal, from a surrogate
    checks: Callable[[Any, int, Context], list[Any]] | None = None  # of every round
    tips: Callable[[Any, Context], Any] | None = None


@dataclass(frozen=True, eq=False)
class Context:
    """All that a round may depend on, besides the state."""

    problem: Problem
    settings: Settings
    parts: Parts
    calls: Calls
    rng: np.random.Generator  # derived from the seed and the number of the round
    log_prior: Callable[[np.ndarray], np.ndarray]  # of each row, at no cost
    # Rows of draws of the prior, with NaN for a parameter whose prior is improper.
    draw_prior: Callable[[int, np.random.Generator], np.ndarray]
    budget: int  # of calls, in all. A batch that overruns it ends the run
    ess: float  # reached so far
    ess_wanted: float  # may be infinite

    @property
    def calls_left(self) -> int:
        return self.budget - self.calls.n_evals

    def values(self, ids: Any) -> np.ndarray:
        """The log-posterior to learn from, with -inf for a code's large constant penalty."""
        values, raw = self.calls.values(ids), self.calls.rows["log_prob"]
        finite = raw[np.isfinite(raw)]
        low, counts = np.unique(
            finite[finite < finite.max(initial=-np.inf) - PENALTY], return_counts=True
        )
        return np.where(np.isin(raw[ids], low[counts > 2]), -np.inf, values)

    def evaluate(self, points: np.ndarray, phase: str) -> Asking[np.ndarray]:
        """Ask for a batch, and give its `values`."""
        return self.values((yield Batch(points, phase)))


def together(tasks: Sequence[Asking[T]]) -> Asking[list[T]]:
    """Run tasks side by side, so that their points share batches."""
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    while True:
        wanted = {}
        for i, ids in answers.items():
            try:
                wanted[i] = tasks[i].send(ids)
            except StopIteration as end:
                results[i] = end.value
        if not wanted:
            return [results[i] for i in range(len(tasks))]
        sizes = [len(batch.points) for batch in wanted.values()]
        phases = [np.broadcast_to(b.phase, len(b.points)) for b in wanted.values()]
        ids = yield Batch(np.vstack([b.points for b in wanted.values()]), np.concatenate(phases))
        answers = dict(zip(wanted, np.split(ids, np.cumsum(sizes)[:-1]), strict=True))


def ask(points: np.ndarray, phase: str) -> Asking[np.ndarray]:
    """A task of one batch."""
    return (yield Batch(points, phase))
