"""Marginals and pairs of one or two sets of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import signal

from ..core.space import Space
from .canvas import RED, is_formula, label, span, thinned, tick_words, ticks

MOST_SHOWN = 30
_SHARES = (0.95, 0.68)  # of the rows, inside each contour
_CELLS, _DOTS = 64, 1500
_EDGE, _GAP = 0.45, 0.06  # inches, and a share of a panel


class Layer(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    size: float  # the independent rows that they are worth
    colour: str
    title: str
    filled: bool = True


def corner(
    figure: Figure,
    layers: Sequence[Layer],
    space: Space,
    shown: Sequence[int],
    truths: np.ndarray | None = None,
) -> None:
    """The panels are placed by hand: a layout engine takes minutes over hundreds of them."""
    count, names = len(shown), space.names
    panel = float(np.clip(9 / count, 0.9, 2.8))
    spans = [_span(layers, space, i, truths) for i in shown]
    # Inches for the longest tick, and then for the name beyond it.
    room = 0.15 + 0.07 * max(len(word) for ends in spans for word in tick_words(*ends).values())
    margin = room + 0.35
    side = margin + count * panel + _EDGE
    figure.set_layout_engine("none")
    figure.set_size_inches(side, side)
    for row, j in enumerate(shown):
        for column, i in enumerate(shown[: row + 1]):
            place = margin + column * panel, margin + (count - 1 - row) * panel
            left, bottom, width = np.divide([*place, (1 - _GAP) * panel], side)
            axes = figure.add_axes((left, bottom, width, width), xticks=[], yticks=[])
            for layer in layers:
                if row == column:
                    _marginal(axes, layer, i, spans[column])
                else:
                    _pair(axes, layer, [i, j], np.array([spans[column], spans[row]]))
            axes.set_xlim(spans[column])
            if row != column:
                axes.set_ylim(spans[row])
            if truths is not None:
                axes.axvline(truths[i], color=RED, linewidth=1)
                if row != column:
                    axes.axhline(truths[j], color=RED, linewidth=1)
            if row == count - 1:
                ticks(axes.xaxis, *spans[column])
                axes.tick_params("x", labelrotation=45, labelsize=8)
                for word in axes.get_xticklabels():
                    word.set(ha="right", rotation_mode="anchor")
                _name(axes.xaxis, names[i], panel, (0.5, -0.85 * room / panel))
            if column == 0 and row > 0:
                ticks(axes.yaxis, *spans[row])
                axes.tick_params("y", labelsize=8)
                _name(axes.yaxis, names[j], panel, (-1.06 * room / panel, 0.5))
    _legend(figure, layers, count, len(names), truths is not None)


def _span(
    layers: Sequence[Layer], space: Space, i: int, truths: np.ndarray | None
) -> tuple[float, float]:
    ends = np.ravel([span(layer.rows[:, i], layer.weights) for layer in layers])
    if truths is not None and np.isfinite(truths[i]):
        ends = np.append(ends, truths[i])
    low, high, margin = ends.min(), ends.max(), 0.05 * np.ptp(ends)
    # The margin stops at a bound, or smoothing would show density beyond it.
    return max(low - margin, min(low, space.low[i])), min(high + margin, max(high, space.high[i]))


def _name(axis: Axis, name: str, panel: float, place: tuple[float, float]) -> None:
    size = 11 if is_formula(name) else float(np.clip(110 * panel / max(len(name), 1), 6, 11))
    label(axis, name, longest=int(110 * panel / 6), fontsize=size)
    axis.set_label_coords(*place)


def _marginal(axes: Axes, layer: Layer, i: int, ends: tuple[float, float]) -> None:
    edges = np.linspace(*ends, 1 + int(np.clip(3 * layer.size ** (1 / 3), 12, 60)))
    shares = np.histogram(layer.rows[:, i], edges, weights=layer.weights / layer.weights.sum())[0]
    heights = shares * (len(edges) - 1)
    if layer.filled:
        axes.stairs(heights, edges, fill=True, color=to_rgba(layer.colour, 0.3))
    axes.stairs(heights, edges, color=layer.colour, linewidth=1.2)
    axes.spines[["top", "left", "right"]].set_visible(False)


def _pair(axes: Axes, layer: Layer, pair: list[int], ends: np.ndarray) -> None:
    points = layer.rows[:, pair]
    cells = (points - ends[:, 0]) / (ends[:, 1] - ends[:, 0]) * _CELLS
    seen = ((cells >= 0) & (cells <= _CELLS)).all(1) & (layer.weights > 0)
    if seen.sum() < 3:
        return
    density = _smoothed(cells[seen], layer.weights[seen], layer.size)
    heights = np.zeros(len(points))
    heights[seen] = density[tuple(np.minimum(cells[seen], _CELLS - 1).astype(int).T)]
    # Levels from the rows themselves, so that smoothing does not change what a contour holds.
    outside = 1 - np.array(_SHARES)
    levels = np.quantile(heights, outside, weights=layer.weights, method="inverted_cdf")
    levels = np.unique(levels[(levels > 0) & (levels < density.max())])
    if layer.filled:
        strays = (heights < levels[0] if len(levels) else seen) & (layer.weights > 0)
        dots = thinned(points[strays], _DOTS)
        axes.plot(*dots.T, ".", color=layer.colour, markersize=1.5, alpha=0.4, rasterized=True)
    if not len(levels):
        return
    x, y = np.linspace(ends[:, 0], ends[:, 1], _CELLS).T
    if layer.filled:
        shades = [to_rgba(layer.colour, alpha) for alpha in (0.25, 0.55)]
        axes.contourf(x, y, density.T, [*levels, density.max()], colors=shades)
    else:
        axes.contour(x, y, density.T, levels, colors=layer.colour, linewidths=1.2)


def _smoothed(cells: np.ndarray, weights: np.ndarray, size: float) -> np.ndarray:
    """A kernel shaped like the rows, so that a thin ridge stays thin."""
    counts = np.histogramdd(cells, _CELLS, [(0, _CELLS)] * 2, weights=weights)[0]
    shape = 0.45 * size ** (-1 / 3) * np.cov(cells.T, aweights=weights, ddof=0) + 0.3 * np.eye(2)
    steps = np.moveaxis(np.mgrid[-16:17, -16:17], 0, -1)
    kernel = np.exp(-0.5 * (steps @ np.linalg.inv(shape) * steps).sum(-1))
    # Dividing by the part of the kernel on the panel keeps a density up against a bound.
    within = signal.fftconvolve(np.ones_like(counts), kernel, "same")
    return signal.fftconvolve(counts, kernel, "same") / within


def _legend(figure: Figure, layers: Sequence[Layer], count: int, total: int, truths: bool) -> None:
    entries = [(layer.title, layer.colour) for layer in layers] + [("true values", RED)] * truths
    notes = [f"{count} of {total} parameters"] * (count < total)
    notes += ["contours hold 68% and 95%"] * (count > 1)
    size = min(9 + count // 3, 18)
    figure.legend(
        handles=[Line2D([], [], color=colour, label=title) for title, colour in entries],
        title="\n".join(notes) or None, loc="upper right", alignment="left", frameon=False,
        fontsize=size, title_fontsize=size,
    )  # fmt: skip
