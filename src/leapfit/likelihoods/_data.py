"""The data as one flat vector with its gaps left out, and other arrays brought into that order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.axes import Axes, Misordered, Traced, axes_of, in_order
from ..core.errors import InputError, ModelError


class Part:
    """One array of the data."""

    def __init__(self, values: Any, key: Any = None) -> None:
        self.suffix = "" if key is None else f"[{key!r}]"
        self.columns = list(values.columns) if hasattr(values, "columns") else None
        self.axes = axes_of(values)
        self.values = as_floats(values, f"data{self.suffix}").copy()
        self.values.flags.writeable = False
        if np.isinf(self.values).any():
            raise InputError(f"data{self.suffix} holds an infinity. Write NaN for a missing value.")
        self.shape = self.values.shape
        self.present = np.flatnonzero(~np.isnan(self.values))
        self._has_gaps = len(self.present) < self.values.size

    @property
    def series(self) -> np.ndarray:
        """A row of flat places for each run of neighbours: down a table, or the longest axis."""
        places = np.atleast_1d(np.arange(self.values.size).reshape(self.shape))
        along = 0 if self.columns else int(np.argmax(places.shape))
        return np.moveaxis(places, along, -1).reshape(-1, max(places.shape[along], 1))

    def select(self, outputs: Any, gaps: bool = False) -> np.ndarray:
        if type(outputs) is not np.ndarray or outputs.shape != self.shape or outputs.dtype != float:
            outputs = self._matched(outputs)
        return outputs.take(self.present) if self._has_gaps and not gaps else outputs.ravel()

    def in_order(self, outputs: Any, axes: Any) -> Any:
        """An array, or a dict of the columns of a table."""
        name = f"outputs{self.suffix}"
        if not isinstance(outputs, Mapping):
            return in_order(outputs, axes, self.axes, name, ModelError)
        return {
            key: in_order(column, axes.get(key), self.axes, name, ModelError)
            if key in (self.columns or ())
            else column
            for key, column in outputs.items()
        }

    def _floats(self, outputs: Any, name: str) -> np.ndarray:
        values = as_floats(outputs, name, ModelError)
        is_traced = isinstance(outputs, Traced)
        if is_traced and in_order(values, outputs.axes, self.axes, name, Misordered) is not values:
            raise Misordered(
                "The simulator's outputs have the data's labels in another order, and a log_prob "
                "of your own gets them as plain arrays. Have the simulator return them in the "
                "data's order, as with .reindex(data.index)."
            )
        return in_order(values, axes_of(outputs), self.axes, name, ModelError)

    def _objects(self, setting: Any, name: str) -> np.ndarray:
        return in_order(np.array(setting, dtype=object), axes_of(setting), self.axes, name)

    def _matched(self, outputs: Any) -> np.ndarray:
        name = f"outputs{self.suffix}"
        if self.columns and (isinstance(outputs, Mapping) or _has_labels(outputs)):
            _check_keys(self.columns, outputs)
            columns = [self._floats(outputs[key], name) for key in self.columns]
            if any(column.shape != self.shape[:1] for column in columns):
                raise ModelError(
                    f"The data have {self.shape[0]} rows, and {name} has columns of the shapes "
                    f"{[column.shape for column in columns]}. Return one number for each row."
                )
            return np.column_stack(columns)
        if isinstance(outputs, Mapping):
            raise ModelError(
                f"{name} is a dict with the keys {list(outputs)}, and the data are one array. "
                "Give the data as a dict, with the keys of the outputs that were measured."
            )
        array = self._floats(outputs, name)
        # Broadcasting, or equal sizes alone, could pair a datum with the wrong output.
        if array.squeeze().shape != self.values.squeeze().shape:
            raise ModelError(
                f"{name} has the shape {array.shape}, and data{self.suffix} has {self.shape}. Have "
                "the simulator return one number for each datum, in the same layout, or put NaN in "
                "the data where nothing was measured."
            )
        return array

    def spread(self, setting: Any, name: str) -> np.ndarray:
        """A number or a name for each place, with a datum or without."""
        name += self.suffix
        if self.columns and hasattr(setting, "keys") and set(setting.keys()) == set(self.columns):
            columns = [self._objects(setting[key], name) for key in self.columns]
            if any(column.shape not in ((), self.shape[:1]) for column in columns):
                raise InputError(f"{name} does not fit the data. Give one, or one for each row.")
            setting = np.column_stack([np.broadcast_to(c, self.shape[:1]) for c in columns])
        elif isinstance(setting, Mapping):
            raise InputError(
                f"{name} has the keys {list(setting)}, and the data have {self.columns or 'none'}. "
                "Give the same keys, or a number, an array or a parameter's name."
            )
        elif (axes := axes_of(setting)) and self.axes:
            setting = self._along_its_axes(np.array(setting, dtype=object), axes, name)
        try:
            array = np.array(setting, dtype=object)
            if array.squeeze().shape == self.values.squeeze().shape:
                array = array.reshape(self.shape)
            return np.broadcast_to(array, self.shape).ravel()
        except ValueError:
            raise InputError(
                f"{name} does not fit data of the shape {self.shape}. Give one value, an array of "
                "that shape, or one that broadcasts to it."
            ) from None

    def _along_its_axes(self, values: np.ndarray, axes: Axes, name: str) -> np.ndarray:
        """A labelled vector goes along that axis of the data which has its labels."""
        assert self.axes is not None
        if values.ndim != 1 or len(self.shape) == 1:
            return in_order(values, axes, self.axes, name)
        own = set() if axes.labels[0] is None else set(axes.labels[0])
        for axis, labels in reversed(list(enumerate(self.axes.labels))):
            if axes.dims and self.axes.dims:
                is_along = axes.dims[0] == self.axes.dims[axis]
            else:
                is_along = labels is not None and own == set(labels)
            if is_along:
                values = in_order(values, axes, Axes((labels,)), name)
                return values.reshape(-1, *[1] * (len(self.shape) - 1 - axis))
        return values


class Data:
    """An array or a dict of arrays, whose `size` places are numbered through all of them.

    `observed` holds the numbers that are not NaN, and `present` their places.
    """

    def __init__(self, data: Any) -> None:
        self.is_dict = isinstance(data, Mapping)
        items = data.items() if self.is_dict else [(None, data)]
        self.parts = {key: Part(values, key) for key, values in items}
        if not any(len(part.present) for part in self.parts.values()):
            raise InputError("The data are empty, or all NaN. Give at least one number.")
        flat = np.concatenate([part.values.ravel() for part in self.parts.values()])
        self.size, self.present = len(flat), np.flatnonzero(~np.isnan(flat))
        self.observed = flat[self.present]

    def split(self, flat: np.ndarray) -> dict[Any, np.ndarray]:
        """From an entry for each place to an array for each part."""
        ends = np.cumsum([part.values.size for part in self.parts.values()])
        pieces = zip(self.parts.items(), np.split(flat, ends[:-1]), strict=True)
        return {key: piece.reshape(part.shape) for (key, part), piece in pieces}

    def series(self) -> dict[Any, np.ndarray]:
        """The `series` of each part, as places among all the data."""
        places = self.split(np.arange(self.size))
        return {key: places[key].ravel()[part.series] for key, part in self.parts.items()}

    def select(self, outputs: Any, gaps: bool = False) -> np.ndarray:
        """The outputs that go with `observed`; or with `gaps`, those of every place."""
        if not self.is_dict:
            return self.parts[None].select(outputs, gaps)
        if type(outputs) is not dict or not self.parts.keys() <= outputs.keys():
            _check_keys(list(self.parts), outputs)
        return np.concatenate([part.select(outputs[key], gaps) for key, part in self.parts.items()])

    def in_order(self, outputs: Any, axes: Any) -> Any:
        if not self.is_dict:
            return self.parts[None].in_order(outputs, axes)
        if not isinstance(outputs, Mapping):
            return outputs
        return dict(outputs) | {
            key: part.in_order(outputs[key], axes[key])
            for key, part in self.parts.items()
            if key in axes
        }

    def as_kept(self) -> np.ndarray | dict[Any, np.ndarray]:
        """Plain arrays. A table whose columns have names becomes a dict of them."""
        if self.is_dict:
            return {key: part.values for key, part in self.parts.items()}
        values, columns = self.parts[None].values, self.parts[None].columns or []
        if len(set(columns)) == len(columns) and any(isinstance(name, str) for name in columns):
            return dict(zip(columns, values.T, strict=True))
        return values

    def for_each_part(self, setting: Any, name: str) -> list[tuple[Part, Any]]:
        if not (self.is_dict and (isinstance(setting, Mapping) or hasattr(setting, "columns"))):
            return [(part, setting) for part in self.parts.values()]
        if set(setting) != set(self.parts):
            raise InputError(
                f"{name} has the keys {list(setting)}, and the data have {list(self.parts)}. Give "
                "one for each key of the data."
            )
        return [(part, setting[key]) for key, part in self.parts.items()]


def as_floats(values: Any, name: str, error: type[Exception] = InputError) -> np.ndarray:
    """Masked values, and the missing values of pandas, become NaN."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        if hasattr(values, "isna"):
            return values.to_numpy(dtype=float, na_value=np.nan)
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(float), np.nan)
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as cause:
        raise error(
            f"{name} is not an array of real numbers: {cause}. Give numbers only, in rows of one "
            "length, or a dict of such arrays."
        ) from None


def _check_keys(keys: list[Any], outputs: Any) -> None:
    if not hasattr(outputs, "keys"):
        raise ModelError(
            f"The data are a dict with the keys {keys}, and the outputs are not. Have the "
            "simulator return a dict with those keys, or give the data as one array."
        )
    if missing := [key for key in keys if key not in outputs]:
        raise ModelError(
            f"The data have {missing[0]!r}, and the outputs have only {list(outputs.keys())}. Use "
            "the same keys in both, and leave out of the data what is not simulated."
        )


def _has_labels(table: Any) -> bool:
    return any(isinstance(label, str) for label in getattr(table, "columns", ()))
