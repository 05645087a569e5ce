"""The black box and its answers as bytes, for another process."""

from __future__ import annotations

import io
import pickle
import traceback
import warnings
from typing import Any

import cloudpickle
import numpy as np

from ..core.errors import InputError, LeapfitWarning, ModelError
from ..core.records import Answer
from .blackbox import BlackBox


class _Pickler(cloudpickle.Pickler):
    saw_generator = False

    def reducer_override(self, value: Any) -> Any:
        self.saw_generator |= isinstance(value, np.random.Generator)
        return super().reducer_override(value)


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
