"""Between rounds: refit the surrogate to every call so far, and tune the walkers to it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .coverage import Coverage
from .guide import Guide
from .rounds import Context
from .schedule import growth_due
from .state import State
from .surrogate import Data

_ITERATIONS, _POLISHING_ITERATIONS = 25, 12
_ROUGH_STEPS, _CAREFUL_STEPS = 600, 2_400  # the most leapfrog steps for one true call


def relearn(state: State, context: Context) -> State:
    calls, rng, guide = context.calls, context.rng, state.guide
    surrogate = guide.surrogate.firmed(state.blocked)
    # Long walks are wasted on a surrogate whose proposals the model turns down.
    poor = state.qualities[-1] < (0.05 if state.keeping else 0.6)
    if grown := growth_due(state, len(calls)):
        surrogate = surrogate.grown(rng)
    # Borrowed values stop helping once the run has as many of its own.
    borrowed = state.borrowed if state.borrowed and len(calls) < len(state.borrowed.x) / 2 else None
    iterations = _ITERATIONS if state.qualities[-1] < 0.8 or grown else _POLISHING_ITERATIONS
    rewarp = not state.keeping or state.coverage.gap
    data = _training_data(state, context, borrowed)
    surrogate = surrogate.refitted(
        context.problem.space, data, guide.relevance, iterations, rewarp, rng
    )
    guide = Guide.tuned(
        surrogate,
        surrogate.warp.free(calls.points[state.heads]),
        float(surrogate.true_energies(data.x, data.values).min()),
        guide.gait,
        _ROUGH_STEPS if poor else _CAREFUL_STEPS,
        rng,
    )
    coverage = Coverage() if state.coverage.gap else state.coverage._replace(frays=0)
    return replace(
        state,
        guide=guide,
        previous=state.guide,
        fitted_at=len(calls),
        coverage=coverage,
        borrowed=borrowed,
    )


def _training_data(state: State, context: Context, borrowed: Data | None) -> Data:
    calls = context.calls
    stale = (len(calls) - state.first_proposal) // 3 if len(state.qualities) > 2 else 0
    recent = np.arange(len(calls)) >= state.first_proposal + stale
    own = Data(calls.points, calls.values(), np.ones(len(calls)), recent)
    if borrowed:
        own = Data(*map(np.concatenate, zip(own, borrowed, strict=True)))
    inside = context.problem.space.contains(own.x)
    return Data(*(column[inside] for column in own))
