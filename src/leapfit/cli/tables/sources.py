"""Any table file as named columns, from which chosen ones can be had as numbers."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ...core.errors import InputError
from ...density.dates import looks_like_dates
from ...results.exports.tables import unguarded
from ..console import say
from ..reading import listed
from .layout import Hints, Record, extent, find_layout, unmarked
from .numbers import decimal_mark, is_missing, is_number, is_text, parse
from .suspects import (
    EDGE,
    check_empty,
    check_end,
    check_first_row,
    check_for_summaries,
    is_footnote,
)

_HEAD, _HEAD_CELLS, _CHUNK_CELLS = 1000, 20_000, 500_000


class Contents(NamedTuple):
    rows: np.ndarray  # of the columns that were asked for as numbers
    places: np.ndarray  # of each row, in the file
    others: list[np.ndarray]  # the columns that were asked for as they stand


class Source(Protocol):
    header: list[str] | None
    kinds: list[str]  # of each column: "numbers", "whole numbers", "text" or "nothing"
    unit: str  # what the places that `contents` gives are called

    def example(self, column: int) -> str:
        """What makes a column text."""

    def is_category(self, column: int) -> bool:
        """Whether a column of text holds dates, or a few values over and over: so no labels."""

    def contents(self, numeric: dict[int, str], others: list[int]) -> Contents:
        """`numeric` names the columns of numbers. An empty cell there is NaN."""


class Cells:
    """Text, or a sheet. The first rows decide its form, and all others must keep to that."""

    unit = "line"

    def __init__(self, records: Iterator[Record], decimal: str | None, hints: Hints) -> None:
        head, rows = [], 0
        for record in records:
            head.append(record)
            rows += not record.is_marked
            if rows >= min(_HEAD, 20 + _HEAD_CELLS // max(len(record.cells), 1)):
                break
        if (layout := find_layout(head, hints)) is None:
            raise InputError(
                "It has no rows of numbers. Give a table with a column for each quantity, with no "
                "units or signs of currency in its cells."
            )
        if layout.doubt:
            raise InputError(layout.doubt)
        self._layout, self._decimal, self._separator = layout, decimal, hints.separator
        self.header = layout.header and self._padded(layout.header)
        typed = [self._padded(r.cells) for r in head if r.line == layout.start - 1 and self.header]
        self._headers = [self.header, *typed]  # files that were joined repeat it
        self._labelled: list[int] = []  # the lines of rows that begin with #
        self._disabled: list[int] = []  # and of comments that look like rows
        self._notes: list[int] = []  # and of footnotes
        rest = self._rows(self._above_footnotes(itertools.chain(head, records)))
        self._head, self._rest = list(itertools.islice(rest, rows)), rest
        if layout.is_guess:
            check_first_row(self._head, layout.numeric, bool(layout.header))
        self.kinds = [_kind([row.cells[i] for row in self._head]) for i in range(layout.width)]

    def example(self, column: int) -> str:
        row = next(row for row in self._head if is_text(row.cells[column]))
        return f"{row.cells[column]!r:.40} in line {row.line}"

    def is_category(self, column: int) -> bool:
        cells = [row.cells[column] for row in self._head]
        return _repeats(cells) or looks_like_dates(cells)

    def contents(self, numeric: dict[int, str], others: list[int]) -> Contents:
        sample = ((row.line, row.cells[i]) for row in self._head for i in numeric)
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        mark = self._decimal or decimal_mark(sample, None if self._separator == ";" else ".")
        rows, blocks, lines = itertools.chain(self._head, self._rest), [], []
        kept: dict[int, list[Any]] = {i: [] for i in others}
        tail: deque[Record] = deque(maxlen=EDGE)
        while chunk := list(itertools.islice(rows, 1 + _CHUNK_CELLS // self._layout.width)):
            parts = [_column(chunk, i, name, mark) for i, name in numeric.items()]
            blocks.append(np.column_stack([np.empty((len(chunk), 0)), *parts]))
            for k in np.flatnonzero(np.isnan(blocks[-1]).all(1)):
                check_empty(chunk[k], self._layout.numeric)
            for i, cells in kept.items():
                cells += [row.cells[i] for row in chunk]
            lines.append(np.array([row.line for row in chunk]))
            tail += chunk[-EDGE:]
        if not blocks:
            raise InputError("It has a header and no rows.")
        values = np.concatenate(blocks)
        edges = dict(enumerate(self._head[:EDGE])) | dict(enumerate(tail, len(values) - len(tail)))
        check_for_summaries(edges, self._head, values, self.unit)
        for end in (self._head[0], tail[-1]) if len(values) > 1 else ():
            check_end(end, self._layout.numeric, is_first=end is self._head[0])
            beside = [row for row in (*self._head, *tail) if row is not end]
            check_empty(end, self._layout.numeric, beside)
        for marked, fate in (
            (self._labelled, "with # are read as rows, since the first column holds labels"),
            (self._disabled, "with # look like rows, and are left out as comments"),
            (self._notes, "are left out as footnotes"),
        ):
            if marked:
                say(f"these lines {fate}: {listed(map(str, marked), 5)}")
        standing = [_as_they_stand(cells, self.kinds[i], mark) for i, cells in kept.items()]
        return Contents(values, np.concatenate(lines), standing)

    def _above_footnotes(self, records: Iterator[Record]) -> Iterator[Record]:
        held: list[Record] = []  # they are footnotes only if no row follows
        for record in records:
            if not self._layout.holds(record):
                yield record
            elif is_footnote(self._as_wide(record), self._layout.numeric):
                held.append(record)
            else:
                yield from [*held, record]
                held.clear()
        self._notes += [record.line for record in held]

    def _as_wide(self, record: Record) -> Record:
        """With a cell for each column. Words between spaces are one cell, unless they fit."""
        cells, width = record.cells, self._layout.width
        if len(cells) == width:
            return record
        if self._separator == " " and not any(map(is_number, cells)):
            cells = [" ".join(cells)]
        return record._replace(cells=cells + [""] * (width - len(cells)))

    def _rows(self, records: Iterator[Record]) -> Iterator[Record]:
        layout, width = self._layout, self._layout.width
        for record in records:
            if not layout.holds(record):
                is_comment = record.is_marked and record.line >= layout.start
                if is_comment and layout.resembles(unmarked(record.cells)):
                    self._disabled.append(record.line)
                continue
            if record.is_marked:
                self._labelled.append(record.line)
            if len(record.cells) != width:
                # Between spaces, there is no telling which cell is missing.
                if (count := extent(record.cells)) > width or self._separator == " ":
                    raise InputError(
                        f"Line {record.line} has {count} cells, and the table {width} columns. "
                        "Mend it, put quotes round a cell that holds the separator, or begin the "
                        "line with #."
                    )
                record = record._replace(cells=self._padded(record.cells))
            if record.cells not in self._headers:
                yield record

    def _padded(self, cells: Sequence[Any]) -> list[Any]:
        return [*cells, *[""] * self._layout.width][: self._layout.width]


def _kind(cells: list[Any]) -> str:
    present = [cell for cell in cells if not is_missing(cell)]
    if not present:
        return "nothing"
    if 2 * sum(map(is_number, present)) < len(present):
        return "text"
    is_whole = all(str(cell).strip().removesuffix(".0").isdigit() for cell in present)
    return "whole numbers" if is_whole else "numbers"


def _repeats(cells: Sequence[Any]) -> bool:
    return 1 < len(set(cells)) <= len(cells) / 2


def _as_they_stand(cells: list[Any], kind: str, mark: str) -> np.ndarray:
    """Whole numbers stay text, since 007 and a long serial number are labels."""
    if kind == "numbers":
        cells = [cell if (value := parse(cell, mark)) is None else value for cell in cells]
    else:
        cells = [f"{cell:.15g}" if isinstance(cell, float) else cell for cell in cells]
    cells = [unguarded(cell).strip() if isinstance(cell, str) else cell for cell in cells]
    if any(isinstance(cell, str) and cell for cell in cells):
        return np.array([str(cell) for cell in cells], dtype=object)
    return np.array([np.nan if cell == "" else cell for cell in cells])


def _column(rows: list[Record], i: int, name: str, mark: str) -> np.ndarray:
    cells = [row.cells[i] for row in rows]
    try:
        if mark == ".":
            return np.array(cells, dtype=float)
    except ValueError:
        pass
    values = [_gap(cell) if is_missing(cell) else parse(cell, mark) for cell in cells]
    if None in values:
        line, cell = rows[k := values.index(None)].line, cells[k].strip()
        found = f"is {cell!r:.60}, not a number"
        if is_number(cell):
            found += f" with the decimal mark {mark!r}"
        raise InputError(
            f"In line {line}, column {name} {found}. Mend or delete that line, or leave the "
            "column out with --columns."
        )
    return np.array(values)


def _gap(cell: str) -> float:
    return float(cell) if "inf" in cell.lower() else np.nan


class Arrays:
    """A .npy or Parquet file, whose columns have types."""

    unit = "row"

    def __init__(self, table: pd.DataFrame, is_named: bool) -> None:
        self._table = table
        self.header = [str(name) for name in table.columns] if is_named else None
        self.kinds = ["numbers" if dtype.kind in "biuf" else "text" for dtype in table.dtypes]

    @classmethod
    def read(cls, path: Path) -> Arrays:
        with path.open("rb") as file:
            try:
                if path.suffix.lower() != ".npy":
                    return cls(pd.read_parquet(file), is_named=True)
                array = np.lib.format.read_array(file, allow_pickle=False)
            except (ValueError, EOFError, OSError) as error:
                raise InputError(
                    f"This is not a sound {path.suffix} file of numbers: {error}. Save it again."
                ) from None
        if not array.size or array.ndim not in (1, 2, 3):
            raise InputError(f"It has shape {array.shape}. Save an array of (rows, columns).")
        array = array.astype(array.dtype.newbyteorder("="), copy=False)  # which pandas 2 needs
        if fields := array.dtype.names:
            if any(array.dtype[field].shape for field in fields):
                raise InputError("One of its fields holds arrays. Save one number in each.")
            return cls(pd.DataFrame({field: array[field].ravel() for field in fields}), True)
        return cls(pd.DataFrame(array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)), False)

    def example(self, column: int) -> str:
        return f"of type {self._table.dtypes.iloc[column]}"

    def is_category(self, column: int) -> bool:
        cells = self._table.iloc[:, column].dropna().tolist()
        is_text = pd.api.types.infer_dtype(cells) == "string"
        return (is_text and _repeats(cells)) or looks_like_dates(cells)

    def contents(self, numeric: dict[int, str], others: list[int]) -> Contents:
        for i, name in numeric.items():
            if self.kinds[i] == "text":
                raise InputError(
                    f"Column {name} is {self.example(i)}. Convert it to real "
                    "numbers, or leave it out with --columns."
                )
        if self._table.empty:
            raise InputError("It has no rows.")
        rows = self._table.iloc[:, list(numeric)].to_numpy(dtype=float, na_value=np.nan)
        places = np.arange(len(rows))
        edges = {
            i: Record(i, [self._table.index[i], *self._table.iloc[i]])
            for i in {*places[:EDGE].tolist(), *places[-EDGE:].tolist()}
        }
        check_for_summaries(edges, [], rows, self.unit)
        return Contents(rows, places, [self._table.iloc[:, i].to_numpy() for i in others])
