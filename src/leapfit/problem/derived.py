"""Names for what the model returns beside its log-density."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.errors import InputError


def parse_derived(derived: Any, taken: Sequence[str]) -> tuple[str, ...]:
    if derived is None:
        return ()
    names = (
        tuple(derived)
        if isinstance(derived, Iterable) and not isinstance(derived, str)
        else (derived,)
    )
    if isinstance(derived, Mapping) or not all(isinstance(name, str) and name for name in names):
        raise InputError(
            f"derived is {derived!r:.60}. List a name for each value that the model returns after "
            "its log-density. A function of the parameters is added with result.derive."
        )
    for name in names:
        if name in taken:
            raise InputError(f"The derived name {name!r} is a parameter's too. Give it another.")
        if names.count(name) > 1:
            raise InputError(f"The derived name {name!r} is used twice. Give each its own.")
    return tuple(map(str, names))


def as_record(blob: Any) -> Mapping[Any, Any] | None:
    """A dict, a named tuple or a NumPy record by its keys, and a tuple by its places."""
    if isinstance(blob, Mapping):
        return blob
    if isinstance(blob, tuple):
        return dict(zip(getattr(blob, "_fields", range(len(blob))), blob, strict=True))
    fields = getattr(getattr(blob, "dtype", None), "names", None)
    return {field: blob[field] for field in fields} if fields else None


def with_names(blob: Any, names: Sequence[str]) -> Any:
    """One call's blob as a dict with these names. None if they do not fit it."""
    if blob is None or not names:
        return blob
    record = as_record(blob)
    if record is not None and any(isinstance(key, str) for key in record):
        return record if set(names) <= set(record) else None
    is_vector = isinstance(blob, tuple | list) or np.ndim(blob) == 1
    if is_vector and len(blob) == len(names):
        return dict(zip(names, blob, strict=True))
    return {names[0]: blob} if len(names) == 1 and record is None else None
