"""Points in the surrogate's far tail, at both ends of each parameter.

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
from ..learn.profiles import Profiles
from ..learn.proposal import Proposal
from .protocol import GOES_ON, LOST_RIDGE, Errors, Finding

_TAIL_MASS = 2e-3  # of the surrogate, beyond the inner tips: well past a 95% interval
_MOVES = 24
_RIDGE_DEPTH = 4.0  # nats below the bulk, by which a ridge has ended


class Tips(NamedTuple):
    u: np.ndarray  # for each end in turn: its profile's end or outermost draw; and its inner tips
    depths: np.ndarray  # nats by which the surrogate's mass has fallen there
    doubts: np.ndarray
    vetoed: np.ndarray | float = 0.0  # the part of the depths that only an envelope adds

    @classmethod
    def plan(cls, proposal: Proposal, context: Context) -> Tips:
        """Tempered draws are far out in every direction, so they are cooled within their tail."""
        surrogate, pool = proposal.surrogate, proposal.hot_pool
        ends, each = context.problem.space.ends(context.problem.costly), context.settings.tip_calls
        if not len(axes := np.repeat(ends, each, axis=0)):
            return cls(axes, np.empty(0), np.empty(0))
        order = np.argsort(-axes @ proposal.geometry.constrain(pool).T, axis=1)
        beyond = np.cumsum(np.exp(proposal.cooling(pool))[order], axis=1)
        rows = np.arange(len(axes))
        u = pool[order[rows, np.sum(beyond < _TAIL_MASS, axis=1) * (rows % each > 0)]]
        tails, share = _tails(surrogate, axes, u), _MOVES / proposal.walk.moves
        u = proposal.walk.transition(tails, proposal.plain, u, context.rng, share)
        usual = np.median(surrogate.energy(proposal.pool[:64]))
        # A tail holds about its density times its distance, which in a long one falls slowly.
        low, middle, high = np.quantile(proposal.pool @ axes.T, [0.16, 0.5, 0.84], axis=0)
        distance = np.hypot((np.sum(u * axes, axis=1) - middle) / (high - low + 1e-300), 1)
        depths, vetoed = surrogate.energy(u) - usual - np.log(distance), np.zeros(len(u))
        if profiles := Profiles.follow(surrogate, proposal.pool, context):
            u[::each], depths[::each], vetoed[::each], _ = profiles
        return cls(u, depths, surrogate.doubt(u), vetoed)

    def judge(self, errors: Errors, settings: Settings) -> Finding:
        if not len(self.u):
            return Finding(LOST_RIDGE, 0.0, 0)
        allowed = settings.underrated + errors.scatter
        # Past an envelope, a call may just miss the ridge. So what the surrogate would extrapolate
        # stands, if the call is nearer to that than to the envelope, or within its doubt.
        boldest = errors.excess + np.maximum(errors.excess, 0) + 3 * self.doubts
        excess = np.maximum(errors.excess, np.minimum(boldest, self.vetoed))
        # Where the truth too has died away, a larger error changes as little mass.
        goes_on = np.minimum(excess, 2 * allowed) / (
            allowed + np.maximum(self.depths - excess - _RIDGE_DEPTH, 0)
        )
        # At a wall the ridge has ended.
        lost = np.where(
            np.isfinite(errors.excess), -errors.excess / (allowed + 3 * self.doubts), 0
        ).clip(0)
        if (size := float(np.nan_to_num(goes_on).max())) > 1:
            return Finding(GOES_ON, size, len(self.u))
        inner = lost.reshape(-1, settings.tip_calls)[:, 1:]
        return Finding(LOST_RIDGE, float(inner.mean(1).max()), len(self.u))


def _tails(surrogate: Surrogate, axes: np.ndarray, starts: np.ndarray) -> Biased:
    """The surrogate, with each row kept from falling back along its axis, behind its start."""

    def along(u: np.ndarray) -> np.ndarray:
        return np.sum(axes * surrogate.geometry.constrain(u), axis=1)

    edges = along(starts)
    return Biased(surrogate, lambda u: np.where(along(u) >= edges, 0, math.inf))
