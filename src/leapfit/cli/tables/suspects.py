"""Lines that are no observations: a header of years, totals, units or a note."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ...core.errors import InputError
from .layout import Record
from .numbers import is_number, is_text, parse

EDGE = 12  # the rows at either end among which summaries are looked for

_FEWEST_ROWS, _RARE, _FAR = 10, 0.05, 5  # _FAR is in ranges of the other rows
_SUMMARY = re.compile(
    r"\W*(grand |sub-?|overall |column )?(totals?|sum|mean|average|avg|median|variance"
    r"|st(andar)?d?\W*(dev(iation)?|err(or)?)|std)( value| ?[(±].*)?\W*",
    re.IGNORECASE,
)
# Each of these is also a name, as of South Dakota, so its numbers must bear it out.
_STATISTICS = {
    r"s\.?d\.?": lambda rows: rows.std(0, ddof=1),
    r"s\.?e\.?(m\.?)?": lambda rows: rows.std(0, ddof=1) / len(rows) ** 0.5,
    r"min(imum)?\.?": lambda rows: rows.min(0),
    r"max(imum)?\.?": lambda rows: rows.max(0),
    r"n|count": len,
}
_NOTE = re.compile(r"[*†‡§]|(foot)?notes?\b|sources?\b|\(?\w\)\s+\w|\[\w\]\s", re.IGNORECASE)
_STARTS_AS_NUMBER = re.compile(r"[-+.\d]+(?![) ]+[A-Za-z]{3})")  # as a row with a slip in it does
_SAID_TO_BE_MISSING = re.compile(r"[+-]?nan|#?n/?a|null|none", re.IGNORECASE)


def is_footnote(record: Record, numeric: list[int]) -> bool:
    """Of a line below the last row: words in the first cell, and no number in any."""
    first, *rest = record.cells
    if not rest or _STARTS_AS_NUMBER.match(str(first)) or not is_text(first):
        return False
    if any(map(is_number, rest)):
        return False
    is_prose = 0 in numeric and len(first.split()) > 1
    return is_prose or (not any(rest) and bool(_NOTE.match(first.strip())))


def check_end(record: Record, numeric: list[int], is_first: bool) -> None:
    """Refuse a first or last line whose numbers may be those of units, or of a note."""
    cells = [record.cells[i] for i in numeric]
    values = {value for cell in cells if (value := _value(cell)) is not None}
    texts = [cell for cell in cells if is_text(cell)]
    is_prose = any(_NOTE.match(text) or len(text.split()) > 2 for text in texts)
    # A note may give a year, and 1 is the unit of a pure number.
    if (values and is_prose) or (values == {1} and texts and is_first):
        raise _no_row(record)


def check_empty(record: Record, numeric: list[int], others: Sequence[Record] | None = None) -> None:
    """Refuse a line with no number that may be units or a note, and would be a row of gaps.

    A first or last line is given the `others`, and must also have a label like theirs.
    """
    cells = [record.cells[i] for i in numeric]
    if len(record.cells) == 1 or any(map(is_number, cells)):
        return
    if any(_SAID_TO_BE_MISSING.fullmatch(cell.strip()) for cell in cells):
        return
    if any(is_text(cell) and not _STARTS_AS_NUMBER.match(cell) for cell in cells):
        raise _no_row(record)
    labels = [i for i, cell in enumerate(record.cells) if i not in numeric and is_text(cell)]
    if others and not (labels and all(_is_like(record.cells[i], others, i) for i in labels)):
        raise _no_row(record)


def _no_row(record: Record) -> InputError:
    text = ", ".join(str(cell) for cell in record.cells if cell != "")
    return InputError(
        f"Line {record.line} ({text!r:.60}) looks like units or a note, and not like a row. "
        "Delete it, or begin it with #. If it is a row, write NA for each missing number."
    )


def _is_like(label: str, others: Sequence[Record], column: int) -> bool:
    """Whether another row has this label, or one that differs in its digits or last capital."""
    forms = [
        re.sub(r"\d+|[A-Z]$", "0", str(each).strip())
        for each in (label, *(other.cells[column] for other in others))
    ]
    return forms[0] in forms[1:]


def check_first_row(rows: Sequence[Record], numeric: list[int], has_header: bool) -> None:
    """Refuse a first row that is unlike the others in a way that a header would be."""
    cells = [[_value(row.cells[i]) for i in numeric] for row in rows]
    values = np.array([row for row in cells if None not in row], dtype=float)
    if len(values) < 2 or None in cells[0] or len(set(cells[0])) < max(len(numeric), 1):
        return
    rest = values[1:]
    traits = [(values % 1 == 0) & (values >= 1500) & (values <= 2200)]
    if not has_header and len(rest) >= _FEWEST_ROWS:
        middle, span = np.median(rest, 0), np.ptp(rest, 0)
        traits += [values % 1 == 0, np.abs(values - middle) > _FAR * span]
        if (rest.round(4) != rest).mean() > 0.5:
            traits.append(values.round(2) == values)
    if any(trait[0].all() and trait[1:].all(1).mean() < _RARE for trait in traits):
        line = rows[0].line
        raise InputError(
            f"Line {line} is unlike the rows below it, and may be a header whose names are "
            f"numbers. If it is, add --header {line}; if the table has none, add --header 0."
            + (" If the comment above is the header, give its line." if has_header else "")
        )


def check_for_summaries(
    edges: dict[int, Record], others: Sequence[Record], rows: np.ndarray, unit: str
) -> None:
    """`edges` are the records at both ends, by their index in `rows`."""
    for index, record in sorted(edges.items()):
        for label in record.cells:
            if isinstance(label, str) and _is_summary(label.strip(), rows, index):
                is_category = any(
                    label in other.cells and other.line != record.line
                    for other in (*others, *edges.values())
                )
                if not is_category or label.strip().lower().startswith("sub"):
                    raise InputError(
                        f"{unit.capitalize()} {record.line} says {label!r}, so is no observation. "
                        "Delete it and any like it; or, if it is one, give it another label."
                    )


def _is_summary(label: str, rows: np.ndarray, index: int) -> bool:
    for pattern, statistic in _STATISTICS.items():
        if index >= _FEWEST_ROWS and re.fullmatch(pattern, label, re.IGNORECASE):
            with np.errstate(all="ignore"):
                return np.allclose(rows[index], statistic(rows[:index]), rtol=0.05, atol=0)
    return bool(_SUMMARY.fullmatch(label))


def _value(cell: float | str) -> float | None:
    value = parse(cell, ".")
    return parse(cell, ",") if value is None else value
