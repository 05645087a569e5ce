"""Local fits from the guesses, and from many draws of the prior side by side.

Each fit from the prior is a fair trial of where a climb ends (with the pull to its start, it is
randomised maximum likelihood: Oliver, He and Reynolds, 1996). So the search goes on until enough of
them agree, and how often they do says whether to trust it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from ...core.calls import SEARCH
from ...geometry.modes import Mode, Whitening
from ...geometry.transform import Transform
from ..context import Asking, Batch, Climb, Context, together
from .guesses import rough_scale
from .symmetry import mirror_images
from .tally import Tally

_LANES, _PRIOR_DRAWS = 32, 512
_NEIGHBOURS, _UNEXPLAINED = 25, 4  # scattered draws that set the usual value; and that are fitted
_CROSSED_VOTE = 0.25  # a fit that began partly at the best point says less of what else there is
_UP_THE_SLOPE = np.array([0.05, 0.25, 0.5, 0.75])  # shares of the way to a known mode


class Search:
    """Fits that share a budget, and the modes that they have found."""

    def __init__(
        self, context: Context, transform: Transform, noise: float, budget: float,
        modes: Sequence[Mode], tally: Tally,
    ) -> None:  # fmt: skip
        self.context, self.transform, self.noise = context, transform, noise
        self.modes, self.tally = list(modes), tally
        self._seeds: list[int] = []
        self._space, self._last_call = context.problem.space, context.calls.n_evals + budget
        self._best = max((mode.value for mode in modes), default=-math.inf)
        self._began, self._running, self._judged = context.calls.n_evals - tally.spent, 0, -math.inf
        # Fits that it can spare leave this much: at first to learning, and later to scattered draws
        # and to the chains.
        eager = context.settings.eager_share * context.budget
        self._reserve = budget / 2 if tally.asked else max(budget - eager, 0)
        if tally.asked:  # its heights were in other coordinates, and its best mode has been judged
            self.tally, self._judged = tally.shifted(self._best - self._bulk), self._best

    @property
    def calls_left(self) -> float:
        return self._last_call - self.context.calls.n_evals

    @property
    def worthy(self) -> list[Mode]:
        """Heaviest first."""
        settings, modes = self.context.settings, sorted(self.modes, key=lambda mode: -mode.log_mass)
        least = modes[0].log_mass - settings.worthless_mode if modes else 0
        worthy = [m for m in modes if m.log_mass > least or m.value > self._best - self._bulk / 2]
        return worthy[: 2 * settings.most_modes]

    def run(
        self, starts: np.ndarray, modes: int, guess: np.ndarray, seeds: Sequence[int] = ()
    ) -> Asking[None]:
        """Fit from the calls `starts`, and from the prior for so many `modes`, if any.

        A parameter with no proper prior starts as in `guess`. The first fits from the prior go on
        from the calls `seeds`. They wait for the mode of `starts`, which most will soon lead to.
        """
        context = self.context
        draws = self._prior_draws(guess) if modes else guess[:0]
        tasks, self._seeds = [self._from_calls(starts[:_LANES])], list(seeds)
        if seeds:
            yield from tasks.pop()
        if len(draws) > 1:
            spread = (
                np.subtract(*np.quantile(self.transform.scaled(draws), [0.84, 0.16], axis=0)) / 2
            )
            scale = np.where(spread > 0, spread, self._rough_scale(guess))
            self.tally = self.tally._replace(asked=True)
            fresh = (row for _ in itertools.count() for row in self._prior_draws(guess))
            tasks += [self._lane(fresh, scale, modes) for _ in range(_LANES)]
        yield from together(tasks)
        while len(draws) > 1 and self.modes and self.tally.wants_scatter(modes):
            is_whole = yield from self._from_unexplained(self._prior_draws(guess), modes > 1)
            if modes > 1 and not is_whole:
                break
            self.tally = self.tally._replace(scatters=self.tally.scatters + 1)
        if len(draws) > 1 and self.modes and context.settings.exchanges:
            yield from self._from_images()
        self._update_tally()
        self.tally = self.tally._replace(spent=context.calls.n_evals - self._began)

    @property
    def _bulk(self) -> float:
        """How far below its top a posterior's draws may be."""
        dim = self._space.dim
        return 2 + dim / 2 + 2 * math.sqrt(dim / 2) + 3 * self.noise

    def _prior_draws(self, guess: np.ndarray) -> np.ndarray:
        context, guesses = self.context, self.context.problem.guesses
        x = context.draw_prior(_PRIOR_DRAWS, context.rng)
        if context.problem.multimodal:  # at an open end, well past the guesses
            spread, space = np.ptp(guesses, axis=0), self._space
            margin = np.where(spread > 0, spread / 2, 3 * rough_scale(space, guesses[0]))
            low = np.where(np.isfinite(space.low), space.low, guesses.min(0) - margin)
            high = np.where(np.isfinite(space.high), space.high, guesses.max(0) + margin)
            guess = context.rng.uniform(low, high, x.shape)
        elif np.isnan(x[0, context.problem.costly]).all():
            return x[:0]
        x = np.where(np.isnan(x), guess, x)
        return x[self.transform.interior(x) & np.isfinite(context.log_prior(x))]

    def _from_calls(self, ids: np.ndarray) -> Asking[None]:
        """From the first, and then from the others together: most will soon lead to its mode."""
        for some in np.split(ids, [1]):
            if len(some) and (not self.modes or self.calls_left > 4 * self._space.dim * len(some)):
                self._running += len(some)
                share, is_first = self.calls_left / len(some), some[0] == ids[0]
                yield from together([self._from_call(id, share, is_first) for id in some])

    def _from_call(self, id: int, budget: float, is_first: bool) -> Asking[None]:
        end = yield from self._fit(
            id, self._rough_scale(self.context.calls.points[id]), 0.0, budget, is_first
        )
        self._running -= 1
        if end and self.context.problem.guessed:
            self.tally = self.tally._replace(guessed=max(self.tally.guessed, end.value))

    def _lane(self, draws: Iterator[np.ndarray], scale: np.ndarray, modes: int) -> Asking[None]:
        """One fit after another, whenever those under way are unlikely to be enough."""
        context = self.context
        settings, optimiser = context.settings, context.parts.optimiser
        while True:
            self._update_tally()
            # Fits that all ran out of calls half way up would show nothing.
            cost = max(
                optimiser.cost, (context.calls.n_evals - self._began) / (self.tally.begun + 1)
            )
            reserve = self._reserve if self.tally.will_do(modes, settings) else 0
            affordable = self.calls_left - reserve > cost * (0.7 + self._running)
            if not (affordable and self.tally.wants_more(modes, settings)):
                if not self._running:
                    return
                yield Batch(context.calls.points[:0], SEARCH)
                continue
            crossed = (
                bool(self.modes) and context.rng.random() < settings.crossover * self.tally.is_hard
            )
            self.tally = self.tally._replace(begun=self.tally.begun + 1)
            self._running += 1
            if self._seeds and not crossed:
                ids, pull = np.array([self._seeds.pop()]), 0.0
            else:
                ids = yield Batch(self._candidates(draws, crossed), SEARCH)
                pull = settings.pull * optimiser.randomised
            values, end = np.nan_to_num(context.values(ids), nan=-np.inf, neginf=-np.inf), None
            if np.isfinite(values.max()):
                end = yield from self._fit(ids[values.argmax()], scale, pull, 8 * optimiser.cost)
            self.tally = self.tally.ended(
                end.value if end else -math.inf, _CROSSED_VOTE if crossed else 1
            )
            self._running -= 1

    def _from_unexplained(self, draws: np.ndarray, repeat: bool) -> Asking[bool]:
        """Scatter many draws, and fit from the highest for their distance from the known modes.

        A narrow mode beside a wide one has a small basin, in which few fits would start by chance.
        With `repeat`, each new mode leads to more fits. On one sheet, every fit would seem new.
        Gives False if the calls ran short.
        """
        context, wanted = self.context, self.context.settings.scattered_draws * self._space.dim
        count = int(min(wanted, len(draws), self.calls_left / 2))
        is_whole = count == min(wanted, len(draws))
        if count < 2 * _NEIGHBOURS:
            return is_whole
        ids = yield Batch(draws[:count], SEARCH)
        ids, known = ids[np.isfinite(context.values(ids))], 0
        while known < len(self.worthy) <= context.settings.most_modes and len(ids) > _NEIGHBOURS:
            known, x = len(self.worthy), context.calls.points[ids]
            heights = np.array([self._gaussian(mode, x) for mode in self.worthy])
            highest = max(context.calls.values(ids).max(), heights.max()) + 1
            expected = np.log(highest - heights.max(0))
            residuals = expected - np.log(highest - context.calls.values(ids))
            order = np.argsort(expected)
            residuals[order] -= ndimage.median_filter(residuals[order], _NEIGHBOURS)
            chosen, ids = np.split(ids[np.argsort(-residuals)], [_UNEXPLAINED])
            if self.calls_left > context.parts.optimiser.cost:
                yield from self._fit_each(chosen, self.calls_left / 2)
            if not repeat:
                break
        return is_whole

    def _from_images(self) -> Asking[None]:
        """Fit from the best mode's mirror images, whatever is left of the search's budget."""
        context, transform, best = self.context, self.transform, self.worthy[0]
        x = self._space.wrap(transform.constrain(best.centre))
        ids = yield from mirror_images(x, context.settings.most_modes, context)
        x = context.calls.points[ids := ids[np.isfinite(context.values(ids))]]
        ids = ids[[not self._holding(u, best.value) for u in transform.unconstrain(x)]]
        budget = min(context.parts.optimiser.cost, context.calls_left / 2 / max(len(ids), 1))
        yield from self._fit_each(ids, budget, is_kept=True)

    def _fit_each(self, ids: np.ndarray, budget: float, is_kept: bool = False) -> Asking[None]:
        """From these calls side by side, with no pull."""
        scales = map(self._rough_scale, self.context.calls.points[ids])
        yield from together(
            [self._fit(id, s, 0.0, budget, is_kept) for id, s in zip(ids, scales, strict=True)]
        )

    def _gaussian(self, mode: Mode, x: np.ndarray) -> np.ndarray:
        """The log-density of a mode's Gaussian, in coordinates that leave the bounds in place."""
        transform, centre = self.transform, self.transform.constrain(mode.centre)
        slope = transform.derivative(mode.centre, centre) / np.where(
            transform.logarithmic, centre, 1
        )
        gaps = self._space.offset(transform.scaled(x), transform.scaled(centre)) / (slope + 1e-12)
        z = gaps @ Whitening.of(self._space, mode.centre, mode.root).inverse.T
        return mode.value - transform.log_jacobian(centre) - np.sum(z**2, axis=1) / 2

    def _update_tally(self) -> None:
        """For the best height so far, with a test of each new best mode's residuals."""
        self.tally = self.tally._replace(level=self._best - self._bulk)
        best = max(self.modes, key=lambda mode: mode.value, default=None)
        judge, is_tested = self.context.parts.optimiser.judge, self.context.settings.residual_test
        is_new = best and (best.value > self._judged + 1 or self.tally.poor is None)
        if best and is_new and is_tested and self.tally.asked:
            self._judged = best.value
            self.tally = self.tally._replace(poor=judge(self.context, self.transform, best))

    def _candidates(self, draws: Iterator[np.ndarray], crossed: bool) -> np.ndarray:
        """Draws that differ in their slow parameters alone, so that their fits can be compared.

        If `crossed`, most parameters are the best mode's, as a local optimum is often wrong in few.
        """
        rng, slow = self.context.rng, self.context.problem.costly
        chosen = np.array(list(itertools.islice(draws, self.context.settings.screened_draws)))
        x = np.tile(chosen[0], (len(chosen), 1))
        if crossed:
            x[:] = self.transform.constrain(max(self.modes, key=lambda mode: mode.value).centre)
            slow = rng.permutation(slow)[: rng.integers(1, len(slow) // 2 + 2)]
        x[:, slow] = chosen[:, slow]
        return x

    def _rough_scale(self, x: np.ndarray) -> np.ndarray:
        transform, u = self.transform, self.transform.unconstrain(x)
        scale = rough_scale(self._space, x) / np.where(transform.logarithmic, x, 1)
        # Within a bend of a bound, u is a logarithm, so it has a scale however small x is.
        is_bent = (u < transform.low) | (u > transform.high)
        return np.maximum(scale, is_bent * transform.bend)

    def _fit(
        self, id: int, scale: np.ndarray, pull: float, budget: float, is_kept: bool = False
    ) -> Asking[Mode | None]:
        """The mode that it ends in, new or known. None if it is given up, unless it `is_kept`."""
        joined: list[Mode] = []

        def stop(u: np.ndarray, value: float, gain: float) -> Asking[bool]:
            self._best = max(self._best, value)
            if not pull and (known := (yield from self._leads_to(u, value))):
                joined.append(known)
            behind = self._best - self._bulk - value > self.context.settings.patience * gain
            is_late = self.calls_left <= 0 and value < self._best
            return bool(joined) or ((behind or is_late) and not is_kept)

        anchor = self.transform.unconstrain(self.context.calls.points[id])
        columns = np.setdiff1d(self.context.problem.costly, np.flatnonzero(self._space.periodic))

        def spring(u: np.ndarray) -> np.ndarray | float:
            return pull and pull / 2 * np.sum(((u - anchor) / scale)[..., columns] ** 2, -1)

        climb = Climb(self.transform, id, scale, spring, self.noise, budget, stop, self._is_high)
        if (mode := (yield from self.context.parts.optimiser.run(self.context, climb))) is None:
            return joined[0] if joined else None
        self._best = max(self._best, mode.value)
        if not self._holding(mode.centre, mode.value):
            self.modes.append(mode)
        return mode

    def _is_high(self, value: float) -> bool:
        is_known = any(mode.value > self._best - 1 for mode in self.modes)
        is_sound = is_known if self.tally.poor is None else not self.tally.poor
        return is_sound and value > self._best - self._bulk / 2

    def _falls(self, u: np.ndarray) -> np.ndarray:
        """How far below each mode its Gaussian puts the point."""
        z = [Whitening.of(self._space, mode.centre, mode.root).whiten(u) for mode in self.modes]
        return 0.5 * np.sum(np.square(z), axis=-1)

    def _holding(self, u: np.ndarray, value: float) -> Mode | None:
        """A known mode whose Gaussian holds the point."""
        for mode, fall in zip(self.modes, self._falls(u) if self.modes else (), strict=True):
            if fall < 1 + self._space.dim and value < mode.value + self._bulk / 2:
                return mode
        return None

    def _leads_to(self, u: np.ndarray, value: float) -> Asking[Mode | None]:
        """A known mode to which the straight way is all uphill: far cheaper than climbing."""
        if (known := self._holding(u, value)) or not self.modes:
            return known
        heights = np.array([mode.value for mode in self.modes])
        mode = self.modes[int(np.argmax(heights - self._falls(u)))]
        if not value < mode.value > self._best - self._bulk:
            return None
        x = self.transform.constrain(
            u - _UP_THE_SLOPE[:, None] * self._space.offset(u, mode.centre)
        )
        values = (yield from self.context.evaluate(x, SEARCH)) + self.transform.log_jacobian(x)
        return mode if (np.diff(np.r_[value, values, mode.value]) > 0).all() else None
