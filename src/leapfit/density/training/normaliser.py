"""Putting the parts of a fit together, and making them integrate to one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...core.errors import TrainingError
from ..energies.coordinates import Coordinates
from ..energies.fitted import FLOOR_ROWS, FittedEnergy, Floor, Tilt
from ..energies.mixture import Tractable

WANTED_ERROR = 3e-4


def normalised(
    coordinates: Coordinates,
    turn: np.ndarray,
    base: Tractable,
    tilt: Tilt | None,
    size: float,
    rng: np.random.Generator,
    most_draws: int = 500_000,
) -> tuple[FittedEnergy, float]:
    """The energy, and the standard error of its log-normaliser, by importance sampling.

    The weights are bounded, so no unseen region can hide much mass from the error.
    """
    dim = len(coordinates.order)
    floor, floor_weight = Floor(turn, np.asarray(dim)), np.asarray(max(FLOOR_ROWS / size, 1e-6))
    energy = FittedEnergy(coordinates, base, tilt, floor, floor_weight, np.zeros(()))
    if tilt is None and np.isinf([coordinates.low, coordinates.high]).all():
        return energy, 0.0
    batch, weights = min(32_768, 2 * 10**6 // dim, most_draws), np.empty(0)
    while len(weights) < min(max(2e6 / dim, 20_000), most_draws):
        weights = np.append(weights, energy.propose(rng, batch)[1])
        if not weights.mean() > 0.01:
            raise TrainingError(
                f"Only {weights.mean():.1%} of the fitted mass lies where it should. "
                "Give more rows, or fewer bounded columns."
            )
        # One more weight of zero stands for whatever no draw has found.
        error = np.append(weights, 0).std() / weights.mean() / len(weights) ** 0.5
        if error < WANTED_ERROR:
            break
    return replace(energy, log_normaliser=np.log(weights.mean(keepdims=True)).reshape(())), float(
        error
    )
