"""The scatter of the whitened summaries about their mean, which the parameters may reshape.

A network of the parameters gives a *shape*: a shift and a log-scale for each summary, and the
entries below the diagonal of a triangular matrix that removes their correlations. The shape zero
leaves them as they are. What remains is Gaussian, with a variance that is itself random.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats

from .networks import Ensemble, Layers, forward, train

_LADDER = 2.0 ** np.arange(-10, 13)  # of variances, over the usual one
_EM_STEPS = 200
_FARTHEST = 4.0  # a misfit, in units of the widest variance


class Tails(NamedTuple):
    """A mixture of Gaussians with one centre. Unlike a Student-t, it ends where the rows do."""

    variances: Any
    log_heights: Any  # of each component at the centre, with its share

    @classmethod
    def fit(cls, misfits: np.ndarray, count: int, weights: np.ndarray) -> Tails:
        """By EM, from sums of `count` squares. Each wider component keeps a fraction of a row."""
        variances = _LADDER * usual_variance(misfits, count, weights)
        heights = -count / 2 * np.log(2 * math.pi * variances)
        fits = special.softmax(heights - misfits[:, None] / (2 * variances), axis=1)
        kept, shares = 0.1 * (_LADDER >= 1) / _LADDER**2 + 1e-30, np.ones(len(_LADDER))
        for _ in range(_EM_STEPS):
            shares = shares * (weights / (fits @ shares) @ fits) + kept
        return cls(variances, np.log(shares / shares.sum()) + heights)

    def log_parts(self, misfits: Any, xp: Any = np) -> Any:
        """Far beyond the widest, a power law takes over: such data must not pull to any length."""
        reach = _FARTHEST * self.variances[-1]
        return self.log_heights - reach * xp.log1p(misfits[..., None] / reach) / (
            2 * self.variances
        )

    def __call__(self, misfits: Any, xp: Any = np) -> Any:
        """The log-density."""
        return (special if xp is np else jax.nn).logsumexp(self.log_parts(misfits, xp), axis=-1)


def usual_variance(misfits: np.ndarray, count: int, weights: np.ndarray) -> float:
    median = np.quantile(misfits, 0.5, weights=weights, method="inverted_cdf")
    return float(median / stats.chi2.median(count))


def shape_size(count: int) -> int:
    return 2 * count + count * (count - 1) // 2


def unpack(shape: Any, count: int, xp: Any = np) -> tuple[Any, Any, Any]:
    """The shift, the matrix that standardises what is left, and the log of its determinant."""
    shift, logs = shape[..., :count] / 4, 8 * xp.tanh(shape[..., count : 2 * count] / 8)
    places = np.zeros((count, count), int)
    places[np.tril_indices(count, -1)] = np.arange(2 * count, shape_size(count))
    # Small steps in the many correlations would otherwise swamp those in the few scales.
    ties = shape[..., places] * np.float32(np.tri(count, k=-1) / math.sqrt(count))
    matrix = xp.exp(-logs)[..., None] * (ties + np.eye(count, dtype=np.float32))
    return shift, matrix, -logs.sum(-1)


def fit_shapes(
    inputs: np.ndarray, gaps: np.ndarray, blur: np.ndarray, weights: np.ndarray, steps: int,
    rng: np.random.Generator,
) -> Ensemble | None:  # fmt: skip
    """None if held-out simulations are predicted no better than by one shape for all."""
    count = gaps.shape[1]
    misfits = np.sum(gaps**2 + blur, axis=1)
    # The network trains on a Student-t, whose tails can shorten as it explains them.
    freedom = max(
        2.0 ** np.arange(7), key=lambda each: weights @ _log_student(misfits, count, each)
    )
    table, reach = ((inputs, gaps, blur), freedom), np.ones(inputs.shape[1])
    return train(_surprise, table, weights, reach, shape_size(count) + 1, steps, rng)


def _log_student(misfits: Any, count: int, freedom: Any, xp: Any = np) -> Any:
    gammaln = special.gammaln if xp is np else jax.scipy.special.gammaln
    height = gammaln((freedom + count) / 2) - gammaln(freedom / 2) - count / 2 * xp.log(freedom)
    return height - (freedom + count) / 2 * xp.log1p(misfits / freedom)


def _surprise(layers: Layers, table: Any, rows: jax.Array, key: jax.Array) -> jax.Array:
    (inputs, gaps, blur), freedom = table
    count, last_bias = gaps.shape[1], layers[-1][1][0, -1]
    shift, matrix, log_volume = unpack(forward(layers, inputs[rows], jnp), count, jnp)
    squares = (matrix * (gaps[rows] - shift)[:, None]).sum(-1) ** 2
    misfits = (squares + (matrix**2 * blur[rows][:, None]).sum(-1)).sum(-1)
    freedom *= jnp.exp(3 * jnp.tanh(last_bias))
    return -jnp.mean(_log_student(misfits, count, freedom, jnp) + log_volume)
