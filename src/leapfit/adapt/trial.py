"""A surrogate on trial: true calls at its own draws and in its tails, before it learns of them."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..core.calls import CHECK, EXPLORE
from ..core.settings import SETTINGS
from . import tail_checks
from .continuation import lacks_ridges
from .economy import affordable_round, is_accurate, is_out_of_calls, repays_no_more
from .rounds import Asking, Context, ask, together
from .state import Trial, WarmUp
from .tail_checks import Ends, Record


class Hearing(NamedTuple):
    trial: Trial
    ends: Record
    blind: np.ndarray  # the ids of those checks
    usual_error: float  # without the few large errors, which a refit removes
    cost: int


def put_on_trial(state: WarmUp, ends: Ends, context: Context) -> Asking[Hearing]:
    proposal, calls, rng, noise = state.proposal, context.calls, context.rng, state.findings.noise

    def errors_at(ids: np.ndarray) -> np.ndarray:
        return proposal.log_weights(calls.points[ids], context.values(ids), proposal.plain)

    draws, chosen, each, others = _allot(state, ends, context)
    checks = tail_checks.plan(proposal, ends, chosen, each, others, context)
    unspent = context.calls_left - max(draws, SETTINGS.fewest_trials) - len(checks.x)
    checks = tail_checks.with_held_back(checks, proposal, min(draws // 2, unspent), context)
    tried, checked = yield from together(
        [ask(proposal.draw(draws, rng), EXPLORE), ask(checks.x, CHECK)]
    )
    record, blind = ends.reopened(state.ends, tried), checks.kinds == tail_checks.BLIND
    record, missing_mass, surprises = tail_checks.judge(
        proposal, ends, record, checks, context.values(checked), errors_at(tried), noise
    )
    gap = bool((surprises[checks.ends < 0] > SETTINGS.underrated).any())
    gap = gap or tail_checks.lacks_mass(missing_mass) or lacks_ridges(state, context)

    errors, opened = errors_at(_paid(tried, context)), ends.open(record)
    if context.approximate:
        final = is_accurate(_error(errors), noise)
    else:
        final = repays_no_more(state, _acceptance(errors, noise), context)
    # An end may only lack evidence, which needs more calls and no refit.
    if final and not gap and 0 < len(opened) <= draws / 8:
        each = int(np.clip(draws // len(opened), 4, 24))
        spare = replace(context, budget=context.budget - max(SETTINGS.fewest_trials - draws, 0))
        record = yield from tail_checks.settle(
            proposal, ends, record, each, errors_at(tried), noise, spare
        )
    # A small round measures the error in full only if the surrogate may be the last.
    hopeful = final and not gap and not len(ends.open(record))
    may_leak = context.approximate and _is_near_failures(state, context)
    fewest = SETTINGS.walled_trials if may_leak else SETTINGS.fewest_trials
    lacking = min(fewest - draws, context.calls_left)
    if lacking > 0 and (hopeful or is_out_of_calls(state, context)):
        tried = np.r_[tried, (yield from ask(proposal.draw(lacking, rng), EXPLORE))]
        errors, record = errors_at(_paid(tried, context)), ends.reopened(record, tried)

    passed = not gap and not len(ends.open(record)) and len(tried) >= fewest
    blocked = float(np.isinf(errors_at(tried)).mean())
    trial = Trial(
        tried, _acceptance(errors, noise), _error(errors), blocked, missing_mass, gap, passed
    )
    return Hearing(trial, record, checked[blind], _usual_error(errors), draws + len(checked))


def _paid(ids: np.ndarray, context: Context) -> np.ndarray:
    """What the prior rules out costs no call, and approximate draws avoid it too."""
    rows = context.calls.rows
    return ids[rows["called"][ids] & np.isfinite(rows["log_prior"][ids])]


def _is_near_failures(state: WarmUp, context: Context) -> bool:
    """Whether the surrogate's draws come near calls that had no value."""
    calls, proposal = context.calls, state.proposal
    x = calls.points[_paid(np.flatnonzero(~np.isfinite(calls.values())), context)]
    if not len(x := x[proposal.geometry.transform.interior(x)]):
        return False
    energies = proposal.surrogate.energy(proposal.geometry.unconstrain(x))
    return bool((energies < proposal.relevance.reach).any())


def _allot(state: WarmUp, ends: Ends, context: Context) -> tuple[int, np.ndarray, int, int]:
    """The calls of a round: draws, the ends to check and the calls for each, and other checks."""
    size, left, noise = affordable_round(state, context), context.calls_left, state.findings.noise
    opened, exact = context.rng.permutation(ends.open(state.ends)), not context.approximate
    # The better the surrogate, the fewer calls it takes to prove an end.
    evidence = math.log(SETTINGS.lost_ridge / np.clip(2 * state.expected_error, 0.005, 1))
    each = max(math.ceil(SETTINGS.end_evidence / evidence), 2)
    if not exact:
        decisive = is_accurate(state.expected_error, noise)
        last = left < SETTINGS.fewest_trials + each * len(opened) + 2 * size
        decisive |= last and is_accurate(state.expected_error / 2, noise)
        spare = left - SETTINGS.last_trial
        if not decisive and spare > len(context.problem.costly):
            # No surrogate learns from the last round, so that has only the calls that it needs.
            size, left = spare if spare < 1.5 * size else size, spare
        else:  # its draws may have to be made up to as many as measure the error
            left = max(left - max(SETTINGS.fewest_trials - size // 2, 0), min(size // 2, left))
    else:
        error = math.sqrt(max(state.expected_error**2 - noise**2, 0))
        decisive = repays_no_more(state, 2 * stats.norm.sf(error / math.sqrt(2)), context)
    # A round that could be the last checks every open end. Another spends only a share on them.
    draws = min(size // 2, left)
    each = int(
        np.clip(size // (3 * max(len(opened), 2)), each if decisive else 2 + (size > 64), 12)
    )
    share = max(size // 3 // each, 1)
    chosen = np.r_[opened, ends.closed(state.ends)[: share // 2]][
        : max(share, len(opened) * decisive)
    ]
    chosen = chosen[: (left - draws) // each]
    others = max(size - draws - each * len(chosen), size // 8)
    if decisive and exact:
        others = max(others, SETTINGS.fewest_checks - len(context.calls) // 6)
    return draws, chosen, each, min(others, left - draws - each * len(chosen))


def _acceptance(log_weights: np.ndarray, noise: float) -> float:
    if not np.isfinite(log_weights).any():
        return 0.0
    weights = np.sort(np.exp(log_weights - log_weights.max()))
    smaller = 2 * weights @ np.arange(len(weights))[::-1] / max(len(weights) - 1, 1)
    # Noise hides an error of this size from so few draws, so the surrogate may well have it.
    hidden = noise * (2 / len(weights)) ** 0.25
    usual, most = 2 * stats.norm.sf(np.array([noise, hidden]) / math.sqrt(2))
    return float(min(smaller / weights.sum() / usual, most))


def _usual_error(log_weights: np.ndarray) -> float:
    finite = log_weights[np.isfinite(log_weights)]
    return (
        1.25 * float(np.abs(finite - np.median(finite)).clip(0, 2).mean())
        if len(finite) > 1
        else math.inf
    )


def _error(log_weights: np.ndarray) -> float:
    finite = log_weights[np.isfinite(log_weights)]
    if len(finite) < 2:
        return math.inf
    blocked = 1 - len(finite) / len(log_weights)
    return math.sqrt((1 - blocked) * finite.var(ddof=1) + blocked * SETTINGS.blocked_error**2)
