"""Errors that are not independent: a full covariance, or an autoregression along each series.

Both act on `z`, the residuals over their standard deviations, and have the same three methods.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import linalg

from ..core.axes import Axes, axes_of, in_order
from ..core.errors import InputError
from ._data import Data, Part, as_floats
from ._level import Values

_ASYMMETRY = 1e-5  # in a correlation: as much as rounding in a text file leaves


class Covariance:
    """One matrix over all the data, flattened in order, or a dict with one for each key."""

    def __init__(self, cov: Any, data: Data) -> None:
        if isinstance(cov, Mapping) and data.is_dict:
            blocks = [([part], each) for part, each in data.for_each_part(cov, "cov")]
        else:
            blocks = [(list(data.parts.values()), cov)]
        self._data, self._whitenings = data, []
        self._log_determinant, start, matrices = 0.0, 0, []
        for parts, given in blocks:
            name = "cov" + (parts[0].suffix if len(blocks) > 1 else "")
            matrices.append(_matrix(given, parts, name))
            factor = _cholesky(matrices[-1], parts, name)
            inverse = linalg.solve_triangular(factor, np.eye(len(factor)), lower=True)
            self._whitenings.append((slice(start, start + len(factor)), inverse))
            self._log_determinant += float(np.log(factor.diagonal()).sum())
            start += len(factor)
        self.as_kept = dict(zip(data.parts, matrices, strict=True)) if matrices[1:] else matrices[0]

    def whiten(self, z: np.ndarray, _: Any) -> tuple[np.ndarray, float]:
        """Independent residuals, and half the log-determinant of the covariance."""
        white = [whitening.dot(z[block]) for block, whitening in self._whitenings]
        return np.concatenate(white), self._log_determinant

    def precision(self, z: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of the covariance times `z`, and the diagonal of that inverse."""
        pulls = [whitening.dot(z[block]).dot(whitening) for block, whitening in self._whitenings]
        squares = [np.einsum("ij,ij->j", each, each) for _, each in self._whitenings]
        return np.concatenate(pulls), np.concatenate(squares)

    def draw(self, rng: np.random.Generator, _: Any) -> np.ndarray:
        """A `z` for every place. It is NaN in the gaps, whose rows of the matrix are not used."""
        z = np.full(self._data.size, np.nan)
        for block, whitening in self._whitenings:
            white, places = rng.normal(size=len(whitening)), self._data.present[block]
            z[places] = linalg.solve_triangular(whitening, white, lower=True, check_finite=False)
        return z


class Autoregression:
    """AR(1) errors of unit variance, at a cost linear in their number.

    `correlation` is that of each place with the one before it. Across a gap they multiply.
    """

    def __init__(self, data: Data) -> None:
        series = list(data.series().values())
        self._order = np.concatenate([each.ravel() for each in series])
        self._follows = np.concatenate([(each != each[:, :1]).ravel() for each in series])
        self._steps = np.flatnonzero(np.isin(self._order, data.present))  # that have a datum
        self._data = np.searchsorted(data.present, self._order[self._steps])  # and which
        self._first_steps = np.r_[0, self._steps[:-1] + 1]
        self._unsort = np.argsort(self._data)

    def whiten(self, z: np.ndarray, correlation: Values) -> tuple[np.ndarray, float]:
        _, variances, innovations = self._innovations(z, correlation)
        return (innovations / np.sqrt(variances))[self._unsort], np.log(variances).sum() / 2

    def precision(self, z: np.ndarray, correlation: Values) -> tuple[np.ndarray, np.ndarray]:
        links, variances, innovations = self._innovations(z, correlation)
        pulls, diagonal = innovations / variances, 1 / variances
        pulls[:-1] -= (links * pulls)[1:]
        diagonal[:-1] += (links**2 / variances)[1:]
        return pulls[self._unsort], diagonal[self._unsort]

    def draw(self, rng: np.random.Generator, correlation: Values) -> np.ndarray:
        links, z = self._links(correlation), np.empty(len(self._order))
        bands = np.array([np.ones(len(z)), -np.roll(links, -1)])
        shocks = np.sqrt(1 - links**2) * rng.normal(size=len(z))
        z[self._order] = linalg.solve_banded((1, 0), bands, shocks, check_finite=False)
        return z

    def _links(self, correlation: Values) -> np.ndarray:
        """In the order of the series. A gap that has no correlation of its own is no step."""
        links = np.asarray(correlation)[self._order]
        return np.where(np.isnan(links), 1, links) * self._follows

    def _innovations(self, z: np.ndarray, correlation: Values) -> tuple[np.ndarray, ...]:
        """Of each datum: its link to the last, and the variance and value of what is new in it."""
        steps = self._links(correlation)[: self._steps[-1] + 1]
        links, innovations = np.multiply.reduceat(steps, self._first_steps), z[self._data]
        innovations[1:] -= links[1:] * innovations[:-1]
        return links, 1 - links**2, innovations


def _matrix(cov: Any, parts: list[Part], name: str) -> np.ndarray:
    """In the order of the data."""
    matrix, size = as_floats(cov, name), sum(part.values.size for part in parts)
    if matrix.shape != (size, size):
        raise InputError(
            f"{name} has the shape {matrix.shape}, and there are {size} data, counting NaN. Give "
            f"a matrix of the shape {(size, size)}, or give independent errors as sd."
        )
    if len(parts) == 1 and (rows := parts[0].axes) and len(rows.labels) == 1:
        matrix = in_order(matrix, axes_of(cov), Axes(rows.labels * 2), name)
    return matrix.copy()


def _cholesky(matrix: np.ndarray, parts: list[Part], name: str) -> np.ndarray:
    """Of the rows and columns that have a datum, which are the covariance of their marginal."""
    present = np.concatenate([~np.isnan(part.values).ravel() for part in parts])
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
