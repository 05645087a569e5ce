"""The surrogate of Kernel HMC, as it learns from whitened draws."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..surrogates.kernel.energies import FiniteEnergy, LiteEnergy
from ..surrogates.kernel.finite import RunningFit
from ..surrogates.kernel.lite import fit_lite
from ..surrogates.kernel.score_matching import Smoothing
from ..surrogates.kernel.settings import KernelLite, KernelSettings


@dataclass(frozen=True, eq=False)
class Surrogate:
    energy: LiteEnergy | FiniteEnergy
    smoothing: Smoothing | None = None  # None before the first fit
    running: RunningFit | None = None  # for the finite one

    @classmethod
    def unit_gaussian(cls, settings: KernelSettings, dim: int) -> Surrogate:
        """For the first round, which has no history. It has the shapes of a fitted one."""
        matrix, vector = np.zeros((settings.size, dim)), np.zeros(settings.size)
        if isinstance(settings, KernelLite):
            return cls(LiteEnergy(matrix, vector, np.array(1.0), np.array(1.0)))
        return cls(FiniteEnergy(matrix, vector, vector, np.array(1.0)))

    @classmethod
    def fit(
        cls,
        settings: KernelSettings,
        rows: np.ndarray,
        rng: np.random.Generator,
        smoothing: Smoothing | None = None,
    ) -> Surrogate:
        width, strength = smoothing or (settings.bandwidth, settings.regulariser)
        if isinstance(settings, KernelLite):
            energy, smoothing = fit_lite(
                rows, rng, size=settings.size, bandwidth=width, regulariser=strength
            )
            grows = settings.samples is None
            return cls(_padded(energy, settings.size) if grows else energy, smoothing)
        running = RunningFit.start(
            rows, rng, size=settings.size, bandwidth=width, regulariser=strength
        )
        return cls(running.energy(), running.smoothing, running)


def _padded(energy: LiteEnergy, size: int) -> LiteEnergy:
    """With kernels of no weight, so that a refit is not compiled again."""
    spare = size - len(energy.coefficients)
    centres = np.pad(energy.centres, ((0, spare), (0, 0)))
    coefficients = np.pad(energy.coefficients, (0, spare))
    return LiteEnergy(centres, coefficients, energy.bandwidth, energy.confinement)
