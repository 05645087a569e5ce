"""How a sampling method asks for values.

A method's `round` is a generator. It yields a `Demand`, is resumed with the ids of those points
once all their values are in `Context.calls`, and at last returns the next state. Given the same
state, context and values, it must ask for the same points: a stored run resumes by repeating its
last round.
"""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import jax
import numpy as np

from ..core.calls import Calls
from ..core.energy import Energy
from ..core.problem import Problem
from ..core.records import Report

T = TypeVar("T")


class Demand(Protocol):
    """`size` points, in numbered slots. Some may depend on the values of others."""

    size: int

    @property
    def phase(self) -> str | np.ndarray:
        """Of all the points, or of each."""

    def ask(self) -> list[tuple[int, np.ndarray]]:
        """The slots and points that can be evaluated now. Each is given once."""

    def tell(self, slot: int, value: float) -> None:
        """The log-posterior at a slot: -inf beyond a wall, NaN for a failed call."""


Asking = Generator[Demand, np.ndarray, T]


class Batch:
    """Points that can all be evaluated at once."""

    def __init__(self, points: np.ndarray, phase: str | np.ndarray) -> None:
        self.phase, self.size = phase, len(points)
        self._unasked = list(enumerate(points))

    def ask(self) -> list[tuple[int, np.ndarray]]:
        asked, self._unasked = self._unasked, []
        return asked

    def tell(self, slot: int, value: float) -> None:
        pass


@dataclass(frozen=True, eq=False)
class Context:
    """All that a round may depend on, besides the state."""

    problem: Problem
    calls: Calls
    rng: np.random.Generator  # derived from the seed and the number of the round
    calls_left: int  # at the start of the round. A demand that overruns them ends the run
    ess: float  # reached so far
    ess_wanted: float  # may be infinite

    def values(self, points: np.ndarray, phase: str) -> Asking[np.ndarray]:
        """Ask for a batch, and give the log-posterior at its points."""
        return self.calls.values((yield Batch(points, phase)))


class State(Protocol):
    """A frozen dataclass of NumPy arrays, numbers, strings, None, tuples and further such."""

    @property
    def report(self) -> Report: ...


class Method(Protocol):
    def begin(self, problem: Problem) -> Any:
        """The state before any call."""

    def round(self, state: Any, context: Context) -> Asking[Any]:
        """Run one round with a frozen surrogate, and return the next state."""

    def energy(self, state: Any, problem: Problem) -> Energy | None:
        """The current surrogate, in the user's units."""


class Round:
    """A round in progress. The method's code runs in float64 here, and the user's never does."""

    def __init__(self, method: Method, state: State, context: Context) -> None:
        self._steps = method.round(state, context)
        self.demand: Demand | None = None
        self.state = state

    def advance(self, ids: np.ndarray | None) -> None:
        """Hand over the finished demand's ids. `demand` becomes None when the round is over."""
        with jax.enable_x64(True), np.errstate(all="ignore"):
            try:
                self.demand = self._steps.send(ids)  # type: ignore[arg-type]
            except StopIteration as end:
                self.demand, self.state = None, end.value

    def ask(self) -> list[tuple[int, np.ndarray]]:
        with jax.enable_x64(True), np.errstate(all="ignore"):
            return self.demand.ask() if self.demand else []
