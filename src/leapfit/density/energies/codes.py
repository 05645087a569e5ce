"""Discrete columns in the working coordinates.

A *code* with `k` levels is held as an angle of period `k`, on which every density is a step
function: level `i` is the stretch from `i` to `i + 1`. So the density there is the level's
probability, and whatever handles angles handles codes. Codes come first among the angles, and
`levels` gives the `k` of each. The formulas serve NumPy and JAX alike, through `xp`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

Sizes = tuple[int, ...]


def levels_of(z: Any, levels: Sizes, xp: Any = np) -> Any:
    """The level of each code."""
    return xp.floor(z[..., : len(levels)]).astype(int) % np.array(levels, int)


def slots(z: Any, levels: Sizes, xp: Any = np) -> Any:
    """The place of each code's level, among the levels of all codes laid end to end."""
    return levels_of(z, levels, xp) + np.cumsum((0, *levels))[:-1]


def positions(size: int) -> np.ndarray:
    """Evenly spaced numbers for the levels of a code, with a variance of about one."""
    return (np.arange(size) - (size - 1) / 2) * 12**0.5 / size


def position_features(levels: Sizes) -> np.ndarray:
    """Which of the features of `described` are positions, and not indicators."""
    return np.concatenate([np.arange(size + 1) == size for size in levels])


def described(z: Any, levels: Sizes, xp: Any = np) -> Any:
    """Features for a regression: for each code, an indicator of each level, then its position.

    The indicators give each level an effect of its own. The position lets neighbours share one.
    """
    widths = np.add(levels, 1)
    sizes, index = np.repeat(levels, widths), np.concatenate([np.arange(n) for n in widths])
    own = levels_of(z, levels, xp)[..., np.repeat(np.arange(len(levels)), widths)]
    position = (own - (sizes - 1) / 2) * 12**0.5 / sizes
    return xp.where(index == sizes, position, own == index).astype(z.dtype)


def choose(odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row of unnormalised probabilities, an index drawn by them."""
    totals = odds.cumsum(1)
    return (totals[:, :-1] < rng.random((len(odds), 1)) * totals[:, -1:]).sum(1)


def draw_codes(log_odds: np.ndarray, levels: Sizes, rng: np.random.Generator) -> np.ndarray:
    """Independent codes for each row of `log_odds`, which has the slots for columns."""
    blocks = np.split(np.exp(log_odds), np.cumsum(levels)[:-1], axis=1)
    return np.column_stack([choose(block, rng) for block in blocks]) + 0.5
