"""Levenberg-Marquardt for small networks.

A surrogate must be right to a tenth of a nat from a few hundred values. Gauss-Newton steps get
there in tens of iterations, and their curvature also says how much weight decay the data support.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg

from ..energy.compiled import quick_jit

Model = Callable[[Any, Any, Any], Any]  # (parameters, fixed arrays, one row) -> a scalar
# From predictions to the total loss, and its slope and Gauss-Newton curvature at each of them.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]

_CHUNK = 256  # rows are padded to this, so that growing data never compile again
_COSTLY_CURVATURE = 3e9  # rows times parameters squared: past it, coasting repays its compilation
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


def flatten(parameters: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(parameters)])


def in_chunks(function: Callable[[np.ndarray], Any], rows: np.ndarray) -> np.ndarray:
    """Apply a compiled function of a fixed number of rows to any number of them."""
    padded = np.pad(rows, [(0, -len(rows) % _CHUNK), (0, 0)], mode="edge")
    parts = [function(chunk) for chunk in padded.reshape(-1, _CHUNK, rows.shape[1])]
    return np.concatenate(parts)[: len(rows)]


def predict(model: Model, parameters: Any, fixed: Any, rows: np.ndarray) -> np.ndarray:
    return in_chunks(partial(_predict, model, *jax.device_put((parameters, fixed))), rows)


def minimise(
    model: Model,
    parameters: Any,
    fixed: Any,
    rows: np.ndarray,
    loss: Loss,
    decay: np.ndarray,
    iterations: int,
    good_enough: float = 0.0,
) -> Fit:
    """Minimise `loss + decay @ flatten(parameters)**2 / 2`."""

    def assess(flat: np.ndarray) -> _Point:
        total, slope, curvature = loss(predict(model, _unflatten(parameters, flat), fixed, rows))
        return _Point(flat, total + 0.5 * decay @ flat**2, total, slope, curvature)

    def gradient_at(point: _Point) -> np.ndarray:
        pull = _gradient(model, _unflatten(parameters, point.flat), fixed, rows, point.slope)
        return pull + decay * point.flat

    point, damping = assess(flatten(parameters)), 1e-3
    coasting = len(rows) * len(decay) ** 2 > _COSTLY_CURVATURE
    worth = _COASTING_WORTH if coasting else 1
    history = [np.inf] * (patience := math.ceil(4 / worth))
    for _ in range(max(iterations // worth, 1)):
        gram, gradient = _normal_equations(
            model, _unflatten(parameters, point.flat), fixed, rows, point.slope, point.curvature
        )
        gradient += decay * point.flat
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
    return Fit(_unflatten(parameters, point.flat), point.loss, determined)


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


def _gradient(
    model: Model, parameters: Any, fixed: Any, rows: np.ndarray, slope: np.ndarray
) -> np.ndarray:
    single = jax.device_put(jax.tree.map(np.float32, (parameters, fixed)))
    pulls = [_pull(model, *single, chunk) for chunk in _padded_chunks(rows, slope)]
    return np.sum(pulls, axis=0, dtype=float)


def _normal_equations(
    model: Model,
    parameters: Any,
    fixed: Any,
    rows: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """In float32: it only sets the direction of a step, which is then judged in float64."""
    single = jax.device_put(jax.tree.map(np.float32, (parameters, fixed)))
    root = np.sqrt(curvature)
    chunks = _padded_chunks(rows, root)
    pulls = _padded_chunks(np.where(root > 0, slope / root, 0))[..., 0]
    size = flatten(parameters).size
    gram, gradient = np.zeros((size, size), np.float32, order="F"), np.zeros(size)
    # A chunk at a time stays in the cache, where the whole Jacobian would not.
    for chunk, pull in zip(chunks, pulls, strict=True):
        jacobian = np.asarray(_jacobian(model, *single, chunk))
        gram = linalg.blas.ssyrk(1.0, jacobian.T, 1.0, gram, overwrite_c=True)
        gradient += linalg.blas.sgemv(1.0, jacobian.T, pull)
    return gram, gradient


def _padded_chunks(*columns: np.ndarray) -> np.ndarray:
    """(chunks, rows, columns) in float32. The rows of zeros at the end have no weight."""
    table = np.column_stack(columns).astype(np.float32)
    return np.pad(table, [(0, -len(table) % _CHUNK), (0, 0)]).reshape(-1, _CHUNK, table.shape[1])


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


def _unflatten(like: Any, flat: np.ndarray) -> Any:
    leaves, structure = jax.tree.flatten(like)
    parts = np.split(flat, np.cumsum([np.size(leaf) for leaf in leaves])[:-1])
    shaped = [part.reshape(np.shape(leaf)) for part, leaf in zip(parts, leaves, strict=True)]
    return jax.tree.unflatten(structure, shaped)


@quick_jit(static_argnums=0)
def _predict(model: Model, parameters: Any, fixed: Any, rows: Any) -> Any:
    return jax.vmap(model, (None, None, 0))(parameters, fixed, rows)


@quick_jit(static_argnums=0)
def _jacobian(model: Model, parameters: Any, fixed: Any, weighted_rows: Any) -> Any:
    def one(row: Any) -> Any:
        slopes = jax.grad(lambda p: row[-1] * model(p, fixed, row[:-1]))(parameters)
        flat = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(slopes)])
        return jnp.where(jnp.isfinite(flat), flat, 0)

    return jax.vmap(one)(weighted_rows)


@quick_jit(static_argnums=0)
def _pull(model: Model, parameters: Any, fixed: Any, weighted_rows: Any) -> Any:
    def total(parameters: Any) -> Any:
        predicted = jax.vmap(model, (None, None, 0))(parameters, fixed, weighted_rows[:, :-1])
        return weighted_rows[:, -1] @ predicted

    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(jax.grad(total)(parameters))])
