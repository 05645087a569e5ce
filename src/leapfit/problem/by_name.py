"""Guesses and bounds that are given by name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.errors import InputError


def keys_of(given: Any) -> list[str] | None:
    """The names in a dict, a Series or a DataFrame."""
    keys = list(given.keys()) if hasattr(given, "keys") else []
    return keys if keys and all(isinstance(key, str) for key in keys) else None


def ordered_guess(x0: Any, names: Sequence[str], defaults: Sequence[float] | None = None) -> Any:
    """`defaults` stand in for what it leaves out, unless they are NaN."""
    keys = keys_of(x0)
    # A Series with other labels altogether has always been read in order.
    if keys is None or not (isinstance(x0, Mapping) or set(keys) & set(names)):
        return x0
    _check_known("x0", keys, names)
    columns = []
    for i, name in enumerate(names):
        if name not in keys and (defaults is None or np.isnan(defaults[i])):
            raise InputError(f"x0 has no guess for {name}. Give one for each parameter.")
        columns.append(x0[name] if defaults is None or name in keys else defaults[i])
    try:
        return np.array(np.broadcast_arrays(*columns), dtype=float).T
    except (TypeError, ValueError):
        raise InputError(
            "x0 is not numbers by name. Give each a number, or each a list of one length."
        ) from None


def ordered_bounds(bounds: Any, names: Sequence[str]) -> Any:
    """A parameter that a dict leaves out has no bounds."""
    if not isinstance(bounds, Mapping):
        return bounds
    indexed = dict(enumerate(names))
    by_name = {indexed.get(key, key): pair for key, pair in bounds.items()}
    _check_known("bounds", list(by_name), names)
    for name, pair in by_name.items():
        if np.shape(np.array(pair, dtype=object)) != (2,):
            raise InputError(
                f"The bounds of {name} are {pair!r:.60}. Give (low, high), with inf or None for an "
                "open end. Equal bounds fix a parameter."
            )
    return [tuple(by_name.get(name, (None, None))) for name in names]


def _check_known(argument: str, keys: Sequence[Any], names: Sequence[str]) -> None:
    for key in (key for key in keys if key not in names):
        raise InputError(
            f"{argument} names {key!r}, which is no parameter. Choose from: "
            f"{', '.join(names[:20])}."
        )
