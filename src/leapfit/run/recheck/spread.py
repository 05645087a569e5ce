"""Which stored calls to repeat, so that a change in any part of the posterior shows."""

from __future__ import annotations

import itertools

import numpy as np

from .stored_calls import StoredCalls

_FEWEST, _SHARE_OF_CALLS = 12, 1 / 8
_BESIDES_EXTREMES = 32  # the most calls, beyond two for each parameter
_RECENT = 21


def spread_size(stored: StoredCalls) -> int:
    most = _BESIDES_EXTREMES + 2 * stored.space.dim
    return int(np.clip(stored.calls.n_evals * _SHARE_OF_CALLS, _FEWEST, most))


def middling(stored: StoredCalls) -> int:
    """A recent call of middling value, since the mode would hide a change of scale."""
    recent = stored.worked[stored.values[stored.worked] >= stored.floor][-_RECENT:]
    return int(recent[np.argsort(stored.values[recent])][len(recent) // 2])


def spread(stored: StoredCalls) -> list[int]:
    """The extremes of the posterior; then its walls, its inside and the outermost calls in turn."""
    size, points, bulk = spread_size(stored), stored.calls.points, stored.bulk
    walls = stored.nearest(stored.walls)
    near_walls = walls[: len(walls) // 2 + 1]
    outer = stored.worked[stored.values[stored.worked] >= stored.floor]
    ranks = np.argsort(np.argsort(stored.whitened[bulk], axis=0), axis=0)
    others = [
        far_apart(near_walls, stored.whitened[near_walls], size),
        far_apart(bulk, stored.whitened[bulk], size),  # which reach the ends of oblique directions
        far_apart(bulk, ranks, size),  # which leave no large share of the draws between them
        extremes(outer, points) + extremes(stored.worked, points) + extremes(walls, points),
    ]
    in_turn = (id for ids in itertools.zip_longest(*others) for id in ids if id is not None)
    ends = extremes(bulk, points)[: size - len(others)]
    return list(dict.fromkeys([*ends, *in_turn]))[:size]


def extremes(ids: np.ndarray, points: np.ndarray) -> list[int]:
    """The lowest and the highest of the rows `ids` in each parameter."""
    if not len(ids):
        return []
    places = np.column_stack([points[ids].argmin(0), points[ids].argmax(0)])
    return list(dict.fromkeys(ids[places.ravel()].tolist()))


def far_apart(ids: np.ndarray, places: np.ndarray, count: int) -> list[int]:
    """The first of `ids`, and then again and again the one furthest from those taken."""
    taken, gaps = [], np.full(len(ids), np.inf)
    for _ in range(min(count, len(ids))):
        taken.append(i := int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(places - places[i], axis=1))
    return list(dict.fromkeys(ids[taken].tolist()))
