"""How a program ends its output: with a line of numbers, or with Fortran's STOP."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from .fields import (
    Unreadable,
    is_name,
    is_separated,
    split_fields,
    without_carriage_control,
    words_and_ends,
)
from .output_table import OutputTable

# Flang and Intel Fortran break the line of a `print *` at 80 columns, unless these are set.
NO_WRAPPING = {"FORT_FMT_RECL": str(10**7), "FORT_FMT_NO_WRAP_MARGIN": "true"}

_FEWEST_FIELDS = 3  # in a line that has wrapped; a pair is more likely a step and its residual
_GFORTRAN_WIDTHS = (17, 26)  # of the fields of its `print *`, which never wraps
_BLOCK_BYTES, _LINES_READ, _QUOTED = 2**16, 1_000, 300
_CONTROLLED_NUMBER = re.compile(r"[01](?: {2,}-?|-)\d*\.\d")
_STOP = re.compile(r"^(?:Fortran )?(?:ERROR )?STOP\b:? *(?:code )?(.*)$", re.MULTILINE)
_ENDED_WELL = re.compile(
    r"^\W*0*\W*$|\b(normal(ly)?|success(ful(ly)?)?|done|finished|complete[d]?|converged|ok)\b"
    r"|^\W*(the )?end( of (the )?(run|program|job|simulation|calculations?))?\W*$",
    re.IGNORECASE,
)
_ENDED_BADLY = re.compile(
    r"\b(not?|non|never|without|too|max\w*|fail\w*|error\w*|abort\w*|but)\b|n't", re.IGNORECASE
)


def read_last_line(path: Path, parameters: Sequence[float]) -> list[float]:
    """The log-density and its blobs."""
    upward = itertools.dropwhile(lambda line: not line.strip(), _lines_from_the_end(path))
    last, *above = without_carriage_control([*itertools.islice(upward, _LINES_READ)] or [""])
    fields = split_fields(last)
    if not fields or any(map(is_name, fields)) or is_separated(last):
        raise Unreadable(
            f"ended its output with {last.strip()[-_QUOTED:]!r}, not with the log-density"
        )
    if _CONTROLLED_NUMBER.match(last):
        raise Unreadable(
            f"ended its output with {last[:_QUOTED]!r}, whose first column may be the log-density "
            "or Fortran's carriage control. Begin the line with a blank"
        )
    full = _full_lines(above, last, len(fields))
    if full and not _is_echo(full, parameters) and not _is_list_directed([last, full[0]]):
        count = len(fields) + sum(len(split_fields(line)) for line in full)
        raise Unreadable(
            f"ended its output with {len(full) + 1} lines of numbers in columns of one width, "
            "which may be a log of iterations, or one line that wrapped. If it wrapped, give "
            f"shape={count}. If the last line is the result, print an empty line before it, or "
            "run the program as ['sh', '-c', 'PROGRAM > log && tail -n 1 log']"
        )
    return OutputTable().single_line(last)


def stop_message(text: str) -> str | None:
    """That of a Fortran STOP, which exits with 0 whatever it says; unless it says all is well."""
    for match in _STOP.finditer(text):
        if _ENDED_BADLY.search(match[1]) or not _ENDED_WELL.search(match[1]):
            return match[1].strip()
    return None


def _full_lines(above: list[str], last: str, count: int) -> list[str]:
    """The nearest of the lines `above` that are alike, and have real fields as wide as `last`'s."""
    lines: list[str] = []
    for line in above:
        fields = split_fields(line)
        size = len(fields)
        fits = size >= max(count, _FEWEST_FIELDS) and len(line) * count == len(last) * size
        is_padded = line.startswith((" ", "-", "*")) and len(line) % max(size, 1) == 0
        if not (fits and is_padded and len(line) == len(lines[0] if lines else line)):
            break
        counts_steps = any(word.lstrip("+-").isdigit() for word in line.split())
        if counts_steps or any(map(is_name, fields)):
            break
        lines.append(line)
    return lines


def _is_echo(lines: list[str], parameters: Sequence[float]) -> bool:
    echo = [field for line in reversed(lines) for field in split_fields(line)][-len(parameters) :]
    if len(echo) < len(parameters) or str in map(type, echo):
        return False
    return np.allclose(np.array(echo), parameters, rtol=1e-3, atol=1e-6)


def _is_list_directed(lines: list[str]) -> bool:
    """gfortran's `print *` leaves blanks where a number has no exponent. ES26.17 leaves none."""
    words = words_and_ends(lines[-1])
    width = len(lines[-1]) // len(words)
    return width in _GFORTRAN_WIDTHS and any(
        end % width for line in lines for _, end in words_and_ends(line)
    )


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
            # A counter of progress may be printed over and over on one line.
            yield from reversed(line.decode("utf-8-sig", "replace").rstrip("\r").split("\r"))
