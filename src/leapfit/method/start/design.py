"""Runs made elsewhere. They give the search its starts and teach the surrogate, but are no draws.

Most calls of a run go on fits from the prior. A design that covers the prior pays for the first and
longest part of each: the fit is rehearsed on an emulator of the design, and true calls finish it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable

import numpy as np
from scipy import optimize, stats

from ...core.calls import SEARCH, Calls
from ...core.errors import InputError
from ...core.outputs import Layout
from ...geometry.transform import Transform
from ...surrogates.outputs.standalone import Standalone
from ...surrogates.protocol import Comparison
from ..context import Asking, Batch, Context, Loan
from .guesses import rough_scale

ELSEWHERE = "elsewhere"  # the phase of its rows

_REPEATED, _PRIOR_DRAWS, _ITERATIONS = 4, 512, 100
_ROUNDING = 1e-3  # of the answers' spread: what a text file with four digits leaves
_COVERAGE = 0.15  # the largest gap between the design's and the prior's distribution functions
_AGREED = "{:,} runs of warm_start were reused. A few were repeated, and agreed."
_DISAGREED = (
    "The {:,} runs of warm_start do not match this model: a few were repeated, and gave other "
    "answers. They served as a first guess, with a correction learned from those few, and the "
    "posterior is still this model's. If they should match, check the order of their columns."
)
_UNUSED = "No run of warm_start has a finite density in this problem, so none was used."


def is_design(earlier: Calls) -> bool:
    """Whether these are runs made elsewhere, and not the calls of a run of ours."""
    return bool(len(earlier) and (earlier.rows["phase"] == ELSEWHERE).all())


def borrow_design(
    design: Calls, comparison: Comparison | None, context: Context, transform: Transform,
    starts: np.ndarray,
) -> Asking[Loan]:  # fmt: skip
    """Without a `comparison`, the answers are values of `log_prob`, each a row of one number."""
    problem, calls = context.problem, context.calls

    def judge(points: np.ndarray, answers: np.ndarray) -> np.ndarray:
        if comparison:
            found = comparison(points, answers)
        else:
            found = answers[:, 0] + context.log_prior(points)
        return np.where(np.isfinite(found), found, -np.inf)

    x = np.tile(calls.points[starts[0]], (len(design), 1))
    x[:, problem.costly] = design.points[:, problem.costly]
    ids = np.flatnonzero(transform.interior(x))
    x, answers = x[ids], _answers(design, ids)
    if design.outputs and calls.outputs:
        answers = answers[:, columns_for(design.outputs.layout, calls.outputs.layout)]
    ranked = np.argsort(-(values := judge(x, answers)))[: np.isfinite(values).sum()]
    if not len(ranked):
        return Loan(starts, notes=(_UNUSED,))
    x, answers = x[ranked], answers[ranked]

    repeated = np.unique(np.linspace(0, len(x) // 8, _REPEATED).astype(int))
    new = yield Batch(x[repeated], SEARCH)
    repeated, new = (each[np.isfinite(calls.values(new))] for each in (repeated, new))

    def agrees(old: np.ndarray) -> bool:
        spread = np.median(np.abs(old - old[0]), axis=0) + np.abs(old[0]) * _ROUNDING
        differs = np.abs(old[repeated] - _answers(calls, new)) > _ROUNDING * spread
        then, now = judge(x[repeated], old[repeated]), calls.values(new)
        is_close = np.allclose(then, now, _ROUNDING, context.settings.harmless_noise)
        return bool(len(new) and is_close and not differs.any())

    note = (_AGREED if (is_true := agrees(answers)) else _DISAGREED).format(len(x))
    if len(new) and not is_true:
        answers = _corrected(answers, repeated, _answers(calls, new))
        is_true = len(new) == _REPEATED and agrees(answers)
    values = judge(x, answers)
    if is_true:
        calls.add(x, values, ELSEWHERE, answers if comparison else None)
    # A field has no search; and a run that is to stay near its guess must not be led away.
    if problem.field or (problem.multimodal is False and problem.guessed):
        return Loan(starts, notes=(note,))

    groups = _groups(x, context)
    firsts = np.array([rows[values[rows].argmax()] for rows in groups or [np.arange(len(x))]])
    seeds = np.full(len(firsts), -1)
    if comparison and len(x) >= 4 * (len(problem.costly) + 2):
        emulator = _emulator(x, answers, values, context)
        ends = np.array([_rehearsed(x[i], x, emulator, judge, transform, context) for i in firsts])
        tried, promised = (yield Batch(ends, SEARCH)), emulator(ends)
        # An emulator that cannot follow the model would lead every fit to one false optimum.
        misses, moves = np.abs([_answers(calls, tried), answers[firsts]] - promised)
        foresaw = np.sum(misses < moves, axis=1) > np.sum(misses > moves, axis=1)
        seeds = np.where(foresaw & (calls.values(tried) > values[firsts]), tried, -1)
    seeds[seeds < 0] = yield Batch(x[firsts[seeds < 0]], SEARCH)
    seeds = seeds[np.isfinite(calls.values(seeds))]
    known = np.r_[seeds, new, starts]
    best = known[calls.values(known).argmax()]
    own = starts[starts != best] if problem.guessed else starts[:0]
    return Loan(np.r_[best, own], notes=(note,), seeds=tuple(seeds.tolist()) if groups else ())


def columns_for(given: Layout, wanted: Layout) -> np.ndarray:
    """Where each number of a simulator's flat outputs is, in a flat row of a design's answers.

    An array may come flattened, or as a table's columns. Those of a key are named as in `key_3`.
    """
    parts = given.unflatten(np.arange(given.size))
    parts = parts if given.keys else {None: parts}
    scalars = {str(key): part for key, part in parts.items() if part.size == 1}
    columns = []
    for key, shape in zip(wanted.keys or [None], wanted.shapes, strict=True):
        pattern = ".*" if key is None else re.escape(str(key)) + r"[\W_]*\d[\W_\d]*"
        own = [
            part
            for name, part in scalars.items()
            if re.fullmatch(pattern, name) and name not in (wanted.keys or ())
        ]
        found = np.squeeze(parts.get(key, own))
        if found.size != math.prod(shape) or (
            found.ndim > 1 and found.shape != np.empty(shape).squeeze().shape
        ):
            has = f"the columns {', '.join(scalars):.200}" if len(scalars) > 1 else given
            raise InputError(
                f"Each answer of warm_start has {has}, and the simulator's outputs are {wanted}. "
                "Give a row for each point, with all that the simulator returns, and nothing else."
            )
        columns.append(found.ravel())
    return np.concatenate(columns).astype(int)


def _answers(calls: Calls, ids: np.ndarray) -> np.ndarray:
    return calls.outputs.read(ids) if calls.outputs else calls.rows["log_prob"][ids, None]


def _corrected(old: np.ndarray, repeated: np.ndarray, new: np.ndarray) -> np.ndarray:
    """With the one factor, and the offset of each output, that best give the `new` answers."""
    then = old[repeated]
    gaps = np.array([then - then.mean(0), new - new.mean(0)]) / (then.std(0) + new.std(0))
    before, after = np.where(np.isfinite(gaps).all(0), gaps, 0)
    factor = np.sum(before * after) / np.sum(before**2) if before.any() else 1.0
    return factor * old + np.nan_to_num(np.mean(new - factor * then, axis=0))


def _groups(x: np.ndarray, context: Context) -> list[np.ndarray]:
    """Rows that each stand for the screened draws of one fit. None unless they cover the prior."""
    settings, slow = context.settings, context.problem.costly
    count = min(2 * settings.agreeing_fits, len(x) // settings.screened_draws)
    draws = context.draw_prior(_PRIOR_DRAWS, context.rng)[:, slow]
    proper = np.isfinite(draws).all(0)
    if context.problem.multimodal is False or not (count and proper.any()):
        return []
    gaps = stats.ks_2samp(x[:, slow[proper]], draws[:, proper], method="asymp").statistic
    return np.array_split(context.rng.permutation(len(x)), count) if gaps.max() < _COVERAGE else []


def _emulator(
    x: np.ndarray, outputs: np.ndarray, values: np.ndarray, context: Context
) -> Callable[[np.ndarray], np.ndarray]:
    """From rows of all the parameters to flat outputs. It is best among the better half of them."""
    slow = context.problem.costly
    rows = context.rng.permutation(np.argsort(-values)[: Standalone.most_rows(outputs.shape[1])])
    typical = values[rows] >= np.median(values[rows])
    fitted = Standalone.fit(context.problem.space, slow, x[rows], outputs[rows], typical)
    return fitted.values


def _rehearsed(
    start: np.ndarray, design: np.ndarray, emulator: Callable[[np.ndarray], np.ndarray],
    judge: Comparison, transform: Transform, context: Context,
) -> np.ndarray:  # fmt: skip
    """Where a fit on the emulator ends. A spring to its start spreads such fits over a plateau."""
    space, origin = context.problem.space, transform.unconstrain(start)
    is_slow = np.isin(np.arange(space.dim), context.problem.costly)
    u = transform.unconstrain(design)
    scale = np.where(is_slow, np.subtract(*np.quantile(u, [0.84, 0.16], axis=0)) / 2, 0)
    fallback = rough_scale(space, start) / transform.derivative(origin, start)
    scale = np.where(scale > 0, scale, fallback)
    steps = 1e-4 * np.vstack([np.zeros(space.dim), np.eye(space.dim)])
    pull = context.settings.pull * (is_slow & ~space.periodic)

    def energy(z: np.ndarray) -> tuple[float, np.ndarray]:
        x = space.wrap(transform.constrain(origin + scale * (z + steps)))
        found = (z + steps) ** 2 @ pull / 2 - judge(x, emulator(x)) - transform.log_jacobian(x)
        if not np.isfinite(found).all():
            return 1e30, 0 * z
        return found[0], (found[1:] - found[0]) / 1e-4

    options = {"maxfun": _ITERATIONS, "ftol": 1e-5}
    end = optimize.minimize(energy, 0 * origin, jac=True, method="L-BFGS-B", options=options).x
    return space.wrap(transform.constrain(origin + scale * end))
