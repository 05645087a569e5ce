"""A covariance of the data, factorised once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import linalg

from ..core.axes import Axes, axes_of, in_order
from ..core.errors import InputError
from ._data import Data, Part, as_floats

_ASYMMETRY = 1e-5  # in a correlation: as much as rounding in a text file leaves


class Covariance:
    """One matrix over all the data, flattened in order, or a dict with one for each key."""

    def __init__(self, cov: Any, data: Data) -> None:
        if isinstance(cov, Mapping) and data.is_dict:
            blocks = [([part], each) for part, each in data.for_each_part(cov, "cov")]
        else:
            blocks = [(list(data.parts.values()), cov)]
        self._whitenings: list[tuple[slice, np.ndarray]] = []
        self.log_determinant, start = 0.0, 0
        for parts, matrix in blocks:
            factor = _cholesky(matrix, parts, "cov" + (parts[0].suffix if len(blocks) > 1 else ""))
            inverse = linalg.solve_triangular(factor, np.eye(len(factor)), lower=True)
            self._whitenings.append((slice(start, start + len(factor)), inverse))
            self.log_determinant += 2 * float(np.log(factor.diagonal()).sum())
            start += len(factor)

    def squared_distance(self, residuals: np.ndarray) -> float:
        total = 0.0
        for block, whitening in self._whitenings:
            white = whitening.dot(residuals[block])
            total += white.dot(white)
        return total


def _cholesky(cov: Any, parts: list[Part], name: str) -> np.ndarray:
    """Of the rows and columns that have a datum, which are the covariance of their marginal."""
    present = np.concatenate([~np.isnan(part.values).ravel() for part in parts])
    matrix, size = as_floats(cov, name), len(present)
    if matrix.shape != (size, size):
        raise InputError(
            f"{name} has the shape {matrix.shape}, and there are {size} data, counting NaN. Give "
            f"a matrix of the shape {(size, size)}, or give independent errors as sd."
        )
    if len(parts) == 1 and (rows := parts[0].axes) and len(rows.labels) == 1:
        matrix = in_order(matrix, axes_of(cov), Axes(rows.labels * 2), name)
    matrix = matrix[np.ix_(present, present)]
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} is not finite where there are data. Make those data NaN too.")
    sd = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > _ASYMMETRY * np.outer(sd, sd)).any():
        raise InputError(f"{name} is not symmetric. Give the whole covariance, not a triangle.")
    try:
        return np.linalg.cholesky((matrix + matrix.T) / 2)
    except np.linalg.LinAlgError:
        raise InputError(
            f"{name} is not positive definite. Drop data that repeat others, or add the variance "
            "of independent noise to its diagonal."
        ) from None
