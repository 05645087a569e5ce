"""One round of a run, in whatever phase it is, and the passage from one phase to the next.

    Unstarted -> WarmUp -> Sampling, or Approximation

A mode found late, or a tail check that fails, leads back to `WarmUp`. The calls are then kept to
learn from, and every draw so far is dropped.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.settings import SETTINGS
from .approximation import MOST_EXTENSIONS, approximate, extended
from .economy import is_good_enough, is_out_of_calls
from .initialisation import initialise
from .outliers import follow_outliers, probe
from .rounds import Asking, Context
from .sampling import begin_sampling, sampling_round, should_warm_up_again
from .state import Approximation, Sampling, State, Unstarted, WarmUp
from .warm_up import begin_warm_up, warm_up_round


def run_round(state: State, context: Context) -> Asking[State]:
    """The next state; or the very same one, if nothing more can be done within the limits."""
    if isinstance(state, Unstarted):
        findings, transform, modes = yield from initialise(state.findings, context)
        if not modes:
            return Unstarted(findings)
        state = begin_warm_up(context, findings, transform, modes)
        return _approximation(state, context) or state
    if isinstance(state, Approximation):
        if not context.approximate or not _is_over(state.warm_up, context):
            return state.warm_up
        short = context.ess < context.ess_wanted or is_good_enough(state.warm_up, context)
        return extended(state, context) if short and state.extensions < MOST_EXTENSIONS else state
    if isinstance(state, Sampling):
        return (yield from _sample(state, context))
    return (yield from _warm_up(state, context))


def _warm_up(state: WarmUp, context: Context) -> Asking[State]:
    if approximation := _approximation(state, context):
        return approximation
    if _is_over(state, context) and (sampling := (yield from begin_sampling(state, context))):
        return sampling
    if context.calls_left <= 0:
        return state
    state, checked = yield from warm_up_round(state, context)
    if is_good_enough(state, context) and not context.approximate and not context.earlier:
        checked = np.r_[checked, (yield from probe(state, checked, context))]
    if is_good_enough(state, context) or not is_out_of_calls(state, context):
        began = state.began  # or else one new mode after another would leave no calls for draws
        state, _ = yield from _look_for_modes(state, checked, context)
        state = replace(state, began=began)
    return _approximation(state, context) or state


def _sample(state: Sampling, context: Context) -> Asking[State]:
    warm_up = state.warm_up
    # A larger budget lets a warm-up that was cut short go on.
    resumed = not is_good_enough(warm_up, context) and not is_out_of_calls(warm_up, context)
    unfinished = resumed and not (warm_up.trial and warm_up.trial.passed)
    if context.approximate or unfinished or should_warm_up_again(state, context):
        chains = np.hstack([warm_up.chains, state.draws]) if warm_up.chains.size else warm_up.chains
        began = warm_up.began if unfinished else context.calls.n_evals
        again = replace(
            warm_up, chains=chains, began=began, trial=None, stale=True, expected_error=0.0
        )
        return _approximation(again, context) or again
    if context.calls_left <= 0:
        return state
    earlier, spent = state, context.calls.n_evals
    state, checked = yield from sampling_round(state, context)
    # The prior may rule out every check that the last few calls were meant for.
    if context.calls.n_evals == spent and context.calls_left < context.problem.chains:
        return earlier
    if warm_up.trial and warm_up.trial.passed and not context.earlier:
        checked = np.r_[checked, (yield from probe(state.warm_up, checked, context))]
    warm_up, begun_again = yield from _look_for_modes(state.warm_up, checked, context)
    return warm_up if begun_again else replace(state, warm_up=warm_up)


def _look_for_modes(
    state: WarmUp, ids: np.ndarray, context: Context
) -> Asking[tuple[WarmUp, bool]]:
    if state.findings.fruitless >= SETTINGS.fruitless_searches:
        return state, False
    findings, transform, modes = yield from follow_outliers(state, ids, context)
    if not modes:
        return replace(state, findings=findings), False
    return begin_warm_up(context, findings, transform, modes), True


def _is_over(state: WarmUp, context: Context) -> bool:
    return is_good_enough(state, context) or is_out_of_calls(state, context)


def _approximation(state: WarmUp, context: Context) -> Approximation | None:
    return approximate(state, context) if context.approximate and _is_over(state, context) else None
