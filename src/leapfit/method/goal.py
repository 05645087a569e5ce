"""What a run is after: exact draws, or approximate ones. The stages ask it how to go on."""

from __future__ import annotations

from typing import Any, Protocol

from ..core.records import Report
from .context import Asking, Context
from .state import Learning, State, Trial


class Goal(Protocol):
    @property
    def draws(self) -> type:
        """The state of its last stage."""

    @property
    def is_exact(self) -> bool:
        """Whether true calls will accept or reject the surrogate's draws."""

    def search_share(self, context: Context) -> float:
        """Of the budget. A mode is of no use without calls left to explore around it."""

    def round_size(self, state: Learning, context: Context) -> int:
        """The calls of the next round of learning, less the checks that only a last one makes."""

    def is_met(self, state: Learning, trial: Trial, context: Context) -> bool:
        """Whether a surrogate with the errors of this trial is not worth another round."""

    def spare_calls(self, state: Learning, context: Context) -> float:
        """Those that its last stage will not need. With none, learning must end."""

    def begin(self, state: Learning, context: Context) -> Asking[State | None]:
        """The first state of its last stage. None if there is nowhere to start."""

    def advance(self, state: Any, context: Context) -> Asking[State]:
        """A round of its last stage, or a return to learning; the same state if nothing is left."""

    def report(self, found: Report, state: Any, context: Context) -> Report:
        """`found`, with what the last stage adds to it."""
