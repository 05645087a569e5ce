"""The black box and its answers as bytes, for another process."""

from __future__ import annotations

import functools
import io
import pickle
import random
import sys
import traceback
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

from ..core.errors import InputError, ModelError
from ..core.records import Answer
from .blackbox import BlackBox

_CachedFunction = type(functools.cache(len))


class _Pickler(cloudpickle.Pickler):
    is_noisy = False

    def reducer_override(self, value: Any) -> Any:
        # Copies of a generator would repeat each other's noise, so each worker seeds its own.
        if self.is_noisy and type(value) is np.random.Generator:
            return _fresh_generator, (type(value.bit_generator),)
        if self.is_noisy and type(value) in (np.random.RandomState, random.Random):
            return type(value), ()
        # These two would go by name, and with a lock. Each worker gets an empty cache instead.
        if type(value) is _CachedFunction and not _is_importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if type(value) is functools.cached_property:
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


def _fresh_generator(kind: type[np.random.BitGenerator]) -> np.random.Generator:
    return np.random.Generator(kind())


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
    pickler.is_noisy = noisy
    try:
        pickler.dump(box)
    except Exception as error:
        raise InputError(
            f"log_prob or its arguments cannot be sent to another process: {error}. Open files, "
            "locks and compiled libraries inside the function, or define it in a module that "
            "can be imported."
        ) from error
    return packed.getvalue()


def unpack(packed: bytes) -> BlackBox:
    try:
        return pickle.loads(packed)
    except ModelError:  # from a model that checks itself as it is loaded
        raise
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
