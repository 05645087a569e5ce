"""Unbounded coordinates that leave the interior of the box alone.

A logit of wide bounds bends ridges that were straight. This map is the identity far from a bound,
and a logarithm within a length `bend` of it. As `bend` grows it becomes the logit, or the log.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.space import Space

_BENDS = 4.0 ** np.arange(-2, 5)  # to try, in standard deviations
_WORTHWHILE_GAIN = 0.04  # nats a point
_MOST_REFITTED = 100  # parameters: each costs a regression on the others


@dataclass(frozen=True, eq=False)
class Warp:
    low: np.ndarray  # both infinite for a periodic parameter, which is left as it is
    high: np.ndarray
    bend: np.ndarray

    @classmethod
    def around(cls, space: Space, x: np.ndarray) -> Warp:
        """A first choice: straight near the points `x`, and most of the way to the bounds."""
        low = np.where(space.periodic, -np.inf, space.low)
        high = np.where(space.periodic, np.inf, space.high)
        room = np.median(np.minimum(x - low, high - x), axis=0)
        return cls(low, high, np.where(np.isfinite(room) & (room > 0), room / 8, 1.0))

    @classmethod
    def identity(cls, dim: int) -> Warp:
        return cls(np.full(dim, -np.inf), np.full(dim, np.inf), np.ones(dim))

    def free(self, x: np.ndarray) -> np.ndarray:
        above, below = self._room(x)
        return x + self.bend * (above - below)

    @np.errstate(invalid="ignore")  # in the forms that an infinite bound leaves unused
    def bounded(self, u: np.ndarray) -> np.ndarray:
        def soft(gap: np.ndarray) -> np.ndarray:
            return self.bend * np.logaddexp(0, gap / self.bend)

        # Three forms of one function, each free of cancellation in its own range.
        near_low = self.low + (soft(u - self.low) - soft(u - self.high))
        near_high = self.high - (soft(self.high - u) - soft(self.low - u))
        inside = u + (soft(self.low - u) - soft(u - self.high))
        x = np.where(u < self.low, near_low, np.where(u > self.high, near_high, inside))
        # Models are often singular on a bound. What rounds to one goes past it, and costs no call.
        x = np.where(x <= self.low, np.nextafter(self.low, -np.inf), x)
        return np.where(x >= self.high, np.nextafter(self.high, np.inf), x)

    def interior(self, x: np.ndarray) -> np.ndarray:
        """Whether each point is strictly within the bounds, and so has free coordinates."""
        return np.asarray(((x > self.low) & (x < self.high)).all(-1))

    def resolves(self, u: np.ndarray) -> np.ndarray:
        """Whether floating point can tell each point of free coordinates from the bounds."""
        # Walkers ask this at every stride, and are seldom near a bound.
        clear = self.interior(u)
        return clear if clear.all() else self.interior(self.bounded(u))

    def log_jacobian(self, x: np.ndarray) -> np.ndarray:
        """log |dx/du| at the bounded point `x`."""
        above, below = self._room(x)
        return (above + below - _log_rise((self.high - self.low) / self.bend)).sum(-1)

    def refitted(self, x: np.ndarray, space: Space) -> Warp:
        """The bends that make the draws `x` most nearly Gaussian. `self`, if little is gained."""
        if len(x) < 8 * space.dim + 24 or not (x.std(0) > 0).all():
            return self
        x = np.where(space.periodic, space.offset(x, space.centre(x)), x)
        bounded = np.isfinite(self.low) | np.isfinite(self.high)
        # A ridge along which a product is fixed straightens only if its factors bend together.
        together = [replace(self, bend=np.where(bounded, k * x.std(0), 1)) for k in _BENDS[[0, -1]]]
        trials = [start._improved(x, np.flatnonzero(bounded)) for start in (self, *together)]
        best = max(trials, key=lambda warp: warp._likelihood(x))
        gain = best._likelihood(x) - self._likelihood(x)
        return best if gain > _WORTHWHILE_GAIN * np.sqrt(bounded.sum()) + 1e-9 else self

    def _improved(self, x: np.ndarray, indices: np.ndarray) -> Warp:
        """One parameter at a time, each given the others."""
        bend, u = self.bend.copy(), self.free(x)
        for i in indices[:_MOST_REFITTED]:
            others = np.delete(u - u.mean(0), i, axis=1)
            basis = np.linalg.qr(others / others.std(0))[0]
            bends = np.r_[bend[i], _BENDS * x[:, i].std()]
            trials = Warp(self.low[[i]], self.high[[i]], bends[:, None, None])
            columns = trials.free(x[:, [i]])[..., 0]
            centred = columns - columns.mean(1, keepdims=True)
            unexplained = (centred - centred @ basis @ basis.T).std(1)
            scores = -np.log(unexplained) - trials.log_jacobian(x[:, [i]]).mean(1)
            scores[0] += _WORTHWHILE_GAIN / 4
            choice = np.nan_to_num(scores, nan=-np.inf).argmax()
            bend[i], u[:, i] = bends[choice], columns[choice]
        return replace(self, bend=bend)

    def _likelihood(self, x: np.ndarray) -> float:
        """The mean log-density of `x` under the best Gaussian in free coordinates."""
        u = self.free(x)
        z = (u - u.mean(0)) / u.std(0)
        volume = np.log(u.std(0)).sum() + 0.5 * np.linalg.slogdet(z.T @ z)[1]
        return float(np.nan_to_num(-volume - self.log_jacobian(x).mean(), nan=-np.inf))

    def _room(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _log_rise((x - self.low) / self.bend), _log_rise((self.high - x) / self.bend)


def _log_rise(t: np.ndarray) -> np.ndarray:
    """log(1 - exp(-t)), kept finite for a point that rounding has put on the bound."""
    # A floor would give the points below it too much weight, and chains would gather there.
    return np.log(-np.expm1(-np.where(t <= 0, 1e-300, t)))
