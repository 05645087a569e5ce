"""Profiles of a surrogate: its crest, followed outwards along each parameter until its mass ends.

Walkers creep along a thin ridge that bends, since their moves are fitted to where they have been.
Newton's steps across the ridge need no such history, and on a surrogate they cost no call.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...surrogates.protocol import Surrogate
from ..context import Context

_MOST_ENDS, _STRIDES, _CORRECTIONS = 80, 12, 3  # each takes a Hessian
_OUTER, _DEPTH = 0.1, 7.0  # they start behind this share of the draws, and fall by up to these nats
_DAMPING, _THICKNESS = 0.1, 0.05  # of each parameter's precision; of a slice, in its spread
_SHARES = np.array([0, 0.3, 1])[:, None, None]  # of Newton's step


class Profiles(NamedTuple):
    ends: np.ndarray  # for each of `Space.ends`. It may be the first slice past an envelope
    depths: np.ndarray  # nats by which the surrogate's mass has fallen there
    vetoed: np.ndarray  # the part of those that only the envelope adds
    draws: np.ndarray  # rough ones, of the slices past the pool: about as many as it lacks

    @classmethod
    def follow(cls, surrogate: Surrogate, pool: np.ndarray, context: Context) -> Profiles | None:
        """From the surrogate's draws `pool`. Parameters that cost no call stay as they are."""
        columns, rng, free = context.problem.costly, context.rng, surrogate.unconfined()
        axes, moves = context.problem.space.ends(columns), np.eye(pool.shape[1])[columns]
        if not (context.settings.profiles and 0 < len(axes) <= _MOST_ENDS):
            return None
        middle, edges = np.quantile(along := pool @ axes.T, [0.5, 0.99], axis=0)
        springs = axes[:, columns] / (_THICKNESS * (spread := along.std(0) + 1e-150)[:, None])
        damping = np.diag(_DAMPING / (pool[:, columns].var(0) + 1e-300))
        held = damping + springs[:, :, None] * springs[:, None]
        u = pool[np.argsort(-along, axis=0)[int(_OUTER * len(pool))]]
        tangents, strides, most, draws = 0 * u, spread / 2, np.full(len(u), -np.inf), [u[:0]]
        depths, vetoed = np.zeros((2, len(u)))
        for _ in range(_STRIDES):
            if not len(live := np.flatnonzero(depths < _DEPTH - 2)):
                break
            guesses = (u + strides[:, None] * tangents)[live]
            v, roots, energies = _corrected(free, guesses, columns, held[live])
            # A tail holds about its density times its distance, which in a long one falls slowly.
            distances = np.hypot(np.sum(v * axes[live], axis=1) - middle[live], spread[live])
            masses = np.linalg.slogdet(roots)[1] + np.log(distances) - energies
            is_kept = np.isfinite(masses) & (most[live] - masses < _DEPTH)
            strides[live] *= np.where(is_kept, 1.5, 0.4)
            if not len(kept := live[is_kept]):
                continue
            u[kept], roots, energies = v[is_kept], roots[is_kept], energies[is_kept]
            most[kept] = np.maximum(most[kept], masses[is_kept])
            vetoed[kept] = np.clip(surrogate.energy(u[kept]) - energies, 0, 1e100)
            depths[kept] = most[kept] - masses[is_kept] + vetoed[kept]
            ahead = np.einsum("nij,nkj,nk->ni", roots, roots, springs[kept]) @ moves
            tangents[kept] = ahead / np.sum(ahead * axes[kept], axis=1, keepdims=True)
            # Half of the walkers are hot, so mass counts by its root.
            shares = (np.sum(u * axes, axis=1) > edges) * _OUTER * np.exp(-depths / 2)
            if len(rows := np.arange(len(kept)).repeat(rng.poisson(len(pool) * shares[kept]))):
                z = rng.normal(size=(len(rows), len(columns), 1))
                found = u[kept[rows]] + (roots[rows] @ z)[..., 0] @ moves
                # A Gaussian is a rough guide to a slice, so some of its draws miss.
                draws.append(found[surrogate.energy(found) < energies[rows] + len(columns) + 2])
        return cls(u, depths, vetoed, np.vstack(draws))


def _corrected(
    surrogate: Surrogate, u: np.ndarray, columns: np.ndarray, held: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row nearer the top of its slice, the root of the slice's covariance, and the energy."""
    for _ in range(_CORRECTIONS):
        gradients, hessians = surrogate.expanded(u, columns)
        # Parameters differ in scale, so each matrix is balanced first.
        units = np.einsum("nii->ni", hessians := hessians + held)[:, :, None] ** -0.5
        values, axes = np.linalg.eigh(np.nan_to_num(units * hessians * units.swapaxes(1, 2)))
        roots = units * axes / np.sqrt(np.abs(values) + 1e-15)[:, None]
        steps = np.nan_to_num(np.einsum("nij,nkj,nk->ni", roots, roots, gradients))
        trials = u - _SHARES * steps @ np.eye(u.shape[1])[columns]
        energies = surrogate.energy(np.concatenate(trials)).reshape(-1, len(u))
        u = trials[best := (energies.argmin(0), range(len(u)))]
    return u, roots, energies[best]
