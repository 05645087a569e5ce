"""The default sampler: walk on a learned energy, let the true model decide, and learn again."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core.calls import CHECK, EXPLORE, SAMPLING, Calls
from ..core.energy import Energy
from ..core.problem import Problem
from ..core.records import Report
from . import schedule
from .balance import thin_paths
from .coverage import Coverage, quality, slack, survey
from .epochs import begin_epoch, keep
from .evidence import normalise
from .outset import set_out
from .paths import choose_places, grow_paths, thread
from .relearn import relearn
from .reporting import report
from .rounds import Asking, Batch, Context
from .scouts import Scouts, send_scouts
from .state import State
from .strays import follow_strays
from .walk_frame import in_user_units
from .walkers import Walkers


@dataclass(frozen=True, eq=False)
class Unstarted:
    report: Report


class Moves(NamedTuple):
    """What the chains did in a round. Each array has a row for each chain."""

    proposals: np.ndarray
    log_weights: np.ndarray
    draws: np.ndarray
    heads: np.ndarray


class Learned:
    def __init__(self, earlier: tuple[Calls, Report] | None) -> None:
        self._earlier = earlier

    def begin(self, problem: Problem) -> Unstarted:
        return Unstarted(Report.empty(problem.chains))

    def energy(self, state: Unstarted | State, problem: Problem) -> Energy | None:
        if isinstance(state, Unstarted):
            return None
        return in_user_units(state.guide.surrogate.energy, state.guide.surrogate.warp)

    def round(self, state: Unstarted | State, context: Context) -> Asking[State]:
        if isinstance(state, Unstarted):
            state = yield from set_out(context, self._earlier)
            return replace(state, report=report(state, context))
        budget = context.calls.n_evals + context.calls_left
        if refit := schedule.refit_due(state, context):
            state = relearn(state, context)
        if state.keeping and (refit or not state.epochs):
            state = begin_epoch(state)

        length, count = schedule.round_size(state, context)
        paths, places, scouts = _propose(state, context, length, count)
        # Scouts share the chains' batch, so that workers wait for each other only once a round.
        phases = np.repeat([SAMPLING if state.keeping else EXPLORE, CHECK], [len(paths), count])
        proposals, scouted = np.split(
            (yield Batch(np.vstack([paths, scouts.x]), phases)), [len(paths)]
        )
        log_weights = np.empty(0)
        if length:
            moves = _move_chains(state, context, proposals.reshape(-1, length), places)
            state, log_weights = _after_moves(state, moves, context), moves.log_weights.ravel()
        if length and state.keeping:
            state = normalise(state, context, budget - context.calls.n_evals)
        if count:
            allowed = slack(log_weights, state.noise)
            found = survey(state.guide, scouts, context.calls.values(scouted), allowed)
            # In warm-up the surrogate changes too fast for older checks to speak for it.
            coverage = (state.coverage if state.keeping else Coverage()).plus(found)
            state = yield from follow_strays(
                replace(state, coverage=coverage), context, scouted, budget - context.calls.n_evals
            )
        if length and state.qualities and not state.keeping:
            state = replace(state, keeping=schedule.warm_up_over(state, context, budget))
        return replace(state, report=report(state, context))


def _propose(
    state: State, context: Context, length: int, count: int
) -> tuple[np.ndarray, np.ndarray, Scouts]:
    """The points of the chains' paths, the place of each head in its path, and `count` scouts."""
    guide, space = state.guide, context.problem.space
    walkers, warp = Walkers(guide.surrogate, context.rng), guide.surrogate.warp
    halvings = schedule.halvings(state) if length else 0
    # Thinning spreads the points out again, so its strides can be half as long.
    gait = guide.gait._replace(moves=guide.gait.moves // 2) if halvings else guide.gait
    stride = partial(walkers.stride, relief=guide.cool, gait=gait)
    heads = warp.free(context.calls.points[state.heads])
    u, places = grow_paths(heads, ((length + 1) << halvings) - 1, stride, context.rng)
    # Unwrapped angles would betray where a path began.
    paths, places = thin_paths(space.wrap(warp.bounded(u)), places, halvings, context.rng)
    scouts = Scouts(np.empty((0, space.dim)), 0)
    if count:
        scouts = send_scouts(space, guide, state.previous, walkers, count)
    return paths[np.arange(length + 1) != places[:, None]], places, scouts


def _move_chains(state: State, context: Context, new: np.ndarray, places: np.ndarray) -> Moves:
    guide, calls, heads, length = state.guide, context.calls, state.heads, new.shape[1]
    ids = thread(heads, new, places)
    log_weights = guide.log_weights(
        calls.points[ids.ravel()], calls.values(ids.ravel()), guide.cool
    ).reshape(ids.shape)
    draws = np.take_along_axis(ids, choose_places(log_weights, places, context.rng), axis=1)
    # Half a turn of the circle is the likeliest to leave the old head behind.
    ends = draws[:, (length - 1) // 2]
    # Repeats go next to each other, so that autocorrelation, and hence the ESS, sees them all.
    order = np.argsort((draws == ends[:, None]) * 1 - (draws == heads[:, None]), kind="stable")
    fresh = log_weights[ids != heads[:, None]].reshape(new.shape)
    return Moves(new, fresh, np.take_along_axis(draws, order, axis=1), ends)


def _after_moves(state: State, moves: Moves, context: Context) -> State:
    score = quality(moves.log_weights.ravel(), state.noise)
    blocked = float(np.isinf(moves.log_weights).mean())
    state = replace(state, qualities=(*state.qualities, score), blocked=blocked)
    if state.keeping:
        return keep(replace(state, heads=moves.heads), moves.proposals, moves.draws, context)
    return _regroup(state, moves, context)


def _regroup(state: State, moves: Moves, context: Context) -> State:
    """In warm-up, all chains restart from the round's best-weighted points: none is stranded."""
    log_weights = moves.log_weights.ravel()
    ceiling = np.sort(log_weights)[-max(len(state.heads) // 2, 1)]
    if not ceiling > -slack(log_weights, state.noise) - 3 * state.guide.spread:
        return replace(state, heads=moves.heads)
    chances = np.exp(np.minimum(log_weights - ceiling, 0))
    heads = context.rng.choice(moves.proposals.ravel(), len(state.heads), p=chances / chances.sum())
    return replace(state, heads=heads)
