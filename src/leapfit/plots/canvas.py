"""What the pictures share: figures, colours, labels and ranges."""

from __future__ import annotations

import contextlib
import difflib
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axis import Axis
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FixedLocator, MaxNLocator

from ..core.errors import InputError
from ..core.space import Space
from ..problem.labels import Label, maths_fault

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, PINK, GREY = (
    "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#8c8c8c",
)  # fmt: skip
_NARROW, _TRUE_TYPE = 5.5, 42  # inches; Matplotlib's code, in place of Type 3

Names = Sequence[str | int] | None


class PrintedFigure(Figure):
    """Saves as a publisher asks, with no change to Matplotlib's global settings."""

    def savefig(self, fname: Any, **options: Any) -> None:
        settings: dict[Any, Any] = {}
        if matplotlib.rcParams["savefig.dpi"] == "figure":
            settings["savefig.dpi"] = np.clip(2100 // self.get_figwidth(), 100, 600)
        # PdfPages embeds its fonts on closing, and they must be of the type that its pages expect.
        if not isinstance(fname, PdfPages):
            settings |= {"pdf.fonttype": _TRUE_TYPE, "ps.fonttype": _TRUE_TYPE}
        with matplotlib.rc_context(settings):
            super().savefig(fname, **options)


def draw(plot: Callable[..., None], *args: Any) -> Figure:
    """On a figure of pyplot's, so that `plt.show()` and notebooks find it."""
    from matplotlib import pyplot  # picks a backend, which a report has no need of

    figure = pyplot.figure(FigureClass=PrintedFigure)
    try:
        plot(figure, *args)
    except BaseException:
        pyplot.close(figure)
        raise
    return figure


def check_size(size: Any) -> float | None:
    if size is not None and not (isinstance(size, numbers.Real) and 2 <= float(size) <= 100):
        raise InputError(
            f"The size is {size!r}. Give the width in inches, from 2 to 100. A journal's column "
            "is about 3.4."
        )
    return None if size is None else float(size)


def is_narrow(size: float | None) -> bool:
    """Too narrow for panels side by side."""
    return size is not None and size < _NARROW


@contextlib.contextmanager
def sized(figure: Figure, size: float | None, width: float, height: float) -> Iterator[float]:
    """Draw at a width of `size`, in these proportions. Gives the size of its type, in points."""
    figure.set_layout_engine("constrained")
    figure.set_size_inches(size or width, height * (size or width) / width)
    font = float(np.clip(2 * (size or width), 6, 10))
    with matplotlib.rc_context({"font.size": font}):
        yield font
    for axes in figure.axes:  # ticks are made when they are drawn, after these settings have gone
        axes.tick_params(labelsize=0.9 * font, length=0.35 * font, pad=0.3 * font)


def is_formula(name: str) -> bool:
    """Whether the whole name is maths that Matplotlib can set, such as `$\\alpha_1$`."""
    is_whole = name.startswith("$") and name.endswith("$") and name.count("$") == 2
    return is_whole and not maths_fault(name)


def is_maths(name: str) -> bool:
    return isinstance(name, Label) or is_formula(name)


def shortened(name: str, longest: int) -> str:
    if len(name) <= longest or is_maths(name):
        return name
    return f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"


def label(axis: Axis, name: str, longest: int = 40, **style: Any) -> None:
    """A label or a formula is set as one. Any other name stays as it was typed."""
    axis.set_label_text(shortened(name, longest), parse_math=is_maths(name), usetex=False, **style)


def set_ticks(axis: Axis, words: dict[float, str]) -> None:
    axis.set_major_locator(FixedLocator(list(words)))
    axis.set_major_formatter(FixedFormatter(list(words.values())))


def tick_words(low: float, high: float, apart: float = 0.08) -> dict[float, str]:
    """Each tick shows its whole value: a shared offset or power has no room in a grid.

    They are at least `apart` from each other, and half of it from the ends, as a share of the axis.
    """
    width, size = high - low, max(abs(low), abs(high))
    digits, inset = max(3 + math.ceil(math.log10(size / width)), 5), max(apart / 2, 0.04) * width
    for bins in 4, 6, 10, 20:  # the roundest numbers of which two fit
        grid = np.array(MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
        stride = math.ceil(apart * width / (grid[1] - grid[0]))
        places = grid[(grid > low + inset) & (grid < high - inset)][::stride]
        if len(places) > 1:
            break
    return {x: f"{0 if abs(x) < 1e-9 * width else x:.{digits}g}" for x in places}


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
