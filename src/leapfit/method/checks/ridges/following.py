"""When to follow ridges, and which.

A network of values holds only a little way past its calls, so on a long thin ridge each round gains
little. And where a straightening stops holding, the surrogate and the truth both fall away, so tips
take that for the ridge's end. An emulator of outputs has neither fault.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ....core.calls import EXPLORE, RIDGE
from ....geometry.straightening import MOST_COORDINATES
from ....geometry.transform import Transform
from ...context import Asking, Batch, Context, together
from ...learn.proposal import Proposal
from ..protocol import GOES_ON, Finding
from .continuation import follow, slice_cost

_MOST_RIDGES, _FEWEST_STEPS, _MOST_STEPS = 4, 3, 80
_SAME_TIP = 1 / 3  # of their outermost calls, which two ends of one ridge's tip have in common
_FRINGE = 3.5  # nats above the dense calls' median energy, within which a ridge still holds mass
_NOTHING = Finding(GOES_ON, 0.0, 0)


def follow_ridges(
    proposal: Proposal, traced: tuple[int, ...], noise: float, context: Context
) -> Asking[Finding]:
    """Follow a straightened ridge, or those most underrated, and call rough draws along them.

    If the calls `traced` have already run the whole length of it, they serve again.
    """
    calls, geometry, dim = context.calls, proposal.geometry, context.problem.space.dim
    if noise > 0.1 or not 1 < dim <= MOST_COORDINATES:  # each slice costs a Hessian
        return _NOTHING
    ids = calls.measured[calls.rows["phase"][calls.measured] != RIDGE]
    energies = geometry.energies(calls.points[ids], context.values(ids))
    dense = energies < max(proposal.relevance.top, energies.min() + dim + 2)
    x, values, energies = calls.points[ids[dense]], calls.values(ids[dense]), energies[dense]
    excess = proposal.log_weights(x, values, proposal.plain)

    def judged(ids: np.ndarray, is_whole: bool) -> Finding:
        points, found = calls.points[ids], context.values(ids)
        underrated = proposal.log_weights(points, found, proposal.plain) - np.median(excess)
        is_dense = geometry.energies(points, found) < np.median(energies) + _FRINGE
        size = underrated[is_dense].max(initial=0) / (2 * context.settings.underrated)
        return Finding(GOES_ON, float(size), len(ids), traced=tuple(ids.tolist()) * is_whole)

    is_straightened = geometry.transform.ridge_axis is not None
    if traced and is_straightened:
        return judged(np.array(traced), True)
    ends = _ends(proposal, x, excess, owners := geometry.owners(geometry.unconstrain(x)))
    steps = min(context.calls_left // 2 // max(len(ends), 1) // (slice_cost(dim) + 5), _MOST_STEPS)
    if steps < _FEWEST_STEPS or not ends:
        return _NOTHING

    def along(k: int, j: int, sign: int) -> Asking[tuple[np.ndarray, bool]]:
        own = owners == k
        frame = _frame(geometry.transform, x[own])
        u = frame.unconstrain(x[own])
        search = follow(frame, u, energies[own], j, sign, steps, context.rng)
        found = None
        while True:
            try:
                points = frame.constrain(search.send(found))  # type: ignore[arg-type]
            except StopIteration as end:
                return frame.constrain(end.value[0]), end.value[1]
            found = (yield from context.evaluate(points, RIDGE)) + frame.log_jacobian(points)
            found = np.where(np.isnan(found), -np.inf, found)

    paths, have_ended = zip(*(yield from together([along(*end) for end in ends])), strict=True)
    points = np.vstack(paths)
    points = points[np.isfinite(points).all(1)]
    if not len(points) or context.calls_left <= 0:
        return _NOTHING
    points = geometry.space.wrap(points[:: math.ceil(3 * len(points) / context.calls_left)])
    return judged((yield Batch(points, EXPLORE)), is_straightened and all(have_ended))


def _ends(
    proposal: Proposal, x: np.ndarray, excess: np.ndarray, owners: np.ndarray
) -> list[tuple[int, int, int]]:
    """The mode, the parameter and the sign of each. Ends near the same tip count once."""
    axis, wraps = proposal.geometry.transform.ridge_axis, proposal.geometry.space.periodic
    found = []
    for k in np.flatnonzero(np.bincount(owners) >= 4 * x.shape[1]):
        own = np.flatnonzero(owners == k)
        for j in np.flatnonzero(~wraps) if axis is None else [axis]:
            for sign in 1, -1:
                outer = own[np.argsort(-sign * x[own, j])[: max(len(own) // 20, 3)]]
                found.append((excess[outer].max(), outer, (int(k), int(j), sign)))
    kept: list[tuple] = []
    for _, outer, end in sorted(found, key=lambda each: -each[0]):
        is_new = all(np.isin(outer, other).mean() < _SAME_TIP for other, _ in kept)
        kept += [(outer, end)] * is_new
    return [end for _, end in kept[:_MOST_RIDGES]]


def _frame(transform: Transform, x: np.ndarray) -> Transform:
    """Not straightened, and straight up to the bounds that the points `x` are far from."""
    s = transform.scaled(x)
    far = np.minimum(s - transform.low, transform.high - s).min(0) > 2 * s.std(0)
    return replace(transform, straightening=None, bend=np.where(far, s.std(0) / 16, transform.bend))
