"""Reading the user's rows and weights. Every error names the column and the row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.space import Space

MAX_COLUMNS = 1000


def read_rows(rows: Any, keep_single: bool = False) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """A table of finite numbers, and its column names if it has any. A vector is one column."""
    if hasattr(rows, "toarray"):
        raise InputError("rows is a sparse matrix. Make it dense with .toarray().")
    if hasattr(rows, "to_frame") and not hasattr(rows, "columns") and rows.name is not None:
        rows = rows.to_frame()
    names = column_names(rows)
    table = rows if hasattr(rows, "columns") else _as_array(rows)
    if len(table.shape) == 1:
        table = table[:, None]
    if len(table.shape) != 2 or 0 in table.shape:
        raise InputError(
            f"rows has shape {table.shape}. Give a table with one row for each observation; "
            "flatten a chain with reshape(-1, columns)."
        )
    if table.shape[1] > MAX_COLUMNS and not keep_single:
        raise InputError(
            f"The table has {table.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Transpose it if its rows are the variables, or reduce it, as by PCA."
        )
    values = as_numbers(table, names, keep_single)
    for row, column in _first(~np.isfinite(values)):
        raise InputError(
            f"{_cell(names, row, column)} is {values[row, column]}. Drop or fill in such rows."
        )
    return values, names


def column_names(rows: Any) -> tuple[str, ...] | None:
    names = getattr(rows, "columns", None)
    if names is None:
        names = getattr(getattr(rows, "dtype", None), "names", None)
    return None if names is None else tuple(map(str, names))


def _as_array(rows: Any) -> np.ndarray:
    if np.ma.isMaskedArray(rows):
        rows = np.ma.filled(rows.astype(float), np.nan)
    try:
        table = np.asarray(rows)
    except ValueError as error:
        raise InputError("The rows differ in length. Give each the same columns.") from error
    if table.dtype.names:
        return np.stack([table[name].astype(object) for name in table.dtype.names], -1)
    # NumPy turns every number of a list into text if one entry is text.
    return np.array(rows, dtype=object) if table.dtype.kind in "US" else table


def as_numbers(table: Any, names: Sequence[str] | None, keep_single: bool = False) -> np.ndarray:
    """A two-dimensional table as floats: in double precision, unless single is to be kept."""
    if hasattr(table, "dtypes") and all(getattr(t, "kind", "O") in "biuf" for t in table.dtypes):
        table = table.to_numpy(dtype=float, na_value=np.nan)
    values = _as_array(table)
    if values.dtype.kind in "biuf":
        return (
            values
            if keep_single and values.dtype == np.float32
            else values.astype(float, copy=False)
        )
    for column in range(values.shape[1]):
        for row, cell in enumerate(values[:, column]):
            if not _is_real(cell):
                raise InputError(
                    f"{_cell(names, row, column)} is {cell!r}, which is not a real number. "
                    "Convert that column to numbers, or leave it out."
                )
    return values.astype(float)


def _is_real(cell: Any) -> bool:
    if isinstance(
        cell, str | bytes | complex | np.complexfloating | np.datetime64 | np.timedelta64
    ):
        return False
    try:
        float(cell)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def read_points(rows: Any, names: tuple[str, ...], by_name: bool) -> tuple[np.ndarray, bool]:
    """Points to score, as a table in the model's order, and whether there was just one point."""
    given = column_names(rows)
    if by_name and given is None and hasattr(rows, "keys"):  # one point, as a dict or a Series
        given = tuple(map(str, rows.keys()))
        if len(names) > 1 or given == names:
            _require_columns(names, given)
            rows = [rows[key] for key in _keys(rows.keys(), given, names)]
    elif by_name and given is not None:
        _require_columns(names, given)
        rows = rows[_keys(getattr(rows, "columns", given), given, names)]
    table = rows if hasattr(rows, "columns") else _as_array(rows)
    single = len(table.shape) == 0 or (len(table.shape) == 1 and len(names) > 1)
    if len(table.shape) < 2:
        table = table.reshape((1, -1) if single else (-1, 1))
    if table.shape[1:] != (len(names),):
        raise InputError(
            f"The points have shape {np.shape(rows)}, but the model has {len(names)} columns. "
            f"Give one point, or a table of shape (n, {len(names)})."
        )
    values = as_numbers(table, names)
    for row, column in _first(np.isnan(values)):
        raise InputError(f"{_cell(names, row, column)} is nan. Drop or fill in such rows.")
    return values, single


def _keys(keys: Any, given: tuple[str, ...], names: tuple[str, ...]) -> list[Any]:
    by_text = dict(zip(given, keys, strict=True))
    return [by_text[name] for name in names]


def _require_columns(names: tuple[str, ...], given: tuple[str, ...]) -> None:
    if missing := sorted(set(names) - set(given)):
        raise InputError(
            f"The table lacks {', '.join(missing)}, which the model was fitted on. "
            "Add or rename its columns, or pass an array in the order of model.names."
        )


def read_weights(weights: Any, count: int) -> np.ndarray:
    """One weight for each row, the largest being 1."""
    if weights is None:
        return np.ones(count)
    given = _as_array(weights)
    if given.shape != (count,):
        raise InputError(f"weights has shape {given.shape}. Give one for each of {count:,} rows.")
    values = as_numbers(given[:, None], ["weights"])
    for row, _ in _first(~(np.isfinite(values) & (values >= 0))):
        raise InputError(
            f"{_cell(['weights'], row, 0)} is {values[row, 0]:g}. "
            "Weights are finite and not negative: exponentiate log-weights."
        )
    if not values.any():
        raise InputError("Every weight is zero. Subtract the largest log-weight before exp.")
    return values[:, 0] / values.max()


def check_bounds(values: np.ndarray, space: Space) -> None:
    for row, column in _first((values < space.low) | (values > space.high)):
        raise InputError(
            f"{_cell(space.names, row, column)} is {float(values[row, column])!r}, outside its "
            f"bounds ({space.low[column]:g}, {space.high[column]:g}). "
            "Widen the bounds, or drop or wrap such rows."
        )


def _first(faults: np.ndarray) -> list[tuple[int, int]]:
    return [divmod(int(faults.argmax()), faults.shape[1])] if faults.any() else []


def _cell(names: Sequence[str] | None, row: int, column: int) -> str:
    return f"Column {f'x{column}' if names is None else names[column]}, row {row},"
