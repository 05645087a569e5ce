"""Rows of numbers that are no observations: a header of years, or a line of totals."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ...core.errors import InputError
from .layout import Record
from .numbers import parse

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
