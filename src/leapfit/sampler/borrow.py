"""A warm start: the calls of an earlier run, corrected by a few new ones, train the surrogate.

They only ever steer. The true model still decides, so a misleading run costs calls, not exactness.
"""

from __future__ import annotations

import numpy as np

from ..core.calls import CLIMB, Calls
from ..core.records import Report
from ..core.space import Space
from ..surrogates.values.regression import Relevance
from .climb import Peak
from .frames import make_frame, moved_frame
from .rounds import Asking, Batch, Context
from .surrogate import Data, Surrogate
from .warp import Warp

_FARTHEST_SHIFT = 3.0  # in standard deviations
_WORST_MISFIT = 1.5  # nats


def borrow(
    context: Context, earlier: Calls, report: Report, value_at_guess: float, noise: float
) -> Asking[tuple[Surrogate, np.ndarray, Data] | None]:
    """A surrogate, ids to start the chains from, and the corrected calls. None if they mislead."""
    space, calls, rng = context.problem.space, context.calls, context.rng
    warp = Warp.around(space, context.problem.guesses)
    inside = warp.interior(earlier.points) & np.isfinite(earlier.values())
    drawn = np.intersect1d(report.draws, np.flatnonzero(inside))
    count = 3 * space.dim + 24
    if len(drawn) < 2 * count:
        return None
    old = rng.choice(drawn, count, replace=False)
    new = yield Batch(earlier.points[old], CLIMB)
    change = calls.values(new) - earlier.values(old)
    kept = np.isfinite(change)
    if kept.mean() < 0.5 or value_at_guess > calls.values(new[kept]).max() + space.dim + 5:
        return None

    # A small change of data or prior tilts the log-density about linearly.
    warp = Warp.around(space, earlier.points[drawn]).refitted(earlier.points[drawn], space)
    peak = _spread_of(space, warp.free(earlier.points[drawn]))
    z = space.offset(warp.free(earlier.points), peak.centre)
    z = z @ make_frame(space, peak.centre, peak.root).whiten.T
    design = np.column_stack([z, np.ones(len(z))])
    tilt = np.linalg.lstsq(design[old[kept]], change[kept])[0]
    misfit = np.std(change[kept] - design[old[kept]] @ tilt, ddof=space.dim + 1)
    excess = np.sqrt(max(misfit**2 - 2 * noise**2, 0))
    if not (excess < _WORST_MISFIT and np.linalg.norm(tilt[:-1]) < _FARTHEST_SHIFT):
        return None

    values = earlier.values() + design @ tilt
    trust = np.full(len(values), 0.5 / (1 + (excess / 0.1) ** 2))
    recent = np.isin(np.arange(len(values)), drawn)
    data = Data(*(column[inside] for column in (earlier.points, values, trust, recent)))
    heights = values[drawn] + warp.log_jacobian(earlier.points[drawn])
    peak = peak._replace(value=heights.mean() + space.dim / 2)
    energies = peak.value - heights
    relevance = Relevance(float(np.quantile(energies, 0.97)), 2 + float(energies.std()))
    surrogate = Surrogate.at_peaks(space, warp, [peak], rng)
    while True:
        surrogate = surrogate.refitted(space, data, relevance, 30, False, rng)
        errors = surrogate.energies(warp.free(earlier.points[drawn])) - energies
        if errors.std() < max(0.1, 1.1 * noise) or not surrogate.can_grow:
            return surrogate, new[kept], data._replace(recent=np.zeros(len(data.x), dtype=bool))
        surrogate = surrogate.grown(rng)


def _spread_of(space: Space, u: np.ndarray) -> Peak:
    spread = space.offset(u, space.centre(u)).std(0)
    frame = moved_frame(space, make_frame(space, u[0], np.diag(spread)), u, afresh=True)
    return Peak(frame.centre, frame.root, 0.0, np.zeros(space.dim, dtype=bool))
