"""Where to spend true calls outside the draws. Scouts come in three kinds.

Hot ones walk on the tempered surrogate, and so weigh what it lacks. Edge ones are pushed just past
the outermost draws, since a ridge that the surrogate cuts short holds too little volume for a hot
one to meet. Blind ones owe nothing to the learned energy.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..core.space import Space
from .frames import draw
from .guide import Guide
from .walkers import LANES, Walkers

_HOT_SHARE, _EDGE_SHARE = 0.35, 0.5
_CANDIDATES = 3  # for each edge scout
_PUSHES = 1.5 ** np.arange(13)  # nats for each standard deviation
_PAST_THE_EDGE = 1.2  # standard deviations


class Scouts(NamedTuple):
    x: np.ndarray
    hot: int  # how many of the first are hot


def send_scouts(
    space: Space, guide: Guide, previous: Guide | None, walkers: Walkers, count: int
) -> Scouts:
    rng, hot, edge = walkers.rng, math.ceil(_HOT_SHARE * count), int(_EDGE_SHARE * count)
    gait = guide.gait._replace(moves=max(2, guide.gait.moves // 3))
    trail = walkers.roam(
        rng.choice(guide.trial, LANES), guide.hot, gait, 1 + math.ceil(hot / LANES)
    )
    tempered = trail[1:].reshape(-1, space.dim)
    blind = [
        _blind_step(space, guide, rng.choice(tempered), rng) for _ in range(count - hot - edge)
    ]
    bounded = guide.surrogate.warp.bounded
    edges = bounded(_edges(space, guide, walkers, _CANDIDATES * max(edge, 1)))
    if previous:  # an edge that the last refit moved is the likeliest to be wrong still
        trial = bounded(guide.trial)
        change = guide.change(previous, edges) - np.median(guide.change(previous, trial))
        edges = edges[np.argsort(-np.abs(change) * rng.random(len(edges)), kind="stable")]
    return Scouts(np.vstack([bounded(tempered[:hot]), edges[:edge], *map(bounded, blind)]), hot)


def _edges(space: Space, guide: Guide, walkers: Walkers, count: int) -> np.ndarray:
    """Push each walker ever harder one way, until it is past the draws or up against a rise."""
    rng, surrogate = walkers.rng, guide.surrogate
    owner = surrogate.mode_energies(guide.trial).argmin(0)
    starts, directions = np.empty((2, count, space.dim))
    for i, k in enumerate(rng.choice(np.unique(owner), count)):
        frame, own = surrogate.frames[k], guide.trial[owner == k]
        z = space.offset(own, frame.centre) @ frame.whiten.T
        # Along a parameter, or the way of a far-out draw.
        far = z[np.argsort(-np.linalg.norm(z, axis=1))[rng.integers(1 + len(z) // 16)]]
        way = rng.choice([-1, 1]) * rng.choice(frame.root) if rng.random() < 0.5 else far
        starts[i], directions[i] = own[(z @ way).argmax()], way @ frame.whiten / np.linalg.norm(way)
    goal = rng.uniform(0.3, 1, count) * _PAST_THE_EDGE
    ceiling = rng.uniform(guide.top + 2, guide.reach, count)
    u, going, gait = starts.copy(), np.arange(count), guide.gait._replace(moves=2)
    for push in _PUSHES:
        # A hard push against a rise makes the motion stiffer.
        careful = gait._replace(step_size=gait.step_size / push**0.5)
        moved = walkers.stride(u[going], guide.cool, careful, push * directions[going])
        gone = np.sum((moved - starts[going]) * directions[going], axis=1)
        u[going] = np.where((gone < 2 * _PAST_THE_EDGE)[:, None], moved, u[going])
        going = going[(gone < goal[going]) & (surrogate.energies(moved) < ceiling[going])]
        if not len(going):
            break
    return u


def _blind_step(space: Space, guide: Guide, u: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A step of a random walk, a step outwards, or a draw from a mode's widened Gaussian."""
    frames = guide.surrogate.frames
    frame = frames[rng.integers(len(frames))]
    step = draw(frame, 1, rng)[0] - frame.centre
    kind = rng.random()
    if kind < 0.3:
        return u + 10 ** rng.uniform(-1.5, 0.3) * step
    if kind < 0.5 and len(frames) == 1:
        return frame.centre + 2 ** rng.uniform(0.2, 1.5) * space.offset(u, frame.centre)
    return frame.centre + (1 + rng.exponential(3 / math.sqrt(space.dim))) * step
