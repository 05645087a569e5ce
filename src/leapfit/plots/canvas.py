"""What the pictures share: figures, colours, labels and ranges."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import FixedFormatter, FixedLocator, MaxNLocator

from ..core.errors import InputError
from ..core.space import Space

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, PINK, GREY = (
    "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#8c8c8c",
)  # fmt: skip

Names = Sequence[str | int] | None


def draw(plot: Callable[..., None], *args: Any) -> Figure:
    """On a figure of pyplot's, so that `plt.show()` and notebooks find it."""
    from matplotlib import pyplot  # picks a backend, which a report has no need of

    figure = pyplot.figure()
    try:
        plot(figure, *args)
    except BaseException:
        pyplot.close(figure)
        raise
    return figure


def is_formula(name: str) -> bool:
    """Whether the whole name is maths that Matplotlib can set, such as `$\\alpha_1$`."""
    if not (name.startswith("$") and name.endswith("$") and name.count("$") == 2):
        return False
    try:
        MathTextParser("path").parse(name)
    except ValueError:
        return False
    return True


def label(axis: Axis, name: str, longest: int = 40, **style: Any) -> None:
    """A formula is set as one. Any other name stays as it was typed."""
    if not (formula := is_formula(name)) and len(name) > longest:
        name = f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"
    axis.set_label_text(name, parse_math=formula, usetex=False, **style)


def ticks(axis: Axis, low: float, high: float) -> None:
    words = tick_words(low, high)
    axis.set_major_locator(FixedLocator(list(words)))
    axis.set_major_formatter(FixedFormatter(list(words.values())))


def tick_words(low: float, high: float) -> dict[float, str]:
    """Each tick shows its whole value: a shared offset or power has no room in a grid."""
    width, size = high - low, max(abs(low), abs(high))
    digits = max(3 + math.ceil(math.log10(size / width)), 5)
    return {
        x: f"{0 if abs(x) < 1e-9 * width else x:.{digits}g}"
        for x in MaxNLocator(4, min_n_ticks=3).tick_values(low, high)
        if low + 0.04 * width < x < high - 0.04 * width
    }


def span(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """A range that holds the values, but for a few far outliers."""
    least, low, high, most = np.quantile(
        values, [0, 0.01, 0.99, 1], weights=weights, method="inverted_cdf"
    )
    if high > low:
        least, most = max(least, low - (high - low) / 2), min(most, high + (high - low) / 2)
    if most - least <= 1e-12 * abs(least):  # a chain that never moved
        room = 1e-9 * abs(least) or 1.0
        return float(least - room), float(most + room)
    return float(least), float(most)


def unwrapped(space: Space, x: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """Rows with each periodic parameter in one piece, where its peak lies across the seam."""
    like = x if like is None else like
    centre = space.centre(like)
    is_cut = space.periodic & (space.offset(like, centre).std(0) < like.std(0) / 2)
    return np.where(is_cut, centre + space.offset(x, centre), x)


def choose(known: Sequence[str], names: Names, interest: np.ndarray, most: int) -> list[int]:
    """The indices of `names`; by default of all, or of the `most` with the highest interest."""
    if names is None:
        return sorted(np.argsort(-np.nan_to_num(interest), kind="stable")[:most].tolist())
    chosen = []
    for name in [names] if isinstance(names, str | int) else names:
        if name in known:
            chosen.append(known.index(name))
        elif isinstance(name, int | np.integer) and -len(known) <= name < len(known):
            chosen.append(int(name) % len(known))
        else:
            nearest = difflib.get_close_matches(str(name), known, 1, cutoff=0)[0]
            raise InputError(f"There is no parameter {name!r}. The nearest name is {nearest!r}.")
    if not chosen:
        raise InputError("names is empty. List the parameters to show, or leave it out.")
    return chosen


def correlations(rows: np.ndarray) -> np.ndarray:
    """The size of the rank correlation of each pair of columns, with zeros on the diagonal."""
    ranks = rows[:: 1 + len(rows) // 4000].argsort(0).argsort(0)
    with np.errstate(all="ignore"):
        sizes = np.abs(np.nan_to_num(np.atleast_2d(np.corrcoef(ranks.T))))
    np.fill_diagonal(sizes, 0)
    return sizes


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]
