"""Learning from the calls of an earlier run.

They only ever steer. The true model still decides, so a misleading run costs calls, not exactness.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse, spatial

from ...core.calls import CLIMB, REUSED
from ...core.space import Space
from ...geometry.modes import Mode, Whitening
from ...geometry.transform import Transform
from ...surrogates.protocol import Comparison
from ..context import Asking, Batch, Context, Earlier, Loan
from .design import borrow_design, is_design

_REPEATED, _BLOCK, _NEIGHBOURS = 2, 32, 10
_FARTHEST_SHIFT = 3.0  # standard deviations that the posterior may have moved, for values to serve
_WORST_MISFIT = 1.5  # and nats that a linear correction may leave in them
_CHANGED = (
    "The simulator has changed since the warm start's run: it no longer gives the stored outputs. "
    "They were not used, and the draws are exact for the simulator as it is now."
)
_MISLEADING = "The warm start was too far from this posterior to help, so the run began afresh."


def borrow_values(
    earlier: Earlier,
    context: Context,
    transform: Transform,
    starts: np.ndarray,
    noise: float,
    teach: bool = True,
) -> Asking[Loan]:
    """Add the earlier values, corrected by a few new calls, unless they would mislead."""
    space, calls, rng, old = context.problem.space, context.calls, context.rng, earlier.calls
    if is_design(old):
        return (yield from borrow_design(old, None, context, transform, starts))
    inside = transform.interior(old.points) & np.isfinite(old.values())
    drawn = np.intersect1d(earlier.report.draws, np.flatnonzero(inside))
    if len(drawn) < 2 * (count := 3 * space.dim + 24):
        return Loan(starts, notes=(_MISLEADING,))
    u = transform.unconstrain(old.points)
    groups = [drawn[rows] for rows in _clumps(space, u[drawn])]
    repeated = np.r_[
        [rng.choice(group) for group in groups], rng.choice(drawn, count, replace=False)
    ]
    ids = yield Batch(old.points[repeated], CLIMB)
    values = context.values(ids)
    change = values - old.values(repeated)
    kept = np.isfinite(change)
    in_each = ids[: len(groups)][kept[: len(groups)]]
    afresh = Loan(np.r_[starts, in_each], notes=(_MISLEADING,))
    if not teach:
        return Loan(afresh.starts)
    if kept.mean() < 0.5 or calls.values(starts[0]) > values[kept].max() + space.dim + 5:
        return afresh

    # A small change of data or prior tilts the log-density about linearly.
    design = np.column_stack([Whitening.fit(space, u[drawn]).whiten(u), np.ones(len(old))])
    tilt = np.linalg.lstsq(design[repeated[kept]], change[kept])[0]
    misfit = np.std(change[kept] - design[repeated[kept]] @ tilt, ddof=space.dim + 1)
    excess = np.sqrt(max(misfit**2 - 2 * noise**2, 0))
    if not (excess < _WORST_MISFIT and np.linalg.norm(tilt[:-1]) < _FARTHEST_SHIFT):
        return afresh

    corrected = old.values() + design @ tilt
    taken = inside & old.rows["called"] if (inside & old.rows["called"]).sum() > count else inside
    calls.add(old.points[taken], corrected[taken], REUSED)
    modes, heights = [], corrected + transform.log_jacobian(old.points)
    for group in (group for group in groups if len(group) > count):
        whitening, height = Whitening.fit(space, u[group]), heights[group].mean() + space.dim / 2
        modes.append(Mode(whitening.centre, whitening.root, height))
    small = np.array([len(group) <= count for group in groups]) & kept[: len(groups)]
    return Loan(ids[: len(groups)][small], tuple(modes), 0.5 / (1 + (excess / 0.1) ** 2))


def borrow_outputs(
    earlier: Earlier, comparison: Comparison, context: Context, transform: Transform,
    starts: np.ndarray, noise: float,
) -> Asking[Loan]:  # fmt: skip
    """Add the earlier outputs, under this run's comparison, unless the simulator has changed."""
    problem, calls, old = context.problem, context.calls, earlier.calls
    if is_design(old):
        return (yield from borrow_design(old, comparison, context, transform, starts))
    assert old.outputs is not None and calls.outputs is not None  # noqa: PT018
    if old.outputs.layout != calls.outputs.layout:
        return Loan(starts, notes=(_CHANGED,))
    ids = np.intersect1d(old.outputs.ids, old.measured)
    # A fast parameter keeps its earlier values if it has kept its name, and they are in bounds.
    x = np.tile(calls.points[starts[0]], (len(old), 1))
    for i, name in enumerate(problem.space.names):
        if name in earlier.names:
            then = old.points[:, earlier.names.index(name)]
            x[:, i] = np.where(
                (then > problem.space.low[i]) & (then < problem.space.high[i]), then, x[:, i]
            )
    x[:, problem.costly] = old.points[:, earlier.slow]
    drawn = np.unique(earlier.report.draws)
    ids, drawn = (rows[transform.interior(x[rows])] for rows in (ids, drawn))
    blocks = np.array_split(ids, len(ids) // _BLOCK + 1)
    values = np.concatenate([comparison(x[block], old.outputs.read(block)) for block in blocks])
    if not np.isfinite(values).any():
        return Loan(starts)

    ranked = ids[np.argsort(-np.nan_to_num(values, nan=-np.inf))[: np.isfinite(values).sum()]]
    repeated = ranked[np.linspace(0, len(ranked) // 2, _REPEATED).astype(int)]
    in_each = [drawn[rows[0]] for rows in _clumps(problem.space, transform.unconstrain(x[drawn]))]
    new = yield Batch(x[np.r_[repeated, in_each if len(in_each) > 1 else []].astype(int)], CLIMB)
    worked = np.isfinite(calls.values(new))
    best = np.r_[new[worked], starts]
    best = np.r_[best[calls.values(best).argmax()], new[_REPEATED:][worked[_REPEATED:]]]
    worked = worked[:_REPEATED]
    now, then = calls.outputs.read(new[:_REPEATED][worked]), old.outputs.read(repeated[worked])
    if not worked.any() or not np.allclose(now, then, 1e-6, 1e-9 * np.nanmax(np.abs(then)), True):
        return Loan(best, notes=(_CHANGED,))
    for block, some in zip(blocks, np.array_split(values, len(blocks)), strict=True):
        calls.add(x[block], some, REUSED, old.outputs.read(block))
    return Loan(best)


def _clumps(space: Space, u: np.ndarray) -> list[np.ndarray]:
    """The rows in each of the groups that nearest neighbours do not join: the draws' modes."""
    if len(u) <= _NEIGHBOURS:
        return []
    gaps = space.offset(u, space.centre(u))
    z = gaps / (gaps.std(0) + 1e-300)
    near = spatial.KDTree(z).query(z, _NEIGHBOURS)[1]
    edges = np.ones(near.size), (np.repeat(np.arange(len(z)), _NEIGHBOURS), near.ravel())
    count, labels = sparse.csgraph.connected_components(sparse.coo_array(edges, (len(z), len(z))))
    return [np.flatnonzero(labels == k) for k in range(count)]
