"""The table of numbers in a program's output. What could be read in two ways is refused."""

from __future__ import annotations

import dataclasses
import math
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError

_OVERFLOW = float("nan")  # Fortran's asterisks; told from other NaN by its identity
_MOST_HEADINGS = 4  # lines of text after a marker; numbers further on are of something else

_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD]?[-+]\d+|[eEdD]\d+)?")
_EXPONENT = re.compile(r"(?<=[\d.])(?:[dD]|(?=[+-]\d{3}$))")
# A minus sign, or asterisks, may fill a field up to the one before.
_FIELD_BORDER = re.compile(
    r"(?<=[\d.])(?=-\d*\.|\*\*|-Inf)|(?<=\*\*)(?=[-\d.])|(?<=[eEdD][+-]\d\d)(?=-)"
)
_OTHER_NAN = re.compile(r"NA|[-+]?(?:(?i:nan)(?:[QS]|\(\w*\))|1\.#(?:IND|[QS]NAN)\S*)")
_REPEAT = re.compile(r"(\d+)\*([^*]+)")  # list-directed output may write 3*0.5
_RUN_TOGETHER = re.compile(r"(?<!\S)[-\d]*\.[-+\dEeDd]+\.\d[-+.\dEeDd]*(?!\S)")
_ONLY_DIGITS_AND_SIGNS = re.compile(r"[-+\d.,;|*EeDd\s]+")


class Unreadable(ValueError):
    """Says what the program did, and the remedy."""


class _Row(NamedTuple):
    line: int  # counted from 0
    numbers: list[float]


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
                f"wrote a comma between digits in {_quote(lines, rows[0].line)}. Have it write a "
                "decimal point, or give columns= if the comma parts two numbers"
            )
        if self.shape is None and len(rows) > 1:
            raise Unreadable(
                f"wrote {len(rows)} lines of numbers where one log-density was expected. Pass the "
                "Command as simulator=, or give the text just before the log-density as after="
            )
        return self._values(lines, rows).ravel().tolist()

    def _values(self, lines: list[str], rows: list[_Row]) -> np.ndarray:
        # Places are chosen, not values, so that an overflow counts only where it is wanted.
        places = self._chosen(self._arranged(rows), lines[: rows[0].line])
        numbers = [number for row in rows for number in row.numbers]
        values = np.array(numbers)[places]
        if any(numbers[place] is _OVERFLOW for place in places[np.isnan(values)]):
            raise Unreadable("wrote asterisks for a number too wide for its format. Widen that")
        return values

    def _rows(self, lines: list[str]) -> list[_Row]:
        start = 0 if self.after is None else _marked_line(lines, self.after) + 1
        rows, end = self._rows_of_marker(lines), len(lines)
        if self.until is not None:
            until = _whole_words(self.until)
            end = next((i for i in range(start, end) if until.search(lines[i])), -1)
            if end < 0:
                raise Unreadable(f"did not write {self.until!r}. {_last_words(lines)}")
            blocks = list(_blocks(lines, start, end))
            rows += [row for block in blocks for row in block]
        elif self.after is None:
            blocks = list(_blocks(lines, start, end))
            if len(blocks) > 1:
                first, second = (_quote(lines, block[0].line) for block in (blocks[0], blocks[-1]))
                raise Unreadable(
                    f"wrote numbers in {len(blocks)} places, the first at {first} and the last at "
                    f"{second}. Give the text just above those that are wanted as after="
                )
            rows = blocks[0] if blocks else []
        elif rows:
            rows += self._continuation(lines, start)
        else:
            rows = next(_blocks(lines, start, end), [])
            headings = lines[start : rows[0].line] if rows else []
            if sum(bool(_LETTER_OR_DIGIT.search(line)) for line in headings) > _MOST_HEADINGS:
                raise Unreadable(
                    f"wrote no numbers soon after {self.after!r}: the next are at "
                    f"{_quote(lines, rows[0].line)}. If they are wanted, give nearer text as after="
                )
        if not rows:
            where = "" if self.after is None else f" after {self.after!r}"
            raise Unreadable(f"wrote no line of numbers{where}. {_last_words(lines)}")
        if self.until is None:
            start, end = start or max(rows[0].line - 1, 0), min(end, rows[-1].line + 2)
        _check_passed_over(lines, rows, start, end)
        return rows

    def _rows_of_marker(self, lines: list[str]) -> list[_Row]:
        """The numbers that follow the marker on its own line, as in 'ENERGY = 1.5 eV'."""
        if self.after is None:
            return []
        line = _marked_line(lines, self.after)
        rest, numbers = _whole_words(self.after).split(lines[line], maxsplit=1)[1], []
        is_equation = self.after.rstrip().endswith("=") or rest.lstrip().startswith("=")
        for word in _FIELD_BORDER.sub(" ", rest.lstrip(" \t=:")).split():
            if (some := _numbers(word)) is not None:
                numbers += some
            elif word.startswith("=") if numbers else is_equation:
                raise Unreadable(
                    f"wrote no plain value after {self.after!r} in {_quote(lines, line)}. Check "
                    "its input, and that after= is the text just before the value"
                )
            else:
                break
        is_decoration = not rest.strip("* \t") and lines[line].lstrip().startswith("*")
        return [_Row(line, numbers)] if numbers and not is_decoration else []

    def _continuation(self, lines: list[str], start: int) -> list[_Row]:
        following = (i for i in range(start, len(lines)) if _LETTER_OR_DIGIT.search(lines[i]))
        if (line := next(following, None)) is None or _row(lines, line) is None:
            return []
        if self.shape is None:
            raise Unreadable(
                f"wrote numbers both beside {self.after!r} and below it, at {_quote(lines, line)}. "
                "Give shape=-1 to read them all, or the whole heading as after="
            )
        return next(_blocks(lines, line, len(lines)))

    def _arranged(self, rows: list[_Row]) -> np.ndarray:
        """The place of each number in reading order."""
        places = np.arange(sum(len(row.numbers) for row in rows))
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
            if len(row.numbers) != len(rows[0].numbers):
                raise Unreadable(
                    f"wrote {len(rows[0].numbers)} numbers in line {rows[0].line + 1} and "
                    f"{len(row.numbers)} in line {row.line + 1}. If its lines wrap, give shape=, "
                    "such as -1 for one long row; otherwise mark the table with after= and until="
                )
        is_flat = self.columns is None and 1 in (len(rows), len(rows[0].numbers))
        return places if is_flat else places.reshape(len(rows), -1)

    def _chosen(self, table: np.ndarray, above: list[str]) -> np.ndarray:
        if self.columns is None:
            return np.atleast_1d(table)
        indices = [_column(each, above, table.shape[1]) for each in _listed(self.columns)]
        return table[:, indices if np.ndim(self.columns) else indices[0]]


def _lines(text: str) -> list[str]:
    return text.split("\n")  # as an editor counts them: splitlines also breaks at form feeds


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    is_many = isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
    return list(value) if is_many else [value]


def _marked_line(lines: list[str], marker: str) -> int:
    """The last with the marker, provided that the others are earlier rounds of the same line."""
    pattern = _whole_words(marker)
    marked = [i for i, line in enumerate(lines) if marker in line and pattern.search(line)]
    wordings = {_wording(lines[i]): i for i in marked}
    if not wordings:
        raise Unreadable(f"did not write {marker!r}. {_last_words(lines)}")
    if len(wordings) == 1:
        return next(iter(wordings.values()))
    # 'END OF RESULTS' is no rival to 'RESULTS', but a later 'RESULTS ARE INVALID' is.
    words = _wording(marker)
    exact = wordings.get(words)
    if exact is None or any(i > exact and w[: len(words)] == words for w, i in wordings.items()):
        first, second, *_ = (_quote(lines, line) for line in wordings.values())
        raise Unreadable(f"wrote {marker!r} in {first} and in {second}. Give more text as after=")
    return exact


def _whole_words(marker: str) -> re.Pattern[str]:
    """So that 'Y1' is not found in 'Y10'."""
    start, end = r"(?<!\w)" * marker[0].isalnum(), r"(?!\w|\.\d)" * marker[-1].isalnum()
    return re.compile(start + re.escape(marker) + end)


def _wording(line: str) -> tuple[str, ...]:
    """Its words, without the numbers. Asterisks or NaN must not make an earlier round the last."""
    words = re.findall(r"[^\W\d_]+", _NUMBER.sub(" ", line))
    return tuple(word for word in words if _numbers(word) is None)


def _blocks(lines: list[str], start: int, end: int) -> Iterator[list[_Row]]:
    """Text ends a block. Empty and ruled lines do so only if the number of columns changes."""
    block: list[_Row] = []
    for line in range(start, end):
        if (numbers := _row(lines, line)) is None:
            if block and _LETTER_OR_DIGIT.search(lines[line]):
                yield block
                block = []
            continue
        if block and block[-1].line < line - 1 and len(numbers) != len(block[0].numbers):
            yield block
            block = []
        block.append(_Row(line, numbers))
    if block:
        yield block


def _row(lines: list[str], line: int) -> list[float] | None:
    text = lines[line]
    if _LETTER_OR_DIGIT.search(text):
        return _numbers(text)
    if set(text.strip()) == {"*"}:
        # A ruled line, unless it stands in a column of numbers, in a field like theirs.
        for step in -1, 1:
            other = line
            while 0 <= other < len(lines) and lines[other] == text:
                other += step
            beside = lines[other] if 0 <= other < len(lines) else ""
            if len(beside.rstrip()) == len(text.rstrip()) and len(_numbers(beside) or ()) == 1:
                return [_OVERFLOW]
    return None


def _numbers(text: str) -> list[float] | None:
    """Those of a line that holds nothing else."""
    try:
        if "_" not in text:
            return list(map(float, text.split())) or None
    except ValueError:
        pass
    if separator := next((mark for mark in ";," if mark in text), None):
        fields = text.rstrip().removesuffix(separator).split(separator)
        words = [field.strip() or "NA" for field in fields]
    else:
        words = _FIELD_BORDER.sub(" ", text.replace("|", " ")).split()
    numbers: list[float] = []
    for word in words:
        repeat = _REPEAT.fullmatch(word)
        if (number := _number(repeat[2] if repeat else word)) is None:
            return None
        numbers += [number] * (int(repeat[1]) if repeat else 1)
    return numbers or None


def _number(word: str) -> float | None:
    if _OTHER_NAN.fullmatch(word):
        return math.nan
    if set(word) == {"*"} and len(word) > 1:
        return _OVERFLOW
    try:
        return None if "_" in word else float(_EXPONENT.sub("e", word) if "." in word else word)
    except ValueError:
        return None


def _check_passed_over(lines: list[str], rows: list[_Row], start: int, end: int) -> None:
    """A row that cannot be read must not pass for text, and so shorten the table."""
    read, width = {row.line for row in rows}, len(rows[0].numbers)
    for line in (line for line in range(start, end) if line not in read):
        text = lines[line]
        words = text.replace(",", " ").split()
        if _RUN_TOGETHER.search(text) and _ONLY_DIGITS_AND_SIGNS.fullmatch(text):
            raise Unreadable(f"ran numbers together in {_quote(lines, line)}. Widen their format")
        if width > 1 and len(words) >= width and _numbers(" ".join(words[:width])):
            raise Unreadable(
                f"wrote more than numbers in {_quote(lines, line)}. If that is not a row of the "
                "table, give its text as after= or until="
            )


def _column(column: str | int, above: list[str], width: int) -> int:
    if not isinstance(column, str):
        if not -width <= column < width:
            raise Unreadable(f"wrote {width} columns, so none has the index {column}. Count from 0")
        return operator.index(column)
    nearest = [line for line in above if _LETTER_OR_DIGIT.search(line)][-_MOST_HEADINGS:]
    for line in reversed(nearest):
        text = line.strip().lstrip("#%!").replace("|", " ")
        words = re.split("[,;]", text) if re.search("[,;]", text) else text.split()
        headings = [word.strip().strip("\"'") for word in words]
        if len(headings) == width and headings.count(column) == 1:
            return headings.index(column)
    raise Unreadable(
        f"wrote no line of {width} headings with {column!r} above its table. Give the column's "
        "index, from 0"
    )


def _quote(lines: list[str], line: int) -> str:
    return f"line {line + 1} ({lines[line].strip()[:80]!r})"


def _last_words(lines: list[str]) -> str:
    last = next((line.strip() for line in reversed(lines) if line.strip()), "")
    return f"It ended with {last[-200:]!r}. Check its input, and output=, after= and until="
