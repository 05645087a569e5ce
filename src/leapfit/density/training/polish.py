"""Once held-out rows have made the choices, a network takes a few gentle steps on every row."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .loop import Training, cosine

Watch = Callable[[float], float]  # shows a held-out score, and hands it back


def polishing_steps(run: Training) -> int:
    return int(run.history["step"][np.nanargmax(run.history["score"])]) // 4 + 1


def gently(done: np.ndarray) -> np.ndarray:
    return 0.3 * np.minimum(0.05 + 10 * done, 1) * cosine(done)
