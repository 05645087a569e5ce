"""A prior as a run uses it: from the method's coordinates to the user's vector and its density."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.free import FreeCoordinates
from .gaussian import Gaussian


class Term(NamedTuple):
    """A factor of the prior. `log_density` takes rows of these columns of the user's vector."""

    columns: list[int]
    log_density: Callable[[np.ndarray], np.ndarray]


def log_density_of(prior: Any) -> Callable[[np.ndarray], np.ndarray]:
    """Of a univariate prior, within its support.

    A walk on a surrogate asks for it thousands of times, and SciPy's checks of its arguments would
    take most of the run. So the commonest families are written out.
    """
    family, (low, high) = getattr(prior, "dist", prior), prior.support()
    is_frozen = family is not prior and type(family).__module__.startswith("scipy.stats")
    name = family.name if is_frozen else None
    if name == "uniform":
        return lambda x: np.full(np.shape(x), -math.log(high - low))
    if name == "norm":
        mean, sd = prior.mean(), prior.std()
        return lambda x: -(((x - mean) / sd) ** 2) / 2 - math.log(sd * math.sqrt(2 * math.pi))
    if name in ("loguniform", "reciprocal") and len(prior.args) + len(prior.kwds) == 2:
        return lambda x: -np.log(x * (math.log(high) - math.log(low)))
    return prior.logpdf


class Located(NamedTuple):
    """An entry for each row. Where the prior is zero, the point may be NaN."""

    points: np.ndarray  # the user's
    log_jacobian: np.ndarray
    log_prior: np.ndarray  # in the method's coordinates, and so with the Jacobian


class Prior:
    field: tuple[Gaussian, ...] = ()  # some of the terms again, with the method's columns

    def __init__(
        self,
        coordinates: FreeCoordinates,
        terms: Sequence[Term] = (),
        quantiles: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        """`quantiles` takes rows of shares to rows of the user's vector. A cube needs none."""
        self.coordinates, self._terms, self._quantiles = coordinates, terms, quantiles

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """In the method's coordinates, with NaN for a parameter whose prior is improper."""
        shares = rng.random((count, self.coordinates.posed.dim))
        return self.coordinates.inward(self._quantiles(shares) if self._quantiles else shares)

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
