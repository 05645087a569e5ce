"""Points that the user gives as rows, or as a table whose columns have the parameters' names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.space import Space
from .by_name import keys_of


def rows_of(points: Any, space: Space, wanted: Sequence[int], what: str) -> np.ndarray:
    """A column for each of the `wanted` parameters, after any axes that the points have.

    A table may have other columns too, and may lack a fixed parameter. An array has the wanted
    parameters, or all.
    """
    names = [space.names[i] for i in wanted]
    listed = ", ".join(names[:20]) + ", ..." * (len(names) > 20)
    if keys := keys_of(points):
        known = {space.names[i]: space.low[i] for i in wanted if space.fixed[i]}
        for name in (name for name in names if keys.count(name) > 1):
            raise InputError(f"{what} have two columns called {name!r}. Keep one.")
        for name in (name for name in names if name not in keys and name not in known):
            raise InputError(
                f"{what} have no column {name!r}: they have {', '.join(keys[:20])}. Name a column "
                f"after each of {listed}; or give an array, with its columns in that order."
            )
    try:
        if keys:
            columns = (points[name] if name in keys else known[name] for name in names)
            x = np.stack(np.broadcast_arrays(*(np.asarray(c, dtype=float) for c in columns)), -1)
        else:
            x = np.array(points, dtype=float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{what} are not rows of numbers: {error}. Give a column for each of {listed}."
        ) from None
    if x.ndim == 1 and len(names) == 1 < len(x):
        x = x[:, None]
    if x.shape[-1] not in (len(names), space.dim):
        raise InputError(
            f"{what} have the shape {x.shape}. Give a row for each point, with a column for each "
            f"of {listed}."
        )
    return x if x.shape[-1] == len(names) else x[..., list(wanted)]
