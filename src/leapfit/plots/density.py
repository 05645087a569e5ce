"""Pictures of a fitted density: against the data, and its training."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from ..core.space import Space
from . import corner as grid
from .canvas import BLUE, GREY, Names, choose, correlations, unwrapped

_MOST_ROWS = 100_000


def corner(
    figure: Figure,
    space: Space,
    draws: np.ndarray,
    table: tuple[np.ndarray, np.ndarray] | None,
    names: Names,
) -> None:
    """A model's draws, against a table's rows and weights if there is one."""
    model = grid.Layer(unwrapped(space, draws), np.ones(len(draws)), len(draws), BLUE, "model")
    layers = [model]
    if table is not None:
        points, weights = table
        step = 1 + len(points) // _MOST_ROWS
        points, weights = unwrapped(space, space.wrap(points[::step]), draws), weights[::step]
        size = weights.sum() ** 2 / (weights @ weights)
        # Both are smoothed alike, so that a gap between them is the model's doing.
        data = grid.Layer(points, weights, size, GREY, "data")
        layers = [data, model._replace(size=size, filled=False)]
    shown = choose(space.names, names, correlations(model.rows).max(0), grid.MOST_SHOWN)
    grid.corner(figure, layers, space, shown)


def training(figure: Figure, histories: dict[str, dict[str, np.ndarray]]) -> None:
    figure.set_layout_engine("constrained")
    figure.set_size_inches(9, 0.6 + 2.2 * max(len(histories), 1))
    if not histories:
        figure.text(0.5, 0.5, "This density needed no network.", ha="center")
        return
    panels = figure.subplots(len(histories), 2, squeeze=False)
    for row, (name, history) in zip(panels, histories.items(), strict=True):
        curves = ("loss", "training loss"), ("score", "held-out log-likelihood")
        for axes, (key, title) in zip(row, curves, strict=True):
            axes.plot(history["step"], history[key], "o-", color=BLUE, markersize=3)
            axes.set(xlabel="step", ylabel=title)
            axes.ticklabel_format(axis="y", useOffset=False)
        row[0].set_title(name, loc="left", fontsize=10)
