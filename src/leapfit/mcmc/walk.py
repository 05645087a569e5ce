"""The walk on a surrogate: Hamiltonian moves, and moves within a mixture fitted to the walkers.

Each move is reversible for the tempered surrogate, and each is picked at random, so any number of
them in a row is reversible too.

- A *mixture* move proposes a fresh draw of the mixture, which also jumps between modes, or a
  preconditioned Crank-Nicolson step within one component (Cotter, Roberts, Stuart and White, 2013).
- A *Hamiltonian* move follows the surrogate's gradient along a curved sheet, with a metric of
  the mode or of the neighbourhood. The gradient may be rough, since the energy decides at the end.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from ..core.settings import Settings
from ..geometry.mixture import Mixture
from ..geometry.modes import Geometry
from .metrics import Metrics
from .mixing import moves_to_forget
from .tempering import Tempering

WALKERS, _SNAPSHOTS, _MOST_PASSES = 256, 5, 6
_SHORT_WALK, _FEWEST_MOVES, _FEWEST_STEPS, _MOST_STEPS = 3, 4, 8, 48
_LOCAL_ACCEPTANCE, _LEAPFROG_ACCEPTANCE = 0.35, 0.8
_MATCHED = 0.65  # the acceptance of fresh draws, from which a mixture needs no more work
_ENERGY_COST = 5.0  # in gradients, with the mixture's own share of a move
_SNAPSHOT_COST = 100.0  # in gradients, at most
_LEAST_TIME, _PREFERENCE = 0.25, 3.0  # for leapfrog, which also frees walkers that a mixture misses


class Target(Protocol):
    """What a walk needs of a surrogate."""

    @property
    def geometry(self) -> Geometry: ...

    @property
    def microseconds(self) -> float: ...

    def energy(self, u: np.ndarray) -> np.ndarray: ...

    def gradient(self, u: np.ndarray) -> np.ndarray: ...


class Biased(NamedTuple):
    """A target with more energy, such as springs or walls that each row may have of its own."""

    target: Target
    bias: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray | float] = lambda u: 0.0

    @property
    def geometry(self) -> Geometry:
        return self.target.geometry

    @property
    def microseconds(self) -> float:
        return self.target.microseconds

    def energy(self, u: np.ndarray) -> np.ndarray:
        return self.target.energy(u) + self.bias(u)

    def gradient(self, u: np.ndarray) -> np.ndarray:
        return self.target.gradient(u) + self.slope(u)


class _Rates(NamedTuple):
    """Acceptances. Leapfrog's is by its own error, whatever is wrong with the gradient."""

    fresh: float
    local: float
    leapfrog: float
    jumps: np.ndarray  # for each kind of move: the mean squared jump of its slowest coordinate


@dataclass(frozen=True, eq=False)
class Walk:
    mixture: Mixture
    metrics: tuple[Metrics, ...]  # each Hamiltonian move takes one set
    step: float = 0.5  # of Crank-Nicolson; 1 forgets the start
    step_size: float = 0.7  # of leapfrog, at most
    hamiltonian: float = 0.5  # the share of such moves
    moves: int = 6  # in a transition
    components: int = 4  # at most, in its next mixture
    entropy: float = math.inf  # of its walkers, by the mixture

    @classmethod
    def tuned(
        cls,
        target: Target,
        tempering: Tempering,
        u: np.ndarray,
        anchors: np.ndarray,
        earlier: Walk | None,
        settings: Settings,
        rng: np.random.Generator,
        passes: int,
    ) -> tuple[Walk, np.ndarray]:
        """Walk and refit until the walkers `u` stop spreading. Also gives their last snapshots.

        It takes from `passes` to about twice as many. With none, the walkers take only a few moves,
        and so do later transitions. The mixture covers the `anchors` too, or else a stretch that
        the walkers leave is lost. With more than two passes, scouts start where it is thinnest for
        the target. They add to the anchors, and transitions are made long enough to free them.
        """
        walk, trails = earlier, list[np.ndarray]()
        rows, slopes = u, tempering.usual_slope * np.ones(len(u))
        for done in range(1, min(2 * passes + 1, _MOST_PASSES) + 1):
            straighten = settings.straighten and not target.geometry.transform.straightening
            covered, before = np.vstack([rows, anchors]), walk.mixture if walk else None
            most = min((walk or cls).components, settings.most_components)
            mixture = Mixture.fit(target.geometry, covered, most, straighten, before, rng)
            gradients = target.gradient(rows) * np.resize(slopes, len(rows))[:, None]
            metrics = Metrics.fit(target.geometry, rows, gradients, settings.local_metrics)
            walk = walk or cls(mixture, metrics, hamiltonian=settings.hamiltonian_share)
            walk = replace(walk, mixture=mixture, metrics=metrics)
            spacing = int(np.clip(walk.moves // 6, 2, max(_SNAPSHOT_COST / walk._gradients, 6)))
            spacing = spacing if passes else _SHORT_WALK
            trail, rates = walk._run(target, tempering, u, spacing, _SNAPSHOTS, rng, tuning=True)
            u, trails = trail[-1], [*trails[-2:], trail]
            rows = np.reshape(trails, (-1, u.shape[1]))
            walk = walk._adapted(rates, settings)
            if not passes:
                return replace(walk, moves=_SHORT_WALK), trail
            passes -= 2 * (rates.fresh > _MATCHED) * (passes > 2)
            paths, mode = trail[:, :0], target.geometry.whitenings[0]
            if passes > 2 and settings.scouts:
                lack = tempering(target.energy(covered)) + mixture.log_density(covered)
                scouts = covered[np.argsort(lack)[: int(settings.scouts * WALKERS)]]
                paths, _ = walk._run(target, tempering, scouts, spacing, _SNAPSHOTS, rng)
                anchors = np.vstack([anchors, *paths])
            needed = moves_to_forget(np.hstack([trail, paths]), mode, spacing, settings.correlation)
            affordable = int(settings.longest_transition / walk._move_cost(target))
            entropy = -float(mixture.log_density(u).mean())
            has_settled = abs(entropy - walk.entropy) < 0.2 * math.sqrt(u.shape[1])
            walk = replace(walk, moves=max(min(needed, affordable), _FEWEST_MOVES), entropy=entropy)
            if done >= passes and has_settled:
                break
        assert walk is not None
        return walk, trail

    def transition(
        self, target: Target, tempering: Tempering, u: np.ndarray, rng: np.random.Generator,
        share: float = 1.0,
    ) -> np.ndarray:  # fmt: skip
        """Reversible for the tempered target. `share` is of the usual number of moves."""
        return self._run(target, tempering, u, math.ceil(share * self.moves), 1, rng)[0][0]

    def microseconds(self, target: Target) -> float:
        """The nominal time of one walker's transition. A measured one would change the draws."""
        return self.moves * self._move_cost(target)

    def _steps(self, metrics: Metrics) -> int:
        return int(np.clip(2.5 * metrics.width / self.step_size, _FEWEST_STEPS, _MOST_STEPS))

    @property
    def _mean_steps(self) -> float:
        return sum(map(self._steps, self.metrics)) / len(self.metrics)

    @property
    def _gradients(self) -> float:
        """The cost of an average move."""
        return _ENERGY_COST + self.hamiltonian * self._mean_steps

    def _move_cost(self, target: Target) -> float:
        return target.microseconds * self._gradients

    def _hamiltonian_share(self, rates: _Rates) -> float:
        """Each kind of move gets time in proportion to how fast it moves the walkers."""
        costs = _ENERGY_COST + np.array([0, self._mean_steps])
        speeds = (rates.jumps + 1e-9) / costs * [1, _PREFERENCE * (rates.fresh <= _MATCHED)]
        time = max(speeds[1] / speeds.sum(), _LEAST_TIME)
        counts = np.array([1 - time, time]) / costs
        return float(counts[1] / counts.sum())

    def _adapted(self, rates: _Rates, settings: Settings) -> Walk:
        # With uniform jitter, acceptance is about the share of step sizes that are stable.
        factor = max(rates.leapfrog / _LEAPFROG_ACCEPTANCE, 0.2) * (
            1.5 if rates.leapfrog > 0.95 else 1
        )
        return replace(
            self,
            step=min(self.step * math.exp(3 * (rates.local - _LOCAL_ACCEPTANCE)), 1.0),
            step_size=float(np.clip(self.step_size * factor, 1e-4, 1.5)),
            hamiltonian=min(self._hamiltonian_share(rates), settings.hamiltonian_share),
            components=min(self.components * (1 if rates.fresh > _MATCHED else 4), 1_000),
        )

    def _run(
        self, target: Target, tempering: Tempering, u: np.ndarray, moves: int, snapshots: int,
        rng: np.random.Generator, tuning: bool = False,
    ) -> tuple[np.ndarray, _Rates]:  # fmt: skip
        """The places after every `moves` moves. While `tuning`, the kinds of move take turns."""
        u, trail, (taken, tried) = u.copy(), [], np.full((2, 3), 1e-9)
        energy, (z, parts) = tempering(target.energy(u)), self.mixture.standardise(u)
        jumps, turns = np.zeros((2, u.shape[1])), np.full(2, 1e-9)
        spreads = np.linalg.norm(target.geometry.whitenings[0].root, axis=1)
        for move in range(1, moves * snapshots + 1):
            turn = (move - 1) * self.hamiltonian % 1 if tuning else rng.random()
            if hamiltonian := turn < self.hamiltonian:
                proposed, log_ratio, error = self._leap(target, tempering, u, rng)
                taken[2] += np.exp(-np.fmin(np.abs(error), 50)).mean()
                tried[2] += 1
            else:
                proposed, log_ratio, local = self._redraw(z, parts, rng)
            new_z, new_parts = self.mixture.standardise(proposed)
            if not hamiltonian:
                log_ratio += np.logaddexp.reduce(parts) - np.logaddexp.reduce(new_parts)
            new_energy = tempering(target.energy(proposed))
            moved = np.log(rng.random(len(u))) < log_ratio + energy - new_energy
            if tuning:
                gaps = target.geometry.space.offset(proposed[moved], u[moved]) / spreads
                jumps[int(hamiltonian)] += np.minimum(gaps**2, 4).sum(0) / len(u)
                turns[int(hamiltonian)] += 1
            u[moved], energy[moved] = proposed[moved], new_energy[moved]
            z[:, moved], parts[:, moved] = new_z[:, moved], new_parts[:, moved]
            if not hamiltonian:
                taken[:2] += np.bincount(local, moved, 2)
                tried[:2] += np.bincount(local, minlength=2)
            if move % moves == 0:
                trail.append(u.copy())
        return np.array(trail), _Rates._make([*(taken / tried).tolist(), jumps.min(1) / turns])

    def _redraw(
        self, z: np.ndarray, parts: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Proposals, reversible for the mixture; -inf where it is cut; and which are local."""
        mixture, (_, count, dim) = self.mixture, z.shape
        (labels, fresh), local = mixture.draw_standard(count, rng), rng.integers(0, [2] * count)
        # A Student-t is a Gaussian of random variance: draw the label and that, then step.
        own = np.argmax(parts + rng.gumbel(size=parts.shape), axis=0)
        old = z[own, range(count)]
        variance = (mixture.freedom + np.sum(old * old, axis=1)) / rng.chisquare(
            mixture.freedom + dim, count
        )
        step = np.minimum(self.step * np.exp(rng.uniform(-2.5, 0.7, count)), 1)
        near = np.sqrt(1 - step**2)[:, None] * old
        near += (step * np.sqrt(variance))[:, None] * rng.normal(size=old.shape)
        u, uncut = mixture.place(
            np.where(local, own, labels), np.where(local[:, None], near, fresh)
        )
        return u, np.where(uncut, 0, -np.inf), local

    def _leap(
        self, target: Target, tempering: Tempering, u: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
        """The ends of trajectories, the proposals' log ratio, and leapfrog's own energy error."""
        metrics, space = self.metrics[rng.integers(len(self.metrics))], target.geometry.space
        shares = metrics.log_shares(space, u)
        labels = np.argmax(shares + rng.gumbel(size=shares.shape), axis=0)
        # Any step size down to zero may come up, so no part of the surrogate is too stiff.
        roots = metrics.roots[labels] * (self.step_size * rng.random((len(u), 1, 1)) ** 0.7)
        slope = np.reshape(tempering.usual_slope, (-1, 1))

        def kick(u: np.ndarray) -> np.ndarray:
            return -slope * (target.gradient(u)[:, None] @ roots)[:, 0]

        start, first, end = rng.normal(size=u.shape), kick(u), u
        momentum = start + first / 2
        for _ in range(self._steps(metrics)):
            end = end + (roots @ momentum[..., None])[..., 0]
            momentum += (last := kick(end))
        fall = np.sum(start**2 - (momentum - last / 2) ** 2, axis=1) / 2
        # The metric's chance depends on the place, so it enters the ratio.
        fall += (metrics.log_shares(space, end) - shares)[labels, range(len(u))]
        sound = np.isfinite(fall) & np.isfinite(end).all(1)
        error = np.sum(last**2 - first**2, axis=1) / 8
        return np.where(sound[:, None], end, u), np.where(sound, fall, -np.inf), error
