"""The stages of a run, and one round of whichever it is in.

    Unstarted -> Learning -> Sampling, or Approximation

A mode that is found late, or a check that fails, leads back to `Learning`. The calls are then kept
to learn from, and every draw so far is dropped.
"""

from __future__ import annotations

from dataclasses import replace

from .context import Asking, Context
from .goal import Goal
from .learn.round import begin_learning, is_over, learn
from .start.again import look_further
from .start.first import start
from .state import Approximation, Learning, Sampling, State, Unstarted


def run_round(state: State, context: Context, goal: Goal) -> Asking[State]:
    """The next state; or the very same one, if nothing more can be done within the limits."""
    return (yield from _STAGES[type(state)](state, context, goal))


def _start(state: Unstarted, context: Context, goal: Goal) -> Asking[State]:
    if context.parts.begin:
        return (yield from context.parts.begin(context, goal))
    findings, transform, modes = yield from start(
        state.findings, goal.search_share(context), context
    )
    return (
        begin_learning(context, goal, findings, transform, modes) if modes else Unstarted(findings)
    )


def _learn(state: Learning, context: Context, goal: Goal) -> Asking[State]:
    if is_over(state, context, goal) and (drawing := (yield from goal.begin(state, context))):
        return drawing
    if context.calls_left <= 0:
        return state
    state = yield from learn(state, context, goal)
    return (yield from _look_further(state, context, goal))


def _draw(state: Sampling | Approximation, context: Context, goal: Goal) -> Asking[State]:
    if not isinstance(state, goal.draws):  # a stored run goes on to another end
        return state.learning
    return (yield from goal.advance(state, context))


def _look_further(state: Learning, context: Context, goal: Goal) -> Asking[Learning]:
    if context.parts.begin or state.proposal.setbacks or goal.spare_calls(state, context) <= 0:
        return state
    findings, transform, modes = yield from look_further(state, goal, context)
    if not modes:
        return replace(state, findings=findings)
    # It keeps its beginning, or else one new mode after another would leave no calls for draws.
    return replace(begin_learning(context, goal, findings, transform, modes), began=state.began)


_STAGES: dict = {Unstarted: _start, Learning: _learn, Sampling: _draw, Approximation: _draw}
