"""Gaussian-process regression of an energy, as a quadratic whose coefficients vary slowly.

That form holds a sum of squares over an unknown noise level, and a bent valley, with few calls.
Its scales, and which parameters enter by a logarithm, are those that make the calls most probable.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

from ...core.settings import SETTINGS
from ...core.space import Space

# The logs of: the variances of the fixed quadratic and of the varying one, the noise in the bulk
# and its growth outside, and the squared rates of variation in all directions and each parameter.
FIXED, VARYING, NOISE, NEGLECT, RATE, RATES = range(6)
_PRIOR_MEANS, _PRIOR_SDS = np.array([0, 0, -9, -8, -4, -4.0]), np.array([3, 3, 3, 3, 2, 2.0])
_LEVEL, _JITTER = 100.0, 1e-11
_HOPELESS, _DEEPEST = 1e3, -50.0  # nats: the range of energies that it learns, and may promise


def can_regress(space: Space, noise: float) -> bool:
    smooth = noise <= SETTINGS.harmless_noise and not space.periodic.any()
    return smooth and space.dim <= SETTINGS.most_process_parameters


def bulk_energy(dim: int) -> float:
    """Three standard deviations above the mean energy of a Gaussian."""
    return dim / 2 + 3 * math.sqrt(dim / 2)


class Axes(NamedTuple):
    """From the user's units to those of the kernel, in which the posterior is about standard."""

    origins: np.ndarray  # a parameter enters by the log of its distance from here, unless NaN
    centre: np.ndarray
    scale: np.ndarray
    inverse: np.ndarray

    @classmethod
    def fit(cls, typical: np.ndarray, origins: np.ndarray) -> Axes:
        rows = _warped(typical, origins)
        centre, scale = rows.mean(0), rows.std(0) + 1e-300
        _, spreads, axes = np.linalg.svd((rows - centre) / scale, full_matrices=False)
        return cls(origins, centre, scale, axes.T * np.sqrt(len(rows)) / np.maximum(spreads, 1e-8))

    def __call__(self, x: np.ndarray) -> Inputs:
        scaled = (_warped(x, self.origins) - self.centre) / self.scale
        return Inputs(scaled, scaled @ self.inverse)

    def stepped(self, x: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows moved by `steps` of the scaled inputs, and the log of how that stretches volumes."""
        steps, plain = steps * self.scale, np.isnan(self.origins)
        scaled = self.origins + (x - self.origins) * np.exp(np.where(plain, 0, steps))
        return np.where(plain, x + steps, scaled), steps @ ~plain


class Inputs(NamedTuple):
    scaled: np.ndarray
    whitened: np.ndarray

    @property
    def squares(self) -> np.ndarray:
        return np.sum(self.whitened**2, axis=1)


@dataclass(frozen=True, eq=False)
class Regression:
    axes: Axes
    logs: np.ndarray
    centres: Inputs
    remoteness: np.ndarray
    energies: np.ndarray

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        energies: np.ndarray,
        typical: np.ndarray,
        space: Space,
        earlier: Regression | None,
    ) -> Regression:
        """The least of the `energies` is zero. The points `typical` show where it must be right."""
        none, bulk = np.full(space.dim, np.nan), bulk_energy(space.dim)
        distances = Axes.fit(typical, earlier.axes.origins if earlier else none)(x).squares / 2
        # A hopeless call matters only among the typical ones, and not by how hopeless it is.
        near = (distances < 2 * bulk) | (np.maximum(distances, energies) < _HOPELESS)
        remoteness = np.clip(np.maximum(energies, distances) - bulk, 0, _HOPELESS)
        rows = np.union1d(np.flatnonzero(near & np.isfinite(energies)), np.nanargmin(energies))
        rows = rows[np.argsort(remoteness[rows], kind="stable")[: SETTINGS.most_process_calls]]
        x, energies, remoteness = x[rows], np.minimum(energies[rows], _HOPELESS), remoteness[rows]

        def under(origins: np.ndarray, logs: np.ndarray) -> Regression:
            return cls(axes := Axes.fit(typical, origins), logs, axes(x), remoteness, energies)

        means = _prior(space.dim)[0]
        zero = np.where((space.low >= 0) | (space.high <= 0), 0.0, np.nan)
        starts = [(none, means), (zero, means)]
        if earlier:
            starts.append((earlier.axes.origins, earlier.logs))
        best = min((under(*start)._tuned(15) for start in starts), key=_misfit)
        for j, origins in enumerate(np.column_stack([none, zero, space.low, space.high])):
            trials = [
                under(np.where(np.arange(space.dim) == j, origin, best.axes.origins), best.logs)
                for origin in np.unique(origins[~np.isinf(origins)])
            ]
            best = min(best, *trials, key=_misfit)
        return best._tuned(30)

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The energy at each row, and its variance."""
        inputs = self.axes(x)
        half = self._kernel(inputs, self.centres) @ self._whitener
        growth = (1 + inputs.squares / x.shape[1]) ** 2
        prior = _LEVEL + np.exp(self.logs[[FIXED, VARYING]]).sum() * growth
        variance = np.maximum(prior - np.sum(half**2, axis=1), _JITTER * prior)
        return inputs.squares / 2 + half @ self._innovations, variance

    def cautious(self, x: np.ndarray) -> np.ndarray:
        """Raised by up to a standard deviation, so that the density ends where knowledge does."""
        mean, variance = self.predict(x)
        energy = np.maximum(mean, _DEEPEST) + variance / (1 + np.sqrt(variance))
        return np.where(np.isnan(energy), np.inf, energy)

    def covariance(self, x: np.ndarray) -> np.ndarray:
        inputs = self.axes(x)
        half = self._kernel(inputs, self.centres) @ self._whitener
        return self._kernel(inputs, inputs) - half @ half.T

    @property
    def noise(self) -> float:
        """The variance that it cannot explain."""
        return math.exp(self.logs[NOISE])

    @cached_property
    def misfit(self) -> float:
        """Minus the log of the hyperparameters' posterior density."""
        means, sds = _prior(len(self.axes.centre))
        squares = np.sum(self._innovations**2) + np.sum(((self.logs - means) / sds) ** 2)
        return float(np.nan_to_num(squares / 2 - np.log(np.diag(self._whitener)).sum(), nan=np.inf))

    def _tuned(self, iterations: int) -> Regression:
        def at(logs: np.ndarray) -> Regression:
            return Regression(self.axes, logs, self.centres, self.remoteness, self.energies)

        means, sds = _prior(len(self.axes.centre))
        found = optimize.minimize(
            lambda logs: (min((fit := at(logs)).misfit, 1e30), fit._gradient()),
            self.logs, jac=True, method="L-BFGS-B", options={"maxiter": iterations},
            bounds=np.column_stack([means - 5 * sds, means + 5 * sds]),
        )  # fmt: skip
        return at(found.x)

    def _gradient(self) -> np.ndarray:
        """Of the misfit."""
        (means, sds), scales = _prior(len(self.axes.centre)), np.exp(self.logs)
        coefficients = self._whitener @ self._innovations
        slopes = (self._whitener @ self._whitener.T - np.outer(coefficients, coefficients)) / 2
        quadratic, nearness = self._parts
        varying = scales[VARYING] * slopes * quadratic * nearness

        def spread(columns: np.ndarray) -> np.ndarray:
            return np.sum(columns * (varying @ columns), 0) - varying.sum(1) @ columns**2

        gradient = np.r_[
            np.sum(slopes * quadratic), np.sum(varying) / scales[VARYING], np.trace(slopes),
            np.diag(slopes) @ self.remoteness**3, spread(self.centres.whitened).sum(),
            spread(self.centres.scaled),
        ]  # fmt: skip
        return np.nan_to_num(scales * gradient + (self.logs - means) / sds**2)

    def _kernel(self, a: Inputs, b: Inputs) -> np.ndarray:
        return self._joined(*self._factors(a, b))

    def _factors(self, a: Inputs, b: Inputs) -> tuple[np.ndarray, np.ndarray]:
        rates = np.exp(self.logs[RATE:] / 2)
        left, right = (np.hstack([p.whitened * rates[0], p.scaled * rates[1:]]) for p in (a, b))
        quadratic = (1 + a.whitened @ b.whitened.T / len(self.axes.centre)) ** 2
        return quadratic, np.exp(-np.minimum(cdist(left, right, "sqeuclidean") / 2, 100))

    def _joined(self, quadratic: np.ndarray, nearness: np.ndarray) -> np.ndarray:
        fixed, varying = np.exp(self.logs[[FIXED, VARYING]])
        return _LEVEL + quadratic * (fixed + varying * nearness)

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        return self._factors(self.centres, self.centres)

    @cached_property
    def _whitener(self) -> np.ndarray:
        """The inverse of the upper Cholesky factor."""
        gram = self._joined(*self._parts)
        noise = self.noise + np.exp(self.logs[NEGLECT]) * self.remoteness**3
        gram[np.diag_indices(len(gram))] += noise + _JITTER * np.diag(gram)
        factor, failed = linalg.lapack.dpotrf(gram)
        return factor * np.nan if failed else linalg.lapack.dtrtri(factor)[0]

    @cached_property
    def _innovations(self) -> np.ndarray:
        return (self.energies - self.centres.squares / 2) @ self._whitener


def _misfit(regression: Regression) -> float:
    return regression.misfit


def _prior(dim: int) -> tuple[np.ndarray, np.ndarray]:
    kinds = np.minimum(np.arange(RATES + dim), RATES)
    return _PRIOR_MEANS[kinds], _PRIOR_SDS[kinds]


def _warped(x: np.ndarray, origins: np.ndarray) -> np.ndarray:
    return np.log(np.abs(x - origins) + 1e-300, out=x.astype(float), where=~np.isnan(origins))
