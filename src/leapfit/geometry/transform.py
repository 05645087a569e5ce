"""The unconstraining transform, from a run's parameters `x` to coordinates `u` without bounds.

It has three steps. A parameter whose prior spans a wide range of positive values is replaced by its
logarithm. Each bound is then moved to infinity, by a map that is the identity far from the bound
and a logarithm within a length `bend` of it: a logit of wide bounds would curve ridges that were
straight. Last, a curved ridge may be straightened.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..core.space import Space
from .straightening import LEAST_GAIN, Straightening

_BENDS = 4.0 ** np.arange(-3, 5)  # to try, in standard deviations
_MOST_REFITTED = 100  # parameters: each costs a regression on the others
_TERM_COST = 0.04  # nats. The fewer terms a straightening has, the further it holds past the calls
_PAIR_GAIN = 0.035  # nats a pair of parameters. A network copes with a milder curve by itself
_STRONG_CURVE = 1.0  # nats. So much is worth removing, however many parameters there are


@dataclass(frozen=True, eq=False)
class Transform:
    logarithmic: np.ndarray  # a flag for each parameter
    low: np.ndarray  # after the logarithms. Both are infinite for a periodic parameter
    high: np.ndarray
    bend: np.ndarray
    straightening: Straightening | None = None

    @classmethod
    def around(
        cls, space: Space, x: np.ndarray, logarithmic: np.ndarray | None = None
    ) -> Transform:
        """A first choice: straight near the points `x`, and most of the way to the bounds."""
        flags = np.zeros(space.dim, dtype=bool) if logarithmic is None else logarithmic
        plain = replace(cls.identity(space.dim), logarithmic=flags)
        low = np.where(space.periodic, -np.inf, plain.scaled(space.low))
        high = np.where(space.periodic, np.inf, plain.scaled(space.high))
        s = plain.scaled(x)
        room = np.median(np.minimum(s - low, high - s), axis=0)
        return cls(flags, low, high, np.where(np.isfinite(room) & (room > 0), room / 8, 1.0))

    @classmethod
    def identity(cls, dim: int) -> Transform:
        endless = np.full(dim, np.inf)
        return cls(np.zeros(dim, dtype=bool), -endless, endless, np.ones(dim))

    @property
    def ridge_axis(self) -> int | None:
        """The coordinate that runs along a straightened ridge, if that was strongly curved."""
        found = self.straightening
        return int(found.order[0]) if found and found.gain > _STRONG_CURVE else None

    @np.errstate(divide="ignore", invalid="ignore")
    def scaled(self, x: np.ndarray) -> np.ndarray:
        """The first step alone: each parameter in its prior's own scale."""
        return np.log(x, out=np.array(x, dtype=float), where=self.logarithmic)

    def unscaled(self, s: np.ndarray) -> np.ndarray:
        return np.exp(s, out=np.array(s, dtype=float), where=self.logarithmic)

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        above, below = self._room(s := self.scaled(x))
        v = s + self.bend * (above - below)
        return self.straightening.straighten(v) if self.straightening else v

    @np.errstate(invalid="ignore")  # in the forms that an infinite bound leaves unused
    def bounded(self, v: np.ndarray) -> np.ndarray:
        """The second step alone, backwards: from the whole line to within the bounds."""
        # Only a softplus's excess over its asymptote is computed, so that nothing cancels.
        excess = np.log1p(np.exp(-np.abs([self.low - v, v - self.high]) / self.bend))
        return np.clip(v, self.low, self.high) + self.bend * (excess[0] - excess[1])

    def constrain(self, u: np.ndarray) -> np.ndarray:
        s = self.bounded(self.straightening.bend(u) if self.straightening else u)
        # Models are often singular on a bound. What rounds to one goes past it, and costs no call.
        s = np.where(s <= self.low, np.nextafter(self.low, -np.inf), s)
        return self.unscaled(np.where(s >= self.high, np.nextafter(self.high, np.inf), s))

    def derivative(self, u: np.ndarray, x: np.ndarray) -> np.ndarray:
        """dx/du of each parameter, where there is no straightening."""
        freed = expit((u - self.low) / self.bend) - expit((u - self.high) / self.bend)
        return np.where(self.logarithmic, freed * x, freed)

    def interior(self, x: np.ndarray) -> np.ndarray:
        """Whether each point is strictly within the bounds, and so has a `u`."""
        s = self.scaled(x)
        return np.asarray(((s > self.low) & (s < self.high)).all(-1))

    def is_clear(self, s: np.ndarray) -> np.ndarray:
        """For each parameter, whether the scaled points `s` keep off its bounds."""
        return np.minimum(s - self.low, self.high - s).min(0) > s.std(0) / 4

    def cuts(self, x: np.ndarray) -> bool:
        """Whether any bound cuts off the points `x`."""
        return len(x) > 1 and not self.is_clear(self.scaled(x)).all()

    def curbed(self, start: np.ndarray, u: np.ndarray) -> np.ndarray:
        """The points `u`, held to at most 50 times nearer a bound than `start` or the bend is.

        Far from the mode, a step can gain enough to pay for any depth in the logarithm. Deep in
        there a parameter changes nothing, and an optimiser cannot feel its way out.
        """
        depth = np.log(50) * self.bend
        return u.clip(np.minimum(start, self.low) - depth, np.maximum(start, self.high) + depth)

    def log_jacobian(self, x: np.ndarray) -> np.ndarray:
        """log |dx/du| at the point `x`."""
        above, below = self._room(s := self.scaled(x))
        each = above + below - _log_rise((self.high - self.low) / self.bend)
        total = (each + np.where(self.logarithmic, s, 0)).sum(-1)
        if self.straightening is None:
            return total
        return total + self.straightening.log_jacobian(s + self.bend * (above - below))

    def refitted(
        self, x: np.ndarray, space: Space, rng: np.random.Generator, straighten: bool
    ) -> Transform:
        """The transform that makes the points `x` most Gaussian. `self`, if little is gained."""
        if len(x) < 6 * space.dim + 20 or not (x.std(0) > 0).all():
            return self
        x = np.where(space.periodic, space.offset(x, space.centre(x)), x)
        plain, s = replace(self, straightening=None), self.scaled(x)
        bounded = np.isfinite(self.low) | np.isfinite(self.high)
        # A ridge along which a product is fixed straightens only if its factors bend together.
        together = [
            replace(plain, bend=np.where(bounded, k * s.std(0), 1)) for k in _BENDS[[0, -1]]
        ]
        rebent = [start._rebent(x, np.flatnonzero(bounded)) for start in (plain, *together)]
        trials = [plain, max(rebent, key=lambda each: each._likelihood(x))]
        if not bounded.any():
            trials = trials[:1]
        elif straighten:
            # How Gaussian a curved ridge looks says little of how well it would straighten.
            bend = np.where(self.is_clear(s), together[0].bend, trials[1].bend)
            trials += [replace(plain, bend=bend)]
            trials += together[1:] * bool(self.straightening)
        order = self.straightening.order if self.straightening else np.flatnonzero(~space.periodic)
        least = min(_PAIR_GAIN * space.dim**2, _STRONG_CURVE)
        for i, each in enumerate(trials if straighten else []):
            found = Straightening.fit(v := each.unconstrain(x), order, rng)
            found = found and found.led_by_ridge(v)
            if found and found.gain - _TERM_COST * found.terms > least:
                trials[i], order = replace(each, straightening=found), found.order
        best = max(trials, key=lambda each: each._merit(x))
        may_stay = straighten or not self.straightening
        if may_stay and best._merit(x) <= self._merit(x) + LEAST_GAIN:
            return self
        if best.straightening is None or best.ridge_axis is None:
            return best
        v = replace(best, straightening=None).unconstrain(x)
        return replace(best, straightening=best.straightening.shortened(v))

    def _merit(self, x: np.ndarray) -> float:
        """A shortened tail counts for nothing here: a network could learn that much itself."""
        if (found := self.straightening) is None:
            return self._likelihood(x)
        whole = replace(self, straightening=replace(found, tail=None))
        return whole._likelihood(x) - _TERM_COST * found.terms

    def _rebent(self, x: np.ndarray, indices: np.ndarray) -> Transform:
        """One parameter at a time, each given the others."""
        bend, u, s = self.bend.copy(), self.unconstrain(x), self.scaled(x)
        for i in indices[:_MOST_REFITTED]:
            others = np.delete(u - u.mean(0), i, axis=1)
            basis = np.linalg.qr(others / others.std(0))[0]
            bends = np.r_[bend[i], _BENDS * s[:, i].std()]
            trials = Transform(np.array([False]), self.low[i], self.high[i], bends[:, None, None])
            columns = trials.unconstrain(s[:, [i]])[..., 0]
            centred = columns - columns.mean(1, keepdims=True)
            unexplained = (centred - centred @ basis @ basis.T).std(1)
            scores = -np.log(unexplained) - trials.log_jacobian(s[:, [i]]).mean(1)
            scores[0] += LEAST_GAIN / 10
            choice = np.nan_to_num(scores, nan=-np.inf).argmax()
            bend[i], u[:, i] = bends[choice], columns[choice]
        return replace(self, bend=bend)

    def _likelihood(self, x: np.ndarray) -> float:
        """The mean log-density of `x` under the best Gaussian in `u`."""
        u = self.unconstrain(x)
        z = (u - u.mean(0)) / (u.std(0) * np.sqrt(len(u)))
        volume = np.log(u.std(0)).sum() + np.log(np.abs(np.diag(np.linalg.qr(z, mode="r")))).sum()
        return float(np.nan_to_num(-volume - self.log_jacobian(x).mean(), nan=-np.inf))

    def _room(self, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _log_rise((s - self.low) / self.bend), _log_rise((self.high - s) / self.bend)


def _log_rise(t: np.ndarray) -> np.ndarray:
    """log(1 - exp(-t)), kept finite for a point that rounding has put on the bound."""
    # A floor would give the points below it too much weight, and chains would gather there.
    return np.log(-np.expm1(-np.where(t <= 0, 1e-300, t)))
