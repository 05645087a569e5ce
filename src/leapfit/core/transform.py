"""The unconstraining transform, from the user's `x` to coordinates `u` that have no bounds.

A logit of wide bounds bends ridges that were straight. This map is the identity far from a bound,
and a logarithm within a length `bend` of it. As `bend` grows it becomes the logit, or the log.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .settings import SETTINGS
from .space import Space
from .straightening import Straightening

_BENDS = 4.0 ** np.arange(-2, 5)  # to try, in standard deviations
_MOST_REFITTED = 100  # parameters: each costs a regression on the others


@dataclass(frozen=True, eq=False)
class Transform:
    low: np.ndarray  # both infinite for a periodic parameter, which is left as it is
    high: np.ndarray
    bend: np.ndarray
    straightening: Straightening | None = None  # applied after the bounds are freed

    @classmethod
    def around(cls, space: Space, x: np.ndarray) -> Transform:
        """A first choice: straight near the points `x`, and most of the way to the bounds."""
        low = np.where(space.periodic, -np.inf, space.low)
        high = np.where(space.periodic, np.inf, space.high)
        room = np.median(np.minimum(x - low, high - x), axis=0)
        return cls(low, high, np.where(np.isfinite(room) & (room > 0), room / 8, 1.0))

    @classmethod
    def identity(cls, dim: int) -> Transform:
        return cls(np.full(dim, -np.inf), np.full(dim, np.inf), np.ones(dim))

    @property
    def thread(self) -> int | None:
        """The coordinate that runs along a ridge, if that is far thinner than it is bent."""
        strong = self.straightening and self.straightening.gain > SETTINGS.strong_bend
        return int(self.straightening.order[0]) if self.straightening and strong else None

    def across(self, j: int) -> Transform:
        """Coordinates for slices at fixed values of the parameter `j`.

        Once straightened, a parameter that runs along a ridge runs across it instead, where the
        density soon dies too. But the slices of any other hold the ridge, so they need it straight.
        """
        return self if self.is_aloof(j) else replace(self, straightening=None)

    def is_aloof(self, j: int) -> bool:
        """Whether there is a straightened ridge, and the parameter `j` has little part in it."""
        found = self.straightening
        return found is not None and j in found.order[1:][found.residual_scale[1:] > SETTINGS.aloof]

    def converted(self, v: np.ndarray, frame: Transform) -> np.ndarray:
        """Points in the coordinates that `across` gave, in these."""
        return v if frame.straightening else self.straight(v)

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        above, below = self._room(x)
        return self.straight(x + self.bend * (above - below))

    def straight(self, v: np.ndarray) -> np.ndarray:
        return self.straightening.straighten(v) if self.straightening else v

    def bent(self, u: np.ndarray) -> np.ndarray:
        """Coordinates that are free of bounds, but each still a function of one parameter."""
        return self.straightening.bend(u) if self.straightening else u

    @np.errstate(invalid="ignore")  # in the forms that an infinite bound leaves unused
    def constrain(self, u: np.ndarray) -> np.ndarray:
        def soft(gap: np.ndarray) -> np.ndarray:
            return self.bend * np.logaddexp(0, gap / self.bend)

        v = self.bent(u)
        under, over = soft(self.low - v), soft(v - self.high)
        # Three forms of one function, each free of cancellation in its own range.
        near_low = self.low + (soft(v - self.low) - over)
        near_high = self.high - (soft(self.high - v) - under)
        x = np.where(v < self.low, near_low, np.where(v > self.high, near_high, v + (under - over)))
        # Models are often singular on a bound. What rounds to one goes past it, and costs no call.
        x = np.where(x <= self.low, np.nextafter(self.low, -np.inf), x)
        return np.where(x >= self.high, np.nextafter(self.high, np.inf), x)

    def interior(self, x: np.ndarray) -> np.ndarray:
        """Whether each point is strictly within the bounds, and so has a `u`."""
        return np.asarray(((x > self.low) & (x < self.high)).all(-1))

    def room(self, earlier: np.ndarray, later: np.ndarray, root: np.ndarray) -> float:
        """How many more such moves take a slice with the axes `root` out of bounds.

        A bound does not count within its bend, where a ridge may near it for ever.
        """
        x = self.constrain(np.array([earlier, later]))
        gaps = np.where(x[1] > x[0], self.high - x[1], x[1] - self.low)
        moves = (gaps + np.linalg.norm(root, axis=1)) / np.abs(x[1] - x[0])
        return float(np.min(moves, where=gaps > 2 * self.bend, initial=np.inf))

    def unbent(self, x: np.ndarray) -> Transform:
        """Straight up to the bounds that the points `x` are far from: they cannot judge a bend."""
        far = np.minimum(x - self.low, self.high - x).min(0) > 2 * x.std(0)
        return replace(self, bend=np.where(far, _BENDS[0] * x.std(0), self.bend))

    def curbed(self, start: np.ndarray, u: np.ndarray) -> np.ndarray:
        """The points `u`, held to at most 50 times nearer a bound than `start` or the bend is.

        Far from the mode, a step can gain enough to pay for any depth in the logarithm. Deep in
        there a parameter changes nothing, and an optimiser cannot feel its way out.
        """
        depth = np.log(50) * self.bend
        return u.clip(np.minimum(start, self.low) - depth, np.maximum(start, self.high) + depth)

    def log_jacobian(self, x: np.ndarray) -> np.ndarray:
        """log |dx/du| at the point `x`."""
        above, below = self._room(x)
        freed = (above + below - _log_rise((self.high - self.low) / self.bend)).sum(-1)
        return freed + self.log_stretch(x + self.bend * (above - below))

    def log_stretch(self, v: np.ndarray) -> np.ndarray | float:
        """The straightening's part in that, at the `bent` coordinates `v`."""
        return self.straightening.log_jacobian(v) if self.straightening else 0.0

    def refitted(
        self, x: np.ndarray, space: Space, rng: np.random.Generator, straighten: bool
    ) -> Transform:
        """The transform that makes the points `x` most Gaussian. `self`, if little is gained."""
        if len(x) < 6 * space.dim + 20 or not (x.std(0) > 0).all():
            return self
        x = np.where(space.periodic, space.offset(x, space.centre(x)), x)
        plain = replace(self, straightening=None)
        bounded = np.isfinite(self.low) | np.isfinite(self.high)
        # A ridge along which a product is fixed straightens only if its factors bend together.
        together = [
            replace(plain, bend=np.where(bounded, k * x.std(0), 1)) for k in _BENDS[[0, -1]]
        ]
        rebent = [start._rebent(x, np.flatnonzero(bounded)) for start in (plain, *together)]
        trials = [plain, max(rebent, key=lambda each: each._likelihood(x))]
        if not bounded.any():
            trials = trials[:1]
        elif straighten:
            # How Gaussian a bent ridge looks says little of how well it would straighten.
            clear = np.minimum(x - self.low, self.high - x).min(0) > x.std(0) / 4
            trials += [replace(plain, bend=np.where(clear, together[0].bend, trials[1].bend))]
            trials += together[1:] * bool(self.straightening)
        order = self.straightening.order if self.straightening else np.flatnonzero(~space.periodic)
        least = min(SETTINGS.straightening_gain * space.dim**2, SETTINGS.strong_bend)
        for i, each in enumerate(trials if straighten else []):
            found = Straightening.fit(v := each.unconstrain(x), order, rng)
            found = found and found.led_by_ridge(v)
            if found and found.gain - SETTINGS.term_cost * found.terms > least:
                trials[i], order = replace(each, straightening=found), found.order
        best = max(trials, key=lambda each: each._merit(x))
        if best._merit(x) <= self._merit(x) + SETTINGS.coordinate_gain:
            return self
        if best.straightening is None or best.thread is None:
            return best
        v = replace(best, straightening=None).unconstrain(x)
        return replace(best, straightening=best.straightening.shortened(v))

    def _merit(self, x: np.ndarray) -> float:
        """A shortened tail counts for nothing here: a network could learn that much itself."""
        if (found := self.straightening) is None:
            return self._likelihood(x)
        whole = replace(self, straightening=replace(found, tail=None))
        return whole._likelihood(x) - SETTINGS.term_cost * found.terms

    def _rebent(self, x: np.ndarray, indices: np.ndarray) -> Transform:
        """One parameter at a time, each given the others."""
        bend, u = self.bend.copy(), self.unconstrain(x)
        for i in indices[:_MOST_REFITTED]:
            others = np.delete(u - u.mean(0), i, axis=1)
            basis = np.linalg.qr(others / others.std(0))[0]
            bends = np.r_[bend[i], _BENDS * x[:, i].std()]
            trials = Transform(self.low[[i]], self.high[[i]], bends[:, None, None])
            columns = trials.unconstrain(x[:, [i]])[..., 0]
            centred = columns - columns.mean(1, keepdims=True)
            unexplained = (centred - centred @ basis @ basis.T).std(1)
            scores = -np.log(unexplained) - trials.log_jacobian(x[:, [i]]).mean(1)
            scores[0] += SETTINGS.coordinate_gain / 10
            choice = np.nan_to_num(scores, nan=-np.inf).argmax()
            bend[i], u[:, i] = bends[choice], columns[choice]
        return replace(self, bend=bend)

    def _likelihood(self, x: np.ndarray) -> float:
        """The mean log-density of `x` under the best Gaussian in `u`."""
        u = self.unconstrain(x)
        z = (u - u.mean(0)) / (u.std(0) * np.sqrt(len(u)))
        volume = np.log(u.std(0)).sum() + np.log(np.abs(np.diag(np.linalg.qr(z, mode="r")))).sum()
        return float(np.nan_to_num(-volume - self.log_jacobian(x).mean(), nan=-np.inf))

    def _room(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _log_rise((x - self.low) / self.bend), _log_rise((self.high - x) / self.bend)


def _log_rise(t: np.ndarray) -> np.ndarray:
    """log(1 - exp(-t)), kept finite for a point that rounding has put on the bound."""
    # A floor would give the points below it too much weight, and chains would gather there.
    return np.log(-np.expm1(-np.where(t <= 0, 1e-300, t)))
