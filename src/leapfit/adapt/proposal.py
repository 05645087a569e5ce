"""A surrogate made ready to propose from: its energy levels, its tuned walk, and draws of it."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats

from ..core.geometry import Geometry
from ..core.settings import SETTINGS
from ..core.transform import Transform
from ..mcmc.exact import Move
from ..mcmc.tempering import Tempering
from ..surrogates.protocol import Relevance, Surrogate
from .newton import solve
from .ridges import MOST_STEPS, can_follow, follow


def gaussian_relevance(lowest: float, dim: int) -> Relevance:
    """The levels of a Gaussian whose least energy is `lowest`."""
    return Relevance(
        lowest + float(stats.gamma.ppf(SETTINGS.bulk, dim / 2)), 2 + math.sqrt(dim / 2)
    )


@dataclass(frozen=True, eq=False)
class Proposal:
    """Points are in unconstrained coordinates, unless they are called `x`."""

    surrogate: Surrogate
    relevance: Relevance
    hot: Tempering  # raises the energy of draws by about three standard deviations
    hot_pool: np.ndarray
    hot_weights: np.ndarray  # that turn it into draws of the surrogate itself; they sum to 1
    pool: np.ndarray  # such draws
    ridge_ends: np.ndarray  # the `end` of each of its ridges, in coordinates `across` it

    @classmethod
    def tuned(
        cls,
        surrogate: Surrogate,
        starts: np.ndarray,
        columns: np.ndarray,
        lowest: float,
        earlier: Relevance,
        rng: np.random.Generator,
    ) -> Proposal:
        """`columns` are the parameters whose ends will be checked.

        `lowest` is the least true energy seen, and `earlier` the levels as they were.
        """
        geometry, floor = surrogate.geometry, lowest - SETTINGS.floor_depth
        hot, plain = Tempering(floor, floor, earlier.reach, _easing(earlier)), Tempering(floor)
        further, ridge_ends = _follow_ridges(surrogate, starts, columns, plain, rng)
        further = further[surrogate.energy(further) < earlier.reach]
        surrogate, hot_pool, energies = _explore(surrogate, np.vstack([starts, further]), hot, rng)
        log_weights = hot(energies) - plain(energies)
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        starts = np.vstack([rng.choice(hot_pool, len(hot_pool), p=weights), further])
        surrogate, pool, energies = _explore(surrogate, starts, plain, rng)
        energies = plain(energies)
        # A hole in the surrogate must not drag the levels below those of a Gaussian.
        least = gaussian_relevance(lowest, geometry.space.dim)
        top = max(float(np.quantile(energies, SETTINGS.bulk)), least.top - 2)
        relevance = Relevance(top, max(2 + float(np.minimum(energies, top + 10).std()), least.fade))
        return cls(surrogate, relevance, hot, hot_pool, weights, rng.permutation(pool), ridge_ends)

    @property
    def geometry(self) -> Geometry:
        return self.surrogate.geometry

    @property
    def plain(self) -> Tempering:
        return Tempering(self.hot.floor)

    @property
    def cool(self) -> Tempering:
        """For chains: eased only in the tails, where too few proposals cost more than too many."""
        relevance = self.relevance
        return Tempering(self.hot.floor, relevance.top, relevance.reach, _easing(relevance) / 2)

    def transition(
        self, u: np.ndarray, tempering: Tempering, rng: np.random.Generator, share: float = 1.0
    ) -> np.ndarray:
        """No call can correct the surrogate where points round to a bound, so moves there fail."""
        moved, transform = (
            self.surrogate.transition(u, tempering, rng, share),
            self.geometry.transform,
        )
        return np.where(transform.interior(transform.constrain(moved))[:, None], moved, u)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Fresh draws of the surrogate, in the user's units."""
        starts = np.resize(rng.permutation(self.pool), (count, self.pool.shape[1]))
        return self.geometry.constrain(
            self.transition(starts, self.plain, rng) if count else starts
        )

    def log_density(self, x: np.ndarray, tempering: Tempering) -> np.ndarray:
        """In the user's units, and on the scale of the true values."""
        geometry = self.geometry
        energy = tempering(self.surrogate.energy(geometry.unconstrain(x)))
        return geometry.zero - energy - geometry.transform.log_jacobian(x)

    def log_weights(self, x: np.ndarray, values: np.ndarray, tempering: Tempering) -> np.ndarray:
        """log p - log q. It is -inf where a call had no value."""
        return np.where(np.isfinite(values), values - self.log_density(x, tempering), -np.inf)

    def move(self, rng: np.random.Generator, share: float) -> Move:
        """The kernel of the exact step. It is reversible for the cool density."""
        geometry, cool = self.geometry, self.cool

        def move(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            y = geometry.constrain(self.transition(geometry.unconstrain(x), cool, rng, share))
            before, after = np.split(self.log_density(np.vstack([x, y]), cool), 2)
            sound = np.isfinite(before - after)
            return np.where(sound[:, None], y, x), np.where(sound, before - after, 0)

        return move


def _easing(relevance: Relevance) -> float:
    return 2.8 / (relevance.fade + 0.8)


def _follow_ridges(
    surrogate: Surrogate,
    u: np.ndarray,
    columns: np.ndarray,
    tempering: Tempering,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """More starts for walkers; and where the ridges end, by mode, column and sign."""
    geometry, transform = surrogate.geometry, surrogate.geometry.transform
    energies, owners = tempering(surrogate.energy(u)), geometry.owners(u)
    steps, modes = MOST_STEPS // 2 if can_follow(u.shape[1]) else 0, range(len(geometry.whitenings))
    wanted = list(itertools.product(modes, columns[~geometry.space.periodic[columns]], (1, -1)))
    further = [u[:0]]
    ends: dict[tuple[int, int, int], np.ndarray] = {}
    for aloof in False, True:
        if not (own := [each for each in wanted if transform.is_aloof(each[1]) == aloof]):
            continue
        frame, v = transform.across(own[0][1]), u if aloof else transform.bent(u)
        searches = [
            follow(frame, v[owners == k], energies[owners == k], j, sign, steps, rng)
            for k, j, sign in own
        ]
        ridges = solve(searches, partial(_log_density, surrogate, tempering, frame))
        further += [transform.converted(ridge.draws, frame) for ridge in ridges]
        ends.update(zip(own, (ridge.end for ridge in ridges), strict=True))
    starts = rng.permutation(np.vstack(further))[: len(u) // 2]
    return starts, np.array([ends[each] for each in wanted])


def _log_density(
    surrogate: Surrogate, tempering: Tempering, frame: Transform, v: np.ndarray
) -> np.ndarray:
    return -tempering(surrogate.energy_in(frame, v))


def _explore(
    surrogate: Surrogate, starts: np.ndarray, tempering: Tempering, rng: np.random.Generator
) -> tuple[Surrogate, np.ndarray, np.ndarray]:
    """The surrogate with its walk tuned, draws of the tempered density, and their energies."""
    surrogate, pool = surrogate.tuned(starts, tempering, rng)
    transform = surrogate.geometry.transform
    usable = transform.interior(transform.constrain(pool))
    pool = pool[usable] if usable.mean() > 0.25 else np.resize(starts, pool.shape)
    return surrogate, pool, np.minimum(surrogate.energy(pool), 1e100)
