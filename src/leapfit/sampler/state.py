"""What the default sampler carries from one round to the next."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from ..core.records import Report
from ..core.space import Space
from .coverage import Coverage
from .guide import Guide
from .surrogate import Data


@dataclass(frozen=True, eq=False)
class Epoch:
    """The kept rounds that one frozen surrogate steered."""

    guide: Guide
    proposals: np.ndarray  # (chains, n) call ids
    draws: np.ndarray  # likewise
    normaliser: tuple[float, float] | None = None  # of the proposal density: its log, and the error

    @property
    def normalised(self) -> bool:
        """A bridge has been tried, and did not run out of steps."""
        return self.normaliser is not None and math.isfinite(self.normaliser[0])


@dataclass(frozen=True, eq=False)
class State:
    report: Report
    guide: Guide
    heads: np.ndarray  # the id of each chain's current point
    noise: float
    first_spread: np.ndarray  # of each parameter at the first peak, to tell if it grows for ever
    first_proposal: int  # the id at which the climbing ended
    fitted_at: int  # the number of rows at the last refit
    qualities: tuple[float, ...] = ()  # of each round's proposals, from 0 to 1
    blocked: float = 0.0  # the share of the last round's proposals that had no value
    coverage: Coverage = field(default_factory=Coverage)
    previous: Guide | None = None  # before the last refit
    drifting: bool = True  # that refit found mass which `previous` lacked, or it is too soon to say
    keeping: bool = False  # warm-up is over
    epochs: tuple[Epoch, ...] = ()  # while keeping, the last is that of `guide`
    fruitless_climbs: int = 0  # from scouts, to what proved to be no new mode
    borrowed: Data | None = None  # from a warm start
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def spread_past(self, factor: float, space: Space) -> np.ndarray:
        """Which parameters with an open side have grown by more than `factor` since the climb."""
        closed = np.isfinite(space.low) & np.isfinite(space.high)
        return (self.guide.surrogate.spread > factor * self.first_spread) & ~closed
