"""The hundredth of its own draws that the surrogate is least sure of.

The few draws that measure its error seldom meet a poor patch, but the patch moves a tail of
approximate draws. Exact ones need no such check, since true calls reject what is overrated.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...core.settings import MEASURING_CALLS, Settings
from ..context import Context
from ..learn.proposal import Proposal
from .protocol import MISSING_MASS, Errors, Finding


class Unsure(NamedTuple):
    u: np.ndarray

    @classmethod
    def plan(cls, proposal: Proposal, context: Context) -> Unsure:
        doubts = proposal.surrogate.doubt(proposal.pool)
        count = min(math.ceil(context.settings.missing_mass * len(doubts)), MEASURING_CALLS)
        return cls(proposal.pool[np.argsort(-doubts)[: count * bool(doubts.any())]])

    def judge(self, errors: Errors, settings: Settings) -> Finding:
        limit = 4 * max(settings.approximate_error, errors.scatter)
        return Finding(MISSING_MASS, float(np.median(np.abs(errors.excess))) / limit, len(self.u))
