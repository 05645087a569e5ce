"""A small network's values and derivatives over many rows, a fixed chunk at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg

from ...core.compiled import quick_jit

Model = Callable[[Any, Any, Any], Any]  # (parameters, fixed arrays, one row) -> a scalar

_CHUNK = 256  # rows are padded to this, so that growing data never compile again


def flatten(parameters: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(parameters)])


def in_chunks(function: Callable[[np.ndarray], Any], rows: np.ndarray) -> np.ndarray:
    """Apply a compiled function of a fixed number of rows to any number of them."""
    padded = np.pad(rows, [(0, -len(rows) % _CHUNK), (0, 0)], mode="edge")
    parts = [function(chunk) for chunk in padded.reshape(-1, _CHUNK, rows.shape[1])]
    return np.concatenate(parts)[: len(rows)]


def predict(model: Model, parameters: Any, fixed: Any, rows: np.ndarray) -> np.ndarray:
    return in_chunks(partial(_predict, model, *jax.device_put((parameters, fixed))), rows)


def pulled_back(
    model: Model, parameters: Any, fixed: Any, rows: np.ndarray, slope: np.ndarray
) -> np.ndarray:
    """The gradient of a loss that has `slope` at each prediction."""
    single = jax.device_put(jax.tree.map(np.float32, (parameters, fixed)))
    pulls = [_pull(model, *single, chunk) for chunk in _padded_chunks(rows, slope)]
    return np.sum(pulls, axis=0, dtype=float)


def normal_equations(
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


def unflatten(like: Any, flat: np.ndarray) -> Any:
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
