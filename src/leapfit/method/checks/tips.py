"""Draws of the surrogate from its far tail, at both ends of each parameter.

If the truth is much higher there, the posterior goes on. If it is much lower, and the surrogate did
not know that it might be, the surrogate has lost a ridge, and nobody knows yet where that goes.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...core.settings import Settings
from ...mcmc.walk import Biased
from ...surrogates.protocol import Surrogate
from ..context import Context
from ..learn.proposal import Proposal
from .protocol import GOES_ON, LOST_RIDGE, Errors, Finding

_TAIL_MASS = 2e-3  # of the surrogate, beyond the inner tips: well past a 95% interval
_MOVES = 24
_RIDGE_DEPTH = 4.0  # nats below the bulk, by which a ridge has ended


class Tips(NamedTuple):
    u: np.ndarray  # for each end in turn: its outermost draw, and then its inner tips
    depths: np.ndarray  # nats by which the surrogate's mass has fallen there
    doubts: np.ndarray

    @classmethod
    def plan(cls, proposal: Proposal, context: Context) -> Tips:
        """Tempered draws are far out in every direction, so they are cooled within their tail."""
        problem, surrogate, each = context.problem, proposal.surrogate, context.settings.tip_calls
        columns = problem.costly[~problem.space.periodic[problem.costly]]  # a circle has no ends
        axes = np.eye(problem.space.dim)[columns]
        axes, pool = np.repeat(np.vstack([axes, -axes]), each, axis=0), proposal.hot_pool
        if not len(axes):
            return cls(axes, np.empty(0), np.empty(0))
        along, rows = axes @ proposal.geometry.constrain(pool).T, np.arange(len(axes))
        order = np.argsort(-along, axis=1)
        beyond = np.cumsum(np.exp(proposal.cooling(pool))[order], axis=1)
        chosen = order[rows, np.sum(beyond < _TAIL_MASS, axis=1) * (rows % each > 0)]
        u, share = pool[chosen], _MOVES / proposal.walk.moves
        # An envelope can cut a ridge off, and leave only places where the truth too has fallen.
        for own, target in (rows % each > 0, surrogate), (rows % each == 0, surrogate.unconfined()):
            tails = _tails(target, axes[own], along[rows, chosen][own])
            u[own] = proposal.walk.transition(tails, proposal.plain, u[own], context.rng, share)
        usual = np.median(surrogate.energy(proposal.pool[:64]))
        # A tail holds about its density times its distance, which in a long one falls slowly.
        low, middle, high = np.quantile(proposal.pool @ axes.T, [0.16, 0.5, 0.84], axis=0)
        distance = np.hypot((np.sum(u * axes, axis=1) - middle) / (high - low + 1e-300), 1)
        return cls(u, surrogate.energy(u) - usual - np.log(distance), surrogate.doubt(u))

    def judge(self, errors: Errors, settings: Settings) -> Finding:
        if not len(self.u):
            return Finding(LOST_RIDGE, 0.0, 0)
        allowed = settings.underrated + errors.scatter
        # Where the truth too has died away, a larger error changes as little mass.
        goes_on = np.minimum(errors.excess, 2 * allowed) / (
            allowed + np.maximum(self.depths - errors.excess - _RIDGE_DEPTH, 0)
        )
        # At a wall the ridge has ended.
        lost = np.where(
            np.isfinite(errors.excess), -errors.excess / (allowed + 3 * self.doubts), 0
        ).clip(0)
        if (size := float(np.nan_to_num(goes_on).max())) > 1:
            return Finding(GOES_ON, size, len(self.u))
        inner = lost.reshape(-1, settings.tip_calls)[:, 1:]
        return Finding(LOST_RIDGE, float(inner.mean(1).max()), len(self.u))


def _tails(surrogate: Surrogate, axes: np.ndarray, edges: np.ndarray) -> Biased:
    """The surrogate, with each row kept past an edge of its own."""

    def walls(u: np.ndarray) -> np.ndarray:
        inside = np.sum(axes * surrogate.geometry.constrain(u), axis=1) >= edges
        return np.where(inside, 0, math.inf)

    return Biased(surrogate, walls)
