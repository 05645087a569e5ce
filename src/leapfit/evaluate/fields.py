"""The fields of a line that a program wrote. Every number of a `Command` is read here."""

from __future__ import annotations

import csv
import itertools
import math
import re
from collections.abc import Sequence

# A number; or, as text, a name, a date, or what a Fortran format has spoilt.
Field = float | str

_FULL_PRECISION = 14  # decimals. So many are written with an exponent

_WORD = re.compile(r"""(?<!\S)(?:"[^"]*"|'[^']*')(?!\S)|[^\s|]+""")
# A minus sign, or asterisks, may fill a field up to the one before.
_BORDER = re.compile(
    r"(?<=[\d.])(?=-\d*\.|\*\*|-Inf)|(?<=\*\*)(?=[-\d.NI])|(?<=[eEdD][+-]\d\d)(?=-)"
    r"|(?<=[eEdD][+-]\d{3})(?=-)|(?<=[fyN])(?=\*\*|-[\d.])"
)
_ONLY_NUMBERS = re.compile(r"(?:[-+\d.*]|(?<=[\d.])[eEdD]|NaN|Inf(?:inity)?)+")
_REAL_AND_WHOLE = re.compile(r"([-+]?\d*\.\d*)(-\d+)")
_BARE_EXPONENT = re.compile(r"([-+]?\d*\.\d+)(-[1-3]\d\d)")
_EXPONENT = re.compile(r"(?<=[\d.])(?:[dD]|(?=\+\d{3}$))")
_DECIMALS = re.compile(r"\.(\d+)[eEdD+]")
_OTHER_NAN = re.compile(r"NA|[-+]?(?:(?i:nan)(?:[QS]|\(\w*\))|1\.#(?:IND|[QS]NAN)\S*)")
_REPEAT = re.compile(r"(\d+)\*([^*]+)")  # list-directed output may write 3*0.5
_DATE = re.compile(r"\d{4}-\d\d(-\d\d)?|\d\d?([-.])\d\d?\2(\d\d){1,2}|\d{4}\.\d\d\.\d\d")
_CONTROLLED_TEXT = re.compile(r"[01](?:[A-Za-z]{2}|\s+[A-Za-z]{2}\D*$)")


class Unreadable(ValueError):
    """Says what the program did, and the remedy."""


def split_fields(line: str) -> list[Field]:
    try:
        if "_" not in line:
            return list(map(float, line.split("," if "," in line else None)))
    except ValueError:
        pass
    words = _separated(line) or [word for word, _ in words_and_ends(line)]
    fields: list[Field] = []
    for word in words:
        repeat = _REPEAT.fullmatch(word)
        if (value := number(repeat[2] if repeat else word)) is None:
            fields.append(word)
        else:
            fields += [value] * (int(repeat[1]) if repeat else 1)
    return fields


def words_and_ends(line: str) -> list[tuple[str, int]]:
    """The words between blanks and bars, each with its last column. Touching numbers are parted."""
    found = []
    for match in _WORD.finditer(line):
        word, end, parts = match[0], match.start(), [match[0]]
        if _ONLY_NUMBERS.fullmatch(word):
            parts = [each for part in _BORDER.split(word) for each in _real_and_whole(part)]
        for part in parts:
            end += len(part)
            found.append((part, end))
    return found


def is_separated(line: str) -> bool:
    """Whether commas or semicolons part its fields."""
    return bool(_separated(line))


def number(word: str) -> float | None:
    if _OTHER_NAN.fullmatch(word):
        return math.nan
    try:
        return None if "_" in word else float(_EXPONENT.sub("e", word) if "." in word else word)
    except ValueError:
        return None


def is_overflow(field: Field) -> bool:
    """Fortran writes asterisks for a number that is too wide. One run may fill several fields."""
    return isinstance(field, str) and len(field) > 1 and not field.strip("*")


def is_spoilt(field: Field) -> bool:
    """Whether it stands for an unknown count of numbers: asterisks, or fields run together."""
    if not isinstance(field, str) or _DATE.fullmatch(field):
        return False
    return is_overflow(field) or bool(_ONLY_NUMBERS.fullmatch(field) and re.search(r"\d", field))


def is_name(field: Field) -> bool:
    return isinstance(field, str) and not is_spoilt(field)


def is_bare_exponent(field: Field) -> bool:
    """`1.500-101` is how Fortran writes 1.5e-101, and also how it writes 1.5 and then -101."""
    return isinstance(field, str) and bool(_BARE_EXPONENT.fullmatch(field))


def read_bare_exponent(word: str, as_one: bool) -> list[Field]:
    match = _BARE_EXPONENT.fullmatch(word)
    assert match is not None
    return [float(f"{match[1]}e{match[2]}")] if as_one else [float(match[1]), float(match[2])]


class Formats:
    """What the sound numbers of a table show of the formats that wrote it."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._plain: set[tuple[int, int]] = set()  # the ends of a real and of the next number
        self._decimals: set[int] = set()  # of the numbers that have an exponent
        for line in lines:
            words = words_and_ends(line)
            self._decimals.update(len(digits) for digits in _DECIMALS.findall(line))
            for (word, end), (after, last) in itertools.pairwise(words):
                if "." in word and after.lstrip("-").isdigit():
                    self._plain.add((end, last))

    def is_one_number(self, word: str, line: str) -> bool | None:
        """Of a bare exponent in one of the lines. None if nothing shows it."""
        ends = {end for each, end in words_and_ends(line) if each == word}
        if any((end - 4, end) in self._plain for end in ends):
            return False
        decimals = len(word[:-4].partition(".")[2])
        return decimals in self._decimals or decimals >= _FULL_PRECISION or None


def without_carriage_control(lines: list[str]) -> list[str]:
    """In a listing for a line printer, a 0, 1 or + in the first column only moves the paper."""
    is_listing = (
        all(line[:1] in " 01+\f" for line in lines)
        and any(line.startswith(" ") for line in lines)
        and any(map(_CONTROLLED_TEXT.match, lines))
    )
    return [f" {line[1:]}" for line in lines] if is_listing else lines


def explain(field: Field, place: str) -> Unreadable:
    """Why a field that is wanted is no number."""
    if is_overflow(field):
        return Unreadable(f"wrote asterisks for a number too wide, in {place}. Widen its format")
    if is_bare_exponent(field):
        return Unreadable(
            f"wrote {field} in {place}, which may be one number with an exponent, or two that "
            "touch. Give their count as shape=, or widen the format, as in ES25.16E3 or I8"
        )
    if is_spoilt(field):
        return Unreadable(f"ran numbers together in {place}. Widen their format")
    return Unreadable(
        f"wrote more than numbers in {place}. If that is a row of the table, choose its numbers "
        "with columns=; if not, give its text as after= or until="
    )


def _real_and_whole(word: str) -> Sequence[str]:
    match = _REAL_AND_WHOLE.fullmatch(word)
    return match.groups() if match and not _BARE_EXPONENT.fullmatch(word) else [word]


def _separated(line: str) -> list[str]:
    """The words between semicolons or commas; none, unless those are what parts the fields."""
    bare = re.sub(r'"[^"]*"', "", line)
    if not (separator := next((mark for mark in ";," if mark in bare), None)):
        return []
    text = line.strip().removesuffix(separator)
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    words = [cell.strip() or "NA" for cell in cells]
    # In `1,5 2,5` and in `Lee, J. 1.5 2.5`, it is blanks that part the numbers.
    has_only_text = len(words) > 1 and all(number(word) is None for word in words)
    for parts in (word.split() for word in words):
        numbers = sum(number(part) is not None for part in parts)
        if numbers > 1 or (numbers and has_only_text):
            return []
    return words
