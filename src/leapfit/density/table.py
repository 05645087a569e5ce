"""Reading the user's rows and weights. Every error names the column and the row."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..core.space import Space
from .dates import Dates, find_dates, in_one_unit

MAX_COLUMNS = 1000


# For each column that is no numbers: its dates' form, or its texts, which an index stands for.
Forms = dict[int, tuple[str, ...] | Dates]


def read_rows(rows: Any) -> np.ndarray:
    """A table of finite numbers, in single precision if it came so. A vector is one column."""
    table, names = _as_table(rows)
    values = as_numbers(table, names, keep_single=True)
    refuse(~np.isfinite(values), values, names, "Drop or fill in such rows.")
    return values


def read_table(rows: Any) -> tuple[np.ndarray, tuple[str, ...] | None, Forms]:
    """A table to fit, as numbers with NaN in empty cells; its names, if it has any; its forms."""
    table, names = _as_table(rows)
    if table.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"The table has {table.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Transpose it if its rows are the variables, or reduce it, as by PCA."
        )
    forms: Forms = {}
    for i, column in enumerate(() if _is_numeric(table) else _as_array(table).T):
        if form := find_dates(column, _name(names, i)):
            forms[i] = form
        elif pd.api.types.infer_dtype(cells := column[~pd.isna(column)]) == "string":
            forms[i] = tuple(sorted(set(map(str, cells)) - {""}))
    values = as_numbers(table, names, forms)
    dates = {i: form for i, form in forms.items() if isinstance(form, Dates)}
    if (coarser := in_one_unit(dates, values[:, list(dates)])) != dates:
        values = as_numbers(table, names, forms := forms | coarser)
    refuse(np.isinf(values), values, names, "Drop or mend such rows.")
    return values, names, forms


def used_rows(values: np.ndarray, names: Sequence[str], drop_missing: bool) -> np.ndarray:
    """Those with any cell; or with `drop_missing`, those with every cell."""
    gaps = np.isnan(values)
    if not drop_missing:
        return ~gaps.all(1)
    if gaps.any(1).all():
        raise InputError(
            f"Every row has an empty cell: column {names[gaps.sum(0).argmax()]} has "
            f"{gaps.sum(0).max():,} in {len(gaps):,} rows. Leave out the emptiest columns."
        )
    return ~gaps.any(1)


def refuse(
    faults: np.ndarray, values: np.ndarray, names: Sequence[str] | None, remedy: str
) -> None:
    for row, column in _first(faults):
        value = "nan or empty" if np.isnan(values[row, column]) else values[row, column]
        raise InputError(f"{_cell(names, row, column)} is {value}. {remedy}")


def _as_table(rows: Any) -> tuple[Any, tuple[str, ...] | None]:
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
    return table, names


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


def _is_numeric(table: Any) -> bool:
    types = table.dtypes if hasattr(table, "dtypes") else [getattr(table, "dtype", None)]
    return all(getattr(dtype, "kind", "O") in "biuf" for dtype in types)


def as_numbers(
    table: Any,
    names: Sequence[str] | None,
    forms: Forms | None = None,
    keep_single: bool = False,
) -> np.ndarray:
    """A two-dimensional table as floats. A text that is not among its categories gets -1."""
    if hasattr(table, "dtypes") and _is_numeric(table):
        table = table.to_numpy(dtype=float, na_value=np.nan)
    cells, forms = _as_array(table), forms or {}
    if cells.dtype.kind in "biuf" and not forms:
        is_kept = keep_single and cells.dtype == np.float32
        return cells if is_kept else cells.astype(float, copy=False)
    values = np.full(cells.shape, np.nan)
    for i, column in enumerate(cells.T):
        (present,) = np.nonzero(~pd.isna(column))
        if isinstance(form := forms.get(i), Dates):
            values[:, i] = form.numbers(column, _name(names, i))
            continue
        if form is not None:
            codes = {text: code for code, text in enumerate(form)} | {"": np.nan}
            values[present, i] = [codes.get(str(cell), -1) for cell in column[present]]
            continue
        if pd.api.types.infer_dtype(column[present]) not in ("floating", "boolean"):
            for row in (row for row in present.tolist() if not _is_real(column[row])):
                raise InputError(
                    f"{_cell(names, row, i)} is {column[row]!r}, which is not a real number. "
                    "Convert that column to numbers or all of it to text, or leave it out."
                )
        values[present, i] = column[present]
    return values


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


def read_points(
    rows: Any, names: tuple[str, ...], by_name: bool, forms: Forms
) -> tuple[np.ndarray, bool]:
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
    return as_numbers(table, names, forms), single


def find_columns(asked: Any, names: tuple[str, ...]) -> list[int]:
    """The places of one or more columns, given by name or by index."""
    places = []
    for name in [asked] if isinstance(asked, str | int | np.integer) else asked:
        if str(name) in names:
            place = names.index(str(name))
        elif isinstance(name, int | np.integer) and -len(names) <= name < len(names):
            place = int(name) % len(names)
        else:
            nearest = difflib.get_close_matches(str(name), names, 1, cutoff=0)[0]
            raise InputError(f"There is no column {name!r}. The nearest name is {nearest!r}.")
        if place in places:
            raise InputError(f"The column {names[place]!r} comes twice. Give each once.")
        places.append(place)
    return places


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
    return f"Column {_name(names, column)}, row {row},"


def _name(names: Sequence[str] | None, column: int) -> str:
    return f"x{column}" if names is None else names[column]
