"""Pictures of a fitted density: against the data, and its training."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from ...density.table import read_points, read_weights
from ...density.views import space_of
from . import corner as grid
from .canvas import BLUE, GREY, choose, correlations, unwrapped

if TYPE_CHECKING:
    from ...density.density import Density

_DRAWS, _MOST_ROWS = 20_000, 100_000


def corner(
    figure: Figure, density: Density, rows: Any, names: Sequence[str | int] | None, weights: Any
) -> None:
    space = space_of(density)
    draws = density.sample(_DRAWS, seed=0)
    model = grid.Layer(unwrapped(space, draws), np.ones(_DRAWS), _DRAWS, BLUE, "model")
    layers = [model]
    if rows is not None:
        points = read_points(rows, density.names, density._match_names)[0]
        weights, step = read_weights(weights, len(points)), 1 + len(points) // _MOST_ROWS
        points, weights = unwrapped(space, space.wrap(points[::step]), draws), weights[::step]
        size = weights.sum() ** 2 / (weights @ weights)
        # Both are smoothed alike, so that a gap between them is the model's doing.
        data = grid.Layer(points, weights, size, GREY, "data")
        layers = [data, model._replace(size=size, filled=False)]
    shown = choose(density.names, names, correlations(model.rows).max(0), grid.MOST_SHOWN)
    grid.corner(figure, layers, space, shown)


def training(figure: Figure, density: Density) -> None:
    figure.set_layout_engine("constrained")
    figure.set_size_inches(9, 0.6 + 2.2 * max(len(density.history), 1))
    if not density.history:
        figure.text(0.5, 0.5, "This density needed no network.", ha="center")
        return
    panels = figure.subplots(len(density.history), 2, squeeze=False)
    for row, (name, history) in zip(panels, density.history.items(), strict=True):
        curves = ("loss", "training loss"), ("score", "held-out log-likelihood")
        for axes, (key, title) in zip(row, curves, strict=True):
            axes.plot(history["step"], history[key], "o-", color=BLUE, markersize=3)
            axes.set(xlabel="step", ylabel=title)
            axes.ticklabel_format(axis="y", useOffset=False)
        row[0].set_title(name, loc="left", fontsize=10)
