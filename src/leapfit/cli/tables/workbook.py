"""The records of a sheet in an .xlsx file."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator
from typing import Any, BinaryIO

import openpyxl

from ...core.errors import InputError
from ..reading import find, listed
from .layout import Record, find_layout

_HEAD = 100


def split_workbook(file: BinaryIO, name: str | None) -> Iterator[Record]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        tables = [s for s in sheets if find_layout(list(itertools.islice(_records(s), _HEAD)))]
        if name is not None:
            tables = [sheets[find(name, [sheet.title for sheet in sheets], "sheet")]]
        if len(tables) > 1:
            raise InputError(
                f"Several sheets have numbers: {listed(sheet.title for sheet in tables)}. "
                "Choose one with --sheet."
            )
        for sheet in tables:
            yield from _records(sheet)
    except InputError:
        raise
    except Exception as error:  # a damaged archive raises all sorts
        raise InputError(f"This is not a sound .xlsx file: {error}. Save it again.") from None


def _records(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs write a wrong size, which would cut the table short
    for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [_cell(value) for value in row]
        if any(cell != "" for cell in cells):
            # In a workbook, only a cell that is alone is a note: "#" may head a column.
            is_note = str(cells[0]).startswith("# ") and not any(cells[1:])
            yield Record(line, cells, is_note)


def _cell(value: Any) -> float | str:
    if type(value) in (int, float):
        return float(value)
    return "" if value is None else str(value).strip()
