"""Pictures of a run's progress: traces, and effective draws against calls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from .canvas import (
    BLUE,
    GREY,
    ORANGE,
    is_maths,
    is_narrow,
    label,
    set_ticks,
    shortened,
    sized,
    thinned,
    tick_words,
)
from .layout import extent

_LONGEST_TRACE = 1000


class Trace(NamedTuple):
    label: str
    chains: np.ndarray  # (chains, draws)
    r_hat: float = math.nan


def traces(figure: Figure, panels: Sequence[Trace], title: str, size: float | None) -> None:
    columns = min(1 + (len(panels) - 1) // 6, 3)
    width = size or 7 + 2 * columns
    columns = min(columns, max(int(width / 3.3), 1))
    rows, pitch = math.ceil(len(panels) / columns), np.clip(0.2 * width, 0.65, 1.35)
    chains, length = panels[0].chains.shape
    steps = thinned(np.arange(length), _LONGEST_TRACE)
    colours = colormaps["viridis"](np.linspace(0, 0.9, chains))
    with sized(figure, size, width, 0.45 + pitch * rows) as font:
        names = [shortened(panel.label, 20) for panel in panels]
        longest = max(extent(figure, name, font, is_maths(name))[0] for name in names)
        name_font = font * min(1, 0.9 * pitch / max(longest, 1e-9))
        for k, (name, (_, series, r_hat)) in enumerate(zip(names, panels, strict=True)):
            axes = figure.add_subplot(rows, columns, k + 1)
            lines = [np.column_stack([steps, chain[steps]]) for chain in series]
            pen = 0.3 if is_narrow(size) else 0.5
            axes.add_collection(LineCollection(lines, colors=colours, linewidths=pen, alpha=0.7))
            axes.margins(x=0)
            axes.autoscale_view()
            set_ticks(axes.yaxis, tick_words(*axes.get_ylim(), apart=font / 72 / (0.55 * pitch)))
            if name_font >= 6:
                label(axes.yaxis, name, fontsize=name_font)
            else:  # too long to run along the panel
                axes.set_title(name, loc="left", fontsize=font, pad=3, parse_math=is_maths(name))
            is_last = k >= len(panels) - columns
            axes.tick_params(labelbottom=is_last)
            axes.set_xlabel("draw" if is_last else "")
            if not math.isnan(r_hat):
                axes.set_title(f"R-hat {r_hat:.3f}", loc="right", fontsize=0.85 * font, pad=3)
        figure.align_ylabels()
        if title:
            figure.suptitle(title, fontsize=font)


def effective_draws(figure: Figure, curve: np.ndarray, n_evals: int, size: float | None) -> None:
    """Each row of `curve` holds calls, bulk ESS and tail ESS. The first ends the warm-up."""
    calls, bulk, tail = curve.T
    with sized(figure, size, 7, 5.2 if is_narrow(size) else 3.8):
        axes = figure.add_subplot(xlabel="calls", ylabel="effective draws, at worst")
        axes.axvspan(0, calls[0], color=GREY, alpha=0.15, linewidth=0, label="warm-up")
        axes.plot(calls, bulk, "o-", color=BLUE, markersize=3, label="bulk")
        axes.plot(calls, tail, "s-", color=ORANGE, markersize=3, label="tails")
        axes.set(xlim=(0, 1.02 * n_evals), ylim=(0, None))
        axes.locator_params(nbins=6)
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
