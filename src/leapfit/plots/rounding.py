"""A value with its uncertainty, rounded as a journal would print it."""

from __future__ import annotations

import math
from decimal import Decimal


def with_interval(value: float, low: float, high: float) -> str:
    """LaTeX without its dollars. The smaller error keeps two figures, and sets the last place."""
    errors = [error for error in (abs(high - value), abs(value - low)) if error > 0]
    place = _exponent(min(errors)) - 1 if errors else _exponent(value) - 5
    size = _exponent(max(abs(value), *errors, 0))
    # Zeros before the point would pass for figures, and many after it are hard to count.
    power = size if place > 0 or size < -3 else 0

    def rounded(number: float, sign: str = "") -> str:
        return f"{Decimal(float(number)).scaleb(-power):{sign}z.{max(power - place, 0)}f}"

    up, down = rounded(high - value, "+"), rounded(value - low, "+")
    if not errors:
        text = f"{float(rounded(value)):.6g}"
    elif up == down:
        text = rf"{rounded(value)} \pm {up[1:]}"
        text = f"({text})" if power else text
    else:
        below = f"-{down[1:]}" if down[0] == "+" else f"+{down[1:]}"
        text = f"{rounded(value)}^{{{up}}}_{{{below}}}"
    return rf"{text} \times 10^{{{power}}}" if power else text


def _exponent(number: float) -> int:
    """The power of ten of its first figure, once it is rounded to two."""
    return math.floor(math.log10(abs(number)) - math.log10(0.995)) if number else 0
