"""The gradient and the Hessian of a function that costs no call, by central differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Function = Callable[[np.ndarray], np.ndarray]  # of rows; not finite where it has no value

_PASSES = 8


class Quadratic(NamedTuple):
    """`f(centre + t * steps)` is about `value + slope @ t - t @ curvature @ t / 2`."""

    value: float
    slope: np.ndarray
    curvature: np.ndarray
    steps: np.ndarray


def expand(
    function: Function, centre: np.ndarray, longest: np.ndarray, steps: np.ndarray
) -> Quadratic:
    """Each step is rescaled, up to `longest`, until it spans a fraction of the function's width."""
    steps = np.minimum(steps, longest)
    for left in reversed(range(_PASSES)):
        moves = np.diag(steps)
        values = function(centre + np.vstack([0 * centre, moves, -moves]))
        ahead, behind = np.split(values[1:] - values[0], 2)
        # Far from its top a function is huge, and so are its rounding errors.
        ratio = np.abs(ahead + behind) / (0.05 + 1e-7 * abs(values[0]))
        ratio = np.nan_to_num(ratio, nan=1e4, posinf=1e4)
        wrong = (ratio > 20) | ((ratio < 1e-3) & (steps < longest))
        if not (left and wrong.any()):
            break
        steps = np.where(wrong, np.minimum(steps / np.sqrt(ratio + 1e-6), longest), steps)
    i, j = np.triu_indices(len(centre), 1)
    curvature = np.diag(-ahead - behind)
    if len(i):
        both = function(centre + moves[i] + moves[j]) - values[0]
        curvature[i, j] = curvature[j, i] = ahead[i] + ahead[j] - both
    slope, curvature = (np.where(np.isfinite(a), a, 0) for a in ((ahead - behind) / 2, curvature))
    return Quadratic(float(values[0]), slope, curvature, steps)
