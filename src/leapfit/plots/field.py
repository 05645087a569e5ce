"""A field's mean, its spread and one draw of it: as maps, or along a line."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from .canvas import BLUE, GREY, is_narrow, label, shortened, sized


def field(figure: Figure, name: str, draws: np.ndarray, title: str, size: float | None) -> None:
    """`draws` has one or two axes after the first."""
    if draws.ndim == 2:
        with sized(figure, size, 7.5, 3.2):
            _line(figure, name, draws)
            figure.suptitle(title)
        return
    stacked = is_narrow(size) or draws.shape[2] > 2 * draws.shape[1]
    height = float(np.clip(draws.shape[1] / draws.shape[2], 0.2, 1.5))
    with sized(
        figure, size, *((5.0, 0.8 + 12 * height) if stacked else (10.0, 0.6 + 2.5 * height))
    ):
        low, high = np.quantile(draws, [0.005, 0.995])
        shared = {"cmap": "viridis", "vmin": low, "vmax": high}
        panels = [
            ("mean", draws.mean(0), shared),
            ("standard deviation", draws.std(0), {"cmap": "Greys"}),
            ("one draw", draws[-1], shared),
        ]
        grid = figure.subplots(*((3, 1) if stacked else (1, 3)))
        for axes, (heading, values, colours) in zip(grid, panels, strict=True):
            figure.colorbar(axes.imshow(values, **colours), ax=axes, shrink=0.85)
            axes.set_title(f"{shortened(name, 20)}: {heading}", parse_math=False)
            axes.locator_params(integer=True)
        figure.suptitle(title)


def _line(figure: Figure, name: str, draws: np.ndarray) -> None:
    axes, cells = figure.subplots(), np.arange(draws.shape[1])
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    axes.fill_between(cells, low, high, color=BLUE, alpha=0.25, linewidth=0, label="95%")
    axes.plot(cells, draws[-1], color=GREY, linewidth=0.6, label="one draw")
    axes.plot(cells, draws.mean(0), color=BLUE, label="mean")
    axes.set_xlabel("cell")
    label(axes.yaxis, name)
    axes.legend(ncols=3, frameon=False)
