"""Pictures of a run's draws: corner, traces, and effective draws against calls."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from ..core.errors import InputError
from ..core.space import Space
from . import corner as grid
from .canvas import (
    BLUE,
    GREY,
    ORANGE,
    Names,
    choose,
    correlations,
    label,
    thinned,
    ticks,
    unwrapped,
)

_LONGEST_TRACE = 1000


def corner(
    figure: Figure,
    space: Space,
    draws: np.ndarray,
    ess: float,
    title: str,
    names: Names,
    truths: Any,
    most: int,
) -> None:
    rows = unwrapped(space, draws)
    if truths is not None:
        truths = np.array(truths, dtype=float, ndmin=1)
        if truths.shape != rows.shape[1:]:
            raise InputError(
                f"truths has shape {truths.shape}. Give a value for each of the {rows.shape[1]} "
                "parameters, with None where it is unknown."
            )
        truths = unwrapped(space, truths, like=draws)
    layer = grid.Layer(rows, np.ones(len(rows)), max(ess, 30), BLUE, title)
    shown = choose(space.names, names, correlations(rows).max(0), most)
    grid.corner(figure, [layer], space, shown, truths)


def traces(
    figure: Figure,
    space: Space,
    draws: np.ndarray,
    log_prob: np.ndarray,
    ess: np.ndarray,
    r_hats: np.ndarray,
    names: Names,
) -> None:
    draws = unwrapped(space, draws.reshape(-1, space.dim)).reshape(draws.shape)
    shown = choose(space.names, names, -ess, grid.MOST_SHOWN)
    panels = [(space.names[i], draws[..., i], r_hats[i]) for i in shown]
    panels.append(("log density", log_prob, math.nan))
    columns = min(1 + (len(panels) - 1) // 6, 3)
    rows = math.ceil(len(panels) / columns)
    figure.set_layout_engine("constrained")
    figure.set_size_inches(7 + 2 * columns, 0.6 + 1.35 * rows)
    steps = thinned(np.arange(log_prob.shape[1]), _LONGEST_TRACE)
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(draws)))
    for k, (name, series, r_hat) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, k + 1)
        lines = [np.column_stack([steps, chain[steps]]) for chain in series]
        axes.add_collection(LineCollection(lines, colors=colours, linewidths=0.5, alpha=0.7))
        axes.margins(x=0)
        axes.autoscale_view()
        ticks(axes.yaxis, *axes.get_ylim())
        label(axes.yaxis, name, longest=20, fontsize=10 if len(name) < 14 else 7)
        is_last = k >= len(panels) - columns
        axes.tick_params(labelsize=8, labelbottom=is_last)
        axes.set_xlabel("draw" if is_last else "")
        if not math.isnan(r_hat):
            axes.set_title(f"R-hat {r_hat:.3f}", loc="right", fontsize=8, pad=2)
    figure.align_ylabels()
    if len(shown) < space.dim:
        figure.suptitle(f"{len(shown)} of {space.dim} parameters", fontsize=10)


def effective_draws(figure: Figure, curve: np.ndarray, n_evals: int) -> None:
    """Each row of `curve` holds calls, bulk ESS and tail ESS. The first ends the warm-up."""
    calls, bulk, tail = curve.T
    figure.set_layout_engine("constrained")
    figure.set_size_inches(7, 3.8)
    axes = figure.add_subplot(xlabel="calls", ylabel="effective draws of the worst parameter")
    axes.axvspan(0, calls[0], color=GREY, alpha=0.15, linewidth=0, label="warm-up")
    axes.plot(calls, bulk, "o-", color=BLUE, markersize=3, label="bulk")
    axes.plot(calls, tail, "s-", color=ORANGE, markersize=3, label="tails")
    axes.set(xlim=(0, 1.02 * n_evals), ylim=(0, None))
    axes.legend(loc="upper left", frameon=False)
