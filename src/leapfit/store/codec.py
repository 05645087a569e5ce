"""Trees of arrays, numbers and text as JSON, exact to the last bit.

A JSON object always has one key, which names the type of what it holds.
"""

from __future__ import annotations

import base64
import dataclasses
import importlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

# Only plain records from these places are ever rebuilt, and none of their code is run.
_RECORD_HOMES = tuple(
    f"leapfit.{name}." for name in ("method", "geometry", "surrogates", "mcmc", "problem", "core")
)


class UnknownRecord(ValueError):
    """The text holds a record that this version of leapfit lacks, or lays out differently."""


def dumps(tree: Any, records: bool = False, brought: Mapping[str, Any] | None = None) -> str:
    """Raises TypeError for what cannot be kept. With `records`, leapfit's own can be.

    The objects `brought` are kept by their names alone, and must be brought again to `loads`.
    """
    names = {id(value): name for name, value in (brought or {}).items()}
    return json.dumps(_encode(tree, names if records else None), separators=(",", ":"))


def loads(text: str, records: bool = False, brought: Mapping[str, Any] | None = None) -> Any:
    def find(name: str) -> Any:
        if name not in (brought or {}):
            raise UnknownRecord(name)
        return (brought or {})[name]

    readers: dict[str, Callable[[Any], Any]] = {
        "record": _decode_record,
        "brought": find,
        "instance": lambda parts: _rebuild(parts[0], dict(parts[1])),
    }
    return (_decoder(_READERS | readers) if records else _PLAIN).decode(text)


def fields_of(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in _field_names(type(record))}


def _field_names(kind: Any) -> tuple[str, ...]:
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    return getattr(kind, "_fields", ())


def _encode(value: Any, records: Mapping[int, str] | None) -> Any:
    """`records` names the brought objects, by their ids. It is None if none may be kept."""
    kind = type(value)
    if records and id(value) in records:
        return {"brought": records[id(value)]}
    if isinstance(value, np.generic) and not isinstance(value, str | bytes):
        return {"scalar": _encode_array(np.asarray(value))}
    if value is None or isinstance(value, int | float | str):
        return value
    if records is not None and _field_names(kind):
        fields = [[name, _encode(each, records)] for name, each in fields_of(value).items()]
        if id(kind) in records:  # a class of the user's own
            return {"instance": [_encode(kind, records), fields]}
        if not kind.__module__.startswith(_RECORD_HOMES):
            raise TypeError(f"a {kind.__name__} cannot be stored")
        return {"record": [kind.__module__, kind.__name__, fields]}
    if isinstance(value, list | tuple):
        items = [_encode(each, records) for each in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        return {"dict": [_encode(list(pair), records) for pair in value.items()]}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, np.ma.MaskedArray):
        return {"masked": _encode([value.data, np.ma.getmaskarray(value)], records)}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype == object:
            return {"objects": [list(array.shape), _encode(list(array.flat), records)]}
        return {"array": _encode_array(array)}
    raise TypeError(f"a {kind.__name__} cannot be stored")


def _encode_array(array: np.ndarray) -> list[Any]:
    if array.dtype.hasobject:
        raise TypeError(f"an array of {array.dtype} cannot be stored")
    # The order in memory decides the order of sums, and so the last bit of what follows.
    order: Any = "F" if array.ndim > 1 and _is_by_column(array) else "C"
    data = base64.b64encode(array.tobytes(order)).decode()
    return [_encode(dtype_to_descr(array.dtype), None), list(array.shape), order, data]


def _is_by_column(array: np.ndarray) -> bool:
    flags = array.copy("K").flags
    return flags.f_contiguous and not flags.c_contiguous


def _decode_array(parts: list[Any]) -> np.ndarray:
    descr, shape, order, data = parts
    flat = np.frombuffer(base64.b64decode(data), descr_to_dtype(descr))
    return flat.reshape(shape, order=order).copy(order)


def _decode_record(parts: list[Any]) -> Any:
    module, name, pairs = parts
    fields = dict(pairs)
    try:
        home = importlib.import_module(module) if module.startswith(_RECORD_HOMES) else None
        kind = getattr(home, name)
    except (ImportError, AttributeError):
        raise UnknownRecord(f"{module}.{name}") from None
    if getattr(kind, "__module__", None) != module:
        raise UnknownRecord(f"{module}.{name}")
    return _rebuild(kind, fields)


def _rebuild(kind: Any, fields: dict[str, Any]) -> Any:
    if not fields or _field_names(kind) != tuple(fields):
        raise UnknownRecord(kind.__name__)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, fields.values())
    record = object.__new__(kind)
    for field, value in fields.items():
        object.__setattr__(record, field, value)
    return record


def _decoder(readers: Mapping[str, Callable[[Any], Any]]) -> json.JSONDecoder:
    return json.JSONDecoder(object_pairs_hook=lambda pairs: readers[pairs[0][0]](pairs[0][1]))


_READERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "dict": dict,
    "complex": lambda parts: complex(*parts),
    "bytes": base64.b64decode,
    "array": _decode_array,
    "scalar": lambda parts: _decode_array(parts)[()],
    "masked": lambda parts: np.ma.MaskedArray(*parts),
    "objects": lambda parts: np.fromiter(parts[1], object, len(parts[1])).reshape(parts[0]),
}
_PLAIN = _decoder(_READERS)
