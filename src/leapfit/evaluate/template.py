"""A program's input file, with the parameters written into it."""

from __future__ import annotations

import difflib
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError, LeapfitWarning

_FORTRAN = re.compile(
    r"(?P<scale>[-+]?\d+P,?)?(?P<letter>I|F|D|G|E[SN]?)(?P<width>[1-9]\d*)"
    r"(?:\.(?P<decimals>\d+)(?:E\d)?)?",
    re.IGNORECASE,
)
_PYTHON = re.compile(r"[<>^]?[-+ ]?#?(\d*)(?:\.\d+)?([deEfFgG])")
_LIKE_A_PLACEHOLDER = re.compile(r"(?<![\w$\\])\{([A-Za-z_]\w*)(?::([\w.+<>^#-]+))?\}")


class DoesNotFit(ValueError):
    """A value cannot be written in its field."""


class Placeholder(NamedTuple):
    name: str
    form: str
    file: str

    def __str__(self) -> str:
        return f"{{{self.name}{':' * bool(self.form)}{self.form}}} in {self.file}"

    def written(self, value: float) -> str:
        """Without a format, an int has no point, and a float always has one."""
        if not self.form:
            return _with_point(repr(value)) if isinstance(value, float) else str(value)
        if fortran := _FORTRAN.fullmatch(self.form):
            width, is_whole = int(fortran["width"]), fortran["letter"] in "Ii"
        else:
            python = _PYTHON.fullmatch(self.form)
            assert python is not None
            width, is_whole = int(python[1] or 0), python[2] == "d"
        if is_whole and value % 1:
            raise DoesNotFit(f"{self} takes a whole number, not {value!r}. Give it a real format.")
        if is_whole:
            text = format(int(value), f"{width}d" if fortran else self.form)
        elif not fortran:
            text = format(value, self.form)
        elif fortran["letter"] in "Ff" and not fortran["scale"]:
            text = _fixed_point(value, width, int(fortran["decimals"] or 0))
        else:
            text = _with_exponent(value, width)
        if width and len(text) > width:
            raise DoesNotFit(f"{value!r} does not fit {self}. Widen the field, or give bounds.")
        return text


class Template:
    """Only `{name}` and `{name:format}` change. Every other byte stays, line ends included."""

    def __init__(self, path: Path) -> None:
        try:
            self._text = path.read_bytes().decode(errors="surrogateescape")
        except OSError as error:
            raise InputError(
                f"The template {path} cannot be read: {error.strerror}. Give the path of a copy of "
                "the program's input file, with {name} in place of each parameter."
            ) from None
        self.name = path.name

    def check(self, names: Sequence[str]) -> set[str]:
        """Those of the names that have a placeholder."""
        pattern = _placeholders(names)
        for match in pattern.finditer(self._text):
            if (form := match[2]) and not (_FORTRAN.fullmatch(form) or _PYTHON.fullmatch(form)):
                raise InputError(
                    f"{self.name} has {match[0]}, and {form!r} is not a format. Give Fortran's, "
                    "such as F10.4, E15.7 or I5, or Python's, such as 12.6e."
                )
        found = {match[1] for match in pattern.finditer(self._text)}
        absent = [name.casefold() for name in names if name not in found and name != "seed"]
        strays = list(_LIKE_A_PLACEHOLDER.finditer(pattern.sub(" ", self._text)))
        for stray in strays:
            has_format = _FORTRAN.fullmatch(stray[2] or "") or _PYTHON.fullmatch(stray[2] or "")
            if has_format or difflib.get_close_matches(stray[1].casefold(), absent, 1, 0.8):
                raise InputError(
                    f"{self.name} has {stray[0]}, and the program is given only {list(names)}. "
                    "Check its spelling, and slow=."
                )
        for stray in strays[:1]:  # which may be the program's own syntax
            warnings.warn(
                f"{self.name} has {stray[0]}, which is left as it is: the program is given only "
                f"{list(names)}. If it is meant as a placeholder, check its spelling and slow=.",
                LeapfitWarning,
                stacklevel=2,
            )
        return found

    def placeholders(self, names: Sequence[str]) -> list[Placeholder]:
        return [*map(self._placeholder, _placeholders(names).finditer(self._text))]

    def filled(self, values: Mapping[str, float]) -> bytes:
        def field(match: re.Match[str]) -> str:
            return self._placeholder(match).written(values[match[1]])

        return _placeholders(list(values)).sub(field, self._text).encode(errors="surrogateescape")

    def _placeholder(self, match: re.Match[str]) -> Placeholder:
        return Placeholder(match[1], match[2] or "", self.name)


def _placeholders(names: Sequence[str]) -> re.Pattern[str]:
    return re.compile(rf"\{{({'|'.join(map(re.escape, names))})(?::([^{{}}\n]*))?\}}")


def _fixed_point(value: float, width: int, decimals: int) -> str:
    """As many digits as fit: on input, F reads any number that has a point.

    A blank parts the field from the one before, unless the format's own decimals need the room.
    """
    texts = [f"{value:#.{digits}f}" for digits in range(width)] + _exponential(value)
    texts = [text for text in texts if len(text) < width]
    plain = f"{value:#.{decimals}f}"
    if len(plain) > width:
        plain = re.sub(r"^(-?)0\.(?=\d)", r"\1.", plain)
    if len(plain) <= width or not texts:
        texts.append(plain)
    return min(texts, key=lambda text: abs(float(text) - value)).rjust(width)


def _with_exponent(value: float, width: int) -> str:
    """Under a scale factor such as 1P, Fortran divides by ten a number that has no exponent."""
    shortest, *longer = _exponential(value)
    texts = [shortest, *(text for text in longer if len(text) < width)]
    return min(texts, key=lambda text: abs(float(text) - value)).rjust(width)


def _exponential(value: float) -> list[str]:
    return [re.sub(r"E\+?(-?)0?", r"E\1", f"{value:#.{digits}E}") for digits in range(17)]


def _with_point(text: str) -> str:
    """Without one, Fortran's formats move the point, and YAML 1.1 sees a string."""
    return text if "." in text else text.replace("e", ".0e")
