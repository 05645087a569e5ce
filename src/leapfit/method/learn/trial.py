"""A surrogate on trial: true calls at its own draws and in its tails, before it learns of them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy import stats

from ...core.settings import MEASURING_CALLS
from ..checks.detour import detour
from ..checks.making import make_checks, routine_checks
from ..checks.protocol import LOST_RIDGE
from ..checks.tips import Tips
from ..context import Asking, Context
from ..goal import Goal
from ..state import Learning, Trial
from .proposal import Proposal


def put_on_trial(state: Learning, size: int, context: Context, goal: Goal) -> Asking[Trial]:
    """With `size` calls. A second batch completes the checks, if this surrogate may be the last."""
    proposal, noise = state.proposal, state.findings.noise
    draws = max(size // 2, 1)
    checks = routine_checks(proposal, size - draws, context)
    ids, found = yield from make_checks(
        proposal, checks, proposal.draw(draws, context.rng), None, noise, context
    )
    trial = _measured(state, Trial(ids, 0, 0, 0, found, complete=False), context)
    if goal.spare_calls(replace(state, trial=trial), context) > 0:
        if trial.is_hopeless(context.settings):
            return trial._replace(checks=())  # beside hopeless draws, every call seems underrated
        if not (all(each.passed for each in found) and goal.is_met(state, trial, context)):
            return trial
    more = int(np.clip(MEASURING_CALLS - draws, 0, context.calls_left))
    tips = (context.parts.tips or Tips.plan)(proposal, context)
    complete = len(tips.u) <= context.calls_left - more and draws + more >= MEASURING_CALLS
    complete &= not proposal.setbacks
    x = proposal.draw(more, context.rng)
    ids, last = yield from make_checks(proposal, [tips] * complete, x, ids, noise, context)
    trial = _measured(state, Trial(np.r_[trial.ids, ids], 0, 0, 0, found + last, complete), context)
    return (yield from _with_ridges(state, trial, context)) if complete else trial


def _with_ridges(state: Learning, trial: Trial, context: Context) -> Asking[Trial]:
    """True calls along the ridges overrule tips that cannot tell whether they have ended.

    Tips may pass where a straightening stops holding or the true ridge turns away. And they may
    keep falling into a network's holes. A field has tips of its own, and too many ridges to follow.
    """
    proposal, noise, (*others, tips) = state.proposal, state.findings.noise, trial.checks
    if context.parts.tips or tips.code != LOST_RIDGE or not all(each.passed for each in others):
        return trial
    is_unsure = proposal.geometry.transform.ridge_axis is not None or (
        not tips.passed and is_stubborn(proposal, state.outrun + 1, context)
    )
    if is_unsure and context.parts.pursue:
        found = yield from context.parts.pursue(proposal, state.traced, noise, context)
    elif tips.passed and context.settings.detours:
        found = yield from detour(proposal, noise, context)
    else:
        return trial
    return trial._replace(checks=(*others, found if found.calls else tips))


def is_stubborn(proposal: Proposal, failures: int, context: Context) -> bool:
    """Whether so many failed rounds in a row point to a ridge that true calls should follow.

    Where bounds cut the posterior off, they point to its corners, unless a curve has been seen.
    """
    transform = proposal.geometry.transform
    return failures >= context.settings.stubborn_rounds and bool(
        transform.straightening or not transform.cuts(transform.constrain(proposal.pool))
    )


def _measured(state: Learning, trial: Trial, context: Context) -> Trial:
    """With the figures of its draws. What the prior rules out costs no call, and does not count."""
    proposal, rows = state.proposal, context.calls.rows
    ids = trial.ids[rows["called"][trial.ids]]
    errors = proposal.log_weights(context.calls.points[ids], context.values(ids), proposal.plain)
    finite = errors[np.isfinite(errors)]
    return trial._replace(
        acceptance=_acceptance(errors, state.findings.noise),
        error=float(finite.std(ddof=1)) if len(finite) > 1 else math.inf,
        overrating=-float(np.median(finite)) if len(finite) else 0.0,
        blocked=1 - len(finite) / len(trial.ids),
    )


def _acceptance(log_weights: np.ndarray, noise: float) -> float:
    if not np.isfinite(log_weights).any():
        return 0.0
    weights = np.sort(np.exp(log_weights - log_weights.max()))
    smaller = 2 * weights @ np.arange(len(weights))[::-1] / max(len(weights) - 1, 1)
    # Noise hides an error of this size from so few draws, so the surrogate may well have it.
    hidden = noise * (2 / len(weights)) ** 0.25
    usual, most = 2 * stats.norm.sf(np.array([noise, hidden]) / math.sqrt(2))
    return float(min(smaller / weights.sum() / usual, most))
