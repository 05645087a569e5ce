"""The table of numbers in a program's output. What could be read in two ways is refused."""

from __future__ import annotations

import dataclasses
import math
import operator
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.errors import InputError
from .blocks import (
    LETTER_OR_DIGIT,
    MOST_HEADINGS,
    Row,
    blocks,
    has_plain_row,
    headings_above,
    is_doubtful,
    is_remark,
    is_table,
    overflowed_line,
    row_at,
)
from .fields import (
    Field,
    Formats,
    Unreadable,
    explain,
    is_bare_exponent,
    is_name,
    is_separated,
    is_spoilt,
    read_bare_exponent,
    split_fields,
    without_carriage_control,
)
from .markers import last_words, marked_line, pattern_of, quote


@dataclasses.dataclass(frozen=True)
class OutputTable:
    """Where the numbers are, and which are wanted. `Command` describes the fields."""

    after: str | None = None
    until: str | None = None
    columns: Any = None
    shape: Any = None

    def __post_init__(self) -> None:
        for name, marker in ("after", self.after), ("until", self.until):
            is_text = isinstance(marker, str) and marker.strip() and "\n" not in marker
            if not (marker is None or is_text):
                raise InputError(f"{name} is {marker!r}. Give text from one line of the output.")
        columns = _listed(self.columns)
        if self.columns is not None and not (
            columns and all(isinstance(each, str | int | np.integer) for each in columns)
        ):
            raise InputError(
                f"columns is {self.columns!r}. Give a heading, an index from 0, or a list of them."
            )
        sizes = _listed(self.shape)
        if self.shape is not None and not (
            all(isinstance(size, int | np.integer) and (size > 0 or size == -1) for size in sizes)
            and sizes.count(-1) <= 1
        ):
            raise InputError(f"shape is {self.shape!r}. Give one such as 20, (10, 2) or (-1, 2).")
        if columns and self.shape is not None and len(sizes) != 2:
            raise InputError("With columns, shape is that of the whole table, such as (-1, 7).")

    def read(self, text: str) -> np.ndarray:
        lines = _lines(text)
        return self._values(lines, self._rows(lines))

    def single_line(self, text: str) -> list[float]:
        """A log-density and its blobs."""
        lines = _lines(text)
        is_plain = self == OutputTable(self.after)
        rows = (is_plain and self._rows_of_marker(lines)) or self._rows(lines)
        if self.columns is None and re.search(r"\d,\d", lines[rows[0].line]):
            raise Unreadable(
                f"wrote a comma between digits in {quote(lines, rows[0].line)}. Have it write a "
                "decimal point, or give columns= if the comma parts two numbers"
            )
        if self.shape is None and len(rows) > 1:
            raise Unreadable(
                f"wrote {len(rows)} lines of numbers where one log-density was expected. Pass the "
                "Command as simulator=, or give the text just before the log-density as after="
            )
        return self._values(lines, rows).ravel().tolist()

    @property
    def _count(self) -> int | None:
        """Of the fields, if `shape` says it. No misreading can then keep the count."""
        sizes = _listed(self.shape)
        return math.prod(sizes) if sizes and -1 not in sizes else None

    def _rows(self, lines: list[str]) -> list[Row]:
        start = 0 if self.after is None else marked_line(lines, self.after) + 1
        beside, end = self._rows_of_marker(lines), len(lines)
        if self.until is not None:
            until = pattern_of(self.until)
            end = next((i for i in range(start, end) if until.search(lines[i])), -1)
            if end < 0:
                raise Unreadable(f"did not write {self.until!r}. {last_words(lines)}")
            below = self._all_pages(lines, start, end)
        elif beside:
            below = self._continuation(lines, start)
        else:
            below = self._one_table(lines, start)
        if not (rows := beside + below):
            where = "" if self.after is None else f" after {self.after!r}"
            named = next(blocks(lines, start, end), None) if self.columns is None else None
            hint = " If its rows hold names or dates, give columns=." if named else ""
            raise Unreadable(f"wrote no line of numbers{where}.{hint} {last_words(lines)}")
        if self._count is None and (line := overflowed_line(lines, rows, start, end)) is not None:
            raise Unreadable(
                f"wrote asterisks for a whole row in {quote(lines, line)}. Widen its format; or, "
                "if that is a ruled line, give the table's full shape="
            )
        if self.until is None:
            start, end = start or max(rows[0].line - 1, 0), min(end, rows[-1].line + 2)
        _check_passed_over(lines, rows, start, end)
        return rows

    def _tables(self, lines: list[str], start: int, end: int) -> list[list[Row]]:
        """Rows with names in them make a table only if `columns` can leave the names out."""
        found = list(blocks(lines, start, end))
        if self.columns is None:
            return [_without_remarks(lines, each) for each in found if has_plain_row(each)]
        found = [_trimmed(lines, block) for block in found]
        tables = [block for block in found if is_table(lines, block)]
        if any(map(has_plain_row, tables)):  # beside which 'step 1', 'step 2' are only a log
            tables = [each for each in tables if has_plain_row(each) or "." in lines[each[0].line]]
        if any(isinstance(column, str) for column in _listed(self.columns)):
            headed = [block for block in found if self._has_headings(lines, block)]
            # A table's heading is also within reach of a remark just below it.
            headed = [block for block in headed if is_table(lines, block)] or headed[:1]
            tables = [block for block in found if has_plain_row(block) or block in headed]
        return tables or found

    def _has_headings(self, lines: list[str], block: list[Row]) -> bool:
        wanted = {column for column in _listed(self.columns) if isinstance(column, str)}
        widths = {len(block[0].fields), len(block[0].with_names_joined().fields)}
        return any(
            len(headings) in widths and wanted <= set(headings)
            for headings in headings_above(lines, block[0].line)
        )

    def _one_table(self, lines: list[str], start: int) -> list[Row]:
        if not (tables := self._tables(lines, start, len(lines))):
            return []
        rows, plain = tables[0], next(filter(has_plain_row, tables), tables[0])
        is_by_index = not any(isinstance(column, str) for column in _listed(self.columns))
        if self.after is None:
            rival = tables[-1]
        else:
            if _texts_between(lines, start, rows[0].line) > MOST_HEADINGS:
                raise Unreadable(
                    f"wrote no numbers soon after {self.after!r}: the next are at "
                    f"{quote(lines, rows[0].line)}. If they are wanted, give nearer text as after="
                )
            # What looks like rows with names may be the headings of a table just below.
            is_near = _texts_between(lines, start, plain[0].line) <= MOST_HEADINGS
            rival = plain if is_by_index and is_near else rows
        if rival is not rows:
            raise Unreadable(
                f"wrote numbers in {len(tables)} places, among them {quote(lines, rows[0].line)} "
                f"and {quote(lines, rival[0].line)}. Give the text just above those that are "
                "wanted as after=, and that below them as until="
            )
        self._check_ends(lines, rows)
        return rows

    def _all_pages(self, lines: list[str], start: int, end: int) -> list[Row]:
        tables = self._tables(lines, start, end)
        if tables and any(row.is_named for row in tables[0]):  # later pages may have no headings
            width = len(tables[0][-1].with_names_joined().fields)
            tables = [
                block
                for block in blocks(lines, tables[0][0].line, end)
                if has_plain_row(block) or len(block[-1].with_names_joined().fields) == width
            ]
        rows = [row for table in tables for row in table]
        for table in tables:
            self._check_ends(lines, table, rows)
        return rows

    def _check_ends(self, lines: list[str], table: list[Row], rows: Sequence[Row] = ()) -> None:
        for row in (table[0], table[-1]) if self._count is None else ():
            others = [other for other in rows or table if other is not row]
            if is_doubtful(lines, row, others):
                raise Unreadable(
                    f"wrote {quote(lines, row.line)}, which may be a row of the table or a remark. "
                    "If it is a row, give the table's full shape=; if not, give its text as "
                    "after= or until="
                )

    def _rows_of_marker(self, lines: list[str]) -> list[Row]:
        """The numbers that follow the marker on its own line, as in 'ENERGY = 1.5 eV'."""
        if self.after is None:
            return []
        line = marked_line(lines, self.after)
        rest = pattern_of(self.after).split(lines[line])[-1]
        is_equation = self.after.rstrip().endswith("=") or rest.lstrip().startswith("=")
        fields: list[Field] = []
        for word in rest.lstrip(" \t=:").split():
            if not any(map(is_name, some := split_fields(word))):
                fields += some
            elif word.startswith("=") if fields else is_equation:
                raise Unreadable(
                    f"wrote no plain value after {self.after!r} in {quote(lines, line)}. Check "
                    "its input, and that after= is the text just before the value"
                )
            else:
                break
        is_decoration = not rest.strip("* \t") and lines[line].lstrip().startswith("*")
        return [Row(line, fields)] if fields and not is_decoration else []

    def _continuation(self, lines: list[str], start: int) -> list[Row]:
        following = (i for i in range(start, len(lines)) if LETTER_OR_DIGIT.search(lines[i]))
        line = next(following, None)
        if line is None or (row := row_at(lines, line)) is None or row.is_named:
            return []
        if self.shape is None:
            raise Unreadable(
                f"wrote numbers both beside {self.after!r} and below it, at {quote(lines, line)}. "
                "Give shape=-1 to read them all, or the whole heading as after="
            )
        return _without_remarks(lines, next(blocks(lines, line, len(lines))))

    def _values(self, lines: list[str], rows: list[Row]) -> np.ndarray:
        if not any(str in map(type, row.fields) for row in rows):
            places = self._chosen(self._arranged(rows), lines, rows)
            return np.array([field for row in rows for field in row.fields])[places]
        rows = self._with_exponents_read(lines, rows)
        if self.columns is not None and self.shape is None and not self._fits(lines, rows):
            rows = [row.with_names_joined() for row in rows]
        self._check_spoilt(lines, rows)
        # Places are chosen, not values, so that what is no number counts only where it is wanted.
        places = self._chosen(self._arranged(rows), lines, rows)
        fields = [(field, row.line) for row in rows for field in row.fields]
        for field, line in (fields[place] for place in places.flat):
            if isinstance(field, str):
                raise explain(field, quote(lines, line))
        return np.array([fields[place][0] for place in places.flat]).reshape(places.shape)

    def _fits(self, lines: list[str], rows: list[Row]) -> bool:
        """Whether each word of a name has a column of its own."""
        width, columns = len(rows[0].fields), _listed(self.columns)
        return all(len(row.fields) == width for row in rows) and all(
            any(len(each) == width and name in each for each in headings_above(lines, rows[0].line))
            for name in columns
            if isinstance(name, str)
        )

    def _with_exponents_read(self, lines: list[str], rows: list[Row]) -> list[Row]:
        if not (doubts := sum(is_bare_exponent(field) for row in rows for field in row.fields)):
            return rows
        formats = Formats([lines[row.line] for row in rows])
        count = sum(len(row.fields) for row in rows)
        by_count = {count: True, count + doubts: False}.get(self._count or 0)

        def read(field: Any, line: int) -> list[Field]:
            if not is_bare_exponent(field):
                return [field]
            as_one = formats.is_one_number(field, lines[line]) if by_count is None else by_count
            return [field] if as_one is None else read_bare_exponent(field, as_one)

        return [
            row._replace(fields=[each for field in row.fields for each in read(field, row.line)])
            for row in rows
        ]

    def _check_spoilt(self, lines: list[str], rows: list[Row]) -> None:
        """A spoilt field may hide several, so something else must vouch for the columns."""
        sound = {len(row.fields) for row in rows if not any(map(is_spoilt, row.fields))}
        columns = _listed(self.columns)
        for row in rows:
            if (first := next(filter(is_spoilt, row.fields), None)) is None:
                continue
            if self.shape is None:
                is_vouched = (
                    len(row.fields) in sound
                    or (not sound and self._has_headings(lines, rows) and str in map(type, columns))
                    or (not sound and all(_is_left_of(row.fields.index(first), c) for c in columns))
                )
            else:
                is_vouched = self._count == sum(len(each.fields) for each in rows)
            if not (columns and is_vouched):
                raise explain(first, quote(lines, row.line))

    def _arranged(self, rows: list[Row]) -> np.ndarray:
        """The place of each field in reading order."""
        places = np.arange(sum(len(row.fields) for row in rows))
        if self.shape is not None:
            try:
                return places.reshape(self.shape)
            except ValueError:
                raise Unreadable(
                    f"wrote {places.size} numbers, in lines {rows[0].line + 1} to "
                    f"{rows[-1].line + 1}, which do not make the shape {self.shape}. Check that it "
                    "ran to the end, and after= and until="
                ) from None
        for row in rows:
            if len(row.fields) != len(rows[0].fields):
                raise Unreadable(
                    f"wrote {len(rows[0].fields)} numbers in line {rows[0].line + 1} and "
                    f"{len(row.fields)} in line {row.line + 1}. If its lines wrap, give shape=, "
                    "such as -1 for one long row; otherwise mark the table with after= and until="
                )
        is_flat = self.columns is None and 1 in (len(rows), len(rows[0].fields))
        return places if is_flat else places.reshape(len(rows), -1)

    def _chosen(self, table: np.ndarray, lines: list[str], rows: list[Row]) -> np.ndarray:
        if self.columns is None:
            return np.atleast_1d(table)
        width = table.shape[1]
        indices = [_column(each, lines, rows[0].line, width) for each in _listed(self.columns)]
        return table[:, indices if np.ndim(self.columns) else indices[0]]


def _lines(text: str) -> list[str]:
    # As an editor counts them: splitlines also breaks at form feeds.
    return without_carriage_control(text.split("\n"))


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    is_many = isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
    return list(value) if is_many else [value]


def _is_left_of(place: int, column: str | int) -> bool:
    return not isinstance(column, str) and 0 <= column < place


def _texts_between(lines: list[str], start: int, end: int) -> int:
    return sum(bool(LETTER_OR_DIGIT.search(line)) for line in lines[start:end])


def _trimmed(lines: list[str], block: list[Row]) -> list[Row]:
    """Without a first or last line that is plainly no row."""
    inner = [
        row for row in block if not (row.is_named and row.line in (block[0].line, block[-1].line))
    ]
    start, end = (int(is_remark(lines, row, inner)) for row in (block[0], block[-1]))
    return block[start : len(block) - end]


def _without_remarks(lines: list[str], block: list[Row]) -> list[Row]:
    """Where no names are expected, a line such as `Mesh 40` is text."""
    plain = [row for row in block if not row.is_named]
    if len(plain) == len(block):
        return block
    return [row for row in block if not is_doubtful(lines, row, plain)]


def _check_passed_over(lines: list[str], rows: list[Row], start: int, end: int) -> None:
    """A row that cannot be read must not pass for text, and so shorten the table."""
    read, last = {row.line for row in rows}, rows[-1]
    width, is_listed = len(last.fields), is_separated(lines[last.line])
    for line in (line for line in range(start, end) if line not in read):
        text = lines[line]
        fields = split_fields(text.replace(",", " ")) if LETTER_OR_DIGIT.search(text) else []
        is_row = width > 1 and len(fields) >= width and not any(map(is_name, fields[:width]))
        if last.is_named and line == last.line + 1 and fields:
            # Such as `WELL3 DRY` or `Well 3 0.5`, with more rows below it or in the rows' own form.
            below = row_at(lines, line + 1) if line + 1 < len(lines) else None
            is_like = is_listed and is_separated(text) and len(split_fields(text)) == width
            is_between = below and below.is_named and len(below.fields) == width <= len(fields)
            is_row = is_row or (is_like and not row_at(lines, line)) or bool(is_between)
        if is_row:
            raise explain("", quote(lines, line))


def _column(column: str | int, lines: list[str], line: int, width: int) -> int:
    if not isinstance(column, str):
        if not -width <= column < width:
            raise Unreadable(f"wrote {width} columns, so none has the index {column}. Count from 0")
        return operator.index(column)
    for headings in headings_above(lines, line):
        if len(headings) == width and headings.count(column) == 1:
            return headings.index(column)
    raise Unreadable(
        f"wrote no line of {width} headings with {column!r} above its table. Give the column's "
        "index, from 0"
    )
