"""How many moves a walker needs to forget where it was."""

from __future__ import annotations

import math

import numpy as np

from ..core.geometry import Whitening
from ..core.settings import SETTINGS


def moves_to_forget(trail: np.ndarray, mode: Whitening, spacing: int) -> int:
    """From a trail of shape (times, walkers, quantities), taken every `spacing` moves."""
    gaps = trail - mode.centre  # an angle that keeps winding has forgotten all the same
    gaps[..., mode.angles] -= mode.periods * np.round(gaps[..., mode.angles] / mode.periods)
    # Ranks keep one far walker from deciding. Distances from the median show a slow spread.
    flat = gaps.reshape(-1, trail.shape[-1])
    ranks = flat.argsort(0).argsort(0) / len(flat) - 0.5
    features = np.hstack([ranks, np.abs(ranks)])
    features = ((features - features.mean(0)) / features.std(0)).reshape(*trail.shape[:2], -1)
    lag, worst = 1, 1.0
    for lag in range(1, max(2, len(trail) // 2 + 1)):
        correlations = np.sort(np.mean(features[lag:] * features[:-lag], axis=(0, 1)))
        if (worst := correlations[-2:].mean()) < 0.5:
            break
    rate = math.log(np.clip(worst, 0.02, 0.97)) / (lag * spacing)
    return math.ceil(math.log(SETTINGS.correlation) / rate)
