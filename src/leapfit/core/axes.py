"""Pairing arrays by their labels, as pandas and xarray do, where the labels are the same."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .errors import InputError, ModelError


class Axes(NamedTuple):
    """The labels of an array's rows, columns and so on. An axis may have none."""

    labels: tuple[Any, ...]  # a pandas Index or None for each
    dims: tuple[Any, ...] | None = None  # xarray's names for them


class Misordered(ModelError):
    """Outputs that have lost their labels would meet the wrong data."""


class Traced(np.ndarray):
    """An array that remembers its labels through arithmetic, but not through indexing."""

    axes: Axes | None = None

    @classmethod
    def of(cls, values: np.ndarray, axes: Axes | None) -> Traced:
        traced = values.view(cls)
        traced.axes = axes
        return traced

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if return_scalar:
            return array[()]
        return Traced.of(array, self.axes if array.shape == self.shape else None)


def axes_of(array: Any) -> Axes | None:
    """Of a Series, a DataFrame or a DataArray."""
    if hasattr(array, "iloc"):
        return Axes(tuple(array.axes))
    if hasattr(array, "indexes") and isinstance(getattr(array, "dims", None), tuple):
        return Axes(tuple(map(array.indexes.get, array.dims)), array.dims)
    return None


def in_order(
    values: np.ndarray,
    own: Axes | None,
    wanted: Axes | None,
    name: str,
    error: type[Exception] = InputError,
) -> np.ndarray:
    """`values`, which have their `own` labels, in the order of the data's."""
    if own is None or wanted is None:
        return values
    labels: Sequence[Any] = own.labels
    if own.dims and wanted.dims and set(own.dims) == set(wanted.dims):
        axes = [own.dims.index(dim) for dim in wanted.dims]
        if axes != sorted(axes):
            values, labels = values.transpose(axes), [labels[axis] for axis in axes]
    for axis, (ours, theirs) in enumerate(zip(labels, wanted.labels, strict=False)):
        if (order := _order(ours, theirs, name, error)) is not None:
            values = values.take(order, axis)
    return values


def _order(own: Any, wanted: Any, name: str, error: type[Exception]) -> np.ndarray | None:
    """None if they are to be paired by position."""
    if own is None or wanted is None or len(own) != len(wanted) or own.equals(wanted):
        return None
    if own.nlevels > 1 and None not in own.names and set(own.names) == set(wanted.names):
        own = own.reorder_levels(wanted.names)
    places = {label: i for i, label in enumerate(own)}
    shared = places.keys() & set(wanted)
    if len(shared) == len(wanted):
        order = np.array([places[label] for label in wanted])
        return order if (np.diff(order) < 0).any() else None
    # Row numbers that a filter has left, or numbers that differ by rounding, say nothing.
    is_numeric = own.dtype.kind in "iuf" and wanted.dtype.kind in "iuf"
    is_same_way = own.argsort(kind="stable") == wanted.argsort(kind="stable") if is_numeric else []
    if not shared or (is_numeric and np.all(is_same_way)):
        return None
    ours, theirs = next(pair for pair in zip(own, wanted, strict=True) if pair[0] != pair[1])
    raise error(
        f"{name} has the label {ours!r} where the data have {theirs!r}, and their labels do not "
        "match one to one. Give both the same labels, each once; or, to pair them by position, "
        "give one as .to_numpy()."
    )
