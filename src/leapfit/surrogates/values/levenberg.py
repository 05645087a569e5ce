"""Levenberg-Marquardt for small networks.

A surrogate must be right to a tenth of a nat from a few hundred values. Gauss-Newton steps get
there in tens of iterations, and their curvature also says how much weight decay the data support.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize

from .jacobian import Jacobian, flatten, unflatten
from .squares import Evaluated

# From predictions to the total loss, and its slope and Gauss-Newton curvature at each of them.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]

_COSTLY_CURVATURE = 3e9  # rows times parameters squared: past it, gradients are far cheaper
_COASTING, _COASTING_WORTH = {"maxfun": 9, "ftol": 0}, 3  # and the iterations that it stands in for


class Fit(NamedTuple):
    parameters: Any
    loss: float  # without the decay
    determined: float  # how many parameters the data pin down


class _Point(NamedTuple):
    flat: np.ndarray
    objective: float
    loss: float
    slope: np.ndarray
    curvature: np.ndarray
    jacobian: Callable[[], Jacobian]


def minimise(
    model: Callable[[Any], Evaluated],
    parameters: Any,
    loss: Loss,
    decay: np.ndarray,
    iterations: int,
    good_enough: float = 0.0,
) -> Fit:
    """Minimise `loss + decay @ flatten(parameters)**2 / 2`."""

    def assess(flat: np.ndarray) -> _Point:
        predicted, slopes = model(unflatten(parameters, flat))
        total, slope, curvature = loss(predicted)
        objective = total + 0.5 * decay @ flat**2
        return _Point(flat, objective, total, slope, curvature, lambda: Jacobian(slopes().layers()))

    point, damping = assess(flatten(parameters)), 1e-3
    coasting = len(point.slope) * len(decay) ** 2 > _COSTLY_CURVATURE
    worth = _COASTING_WORTH if coasting else 1
    history = [np.inf] * (patience := math.ceil(4 / worth))
    for _ in range(max(iterations // worth, 1)):
        jacobian = point.jacobian()
        gram = jacobian.gram(point.curvature)
        gradient = jacobian.pulled_back(point.slope) + decay * point.flat
        # Between Levenberg's damping and Marquardt's, which lets idle weights run away.
        scale = np.diag(gram) + 0.1 * np.median(np.diag(gram)) + 1e-12
        for _ in range(8):
            factor = _cholesky(gram, decay + damping * scale)
            if factor is not None:
                step = _solve(factor, _solve(factor, gradient, trans=1))
                trial = assess(point.flat - step)
                if trial.objective < point.objective:
                    break
            damping *= 5
        else:
            break
        promised = 0.5 * step @ (gradient + damping * scale * step)
        kept = (point.objective - trial.objective) / promised
        damping = max(damping * (0.2 if kept > 0.6 else 0.7 if kept > 0.25 else 1.5), 1e-7)
        point = _coast(trial, factor, decay, assess) if coasting else trial
        history.append(point.objective)
        if point.loss < good_enough or history[-1 - patience] < 1.02 * point.objective:
            break
    determined = _determined(gram, decay + 1e-6 * scale)
    return Fit(unflatten(parameters, point.flat), point.loss, determined)


def _coast(
    point: _Point, factor: np.ndarray, decay: np.ndarray, assess: Callable[[np.ndarray], _Point]
) -> _Point:
    """Go on by L-BFGS, which needs only gradients, where the curvature in `factor` is 1."""

    def slope(at: _Point) -> np.ndarray:
        return _solve(factor, at.jacobian().pulled_back(at.slope) + decay * at.flat, trans=1)

    def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
        met.append(at := assess(point.flat + unit * _solve(factor, z)))
        return np.nan_to_num(at.objective, nan=1e30), unit * slope(at)

    met, unit = [point], np.linalg.norm(slope(point))  # so that its first step is Newton's
    optimize.minimize(objective, 0 * decay, jac=True, method="L-BFGS-B", options=_COASTING)
    return min(met, key=lambda each: each.objective)


def _cholesky(gram: np.ndarray, ridge: np.ndarray) -> np.ndarray | None:
    matrix = gram.copy(order="F")
    matrix[np.diag_indices_from(matrix)] += ridge
    factor, failed = linalg.lapack.spotrf(matrix, overwrite_a=True)
    return None if failed else factor


def _solve(factor: np.ndarray, vector: np.ndarray, trans: int = 0) -> np.ndarray:
    return linalg.blas.strsv(factor, vector.astype(np.float32), trans=trans).astype(float)


def _determined(gram: np.ndarray, ridge: np.ndarray) -> float:
    factor = _cholesky(gram, ridge)
    if factor is None:
        return len(gram)
    inverse = linalg.lapack.strtri(factor, overwrite_c=True)[0]
    return float(len(gram) - ridge @ np.einsum("ij,ij->i", inverse, inverse))
