"""Pictures of a run's draws: corner, traces, and effective draws against calls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from ...core.errors import InputError
from ..verdict import judge
from . import corner as grid
from .canvas import BLUE, GREY, ORANGE, choose, correlations, label, thinned, ticks, unwrapped

if TYPE_CHECKING:
    from ..result import Result

_LONGEST_TRACE, _ESS_POINTS = 1000, 10


def rows_of(result: Result) -> np.ndarray:
    if not result.draws.size:
        raise InputError(
            "The run has no draws to show: its warm-up has not finished. Let it go on, or raise "
            "max_evals."
        )
    return unwrapped(result._space, result.draws.reshape(-1, len(result.names)))


def corner(
    figure: Figure,
    result: Result,
    names: Sequence[str | int] | None = None,
    truths: Any = None,
    most: int = grid.MOST_SHOWN,
) -> None:
    rows = rows_of(result)
    if truths is not None:
        truths = np.array(truths, dtype=float, ndmin=1)
        if truths.shape != rows.shape[1:]:
            raise InputError(
                f"truths has shape {truths.shape}. Give a value for each of the {rows.shape[1]} "
                "parameters, with None where it is unknown."
            )
        truths = unwrapped(result._space, truths, like=result.draws.reshape(rows.shape))
    title = "draws" if result.converged else "draws, NOT converged"
    layer = grid.Layer(rows, np.ones(len(rows)), max(result.ess, 30), BLUE, title)
    shown = choose(result.names, names, correlations(rows).max(0), most)
    grid.corner(figure, [layer], result._space, shown, truths)


def traces(figure: Figure, result: Result, names: Sequence[str | int] | None = None) -> None:
    draws, verdict = rows_of(result).reshape(result.draws.shape), result._verdict
    ess = np.minimum(verdict.ess_bulk, verdict.ess_tail)
    shown = choose(result.names, names, -ess, grid.MOST_SHOWN)
    panels = [(result.names[i], draws[..., i], verdict.r_hat[i]) for i in shown]
    panels.append(("log density", result.log_prob, math.nan))
    columns = min(1 + (len(panels) - 1) // 6, 3)
    rows = math.ceil(len(panels) / columns)
    figure.set_layout_engine("constrained")
    figure.set_size_inches(7 + 2 * columns, 0.6 + 1.35 * rows)
    steps = thinned(np.arange(result.log_prob.shape[1]), _LONGEST_TRACE)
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
    if len(shown) < len(result.names):
        figure.suptitle(f"{len(shown)} of {len(result.names)} parameters", fontsize=10)


def effective_draws(figure: Figure, result: Result) -> None:
    """The calls after warm-up are shared evenly among the draws."""
    rows_of(result)
    ids = result._report.draws
    # A chain's first draw may be a point from long before, so the first move ends the warm-up.
    first_move = ids[ids != ids[:, :1]].min(initial=len(result._calls))
    warm_up = result._calls.rows["called"][:first_move].sum()
    curve = [(warm_up, 0.0, 0.0)]
    for length in np.unique(np.linspace(0, ids.shape[1], _ESS_POINTS + 1)[1:].round().astype(int)):
        so_far = replace(result._report, draws=ids[:, :length])
        verdict = judge(result._space, result._calls, so_far, math.inf)
        if not np.isnan(verdict.ess_bulk).any():
            calls = warm_up + (result.n_evals - warm_up) * length / ids.shape[1]
            curve.append((calls, verdict.ess_bulk.min(), verdict.ess_tail.min()))
    calls, bulk, tail = np.transpose(curve)
    figure.set_layout_engine("constrained")
    figure.set_size_inches(7, 3.8)
    axes = figure.add_subplot(xlabel="calls", ylabel="effective draws of the worst parameter")
    axes.axvspan(0, warm_up, color=GREY, alpha=0.15, linewidth=0, label="warm-up")
    axes.plot(calls, bulk, "o-", color=BLUE, markersize=3, label="bulk")
    axes.plot(calls, tail, "s-", color=ORANGE, markersize=3, label="tails")
    axes.set(xlim=(0, 1.02 * result.n_evals), ylim=(0, None))
    axes.legend(loc="upper left", frameon=False)
