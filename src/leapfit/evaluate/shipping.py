"""The black box and its answers as bytes, for another process."""

from __future__ import annotations

import functools
import io
import pickle
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

from ..core.errors import InputError, LeapfitWarning, ModelError
from ..core.records import Answer
from .blackbox import BlackBox

_CachedFunction = type(functools.cache(len))


class _Pickler(cloudpickle.Pickler):
    saw_generator = False

    def reducer_override(self, value: Any) -> Any:
        self.saw_generator |= isinstance(value, np.random.Generator)
        # These two would go by name, and with a lock. Each worker gets an empty cache instead.
        if type(value) is _CachedFunction and not _is_importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value) is functools.cached_property:
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


def _is_importable(function: Any) -> bool:
    module = function.__module__
    by_value = module == "__main__" or module in cloudpickle.list_registry_pickle_by_value()
    found = sys.modules.get(module)
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is function and not by_value


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)


def pack(box: BlackBox, noisy: bool) -> bytes:
    pickler = _Pickler(packed := io.BytesIO())
    try:
        pickler.dump(box)
    except Exception as error:
        raise InputError(
            f"log_prob or its arguments cannot be sent to another process: {error}. Open files, "
            "locks and compiled libraries inside the function, or define it in a module that "
            "can be imported."
        ) from error
    if noisy and pickler.saw_generator:
        warnings.warn(
            "log_prob holds a NumPy Generator. Each worker gets a copy, and the copies repeat each "
            "other's noise. Give log_prob an argument named rng, and draw from that.",
            LeapfitWarning,
            stacklevel=2,
        )
    return packed.getvalue()


def unpack(packed: bytes) -> BlackBox:
    try:
        return pickle.loads(packed)
    except Exception:
        raise ModelError(
            "A worker could not load log_prob or its arguments. Make sure that every worker can "
            f"import what they use.\n\n{traceback.format_exc()}"
        ) from None


def pack_answers(answers: list[Answer]) -> bytes:
    """For `pickle.loads`. Blobs may be of classes that only cloudpickle can send."""
    try:
        return cloudpickle.dumps(answers)
    except Exception as error:
        raise ModelError(
            f"log_prob returned a blob that cannot be sent back from a worker: {error}. "
            "Return numbers, arrays or text as blobs."
        ) from None
