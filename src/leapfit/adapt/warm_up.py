"""Warm-up: adaptive importance sampling. Draw from the surrogate, call, check its tails, refit.

None of its calls is ever a draw, so it may adapt as it likes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.calls import CHECK, EMULATED, EXPLORE, REUSED, RIDGE, SAMPLING, START
from ..core.geometry import Geometry, Mode
from ..core.settings import SETTINGS
from ..core.transform import Transform
from ..surrogates.protocol import Data, Relevance, Surrogate
from . import tail_checks
from .chains import take_steps
from .continuation import follow_stubborn_ends
from .economy import repays_no_more
from .proposal import Proposal, gaussian_relevance
from .rounds import Asking, Context
from .state import Findings, Trial, WarmUp
from .trial import put_on_trial

_CHAIN_CALLS = 256  # in a round, at least, for a surrogate that learns from its chains


def begin_warm_up(
    context: Context, findings: Findings, transform: Transform, modes: Sequence[Mode]
) -> WarmUp:
    space, rng = context.problem.space, context.rng
    geometry = Geometry.at(space, transform, modes)
    u = np.vstack([whitening.draw(64 + 8 * space.dim, rng) for whitening in geometry.whitenings])
    x = geometry.constrain(np.vstack([[mode.centre for mode in modes], u]))
    pool, chains = x[transform.interior(x)], np.empty((context.problem.chains, 0), dtype=int)
    if annealed := findings.walkers is not None:
        pool, findings = np.asarray(findings.walkers), findings._replace(walkers=None)
    if findings.first_spread is None:
        # A parameter that changes nothing has, in effect, spread without end already.
        findings = findings._replace(
            first_spread=np.where(modes[0].endless, 0, geometry.spread(pool))
        )
    data = _data(context, findings, gaussian_relevance(0, space.dim), pool, chains, None)
    surrogate = context.kind.begin(annealed)(geometry, modes, data, rng)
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
    proposal, ends = state.proposal, tail_checks.Ends(state.proposal, context)
    trial, record, blind, usual_error, cost = yield from put_on_trial(state, ends, context)
    # A surrogate that only needs its ends followed is better served by many small rounds.
    spreads = [
        each.geometry.spread(each.geometry.constrain(each.pool)) for each in (before, proposal)
    ]
    growing = (spreads[1] > 1.2 * spreads[0]).any() and trial.acceptance > 0.5
    following = growing or repays_no_more(state, trial.acceptance, context)
    spent = cost // (4 if following else 1)
    state = replace(
        state, ends=record, spent=state.spent + spent, trial=trial, stale=True,
        expected_error=(1 - SETTINGS.refit_gain) * usual_error,
    )  # fmt: skip
    state = yield from follow_stubborn_ends(state, ends, context)
    return (yield from _move_chains(state, settled, context)), blind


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
    # A ridge's differences come in tight clusters, which would outweigh all other calls.
    usable = context.problem.space.contains(calls.points) & ~np.isin(phases, [EMULATED, RIDGE])
    reused = phases == REUSED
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
        trial.blocked if trial else 0.0, context.approximate,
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
