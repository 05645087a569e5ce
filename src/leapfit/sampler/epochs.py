"""The kept draws, grouped by the surrogate that steered them, and which of them to trust."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.calls import Calls
from .coverage import chains_find_mass, lacks_mass, newly_found
from .rounds import Context
from .schedule import FEWEST_FOR_DRIFT, SETTLED
from .state import Epoch, State

VAST_GROWTH, _CONFIRMING_REFITS = 100, 3


def begin_epoch(state: State) -> State:
    nothing = np.empty((len(state.heads), 0), dtype=np.int64)
    return replace(state, epochs=(*state.epochs, Epoch(state.guide, nothing, nothing)))


def keep(state: State, proposals: np.ndarray, draws: np.ndarray, context: Context) -> State:
    """Add a round to the last epoch, and use its draws to judge the earlier surrogates."""
    calls, (*older, last) = context.calls, state.epochs
    last = replace(
        last, proposals=np.hstack([last.proposals, proposals]), draws=np.hstack([last.draws, draws])
    )
    older = _trusted([*older, last], calls, state.noise)[:-1]
    if state.previous and last.draws.size >= FEWEST_FOR_DRIFT:
        found = newly_found(last.guide, state.previous, calls.points[last.draws.ravel()])
        # An improper posterior can seem to settle for one refit, on its way out.
        vast = bool(state.spread_past(VAST_GROWTH, context.problem.space).any())
        unconfirmed = vast and len(older) < _CONFIRMING_REFITS
        state = replace(state, drifting=found > SETTLED or unconfirmed)
    return replace(state, epochs=(*older, last))


def _trusted(epochs: list[Epoch], calls: Calls, noise: float) -> list[Epoch]:
    """A surrogate that proves to have lacked mass takes its draws, and all earlier, with it."""
    for i in reversed(range(len(epochs) - 1)):
        guide, ids = epochs[i].guide, np.hstack([e.draws for e in epochs[i:]])
        log_weights = guide.log_weights(
            calls.points[ids.ravel()], calls.values(ids.ravel()), guide.cool
        ).reshape(ids.shape)
        later = log_weights[:, epochs[i].draws.shape[1] :]
        # Its own draws show where it made chains stick, and later ones where it kept them out.
        if lacks_mass(log_weights, noise) or chains_find_mass(later, noise):
            return epochs[i + 1 :]
    return epochs
