"""Where the panels and the words of a corner plot go, so that none overlaps at any size.

It is worked out by hand: a layout engine takes minutes over hundreds of panels. Lengths are in
inches, and fonts in points.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..core.errors import InputError
from .canvas import is_maths, shortened, tick_words

GAP = 0.06  # between panels, as a share of one
PAD = 0.04
_SMALLEST_PANEL, _SMALLEST_FONT = 0.16, 6.0
_SMALLEST_FOR_INDICES = 7.0  # the errors of an estimate are set smaller still


class Layout(NamedTuple):
    width: float
    panel: float  # with its gap
    left: float
    bottom: float
    font: float  # of the legend and the estimates
    names: list[str]
    name_font: float
    across: bool  # the names are too long to run along their panels
    ticks: list[dict[float, str]]
    tick_font: float
    tick_length: float
    tick_angle: int
    tick_room: tuple[float, float]  # below the panels, and to their left
    estimates: list[np.ndarray] | None  # the width and height of each line over each panel

    @property
    def side(self) -> float:
        return (1 - GAP) * self.panel


def lay_out(
    figure: Figure,
    size: float | None,
    names: Sequence[str],
    spans: Sequence[tuple[float, float]],
    estimates: Sequence[Sequence[str]],
) -> Layout:
    """Without a `size`, the figure is as wide as panels of a comfortable size need."""
    count = len(names)
    panel = 0.78 * size / count if size else float(np.clip(9 / count, 0.9, 2.8))
    name_font = float(np.clip(min(2.5 * (size or 9), 4 + 9 * panel), _SMALLEST_FONT, 11))
    font = max(0.85 * name_font, _SMALLEST_FONT)
    names = [shortened(name, max(int(18 * panel), 18)) for name in names]
    name_sizes = np.array([extent(figure, name, name_font, is_maths(name)) for name in names])
    lines = [np.array([extent(figure, e, font, True) for e in each]) for each in estimates]
    lines = [np.add(each.reshape(-1, 2), [0, PAD / 2]) for each in lines]
    fitted = lines if all(map(len, lines)) and font >= _SMALLEST_FOR_INDICES else None

    # The margins depend on the panel, and it on them: shrink it until they agree.
    panel = size / count if size else panel
    while True:
        layout = _around(figure, panel, names, name_sizes, name_font, font, spans, fitted)
        if not size or layout.width <= size + 1e-9:
            return layout._replace(width=size or layout.width)
        panel -= np.clip((layout.width - size) / count, 0.002, 0.1 * panel)
        if panel < _SMALLEST_PANEL:
            raise InputError(
                f"{count} quantities with these labels cannot be read at {size:g} inches. Choose "
                "fewer names, shorter labels, or a larger size."
            )


def extent(figure: Figure, words: str, font: float, maths: bool = False) -> tuple[float, float]:
    text = figure.text(0, 0, words, fontsize=font, parse_math=maths, usetex=False)
    box = text.get_window_extent()
    text.remove()
    return box.width / figure.dpi, box.height / figure.dpi


def _around(
    figure: Figure,
    panel: float,
    names: list[str],
    name_sizes: np.ndarray,
    name_font: float,
    font: float,
    spans: Sequence[tuple[float, float]],
    estimates: list[np.ndarray] | None,
) -> Layout:
    """The layout for panels of a given size."""
    count, side = len(names), (1 - GAP) * panel
    tick_font = max(0.75 * name_font, 5.5)
    line, tick_length = 1.15 * tick_font / 72, min(3.5, 8 * panel)
    slanted = panel > 0.6
    ticks = [tick_words(*ends, apart=(1.5 if slanted else 1) * line / side) for ends in spans]
    widths = [np.array([_digits(word, tick_font) for word in words.values()]) for words in ticks]
    level = all(
        _fit_in_a_row(side * (np.array(list(words)) - low) / (high - low), width, side)
        for words, width, (low, high) in zip(ticks, widths, spans, strict=True)
    )
    angle = 0 if level else 45 if slanted else 90
    longest, stem = [width.max(initial=0) for width in widths], 2 * tick_length / 72 + PAD
    below = stem + {0: line, 45: 0.71 * (max(longest) + line), 90: max(longest)}[angle]
    beside = stem + max(longest[1:], default=0)

    shrink = min(1, 0.97 * panel / max(name_sizes[:, 0].max(), 1e-9))
    across = shrink < 1 and shrink * name_font < max(_SMALLEST_FONT, 0.7 * name_font)
    rooms = name_sizes[:, 0] if across else shrink * name_sizes[:, 1]
    left = beside + rooms[1:].max() if count > 1 else 0
    left = PAD + max(left, 0.71 * longest[0] * (angle == 45))

    right = PAD
    if estimates:
        tallest = max(each[:, 1].sum() for each in estimates)
        spill = max(each[:, 0].max() - side - i * panel for i, each in enumerate(estimates[::-1]))
        if (count > 1 and tallest > 0.9 * side) or spill > side / 2:
            estimates = None
        else:
            right += max(spill, 0)
    return Layout(
        left + (count - GAP) * panel + right, panel, left, PAD + below + rooms.max(), font, names,
        name_font * (1 if across else shrink), across, ticks, tick_font, tick_length, angle,
        (below, beside), estimates,
    )  # fmt: skip


def _digits(number: str, font: float) -> float:
    """At least its width. Measuring the ticks of every trial would take seconds."""
    return (
        sum(0.34 if sign in ".-" else 0.85 if sign == "+" else 0.65 for sign in number) * font / 72
    )


def _fit_in_a_row(places: np.ndarray, widths: np.ndarray, side: float) -> bool:
    starts, ends = places - widths / 2, places + widths / 2
    return bool((starts[1:] - ends[:-1] > PAD).all() and (starts > 0).all() and (ends < side).all())
