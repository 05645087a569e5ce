"""What GetDist and CosmoMC keep beside a chain: its names, and its bounds."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import NamedTuple

from ...core.errors import InputError


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    is_periodic: bool = False


class Chain(NamedTuple):
    columns: list[str]
    sampled: list[str]  # neither derived nor fixed
    ranges: dict[str, Range]


def chain_beside(path: Path) -> Chain | None:
    """The names for root.txt or root_1.txt are in root.paramnames, with a star if derived."""
    for root in path.stem, re.sub(r"[._]\d+$", "", path.stem):
        if (file := path.with_name(f"{root}.paramnames")).is_file():
            marked = [words[0] for words in _lines(file)]
            ranges = _ranges(path.with_name(f"{root}.ranges"))
            fixed = {name for name, ends in ranges.items() if ends.low == ends.high}
            sampled = [name for name in marked if name[-1] != "*" and name not in fixed]
            names = [name.rstrip("*") for name in marked]
            return Chain(["weight", "minuslogpost", *names], sampled, ranges)
    return None


def _ranges(file: Path) -> dict[str, Range]:
    """As in GetDist, N is an open end, and lines of other lengths are passed over."""
    ranges = {}
    for words in _lines(file) if file.is_file() else []:
        if len(words) in (3, 4) and not words[0].startswith("#"):
            name, low, high, *mark = words
            try:
                ends = float("-inf" if low == "N" else low), float("inf" if high == "N" else high)
            except ValueError:
                raise InputError(
                    f"In {file.name}, the bounds of {name} are {low} and {high}. Give numbers, or "
                    "N for an open end."
                ) from None
            ranges[name] = Range(*ends, "".join(mark).upper() in ("T", "TRUE", "PERIODIC"))
    return ranges


def _lines(file: Path) -> list[list[str]]:
    lines = file.read_text(encoding="utf-8-sig").split("\n")
    return [line.split() for line in lines if line.strip()]
