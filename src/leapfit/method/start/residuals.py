"""Whether a fit leaves a pattern in the data that the simulator's other outputs could explain.

At the right mode the residuals are noise, which has little to do with the ways in which the outputs
vary over the prior. At a local optimum they are mostly what the right mode would have fitted. This
is a score test, made through the user's own comparison.
"""

from __future__ import annotations

import math

import numpy as np

from ...geometry.differences import expand
from ...geometry.modes import Mode
from ...geometry.transform import Transform
from ...surrogates.protocol import Comparison
from ..context import Context

_MOST_DIRECTIONS, _MOST_ROWS, _MOST_NUMBERS = 24, 300, 4_000_000


def leaves_a_pattern(
    comparison: Comparison, context: Context, transform: Transform, mode: Mode
) -> bool | None:
    """None if there are too few outputs or calls to tell."""
    calls, space, slow = context.calls, context.problem.space, context.problem.costly
    assert calls.outputs is not None
    x, size = space.wrap(transform.constrain(mode.centre)), calls.outputs.layout.size
    if (count := min(size // 2, _MOST_DIRECTIONS)) < 3:
        return None
    ids = calls.measured[np.isfinite(calls.values(calls.measured))]
    best = calls.outputs.read(ids[np.abs(calls.points[ids] - x)[:, slow].sum(1).argmin()])
    ids = ids[:: math.ceil(len(ids) / min(_MOST_ROWS, max(_MOST_NUMBERS // size, 2 * count)))]
    if len(ids) < 2 * count:
        return None
    changes = np.nan_to_num(calls.outputs.read(ids) - best, posinf=0, neginf=0)
    scale = np.median(np.abs(changes), axis=0) + 1e-300
    changes = np.arcsinh(changes / scale)
    changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-300
    directions = np.linalg.svd(changes, full_matrices=False)[2][:count] * scale

    def along(rows: np.ndarray) -> np.ndarray:
        parts = np.array_split(rows, 1 + len(rows) * size // _MOST_NUMBERS)
        return np.concatenate(
            [comparison(np.tile(x, (len(r), 1)), best + r @ directions) for r in parts]
        )

    local = expand(along, np.zeros(count), np.ones(count), np.full(count, 0.01))
    curvatures, axes = np.linalg.eigh(local.curvature)
    score = np.sum(
        (local.slope @ axes) ** 2 / (np.abs(curvatures) + 1e-8 * np.abs(curvatures).max() + 1e-300)
    )
    # Of pure noise it is a chi-square, less the degrees of freedom that the fit has taken.
    return bool(score > count + math.sqrt(2 * count))
