"""Draws of each mode's Gaussian, widened up to eightfold. They owe nothing to the learned energy.

So they find a wide skirt under a narrow peak, and the foot of a mode that no fit has reached.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from ...core.settings import Settings
from ...geometry.mixture import Mixture
from ...geometry.modes import Whitening
from ..context import Context
from ..learn.proposal import Proposal
from .protocol import Errors, Finding, missing_mass

_WIDENINGS = np.geomspace(1.3, 8, 7)


class Blind(NamedTuple):
    u: np.ndarray
    log_shares: np.ndarray
    energies: np.ndarray
    vetoed: np.ndarray  # the part of those that only an envelope adds

    @classmethod
    def plan(cls, proposal: Proposal, count: int, context: Context) -> Blind:
        space, rng, pool = proposal.geometry.space, context.rng, proposal.pool[:128]
        parts = [
            Whitening.of(space, mode.centre, factor * mode.root)
            for mode in proposal.geometry.whitenings
            for factor in _WIDENINGS
        ]
        wide = Mixture.of(space, [1.0] * len(parts), parts)
        u, uncut = wide.place(*wide.draw_standard(count, rng))
        energies, own = np.split(
            proposal.plain(proposal.surrogate.energy(np.vstack([u, pool]))), [count]
        )
        # The surrogate's integral, by reciprocal importance sampling with the walk's mixture.
        log_integral = math.log(len(pool)) - logsumexp(
            own + proposal.walk.mixture.log_density(pool)
        )
        log_shares = -energies - log_integral - wide.log_density(u) - math.log(max(count, 1))
        vetoed = np.fmax(energies - proposal.surrogate.unconfined().energy(u), 0)
        return cls(u, np.where(uncut, log_shares, -np.inf), energies, vetoed)

    def judge(self, errors: Errors, settings: Settings) -> Finding:
        finding = missing_mass(self.log_shares, errors, settings)
        far_above = errors.excess - self.vetoed > 2 * settings.underrated + 2.5 * errors.scatter
        if not far_above.any():
            return finding
        highest = np.where(far_above, errors.excess - self.energies, -np.inf).argmax()
        return finding._replace(suspect=int(errors.ids[highest]))
