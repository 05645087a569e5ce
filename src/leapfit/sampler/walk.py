"""A round of Metropolis-Hastings chains, each going at its own pace."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from ..core.calls import SAMPLING
from .rounds import Asking, Context
from .warp import Warp


class Dice(NamedTuple):
    """All that is random in one proposal. Stacked, it has a leading axis of chains."""

    momenta: np.ndarray  # (trajectories, d)
    uniforms: np.ndarray  # (trajectories,)
    shrinks: np.ndarray  # (trajectories,): factors on the step size
    step_size: np.ndarray | float
    steps: np.ndarray | int
    power: np.ndarray | float  # the move follows the surrogate density raised to this

    @classmethod
    def stack(cls, rolls: list[Dice]) -> Dice:
        return cls(*map(np.array, zip(*rolls, strict=True)))


class Proposal(NamedTuple):
    position: np.ndarray
    log_factor: np.ndarray  # added to the log of the true density ratio, to accept or reject
    fidelity: np.ndarray  # the chance that the surrogate itself would accept the trajectory


class Move(Protocol):
    def roll(self, rng: np.random.Generator) -> Dice: ...

    def propose(self, positions: np.ndarray, dice: Dice) -> Proposal:
        """For all chains at once, in free coordinates. No row may affect another."""


class Trace(NamedTuple):
    """What happened, by chain and step."""

    draws: np.ndarray  # ids, as are the proposals
    proposals: np.ndarray
    chance: np.ndarray  # of accepting
    jump: np.ndarray  # proposed, in free coordinates
    length: np.ndarray  # step size times steps
    power: np.ndarray


def walk(
    context: Context, warp: Warp, move: Move, starts: np.ndarray, steps: int, phase: str = SAMPLING
) -> Asking[Trace]:
    """Take `steps` steps from each of the calls `starts`."""
    x, values = context.calls.points[starts], context.calls.values(starts)
    demand = Walk(warp, move, x, values, steps, context.rng, phase)
    ids = yield demand
    proposals = ids.reshape(steps, len(starts)).T
    latest = np.maximum.accumulate(np.where(demand.accepted, np.arange(steps) + 1, 0), axis=1)
    draws = np.take_along_axis(np.column_stack([starts, proposals]), latest, axis=1)
    return Trace(draws, proposals, demand.chance, demand.jump, demand.length, demand.power)


class Walk:
    """A demand whose slots are `step * chains + chain`.

    Each chain has a random stream of its own, and a fixed row in arrays of a fixed shape. So the
    order of the answers cannot change a single bit.
    """

    def __init__(
        self,
        warp: Warp,
        move: Move,
        x: np.ndarray,
        values: np.ndarray,
        steps: int,
        rng: np.random.Generator,
        phase: str,
    ) -> None:
        chains, dim = x.shape
        self.phase, self.size, self._warp, self._move = phase, chains * steps, warp, move
        self._dice = Dice.stack([move.roll(rng)] * chains)
        self._rngs = rng.spawn(chains)
        self._log_uniforms = np.log(rng.random((chains, steps)))
        # The value at a chain's position is never asked for again, as a noisy one must not be.
        self._position, self._value = warp.free(x), values + warp.log_jacobian(x)
        self._proposed = self._position.copy()
        self._log_factor, self._log_jacobian = np.zeros((2, chains))
        self._step, self._ready = np.zeros(chains, dtype=int), list(range(chains))
        self.accepted = np.zeros((chains, steps), dtype=bool)
        self.chance, self.length, self.power = np.zeros((3, chains, steps))
        self.jump = np.zeros((chains, steps, dim))

    def ask(self) -> list[tuple[int, np.ndarray]]:
        ready, self._ready = sorted(self._ready), []
        if not ready:
            return []
        dice, step = self._dice, self._step[ready]
        np.asarray(dice.steps)[:] = 0  # the other rows then cost no time
        for chain in ready:
            for column, rolled in zip(dice, self._move.roll(self._rngs[chain]), strict=True):
                np.asarray(column)[chain] = rolled
        proposed, log_factor, _ = self._move.propose(self._position, dice)
        x = self._warp.bounded(proposed)
        self._proposed[ready], self._log_factor[ready] = proposed[ready], log_factor[ready]
        self._log_jacobian[ready] = self._warp.log_jacobian(x)[ready]
        self.jump[ready, step] = (proposed - self._position)[ready]
        self.length[ready, step] = np.multiply(dice.step_size, np.maximum(dice.steps, 1))[ready]
        self.power[ready, step] = np.asarray(dice.power)[ready]
        # A point of NaNs is outside all bounds, so a move that cannot succeed costs no call.
        x[~np.isfinite(log_factor) | (proposed == self._position).all(1)] = np.nan
        return list(zip((step * len(x) + ready).tolist(), x[ready], strict=True))

    def tell(self, slot: int, value: float) -> None:
        step, chain = divmod(slot, len(self._step))
        if np.isfinite(value):
            value += self._log_jacobian[chain]
            log_ratio = value - self._value[chain] + self._log_factor[chain]
            self.chance[chain, step] = np.exp(np.clip(log_ratio, -700, 0))
            if self._log_uniforms[chain, step] < log_ratio:
                self.accepted[chain, step] = True
                self._position[chain], self._value[chain] = self._proposed[chain], value
        self._step[chain] += 1
        if self._step[chain] < self.accepted.shape[1]:
            self._ready.append(chain)
