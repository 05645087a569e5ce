"""Finding the modes: from the guesses, and with `multimodal`, from all over the bounds."""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.stats import qmc

from ..core.calls import CLIMB, SEARCH
from ..core.geometry import Mode, Whitening
from ..core.settings import SETTINGS
from ..core.space import Space
from ..core.transform import Transform
from .gauss_newton import gauss_newton
from .newton import Search, T, maximise
from .rounds import Asking, Batch, Context, together
from .starts import rough_scale

_MOST_GUESSES = 32
_NEIGHBOURS = 25  # scattered points that set the usual value at a distance from the modes
_UP_THE_SLOPE = (0.05, 0.25, 0.5, 0.75)  # shares of the way to a known mode


def answered(
    search: Search[T], context: Context, transform: Transform, phase: str = CLIMB
) -> Asking[T]:
    """Run a search in unconstrained coordinates on true calls. A failed call counts as a wall."""
    values = None
    while True:
        try:
            x = transform.constrain(search.send(values))  # type: ignore[arg-type]
        except StopIteration as end:
            return end.value
        values = (yield from context.evaluate(x, phase)) + transform.log_jacobian(x)
        values = np.where(np.isnan(values), -np.inf, values)


class ModeFinder:
    """Optimisations that share a list of modes and a budget."""

    def __init__(self, context: Context, transform: Transform, noise: float, budget: float) -> None:
        self.context, self.transform, self.noise = context, transform, noise
        self.space = context.problem.space
        self.modes: list[Mode] = []
        self._last_call = context.calls.n_evals + budget

    @property
    def calls_left(self) -> float:
        return self._last_call - self.context.calls.n_evals

    @property
    def worthy(self) -> list[Mode]:
        """Heaviest first."""
        modes = sorted(self.modes, key=lambda mode: -mode.log_mass)
        return [m for m in modes if m.log_mass > modes[0].log_mass - SETTINGS.worthless_mode]

    def from_guesses(self, ids: np.ndarray) -> Asking[None]:
        """Optimise from the best, then from any other that a valley parts from every mode."""
        ids = ids[:_MOST_GUESSES]
        while len(ids) and (not self.modes or self.calls_left > 4 * len(ids)):
            before = len(self.modes)
            yield from self.optimise_from(ids[:1])
            ids = ids[1:]
            if len(self.modes) > before and len(ids):
                last = self.modes[-1]
                ids = ids[(yield from self.parted(*self.locate(ids), last.centre, last.value))]

    def beside(self, mode: Mode, ids: np.ndarray) -> Asking[None]:
        """Take a mode that was found elsewhere, and look for others from these guesses."""
        self.modes.append(mode)
        if 0 < 4 * len(ids := ids[:_MOST_GUESSES]) < self.calls_left:
            apart = yield from self.parted(*self.locate(ids), mode.centre, mode.value)
            yield from self.from_guesses(ids[apart])

    def search(self) -> Asking[bool]:
        """Optimise from scattered points, pass after pass. True if new modes stopped turning up."""
        low, high = _search_box(self.space, self.context.problem.guesses)
        sobol = qmc.Sobol(self.space.dim, rng=self.context.rng.integers(2**63))
        # About a quarter of the cost of a pass. Sobol's points are balanced in powers of two.
        dim = len(self.context.problem.costly)
        screened, fruitless = 2 ** int(np.clip(np.ceil(np.log2(32 * dim)), 7, 9)), 0
        while fruitless < SETTINGS.fruitless_searches and len(self.worthy) <= SETTINGS.most_modes:
            if self.calls_left < screened + SETTINGS.search_starts * (4 * dim + 8):
                return False
            ids = yield Batch(low + (high - low) * sobol.random(screened), SEARCH)
            before = len(self.worthy)
            yield from self.optimise_from(self._promising(ids))
            fruitless = 0 if len(self.worthy) != before else fruitless + 1
        return True

    def optimise_from(self, ids: np.ndarray) -> Asking[None]:
        found = yield from together([self._optimise(id, self.calls_left / len(ids)) for id in ids])
        for mode in sorted(filter(None, found), key=lambda mode: -mode.log_mass):
            if (yield from self._is_new(mode)):
                self.modes.append(mode)

    def locate(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Calls and their log-densities, in unconstrained coordinates."""
        x, transform = self.context.calls.points[ids], self.transform
        return transform.unconstrain(x), self.context.values(ids) + transform.log_jacobian(x)

    def parted(
        self, u: np.ndarray, values: np.ndarray, end: np.ndarray, height: float
    ) -> Asking[np.ndarray]:
        """Whether the density dips on the straight way from each point to `end`."""
        shares = np.array([0.15, 0.5, 0.8])[:, None, None]
        between = u - shares * self.space.offset(u, end)
        x = self.transform.constrain(between.reshape(-1, self.space.dim))
        seen = (yield from self.context.evaluate(x, SEARCH)) + self.transform.log_jacobian(x)
        line = np.vstack([values, seen.reshape(len(shares), -1), np.full(len(u), height)])
        line = np.where(np.isnan(line), -np.inf, line)
        rim = np.minimum(np.maximum.accumulate(line), np.maximum.accumulate(line[::-1])[::-1])
        return (rim - line).max(0) > 1 + 3 * self.noise

    def _optimise(self, id: int, budget: float) -> Asking[Mode | None]:
        context, transform = self.context, self.transform
        if context.comparison:
            return gauss_newton(
                context, transform, id, budget,
                lambda u, value: answered(self._leads_to_known(u, value), context, transform),
            )  # fmt: skip
        (u,), (value,) = self.locate(np.array([id]))
        steps = np.diag(0.1 * rough_scale(self.space, context.calls.points[id]))
        alone = not context.problem.multimodal
        search = maximise(
            u, value, steps, self.space.period, self.noise, budget, self._leads_to_known, alone,
            transform.curbed,
        )  # fmt: skip
        return answered(search, context, transform)

    def _falls(self, u: np.ndarray) -> np.ndarray:
        """How far below each mode its Gaussian puts the point."""
        z = [Whitening.of(self.space, mode.centre, mode.root).whiten(u) for mode in self.modes]
        return 0.5 * np.sum(np.square(z), axis=-1)

    def _is_known(self, u: np.ndarray, value: float) -> bool:
        if not self.modes:
            return False
        no_higher = value < np.array([mode.value for mode in self.modes]) + 2 + 3 * self.noise
        return bool(np.any(no_higher & (self._falls(u) < 1 + self.space.dim / 2)))

    def _leads_to_known(self, u: np.ndarray, value: float) -> Search[bool]:
        """Whether the straight way to a known mode is all uphill: far cheaper than optimising."""
        if not self.modes or self._is_known(u, value):
            return bool(self.modes)
        heights = np.array([mode.value for mode in self.modes])
        mode = self.modes[int(np.argmax(heights - self._falls(u)))]
        for share in _UP_THE_SLOPE:
            point = u - share * self.space.offset(u, mode.centre)
            before, value = value, (yield point[None])[0]
            if not before < value < mode.value:
                return False
        return True

    def _is_new(self, mode: Mode) -> Asking[bool]:
        if self._is_known(mode.centre, mode.value):
            return False
        if not self.modes or mode.log_mass < self.worthy[0].log_mass - SETTINGS.worthless_mode:
            return True
        near = self.modes[k := int(self._falls(mode.centre).argmin())]
        (apart,) = yield from self.parted(
            mode.centre[None], np.array([mode.value]), near.centre, near.value
        )
        if not apart:
            self.modes[k] = max(near, mode, key=lambda each: each.log_mass)
        return bool(apart)

    def _promising(self, ids: np.ndarray) -> np.ndarray:
        """The highest points, those that the known modes explain least, and some at random."""
        ids, wave = ids[np.isfinite(self.context.values(ids))], SETTINGS.search_starts
        x, values = self.context.calls.points[ids], self.context.calls.values(ids)
        explained = np.max([self._tail(mode, x) for mode in self.modes], axis=0)
        unexplained = _unexplained(values, explained, max(mode.value for mode in self.modes))
        order = np.r_[
            np.argsort(-values)[: wave // 4],
            np.argsort(-unexplained)[: wave // 2],
            np.arange(len(ids)),
        ]
        return ids[list(dict.fromkeys(order))[:wave]]

    def _tail(self, mode: Mode, x: np.ndarray) -> np.ndarray:
        """A mode's Gaussian in the user's units: unconstrained ones stretch the rim of the box."""
        step = 0.1 * np.linalg.norm(mode.root, axis=1)
        low, centre, high = self.transform.constrain(mode.centre + np.outer([-1, 0, 1], step))
        slope = np.maximum((high - low) / (2 * step), 1e-12)
        z = np.linalg.solve(mode.root, (self.space.offset(x, centre) / slope).T)
        return mode.value - self.transform.log_jacobian(centre) - 0.5 * np.sum(z**2, axis=0)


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
