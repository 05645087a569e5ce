"""Straightening noise that lies along a curve, as a chance delay does in a series of counts.

Polynomials in the two main directions of the noise are taken from the other directions. That
changes only the summaries, by a map of unit Jacobian, so it can bias no likelihood.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .mean import noise_whitening, principal_directions

_POWERS = np.array([(i, j) for i in range(4) for j in range(4) if 2 <= i + j <= 3])
_REACH = 4.0  # standard deviations, at which the polynomials level off
_LEAST_GAIN = 0.1  # nats for each held-out simulation


class Curvature(NamedTuple):
    axes: np.ndarray  # from the summaries to the two directions, each of unit spread
    coefficients: np.ndarray  # (terms, summaries)

    @classmethod
    def fit(
        cls, values: np.ndarray, blur: np.ndarray, weights: np.ndarray,
        residuals: Callable[[np.ndarray], np.ndarray],
    ) -> Curvature | None:  # fmt: skip
        """None unless each half of the rows gains by the coefficients of the other half."""
        if values.shape[1] <= 2:
            return None
        gaps, shares = residuals(values), weights / weights.sum()
        axes = principal_directions(gaps, weights)[:, :2]
        axes = axes / np.sqrt(shares @ (values @ axes) ** 2 + 1e-300)
        terms = residuals(_terms(values @ axes))
        design, roots = np.c_[gaps @ axes, terms], np.sqrt(shares)[:, None]

        def regress(rows: slice) -> np.ndarray:
            return np.linalg.lstsq((roots * design)[rows], (roots * gaps)[rows])[0][2:]

        left = gaps.copy()
        for half in 0, 1:
            left[half::2] -= terms[half::2] @ regress(slice(1 - half, None, 2))
        before, after = (noise_whitening(each, blur, weights) for each in (gaps, left))
        gain = np.log(np.diag(after) / np.diag(before)).sum()
        return cls(axes, regress(slice(None))) if gain > _LEAST_GAIN else None

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values - _terms(values @ self.axes) @ self.coefficients


def _terms(places: np.ndarray) -> np.ndarray:
    return np.prod((_REACH * np.tanh(places / _REACH))[:, None] ** _POWERS, axis=2)
