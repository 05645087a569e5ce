"""The run that `warm_start` names, in the coordinates of this one."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ..core.calls import EMULATED, Calls
from ..core.errors import InputError, LeapfitWarning
from ..core.free import WHOLE
from ..method.context import Earlier
from ..problem.prior import Prior
from ..problem.problem import Problem
from ..results.result import Result


def earlier_run(problem: Problem, prior: Prior | None, given: Any) -> Earlier | None:
    """`given` is a result, or what `parse_design` made of runs from elsewhere."""
    if given is None:
        return None
    if isinstance(given, Result):
        given = Earlier(given.names, given._slow, given._calls, given._report)
    if not isinstance(given, Earlier):
        raise InputError(
            f"warm_start is of type {type(given).__name__}. Pass the result of an earlier run, "
            "leapfit.load of its store, or a pair (points, answers) of runs made elsewhere."
        )
    posed, old = problem.as_posed, given.calls
    slow = given.slow if old.outputs and not problem.noisy else None
    if slow and posed.slow:  # only the simulator's parameters need be the same
        then, now, kind = len(slow), len(posed.slow), "slow parameters"
    else:
        then, now, kind = old.points.shape[1], posed.space.dim, "parameters"
    if then != now:
        raise InputError(
            f"warm_start has {then} {kind}, and x0 has {now}. Use a run of the same model, or "
            "leave warm_start out."
        )
    if prior is None:
        return given._replace(slow=slow)
    by_outputs = bool(slow and posed.slow)
    x = _with_fast_parameters(problem, prior, given) if by_outputs else old.points
    z = _coordinates(prior, x, old, skip=by_outputs)
    fixed = posed.costly[posed.space.fixed[posed.costly]]
    z[(x[:, fixed] != posed.space.low[fixed]).any(1)] = np.nan
    located = prior.locate(z)
    z[~np.isfinite(located.log_prior)] = np.nan
    if not np.isfinite(z[old.rows["called"]]).any():
        warnings.warn(
            "No call of warm_start could be placed under this prior, so the run begins afresh. "
            "Check that it is of the same model, with the same fixed values.",
            LeapfitWarning,
            stacklevel=4,
        )
        return None
    calls = old.moved(z, located.log_jacobian)
    return Earlier(problem.space.names, problem.slow if by_outputs else None, calls, given.report)


def _with_fast_parameters(problem: Problem, prior: Prior, given: Earlier) -> np.ndarray:
    """One keeps its earlier values if it has kept its name, and they are in bounds."""
    posed, old = problem.as_posed, given.calls.points
    x = np.repeat(prior.locate(problem.guesses[:1]).points, len(old), axis=0)
    for i, name in enumerate(posed.space.names):
        if name in given.names:
            then = old[:, given.names.index(name)]
            is_inside = (then > posed.space.low[i]) & (then < posed.space.high[i])
            x[:, i] = np.where(is_inside, then, x[:, i])
    x[:, posed.costly] = old[:, list(given.slow or ())]
    return x


def _coordinates(prior: Prior, x: np.ndarray, old: Calls, skip: bool) -> np.ndarray:
    """NaN for a row that has none; and with `skip`, for approximate draws, which teach nothing."""
    coordinates = prior.coordinates
    z = np.full((len(x), coordinates.space.dim), np.nan)
    wanted = np.isfinite(x).all(1) & ~(skip & (old.rows["phase"] == EMULATED))
    # A transform that has not changed need not be inverted.
    if coordinates.is_cube and old.source and old.source.points.shape[1] == z.shape[1]:
        own = old.source.points[: len(x)]
        same = wanted & (prior.locate(own).points == x).all(1)
        z[same], wanted = own[same], wanted & ~same
    z[wanted] = prior.coordinates_of(x[wanted])
    whole = np.array(coordinates.scales) == WHOLE
    z[:, whole] += np.random.default_rng(0).uniform(-0.499, 0.499, (len(z), whole.sum()))
    return z
