"""A surrogate made ready to propose from: its energy levels, its tuned walk, and draws of it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from ...core.settings import Settings
from ...geometry.modes import Geometry
from ...mcmc.exact import Move
from ...mcmc.tempering import Tempering
from ...mcmc.walk import WALKERS, Walk
from ...surrogates.protocol import Relevance, Surrogate

_BULK = 0.97  # the share of draws below the energy at which the tails begin


def gaussian_relevance(lowest: float, dim: int) -> Relevance:
    """The levels of a Gaussian whose least energy is `lowest`."""
    return Relevance(lowest + float(stats.gamma.ppf(_BULK, dim / 2)), 2 + math.sqrt(dim / 2))


@dataclass(frozen=True, eq=False)
class Proposal:
    """Points are in unconstrained coordinates, unless they are called `x`."""

    surrogate: Surrogate
    walk: Walk
    relevance: Relevance
    hot: Tempering  # raises the energy of draws by about three standard deviations
    hot_pool: np.ndarray
    pool: np.ndarray  # draws of the surrogate itself
    setbacks: int = 0  # with any, its walkers have stayed near good calls, so no check may pass it

    @classmethod
    def tuned(
        cls, surrogate: Surrogate, starts: np.ndarray, lowest: float, earlier: Relevance,
        walk: Walk | None, passes: int, settings: Settings, rng: np.random.Generator,
    ) -> Proposal:  # fmt: skip
        """`lowest` is the least true energy seen. The levels and the walk are as they last were."""
        floor, is_hot = lowest - settings.floor_depth, np.arange(WALKERS) % 2 > 0
        hot = Tempering(floor, floor, earlier.reach, _easing(earlier))
        starts, both = rng.permutation(starts), hot._replace(easing=hot.easing * is_hot)
        u = np.resize(starts, (WALKERS, starts.shape[1]))
        walk, trail = Walk.tuned(surrogate, both, u, starts, walk, settings, rng, passes)
        hot_pool, pool = (
            rng.permutation(_usable(trail[1:, rows], surrogate.geometry, starts))
            for rows in (is_hot, ~is_hot)
        )
        energies = Tempering(floor)(np.minimum(surrogate.energy(pool), 1e100))
        # A hole in the surrogate must not drag the levels below those of a Gaussian.
        least = gaussian_relevance(lowest, starts.shape[1])
        top = max(float(np.quantile(energies, _BULK)), least.top - 2)
        fade = max(2 + float(np.minimum(energies, top + 10).std()), least.fade)
        return cls(surrogate, walk, Relevance(top, fade), hot, hot_pool, pool)

    @property
    def geometry(self) -> Geometry:
        return self.surrogate.geometry

    @property
    def plain(self) -> Tempering:
        return Tempering(self.hot.floor)

    def eased(self, share: float) -> Tempering:
        """Widened in the tails alone, by a share of what the hot density is."""
        relevance = self.relevance
        return Tempering(self.hot.floor, relevance.top, relevance.reach, share * _easing(relevance))

    def cooling(self, u: np.ndarray) -> np.ndarray:
        """The log of the weights that turn hot draws into the surrogate's own. They sum to one."""
        energies = np.minimum(self.surrogate.energy(u), 1e100)
        return special.log_softmax(self.hot(energies) - self.plain(energies))

    def is_patchy(self, nats: float, settings: Settings) -> bool:
        """Whether the surrogate doubts enough of its draws, by more than `nats`, to move a tail."""
        return bool(np.mean(self.surrogate.doubt(self.pool) > nats) > settings.missing_mass / 2)

    def calls_a_draw(self, acceptance: float) -> float:
        """The calls that an effective draw is expected to take, given a trial's acceptance."""
        return 1 / max(acceptance, 1e-9)

    def retuned(
        self, tempering: Tempering, settings: Settings, rng: np.random.Generator
    ) -> Proposal:
        """With the walk tuned for that density alone, and a pool of its draws."""
        starts, anchors = self.pool[:WALKERS], self.hot_pool[: WALKERS // 2]
        walk, trail = Walk.tuned(
            self.surrogate, tempering, starts, anchors, self.walk, settings, rng, passes=4
        )
        return replace(self, walk=walk, pool=rng.permutation(_usable(trail, self.geometry, starts)))

    def transition(
        self, u: np.ndarray, tempering: Tempering, rng: np.random.Generator, share: float = 1.0
    ) -> np.ndarray:
        """No call can correct the surrogate where points round to a bound, so moves there fail."""
        moved, transform = (
            self.walk.transition(self.surrogate, tempering, u, rng, share),
            self.geometry.transform,
        )
        return np.where(transform.interior(transform.constrain(moved))[:, None], moved, u)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Fresh draws of the surrogate, in the run's parameters."""
        u = np.resize(rng.permutation(self.pool), (count, self.pool.shape[1]))
        return self.geometry.constrain(self.transition(u, self.plain, rng, 0.5) if count else u)

    def log_density(self, x: np.ndarray, tempering: Tempering) -> np.ndarray:
        """In the run's parameters, and on the scale of the true values."""
        geometry = self.geometry
        energy = tempering(self.surrogate.energy(geometry.unconstrain(x)))
        return geometry.zero - energy - geometry.transform.log_jacobian(x)

    def log_weights(self, x: np.ndarray, values: np.ndarray, tempering: Tempering) -> np.ndarray:
        """log p - log q. It is -inf where a call had no value."""
        usable = np.isfinite(values) & self.geometry.transform.interior(x)
        return np.where(usable, values - self.log_density(x, tempering), -np.inf)

    def move(self, tempering: Tempering, rng: np.random.Generator, share: float) -> Move:
        """The kernel of the exact step. It is reversible for the tempered surrogate."""
        geometry = self.geometry

        def move(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            y = geometry.constrain(self.transition(geometry.unconstrain(x), tempering, rng, share))
            before, after = np.split(self.log_density(np.vstack([x, y]), tempering), 2)
            sound = np.isfinite(before - after)
            return np.where(sound[:, None], y, x), np.where(sound, before - after, 0)

        return move


def _easing(relevance: Relevance) -> float:
    return 2.8 / (relevance.fade + 0.8)


def _usable(trail: np.ndarray, geometry: Geometry, starts: np.ndarray) -> np.ndarray:
    """The walkers' places, but for those that round to a bound."""
    u = trail.reshape(-1, trail.shape[-1])
    inside = geometry.transform.interior(geometry.transform.constrain(u))
    return np.resize(u[inside] if inside.mean() > 0.25 else starts, u.shape)
