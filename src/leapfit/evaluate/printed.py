"""The numbers with which a program ends its output."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..core.errors import LeapfitWarning

# Flang and Intel Fortran break the line of a `print *` at 80 columns, unless these are set.
NO_WRAPPING = {"FORT_FMT_RECL": str(10**7), "FORT_FMT_NO_WRAP_MARGIN": "true"}

_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])(?:[dD]|(?=[+-]\d{3}$))")
_TOUCHING = re.compile(r"(?<=[eEdD][+-]\d\d)(?=-)")  # a minus sign may fill its field
_FEWEST_FIELDS = 3  # in a line that has wrapped; a pair is more likely a step and its residual
_GFORTRAN_WIDTHS = (17, 26)  # of the fields of its `print *`, which never wraps
_BLOCK_BYTES = 2**16


class NotNumbers(ValueError):
    """Holds the last line."""


def read_numbers(path: Path, parameters: Sequence[float]) -> list[float]:
    """Those of the last line, and of the lines above if a Fortran format has wrapped it."""
    lines = _lines_from_the_end(path)
    last = next((line for line in lines if line.strip()), "")
    if not (numbers := _numbers(last)):
        raise NotNumbers(last.strip())
    width, above = len(last) / len(numbers), _full_lines(lines, last, len(numbers))
    if not above or _is_echo(above, parameters):
        return numbers
    is_wrapped = width not in _GFORTRAN_WIDTHS
    warnings.warn(
        "The program ends with several lines of numbers in columns of one width. "
        + ("They are read as one line that wrapped. " if is_wrapped else "Only the last is read. ")
        + "To leave no doubt, print an empty line and then the whole result on one line, in "
        "Fortran with the format (*(ES25.16E3)).",
        LeapfitWarning,
        stacklevel=2,
    )
    return above + numbers if is_wrapped else numbers


def _full_lines(lines: Iterator[str], last: str, count: int) -> list[float]:
    """The numbers of the next `lines` that are alike, and have real fields as wide as `last`'s."""
    rows: list[list[float]] = []
    for line in lines:
        row = _numbers(line)
        fits = len(row) >= max(count, _FEWEST_FIELDS) and len(line) * count == len(last) * len(row)
        is_padded = line.startswith((" ", "-")) and len(line) % max(len(row), 1) == 0
        if not (fits and is_padded and len(row) == len(rows[0] if rows else row)):
            break
        if any(word.lstrip("+-").isdigit() for word in line.split()):  # counts the steps
            break
        rows.append(row)
    return [number for row in reversed(rows) for number in row]


def _is_echo(numbers: list[float], parameters: Sequence[float]) -> bool:
    echo = numbers[-len(parameters) :]
    return len(echo) == len(parameters) and np.allclose(echo, parameters, rtol=1e-3, atol=1e-6)


def _numbers(line: str) -> list[float]:
    try:
        return [float(_FORTRAN_EXPONENT.sub("e", w)) for w in _TOUCHING.sub(" ", line).split()]
    except ValueError:
        return []


def _lines_from_the_end(path: Path) -> Iterator[str]:
    """A log may be too large to read whole, and a line may be of any length."""
    start, unfinished = path.stat().st_size, b""
    while start:
        size = min(start, _BLOCK_BYTES)
        start -= size
        with path.open("rb") as file:
            file.seek(start)
            unfinished, *lines = (file.read(size) + unfinished).split(b"\n")
        for line in reversed(lines if start else [unfinished, *lines]):
            yield line.decode(errors="replace").rstrip("\r")
