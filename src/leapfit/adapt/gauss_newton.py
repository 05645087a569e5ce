"""Optimisation with a simulator: a trust region on a linear model of its outputs.

An iteration costs a call for each slow parameter, and a few to try its steps. The model is put
through the user's own comparison, and maximising that costs no call.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.calls import CLIMB, REUSED
from ..core.geometry import Mode
from ..core.settings import SETTINGS
from ..core.transform import Transform
from .newton import maximise, solve
from .rounds import Asking, Batch, Context
from .starts import rough_scale

_MOST_ITERATIONS, _TRIES = 60, 4
_WIDEST = 3.0  # rough scales: a direction that the data leave flat is given this width
_FIRST_DIFFERENCE, _LONGEST_DIFFERENCE = 1e-3, 0.02  # rough scales
_DIFFERENCE = 0.3  # standard deviations: clear of a solver's noise and a program's rounding


class Point(NamedTuple):
    """A call, with the fast parameters that suit its outputs best."""

    u: np.ndarray
    value: float
    outputs: np.ndarray


@dataclass(frozen=True, eq=False)
class LinearModel:
    context: Context
    transform: Transform
    origin: Point
    slopes: np.ndarray  # (slow, outputs)
    scale: np.ndarray  # of the slow parameters
    logarithmic: bool  # it is the outputs' logarithm that is linear

    def offset(self, u: np.ndarray) -> np.ndarray:
        """Of the slow parameters from the origin, in rough scales."""
        constrain, problem = self.transform.constrain, self.context.problem
        return (
            problem.space.offset(constrain(u), constrain(self.origin.u))[..., problem.costly]
            / self.scale
        )

    def values(self, u: np.ndarray) -> np.ndarray:
        outputs, change = self.origin.outputs, self.offset(u) @ self.slopes
        if self.logarithmic:
            change = np.where(outputs != 0, outputs * np.expm1(change / outputs), change)
        return _compare(self.context, self.transform, u, outputs + change)

    def solve(self, stiffness: float, steps: np.ndarray) -> Mode:
        """The mode, with a spring that holds the slow parameters near the origin."""

        def held(u: np.ndarray) -> np.ndarray:
            return self.values(u) - stiffness / 2 * np.sum(self.offset(u) ** 2, axis=1)

        return _maximise(held, self.origin.u, steps, self.context.problem.space.period)

    def step(self, length: float, gain: float, steps: np.ndarray) -> np.ndarray:
        """The best point at about `length` from the origin, given the most `gain` there can be."""
        stiffness, tried = gain / length**2, {}
        for _ in range(4):
            u = self.solve(max(stiffness, _WIDEST**-2), steps).centre
            ratio = np.clip(np.linalg.norm(self.offset(u)) / length, 0.05, 5)
            tried[abs(math.log(ratio))], stiffness = u, stiffness * ratio
            if 0.6 < ratio < 1.5:
                break
        return tried[min(tried)]


def gauss_newton(
    context: Context,
    transform: Transform,
    start: int,
    budget: float,
    stop: Callable[[np.ndarray, float], Asking[bool]],
) -> Asking[Mode | None]:
    """From the call `start`, with about `budget` calls. None where `stop` says the way is known."""
    space, slow, calls = context.problem.space, context.problem.costly, context.calls
    first_scale = rough_scale(space, calls.points[start])
    steps, radius, logarithmic = np.diag(0.1 * first_scale), 0.5, False
    best, differences = _profile(context, transform, start, steps), None
    for _ in range(_MOST_ITERATIONS):
        scale = np.maximum(rough_scale(space, transform.constrain(best.u)), first_scale / 3)[slow]
        slopes = yield from _jacobian(context, transform, best, scale, differences)
        model = LinearModel(context, transform, best, slopes, scale, logarithmic)
        mode, budget = model.solve(_WIDEST**-2, steps), budget - len(slow)
        steps, differences = mode.root / 2, _differences(model, mode)
        promised, whole = mode.value - best.value, float(np.linalg.norm(model.offset(mode.centre)))
        # A point within the posterior's bulk is as good a centre for the emulator as the top.
        if promised < SETTINGS.small_gain + len(slow) / 4 or mode.endless.any() or budget < _TRIES:
            break
        radius = min(radius, whole / 2)
        for attempt in range(_TRIES):
            lengths = [
                length for length in (2 * radius, radius / 2) if length < whole / 1.5 or attempt
            ]
            u = np.array(
                [mode.centre] * (not attempt)
                + [model.step(length, promised, steps) for length in lengths]
            )
            ids = yield Batch(transform.constrain(u), CLIMB)
            points, budget = (
                [_profile(context, transform, id, steps) for id in ids],
                budget - len(ids),
            )
            logarithmic = _prefers_logarithm(model, points)
            # On a curved ridge the boldest step falls off, and the same slopes lead back onto it.
            if not attempt and -np.inf < points[0].value < best.value + promised / 2:
                back = replace(model, origin=points[0]).solve(
                    max(promised, 1) / (0.3 * whole) ** 2, steps
                )
                (id,) = yield Batch(transform.constrain(back.centre[None]), CLIMB)
                points, budget = [*points, _profile(context, transform, id, steps)], budget - 1
            found = max(points, key=lambda point: point.value)
            if found.value > best.value:
                radius = float(np.linalg.norm(model.offset(found.u)))
                break
            radius /= 12
        gain, best = found.value - best.value, max(best, found, key=lambda point: point.value)
        if (yield from stop(best.u, best.value)):
            return None
        if gain < SETTINGS.small_gain / 3 or budget < len(slow):
            break
    x = transform.constrain(best.u)[None]
    if len(slow) < space.dim:  # so that the best point has a row
        calls.add(x, best.value - transform.log_jacobian(x), REUSED, best.outputs[None])
    return mode._replace(centre=best.u, value=best.value)


def _jacobian(
    context: Context, transform: Transform, at: Point, scale: np.ndarray, moves: np.ndarray | None
) -> Asking[np.ndarray]:
    """By a forward difference along each row of `moves`, or a backward one where that fails."""
    slow, calls = context.problem.costly, context.calls
    assert calls.outputs is not None
    moves = np.eye(len(slow)) * _FIRST_DIFFERENCE if moves is None else moves / scale
    moves = moves * np.minimum(1, _LONGEST_DIFFERENCE / np.linalg.norm(moves, axis=1))[:, None]
    x, changes = transform.constrain(at.u), np.zeros((len(slow), len(at.outputs)))
    todo = np.arange(len(slow))
    for factor in 1, -1, -0.03, -1:
        moves[todo] *= factor
        points = np.tile(x, (len(todo), 1))
        points[:, slow] += moves[todo] * scale
        ids = yield Batch(points, CLIMB)
        worked = np.isfinite(calls.values(ids))
        changes[todo[worked]] = np.nan_to_num(calls.outputs.read(ids[worked]) - at.outputs)
        if not len(todo := todo[~worked]):
            break
    return np.linalg.lstsq(moves, changes, rcond=1e-14)[0]


def _differences(model: LinearModel, mode: Mode) -> np.ndarray:
    """Moves of the slow parameters along the posterior's principal axes, as rows."""
    slow = model.context.problem.costly
    # Next to a bound the transform shrinks all lengths, and the outputs would hardly change.
    axes, spreads, _ = np.linalg.svd(mode.root[slow] / model.scale[:, None], full_matrices=False)
    return _DIFFERENCE * (axes * np.maximum(spreads, 1e-12)).T * model.scale


def _profile(context: Context, transform: Transform, id: int, steps: np.ndarray) -> Point:
    calls, space = context.calls, context.problem.space
    assert calls.outputs is not None
    x, outputs = calls.points[id], calls.outputs.read(id)
    u, fast = transform.unconstrain(x), np.setdiff1d(np.arange(space.dim), context.problem.costly)
    value = float(calls.values(id) + transform.log_jacobian(x))
    if not np.isfinite(value) or not len(fast):
        return Point(u, value if np.isfinite(value) else -np.inf, outputs)

    def values(rows: np.ndarray) -> np.ndarray:
        whole = np.tile(u, (len(rows), 1))
        whole[:, fast] = rows
        return _compare(
            context, transform, whole, np.broadcast_to(outputs, (len(rows), len(outputs)))
        )

    mode = _maximise(
        values, u[fast], np.diag(np.linalg.norm(steps[fast], axis=1)), space.period[fast]
    )
    u[fast] = mode.centre
    return Point(u, mode.value, outputs)


def _prefers_logarithm(model: LinearModel, points: list[Point]) -> bool:
    points = [point for point in points if np.isfinite(point.value)]
    if not points:
        return model.logarithmic
    u, true = np.array([point.u for point in points]), np.array([point.value for point in points])
    errors = [
        np.log1p(np.abs(replace(model, logarithmic=flag).values(u) - true)).sum()
        for flag in (False, True)
    ]
    return bool(errors[1] < errors[0])


def _compare(
    context: Context, transform: Transform, u: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    assert context.comparison is not None
    x = context.problem.space.wrap(transform.constrain(u))
    values, inside = np.full(len(x), -np.inf), transform.interior(x)
    values[inside] = context.comparison(x[inside], outputs[inside]) + transform.log_jacobian(
        x[inside]
    )
    return np.where(np.isfinite(values), values, -np.inf)


def _maximise(
    function: Callable[[np.ndarray], np.ndarray],
    u: np.ndarray,
    steps: np.ndarray,
    period: np.ndarray,
) -> Mode:
    """Of a function that costs no call."""

    def in_blocks(rows: np.ndarray) -> np.ndarray:  # outputs may be long
        return np.concatenate([function(part) for part in np.split(rows, range(32, len(rows), 32))])

    (mode,) = solve(
        [maximise(u, float(function(u[None])[0]), steps, period, 0.0, math.inf)], in_blocks
    )
    assert mode is not None
    return mode
