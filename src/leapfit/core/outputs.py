"""A simulator's outputs: their layout, and the table that keeps them, on disk if they are long."""

from __future__ import annotations

import copy
import math
import tempfile
import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import FileError

MAX_OUTPUTS = 2_000_000  # numbers in one call
_IN_MEMORY_BYTES = 2**26


@dataclass(frozen=True)
class Layout:
    """How one flat vector is cut into an array, or a dict of arrays."""

    keys: tuple[Any, ...] | None  # None for a bare array
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, outputs: np.ndarray | Mapping[Any, np.ndarray]) -> Layout:
        if not isinstance(outputs, Mapping):
            return cls(None, (outputs.shape,))
        keys = tuple(sorted(outputs, key=str))
        return cls(keys, tuple(outputs[key].shape for key in keys))

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def flatten(self, outputs: Any) -> np.ndarray:
        if self.keys is None:
            return outputs.ravel()
        return np.concatenate([outputs[key].ravel() for key in self.keys])

    def unflatten(self, flat: np.ndarray) -> Any:
        """Leading axes are kept."""
        if self.keys is None:
            return flat.reshape(flat.shape[:-1] + self.shapes[0])
        parts, start = {}, 0
        for key, shape in zip(self.keys, self.shapes, strict=True):
            end = start + math.prod(shape)
            parts[key], start = flat[..., start:end].reshape(flat.shape[:-1] + shape), end
        return parts

    def __str__(self) -> str:
        if self.keys is None:
            return f"an array of shape {self.shapes[0]}"
        return f"a dict with the shapes {dict(zip(self.keys, self.shapes, strict=True))}"


class Outputs:
    """The flat outputs of each call that gave any, by its id."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._file = _Spool()
        self._places: dict[int, int] = {}

    def __contains__(self, id: int) -> bool:
        return id in self._places

    @property
    def ids(self) -> np.ndarray:
        return np.array(sorted(self._places), dtype=int)

    def add(self, id: int, flat: np.ndarray) -> None:
        self._places[id] = self._file.append(flat)

    def share(self, ids: np.ndarray, sources: np.ndarray) -> None:
        """Give each of `ids` the outputs of its source, with no copy."""
        self._places.update(zip(ids.tolist(), [self._places[id] for id in sources], strict=True))

    def read(self, ids: Any, first: int = 0, end: int | None = None) -> np.ndarray:
        """A row for each id, in the shape of `ids`. It is NaN for a call that gave none.

        `first` and `end` cut each row, as a slice would.
        """
        ids, width = np.asarray(ids, dtype=int), (self.layout.size if end is None else end) - first
        rows = np.full((ids.size, width), np.nan)
        for row, id in zip(rows, ids.ravel().tolist(), strict=True):
            if id in self._places:
                self._file.read_into(row, self._places[id] + row.itemsize * int(first))
        return rows.reshape(*ids.shape, width)

    def take(self, ids: np.ndarray) -> Outputs:
        """These rows alone, numbered from 0. The file is shared."""
        taken = copy.copy(self)
        taken._places = {i: self._places[id] for i, id in enumerate(ids.tolist()) if id in self}
        return taken


class _Spool:
    """A temporary file that only grows, and stays in memory while it is small."""

    def __init__(self, content: bytes = b"") -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, prefix="leapfit-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.write(content)
        self._lock = threading.Lock()  # Dask may read a result's outputs from several threads

    def append(self, row: np.ndarray) -> int:
        with self._lock:
            try:
                place = self._file.seek(0, 2)
                self._file.write(np.asarray(row, dtype=float).tobytes())
                self._file.flush()
            except OSError as error:
                raise FileError(
                    f"The simulator's outputs cannot be written to {tempfile.gettempdir()} "
                    f"({error.strerror}). Set TMPDIR to a folder with more room, or return fewer."
                ) from None
        return place

    def read_into(self, row: np.ndarray, place: int) -> None:
        with self._lock:
            self._file.seek(place)
            self._file.readinto(row.data.cast("B"))

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            self._file.seek(0)
            return _Spool, (self._file.read(),)
