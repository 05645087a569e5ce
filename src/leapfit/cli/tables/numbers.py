"""Numbers as they are written: with a decimal point or comma, and with grouped digits."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from ...core.errors import InputError

_MISSING = re.compile(r"|[+-]?(nan|inf|infinity)|n/?a|null|none|[-?.]|#(n/a|[a-z/0]+[!?])", re.I)
_SPELLINGS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "D": "e", "d": "e", "E": "e"}  # Fortran writes 1.5D+03
    | dict.fromkeys("'\N{RIGHT SINGLE QUOTATION MARK}\xa0\u2009\u202f", " ")
)


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse(cell: Any, mark: str) -> float | None:
    """None for what is not a number with this decimal mark."""
    if isinstance(cell, float):
        return cell
    text = cell.translate(_SPELLINGS).strip()
    if not _PATTERNS[mark].fullmatch(text):
        return None
    return float(re.sub(rf"[^\de+{mark}-]", "", text).replace(",", "."))


def is_number(cell: Any) -> bool:
    return any(parse(cell, mark) is not None for mark in _PATTERNS)


def is_missing(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_MISSING.fullmatch(cell.strip()))


def is_text(cell: Any) -> bool:
    return not is_number(cell) and not is_missing(cell)


def decimal_mark(cells: Iterable[tuple[int, Any]], usual: str | None) -> str:
    """The mark that numbered cells prove. `1.234` proves none, and passes if a point is `usual`."""
    proofs: dict[str, str] = {}
    doubt = None
    for line, cell in cells:
        readings = {mark: parse(cell, mark) for mark in _PATTERNS}
        fitting = [mark for mark, value in readings.items() if value is not None]
        if len(fitting) == 1:
            proofs.setdefault(fitting[0], f"{cell.strip()!r} in line {line}")
        elif readings["."] != readings[","] and (usual is None or usual not in cell):
            doubt = doubt or f"In line {line}, {cell!r} may be {readings['.']} or {readings[',']}."
    if len(proofs) > 1:
        raise InputError(
            f"It has decimal points, as in {proofs['.']}, and decimal commas, as in "
            f"{proofs[',']}. Use one kind."
        )
    if doubt and not proofs:
        raise InputError(f"{doubt} Add --decimal . for the first, or --decimal , for the second.")
    return next(iter(proofs), ".")
