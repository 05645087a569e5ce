"""How many moves a walker needs to forget where it was."""

from __future__ import annotations

import math

import numpy as np

from ..geometry.modes import Whitening

_TAIL = 0.05


def moves_to_forget(trail: np.ndarray, mode: Whitening, spacing: int, correlation: float) -> int:
    """From a trail of shape (times, walkers, quantities), taken every `spacing` moves."""
    gaps = trail - mode.centre  # an angle that keeps winding has forgotten all the same
    gaps[..., mode.angles] -= mode.periods * np.round(gaps[..., mode.angles] / mode.periods)
    # Ranks keep one far walker from deciding. Walkers that stay in a tail cost most ESS.
    flat = gaps.reshape(-1, trail.shape[-1])
    ranks = (flat.argsort(0).argsort(0) + 0.5) / len(flat)
    features = np.hstack([ranks, ranks < _TAIL, ranks > 1 - _TAIL])
    features = ((features - features.mean(0)) / features.std(0)).reshape(*trail.shape[:2], -1)
    # A few slow walkers show only at long lags, where the quick ones have forgotten.
    needed = []
    for lag in range(1, len(trail) - 1):
        correlations = np.sort(np.mean(features[lag:] * features[:-lag], axis=(0, 1)))
        worst = np.clip(correlations[-2:].mean(), 0.02, 0.97)
        needed.append(lag * spacing * math.log(correlation) / math.log(worst))
        if worst < 0.25:
            break
    return math.ceil(needed[-1])
