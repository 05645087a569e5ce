"""Which line of a table is its header, and where its rows begin."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...results.exports.tables import unguarded
from .numbers import is_number, is_text


class Record(NamedTuple):
    """A line that is not empty. A cell is text or, from a workbook, a float."""

    line: int
    cells: list[Any]
    is_marked: bool = False  # begins with #, which is still in its first cell


class Hints(NamedTuple):
    """What is known of a table besides its records."""

    line: int | None = None  # from --header, and 0 if there is none
    beside: Sequence[str] = ()  # from a file, for a table that has no header but in a comment
    wanted: Sequence[str] = ()  # names that a header would hold
    separator: str = ""  # a space for any white space, and none in a workbook


class Layout(NamedTuple):
    width: int
    numeric: list[int]  # the columns that are mostly numbers
    header: list[str] | None = None
    start: int = 0  # the first line that may be a row
    doubt: str | None = None  # why the header cannot be told from what is round it
    is_guess: bool = True  # no line has to be the header, so the first row might be

    def holds(self, record: Record) -> bool:
        """A line that begins with # is a row only where that may be the start of its label."""
        if record.line < self.start or not record.is_marked:
            return record.line >= self.start
        if 0 in self.numeric or not extent(record.cells) <= self.width <= len(record.cells):
            return False
        is_joined = not re.match(r"#+(\s|$)", record.cells[0])  # so a slip in it is no excuse
        return self.has_numbers(record.cells) or (is_joined and self.resembles(record.cells))

    def resembles(self, cells: list[Any]) -> bool:
        """Perhaps a row with a slip in it."""
        return extent(cells) == self.width and any(is_number(cells[i]) for i in self.numeric)

    def has_numbers(self, cells: list[Any]) -> bool:
        values = [cells[i] for i in self.numeric if i < len(cells)]
        return any(map(is_number, values)) and not any(map(is_text, values))


def find_layout(head: Sequence[Record], hints: Hints = Hints()) -> Layout | None:  # noqa: B008
    """None if the first records of a table hold no number."""
    below = [record for record in head if record.line > (hints.line or 0)]
    plain = [record for record in below if not record.is_marked]
    numbered = [record for record in plain if any(map(is_number, record.cells))] or [
        r for r in below if r.cells[0].strip("#") and any(map(is_number, r.cells[1:]))
    ]  # every label may begin with #
    if not numbered:
        return None
    # From the bottom, so that the rows win a tie with a title.
    width = Counter(extent(record.cells) for record in numbered[::-1]).most_common(1)[0][0]
    body = [record for record in numbered if extent(record.cells) == width]
    numeric = [
        i for i in range(width) if 2 * sum(is_number(row.cells[i]) for row in body) >= len(body)
    ]
    layout = Layout(width, numeric)
    if hints.line:
        return _with_given_header(layout, head, hints.line, hints.separator)
    first = next((record for record in plain if layout.has_numbers(record.cells)), body[0])
    above = [record for record in plain if record.line < first.line]
    if hints.line is None:
        is_wanted = hints.wanted and set(hints.wanted) <= set(_words(first))
        if (is_wanted or _counts_columns(first.cells[:width])) and len(body) > 1:
            return _headed(layout, first, _words(first))
        if headers := [record for record in above if _could_head(record, numeric)]:
            doubt = _rival(headers[-1], headers[:-1], numeric)
            return _headed(layout, headers[-1], _words(headers[-1]))._replace(doubt=doubt)
    comments = [record for record in head if record.is_marked and record.line < first.line]
    if len(hints.beside) == width:
        layout = layout._replace(header=list(hints.beside), is_guess=False)
    elif hints.line is None and (
        commented := _with_comment_header(layout, comments, hints.separator)
    ):
        return commented
    doubt = None
    if above:
        doubt = (
            f"Line {above[-1].line} is not a row of numbers, nor a header with a name for each of "
            f"{width} columns. Mend it; or, if it is a title, begin it with #."
        )
    start = next(filter(layout.holds, comments), first).line
    return layout._replace(start=start, doubt=doubt, is_guess=layout.is_guess and hints.line != 0)


def unmarked(cells: list[Any]) -> list[Any]:
    """The cells of a comment, without its mark."""
    first = cells[0].lstrip("# \t").strip('"')
    return [first, *cells[1:]] if first else cells[1:]


def extent(cells: Sequence[Any]) -> int:
    """The number of cells, less the empty ones at the end."""
    count = len(cells)
    while count and isinstance(cells[count - 1], str) and not cells[count - 1].strip():
        count -= 1
    return count


def _headed(layout: Layout, record: Record, names: list[str]) -> Layout:
    width = max(layout.width, extent(names))
    return layout._replace(width=width, header=names, start=record.line + 1, is_guess=False)


def _with_given_header(layout: Layout, head: Sequence[Record], line: int, separator: str) -> Layout:
    for record in (record for record in head if record.line == line):
        for names in _readings(record, separator) if record.is_marked else [_words(record)]:
            spare = extent(names) - layout.width  # the last columns may be empty
            if spare == 0 or (spare > 0 and not record.is_marked):
                return _headed(layout, record, names)
    doubt = (
        f"Line {line} does not have a name for each of {layout.width} columns. Give --header the "
        "line that has, counted from 1."
    )
    return layout._replace(start=line + 1, doubt=doubt)


def _with_comment_header(layout: Layout, comments: list[Record], separator: str) -> Layout | None:
    """A comment that is split as the rows are beats one that only has as many words."""
    found: dict[bool, dict[tuple[str, ...], Record]] = {}
    for comment in (comment for comment in comments if not layout.holds(comment)):
        for names in _readings(comment, separator):
            is_setting = any(name == "=" or name.endswith(":") for name in names)
            if extent(names) == layout.width and any(map(is_text, names)) and not is_setting:
                is_resplit = len(comment.cells) < layout.width
                found.setdefault(is_resplit, {})[tuple(names)] = comment
                break
    if not found:
        return None
    *others, (best, header) = found[min(found)].items()
    doubt = None
    if others:
        lines = others[-1][1].line, header.line
        doubt = (
            f"The comments in line {lines[0]} and line {lines[1]} both look like its header. Add "
            f"--header {lines[0]} or --header {lines[1]}."
        )
    return _headed(layout, header, list(best))._replace(doubt=doubt, is_guess=True)


def _readings(comment: Record, separator: str) -> list[list[str]]:
    """The names that a line which begins with # may hold, the likeliest first."""
    typed = _words(comment)
    names = unmarked(typed)
    text = " ".join(names)  # numpy.savetxt writes its header as given, whatever parts the numbers
    if typed[0] == "#":
        is_name = not separator.isspace()
    else:  # the sign stands for "number" before "of", or if it does in another name
        is_name = bool(re.match(r"# ?of\b", typed[0], re.I)) or "#" in {w[:1] for w in typed[1:]}
    return [typed if is_name else names, re.split(r"\s*[,;]\s*", text), text.split()]


def _could_head(record: Record, numeric: list[int]) -> bool:
    """It names every column of numbers but for an index. A name may be a year, but not 1.5."""
    words = _words(record) + [""] * (numeric[-1] + 1 if numeric else 0)
    names = [words[i] for i in numeric if i or words[i] or len(numeric) == 1]
    is_measure = (is_number(name) and not name.isdigit() for name in names)
    return all(names) and any(map(is_text, names)) and not any(is_measure)


def _rival(header: Record, others: list[Record], numeric: list[int]) -> str | None:
    """The lower of two neighbours may be units, or a row with a slip in it."""
    has_numbers = any(is_number(header.cells[i]) for i in numeric)
    if not others or (others[-1].line < header.line - 1 and not has_numbers):
        return None
    return (
        f"Line {others[-1].line} and line {header.line} both look like its header. Delete the one "
        "that is not, or begin it with #."
    )


def _counts_columns(cells: list[Any]) -> bool:
    """pandas heads a table that has no names with 0, 1, 2, ..."""
    words = _words(Record(0, cells))
    words = words[1:] if words[0] == "" else words
    return len(cells) > 1 and words == [str(i) for i in range(len(words))]


def _words(record: Record) -> list[str]:
    return [
        f"{cell:.15g}" if isinstance(cell, float) else " ".join(unguarded(cell).split())
        for cell in record.cells
    ]
