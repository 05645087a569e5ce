"""Which lines of a program's output are rows, and which rows make one table."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from .fields import Field, is_name, is_overflow, is_separated, split_fields, words_and_ends

LETTER_OR_DIGIT = re.compile(r"[^\W_]")
MOST_HEADINGS = 4  # lines of text above a table; numbers further on are of something else

_NEAR = 50  # lines
_NOT_A_ROW = re.compile(
    r"\s*[#%!]|\W*(?:(?:grand|sub)\W*)?(?:totals?|sum|mean|average)[\s:,;|\"]"
    r"|\W*page\s+\d+(?![.\d])",
    re.IGNORECASE,
)
_SETTING = re.compile(r"=|:(?!\d)")


class Row(NamedTuple):
    line: int  # counted from 0
    fields: list[Field]
    is_named: bool = False  # some field is a name or a date

    def with_names_joined(self) -> Row:
        """`Mill Creek`, or a date and its time, as one field."""
        fields: list[Field] = []
        for named, group in itertools.groupby(self.fields, is_name):
            some = list(group)
            fields += [" ".join(map(str, some))] if named else some
        return self._replace(fields=fields)


def row_at(lines: list[str], line: int) -> Row | None:
    """None for a line that has no number."""
    if not LETTER_OR_DIGIT.search(text := lines[line]):
        return None
    fields = split_fields(text)
    if text.rstrip()[-1] in ",;" and _lacks_last_value(lines, line, len(fields)):
        fields.append(math.nan)
    if str not in map(type, fields):
        return Row(line, fields)
    if all(map(is_name, fields)) or _NOT_A_ROW.match(text):
        return None
    is_named = any(map(is_name, fields))
    # '*** NOTE ***' is text.
    is_banner = is_named and all(is_name(field) or is_overflow(field) for field in fields)
    return None if is_banner and is_overflow(fields[0]) else Row(line, fields, is_named)


def blocks(lines: list[str], start: int, end: int) -> Iterator[list[Row]]:
    """Runs of rows. Text ends one; empty and ruled lines do so only if the columns change."""
    block: list[Row] = []
    for line in range(start, end):
        if (row := row_at(lines, line)) is None:
            if block and LETTER_OR_DIGIT.search(lines[line]):
                yield block
                block = []
            continue
        if block and not _goes_on(lines, block[-1], row):
            yield block
            block = []
        block.append(row)
    if block:
        yield block


def has_plain_row(block: list[Row]) -> bool:
    return not all(row.is_named for row in block)


def is_table(lines: list[str], block: list[Row]) -> bool:
    """And not a remark that holds a number, or a list of settings such as `mesh = 40`."""
    return has_plain_row(block) or (len(block) > 1 and not _SETTING.search(lines[block[0].line]))


def headings_above(lines: list[str], line: int) -> Iterator[list[str]]:
    """Each way to read the nearest lines of text as headings, from the bottom up."""
    above = (lines[i] for i in range(line - 1, -1, -1) if LETTER_OR_DIGIT.search(lines[i]))
    for text in itertools.islice(above, MOST_HEADINGS):
        text = text.strip().lstrip("#%!")
        if re.search("[,;]", text):
            yield [word.strip().strip("\"'") for word in re.split("[,;]", text.rstrip(",;"))]
        yield [word.strip("\"'") for word, _ in words_and_ends(text)]
        yield [word.strip() for word in re.split(r"\s{2,}|\t|\|", text.strip(" |")) if word.strip()]


def is_remark(lines: list[str], row: Row, others: list[Row]) -> bool:
    """Whether it is words and whole numbers, such as `Steps 40` or units, beside rows of reals."""
    if not row.is_named or not others or "." in lines[row.line]:
        return False
    if any(is_name(field) and re.search(r"\d", str(field)) for field in row.fields):
        return False
    if row.line > others[-1].line and is_separated(lines[row.line]):
        return False
    return all(not other.is_named and "." in lines[other.line] for other in others)


def is_doubtful(lines: list[str], row: Row, others: list[Row]) -> bool:
    """Whether the first or the last line of a block may as well be a title or a remark."""
    if not row.is_named or not others:
        return False
    neighbour, text = min(others, key=lambda other: abs(other.line - row.line)), lines[row.line]
    if row.line < neighbour.line:
        heading = next((each for each in reversed(lines[: row.line]) if each.strip(" -=")), "")
        fields = split_fields(heading)
        is_headed = len(fields) == len(row.fields) and all(map(is_name, fields))
        if is_headed and ("." in text or "." not in lines[neighbour.line]):  # and so no units
            return False
    elif is_separated(text) or _is_aligned(lines, row, neighbour):
        return False
    names = [field for field in row.fields if is_name(field)]
    if any(re.search(r"\d", str(name)) for name in names):
        return False
    return not neighbour.is_named or ("." not in text and "." in lines[neighbour.line])


def overflowed_line(lines: list[str], rows: list[Row], start: int, end: int) -> int | None:
    """A line of asterisks among or beside the rows, that ends where one of their fields does.

    Any other is a ruled line.
    """
    first, last = rows[0].line, rows[-1].line
    while first > start and not LETTER_OR_DIGIT.search(lines[first - 1]):
        first -= 1
    while last + 1 < end and not LETTER_OR_DIGIT.search(lines[last + 1]):
        last += 1
    for line in range(first, last + 1):
        if "**" in (text := lines[line]) and not LETTER_OR_DIGIT.search(text):
            nearest = sorted(rows, key=lambda row: abs(row.line - line))[:2]
            ends = {end for row in nearest for _, end in words_and_ends(lines[row.line])}
            if len(text.rstrip(" \t|")) in ends:
                return line
    return None


def _lacks_last_value(lines: list[str], line: int, count: int) -> bool:
    """Whether the comma that ends a line opens an empty field, as the nearest other row shows."""
    for others in range(line - 1, -1, -1), range(line + 1, len(lines)):
        text = next((lines[i] for i in others[:_NEAR] if lines[i].rstrip()[-1:] not in ",;"), "")
        fields = split_fields(text)
        if is_separated(text) and len(fields) == count + 1 and any(map(is_name, fields)):
            return True
    return False


def _goes_on(lines: list[str], above: Row, row: Row) -> bool:
    touches, is_as_long = above.line == row.line - 1, len(above.fields) == len(row.fields)
    if not (above.is_named or row.is_named):
        return touches or is_as_long
    texts = lines[above.line], lines[row.line]
    if len({(bool(_SETTING.search(text)), is_separated(text)) for text in texts}) > 1:
        return False
    if not is_as_long:
        above, row = above.with_names_joined(), row.with_names_joined()
        places = ([*map(is_name, each.fields)] for each in (above, row))
        return above.is_named and row.is_named and touches and next(places) == next(places)
    return touches or (_is_aligned(lines, above, row) and "." in texts[0] and "." in texts[1])


def _is_aligned(lines: list[str], one: Row, other: Row) -> bool:
    """Whether the two are in the same fixed columns."""
    words = [words_and_ends(lines[row.line]) for row in (one, other)]
    if not all(len(each) == len(one.fields) == len(other.fields) for each in words):
        return False
    pairs = zip(one.fields, other.fields, *words, strict=True)
    ends = [(a[1], b[1]) for x, y, a, b in pairs if not (is_name(x) or is_name(y))]
    return bool(ends) and all(a == b for a, b in ends) and "  " in lines[other.line]
