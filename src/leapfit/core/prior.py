"""A prior as a run uses it: from the method's coordinates to the user's vector and its density."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .free import FreeCoordinates


class Term(NamedTuple):
    """A factor of the prior. `log_density` takes rows of these columns of the user's vector."""

    columns: list[int]
    log_density: Callable[[np.ndarray], np.ndarray]


class Located(NamedTuple):
    """An entry for each row. Where the prior is zero, the point may be NaN."""

    points: np.ndarray  # the user's
    log_jacobian: np.ndarray
    log_prior: np.ndarray  # in the method's coordinates, and so with the Jacobian


class Prior:
    def __init__(self, coordinates: FreeCoordinates, terms: Sequence[Term] = ()) -> None:
        self.coordinates, self._terms = coordinates, terms

    @np.errstate(all="ignore")
    def locate(self, z: np.ndarray, strict: bool = False) -> Located:
        """`strict` is for points that are about to be called, where a fault must not pass."""
        coordinates, z = self.coordinates, self.coordinates.space.wrap(z)
        x = np.full((len(z), coordinates.posed.dim), np.nan)
        inside = coordinates.space.contains(z)
        x[inside] = self._to_user(z[inside], strict)
        inside = coordinates.posed.contains(x)
        log_jacobian, rows = np.where(inside, coordinates.log_jacobian(z), 0.0), x[inside]
        log_prior = np.where(inside, log_jacobian, -np.inf)
        for columns, log_density in self._terms if len(rows) else ():
            log_prior[inside] += log_density(rows[:, columns])
        # A density is infinite or undefined only at the very edge of its support.
        return Located(x, log_jacobian, np.where(np.isfinite(log_prior), log_prior, -np.inf))

    def coordinates_of(self, x: np.ndarray) -> np.ndarray:
        """Of rows of the user's vector, whatever they hold for fixed parameters. NaN if none."""
        return self.coordinates.inward(x)

    def _to_user(self, z: np.ndarray, strict: bool) -> np.ndarray:
        return self.coordinates.outward(z)
