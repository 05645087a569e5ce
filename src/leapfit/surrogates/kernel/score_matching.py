"""Score matching for a log-density that is linear in its coefficients, with cross-validation.

The objective, the sum over rows of `laplacian(f) + |grad f|^2 / 2`, is then a quadratic.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist

from ...core.errors import TrainingError

FOLDS = 5
_BLOCK = 2_000  # rows held against the whole basis at once
_MOST_ROWS = 4_000  # that cross-validation looks at
_BANDWIDTHS = 2.5 ** np.arange(-5, 3)  # in units of the mean squared distance between rows
_REGULARISERS = 10.0 ** np.arange(-7, 2)  # in units of the mean diagonal of C


class Sums(NamedTuple):
    """The objective is `theta @ C @ theta / 2 - b @ theta`. Each row adds a term to both."""

    b: np.ndarray
    C: np.ndarray

    def plus(self, other: Sums) -> Sums:
        return Sums(self.b + other.b, self.C + other.C)

    def restricted(self, kept: np.ndarray) -> Sums:
        return Sums(self.b[kept], self.C[np.ix_(kept, kept)])

    def loss(self, theta: np.ndarray) -> float:
        return float(theta @ self.C @ theta / 2 - self.b @ theta)

    def solve(self, penalty: np.ndarray) -> np.ndarray:
        """The minimum of the objective plus `theta @ penalty @ theta / 2`."""
        try:
            factor = scipy.linalg.cho_factor(self.C + penalty, check_finite=False)
        except np.linalg.LinAlgError:  # rounding has outweighed a tiny penalty
            return np.linalg.lstsq(self.C + penalty, self.b)[0]
        return scipy.linalg.cho_solve(factor, self.b, check_finite=False)


Terms = Callable[[np.ndarray, np.ndarray], Sums]  # of rows and their weights


class Basis(NamedTuple):
    """A set of functions, as the solver sees it."""

    terms: Terms
    penalty: np.ndarray  # for a regulariser of 1
    origins: np.ndarray  # the row that each function is centred on, or -1

    def sums(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Sums:
        weights = np.ones(len(rows)) if weights is None else weights
        total = Sums(np.zeros(len(self.penalty)), np.zeros_like(self.penalty))
        for first in range(0, len(rows), _BLOCK):
            block = slice(first, first + _BLOCK)
            total = total.plus(self.terms(rows[block], weights[block]))
        return total


class Smoothing(NamedTuple):
    bandwidth: float
    regulariser: float


def cross_validate(
    basis_at: Callable[[float], Basis],
    rows: np.ndarray,
    weights: np.ndarray | None = None,
    bandwidth: float | None = None,
    regulariser: float | None = None,
) -> Smoothing:
    """Choose whichever of the two is None, by the objective on held-out rows.

    Folds are runs of consecutive rows, so that a chain's repeats are held out together. Shuffle
    independent rows that come sorted.
    """
    if bandwidth is not None and regulariser is not None:
        return Smoothing(bandwidth, regulariser)
    spread = 2 * rows.var(0).sum()
    if len(rows) < 2 * FOLDS or not spread > 0:
        raise TrainingError(
            f"Cross-validation needs {2 * FOLDS} rows or more, not all equal. "
            "Give more rows, or set both the bandwidth and the regulariser."
        )
    weights = np.ones(len(rows)) if weights is None else weights
    fold_of = np.arange(len(rows)) * FOLDS // len(rows)
    used = np.arange(0, len(rows), -(-len(rows) // _MOST_ROWS))
    folds = [used[fold_of[used] == fold] for fold in range(FOLDS)]
    scores: dict[Smoothing, float] = {}
    # A kernel that reaches no other row could only win by chance, on a chain's near-repeats.
    gaps = cdist(rows[folds[0]], rows[folds[-1]], "sqeuclidean").min(1)
    widths = spread * _BANDWIDTHS
    widths = widths[widths >= min(np.median(gaps), spread)]
    for width in widths if bandwidth is None else [bandwidth]:
        basis = basis_at(width)
        parts = [basis.sums(rows[fold], weights[fold]) for fold in folds]
        unit = sum(np.trace(part.C) for part in parts) / np.trace(basis.penalty) or 1.0
        strengths = list(unit * _REGULARISERS) if regulariser is None else [regulariser]
        # A function centred on a held-out row would flatter narrow kernels.
        home = np.where(basis.origins < 0, -1, fold_of[basis.origins])
        losses = np.array(
            [
                _held_out(parts, fold, np.flatnonzero(home != fold), basis.penalty, strengths)
                for fold in range(FOLDS)
            ]
        )
        # Rough fits have very noisy losses, so the two luckiest folds don't count.
        cautious = np.sort(losses, axis=0)[2:].mean(0)
        for strength, score in zip(strengths, np.nan_to_num(cautious, nan=np.inf), strict=True):
            scores[Smoothing(float(width), float(strength))] = score
    return min(scores, key=scores.__getitem__)


def _held_out(
    parts: list[Sums], fold: int, kept: np.ndarray, penalty: np.ndarray, strengths: Sequence[float]
) -> list[float]:
    others = parts[:fold] + parts[fold + 1 :]
    train = reduce(Sums.plus, others).restricted(kept)
    test, penalty = parts[fold].restricted(kept), penalty[np.ix_(kept, kept)]
    return [test.loss(train.solve(strength * penalty)) for strength in strengths]
