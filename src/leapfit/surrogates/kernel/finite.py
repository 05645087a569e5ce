"""KMC finite: score matching with random Fourier features, which needs only running sums."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .energies import FiniteEnergy
from .score_matching import Basis, Smoothing, Sums, cross_validate

DEFAULT_FEATURES = 300


class RunningFit(NamedTuple):
    """All that the fit keeps of its rows. Its size, and the cost of a new row, never grow."""

    frequencies: np.ndarray
    phases: np.ndarray
    confinement: float
    smoothing: Smoothing
    sums: Sums

    @classmethod
    def start(
        cls,
        rows: np.ndarray,
        rng: np.random.Generator,
        *,
        size: int = DEFAULT_FEATURES,
        bandwidth: float | None = None,
        regulariser: float | None = None,
        weights: np.ndarray | None = None,
        confinement: float = 0.0,
    ) -> RunningFit:
        """With `size` features. A bandwidth or regulariser that is None is cross-validated.

        `weights` should average 1.
        """
        normals, phases = rng.normal(size=(size, rows.shape[1])), rng.uniform(0, 2 * np.pi, size)

        def frequencies(width: float) -> np.ndarray:
            return normals * math.sqrt(2 / width)

        def basis_at(width: float) -> Basis:
            return _basis(frequencies(width), phases, confinement)

        smoothing = cross_validate(basis_at, rows, weights, bandwidth, regulariser)
        sums = basis_at(smoothing.bandwidth).sums(rows, weights)
        return cls(frequencies(smoothing.bandwidth), phases, confinement, smoothing, sums)

    def updated(self, rows: np.ndarray) -> RunningFit:
        basis = _basis(self.frequencies, self.phases, self.confinement)
        return self._replace(sums=self.sums.plus(basis.sums(rows)))

    def energy(self) -> FiniteEnergy:
        theta = self.sums.solve(self.smoothing.regulariser * np.eye(len(self.phases)))
        return FiniteEnergy(self.frequencies, self.phases, theta, np.array(self.confinement))


def fit_finite(rows: np.ndarray, *rest: Any, **settings: Any) -> tuple[FiniteEnergy, Smoothing]:
    """All at once, with the arguments of `RunningFit.start`."""
    fit = RunningFit.start(rows, *rest, **settings)
    return fit.energy(), fit.smoothing


def _basis(frequencies: np.ndarray, phases: np.ndarray, confinement: float) -> Basis:
    terms = partial(_terms, frequencies, phases, confinement)
    return Basis(terms, np.eye(len(phases)), np.full(len(phases), -1))


def _terms(
    frequencies: np.ndarray,
    phases: np.ndarray,
    confinement: float,
    rows: np.ndarray,
    weights: np.ndarray,
) -> Sums:
    height, gram = math.sqrt(2 / len(phases)), frequencies @ frequencies.T
    angles = rows @ frequencies.T
    sines, cosines = height * np.sin(angles + phases), height * np.cos(angles + phases)
    b = weights @ (cosines * np.diag(gram) - confinement * sines * angles)
    return Sums(b, gram * ((weights[:, None] * sines).T @ sines))
