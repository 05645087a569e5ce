"""Levenberg-Marquardt for small networks.

A surrogate must be right to a tenth of a nat from a few hundred values. Gauss-Newton steps get
there in tens of iterations, and their curvature also says how much weight decay the data support.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from .jacobian import Jacobian, flatten, unflatten
from .squares import Evaluated

# From predictions to the total loss, and its slope and Gauss-Newton curvature at each of them.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]

_COSTLY_CURVATURE = 3e9  # rows times parameters squared: past it, gradients are far cheaper
_COASTING_STEPS, _COASTING_WORTH = 8, 3  # and the plain iterations that so many stand in for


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

    def gradient_at(point: _Point) -> np.ndarray:
        return point.jacobian().pulled_back(point.slope) + decay * point.flat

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
                step = _solve(factor, gradient)
                trial = assess(point.flat - step)
                if trial.objective < point.objective:
                    break
            damping *= 5
        else:
            break
        promised = 0.5 * step @ (gradient + damping * scale * step)
        kept = (point.objective - trial.objective) / promised
        damping = max(damping * (0.2 if kept > 0.6 else 0.7 if kept > 0.25 else 1.5), 1e-7)
        point = _coast(trial, step, gradient, factor, assess, gradient_at) if coasting else trial
        history.append(point.objective)
        if point.loss < good_enough or history[-1 - patience] < 1.02 * point.objective:
            break
    determined = _determined(gram, decay + 1e-6 * scale)
    return Fit(unflatten(parameters, point.flat), point.loss, determined)


def _coast(
    point: _Point,
    step: np.ndarray,
    gradient: np.ndarray,
    factor: np.ndarray,
    assess: Callable[[np.ndarray], _Point],
    gradient_at: Callable[[_Point], np.ndarray],
) -> _Point:
    """Go on by L-BFGS, which starts from the curvature in `factor` and needs only gradients.

    `step` was subtracted to reach `point`, from where the gradient was `gradient`.
    """
    pairs: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(_COASTING_STEPS):
        before, gradient = gradient, gradient_at(point)
        if step @ (before - gradient) > 0:
            pairs.append((step, before - gradient))
        step = _secant_step(gradient, pairs, factor)
        for _ in range(3):
            if (trial := assess(point.flat - step)).objective < point.objective:
                break
            step = 0.3 * step
        else:
            break
        point = trial
    return point


def _secant_step(
    gradient: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]], factor: np.ndarray
) -> np.ndarray:
    """The two-loop recursion, over pairs of a move and the change of gradient that it made."""
    shares = []
    for move, change in reversed(pairs):
        shares.append(move @ gradient / (move @ change))
        gradient = gradient - shares[-1] * change
    step = _solve(factor, gradient)
    if pairs:
        move, change = pairs[-1]
        step *= move @ change / (change @ _solve(factor, change))
    for (move, change), share in zip(pairs, reversed(shares), strict=True):
        step += move * (share - change @ step / (move @ change))
    return step


def _cholesky(gram: np.ndarray, ridge: np.ndarray) -> np.ndarray | None:
    matrix = gram.copy(order="F")
    matrix[np.diag_indices_from(matrix)] += ridge
    factor, failed = linalg.lapack.spotrf(matrix, overwrite_a=True)
    return None if failed else factor


def _solve(factor: np.ndarray, vector: np.ndarray) -> np.ndarray:
    half = linalg.blas.strsv(factor, vector.astype(np.float32), trans=1)
    return linalg.blas.strsv(factor, half).astype(float)


def _determined(gram: np.ndarray, ridge: np.ndarray) -> float:
    factor = _cholesky(gram, ridge)
    if factor is None:
        return len(gram)
    inverse = linalg.lapack.strtri(factor, overwrite_c=True)[0]
    return float(len(gram) - ridge @ np.einsum("ij,ij->i", inverse, inverse))
