"""When the default sampler refits, grows and starts to keep draws, and how long its rounds are."""

from __future__ import annotations

import math

from ..surrogates.values.chunks import flatten
from .coverage import newly_found, underrated
from .rounds import Context
from .state import State

SETTLED, _NEARLY_SETTLED = 0.006, 0.05  # shares of the mass that were new at the last refit
FEWEST_FOR_DRIFT = 300  # draws
_READY, _EXCELLENT = 0.75, 0.96  # qualities: to start keeping draws, and to stop refitting
_MOST_WARM_UP = 0.6  # of the budget
_LONG_PATH = 64  # a point that the surrogate underrates can fill a whole path with its repeats
_THINNING_WORK = 10_000  # leapfrog steps times parameters, for one true call: about a millisecond


def refit_due(state: State, context: Context) -> bool:
    """Once draws are kept, the gaps between refits grow geometrically: adaptation vanishes."""
    if not state.qualities or not state.keeping:
        return bool(state.qualities)
    latest, stuck = state.qualities[-1], _stuck(state, context)
    troubled = stuck or state.coverage.gap or latest < 0.6 * max(state.qualities[-3:])
    # Noise hides the surrogate's own error, so then there is no telling that it is excellent.
    improvable = latest < _EXCELLENT or state.noise > 0.3
    tested = bool(state.epochs) and state.epochs[-1].draws.size >= FEWEST_FOR_DRIFT
    troubled |= state.drifting and tested
    growth = 1.1 if troubled else (1.5 if latest < 0.88 else 2) if improvable else math.inf
    if state.coverage.frays:  # above all, mend them before the first draws are kept
        growth = min(growth, 2 if state.epochs else 1)
    # A refit may discredit the draws so far, and calls must be left to replace them.
    reserve = (0.1 if stuck else 0.3) * state.report.draws.size
    affordable = not state.fitted_at or context.calls_left > reserve
    return affordable and len(context.calls) > growth * state.fitted_at


def _stuck(state: State, context: Context) -> bool:
    """Whether a chain sits where the surrogate is so low that only a refit would soon free it."""
    guide, calls, heads = state.guide, context.calls, state.heads
    log_weights = guide.log_weights(calls.points[heads], calls.values(heads), guide.cool)
    return bool(underrated(log_weights, state.noise).any())


def growth_due(state: State, rows: int) -> bool:
    """A larger network, if this one falls short although it has had data enough."""
    surrogate = state.guide.surrogate
    weights = flatten(surrogate.modes[0].weights).size * len(surrogate.modes)
    return (
        surrogate.can_grow
        and len(state.qualities) >= 2
        and state.qualities[-1] < 0.85
        and rows - state.first_proposal > 0.8 * weights
    )


def warm_up_over(state: State, context: Context, budget: int) -> bool:
    *earlier, latest = state.qualities
    stagnant = len(earlier) >= 5 and latest < 1.1 * max(earlier[-4:])
    good = latest > _READY or (stagnant and latest > 0.15 and not state.guide.surrogate.can_grow)
    if good and state.previous:
        trial = state.guide.surrogate.warp.bounded(state.guide.trial)
        good = stagnant or newly_found(state.guide, state.previous, trial) < _NEARLY_SETTLED
    return (good and state.coverage.passed) or context.calls.n_evals > _MOST_WARM_UP * budget


def round_size(state: State, context: Context) -> tuple[int, int]:
    """The length of each chain's path, and the number of scouts."""
    chains, dim = context.problem.chains, context.problem.space.dim
    if state.keeping:
        length = _kept_length(state, context)
        scouts = max(
            16 if state.coverage.passed else 48, length * chains // (8 if state.drifting else 20)
        )
    else:
        explored = len(context.calls) - state.first_proposal
        scouts = max(96, 8 * dim, explored // 3) // 2
        length = math.ceil(scouts / chains)
    left = context.calls_left
    length = min(length, (left - min(scouts, left // 4)) // chains)
    spare = left - length * chains
    return length, spare if spare < scouts + chains else scouts


def halvings(state: State) -> int:
    """How often to halve a longer path. It pays if walks are cheap and most proposals are kept."""
    if not state.keeping or state.qualities[-1] < 0.5 or state.noise > 0.3:
        return 0
    gait, dim = state.guide.gait, state.guide.trial.shape[1]
    work = gait.steps * (gait.moves // 2) * max(dim, 8)
    return next((count for count in (3, 2) if work << count <= _THINNING_WORK), 0)


def _kept_length(state: State, context: Context) -> int:
    kept, so_far = state.report.draws.shape[1], state.epochs[-1].draws.shape[1]
    to_tell = max(8, math.ceil(FEWEST_FOR_DRIFT / context.problem.chains))
    # A new surrogate gets a short round first, so that a bad refit spoils few draws.
    first = to_tell if state.qualities[-1] > _READY else 8
    # The verdict reads all draws after each round, so long runs need rounds that keep growing.
    length = min(max(first, 2 * so_far), max(_LONG_PATH, kept // 8))
    if state.drifting:
        length = min(length, to_tell)
    if context.ess > 0 and math.isfinite(context.ess_wanted):
        # ESS is underestimated while chains are short, so close the gap in more than one round.
        missing = kept * (context.ess_wanted / context.ess - 1)
        length = min(length, math.ceil(max(6, kept / 12, min(missing, 0.7 * kept))))
    return length
