"""Whether the posterior has a finite integral. It needs no calls of its own."""

from __future__ import annotations

import numpy as np

from ..context import Context
from ..learn.proposal import gaussian_relevance
from ..state import Learning

_VAST, _ENDLESS = 100.0, 1e7  # growths of a parameter's spread, since the first mode
_UNCONFIRMED = 3.0  # nats. A call so far below the surrogate does not show that the mass is there


def suspicion(state: Learning, context: Context) -> tuple[str, ...]:
    """A doubt, for a run whose checks have not passed."""
    if not (names := _spread_past(_VAST, state, context)):
        return ()
    return (
        f"The posterior may be improper: it has spread over {_VAST:g}-fold in {names}, and has not "
        "settled. Give finite bounds or a proper prior, or raise max_evals.",
    )


def improper(state: Learning, context: Context) -> tuple[str, ...]:
    """The fault that ends the run, if there is one."""
    if names := _spread_past(_ENDLESS, state, context):
        return (
            f"The posterior seems improper: it spreads without end in {names}. "
            "Give finite bounds, or a proper prior.",
        )
    if state.trial is None or state.trial.acceptance < 0.5:
        return ()
    # Mass so close to a bound that floating point cannot hold it apart.
    x = context.calls.points[state.trial.ids]
    true = state.proposal.geometry.energies(x, context.values(state.trial.ids))
    x = x[true < state.proposal.relevance.reach]
    room = np.minimum(x - context.problem.space.low, context.problem.space.high - x)
    piled = np.sum((room < 1e-13 * np.abs(x) + 1e-100) & ~context.problem.space.periodic, 0)
    if piled.max() < max(4, len(x) / 6):
        return ()
    return (
        f"The posterior seems improper: {context.problem.space.names[piled.argmax()]} piles up "
        "against a bound, closer than floating point can tell. Move the bound in a little, or use "
        "a proper prior.",
    )


def _spread_past(factor: float, state: Learning, context: Context) -> str:
    """The parameters with an open side that have grown by more than `factor`."""
    space, geometry = context.problem.space, state.proposal.geometry
    assert state.findings.first_spread is not None
    # True calls may have followed a ridge further than any surrogate can.
    energies = geometry.energies(context.calls.points, context.values(slice(None)))
    dense = context.calls.points[energies <= gaussian_relevance(energies.min(), space.dim).top]
    spread = geometry.spread(dense)
    if state.trial:  # a surrogate's own draws count only where the truth agrees
        x, values = context.calls.points[state.trial.ids], context.values(state.trial.ids)
        if len(x := x[state.proposal.log_weights(x, values, state.proposal.plain) > -_UNCONFIRMED]):
            spread = np.fmax(spread, geometry.spread(x))
    grown = (spread > factor * state.findings.first_spread) & ~np.isfinite(space.high - space.low)
    return ", ".join(space.names[i] for i in np.flatnonzero(grown)[:5])
