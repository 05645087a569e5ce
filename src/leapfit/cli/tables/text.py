"""The records of a text file, split at whichever separator makes a table of it."""

from __future__ import annotations

import contextlib
import csv
import functools
import itertools
import re
from collections.abc import Iterable, Iterator

from ...core.errors import InputError
from .layout import Hints, Record, find_layout
from .numbers import is_missing, is_number, is_text

_SEPARATORS = ("\t", ";", ",", "|", " ")  # a space stands for any run of white space
_HEAD_LINES, _HEAD_CHARACTERS = 400, 60_000
_COMMENT = re.compile(r"\s*#+(?!N/A|[A-Z/0]+[!?])\s*")  # not Excel's #N/A or #DIV/0!
_DIRECTIVE = re.compile(r'"?sep=(.)"?\s*')


def split_text(
    file: Iterable[str], decimal: str | None, hints: Hints
) -> tuple[Iterator[Record], str]:
    """The records and their separator. The file is read once, so it may be a pipe."""
    lines = iter(file)
    head = _head(lines)
    if any("\0" in line for line in head):
        raise InputError("This is not UTF-8 text. Save it as UTF-8, .xlsx, .parquet or .npy.")
    if head and (directive := _DIRECTIVE.fullmatch(head[0])):
        head[0], separator = "", directive[1]
    else:
        separator = _choose_separator(head, decimal, hints)
    return _records(itertools.chain(head, lines), separator), separator


def _head(lines: Iterator[str]) -> list[str]:
    head, rows, characters = [], 0, 0
    for line in lines:
        head.append(line)
        if line.strip() and not _COMMENT.match(line):
            rows, characters = rows + 1, characters + len(line)
        if rows >= _HEAD_LINES or (rows >= 20 and characters > _HEAD_CHARACTERS):
            break
    return head


def _choose_separator(head: list[str], decimal: str | None, hints: Hints) -> str:
    merits = {separator: _merit(head, separator, hints) for separator in _SEPARATORS}
    has_header, share, is_wide = merits["\t"]
    if has_header and is_wide and share > 0.5:  # so spaces are part of a cell
        del merits[" "]
    best = max(merits, key=merits.__getitem__)
    is_bare = all(is_number(line) or not line.strip() or _COMMENT.match(line) for line in head)
    if best == "," and is_bare and merits[best] == (False, 1, True):
        if decimal is None:
            raise InputError(
                "It may be two columns of whole numbers, or one with decimal commas. Add a header; "
                "or --decimal . for the first, or --decimal , for the second."
            )
        return ";" if decimal == "," else ","
    return best


def _merit(head: list[str], separator: str, hints: Hints) -> tuple[bool, float, bool]:
    """A header that fits the rows counts most, and then the share of cells that are numbers."""
    records: list[Record] = []
    with contextlib.suppress(InputError):  # it is raised again, if this separator is chosen
        records.extend(_records(head, separator))
    if (layout := find_layout(records, hints._replace(separator=separator))) is None:
        return False, 0, False
    rows = list(filter(layout.holds, records))
    cells = [cell for row in rows for cell in row.cells if not is_missing(cell)]
    # At the wrong mark, most rows may pass for titles above the few that it splits.
    titles = sum(not record.is_marked and record.line < layout.start - 1 for record in records)
    share = sum(map(is_number, cells)) / max(len(cells) + titles, 1)
    # A row that is split at the wrong mark is text, and could pass for a header.
    words = re.split(r"[\s,;|]+", " ".join(layout.header or []))
    fits = any(map(is_text, words)) or (layout.width > 1 and layout.header is not None)
    is_filled = any(len(row.cells) >= layout.width for row in rows)
    return fits and is_filled and not layout.doubt, share, layout.width > 1


def _records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    comments: list[Record] = []
    last = previous = 0
    is_quoted = False
    split = functools.partial(csv.reader, delimiter=separator, skipinitialspace=True)

    def uncommented() -> Iterator[str]:
        nonlocal last, is_quoted
        for last, line in enumerate(lines, 1):
            text = " ".join(line.split()) + "\n" if separator == " " else line
            if not is_quoted and _COMMENT.match(line):
                comments.append(Record(last, next(split([text.strip(" \r\n")])), True))
            else:
                is_quoted = True  # if the reader asks for more before it gives a record
                yield text

    try:
        for cells in split(uncommented()):
            is_quoted = False
            yield from comments
            comments.clear()
            if last > previous + 1 and any(_holds_rows(cell, separator) for cell in cells):
                raise InputError(
                    f"A quote in line {previous + 1} is not closed, and swallows the rows below. "
                    "Close it, or delete it."
                )
            previous = last
            if any(map(str.strip, cells)):
                yield Record(last, cells)
        yield from comments
    except csv.Error as error:
        raise InputError(f"Line {last} cannot be read: {error}. Check its quotes.") from None


def _holds_rows(cell: str, separator: str) -> bool:
    """A note may run over several lines, but those do not look like rows."""
    lines = [line.split(separator) for line in cell.split("\n")[1:]]
    return any(len(words) > 1 and any(map(is_number, words)) for words in lines)
