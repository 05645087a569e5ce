"""Whether chains can still move at the edge of their draws.

A place that is hard to leave is as hard to enter. If moves fail at the edge, the posterior may go
on far beyond it, while R-hat and the ESS, which see only the middle, look well.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..core.calls import CHECK
from .rounds import Asking, Batch, Context
from .walk import Dice, Move, Trace, walk
from .walk_frame import Frame
from .walk_history import History
from .walk_pace import progress, reach

_PLACES, _TRIES = 16, 8
_GENERATIONS, _PROBES = 4, 32
CHECK_CALLS = _PLACES * _TRIES + _GENERATIONS * _PROBES
_WELL_PAST = 0.15  # standard deviations. Nothing is that far past draws that end at a wall
_STUCK = 0.1  # of the usual progress
_PASSES_AFTER_A_FAILURE = 2  # in a row, so that repeating the check does not pass it by luck


def outermost(context: Context, frame: Frame, draws: np.ndarray, count: int) -> np.ndarray:
    """The ids of the farthest draws, both ways along parameters and then random directions."""
    ids = np.unique(draws)
    z = frame.whiten(context.calls.points[ids], context.problem.space)
    axes = np.vstack(
        [context.rng.permutation(frame.root), context.rng.normal(size=(count, len(z.T)))]
    )
    along = z @ axes[:count].T
    return ids[np.column_stack([along.argmax(0), along.argmin(0)]).ravel()[:count]]


def probe_edges(
    context: Context, frame: Frame, draws: np.ndarray, count: int
) -> Asking[np.ndarray]:
    """Spend calls just past the outermost draws, and give their ids."""
    space, rng = context.problem.space, context.rng
    z = frame.whiten(context.calls.points[np.unique(draws)], space)
    if count < 1 or len(z) < 2:
        return np.empty(0, dtype=int)
    axes = rng.permutation(np.vstack([frame.root, -frame.root]))  # one parameter each
    directions = np.vstack([axes, axes, rng.normal(size=(count, space.dim))])[:count]
    directions /= np.abs(directions).max(1, keepdims=True)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    edges = z[(z @ directions.T).argmax(0)]
    outward = directions * (z @ directions.T).std(0)[:, None] / 2
    # A straight step falls off a curved ridge. One away from a near draw stays on it.
    for i in np.flatnonzero(rng.random(count) < 0.5):
        nearest = np.argsort(np.sum((z - edges[i]) ** 2, axis=1))
        outward[i] = edges[i] - z[nearest[rng.integers(1, max(2, len(z) // 30))]]
    beyond = edges + rng.uniform(0.3, 2, (count, 1)) * outward
    return (yield Batch(frame.warp.bounded(frame.centre + beyond @ frame.root.T), CHECK))


def check_edges(
    context: Context, history: History, frame: Frame, move: Move, trace: Trace, noise: float
) -> Asking[History]:
    """After the round `trace`, try single moves from places that the draws have not reached."""
    if context.calls_left - trace.draws.size < CHECK_CALLS:
        return history
    places = yield from _unvisited(context, frame, history.kept)
    starts, gains = np.resize(places, _PLACES), []
    for _ in range(math.ceil(_TRIES * len(places) / _PLACES)):
        trial = yield from walk(context, frame.warp, move, starts, 1, CHECK)
        gains.append(progress(trial, frame)[:, 0])
    means = np.array([np.mean(gains, axis=0)[starts == place].mean() for place in places])
    # A point whose noisy value was lucky is slow to leave, wherever it is.
    usual = progress(trace, frame).mean() * np.exp(-2 * noise - noise**2)
    return _judged(history, places, means, usual)


def _unvisited(context: Context, frame: Frame, draws: np.ndarray) -> Asking[np.ndarray]:
    """Creep outwards, and give the ids of plausible points that lie well past all the draws."""
    calls, space = context.calls, context.problem.space

    def values(ids: np.ndarray) -> np.ndarray:
        return calls.values(ids) + frame.warp.log_jacobian(calls.points[ids])

    floor, found = np.quantile(values(draws.ravel()), 0.01), np.empty(0, dtype=int)
    for _ in range(_GENERATIONS):
        probes = yield from probe_edges(context, frame, np.r_[draws.ravel(), found], _PROBES)
        found = np.r_[found, probes[values(probes) > floor]]
    if not len(found):
        return found
    z, new = (frame.whiten(calls.points[ids], space) for ids in (np.unique(draws), found))
    directions = np.vstack([frame.root, -frame.root, new - z.mean(0)])
    directions /= np.abs(directions).max(1, keepdims=True)
    along = z @ directions.T
    excess = ((new @ directions.T - along.max(0)) / along.std(0)).max(1)
    return found[np.argsort(-excess)[: min(_PLACES, np.sum(excess > _WELL_PAST))]]


def check_freely(context: Context, history: History, frame: Frame, move: Move) -> History:
    """The same from the outermost draws and with no call, for HMC on a trusted surrogate."""

    def gains(ids: np.ndarray) -> np.ndarray:
        here = frame.warp.free(context.calls.points[ids])
        rolls = [Dice.stack([move.roll(context.rng) for _ in ids]) for _ in range(_TRIES)]
        return reach(np.array([move.propose(here, dice).position for dice in rolls]) - here, frame)

    places = outermost(context, frame, history.kept, _PLACES)
    usual = gains(context.rng.choice(history.kept.ravel(), _PLACES)).mean()
    return _judged(history, places, gains(places).mean(0), usual)


def _judged(history: History, places: np.ndarray, gains: np.ndarray, usual: float) -> History:
    if len(places) and gains.min() < _STUCK * usual:
        stuck_at = int(places[gains.argmin()])
        return replace(history, passes_owed=_PASSES_AFTER_A_FAILURE, stuck_at=stuck_at)
    return replace(history, passes_owed=max(0, history.passes_owed - 1))
