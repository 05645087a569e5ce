"""Warm-up: adaptive importance sampling. Draw from the surrogate, call, check its tails, refit.

None of its calls is ever a draw, so it may adapt as it likes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from ..core.calls import CHECK, EMULATED, EXPLORE, REUSED, SAMPLING, START
from ..core.geometry import Geometry, Mode
from ..core.settings import SETTINGS
from ..core.transform import Transform
from ..surrogates.protocol import Data, Relevance, Surrogate
from . import tail_checks
from .chains import take_steps
from .modes import answered
from .proposal import Proposal, gaussian_relevance
from .ridges import MOST_SLICES, can_follow, follow, slice_cost
from .rounds import Asking, Context, ask, together
from .state import Findings, Trial, WarmUp

_CHAIN_CALLS = 256  # in a round, at least, for a surrogate that learns from its chains
_BLOCKED_ERROR = 2.0  # nats: what a draw with no value counts for in the surrogate's error


def begin_warm_up(
    context: Context, findings: Findings, transform: Transform, modes: Sequence[Mode]
) -> WarmUp:
    space, rng = context.problem.space, context.rng
    geometry = Geometry.at(space, transform, modes)
    u = np.vstack([whitening.draw(64 + 8 * space.dim, rng) for whitening in geometry.whitenings])
    x = geometry.constrain(np.vstack([[mode.centre for mode in modes], u]))
    pool, chains = x[transform.interior(x)], np.empty((context.problem.chains, 0), dtype=int)
    if findings.first_spread is None:
        # A parameter that changes nothing has, in effect, spread without end already.
        findings = findings._replace(
            first_spread=np.where(modes[0].endless, 0, geometry.spread(pool))
        )
    data = _data(context, findings, gaussian_relevance(0, space.dim), pool, chains, None)
    surrogate = context.kind.begin(geometry, modes, data, rng)
    # A warm start, a store or an earlier warm-up may have left calls enough to learn from.
    experienced = len(data.typical(geometry)) > 6 * space.dim + 20
    if experienced and surrogate.improves:
        surrogate = surrogate.fitted(data, rng)
    proposal = _tuned(surrogate, data, context)
    ends = tail_checks.Record.blank(len(tail_checks.Ends(proposal, context)))
    expected = 0.0 if experienced or not surrogate.improves else math.inf
    return WarmUp(findings, proposal, ends, chains, context.calls.n_evals, expected_error=expected)


def refitted(state: WarmUp, context: Context) -> WarmUp:
    if not state.stale:
        return state
    proposal = state.proposal
    pool = proposal.geometry.constrain(proposal.hot_pool)
    data = _data(context, state.findings, proposal.relevance, pool, state.chains, state.trial)
    proposal = _tuned(proposal.surrogate.fitted(data, context.rng), data, context)
    return replace(state, proposal=proposal, trial=None, stale=False)


def warm_up_round(state: WarmUp, context: Context) -> Asking[tuple[WarmUp, np.ndarray]]:
    """Refit, and put the new surrogate on trial. Also gives the ids of the blind checks."""
    settled = state.trial is not None and state.trial.passed
    before, state = state.proposal, refitted(state, context)
    proposal, calls, rng = state.proposal, context.calls, context.rng
    ends = tail_checks.Ends(proposal, context)
    draws, chosen, each, others = _allot(state, ends, context)
    checks = tail_checks.plan(proposal, ends, chosen, each, others, context)
    tried, checked = yield from together(
        [ask(proposal.draw(draws, rng), EXPLORE), ask(checks.x, CHECK)]
    )

    noise, blind = state.findings.noise, checks.kinds == tail_checks.BLIND
    errors = proposal.log_weights(calls.points[tried], context.values(tried), proposal.plain)
    outcome = tail_checks.judge(
        proposal, ends, _not_overrun(state.ends, ends, tried, proposal, context), checks,
        context.values(checked), errors, noise,
    )  # fmt: skip
    gap = bool(outcome.outliers[blind].any()) or tail_checks.lacks_mass(outcome.missing_mass)
    passed, record = not gap and not len(ends.open(outcome.ends)), outcome.ends
    # Where every call counts, the error is measured in full only if the surrogate may be the last.
    lacking = min(SETTINGS.fewest_trials - draws, context.calls_left)
    hopeful = passed and _is_accurate(_error(errors[np.isfinite(errors)]), noise)
    if context.approximate and lacking > 0 and (hopeful or is_out_of_calls(state, context)):
        tried = np.r_[tried, (yield from ask(proposal.draw(lacking, rng), EXPLORE))]
        errors = proposal.log_weights(calls.points[tried], context.values(tried), proposal.plain)
        record = _not_overrun(record, ends, tried, proposal, context)
    passed = passed and len(tried) >= SETTINGS.fewest_trials and not len(ends.open(record))
    # What the prior rules out costs no call, and approximate draws avoid it too.
    paid = errors[calls.rows["called"][tried] & np.isfinite(calls.rows["log_prior"][tried])]
    trial = Trial(
        tried, _acceptance(paid, noise), _error(paid), float(np.isinf(errors).mean()), gap, passed
    )
    # A surrogate that only needs its ends followed is better served by many small rounds.
    spreads = [
        each.geometry.spread(each.geometry.constrain(each.pool)) for each in (before, proposal)
    ]
    growing = (spreads[1] > 1.2 * spreads[0]).any() and trial.acceptance > 0.5
    following = growing or _repays_no_more(state, trial.acceptance, context)
    spent = (draws + len(checked)) // (4 if following else 1)
    state = replace(
        state, ends=record, spent=state.spent + spent, trial=trial, stale=True,
        expected_error=(1 - SETTINGS.refit_gain) * _usual_error(paid),
    )  # fmt: skip
    state = yield from _follow_ridges(state, ends, context)
    return (yield from _move_chains(state, settled, context)), checked[blind]


def is_good_enough(state: WarmUp, context: Context) -> bool:
    """Whether the surrogate has passed its trial, and another round would not repay its calls."""
    trial = state.trial
    if trial is None or not trial.passed or not state.proposal.surrogate.ready:
        return False
    if context.approximate:
        return _is_accurate(trial.error, state.findings.noise)
    return _repays_no_more(state, trial.acceptance, context)


def is_out_of_calls(state: WarmUp, context: Context) -> bool:
    if context.approximate:
        return context.calls_left < SETTINGS.fewest_trials + 4
    reserve = (1 - SETTINGS.warm_up_share) * (context.budget - state.began)
    acceptance = state.trial.acceptance if state.trial else 0
    return context.calls_left <= min(reserve, 2 * _sampling_calls(state, acceptance, context))


def resample(state: WarmUp, context: Context) -> np.ndarray | None:
    """Starts for the chains, from the latest trial. None if none of its draws had a value."""
    if state.trial is None:
        return None
    ids, proposal, chains = state.trial.ids, state.proposal, context.problem.chains
    log_weights = proposal.log_weights(
        context.calls.points[ids], context.values(ids), proposal.plain
    )
    if not np.isfinite(log_weights).any():
        return None
    # Truncated, so that no one lucky point is the start of all.
    weights = np.exp(log_weights - log_weights.max())
    edges = np.cumsum(np.minimum(weights, math.sqrt(len(ids)) * weights.mean()))
    spots = (context.rng.random() + np.arange(chains)) / chains * edges[-1]
    return context.rng.permutation(ids[np.searchsorted(edges, spots, "right")])


def _is_accurate(error: float, noise: float) -> bool:
    return error < max(SETTINGS.approximate_error, 1.3 * noise)


def _not_overrun(
    record: tail_checks.Record,
    ends: tail_checks.Ends,
    ids: np.ndarray,
    proposal: Proposal,
    context: Context,
) -> tail_checks.Record:
    x = context.calls.points[ids]
    dense = proposal.geometry.energies(x, context.values(ids)) < proposal.relevance.reach
    return record.without(ends.overrun(record, x[dense]))


def _round_size(state: WarmUp, context: Context) -> int:
    least = state.proposal.surrogate.least_round
    if context.approximate:  # refits cost time, but here every call counts
        least = min(least, 4 * context.problem.space.dim + 8)
    return max(least, int(SETTINGS.round_growth * state.spent))


def _sampling_calls(state: WarmUp, acceptance: float, context: Context) -> float:
    return context.ess_wanted * math.exp(min(state.findings.noise**2, 50)) / max(acceptance, 1e-9)


def _repays_no_more(state: WarmUp, acceptance: float, context: Context) -> bool:
    if acceptance < SETTINGS.poorest_acceptance:
        return False
    if not state.proposal.surrogate.improves:
        return True
    needed = _sampling_calls(state, acceptance, context)
    saved = SETTINGS.refit_gain * (1 - acceptance) * min(needed, context.calls_left)
    return saved < max(_round_size(state, context), 2 * SETTINGS.fewest_trials)


def _allot(
    state: WarmUp, ends: tail_checks.Ends, context: Context
) -> tuple[int, np.ndarray, int, int]:
    """The calls of a round: draws, the ends to check and the calls for each, and other checks."""
    size, left, noise = _round_size(state, context), context.calls_left, state.findings.noise
    opened, exact = context.rng.permutation(ends.open(state.ends)), not context.approximate
    # The better the surrogate, the fewer calls it takes to prove an end.
    evidence = math.log(SETTINGS.lost_ridge / np.clip(2 * state.expected_error, 0.005, 1))
    each = max(math.ceil(SETTINGS.end_evidence / evidence), 2)
    if not exact:
        decisive = _is_accurate(state.expected_error, noise)
        decisive |= left < SETTINGS.fewest_trials + each * len(opened) + 2 * size
        left -= min(SETTINGS.fewest_trials - min(size // 2, SETTINGS.fewest_trials), left // 2)
    else:
        error = math.sqrt(max(state.expected_error**2 - noise**2, 0))
        decisive = _repays_no_more(state, 2 * stats.norm.sf(error / math.sqrt(2)), context)
    # A round that could be the last checks every open end. Another spends only a share on them.
    draws = min(max(size // 2, SETTINGS.fewest_trials * decisive * exact), left)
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
        others = max(others, SETTINGS.fewest_checks)
    return draws, chosen, each, min(others, left - draws - each * len(chosen))


def _follow_ridges(state: WarmUp, ends: tail_checks.Ends, context: Context) -> Asking[WarmUp]:
    """With true calls, from the ends that have twice outrun the surrogate."""
    proposal, dim = state.proposal, context.problem.space.dim
    outrun = np.flatnonzero(state.ends.outrun >= 2)
    # An emulator extrapolates well enough without, and noise would swamp the differences.
    if not len(outrun) or context.comparison or state.findings.noise > 0.1 or not can_follow(dim):
        return state
    chosen = ends.distinct(outrun)[:4]
    slices = min(context.calls_left // 4, 4 * context.calls.n_evals) // (
        len(chosen) * slice_cost(dim)
    )
    if slices < 8:
        return state
    geometry, transform = (
        proposal.geometry,
        replace(proposal.geometry.transform, straightening=None),
    )
    x = context.calls.points
    energies = geometry.energies(x, context.values(slice(None)))
    dense = energies < proposal.relevance.top
    u, energies, owners = (
        transform.unconstrain(x[dense]),
        energies[dense],
        geometry.owners(geometry.unconstrain(x[dense])),
    )
    searches = (
        follow(
            u[owners == k], energies[owners == k], j, sign, min(slices, MOST_SLICES), context.rng
        )
        for k, j, sign in chosen
        if k in owners
    )
    yield from together([answered(search, context, transform, CHECK) for search in searches])
    return replace(state, ends=state.ends._replace(outrun=0 * state.ends.outrun))


def _move_chains(state: WarmUp, settled: bool, context: Context) -> Asking[WarmUp]:
    """For a surrogate with a move of its own. The last such round is the chains' burn-in."""
    move, chains = state.proposal.surrogate.own_move(context.rng), context.problem.chains
    # A history that began before the posterior's extent was known would teach only a part of it.
    history = state.chains if settled or context.kind.start_at_guesses else state.chains[:, :0]
    steps = max(8, _CHAIN_CALLS // chains, 3 * history.shape[1] // 4)
    steps = min(steps, context.calls_left // (4 * chains))
    if move is None or not steps:
        return state
    if history.size:
        current = history[:, -1]
    elif context.kind.start_at_guesses:
        usable = np.flatnonzero(np.isfinite(context.calls.values()))
        guesses = usable[context.calls.rows["phase"][usable] == START]
        current = np.resize(guesses if len(guesses) else usable[:1], chains)
    elif (resampled := resample(state, context)) is not None:
        current = resampled
    else:
        return state
    moved = yield from take_steps(context, current, move, steps, EXPLORE)
    return replace(state, chains=np.hstack([history, moved.draws]))


def _data(
    context: Context,
    findings: Findings,
    relevance: Relevance,
    pool: np.ndarray,
    chains: np.ndarray,
    trial: Trial | None,
) -> Data:
    calls = context.calls
    phases = calls.rows["phase"]
    usable, reused = (
        context.problem.space.contains(calls.points) & (phases != EMULATED),
        phases == REUSED,
    )
    # Corrected values stop helping once the run has half as many of its own.
    if findings.trust < 1 and calls.n_evals > reused.sum() / 2:
        usable &= ~reused
    ids = np.flatnonzero(usable)
    proposed = np.isin(phases[ids], [EXPLORE, SAMPLING, CHECK])
    # Reused calls show where another posterior was, so they serve only until this one has a trial.
    proposed |= reused[ids] & (trial is None)
    # Early proposals were too narrow. Some stay, since later ones may have moved on along a ridge.
    stale = proposed.sum() // 3 if proposed.sum() > 200 else 0
    recent = proposed & ((np.cumsum(proposed) > stale) | (ids % 3 == 0))
    return Data(
        calls.points[ids], context.values(ids), np.where(reused[ids], findings.trust, 1.0), recent,
        ids, calls.outputs, relevance, pool, calls.points[chains], findings.noise,
        trial.blocked if trial else 0.0,
    )  # fmt: skip


def _tuned(surrogate: Surrogate, data: Data, context: Context) -> Proposal:
    """Its walkers start at good calls, and at such earlier draws as it still takes for good."""
    geometry, reach, rng = surrogate.geometry, data.relevance.reach, context.rng
    true = geometry.energies(data.x, data.values)
    good = data.x[true <= max(data.relevance.top, true.min())]
    u = geometry.unconstrain(np.vstack([rng.choice(good, len(data.pool) // 2), data.pool]))
    energies = surrogate.energy(u)
    starts = u[energies <= max(reach, energies.min())]
    return Proposal.tuned(
        surrogate,
        starts,
        context.problem.costly,
        float(min(true.min(), reach)),
        data.relevance,
        rng,
    )


def _acceptance(log_weights: np.ndarray, noise: float) -> float:
    if not np.isfinite(log_weights).any():
        return 0.0
    weights = np.sort(np.exp(log_weights - log_weights.max()))
    smaller = 2 * weights @ np.arange(len(weights))[::-1] / max(len(weights) - 1, 1)
    return float(min(smaller / weights.sum() / (2 * stats.norm.sf(noise / math.sqrt(2))), 1))


def _usual_error(log_weights: np.ndarray) -> float:
    """Without the few large errors, which a refit removes."""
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
    return math.sqrt((1 - blocked) * finite.var(ddof=1) + blocked * _BLOCKED_ERROR**2)
