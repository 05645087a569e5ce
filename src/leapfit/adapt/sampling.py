"""The sampling phase: exact steps with a frozen proposal, while a few calls go on checking it."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..core.calls import CHECK, EXPLORE, SAMPLING
from ..core.problem import DEFAULT_ESS
from ..core.settings import SETTINGS
from . import tail_checks
from .chains import Moved, take_path, take_steps
from .evidence import log_normaliser
from .rounds import Asking, Context, ask, together
from .state import Sampling, WarmUp
from .warm_up import resample

_FEWEST_STEPS = 16  # in each chain, for the verdict to judge


def begin_sampling(state: WarmUp, context: Context) -> Asking[Sampling | None]:
    """Place the chains, and burn them in. None if there is nowhere to start them."""
    proposal, findings, chains = state.proposal, state.findings, context.problem.chains
    draws = proposals = np.empty((chains, 0), dtype=int)
    if state.chains.size:
        return Sampling(state, state.chains[:, -1], draws, proposals)
    if (current := resample(state, context)) is None or state.trial is None:
        return None
    staying = 1 - state.trial.acceptance * math.exp(-(findings.noise**2) / 2)
    length = math.ceil(math.log(SETTINGS.burn_in_residue) / math.log(np.clip(staying, 0.01, 0.9)))
    if length := min(length, context.calls_left // (8 * chains)):
        moved = yield from take_path(
            context, current, proposal.move(context.rng, 1), length, EXPLORE
        )
        current = moved.current
    if findings.inherited is not None and state.trial.passed:
        x = context.calls.points[findings.inherited.ravel()]
        if tail_checks.Ends(proposal, context).neglected(x, len(np.unique(x, axis=0))) is None:
            draws = findings.inherited
    state = replace(state, findings=findings._replace(inherited=None))
    if state.trial is None or state.trial.acceptance < SETTINGS.poorest_acceptance:
        return Sampling(state, current, draws, proposals)
    return Sampling(
        state, current, draws, proposals, log_normaliser(proposal, proposal.cool, context.rng)
    )


def sampling_round(state: Sampling, context: Context) -> Asking[tuple[Sampling, np.ndarray]]:
    """Also gives the ids of the blind checks."""
    proposal, rng, chains = state.warm_up.proposal, context.rng, context.problem.chains
    length = _length(state, context)
    count = math.ceil(SETTINGS.sampling_checks * length * chains)
    length = min(length, (context.calls_left - min(count, context.calls_left // 8)) // chains)
    if (spare := context.calls_left - length * chains) < count + chains:
        count = spare
    ends = tail_checks.Ends(proposal, context)
    chosen = rng.permutation(ends.present())[: count // 6]
    checks = tail_checks.plan(proposal, ends, chosen, 2, count - 2 * len(chosen), context)
    # They share the paths' batch, so that workers wait for each other only once a round.
    tasks: list[Asking] = [_move(state, context, length), ask(checks.x, CHECK)]
    moved, checked = yield from together(tasks)
    state = replace(
        state, current=moved.current, draws=np.hstack([state.draws, moved.draws]),
        proposals=np.hstack([state.proposals, moved.proposals]),
    )  # fmt: skip
    assert state.warm_up.trial is not None
    tried, noise = state.warm_up.trial.ids, state.warm_up.findings.noise
    usual = proposal.log_weights(context.calls.points[tried], context.values(tried), proposal.plain)
    outcome = tail_checks.judge(
        proposal, ends, state.warm_up.ends, checks, context.values(checked), usual, noise
    )
    missing = (
        state.missing_mass[0] + outcome.missing_mass[0],
        state.missing_mass[1] + outcome.missing_mass[1],
    )
    earlier = state.warm_up.trial.missing_mass  # of the same surrogate
    pooled = missing[0] + earlier[0], missing[1] + earlier[1]
    # Chains still come to a place that is mildly underrated, and their ESS shows the cost.
    unreachable = bool((outcome.surprises > 2 * SETTINGS.underrated).any())
    record = ends.reopened(state.warm_up.ends, np.unique(state.draws))
    gap = state.gap or unreachable or tail_checks.lacks_mass(pooled)
    if not gap and state.warm_up.trial.passed and len(ends.open(record)):
        record = yield from tail_checks.settle(proposal, ends, record, 12, usual, noise, context)
        gap, state = (
            bool(len(ends.open(record))),
            replace(state, warm_up=replace(state.warm_up, ends=record)),
        )
    return replace(state, missing_mass=missing, gap=gap), checked[checks.kinds == tail_checks.BLIND]


def should_warm_up_again(state: Sampling, context: Context) -> bool:
    """The draws so far are then dropped, so there must be calls left to replace them."""
    if not (state.warm_up.trial and state.warm_up.trial.passed):  # it has had its share already
        return False
    if context.calls_left < state.draws.size + 4 * state.warm_up.proposal.surrogate.least_round:
        return False
    return state.gap or _is_stuck(state, context)


def _is_stuck(state: Sampling, context: Context) -> bool:
    """Whether one point has such a weight that its repeats would halve the ESS of the whole run.

    This alone of all decisions looks at points that may be draws.
    """
    proposal, ids = state.warm_up.proposal, state.proposals.ravel()
    if state.warm_up.chains.size or not len(ids):
        return False
    log_weights = proposal.log_weights(
        context.calls.points[ids], context.values(ids), proposal.cool
    )
    planned = min(
        len(ids) * context.ess_wanted / max(context.ess, 1), len(ids) + context.calls_left
    )
    usual = np.logaddexp.reduce(np.sort(log_weights)[:-1]) - math.log(len(ids))
    # Noise lowers the ESS that is to be halved, and its luck alone should seldom reach the limit.
    noise = state.warm_up.findings.noise
    limit = (math.log(max(planned, DEFAULT_ESS)) + noise**2 + noise) / 2
    return bool(log_weights.max() - usual > limit)


def _move(state: Sampling, context: Context, length: int) -> Asking[Moved]:
    proposal, trial = state.warm_up.proposal, state.warm_up.trial
    if not length:
        return Moved(state.draws[:, :0], state.draws[:, :0], state.current)
    if own := proposal.surrogate.own_move(context.rng):
        return (yield from take_steps(context, state.current, own, length, SAMPLING))
    # Balancing pays if walks are cheap and most proposals are kept. It spreads the points out
    # again, so that transitions can be half as long.
    affordable = 2 * SETTINGS.balancing_microseconds / proposal.surrogate.microseconds
    halvings = next((count for count in (3, 2, 1) if 2**count <= affordable), 0)
    if not trial or trial.acceptance < 0.5 or state.warm_up.findings.noise > 0.3:
        halvings = min(halvings, 1)
    move = proposal.move(context.rng, 0.5 if halvings > 1 else 1)
    return (yield from take_path(context, state.current, move, length, SAMPLING, halvings))


def _length(state: Sampling, context: Context) -> int:
    """Of each chain's next path. Few rounds give the ESS few chances to pass by luck."""
    chains, kept = state.draws.shape
    first = max(SETTINGS.first_path_calls // chains, _FEWEST_STEPS)
    if not kept:
        return max(math.ceil(min(first, 1.3 * context.ess_wanted / chains)), _FEWEST_STEPS)
    # The verdict reads all draws after each round, so long runs need rounds that keep growing.
    longest = max(2 * first + 2, kept // 4)
    missing = kept * (1.05 * context.ess_wanted / max(context.ess, 1) - 1)
    if context.ess >= context.ess_wanted:  # some other doubt remains
        return max(kept // 4, 1)
    # The ESS of short chains is underestimated, but it takes a call to make a draw.
    least = context.ess_wanted / chains - kept
    return math.ceil(
        min(max(min(missing, max(kept, 1.4 * least)), kept / 12, 64 / chains), longest)
    )
