"""The proposal of a field: a split walk on its emulator, which is never tempered.

Tempering would widen all of a field's directions a little, and none enough to matter.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.settings import Settings
from ...mcmc.split import SplitWalk
from ...mcmc.tempering import Tempering
from ...surrogates.protocol import Data, Surrogate
from ..context import Context
from ..learn.proposal import Proposal, gaussian_relevance

_WALKERS = 128


@dataclass(frozen=True, eq=False)
class FieldProposal(Proposal):
    def eased(self, share: float) -> Tempering:
        return self.plain

    def retuned(
        self, tempering: Tempering, settings: Settings, rng: np.random.Generator
    ) -> Proposal:
        return self

    def calls_a_draw(self, acceptance: float) -> float:
        """The emulator's errors are about normal, and so its weights have a long tail. And the
        verdict reads the worst of many parameters, whose ESS is by chance about half the usual.
        """
        return 2 / max(acceptance, 1e-9) ** 2


def tune(surrogate: Surrogate, data: Data, walk: Any, context: Context) -> Proposal:
    """Its walkers start at the draws of the surrogate before it."""
    rng, dim = context.rng, data.pool.shape[1]
    u = surrogate.geometry.unconstrain(np.resize(rng.permutation(data.pool), (_WALKERS, dim)))
    plain = Tempering(floor=-1e3 - 10 * dim)  # far below any typical energy
    walk, trail = SplitWalk.tuned(surrogate, plain, u, walk, context.settings, rng)
    pool = rng.permutation(np.concatenate(trail))
    relevance = gaussian_relevance(np.median(surrogate.energy(pool[:64])) - dim / 2, dim)
    return FieldProposal(surrogate, walk, relevance, plain, pool[:0], pool)
