"""A simulator's outputs at the draws: in memory if they are small, and else read when asked for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from ..core.errors import InputError, ModelError
from ..core.outputs import Outputs
from ..likelihoods._data import Data
from .record import RunRecord

MOST_IN_MEMORY = 2**24  # numbers, at all the draws together
_BLOCK = 2**22


class Table(Protocol):
    """Flat rows by their ids, as `Outputs` has them."""

    def read(self, ids: Any, first: int = 0, end: int | None = None) -> np.ndarray: ...


class LazyOutputs:
    """An array of shape (chains, draws, ...) that stays on disk.

    Index it as any array, to get a NumPy array of that part. `mean` and `std` over the chains and
    draws take little memory. `np.asarray` reads all of it.
    """

    dtype = np.dtype(float)

    def __init__(self, table: Table, ids: np.ndarray, columns: np.ndarray) -> None:
        """`columns` has the shape of one draw's outputs, and holds their places in a flat row."""
        self._table, self._ids, self._columns = table, ids, columns
        self.shape: tuple[int, ...] = ids.shape + columns.shape
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        ids = self._ids.reshape(self._ids.shape + (1,) * self._columns.ndim)
        ids, columns = (np.broadcast_to(each, self.shape)[key] for each in (ids, self._columns))
        values = np.empty(np.shape(ids))
        if values.size:
            self._fill(values, ids, columns)
        return values[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __repr__(self) -> str:
        return f"<outputs of shape {self.shape}, on disk: index them to read a part>"

    def mean(self, axis: Any = None, **options: Any) -> np.ndarray:
        return self._reduce(np.mean, axis, options)

    def std(self, axis: Any = None, **options: Any) -> np.ndarray:
        return self._reduce(np.std, axis, options)

    def _fill(self, values: np.ndarray, ids: np.ndarray, columns: np.ndarray) -> None:
        if any(ids.strides) and ids.min() != ids.max():
            for i in range(len(values)):
                self._fill(values[i, ...], ids[i], columns[i])
        else:
            first = columns.min()
            values[...] = self._table.read(ids.flat[0], first, columns.max() + 1)[columns - first]

    def _reduce(self, function: Callable[..., Any], axis: Any, options: dict[str, Any]) -> Any:
        if axis != (0, 1) or options.get("keepdims") or options.get("out") is not None:
            return function(self[...], axis, **options)
        parts = [function(block, axis, **options) for block in self._blocks()]
        return np.concatenate(parts).reshape(self._columns.shape)

    def _blocks(self) -> Iterator[np.ndarray]:
        first, end = self._columns.min(), self._columns.max() + 1
        for start in range(first, end, width := max(_BLOCK // self._ids.size, 1)):
            yield self._table.read(self._ids, start, min(start + width, end))


def at_draws(run: RunRecord) -> Any:
    """An array, or a dict of them. None without a simulator."""
    if (table := run.calls.outputs) is None:
        return None
    return arranged(table, run.report.draws, table.layout.unflatten(np.arange(table.layout.size)))


def arranged(table: Table, ids: np.ndarray, columns: Any) -> Any:
    """These `columns` of the rows `ids`: an array, or a dict of them if `columns` is one."""
    parts = columns if isinstance(columns, dict) else {None: columns}
    width = max(each.max(initial=0) for each in parts.values()) + 1
    if ids.size * width <= MOST_IN_MEMORY:
        rows = table.read(ids, 0, width)
        arrays: dict[Any, Any] = {key: rows.take(each, axis=-1) for key, each in parts.items()}
    else:
        arrays = {key: LazyOutputs(table, ids, each) for key, each in parts.items()}
    return arrays if isinstance(columns, dict) else arrays[None]


def observed(table: Outputs, data: Any) -> np.ndarray:
    """The datum that goes with each number in a flat row of outputs, or NaN."""
    layout, measured = table.layout, np.full(table.layout.size, math.nan)
    if data is None:
        return measured
    places = layout.unflatten(np.arange(float(layout.size)))
    if (
        isinstance(data, dict)
        and layout.keys is None
        and len(set(map(np.shape, data.values()))) == 1
    ):
        data = np.stack(list(data.values()), axis=-1)  # the columns of a table
    parsed = Data(data)
    try:
        measured[parsed.select(places).astype(int)] = parsed.observed
    except ModelError as error:
        raise InputError(str(error)) from None
    return measured
