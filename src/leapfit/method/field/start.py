"""The start of a field: an ensemble of draws of the prior, with no search and no Jacobian.

The first emulator is poor, and its error is added to the noise. So rounds of learning close in on
the posterior as the passes of an ensemble smoother do, and keep every call to learn from.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...core.calls import SEARCH
from ...core.errors import ModelError
from ...geometry.field import FieldTransform
from ...geometry.low_rank import LowRank
from ...geometry.modes import Geometry
from ...problem.gaussian import Gaussian
from ...problem.problem import ENSEMBLE
from ..context import Asking, Batch, Context
from ..goal import Goal
from ..learn.proposal import gaussian_relevance
from ..learn.round import gather
from ..start.first import first_transform
from ..start.guesses import describe_failure, find_starts, scatter
from ..start.noise import RANDOM_SIMULATOR, is_noisy, measure_noise
from ..state import Findings, Learning, State, Unstarted
from .proposal import tune

_FEWEST_WORKING = 20
_UNSEARCHED = (
    "The run began with an ensemble of {count:,} calls, and made no other search for modes. One "
    "that the ensemble gave no sign of is left out."
)


def begin_field(gaussians: tuple[Gaussian, ...], context: Context, goal: Goal) -> Asking[State]:
    space, calls, rng = context.problem.space, context.calls, context.rng
    starts = yield from find_starts(context)
    noisy, random = yield from is_noisy(context, starts[0])
    if random:
        return Unstarted(Findings(faults=(RANDOM_SIMULATOR,)))
    guess = calls.points[starts[:1]]
    noise = (yield from measure_noise(context, guess[0], 10)) if noisy else 0.0
    first, notes = first_transform(context, calls.points[starts]), tuple[str, ...]()
    if context.parts.borrow:
        notes = (yield from context.parts.borrow(context, first, starts, noise)).notes

    count = min(ENSEMBLE, context.calls_left // 2)
    x = context.draw_prior(count, rng)
    x = np.where(np.isnan(x), scatter(context, guess, 0.3, count), x)
    for each in gaussians:
        x[:, each.columns] = each.colour(rng.normal(size=(count, len(each.columns))))
    ids = yield Batch(x, SEARCH)
    worked = np.isfinite(context.values(ids)) & first.interior(x)
    if worked.sum() < _FEWEST_WORKING:
        failures = [calls.failures[id] for id in ids.tolist() if id in calls.failures]
        raise ModelError(
            f"Only {worked.sum()} of {count} draws of the prior had a finite log-density, which is "
            "too few to learn a field from. Narrow the prior to where the model works. "
            + (describe_failure(failures[0]) if failures else "")
        )

    x = x[worked]
    transform: Any = FieldTransform.of(gaussians, space, first, x)
    standard: Any = LowRank.standard(space.dim)
    zero = float(np.max(context.values(ids[worked]) + transform.log_jacobian(x)))
    geometry = Geometry(space, transform, (standard,), zero)
    findings = Findings(noise, geometry.spread(x), notes=(*notes, _UNSEARCHED.format(count=count)))
    data = gather(context, goal, findings, gaussian_relevance(0, space.dim), x, None)
    proposal = tune(context.parts.surrogate(geometry, (), data, rng), data, None, context)
    return Learning(findings, proposal, calls.n_evals)
