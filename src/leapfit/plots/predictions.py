"""Bands of a simulator's outputs and of new data, over the data, with the residuals below."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .canvas import BLUE, ORANGE, is_narrow, label, sized

LEVELS = (0.025, 0.16, 0.5, 0.84, 0.975)
_FEWEST_FOR_A_LINE = 5
_LOG_RANGE = 1e3  # positive values that span more than this factor get a log scale


class Curve(NamedTuple):
    label: str
    x: np.ndarray
    quantiles: np.ndarray  # a row for each of LEVELS
    data: np.ndarray  # NaN where there is none
    is_indexed: bool  # x only counts the points
    note: str
    noisy: np.ndarray  # the first and the last of LEVELS for new data. NaN where not known


def bands(
    figure: Figure, curves: Sequence[Curve], title: Sequence[str], size: float | None
) -> None:
    columns = 1 if is_narrow(size) else min(math.ceil(math.sqrt(len(curves))), 3)
    rows, width = math.ceil(len(curves) / columns), 5.5 + 2 * columns
    height = 0.5 + rows * width / columns * (0.85 if columns > 1 or is_narrow(size) else 0.6)
    with sized(figure, size, width, height) as font:
        grid = figure.add_gridspec(2 * rows, columns, height_ratios=[5, 2] * rows)
        for k, curve in enumerate(curves):
            row, column = 2 * (k // columns), k % columns
            has_data = not np.isnan(curve.data).all()
            axes = lowest = figure.add_subplot(grid[row : row + 2 - has_data, column])
            values = np.r_[curve.quantiles.ravel(), curve.data, curve.noisy.ravel()]
            values = values[np.isfinite(values)]
            is_log = bool(len(values)) and 0 < _LOG_RANGE * values.min() < values.max()
            _show(axes, curve, is_log, font)
            label(axes.yaxis, curve.label, 30)
            axes.set_title(curve.note, loc="right", fontsize=0.85 * font, pad=3)
            if has_data:
                lowest = figure.add_subplot(grid[row + 1, column], sharex=axes)
                _residuals(lowest, curve, is_log, font)
                axes.tick_params(labelbottom=False)
            if curve.is_indexed:
                lowest.set_xlabel("index")
                lowest.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
            elif curve.x.dtype.kind not in "iuf":
                for tick in lowest.get_xticklabels():
                    tick.set(parse_math=False, rotation=30, horizontalalignment="right")
        entries: dict[str, Artist] = {}
        for axes in figure.axes:
            for handle, name in zip(*axes.get_legend_handles_labels(), strict=True):
                entries.setdefault(name, handle)
        figure.legend(
            entries.values(), entries, loc="outside upper center", frameon=False,
            ncols=2 if is_narrow(size) else 5,
            title=". ".join(title) or None, columnspacing=1, handlelength=1.4,
        )  # fmt: skip
        figure.align_ylabels()


def _residuals(axes: Axes, curve: Curve, is_log: bool, font: float) -> None:
    median = curve.quantiles[len(LEVELS) // 2]
    quantiles, data, noisy = (
        np.log(each / median) if is_log else each - median
        for each in (curve.quantiles, curve.data, curve.noisy)
    )
    _show(axes, curve._replace(quantiles=quantiles, data=data, noisy=noisy), False, font)
    axes.set_ylabel("log residual" if is_log else "residual")


def _show(axes: Axes, curve: Curve, is_log: bool, font: float) -> None:
    x, data, (least, low, median, high, most) = curve.x, curve.data, curve.quantiles
    is_line = len(x) >= _FEWEST_FOR_A_LINE and x.dtype.kind in "iufM"
    for ends, color, alpha, name in (
        (curve.noisy, ORANGE, 0.25, "new data, 95%"),
        ((least, most), BLUE, 0.25, "outputs, 95%"),
        ((low, high), BLUE, 0.45, "outputs, 68%"),
    ):
        if not np.isfinite(ends).any():
            continue
        if is_line:
            axes.fill_between(x, *ends, color=color, alpha=alpha, linewidth=0, label=name)
        else:
            axes.vlines(x, *ends, color=color, alpha=alpha, linewidth=font, label=name)
    style = "-" if is_line else "_"
    axes.plot(x, median, style, color=BLUE, linewidth=font / 10, markersize=font, label="median")
    if count := np.isfinite(data).sum():
        dot = font * np.clip(4 / math.sqrt(count), 0.12, 0.6)
        axes.plot(x, data, ".", color="black", markersize=dot, label="data", zorder=1.9)
    axes.set_yscale("log" if is_log else "linear")
    axes.margins(x=0.02 if is_line else 0.2)
