"""The corner plot of one run, or of several overlaid: the arrays that it is drawn from."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import is_color_like
from matplotlib.figure import Figure

from ..core.errors import InputError, LeapfitWarning
from ..core.space import Space
from ..plots import canvas
from ..plots import corner as grid
from ..problem.labels import Label
from .quantities import Quantities, quantities
from .record import RunRecord
from .summary import caveat
from .table import DEFAULT_INTERVAL, Interval, check_share

_PALETTE = canvas.BLUE, canvas.RED, canvas.GREEN, canvas.PINK, canvas.ORANGE, canvas.GREY


class Choices(NamedTuple):
    """The arguments of `plot_corner`, as the user gave them."""

    names: canvas.Names = None
    truths: Any = None
    interval: float | None = DEFAULT_INTERVAL
    hdi: bool = False
    levels: Any = None
    colors: Any = None
    size: float | None = None
    most: int = grid.MOST_SHOWN


def corner(figure: Figure, runs: Mapping[str, RunRecord], choices: Choices) -> None:
    for name, run in runs.items():
        if not run.draws.size:
            raise InputError(
                f"{name if len(runs) > 1 else 'The run'} has no draws to show: its warm-up has not "
                "finished. Let it go on, or raise max_evals."
            )
    found = [quantities(run) for run in runs.values()]
    space, labels = _pooled(found)
    tables = [_spread(each, space) for each in found]
    shown = _shown(dict(zip(runs, found, strict=True)), tables, space, choices)
    truths = _truths(choices.truths, space, found[0])
    _unwrap(space, [*tables, *([] if truths is None else [truths[None]])], np.vstack(tables))
    interval = None if choices.interval is None else Interval.parse(choices.interval, choices.hdi)
    layers, colours = [], _colours(choices.colors, len(runs))
    for (name, run), rows, colour in zip(runs.items(), tables, colours, strict=True):
        title = ", ".join(filter(None, [name, caveat(run)]))
        if caveat(run) and len(runs) > 1:
            message = f"{name} is {caveat(run)}, so it may differ from the others for that alone."
            warnings.warn(message, LeapfitWarning, stacklevel=4)
        ends = interval and np.array([[np.median(x), *interval.ends(x)] for x in rows.T])
        size = max(run.verdict.ess, 30)
        layers.append(grid.Layer(rows, np.ones(len(rows)), size, colour, title, intervals=ends))
    bars = (
        f"{100 * interval.share:.4g}% {'HDI' if interval.hdi else 'interval'}" if interval else ""
    )
    style = grid.Style(labels, _levels(choices.levels), canvas.check_size(choices.size), bars)
    grid.corner(figure, layers, space, shown, truths, style)


def _pooled(found: Sequence[Quantities]) -> tuple[Space, list[str]]:
    """Every name once, with the widest of its bounds and the first of its labels."""
    low, high, wraps, labels = {}, {}, {}, {}  # type: ignore[var-annotated]
    for each in found:
        space = each.space
        for i, name in enumerate(space.names):
            is_alike = name not in low or (low[name], high[name]) == (space.low[i], space.high[i])
            wraps[name] = wraps.get(name, True) and space.periodic[i] and is_alike
            low[name] = min(low.get(name, np.inf), space.low[i])
            high[name] = max(high.get(name, -np.inf), space.high[i])
            if not isinstance(labels.get(name), Label):
                labels[name] = each.labels[i]
    arrays = [np.array(list(values.values())) for values in (low, high, wraps)]
    return Space(arrays[0], arrays[1], arrays[2], tuple(labels)), list(labels.values())


def _spread(found: Quantities, space: Space) -> np.ndarray:
    """A run's draws under the pooled names, with NaN for what it lacks."""
    rows = np.full((len(found.rows), space.dim), np.nan)
    places = np.array([space.names.index(name) for name in found.space.names])
    rows[:, places[found.finite]] = found.rows[:, found.finite]
    return rows


def _shown(
    found: Mapping[str, Quantities], tables: Sequence[np.ndarray], space: Space, choices: Choices
) -> list[int]:
    held = np.isfinite([rows[0] for rows in tables])
    if choices.names is not None:
        shown = canvas.choose(space.names, choices.names, held[0], choices.most)
        for i in (i for i in shown if not held[:, i].any()):
            raise InputError(f"{space.names[i]} is not finite at every draw. Leave it out.")
        return shown
    parameters = {name for f in found.values() for name in f.space.names[: f.n_parameters]}
    # A derived quantity that never varies has no distribution to show.
    varies = np.isin(space.names, list(parameters)) | (np.ptp(np.vstack(tables), axis=0) > 0)
    varies &= ~space.fixed
    if not len(common := np.flatnonzero(held.all(0) & varies)):
        lists = (f"{name} has {', '.join(f.space.names[:8])}" for name, f in found.items())
        raise InputError(
            f"The runs have no parameter in common: {'; '.join(lists)}. Give a quantity the same "
            "name in each, or derive it in those that lack it."
        )
    interest = canvas.correlations(tables[0][:, common]).max(0)
    return common[canvas.choose(space.names, None, interest, choices.most)].tolist()


def _unwrap(space: Space, tables: Sequence[np.ndarray], like: np.ndarray) -> None:
    """In place, and at the same seam for all, so that they stay side by side."""
    for i in np.flatnonzero(space.periodic):
        one = Space(space.low[[i]], space.high[[i]], space.periodic[[i]], (space.names[i],))
        for rows in tables:
            rows[:, [i]] = canvas.unwrapped(one, rows[:, [i]], like[~np.isnan(like[:, i])][:, [i]])


def _truths(truths: Any, space: Space, first: Quantities) -> np.ndarray | None:
    if truths is None:
        return None
    is_named = hasattr(truths, "keys")  # a dict, or a column of a table
    given = dict(truths) if is_named else {}
    try:
        values = np.array(list(given.values()) if is_named else truths, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise InputError(
            f"truths is {truths!r:.60}. Give numbers: in a dict by name, or one for each parameter."
        ) from None
    counts = [len(given)] if is_named else [first.n_parameters, first.space.dim]
    if values.ndim > 1 or len(values) not in counts:
        raise InputError(
            f"truths has shape {values.shape}. Give a value for each of the {first.n_parameters} "
            "parameters, with None where it is unknown; or a dict by name."
        )
    places = list(range(len(values)))
    if given:
        places = canvas.choose(space.names, list(given), values, len(given))
    whole = np.full(space.dim, np.nan)
    whole[places] = values
    return whole


def _levels(levels: Any) -> list[float]:
    shares = np.array(grid.LEVELS if levels is None else levels, dtype=object, ndmin=1).tolist()
    if not shares:
        raise InputError("There are no levels. Give the shares that contours hold, such as 0.95.")
    return sorted({check_share("A level", share) for share in shares})


def _colours(colors: Any, count: int) -> list[Any]:
    if colors is None:
        if count > len(_PALETTE):
            raise InputError(f"There are {count} runs, and {len(_PALETTE)} colours. Give colors.")
        return list(_PALETTE[:count])
    is_one = isinstance(colors, str) or not np.iterable(colors) or is_color_like(colors)
    listed = [colors] if is_one else list(colors)
    for colour in (colour for colour in listed if not is_color_like(colour)):
        raise InputError(f"{colour!r} is no colour. Give a name such as 'navy', or '#0072b2'.")
    if len(listed) < count:
        raise InputError(f"There are {len(listed)} colours for {count} runs. Give one for each.")
    return listed[:count]
