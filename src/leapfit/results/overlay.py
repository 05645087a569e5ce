"""`leapfit.plot_corner`: several runs in one corner plot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..plots.canvas import Names, draw
from .corner import Choices, corner
from .several import Runs, by_name
from .table import DEFAULT_INTERVAL


def plot_corner(
    *runs: Runs,
    names: Names = None,
    truths: Mapping[str, float] | ArrayLike | None = None,
    interval: float | None = DEFAULT_INTERVAL,
    hdi: bool = False,
    levels: Sequence[float] | None = None,
    colors: Any = None,
    size: float | None = None,
) -> Figure:
    """The marginals and pairs of runs, overlaid.

    Args:
        runs: Results, a list of them, or a dict whose keys go in the legend.
        names: The quantities to show. By default, up to 30 of those that all the runs have.
        truths: Values to mark: a dict by name, or one for each parameter of the first run.
        interval, hdi: The interval on the diagonal, as in `Result.table`. None leaves it out.
        levels: The shares of the draws that the contours hold. By default 0.68 and 0.95.
        colors: A Matplotlib colour for each run.
        size: The width in inches, such as 3.4 for a journal's column.
    """
    return draw(corner, by_name(runs), Choices(names, truths, interval, hdi, levels, colors, size))
