"""From a run's draws and calls to a normalised density."""

from __future__ import annotations

import numpy as np

from ..core.errors import InputError
from ..core.space import Space
from .columns import row_labels
from .density import Density
from .fit import check_effort, fit_table
from .training.stages import Settings


def posterior_density(
    space: Space,
    draws: np.ndarray,
    at_draws: np.ndarray,
    points: np.ndarray,
    at_points: np.ndarray,
    *,
    effort: float = 1.0,
    seed: int | np.random.Generator | None = 0,
    progress: bool = True,
) -> Density:
    """Fitted to the draws, and to the log-density at them and at other points.

    Log-densities share one unknown constant. They are -inf beyond a wall, and NaN where a call
    failed. A parameter with the same value in every draw is left out.
    """
    check_effort(effort)
    draws = draws.reshape(-1, space.dim)
    is_free = (draws != draws[:1]).any(0)
    if not is_free.any():
        raise InputError("The run has no two different draws to fit. Let it go on for longer.")
    known = np.r_[np.c_[draws, at_draws.ravel()], np.c_[space.wrap(points), at_points]]
    is_usable = space.contains(known[:, :-1]) & (known[:, -1] < np.inf)
    known = known[is_usable & (known[:, :-1] == draws[0])[:, ~is_free].all(1)]
    values = None
    if len(known):
        known = known[np.unique(row_labels(known), return_index=True)[1]]
        values = known[:, :-1][:, is_free], known[:, -1]
    names = tuple(name for name, free in zip(space.names, is_free, strict=True) if free)
    space = Space(space.low[is_free], space.high[is_free], space.periodic[is_free], names)
    try:
        return fit_table(
            draws[:, is_free], np.ones(len(draws)), space, {}, True,
            Settings(progress, effort=effort), seed, values,
        )  # fmt: skip
    except InputError as error:
        raise InputError(
            f"The run's draws cannot be fitted, as a table: {error} If it is short, let it go on."
        ) from error
