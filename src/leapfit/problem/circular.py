"""A prior on a circle, over whichever turn its bounds choose."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core.errors import InputError

_ROUNDING = 1e-3  # of a turn, as when 2 pi is written as 6.283


class Turn:
    """One of SciPy's circular distributions, with its mass moved to the turn from `start`."""

    def __init__(self, prior: Any, start: float, period: float) -> None:
        self._prior, self._start, self.period = prior, start, period
        self._own = _own_start(prior, period)
        self._before = self._unwound(start)

    def support(self) -> tuple[float, float]:
        return self._start, self._start + self.period

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return self._prior.logpdf(self._own + (x - self._own) % self.period)

    def cdf(self, x: Any) -> np.ndarray:
        return self._unwound(x) - self._before

    def ppf(self, shares: np.ndarray) -> np.ndarray:
        turns, rest = np.divmod(shares + self._before, 1)
        x = np.clip(self._prior.ppf(rest), self._own, self._own + self.period)
        return np.clip(x + turns * self.period, *self.support())

    def _unwound(self, x: Any) -> np.ndarray:
        """The distribution function, which rises by one with each turn."""
        turns, rest = np.divmod(x - self._own, self.period)
        return turns + self._prior.cdf(self._own + rest)


def on_its_turn(name: str, prior: Any, low: float, high: float) -> tuple[Turn, bool] | None:
    """None unless it is circular. Also whether the bounds leave it a whole turn."""
    family = getattr(prior, "dist", None)
    if getattr(family, "name", "") not in ("vonmises", "wrapcauchy"):
        return None
    period = 2 * math.pi * prior.kwds.get("scale", (*prior.args, 1, 1, 1)[2])
    own = _own_start(prior, period)
    if low <= own and own + period <= high:
        return Turn(prior, own, period), True
    if not high - low < (1 + _ROUNDING) * period:
        raise InputError(
            f"The prior of {name} is on a circle, and its bounds, ({low:g}, {high:g}), span more "
            f"than its period of {period:g}. Give two that are at most a period apart, or none."
        )
    return Turn(prior, low, period), high - low > (1 - _ROUNDING) * period


def _own_start(prior: Any, period: float) -> float:
    """SciPy's von Mises has no ends, and repeats for ever."""
    start = float(prior.support()[0])
    return start if math.isfinite(start) else float(prior.median()) - period / 2
