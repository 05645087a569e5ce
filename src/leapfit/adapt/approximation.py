"""Approximate draws: chains on the surrogate itself, which cost no call."""

from __future__ import annotations

import math

import numpy as np

from ..core.calls import EMULATED
from ..core.problem import DEFAULT_ESS
from .evidence import log_normaliser
from .rounds import Context
from .state import Approximation, WarmUp
from .warm_up import refitted

MOST_EXTENSIONS = 3  # each doubles the draws
_BURN_IN, _BLOCK = 4, 64


def approximate(state: WarmUp, context: Context) -> Approximation:
    """From the very surrogate whose error was measured. If none was, from the best there is."""
    if state.trial is None:
        state = refitted(state, context)
    proposal, chains = state.proposal, context.problem.chains
    wanted = context.ess_wanted if math.isfinite(context.ess_wanted) else DEFAULT_ESS
    x = proposal.geometry.constrain(proposal.pool)
    starts = x[np.resize(np.argsort(~np.isfinite(context.log_prior(x)), kind="stable"), chains)]
    draws = _walk(state, context, starts, max(math.ceil(3 * wanted / chains), 32), _BURN_IN)
    return Approximation(state, draws, log_normaliser(proposal, proposal.plain, context.rng))


def extended(state: Approximation, context: Context) -> Approximation:
    starts = context.calls.points[state.draws[:, -1]]
    draws = np.hstack([state.draws, _walk(state.warm_up, context, starts, state.draws.shape[1], 0)])
    return Approximation(state.warm_up, draws, state.normaliser, state.extensions + 1)


def _walk(state: WarmUp, context: Context, x: np.ndarray, length: int, burn_in: int) -> np.ndarray:
    proposal, geometry, trail = state.proposal, state.proposal.geometry, []
    for _ in range(burn_in + length):
        y = geometry.constrain(
            proposal.transition(geometry.unconstrain(x), proposal.plain, context.rng)
        )
        trail.append(x := np.where(np.isfinite(context.log_prior(y))[:, None], y, x))
    rows, ids = np.stack(trail[burn_in:], axis=1).reshape(-1, x.shape[1]), []
    for block in np.array_split(rows, math.ceil(len(rows) / _BLOCK)):  # outputs may be long
        values, outputs = proposal.surrogate.log_density(block), proposal.surrogate.outputs(block)
        ids.append(context.calls.add(block, values, EMULATED, outputs))
    return np.concatenate(ids).reshape(len(x), length)
