"""Walking on an energy that has no gradient.

A mixture is fitted to the walkers. Half the moves propose a fresh draw of it, and half a
preconditioned Crank-Nicolson step within one component (Cotter, Roberts, Stuart and White, 2013).
Both are reversible for the mixture, so only the energy's ratio to it decides.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..core.geometry import Geometry
from .mixing import moves_to_forget
from .mixture import Mixture

Target = Callable[[np.ndarray], np.ndarray]  # the energy of each row

_WALKERS, _SNAPSHOTS = 192, 4
_MOST_REFITS, _MOST_MOVES = 6, 120
_ACCEPTANCE = 0.35


@dataclass(frozen=True, eq=False)
class CrankNicolson:
    mixture: Mixture
    step: float = 0.5  # 1 forgets the start
    moves: int = 4  # in a transition

    @classmethod
    def tuned(
        cls,
        target: Target,
        geometry: Geometry,
        starts: np.ndarray,
        earlier: CrankNicolson | None,
        rng: np.random.Generator,
    ) -> tuple[CrankNicolson, np.ndarray]:
        """Walk and refit until the walkers stop spreading. Also gives their last places."""
        mixture = Mixture.fit(
            geometry, starts, rng, earlier.mixture if earlier else None, reorder=False
        )
        walk = replace(earlier, mixture=mixture) if earlier else cls(mixture)
        u, entropies = starts[rng.integers(len(starts), size=_WALKERS)], [-np.inf, -np.inf]
        anchors = np.unique(starts, axis=0)  # or else a stretch that the walkers leave is lost
        for refit in range(_MOST_REFITS):
            spacing = int(np.clip(walk.moves // 6, 2, 8))
            trail, acceptance = walk._run(target, u, spacing, _SNAPSHOTS, rng)
            u, rows = trail[-1], trail.reshape(-1, u.shape[1])
            mixture = Mixture.fit(
                geometry, np.vstack([rows, anchors]), rng, walk.mixture, reorder=refit % 3 == 0
            )
            step = min(walk.step * math.exp(3 * (acceptance - _ACCEPTANCE)), 1.0)
            walk = cls(
                mixture,
                step,
                min(moves_to_forget(trail, geometry.whitenings[0], spacing), _MOST_MOVES),
            )
            entropies.append(-mixture.log_density(mixture.straighten(rows)).mean())
            if abs(entropies[-1] - entropies[-3]) < 0.15 * math.sqrt(u.shape[1]):
                break
        spacing = max(walk.moves // 3, 2)
        trail, _ = walk._run(target, u, spacing, _SNAPSHOTS, rng)
        moves = int(
            np.clip(moves_to_forget(trail, geometry.whitenings[0], spacing), 4, _MOST_MOVES)
        )
        return replace(walk, moves=moves), trail.reshape(-1, u.shape[1])

    def transition(
        self, target: Target, u: np.ndarray, rng: np.random.Generator, share: float = 1.0
    ) -> np.ndarray:
        """Reversible for `exp(-target)`. `share` is of the usual number of moves."""
        return self._run(target, u, math.ceil(share * self.moves), 1, rng)[0][0]

    def _run(
        self, target: Target, u: np.ndarray, moves: int, snapshots: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """The places after every `moves` moves, and the acceptance of the local ones."""
        mixture, (count, dim), walkers = self.mixture, u.shape, np.arange(len(u))
        u, trail, taken, tried = u.copy(), [], 0, 1e-9
        z, parts = mixture.standardise(mixture.straighten(u))
        log_weights = -target(u) - np.logaddexp.reduce(parts)
        for move in range(1, moves * snapshots + 1):
            labels, new = mixture.draw_standard(count, rng)
            local = np.less(rng.random(count), 0.5)
            # A Student-t is a Gaussian of random variance: draw the label and that, then step.
            own = np.argmax(parts + rng.gumbel(size=parts.shape), axis=0)
            old = z[own, walkers]
            variance = mixture.freedom + np.sum(old * old, axis=1)
            variance /= rng.chisquare(mixture.freedom + dim, count)
            step = np.minimum(self.step * np.exp(rng.uniform(-2.5, 0.7, count)), 1)
            near = np.sqrt(1 - step**2)[:, None] * old
            near += (step * np.sqrt(variance))[:, None] * rng.normal(size=u.shape)
            s, uncut = mixture.place(
                np.where(local, own, labels), np.where(local[:, None], near, new)
            )
            proposed, (new_z, new_parts) = mixture.bend(s), mixture.standardise(s)
            new_weights = -target(proposed) - np.logaddexp.reduce(new_parts)
            moved = uncut & (np.log(rng.random(count)) < new_weights - log_weights)
            u[moved], log_weights[moved] = proposed[moved], new_weights[moved]
            z[:, moved], parts[:, moved] = new_z[:, moved], new_parts[:, moved]
            taken, tried = taken + np.sum(moved & local), tried + local.sum()
            if move % moves == 0:
                trail.append(u.copy())
        return np.array(trail), taken / tried
