"""The goal of exact draws: exact steps with a frozen proposal, while a few calls go on checking."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ...core.records import Report, ess_of_repeats
from ...core.settings import MEASURING_CALLS
from ...problem.problem import DEFAULT_ESS
from ..checks.making import make_checks, routine_checks
from ..context import Asking, Context, together
from ..state import Learning, Sampling, State, Trial
from .chains import BeginChains, Paths

_FEWEST_STEPS = 16  # in each chain, for the verdict to judge
_FIRST_CALLS = 480  # the first round measures the ESS of a call, which plans the next


@dataclass(frozen=True)
class Exact:
    begin_chains: BeginChains = Paths.begin
    proposes: bool = True  # if the chains have their own moves, a better surrogate saves no call
    draws, is_exact = Sampling, True

    def search_share(self, context: Context) -> float:
        """Less where the budget is tight, as an effective draw and its warm-up take two calls."""
        share = context.settings.search_share
        return (
            float(np.clip(1 - 2 * context.ess_wanted / context.budget, share / 2, share))
            if math.isfinite(context.ess_wanted)
            else share
        )

    def round_size(self, state: Learning, context: Context) -> int:
        """The last round is cut short, so that it leaves the draws their share."""
        if context.parts.borrow and not state.spent:  # a warm start's surrogate may need no more
            return min(2 * MEASURING_CALLS, (context.calls_left + 1) // 2)
        spare = max(self.spare_calls(state, context), state.proposal.surrogate.least_round)
        return int(min(_usual_round(state, context), spare, (context.calls_left + 1) // 2))

    def is_met(self, state: Learning, trial: Trial, context: Context) -> bool:
        """Whether another round would cost more calls than it saves."""
        if trial.acceptance < context.settings.poorest_acceptance:
            return False
        # Where the surrogate is unsure, weights vary so much that a chain may stay for long.
        if state.proposal.is_patchy(2 * context.settings.underrated, context.settings):
            return False
        needed = min(_sampling_calls(state, trial.acceptance, context), context.calls_left)
        saved = context.settings.refit_gain * (1 - trial.acceptance) * needed
        saved *= self.proposes and state.proposal.surrogate.improves
        return saved < max(_usual_round(state, context), 2 * MEASURING_CALLS)

    def spare_calls(self, state: Learning, context: Context) -> float:
        reserve = (1 - context.settings.warm_up_share) * (context.budget - state.began)
        acceptance = state.trial.acceptance if state.trial else 0
        return context.calls_left - min(reserve, 2 * _sampling_calls(state, acceptance, context))

    def begin(self, state: Learning, context: Context) -> Asking[State | None]:
        if (current := _resample(state, context)) is None:
            return None
        return (yield from self.begin_chains(state, current, context))

    def advance(self, state: Sampling, context: Context) -> Asking[State]:
        learning, trial = state.learning, state.learning.trial
        passed = bool(trial and trial.passed)
        # A larger budget lets a warm-up that was cut short go on.
        unfinished = not passed and self.spare_calls(learning, context) > 0
        if unfinished or (passed and _should_learn_again(state, context, self.proposes)):
            began = learning.began if unfinished else context.calls.n_evals
            return replace(learning, began=began, trial=None, stale=True, dropped=state.draws.size)
        if context.calls_left <= 0:
            return state
        spent, following = context.calls.n_evals, (yield from _sampling_round(state, context))
        # The prior may rule out every check that the last few calls were meant for.
        is_stalled = context.calls.n_evals == spent and context.calls_left < len(state.current)
        return state if is_stalled else following

    def report(self, found: Report, state: Sampling, context: Context) -> Report:
        return state.chains.report(found, state, context)


def _usual_round(state: Learning, context: Context) -> int:
    return max(
        state.proposal.surrogate.least_round, int(context.settings.round_growth * state.spent)
    )


def _sampling_calls(state: Learning, acceptance: float, context: Context) -> float:
    each = state.proposal.calls_a_draw(acceptance) * math.exp(min(state.findings.noise**2, 50))
    return context.ess_wanted * each


def _resample(state: Learning, context: Context) -> np.ndarray | None:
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


def _sampling_round(state: Sampling, context: Context) -> Asking[Sampling]:
    learning, chains, left = state.learning, len(state.current), context.calls_left
    assert learning.trial is not None
    length = _length(state, context)
    count = math.ceil(context.settings.sampling_checks * length * chains)
    length = min(length, (left - min(count, left // 8)) // chains)
    if (spare := left - length * chains) < count + chains:
        count = spare
    checks, none = routine_checks(learning.proposal, count, context), context.calls.points[:0]
    tasks: list[Asking] = [
        make_checks(
            learning.proposal, checks, none, learning.trial.ids, learning.findings.noise, context
        )
    ]
    # They share the paths' batch, so that workers wait for each other only once a round.
    tasks += [state.chains.advance(state, length, context)] if length else []
    (_, found), *moved = yield from together(tasks)
    earlier = state.checks or learning.trial.checks  # of the same surrogate
    state = replace(state, checks=tuple(a.pooled(b) for a, b in zip(earlier, found, strict=False)))
    for draws, proposals, current in moved:
        draws, proposals = np.hstack([state.draws, draws]), np.hstack([state.proposals, proposals])
        state = replace(state, current=current, draws=draws, proposals=proposals)
    return state


def _should_learn_again(state: Sampling, context: Context, proposes: bool) -> bool:
    """The draws so far are then dropped, so there must be calls left to replace them."""
    if context.calls_left < state.draws.size + 4 * state.learning.proposal.surrogate.least_round:
        return False
    is_poor = proposes and (_is_stuck(state, context) or _is_slow(state, context))
    return is_poor or not all(finding.passed for finding in state.checks)


def _is_slow(state: Sampling, context: Context) -> bool:
    """Whether chains linger in a corner that warm-up missed, and most of the ESS is still to come.

    Each try is twice as long as the last, so a walk that cannot be mended does reach its end.
    """
    is_due = state.draws.size >= 2 * max(state.learning.dropped, _FIRST_CALLS)
    return is_due and context.ess < min(ess_of_repeats(state.draws) / 4, context.ess_wanted / 2)


def _is_stuck(state: Sampling, context: Context) -> bool:
    """Whether one point has such a weight that its repeats would halve the ESS of the whole run.

    Of all decisions, only this one and `_is_slow` look at points that may be draws.
    """
    if not (count := state.draws.size):
        return False
    excess = state.chains.heaviest(state, context)
    planned = min(max(count, 2 * context.ess_wanted), count + context.calls_left)
    # Noise lowers the ESS that is to be halved, and its luck alone should seldom reach the limit.
    noise = state.learning.findings.noise
    return excess > (math.log(max(planned, DEFAULT_ESS)) + noise**2 + noise) / 2


def _length(state: Sampling, context: Context) -> int:
    """Of each chain's next path. Few rounds give the ESS few chances to pass by luck."""
    chains, kept = state.draws.shape
    first = max(_FIRST_CALLS // chains, _FEWEST_STEPS)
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
