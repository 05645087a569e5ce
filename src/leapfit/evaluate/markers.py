"""The line of a program's output that `after` or `until` points at."""

from __future__ import annotations

import itertools
import re

from .fields import Unreadable, number

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD]?[-+]\d+|[eEdD]\d+)?")


def pattern_of(marker: str) -> re.Pattern[str]:
    """Whole words, so that 'Y1' is not found in 'Y10', with any number of blanks between them.

    The first may touch a 0 or a 1 in column one, which is Fortran's carriage control.
    """
    tokens = re.findall(r"\w+|\S", marker)
    text = re.escape(tokens[0])
    for before, token in itertools.pairwise(tokens):
        blanks = r"\s+" if before[-1].isalnum() and token[0].isalnum() else r"\s*"
        text += blanks + re.escape(token)
    if marker[0].isspace():
        start = r"(?:(?<!\S)|(?<=^[01+]))"
    else:
        start = r"(?:(?<!\w)|(?<=^[01])(?!\d))" * marker[0].isalnum()
    end = r"(?!\S)" if marker[-1].isspace() else r"(?!\w|\.\d)" * marker[-1].isalnum()
    return re.compile(start + text + end)


def marked_line(lines: list[str], marker: str) -> int:
    """The last with the marker, provided that the others are earlier rounds of the same line."""
    pattern, first_word = pattern_of(marker), re.findall(r"\w+|\S", marker)[0]
    marked = [i for i, line in enumerate(lines) if first_word in line and pattern.search(line)]
    wordings = {_wording(lines[i]): i for i in marked}
    if not wordings:
        raise Unreadable(f"did not write {marker!r}. {last_words(lines)}")
    if len(wordings) == 1:
        return next(iter(wordings.values()))
    # 'END OF RESULTS' is no rival to 'RESULTS', but a later 'RESULTS ARE INVALID' is.
    words = _wording(marker)
    exact = wordings.get(words)
    if exact is None or any(i > exact and w[: len(words)] == words for w, i in wordings.items()):
        first, second, *_ = (quote(lines, line) for line in wordings.values())
        raise Unreadable(f"wrote {marker!r} in {first} and in {second}. Give more text as after=")
    return exact


def quote(lines: list[str], line: int) -> str:
    return f"line {line + 1} ({lines[line].strip()[:80]!r})"


def last_words(lines: list[str]) -> str:
    last = next((line.strip() for line in reversed(lines) if line.strip()), "")
    return f"It ended with {last[-200:]!r}. Check its input, and output=, after= and until="


def _wording(line: str) -> tuple[str, ...]:
    """Its words, without the numbers. Asterisks or NaN must not make an earlier round the last."""
    words = re.findall(r"[^\W\d_]+", _NUMBER.sub(" ", line))
    return tuple(word for word in words if number(word) is None)
