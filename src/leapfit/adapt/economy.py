"""How many calls a round of warm-up gets, and when another would not repay them."""

from __future__ import annotations

import math

from ..core.settings import SETTINGS
from .rounds import Context
from .state import WarmUp


def is_good_enough(state: WarmUp, context: Context) -> bool:
    """Whether the surrogate has passed its trial, and another round would not repay its calls."""
    trial = state.trial
    if trial is None or not trial.passed or not state.proposal.surrogate.ready:
        return False
    if context.approximate:
        return is_accurate(trial.error, state.findings.noise)
    return repays_no_more(state, trial.acceptance, context)


def is_out_of_calls(state: WarmUp, context: Context) -> bool:
    if context.approximate:
        return context.calls_left < SETTINGS.last_trial
    return _spare_calls(state, context) <= 0


def affordable_round(state: WarmUp, context: Context) -> int:
    """The last round is cut short, so that it leaves the draws their share."""
    size = round_size(state, context)
    if context.approximate:
        return size
    return int(min(size, max(_spare_calls(state, context), state.proposal.surrogate.least_round)))


def round_size(state: WarmUp, context: Context) -> int:
    least = state.proposal.surrogate.least_round
    if context.approximate:  # refits cost time, but here every call counts
        least = min(least, 4 * context.problem.space.dim + 8)
    return max(least, int(SETTINGS.round_growth * state.spent))


def repays_no_more(state: WarmUp, acceptance: float, context: Context) -> bool:
    if acceptance < SETTINGS.poorest_acceptance:
        return False
    if not state.proposal.surrogate.improves:
        return True
    needed = _sampling_calls(state, acceptance, context)
    saved = SETTINGS.refit_gain * (1 - acceptance) * min(needed, context.calls_left)
    return saved < max(round_size(state, context), 2 * SETTINGS.fewest_trials)


def is_accurate(error: float, noise: float) -> bool:
    return error < max(SETTINGS.approximate_error, 1.3 * noise)


def _spare_calls(state: WarmUp, context: Context) -> float:
    reserve = (1 - SETTINGS.warm_up_share) * (context.budget - state.began)
    acceptance = state.trial.acceptance if state.trial else 0
    return context.calls_left - min(reserve, 2 * _sampling_calls(state, acceptance, context))


def _sampling_calls(state: WarmUp, acceptance: float, context: Context) -> float:
    return context.ess_wanted * math.exp(min(state.findings.noise**2, 50)) / max(acceptance, 1e-9)
