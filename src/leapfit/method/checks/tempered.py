"""Draws of the tempered surrogate, where it is least sure: they find mass just past its edge."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...core.settings import Settings
from ..context import Context
from ..learn.proposal import Proposal
from .protocol import Errors, Finding, missing_mass

_CANDIDATES, _LATEST_CALLS = 256, 2_000


class Tempered(NamedTuple):
    u: np.ndarray
    log_shares: np.ndarray

    @classmethod
    def plan(cls, proposal: Proposal, count: int, context: Context) -> Tempered:
        geometry, surrogate, calls = proposal.geometry, proposal.surrogate, context.calls
        size = max(_CANDIDATES, 2 * count)
        u = np.resize(context.rng.permutation(proposal.hot_pool), (size, geometry.space.dim))
        u = proposal.transition(u, proposal.hot, context.rng, 0.2)
        log_weights = proposal.cooling(u)
        called = calls.points[calls.rows["called"]][-_LATEST_CALLS:]
        called = geometry.unconstrain(called[geometry.transform.interior(called)])
        rows = surrogate.most_unsure(u, np.exp(log_weights), called, count)
        # They were picked as suspects, so they stand for some of the other candidates, not for all.
        return cls(u[rows], log_weights[rows] + math.log(size / max(count, 1)) / 2)

    def judge(self, errors: Errors, settings: Settings) -> Finding:
        return missing_mass(self.log_shares, errors, settings)
