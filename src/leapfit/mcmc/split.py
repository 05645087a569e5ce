"""A walk that does not slow down as a field's mesh is refined: split Hamiltonian Monte Carlo.

The energy is that of a Gaussian *reference*, plus a remainder. Motion under the reference alone is
a rotation, which is made exactly, and the remainder only kicks (Beskos, Pinski, Sanz-Serna and
Stuart, 2011). In directions that the data do not inform there is no remainder, and so no error,
however many they are. Each trajectory is reversible for the target, and so is any number of them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.settings import Settings
from ..geometry.low_rank import LowRank
from .tempering import Tempering
from .walk import Target

_ACCURACY = 0.8  # the acceptance that the integrator's error alone should leave
_LEAST_ACCEPTANCE = 0.3  # below it, a rough gradient calls for shorter trajectories
_TURN = math.pi / 2  # a trajectory of this angle forgets its start, if there is no remainder
_MOST_STEPS, _FEWEST_MOVES = 24, 2
_MOST_PASSES, _SNAPSHOTS = 12, 2
_WATCHED = 32  # axes of the reference, along which mixing is measured


@dataclass(frozen=True, eq=False)
class SplitWalk:
    reference: LowRank
    step_size: float = 0.3  # the mean angle between two kicks
    turn: float = _TURN  # and of a whole trajectory
    moves: int = _FEWEST_MOVES  # trajectories in a transition

    @classmethod
    def tuned(
        cls, target: Target, tempering: Tempering, u: np.ndarray, earlier: SplitWalk | None,
        settings: Settings, rng: np.random.Generator,
    ) -> tuple[SplitWalk, np.ndarray]:  # fmt: skip
        """Walk and refit until the walkers `u` have settled. Also gives their last snapshots."""
        walk, trail = earlier or cls(LowRank.standard(u.shape[1])), u[None]
        for done in range(_MOST_PASSES):
            rows = np.concatenate(trail)
            gradients = target.gradient(rows)
            sound = np.isfinite(gradients).all(1)
            walk = replace(walk, reference=LowRank.fit(rows[sound], gradients[sound]))
            places, remainders, rates = walk._run(target, tempering, u, _SNAPSHOTS, rng)
            walk = walk._adapted(*rates)
            # A walker that is stranded far out would stay there, so it joins one that has moved.
            moved = np.isfinite(remainders[-1]) & (places[-1] != u).any(1)
            if not moved.any():
                continue
            lanes = np.where(moved, np.arange(len(u)), rng.choice(np.flatnonzero(moved), len(u)))
            trail, remainders = places[1:, lanes], remainders[:, lanes]
            u, fall = trail[-1], np.mean(remainders[0] - remainders[-1])
            walk = replace(walk, moves=walk._moves_to_forget(target, places, settings))
            if done and rates.min() > _LEAST_ACCEPTANCE and fall < remainders[-1].std() / 2:
                break
        return walk, trail

    def transition(
        self, target: Target, tempering: Tempering, u: np.ndarray, rng: np.random.Generator,
        share: float = 1.0,
    ) -> np.ndarray:  # fmt: skip
        """Reversible for the tempered target. `share` is of the usual number of moves."""
        return self._run(target, tempering, u, math.ceil(share * self.moves), rng)[0][-1]

    def microseconds(self, target: Target) -> float:
        """The nominal time of one walker's transition."""
        return self.moves * self._move_cost(target)

    @property
    def mixture(self) -> LowRank:
        """A density near the target's, whose integral is known."""
        return self.reference

    @property
    def _steps(self) -> int:
        return int(np.clip(math.ceil(self.turn / self.step_size), 2, _MOST_STEPS))

    def _adapted(self, acceptance: float, accuracy: float) -> SplitWalk:
        finer = np.clip((1 - _ACCURACY) / (1.01 - accuracy), 0.1, 2) ** 0.6
        longer = np.clip(acceptance / (_LEAST_ACCEPTANCE * accuracy + 0.1), 0.5, 1.5)
        return replace(
            self,
            step_size=float(np.clip(self.step_size * finer, 1e-4, _TURN / 2)),
            turn=float(np.clip(self.turn * longer, 1e-3, _TURN)),
        )

    def _move_cost(self, target: Target) -> float:
        return target.microseconds * (self._steps + 2)

    def _moves_to_forget(self, target: Target, trail: np.ndarray, settings: Settings) -> int:
        """From the correlation between the ends of the trail, along the reference's axes."""
        first, last = (each @ self.reference.axes[:, :_WATCHED] for each in trail[[0, -1]])
        kept = np.nan_to_num(1 - np.var(last - first, axis=0) / (first.var(0) + last.var(0)))
        worst = np.clip(np.quantile(np.r_[kept, 0], 0.9), 0.02, 0.97)
        needed = (len(trail) - 1) * math.log(2 * settings.correlation) / math.log(worst)
        affordable = settings.longest_transition / self._move_cost(target)
        return max(round(min(needed, affordable)), _FEWEST_MOVES)

    def _run(
        self, target: Target, tempering: Tempering, u: np.ndarray, moves: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
        """Places and remainders, at first and after each move; the acceptance and the accuracy."""

        def remainder(u: np.ndarray) -> np.ndarray:
            return tempering(target.energy(u)) + self.reference.log_density(u)

        places, remainders, rates = [u], [remainder(u)], np.zeros(2)
        for _ in range(moves):
            proposed, fall, error = self._leap(target, places[-1], rng)
            new = remainder(proposed)
            moved = np.log(rng.random(len(u))) < fall + remainders[-1] - new
            places.append(np.where(moved[:, None], proposed, places[-1]))
            remainders.append(np.where(moved, new, remainders[-1]))
            rates += moved.mean(), np.exp(-np.fmin(np.abs(error), 50)).mean()
        return np.array(places), np.array(remainders), rates / moves

    def _leap(
        self, target: Target, u: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ends of trajectories, the fall of the reference's own Hamiltonian along them, and the
        integrator's error, whatever is wrong with the gradient.
        """
        reference = self.reference
        angle = min(self.step_size, self.turn / self._steps) * rng.uniform(0.7, 1.3, (len(u), 1))
        # A few trajectories are short, so that no part of the target is too stiff.
        angle *= np.where(rng.random(angle.shape) < 0.05, rng.random(angle.shape), 1)
        z, momentum = reference.whiten(u), rng.normal(size=u.shape)
        fall, error, last = _dot(z, z) / 2 + _dot(momentum, momentum) / 2, np.zeros(len(u)), None
        for _ in range(self._steps):
            z, momentum = _rotated(z, momentum, angle if last else angle / 2)
            slope = reference.scaled(target.gradient(reference.centre + reference.scaled(z))) - z
            momentum -= angle * slope
            halfway = momentum + angle * slope / 2
            own = (_dot(z, z) + _dot(halfway, halfway)) / 2
            if last:  # the remainder's rise is by the trapezoid rule
                error += own - last[0] + _dot(z - last[1], slope + last[2]) / 2
            last = own, z, slope
        z, momentum = _rotated(z, momentum, angle / 2)
        fall -= (_dot(z, z) + _dot(momentum, momentum)) / 2
        sound = np.isfinite(fall)
        end = np.where(sound[:, None], reference.centre + reference.scaled(z), u)
        return end, np.where(sound, fall, -np.inf), error


def _rotated(z: np.ndarray, p: np.ndarray, angle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.cos(angle) * z + np.sin(angle) * p, np.cos(angle) * p - np.sin(angle) * z


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)
