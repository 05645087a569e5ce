"""The first round: from the guesses, an earlier run and the prior, to the modes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...geometry.modes import Mode, carried
from ...geometry.transform import Transform
from ..context import Asking, Context, Loan
from ..state import Findings
from .guesses import find_starts
from .noise import RANDOM_SIMULATOR, is_noisy, measure_noise
from .search import Search

_PRIOR_DRAWS = 256


def start(
    findings: Findings, share: float, context: Context
) -> Asking[tuple[Findings, Transform, list[Mode]]]:
    """The search may spend a `share` of the budget.

    No modes are given if the run cannot go on. The findings then say why.
    """
    calls = context.calls
    starts, findings = _stored_starts(findings, context), Findings()
    if not len(starts):
        starts = yield from find_starts(context)
    transform = first_transform(context, calls.points[starts])
    noisy, random = yield from is_noisy(context, starts[0])
    if random:
        return findings._replace(faults=(RANDOM_SIMULATOR,)), transform, []
    noise = (yield from measure_noise(context, calls.points[starts[0]], 10)) if noisy else 0.0

    loan = Loan(starts)
    if context.parts.borrow:
        loan = yield from context.parts.borrow(context, transform, starts, noise)
    search = Search(
        context, transform, noise, share * context.calls_left, loan.modes, findings.tally
    )
    is_wanted = context.problem.multimodal is not False
    # Without x0, the other guesses are only draws of the prior, which the search makes anyway.
    own = loan.starts[
        : 1 if is_wanted and not (context.problem.guessed or context.parts.borrow) else None
    ]
    yield from search.run(own, int(is_wanted), calls.points[starts[0]], loan.seeds)
    transform, modes = _rebent(transform, search.worthy, context)
    if noisy:  # the noise is often far smaller in the posterior than at a guess
        noise = yield from measure_noise(
            context,
            transform.constrain(modes[0].centre),
            int(np.clip(context.calls_left // 2, 2, 40)),
        )
    found = Findings(noise, tally=search.tally, trust=loan.trust, notes=loan.notes)
    return found, transform, modes


def _stored_starts(findings: Findings, context: Context) -> np.ndarray:
    """In a store whose state could not be taken up: the best call, and the ends of its chains."""
    calls = context.calls
    ids = np.flatnonzero(calls.rows["called"] & np.isfinite(context.values(slice(None))))
    ids = ids[context.problem.space.contains(calls.points[ids])]
    if len(np.unique(calls.values(ids))) < 3:
        return ids[:0]
    ends = ids[:0] if findings.inherited is None else np.intersect1d(findings.inherited, ids)
    return np.r_[ids[calls.values(ids).argmax()], ends]


def first_transform(context: Context, x: np.ndarray) -> Transform:
    """A parameter enters by its logarithm if that makes its prior much more symmetric."""
    space = context.problem.space
    draws = context.draw_prior(_PRIOR_DRAWS, np.random.default_rng(0))
    low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
    lopsided = (
        (high - middle > 2 * (middle - low))
        & (high * low < 4 * middle**2)
        & (4 * high * low > middle**2)
    )
    logarithmic = lopsided & (space.low >= 0) & ~space.periodic & (context.problem.resolution == 0)
    transform = Transform.around(space, x, logarithmic)
    # A guess may lie much nearer to a bound than the posterior is wide, and so short a bend would
    # be a kink. A longer one is harmless: it makes the parameter enter by a logarithm.
    width = transform.high - transform.low
    return replace(
        transform,
        bend=np.where(np.isfinite(width), np.maximum(transform.bend, width / 64), transform.bend),
    )


def _rebent(old: Transform, modes: list[Mode], context: Context) -> tuple[Transform, list[Mode]]:
    """Straight up to the bounds that all modes are far from: a slight bend curves a thin ridge.

    Or bent all the way, if the calls so far are then much nearer to a Gaussian: a ridge along which
    a product is fixed is straight in logarithms.
    """
    centres = np.array([mode.centre for mode in modes])
    room = np.minimum(centres - old.low, old.high - centres)
    is_far = (room > 4 * np.linalg.norm([mode.root for mode in modes], axis=2)).all(0)
    straight = replace(old, bend=np.where(is_far, np.minimum(old.bend, room.min(0) / 16), old.bend))
    if not np.isfinite(room).any():
        return old, modes
    # A long bend is a logit, which the upper bound would curve. From zero, a logarithm does not.
    logs = (old.low == 0) & ~old.logarithmic & (context.problem.resolution == 0)
    bent = Transform.around(context.problem.space, old.constrain(centres), old.logarithmic | logs)
    bent = replace(bent, bend=np.where(logs | np.isinf(room[0]), bent.bend, 64 * room.max(0)))
    misfits = [_quadratic_misfit(each, context) for each in (straight, bent)]
    new, moved = bent if misfits[1] < min(misfits[0] / 4, 1) else straight, []
    for mode, x in zip(modes, old.constrain(centres), strict=True):
        value = float(mode.value + new.log_jacobian(x) - old.log_jacobian(x))
        moved.append(Mode(*carried(mode.centre, mode.root, old, new), value, mode.endless))
    return new, moved


def _quadratic_misfit(transform: Transform, context: Context) -> float:
    """Of the good calls' energies, in nats. It is 0 where they are too few to tell."""
    x, values = context.calls.points, context.values(slice(None))
    good = transform.interior(x) & (values > np.nanmax(values) - 1e3)
    i, j = np.triu_indices(x.shape[1] + 1)
    if good.sum() < 3 * len(i):
        return 0.0
    u, y = transform.unconstrain(x[good]), values[good] + transform.log_jacobian(x[good])
    z = np.c_[(u - u.mean(0)) / (u.std(0) + 1e-300), np.ones(len(u))]
    terms, y = z[:, i] * z[:, j], y - y.max()
    return float(np.std(y - terms @ np.linalg.lstsq(terms, y)[0]))
