"""KMC lite: score matching with kernels centred on a subsample of the rows."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from .energies import LiteEnergy
from .score_matching import Basis, Smoothing, Sums, cross_validate

DEFAULT_CENTRES = 300


def fit_lite(
    rows: np.ndarray,
    rng: np.random.Generator,
    *,
    size: int = DEFAULT_CENTRES,
    bandwidth: float | None = None,
    regulariser: float | None = None,
    weights: np.ndarray | None = None,
    confinement: float = 0.0,
) -> tuple[LiteEnergy, Smoothing]:
    """Fit at most `size` kernels. A bandwidth or regulariser that is None is cross-validated.

    With no more than `size` rows this is the published estimator. Further rows carry no kernel,
    but still count in the objective. `weights` should average 1.
    """
    origins = np.arange(len(rows))
    if len(rows) > size:
        distinct = np.unique(rows, axis=0, return_index=True)[1]
        origins = rng.permutation(distinct)[:size]
    centres = rows[origins]
    basis_at = partial(_basis, centres, origins, confinement)
    smoothing = cross_validate(basis_at, rows, weights, bandwidth, regulariser)
    basis = basis_at(smoothing.bandwidth)
    alpha = basis.sums(rows, weights).solve(smoothing.regulariser * basis.penalty)
    energy = LiteEnergy(centres, alpha, np.array(smoothing.bandwidth), np.array(confinement))
    return energy, smoothing


def _basis(centres: np.ndarray, origins: np.ndarray, confinement: float, bandwidth: float) -> Basis:
    between, rate = cdist(centres, centres, "sqeuclidean"), 2 / bandwidth

    def terms(rows: np.ndarray, weights: np.ndarray) -> Sums:
        squares = cdist(rows, centres, "sqeuclidean")
        kernels = _kernel(squares, bandwidth)
        weighted = weights[:, None] * kernels
        outward = np.sum(rows**2, axis=1)[:, None] - rows @ centres.T
        b = np.sum(weighted * (rows.shape[1] - rate * squares - confinement * outward), axis=0)
        # 2 (x - y).(x - z) = |x - y|^2 + |x - z|^2 - |y - z|^2 saves a product for each dimension.
        half = weighted.T @ (kernels * squares)
        return Sums(rate * b, rate**2 / 2 * (half + half.T - between * (weighted.T @ kernels)))

    penalty = rate**2 * (_kernel(between, bandwidth) + np.eye(len(centres)))
    return Basis(terms, penalty, origins)


def _kernel(squares: np.ndarray, bandwidth: float) -> np.ndarray:
    # The floor keeps products out of the subnormal range, where arithmetic is very slow.
    return np.exp(-np.minimum(squares / bandwidth, 100))
