"""The checks of a field. They go along the few directions that matter, not along each parameter.

Those are the ones that the data narrow most; the ones that they leave widest, along which the
simulator is furthest from linear; and the simulator's other parameters. Springs pull draws of the
surrogate out along them, while the walk keeps those draws on the posterior's sheet.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ...core.settings import Settings
from ...mcmc.walk import Biased
from ...problem.problem import FIELD_DIRECTIONS
from ..checks.protocol import Check, Errors, Finding
from ..checks.tempered import Tempered
from ..checks.tips import Tips
from ..context import Context
from ..learn.proposal import Proposal

_WIDENING = 1.7  # of the variance along each direction
_TIP = 2.8  # standard deviations


def widened(proposal: Proposal, count: int, context: Context) -> list[Check]:
    """Draws that are wider than the surrogate's in all those directions at once."""
    directions = _directions(proposal, context)
    spreads, turn = np.linalg.svd(_gaps(proposal) @ directions, full_matrices=False)[1:]
    kept = spreads > 0.1 * spreads.max()  # the others repeat these
    axes = directions @ turn[kept].T * (math.sqrt(len(proposal.pool)) / spreads[kept])
    # A spring halves the variance about its aim.
    aims = math.sqrt(_WIDENING - 0.5) * context.rng.normal(size=(count, axes.shape[1]))
    u, places = _pulled(proposal, axes, aims, np.ones_like(aims), context)
    log_shares = np.sum(math.log(_WIDENING) - (1 - 1 / _WIDENING) * places**2, axis=1) / 2
    return [Tempered(u, log_shares - math.log(max(count, 1)))]


def tips(proposal: Proposal, context: Context) -> Check:
    """Draws from the far tail, at both ends of each direction."""
    axes = _directions(proposal, context)
    ends = np.vstack([np.eye(axes.shape[1]), -np.eye(axes.shape[1])])
    ends = np.repeat(ends, context.settings.tip_calls, axis=0)
    u, places = _pulled(proposal, axes, _TIP * ends, np.abs(ends), context)
    return FieldTips(u, np.sum(places * ends, axis=1) ** 2 / 2)


class FieldTips(NamedTuple):
    """Errors scatter from call to call as noise would, so each end is judged by their median."""

    u: np.ndarray
    depths: np.ndarray

    def judge(self, errors: Errors, settings: Settings) -> Finding:
        ends = np.median(errors.excess.reshape(-1, settings.tip_calls), axis=1)
        errors = errors._replace(excess=np.repeat(ends, settings.tip_calls))
        return Tips(self.u, self.depths, np.full(len(self.u), errors.scatter)).judge(
            errors, settings
        )


def _directions(proposal: Proposal, context: Context) -> np.ndarray:
    """As columns. The surrogate's draws have a standard deviation of 1 along each."""
    surrogate: Any = proposal.surrogate
    walk: Any = proposal.walk
    gaps, others = _gaps(proposal), surrogate.geometry.transform.others
    narrowest = walk.reference.axes[:, : FIELD_DIRECTIONS // 2]
    widest = surrogate.regression.widest(gaps, FIELD_DIRECTIONS - narrowest.shape[1])
    beside = np.arange(gaps.shape[1])[:, None] == np.intersect1d(others, context.problem.costly)
    directions = np.hstack([narrowest, widest, beside])
    return directions / ((gaps @ directions).std(0) + 1e-300)


def _gaps(proposal: Proposal) -> np.ndarray:
    return proposal.pool - proposal.pool.mean(0)


def _pulled(
    proposal: Proposal, axes: np.ndarray, aims: np.ndarray, stiffness: np.ndarray, context: Context
) -> tuple[np.ndarray, np.ndarray]:
    """Draws that lie about `aims` along the `axes` that have a spring; and their places there."""
    centre = proposal.pool.mean(0)
    u = np.resize(context.rng.permutation(proposal.pool), (len(aims), len(centre)))
    anchors = centre @ axes + 2 * aims
    springs = Biased(
        proposal.surrogate,
        lambda u: np.sum(stiffness * (u @ axes - anchors) ** 2, axis=1) / 2,
        lambda u: stiffness * (u @ axes - anchors) @ axes.T,
    )
    if len(u):
        u = proposal.walk.transition(springs, proposal.plain, u, context.rng, 1.5)
    return u, (u - centre) @ axes
