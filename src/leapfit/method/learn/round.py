"""A round of learning: fit the surrogate, walk on it, and call the model where the walkers are.

This is adaptive importance sampling. None of its calls is ever a draw, so it may adapt as it likes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from ...core.calls import CHECK, EXPLORE, REUSED, RIDGE, SAMPLING
from ...geometry.modes import Geometry, Mode
from ...geometry.transform import Transform
from ...mcmc.walk import Walk
from ...surrogates.protocol import Data, Relevance, Surrogate
from ..checks.protocol import GOES_ON
from ..context import Asking, Context
from ..goal import Goal
from ..state import Findings, Learning, Trial
from .merging import merged
from .profiles import Profiles
from .proposal import Proposal, gaussian_relevance
from .trial import is_stubborn, put_on_trial

_ACCEPTED = 0.9


def begin_learning(
    context: Context, goal: Goal, findings: Findings, transform: Transform, modes: Sequence[Mode]
) -> Learning:
    space, rng = context.problem.space, context.rng
    geometry = Geometry.at(space, transform, modes)
    each = (128 + 8 * space.dim) // len(modes) + 8
    u = np.vstack([whitening.draw(each, rng) for whitening in geometry.whitenings])
    x = geometry.constrain(np.vstack([[mode.centre for mode in modes], u]))
    pool = x[transform.interior(x)]
    if findings.first_spread is None:
        # A parameter that changes nothing has, in effect, spread without end already. So has a
        # ridge that is longer for its width than a covariance in floating point can hold.
        length = geometry.whitenings[0].slenderness
        first_spread = np.where(modes[0].endless | (length > 1e9), 0, geometry.spread(pool))
        findings = findings._replace(first_spread=first_spread)
    data = gather(context, goal, findings, gaussian_relevance(0, space.dim), pool, None)
    surrogate = context.parts.surrogate(geometry, modes, data, rng)
    # The first walk shows the posterior's shape, and so better coordinates to learn in.
    proposal = _tuned(surrogate, data, None, context)
    return Learning(findings, proposal, context.calls.n_evals, stale=surrogate.improves)


def learn(state: Learning, context: Context, goal: Goal) -> Asking[Learning]:
    """Refit, and put the new surrogate on trial."""
    earlier, state = state.trial, refitted(state, context, goal)
    size = goal.round_size(state, context)
    # If it fell short only in a corner, more draws of its bulk would teach it nothing.
    if earlier and (earlier.complete or (goal.is_exact and earlier.acceptance > _ACCEPTED)):
        size = min(size, state.proposal.surrogate.least_round)
    trial = yield from put_on_trial(state, size, context, goal)
    # A surrogate that is right where it goes, but must go further, gains most by small rounds.
    is_outrun = not all(finding.passed for finding in trial.checks)
    spent = size // (2 if is_outrun and trial.acceptance > 0.5 else 1)
    outrun = (state.outrun + 1) * is_outrun
    state = replace(state, spent=state.spent + spent, trial=trial, outrun=outrun, stale=True)
    if trial.checks and trial.checks[-1].code == GOES_ON:  # if tips say so, the ridge is longer
        state = replace(state, traced=trial.checks[-1].traced)
    pursue, proposal = context.parts.pursue, state.proposal
    if pursue and is_stubborn(proposal, outrun, context) and goal.spare_calls(state, context) > 0:
        found = yield from pursue(proposal, state.traced, state.findings.noise, context)
        # At once, or else a far part of the ridge would pass for another mode.
        return refitted(replace(state, outrun=0, traced=found.traced), context, goal)
    return state


def is_over(state: Learning, context: Context, goal: Goal) -> bool:
    return is_good_enough(state, context, goal) or goal.spare_calls(state, context) <= 0


def is_good_enough(state: Learning, context: Context, goal: Goal) -> bool:
    return bool(state.trial and state.trial.passed and goal.is_met(state, state.trial, context))


def refitted(state: Learning, context: Context, goal: Goal) -> Learning:
    if not state.stale:
        return state
    proposal = state.proposal
    pool = proposal.geometry.constrain(np.vstack([proposal.pool[::2], proposal.hot_pool[::2]]))
    # A call of low density matters after all, if it stands for much mass.
    heavy = np.array(
        [id for each in (state.trial.checks if state.trial else ()) for id in each.heavy], int
    )
    energies = proposal.geometry.energies(context.calls.points[heavy], context.values(heavy))
    relevance = proposal.relevance._replace(
        top=np.max(energies + 1, initial=proposal.relevance.top)
    )
    data = gather(context, goal, state.findings, relevance, pool, state.trial)
    surrogate = merged(proposal).fitted(data, context.rng)
    if surrogate is not proposal.surrogate:
        tune = context.parts.tune or partial(_tuned, setbacks=_setbacks(state, context))
        proposal = tune(surrogate, data, proposal.walk, context)
    return replace(state, proposal=proposal, trial=None, stale=False)


def gather(
    context: Context,
    goal: Goal,
    findings: Findings,
    relevance: Relevance,
    pool: np.ndarray,
    trial: Trial | None,
) -> Data:
    """All that there is to learn from."""
    calls = context.calls
    ids = calls.measured[context.problem.space.contains(calls.points[calls.measured])]
    # A ridge's differences come in tight clusters, which would outweigh all other calls.
    ids = ids[calls.rows["phase"][ids] != RIDGE]
    reused = calls.rows["phase"] == REUSED
    # Corrected values stop helping once the run has half as many of its own.
    if findings.trust < 1 and calls.n_evals > reused.sum() / 2:
        ids = ids[~reused[ids]]
    proposed = np.isin(calls.rows["phase"][ids], [EXPLORE, SAMPLING, CHECK])
    # Reused calls show where another posterior was, so they serve only until this one has a trial.
    proposed |= reused[ids] & (trial is None and context.parts.borrow is not None)
    # Early proposals were too narrow. Some stay, since later ones may have moved on along a ridge.
    stale = proposed.sum() // 3 if proposed.sum() > 200 else 0
    recent = proposed & ((np.cumsum(proposed) > stale) | (ids % 3 == 0))
    return Data(
        calls.points[ids], context.values(ids), np.where(reused[ids], findings.trust, 1.0), recent,
        ids, calls.outputs, relevance, pool, findings.noise, trial.blocked if trial else 0.0,
        context.settings, not goal.is_exact, trial.acceptance if trial else 0.0,
    )  # fmt: skip


def _setbacks(state: Learning, context: Context) -> int:
    """Trials whose draws were mostly hopeless, less later ones whose draws were mostly good."""
    trial, settings = state.trial, context.settings
    is_good = not trial or trial.overrating < settings.underrated / 2
    change = bool(trial and trial.is_hopeless(settings)) - is_good
    return int(np.clip(state.proposal.setbacks + change, 0, settings.most_setbacks))


def _tuned(
    surrogate: Surrogate, data: Data, walk: Walk | None, context: Context, setbacks: int = 0
) -> Proposal:
    """Its walkers start at good calls, and at such earlier draws as it still takes for good.

    After a setback they start at good calls alone, and stay near them. Free walkers would all find
    another hole in the surrogate, and no call would teach it anything of the posterior.
    """
    geometry, reach, rng = surrogate.geometry, data.relevance.reach, context.rng
    true = geometry.energies(data.x, data.values)
    good = true <= max(data.relevance.top, true.min())
    if setbacks:  # an optimiser's calls come in tight clusters
        x = rng.choice(data.x[good], len(data.pool), p=softmax(4.0 * data.recent[good]))
    else:
        x = np.vstack([rng.choice(data.x[good], len(data.pool) // 3), data.pool])
    energies = surrogate.energy(u := geometry.unconstrain(x))
    starts = u[energies <= max(reach, energies.min())]
    lowest = float(min(true.min(), reach))
    # Long walks are wasted on a surrogate that will soon be replaced.
    passes = 0 if setbacks else 2 if data.acceptance > 0.7 else 1
    if passes and (profiles := Profiles.follow(surrogate, starts, context)):
        starts = np.vstack([starts, profiles.draws])
    proposal = Proposal.tuned(
        surrogate, starts, lowest, data.relevance, walk, passes, context.settings, rng
    )
    return replace(proposal, setbacks=setbacks)
