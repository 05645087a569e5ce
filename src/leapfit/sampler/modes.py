"""Finding the peaks: from the guesses, and with `multimodal`, from all over the bounds."""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.stats import qmc

from ..core.calls import SEARCH
from ..core.space import Space
from .climb import Peak, climb, pursue
from .frames import make_frame
from .probe import Quest
from .rounds import Asking, Context
from .start import rough_scale
from .warp import Warp

MOST_MODES = 12
WORTHLESS = 12.0  # nats of mass below the best; a Laplace estimate can be wrong by several
_MOST_GUESSES = 32
_WAVE, _FRUITLESS_WAVES = 12, 3
_NEIGHBOURS = 25  # scattered points that set the usual value at a distance from the peaks
_UP_THE_SLOPE = (0.05, 0.25, 0.5, 0.75)  # shares of the way to a known peak


class Ascent:
    """Climbs that share a list of peaks and a budget."""

    def __init__(self, context: Context, warp: Warp, noise: float, budget: float) -> None:
        self.context, self.warp, self.noise = context, warp, noise
        self.space = context.problem.space
        self.peaks: list[Peak] = []
        self._last_call = context.calls.n_evals + budget

    @property
    def calls_left(self) -> float:
        return self._last_call - self.context.calls.n_evals

    @property
    def worthy(self) -> list[Peak]:
        """Heaviest first."""
        peaks = sorted(self.peaks, key=lambda peak: -peak.log_mass)
        return [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - WORTHLESS]

    def from_guesses(self, ids: np.ndarray) -> Asking[None]:
        """Climb from the best, then from any other that a valley parts from every peak."""
        ids = ids[:_MOST_GUESSES]
        while len(ids) and (not self.peaks or self.calls_left > 4 * len(ids)):
            before = len(self.peaks)
            yield from self.climb_from(ids[:1])
            ids = ids[1:]
            if len(self.peaks) > before and len(ids):
                u, values = self._locate(ids)
                ids = ids[
                    (yield from self.parted(u, values, self.peaks[-1].centre, self.peaks[-1].value))
                ]

    def search(self) -> Asking[bool]:
        """Climb in waves from scattered points. True if new modes stopped turning up."""
        low, high = _search_box(self.space, self.context.problem.guesses)
        sobol = qmc.Sobol(self.space.dim, rng=self.context.rng.integers(2**63))
        # About a quarter of the cost of a wave. Sobol's points are balanced in powers of two.
        screened, fruitless = 2 ** int(np.clip(np.ceil(np.log2(32 * self.space.dim)), 7, 9)), 0
        while fruitless < _FRUITLESS_WAVES and len(self.worthy) <= MOST_MODES:
            if self.calls_left < screened + _WAVE * (4 * self.space.dim + 8):
                return False
            first = len(self.context.calls)
            yield from self.context.values(low + (high - low) * sobol.random(screened), SEARCH)
            ids = first + np.arange(screened)
            before = len(self.worthy)
            yield from self.climb_from(self._promising(ids))
            fruitless = 0 if len(self.worthy) != before else fruitless + 1
        return True

    def climb_from(self, ids: np.ndarray) -> Asking[None]:
        if not len(ids):
            return
        space, budget = self.space, self.calls_left / len(ids)
        scales = 0.1 * rough_scale(space, self.context.calls.points[ids])
        stops = self._is_known, self._rises_to_a_peak
        quests = [
            climb(u, value, np.diag(scale), space.period, self.noise, budget, *stops)
            for u, value, scale in zip(*self._locate(ids), scales, strict=True)
        ]
        found = yield from pursue(self.context, self.warp, quests)
        for peak in sorted(filter(None, found), key=lambda peak: -peak.log_mass):
            if (yield from self._is_new(peak)):
                self.peaks.append(peak)

    def _locate(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = self.context.calls.points[ids]
        return self.warp.free(x), self.context.calls.values(ids) + self.warp.log_jacobian(x)

    def _falls(self, u: np.ndarray) -> np.ndarray:
        """How far below each peak its Gaussian puts the points: (peaks, ...)."""
        frames = [make_frame(self.space, peak.centre, peak.root) for peak in self.peaks]
        z = [self.space.offset(u, frame.centre) @ frame.whiten.T for frame in frames]
        return 0.5 * np.sum(np.square(z), axis=-1)

    def _is_known(self, u: np.ndarray, value: float) -> bool:
        if not self.peaks:
            return False
        no_higher = value < np.array([peak.value for peak in self.peaks]) + 2 + 3 * self.noise
        return bool(np.any(no_higher & (self._falls(u) < 1 + self.space.dim / 2)))

    def _rises_to_a_peak(self, u: np.ndarray, value: float) -> Quest[bool]:
        """Whether the straight way to a known peak is all uphill: far cheaper than the climb."""
        if not self.peaks:
            return False
        heights = np.array([peak.value for peak in self.peaks])
        peak = self.peaks[int(np.argmax(heights - self._falls(u)))]
        for share in _UP_THE_SLOPE:
            point = u - share * self.space.offset(u, peak.centre)
            before, value = value, (yield point[None])[0]
            if not before < value < peak.value:
                return False
        return True

    def _is_new(self, peak: Peak) -> Asking[bool]:
        if self._is_known(peak.centre, peak.value):
            return False
        if not self.peaks or peak.log_mass < self.worthy[0].log_mass - WORTHLESS:
            return True
        near = self.peaks[k := int(self._falls(peak.centre).argmin())]
        if (
            yield from self.parted(
                peak.centre[None], np.array([peak.value]), near.centre, near.value
            )
        )[0]:
            return True
        self.peaks[k] = max(near, peak, key=lambda peak: peak.log_mass)
        return False

    def parted(
        self, u: np.ndarray, values: np.ndarray, end: np.ndarray, height: float
    ) -> Asking[np.ndarray]:
        """Whether the density dips on the straight way from each point to `end`."""
        shares = np.array([0.15, 0.5, 0.8])[:, None, None]
        between = u - shares * self.space.offset(u, end)
        x = self.warp.bounded(between.reshape(-1, self.space.dim))
        seen = (yield from self.context.values(x, SEARCH)) + self.warp.log_jacobian(x)
        line = np.vstack([values, seen.reshape(len(shares), -1), np.full(len(u), height)])
        line = np.where(np.isnan(line), -np.inf, line)
        rim = np.minimum(np.maximum.accumulate(line), np.maximum.accumulate(line[::-1])[::-1])
        return (rim - line).max(0) > 1 + 3 * self.noise

    def _promising(self, ids: np.ndarray) -> np.ndarray:
        """The highest points, those that the known peaks explain least, and some at random."""
        ids = ids[np.isfinite(self.context.calls.values(ids))]
        x, values = self.context.calls.points[ids], self.context.calls.values(ids)
        explained = np.max([self._tail(peak, x) for peak in self.peaks], axis=0)
        unexplained = _unexplained(values, explained, max(peak.value for peak in self.peaks))
        order = np.r_[
            np.argsort(-values)[: _WAVE // 4],
            np.argsort(-unexplained)[: _WAVE // 2],
            np.arange(len(ids)),
        ]
        return ids[list(dict.fromkeys(order))[:_WAVE]]

    def _tail(self, peak: Peak, x: np.ndarray) -> np.ndarray:
        """A peak's Gaussian in the user's units: free coordinates stretch the rim of the box."""
        step = 0.1 * np.linalg.norm(peak.root, axis=1)
        low, centre, high = self.warp.bounded(peak.centre + np.outer([-1, 0, 1], step))
        slope = np.maximum((high - low) / (2 * step), 1e-12)
        z = np.linalg.solve(peak.root, (self.space.offset(x, centre) / slope).T)
        return peak.value - self.warp.log_jacobian(centre) - 0.5 * np.sum(z**2, axis=0)


def _unexplained(values: np.ndarray, explained: np.ndarray, top: float) -> np.ndarray:
    """How much higher each value is than those of points as far out, whatever the tails' shape."""
    drop, expected = (np.log1p(np.maximum(top - level, 0)) for level in (values, explained))
    order, residual = np.argsort(expected), expected - drop
    residual[order] -= ndimage.median_filter(residual[order], _NEIGHBOURS)
    return residual


def _search_box(space: Space, guesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds; at an open end, well past the guesses."""
    spread = np.ptp(guesses, axis=0)
    margin = np.where(spread > 0, spread / 2, 3 * rough_scale(space, guesses[0]))
    return (
        np.where(np.isfinite(space.low), space.low, guesses.min(0) - margin),
        np.where(np.isfinite(space.high), space.high, guesses.max(0) + margin),
    )
