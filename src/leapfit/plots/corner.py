"""Marginals and pairs of several sets of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from scipy import signal

from ..core.space import Space
from ..problem.labels import maths_fault
from .canvas import label, set_ticks, span, thinned
from .layout import PAD, Layout, lay_out
from .rounding import with_interval

MOST_SHOWN = 30
LEVELS = (0.68, 0.95)
_CELLS, _DOTS = 64, 1500
_TRUTH: dict[str, Any] = {"color": "black", "linestyle": (0, (3, 2))}


class Layer(NamedTuple):
    rows: np.ndarray  # with a column of NaN for a quantity that it lacks
    weights: np.ndarray
    size: float  # the independent rows that they are worth
    colour: Any
    title: str
    filled: bool = True
    intervals: np.ndarray | None = None  # for each column: the median, and the two ends

    def has(self, *columns: int) -> bool:
        return not np.isnan(self.rows[0, columns]).any()


class Style(NamedTuple):
    labels: Sequence[str] | None = None  # one for each column
    levels: Sequence[float] = LEVELS  # the shares of the rows that contours hold
    size: float | None = None  # the width, in inches
    interval: str = ""  # what the layers' intervals are


def corner(
    figure: Figure,
    layers: Sequence[Layer],
    space: Space,
    shown: Sequence[int],
    truths: np.ndarray | None = None,
    style: Style = Style(),  # noqa: B008 (a tuple)
) -> None:
    count, labels = len(shown), style.labels or space.names
    spans = [_span(layers, space, i, truths) for i in shown]
    estimates = [_estimates(layers, i) for i in shown]
    figure.set_layout_engine("none")
    layout = lay_out(
        figure, style.size, [labels[i] for i in shown], spans, [list(e.values()) for e in estimates]
    )
    notes = [f"{count} of {space.dim} quantities"] * (count < space.dim and not style.size)
    notes += ["contours: " + ", ".join(f"{100 * x:.4g}%" for x in style.levels)] * (count > 1)
    notes += [f"bars: {style.interval}"] * bool(style.interval)
    height = _height(figure, layout, _legend(figure, layout, layers, notes, truths is not None))
    figure.set_size_inches(layout.width, height)
    pen = float(np.clip(1.4 * layout.panel, 0.5, 1.2))
    # Dots would bury what lies under them, in a small panel or beneath other runs.
    dots = layout.panel > 0.6 and sum(layer.filled for layer in layers) == 1
    for row, j in enumerate(shown):
        for column, i in enumerate(shown[: row + 1]):
            left = layout.left + column * layout.panel
            bottom = layout.bottom + (count - 1 - row) * layout.panel
            box = np.divide([left, bottom, layout.side, layout.side], [layout.width, height] * 2)
            axes = figure.add_axes(tuple(box), xticks=[], yticks=[])
            axes.spines[:].set_linewidth(0.7 * pen)
            if row == column:
                _marginals(axes, layers, i, spans[column], layout.side, pen)
                if layout.estimates:
                    _write_estimates(axes, layers, estimates[row], layout.estimates[row], layout)
            else:
                ends = np.array([spans[column], spans[row]])
                for layer in (layer for layer in layers if layer.has(i, j)):
                    _pair(axes, layer, [i, j], ends, style.levels, pen, dots)
                axes.set_ylim(spans[row])
            axes.set_xlim(spans[column])
            if truths is not None:
                axes.axvline(truths[i], linewidth=0.7 * pen, **_TRUTH)
                if row != column:
                    axes.axhline(truths[j], linewidth=0.7 * pen, **_TRUTH)
            _letter(axes, layout, row, column, pen)


def _span(
    layers: Sequence[Layer], space: Space, i: int, truths: np.ndarray | None
) -> tuple[float, float]:
    layers = [layer for layer in layers if layer.has(i)]
    ends = np.ravel([span(layer.rows[:, i], layer.weights) for layer in layers])
    ends = np.append(ends, [x.intervals[i] for x in layers if x.intervals is not None])
    if truths is not None and np.isfinite(truths[i]):
        ends = np.append(ends, truths[i])
    low, high, margin = ends.min(), ends.max(), 0.05 * np.ptp(ends)
    # The margin stops at a bound, or smoothing would show density beyond it.
    return max(low - margin, min(low, space.low[i])), min(high + margin, max(high, space.high[i]))


def _letter(axes: Axes, layout: Layout, row: int, column: int, pen: float) -> None:
    """The ticks and names of a panel at the edge of the grid."""
    (below, beside), angle = layout.tick_room, layout.tick_angle
    length, font = layout.tick_length, layout.name_font
    axes.tick_params(labelsize=layout.tick_font, length=length, pad=length, width=0.7 * pen)
    if row == len(layout.names) - 1:
        set_ticks(axes.xaxis, layout.ticks[column])
        axes.tick_params("x", labelrotation=angle)
        for word in axes.get_xticklabels() if angle else []:
            word.set(ha="right", va="top" if angle < 90 else "center", rotation_mode="anchor")
        name = layout.names[column]
        label(axes.xaxis, name, len(name), fontsize=font, rotation=90 * layout.across)
        axes.xaxis.set_label_coords(0.5, -below / layout.side)
    if column == 0 and row > 0:
        set_ticks(axes.yaxis, layout.ticks[row])
        turned = {"rotation": 0, "ha": "right", "va": "center"} if layout.across else {}
        label(axes.yaxis, layout.names[row], len(layout.names[row]), fontsize=font, **turned)
        axes.yaxis.set_label_coords(-beside / layout.side, 0.5)


def _marginals(
    axes: Axes, layers: Sequence[Layer], i: int, ends: tuple[float, float], side: float, pen: float
) -> None:
    layers, tallest = [layer for layer in layers if layer.has(i)], 0.0
    for layer in layers:
        values, weights = layer.rows[:, i], layer.weights / layer.weights.sum()
        # A narrow run beside a wide one needs finer bins. Runs of like width share theirs.
        narrowing = np.clip((ends[1] - ends[0]) / np.ptp(span(values, weights)), 1, 16)
        bins = int(np.clip(3 * layer.size ** (1 / 3), 12, 60)) * 2 ** int(np.log2(narrowing))
        edges = np.linspace(*ends, 1 + bins)
        heights = np.histogram(values, edges, weights=weights)[0] * bins
        if layer.filled:
            axes.stairs(heights, edges, fill=True, color=to_rgba(layer.colour, 0.25), linewidth=0)
        axes.stairs(heights, edges, color=layer.colour, linewidth=pen)
        tallest = max(tallest, heights.max())
    bars = [(x.intervals[i], x.colour) for x in layers if x.intervals is not None]
    step = min(4.5 * pen / 72 / side, 0.4 / max(len(bars), 1))
    for k, ((median, low, high), colour) in enumerate(bars):
        y, place = 1 - (k + 0.5) * step, axes.get_xaxis_transform()
        axes.plot([low, high], [y, y], color=colour, lw=pen, solid_capstyle="butt", transform=place)
        axes.plot(median, y, "o", color=colour, markersize=2.8 * pen, mew=0, transform=place)
    axes.set_ylim(0, 1.05 * (tallest or 1) / (1 - len(bars) * step))
    axes.spines[["top", "left", "right"]].set_visible(False)


def _estimates(layers: Sequence[Layer], i: int) -> dict[int, str]:
    return {
        k: f"${with_interval(*layer.intervals[i])}$"
        for k, layer in enumerate(layers)
        if layer.intervals is not None and layer.has(i)
    }


def _write_estimates(
    axes: Axes, layers: Sequence[Layer], texts: dict[int, str], sizes: np.ndarray, layout: Layout
) -> None:
    """Those that are wider than their panel run on into the empty half of the grid."""
    x = max(sizes[:, 0].max() / layout.side, 1) / 2
    tops = 1 + (PAD / 2 + np.cumsum(sizes[::-1, 1])[::-1]) / layout.side
    for (k, text), top in zip(texts.items(), tops, strict=True):
        axes.text(
            x, top, text, color=layers[k].colour if len(layers) > 1 else "black", ha="center",
            va="top", fontsize=layout.font, transform=axes.transAxes, parse_math=True, usetex=False,
        )  # fmt: skip


def _pair(
    axes: Axes,
    layer: Layer,
    pair: list[int],
    ends: np.ndarray,
    shares: Sequence[float],
    pen: float,
    dots: bool,
) -> None:
    points = layer.rows[:, pair]
    # A grid of its own, or a narrow run beside a wide one would fall into a single cell.
    own = np.array([span(column, layer.weights) for column in points.T])
    own += 0.25 * np.diff(own) * [-1, 1]
    ends = np.clip(own, ends[:, :1], ends[:, 1:])
    cells = (points - ends[:, 0]) / (ends[:, 1] - ends[:, 0]) * _CELLS
    seen = ((cells >= 0) & (cells <= _CELLS)).all(1) & (layer.weights > 0)
    if seen.sum() < 3:
        return
    density = _smoothed(cells[seen], layer.weights[seen], layer.size)
    heights = np.zeros(len(points))
    heights[seen] = density[tuple(np.minimum(cells[seen], _CELLS - 1).astype(int).T)]
    # Levels from the rows themselves, so that smoothing does not change what a contour holds.
    outside = 1 - np.array(shares)
    levels = np.quantile(heights, outside, weights=layer.weights, method="inverted_cdf")
    levels = np.unique(levels[(levels > 0) & (levels < density.max())])
    if layer.filled and dots:
        strays = (heights < levels[0] if len(levels) else seen) & (layer.weights > 0)
        some = thinned(points[strays], _DOTS)
        axes.plot(*some.T, ".", color=layer.colour, markersize=1.5, alpha=0.4, rasterized=True)
    if not len(levels):
        return
    x, y = np.linspace(ends[:, 0], ends[:, 1], _CELLS).T
    if layer.filled:
        alphas = np.linspace(0.55, 0.25, len(levels))[::-1] * (1 if dots else 0.7)
        shades = [to_rgba(layer.colour, alpha) for alpha in alphas]
        axes.contourf(x, y, density.T, [*levels, density.max()], colors=shades)
    if not (layer.filled and dots):
        width = 0.7 * pen if layer.filled else pen
        axes.contour(x, y, density.T, levels, colors=[layer.colour], linewidths=width)


def _smoothed(cells: np.ndarray, weights: np.ndarray, size: float) -> np.ndarray:
    """A kernel shaped like the rows, so that a thin ridge stays thin."""
    counts = np.histogramdd(cells, _CELLS, [(0, _CELLS)] * 2, weights=weights)[0]
    shape = 0.45 * size ** (-1 / 3) * np.cov(cells.T, aweights=weights, ddof=0) + 0.3 * np.eye(2)
    steps = np.moveaxis(np.mgrid[-16:17, -16:17], 0, -1)
    kernel = np.exp(-0.5 * (steps @ np.linalg.inv(shape) * steps).sum(-1))
    # Dividing by the part of the kernel on the panel keeps a density up against a bound.
    within = signal.fftconvolve(np.ones_like(counts), kernel, "same")
    return signal.fftconvolve(counts, kernel, "same") / within


def _legend(
    figure: Figure, layout: Layout, layers: Sequence[Layer], notes: list[str], truths: bool
) -> Legend:
    lines = [Line2D([], [], color=layer.colour) for layer in layers]
    lines += [Line2D([], [], linewidth=1, **_TRUTH)] * truths
    font = min(max(layout.font, 0.9 * layout.width), 18)
    legend = figure.legend(
        lines, ["-"] * len(lines), title="\n".join(notes) or None, loc="upper right",
        alignment="left", frameon=False, fontsize=font, title_fontsize=font, borderaxespad=0.1,
        borderpad=0.3, labelspacing=0.3, handlelength=1.4, handletextpad=0.5,
    )  # fmt: skip
    # Set afterwards, as Matplotlib drops an entry that begins with an underscore.
    titles = [layer.title for layer in layers] + ["true values"] * truths
    for text, title in zip(legend.get_texts(), titles, strict=True):
        text.set(text=title, parse_math=not maths_fault(title), usetex=False)
    legend.get_title().set_usetex(False)
    if (excess := legend.get_window_extent().width / figure.dpi / (layout.width - PAD)) > 1:
        for text in legend.get_texts():
            text.set_fontsize(0.9 * font / excess)
    return legend


def _height(figure: Figure, layout: Layout, legend: Legend) -> float:
    """Of a figure in which the legend, in its corner, is clear of the diagonal."""
    width, depth = np.divide(legend.get_window_extent().size, figure.dpi)
    count, heights = len(layout.names), []
    for k in range(count):
        sizes = layout.estimates[k] if layout.estimates else np.zeros((1, 2))
        right = layout.left + k * layout.panel + max(layout.side, sizes[:, 0].max())
        top = layout.bottom + (count - 1 - k) * layout.panel + layout.side + sizes[:, 1].sum()
        heights.append(top + 1.5 * PAD + depth * (right > layout.width - width - PAD))
    return max(heights)
