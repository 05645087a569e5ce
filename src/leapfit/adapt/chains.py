"""The exact step, applied to the calls of a run."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..mcmc.exact import Move, exact_step
from .rounds import Asking, Batch, Context


class Moved(NamedTuple):
    """Ids, with a row for each chain."""

    draws: np.ndarray
    proposals: np.ndarray
    current: np.ndarray


def take_path(
    context: Context, current: np.ndarray, move: Move, length: int, phase: str, halvings: int = 0
) -> Asking[Moved]:
    calls, chains = context.calls, np.arange(len(current))
    steps = exact_step(
        calls.points[current], calls.values(current), move, length, context.rng, halvings
    )
    points = next(steps)
    new = (yield Batch(points.reshape(-1, points.shape[-1]), phase)).reshape(len(current), length)
    try:
        steps.send(calls.values(new))
    except StopIteration as end:
        step = end.value
    ids = np.column_stack([current, new])
    return Moved(ids[chains[:, None], step.draws], new, ids[chains, step.following])


def take_steps(
    context: Context, current: np.ndarray, move: Move, count: int, phase: str
) -> Asking[Moved]:
    """Metropolis-Hastings: paths of one new point, one after another."""
    steps = []
    for _ in range(count):
        steps.append(moved := (yield from take_path(context, current, move, 1, phase)))
        current = moved.current
    draws, proposals, _ = zip(*steps, strict=True)
    return Moved(np.hstack(draws), np.hstack(proposals), current)
