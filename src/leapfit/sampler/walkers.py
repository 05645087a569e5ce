"""Walkers on the surrogate, and the tuning of their gait. No true call is made here."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from ..mcmc.wander import Noise, Relief, wander
from ..surrogates.values.squares import SumOfSquares, inputs
from .surrogate import Surrogate

LANES = 16  # walkers go in blocks of this many, so that one compiled function serves all
_MOVES_A_DISPATCH = 8
_DURATION = 3.0  # the longest trajectory, in standard deviations: about half an orbit
_MOST_STEPS = 300
_ACCEPTANCE = 0.85
_TRIAL_STRIDES, _CORRELATION = 20, 0.27


class Gait(NamedTuple):
    step_size: float = 0.5
    steps: int = 6  # in a trajectory
    moves: int = 4  # trajectories for each true call

    def at(self, step_size: float) -> Gait:
        steps = min(math.ceil(_DURATION / step_size), _MOST_STEPS)
        return self._replace(step_size=step_size, steps=steps)


class Walkers:
    def __init__(self, surrogate: Surrogate, rng: np.random.Generator) -> None:
        self.surrogate, self.rng = surrogate, rng
        self._energy: SumOfSquares = jax.device_put(surrogate.energy)

    def stride(
        self, u: np.ndarray, relief: Relief, gait: Gait, push: np.ndarray | None = None
    ) -> np.ndarray:
        """Move each row by a kernel that is reversible for the reshaped surrogate.

        `push` adds a constant force to each walker, and keeps it in its mode.
        """
        # A power of one reversible kernel is reversible, and a product of unlike ones is not.
        repeats = math.ceil(gait.moves / _MOVES_A_DISPATCH)
        each = gait._replace(moves=math.ceil(gait.moves / repeats))
        for _ in range(repeats):
            u, _ = self._dispatch(u, relief, each, push)
        return u

    def roam(self, u: np.ndarray, relief: Relief, gait: Gait, strides: int) -> np.ndarray:
        """The positions after each stride: (strides, walkers, d)."""
        return np.array([u := self.stride(u, relief, gait) for _ in range(strides)])

    def tune(
        self, u: np.ndarray, relief: Relief, gait: Gait, most_steps: int
    ) -> tuple[Gait, np.ndarray]:
        """A gait that makes strides nearly independent, within `most_steps`; and trial draws."""
        u, gait = u[np.arange(LANES) % len(u)], self.tune_step(u, relief, gait)
        most = max(4, most_steps // gait.steps)
        moves = min(max(gait.moves // 4, 2), most // 2)
        trace = self.roam(u, relief, gait._replace(moves=moves), 4 + _TRIAL_STRIDES)[4:]
        while 2 * moves < most and self._correlation(trace) > _CORRELATION:
            moves *= 2
            trace = self.roam(trace[-1], relief, gait._replace(moves=moves), _TRIAL_STRIDES)
        # Doubling once more squares the correlation, which is then too small to measure.
        return gait._replace(moves=min(2 * moves, most)), trace.reshape(-1, u.shape[1])

    def tune_step(self, u: np.ndarray, relief: Relief, gait: Gait) -> Gait:
        """By the surrogate's own energy error: tuned on the true acceptance, a step collapses."""
        u, step_size, settled = u[np.arange(LANES) % len(u)], gait.step_size, 0
        for _ in range(30):
            u, acceptance = self._dispatch(u, relief, Gait(moves=2).at(step_size))
            # With uniform jitter, acceptance is about the share of step sizes that are stable.
            factor = np.clip(acceptance / _ACCEPTANCE, 0.2, 2) * (1.5 if acceptance > 0.96 else 1)
            step_size = min(step_size * float(factor), 1.5)
            settled += abs(acceptance - _ACCEPTANCE) < 0.1 or step_size == 1.5
            if settled == 4:
                break
        return gait.at(step_size)

    def _dispatch(
        self, u: np.ndarray, relief: Relief, gait: Gait, push: np.ndarray | None = None
    ) -> tuple[np.ndarray, float]:
        move = partial(wander, self._energy, Relief(*map(float, relief)))
        force = np.zeros_like(u) if push is None else push
        ends, chances = [], []
        for rows in np.arange(len(u) + -len(u) % LANES).reshape(-1, LANES) % len(u):
            momentum = self.rng.normal(size=(LANES, _MOVES_A_DISPATCH + 1, u.shape[1]))
            noise = Noise(momentum, self.rng.random((LANES, _MOVES_A_DISPATCH + 1, 6)))
            end, chance = move(
                u[rows], force[rows], noise, float(gait.step_size), gait.steps, int(gait.moves)
            )
            ends.append(np.asarray(end))
            chances.append(np.asarray(chance))
        moved = np.concatenate(ends)[: len(u)]
        # No call can correct the surrogate where points round to a bound, so moves there fail.
        moved = np.where(self.surrogate.warp.resolves(moved)[:, None], moved, u)
        return moved, float(np.mean(chances))

    def _correlation(self, trace: np.ndarray) -> float:
        """Between successive strides, for the slowest of the coordinates, squares and energy."""
        flat = trace.reshape(-1, trace.shape[-1])
        z = inputs(self.surrogate.modes[0].frame, flat, np)
        series = np.column_stack([z, np.abs(z - z.mean(0)), self.surrogate.energies(flat)])
        ranks = series.argsort(0).argsort(0).reshape(*trace.shape[:2], -1) - (len(flat) - 1) / 2
        correlations = (ranks[1:] * ranks[:-1]).mean((0, 1)) / (ranks**2).mean((0, 1))
        return float(correlations.max())
