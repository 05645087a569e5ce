"""The local optimiser for a simulator: Levenberg-Marquardt steps on a linear model of its outputs.

The linear model is put through the user's own comparison, which costs no call. A Jacobian costs a
call for each slow parameter, so Broyden's updates stand in for it for as long as the steps work.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.calls import CLIMB, REUSED
from ...geometry.differences import Quadratic, expand
from ...geometry.modes import Mode
from ...surrogates.protocol import Comparison
from ..context import Asking, Batch, Climb, Context

_MOST_STEPS, _MOST_NUMBERS = 300, 2_000_000
_BROYDEN_STEPS = 12  # between two Jacobians at most, and two more for each parameter
_WIDEST = 3.0  # rough lengths: a direction that the data leave flat is given this width
_SHORTEST_DIFFERENCE, _LONGEST_DIFFERENCE = 1e-9, 0.01  # rough lengths
# The first few give steps far inside the trust region, since a comparison may be very curved.
_DAMPINGS = 2.0 ** -np.r_[np.arange(-10, 0, 2), np.arange(0, 6, 0.5), np.arange(6, 28, 2)]
_STRETCHES = np.array([0.1, 0.4, 1, 2, 5, 15])[:, None]


@dataclass(frozen=True, eq=False)
class _Linear:
    """The outputs near one call, and through them the objective of the fit."""

    context: Context
    climb: Climb
    comparison: Comparison
    u: np.ndarray
    outputs: np.ndarray
    # By each slow parameter, in its prior's scale: of the outputs, and of their logarithms.
    slopes: np.ndarray
    logarithmic: bool = False

    @cached_property
    def value(self) -> float:
        return float(self.objective(self.u[None])[0])

    @cached_property
    def position(self) -> np.ndarray:
        return self.climb.transform.scaled(self.climb.transform.constrain(self.u))

    def offset(self, x: np.ndarray) -> np.ndarray:
        """Of the slow parameters, in rough lengths."""
        problem, climb = self.context.problem, self.climb
        gap = problem.space.offset(climb.transform.scaled(x), self.position)
        return (gap / climb.scale)[..., problem.costly]

    def predicted(self, offsets: np.ndarray) -> np.ndarray:
        change = offsets @ self.slopes[int(self.logarithmic)]
        return self.outputs * np.exp(change) if self.logarithmic else self.outputs + change

    def objective(self, u: np.ndarray) -> np.ndarray:
        transform, values = self.climb.transform, np.full(len(u), -np.inf)
        x = self.context.problem.space.wrap(transform.constrain(u))
        inside = np.flatnonzero(transform.interior(x))
        for rows in np.array_split(inside, 1 + len(inside) * len(self.outputs) // _MOST_NUMBERS):
            values[rows] = self.comparison(x[rows], self.predicted(self.offset(x[rows])))
        values += transform.log_jacobian(x) - self.climb.bias(u)
        return np.where(np.isfinite(values), values, -np.inf)

    def changes(self, outputs: np.ndarray) -> np.ndarray:
        """From these outputs to others, in both forms. Zero where one has no value."""
        both = np.array([outputs - self.outputs, np.log(outputs / self.outputs)])
        return np.where(np.isfinite(both), both, 0)

    def updated(self, x: np.ndarray, outputs: np.ndarray) -> _Linear:
        """Broyden's update: the least change of the slopes that makes them pass through a call."""
        step = self.offset(x)
        misses = self.changes(outputs) - step @ self.slopes
        return replace(
            self, slopes=self.slopes + (step / (step @ step + 1e-300))[:, None] * misses[:, None]
        )

    def profiled(self) -> _Linear:
        """With the fast parameters that suit its outputs best."""
        fast = np.setdiff1d(np.arange(len(self.u)), self.context.problem.costly)
        u, scale = self.u.copy(), self.climb.scale[fast]

        def objective(rows: np.ndarray) -> np.ndarray:
            whole = np.tile(u, (len(rows), 1))
            whole[:, fast] = rows
            return self.objective(whole)

        for _ in range(_MOST_STEPS // 10 if len(fast) else 0):
            local = expand(objective, u[fast], scale / 10, scale / 100)
            root = _root(local.curvature + np.diag((local.steps / scale / _WIDEST) ** 2))
            step = local.steps * (root @ (local.slope @ root))
            trials = np.tile(u, (len(_STRETCHES), 1))
            trials[:, fast] += _STRETCHES * step
            trials = self.climb.transform.curbed(u, trials)
            gains = self.objective(trials) - local.value
            u = trials[gains.argmax()] if gains.max() > 0 else u
            if not gains.max() > 1:
                break
        return replace(self, u=u)


def gauss_newton(comparison: Comparison, context: Context, climb: Climb) -> Asking[Mode | None]:
    """Climb to the bulk of a mode. None if `climb.stop` ends the fit first."""
    calls, slow, transform = context.calls, context.problem.costly, climb.transform
    assert calls.outputs is not None
    outputs = calls.outputs.read(climb.start)
    model = _Linear(
        context, climb, comparison, transform.unconstrain(calls.points[climb.start]), outputs,
        np.zeros((2, len(slow), len(outputs))),
    ).profiled()  # fmt: skip
    steps, radius, budget = climb.scale / 1e3, 1.0, climb.budget
    measured_at, failures, due = -np.inf, 0, True
    for _ in range(_MOST_STEPS):
        if due:
            if np.isfinite(measured_at) and climb.is_high(model.value + climb.bias(model.u)):
                break
            if (yield from climb.stop(model.u, model.value, model.value - measured_at)):
                return None
            model = yield from _differenced(model, steps)
            measured_at, failures, budget = model.value, 0, budget - len(slow)
            stale_at = budget - _BROYDEN_STEPS - 2 * len(slow)
        local = expand(model.objective, model.u, climb.scale / 10, steps)
        steps, is_fresh = local.steps, model.value == measured_at
        root, aims = _steps(local, slow, climb.scale, radius)
        aims = transform.curbed(model.u, model.u + aims)
        x, promises = transform.constrain(aims), model.objective(aims) - model.value
        lengths = np.linalg.norm(model.offset(x), axis=1)
        best = np.argmax(np.where(lengths <= 1.01 * radius, promises, -np.inf))
        # A point within the posterior's bulk is as good a start for the emulator as the top.
        arrived = promises.max() < 0.3 + len(slow) / 8 or promises[best] < 0.01
        if budget <= len(slow) or (arrived and model.value < measured_at + 1 + len(slow) / 2):
            break
        if due := arrived:
            continue
        (id,) = yield Batch(x[[best]], CLIMB)
        budget, gain = budget - 1, -np.inf
        if np.isfinite(calls.values(id)):
            model, gain = _stepped(model, aims[best], id)
        if gain > promises[best] / 2:
            radius, failures = max(radius, 2 * lengths[best]), 0
        elif gain < promises[best] / 10:
            # The first failure has taught the model how the valley curves, so it gets another try.
            failures, radius = failures + 1, lengths[best] / (1.2 if not failures else 3)
        # A fit that crawls along a valley must be judged now and then too.
        due = (failures > 1 and not is_fresh) or budget < stale_at
    value = model.value + float(climb.bias(model.u))
    x = context.problem.space.wrap(transform.constrain(model.u[None]))
    if len(slow) < len(model.u):  # so that the best fast parameters have a row
        calls.add(x, value - transform.log_jacobian(x), REUSED, model.outputs[None])
    return Mode(model.u, root, value)


def _stepped(model: _Linear, u: np.ndarray, id: int) -> tuple[_Linear, float]:
    """The model after the call `id` at `u`, moved there if that is a gain; and the gain."""
    calls = model.context.calls
    assert calls.outputs is not None
    x, outputs = calls.points[id], calls.outputs.read(id)
    value = calls.values(id) + model.climb.transform.log_jacobian(x) - model.climb.bias(u)
    misses = [
        abs(replace(model, logarithmic=flag).objective(u[None])[0] - value)
        for flag in (False, True)
    ]
    updated = replace(model.updated(x, outputs), logarithmic=bool(misses[1] < misses[0] / 2))
    if value <= model.value:
        return updated, value - model.value
    return replace(updated, u=u, outputs=outputs).profiled(), value - model.value


def _differenced(model: _Linear, steps: np.ndarray) -> Asking[_Linear]:
    """By forward differences; or by backward ones, and then shorter ones, where those fail.

    They span a part of a standard deviation, to stay clear of a solver's noise and of rounding.
    """
    context, climb, slow = model.context, model.climb, model.context.problem.costly
    assert context.calls.outputs is not None
    lengths = np.clip(steps / climb.scale, _SHORTEST_DIFFERENCE, _LONGEST_DIFFERENCE)
    lengths = np.maximum(lengths, context.problem.resolution / climb.scale)[slow]
    slopes, todo = np.zeros_like(model.slopes), np.arange(len(slow))
    for factor in 1, -1, 0.03, -0.03:
        s = np.tile(model.position, (len(todo), 1))
        s[range(len(todo)), slow[todo]] += factor * lengths[todo] * climb.scale[slow[todo]]
        ids = yield Batch(climb.transform.unscaled(s), CLIMB)
        worked = np.isfinite(context.calls.values(ids))
        changes = model.changes(context.calls.outputs.read(ids[worked]))
        slopes[:, todo[worked]] = changes / (factor * lengths[todo[worked], None])
        if not len(todo := todo[~worked]):
            break
    return replace(model, slopes=slopes)


def _steps(
    local: Quadratic, slow: np.ndarray, scale: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """A root of the Laplace covariance, and steps that range from the gradient's to Newton's."""
    units = scale / local.steps
    slope, curvature = local.slope * units, local.curvature * np.outer(units, units)
    is_slow = np.isin(np.arange(len(slope)), slow)
    # Far from the data, the noise level and the misfit together make a saddle.
    if np.linalg.eigvalsh(local.curvature)[0] <= 0:
        curvature *= is_slow[:, None] == is_slow
    values, axes = np.linalg.eigh(curvature)
    values = np.abs(values) + _WIDEST**-2
    dampings = np.r_[np.linalg.norm(slope) / radius * _DAMPINGS, 0]
    steps = (slope @ axes / (values + dampings[:, None])) @ axes.T
    return scale[:, None] * axes / np.sqrt(values), scale * steps


def _root(curvature: np.ndarray) -> np.ndarray:
    """Of the inverse, with each negative curvature taken by its size."""
    values, axes = np.linalg.eigh(curvature)
    return axes / np.sqrt(np.abs(values) + 1e-300)
