"""Learning from the calls of an earlier run.

They only ever steer. The true model still decides, so a misleading run costs calls, not exactness.
"""

from __future__ import annotations

import numpy as np

from ..core.calls import CLIMB, EMULATED, REUSED
from ..core.geometry import Mode, Whitening
from ..core.settings import SETTINGS
from ..core.transform import Transform
from .rounds import Asking, Batch, Context, Earlier

_REPEATED, _BLOCK = 2, 32
_CHANGED = (
    "The simulator has changed since the warm start's run: it no longer gives the stored outputs. "
    "They were not used, and the draws are exact for the simulator as it is now."
)


def reuse_values(
    context: Context, earlier: Earlier, guess: int, noise: float
) -> Asking[tuple[Transform, Mode, float] | None]:
    """Add the earlier values, corrected by a few new calls. None if they would mislead.

    Gives coordinates, the mode, and the trust that those values deserve.
    """
    space, calls, rng, old = context.problem.space, context.calls, context.rng, earlier.calls
    transform = Transform.around(space, context.problem.guesses)
    inside = transform.interior(old.points) & np.isfinite(old.values())
    drawn = np.intersect1d(earlier.report.draws, np.flatnonzero(inside))
    count = 3 * space.dim + 24
    if len(drawn) < 2 * count:
        return None
    repeated = rng.choice(drawn, count, replace=False)
    values = yield from context.evaluate(old.points[repeated], CLIMB)
    change = values - old.values(repeated)
    kept = np.isfinite(change)
    if kept.mean() < 0.5 or calls.values(guess) > values[kept].max() + space.dim + 5:
        return None

    # A small change of data or prior tilts the log-density about linearly.
    x = old.points[drawn]
    transform = Transform.around(space, x).refitted(x, space, rng, straighten=False)
    whitening = Whitening.fit(space, transform.unconstrain(x))
    design = np.column_stack(
        [whitening.whiten(transform.unconstrain(old.points)), np.ones(len(old))]
    )
    tilt = np.linalg.lstsq(design[repeated[kept]], change[kept])[0]
    misfit = np.std(change[kept] - design[repeated[kept]] @ tilt, ddof=space.dim + 1)
    excess = np.sqrt(max(misfit**2 - 2 * noise**2, 0))
    if not (excess < SETTINGS.worst_misfit and np.linalg.norm(tilt[:-1]) < SETTINGS.farthest_shift):
        return None

    corrected = old.values() + design @ tilt
    taken = inside & old.rows["called"] if (inside & old.rows["called"]).sum() > count else inside
    calls.add(old.points[taken], corrected[taken], REUSED)
    height = np.mean(corrected[drawn] + transform.log_jacobian(x)) + space.dim / 2
    mode = Mode(whitening.centre, whitening.root, float(height), np.zeros(space.dim, dtype=bool))
    return transform, mode, 0.5 / (1 + (excess / 0.1) ** 2)


def reuse_outputs(
    context: Context, earlier: Earlier, starts: np.ndarray
) -> Asking[tuple[np.ndarray, tuple[str, ...]]]:
    """Add the earlier outputs, under this run's comparison. Gives better starts, and notes."""
    problem, calls, old = context.problem, context.calls, earlier.calls
    assert old.outputs is not None and calls.outputs is not None  # noqa: PT018
    assert earlier.slow is not None and context.comparison is not None  # noqa: PT018
    if old.outputs.layout != calls.outputs.layout:
        return starts, (_CHANGED,)
    ids = old.outputs.ids[old.rows["phase"][old.outputs.ids] != EMULATED]
    # A fast parameter keeps its earlier values if it has kept its name, and they are in bounds.
    x = np.tile(calls.points[starts[0]], (len(ids), 1))
    for i, name in enumerate(problem.space.names):
        if name in earlier.names:
            then = old.points[ids, earlier.names.index(name)]
            x[:, i] = np.where(
                (then > problem.space.low[i]) & (then < problem.space.high[i]), then, x[:, i]
            )
    x[:, problem.costly] = old.points[ids][:, earlier.slow]
    ids, x = ids[problem.space.contains(x)], x[problem.space.contains(x)]
    blocks = np.array_split(np.arange(len(ids)), len(ids) // _BLOCK + 1)
    values = np.concatenate([context.comparison(x[b], old.outputs.read(ids[b])) for b in blocks])
    if not np.isfinite(values).any():
        return starts, ()

    ranked = np.argsort(-np.nan_to_num(values, nan=-np.inf))[: np.isfinite(values).sum()]
    repeated = ranked[np.linspace(0, len(ranked) // 2, _REPEATED).astype(int)]
    new = yield Batch(x[repeated], CLIMB)
    worked = np.isfinite(calls.values(new))
    now, then = calls.outputs.read(new[worked]), old.outputs.read(ids[repeated[worked]])
    best = np.r_[new[worked], starts]
    best = best[[calls.values(best).argmax()]]
    if not worked.any() or not np.allclose(now, then, 1e-6, 1e-9 * np.nanmax(np.abs(then)), True):
        return best, (_CHANGED,)
    added = np.concatenate(
        [calls.add(x[b], values[b], REUSED, old.outputs.read(ids[b])) for b in blocks]
    )
    if problem.multimodal and earlier.report.draws.size:  # the earlier chains point out the modes
        ends = added[np.isin(ids, earlier.report.draws[:, -1]) & np.isfinite(values)]
        best = np.r_[best, ends]
    return best, ()
