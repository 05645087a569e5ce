"""The parameters of a field as one group, in place of a row or a variable for each."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.space import Space
from ..plots.summary import describe, format_rows
from .record import RunRecord

_FEWEST_CELLS = 20
_NUMBERED = re.compile(r"(.*?\D)[_\[( ]?(\d+(?:[_, ]+\d+)*)[\])]?")


class Field(NamedTuple):
    name: str
    columns: np.ndarray  # of the run's parameters, with an axis for each number in their names


def fields_of(run: RunRecord) -> list[Field]:
    """Where a run has taken its priors for a field: the names that differ only in their numbers."""
    groups: dict[str, list] = defaultdict(list)
    for i, name in enumerate(run.names if run.has_field else ()):
        if (match := _NUMBERED.fullmatch(name)) and not run.space.fixed[i]:
            groups[match[1]].append((i, tuple(map(int, re.findall(r"\d+", match[2])))))
    return [
        Field(name, _on_grid(*zip(*cells, strict=True)))
        for name, cells in groups.items()
        if len(cells) >= _FEWEST_CELLS and name not in run.names
    ]


def grouped_rows(
    run: RunRecord, rows: dict[int, list[str]], figures: dict[str, np.ndarray]
) -> tuple[list[list[str]], list[str]]:
    """A summary's `rows`, by quantity, with one for each field in place of its own; and notes."""
    notes = []
    for name, columns in fields_of(run):
        own = {key: values[columns.ravel()] for key, values in figures.items()}
        average = run.draws[..., columns.ravel()].mean(-1).reshape(-1, 1)
        worst = {key: own[key].min(keepdims=True) for key in ("ess_bulk", "ess_tail")}
        worst["r_hat"] = own["r_hat"].max(keepdims=True)
        for i in columns.flat:
            del rows[i]
        label = f"{name} (average of {columns.size:,})"
        (rows[columns.min()],) = format_rows([label], describe(Space.parse(1), average) | worst)
        notes.append(
            f"{name} is a field. Its cells have means from {own['mean'].min():.3g} to "
            f"{own['mean'].max():.3g}, and standard deviations from {own['sd'].min():.3g} to "
            f"{own['sd'].max():.3g}. Its row has the ESS and R-hat of the worst. See plot_field() "
            "and table()."
        )
    return [rows[i] for i in sorted(rows)], notes


def grouped_arrays(run: RunRecord) -> list[tuple[str, np.ndarray]]:
    """The draws of each parameter by its name, with one array for each field."""
    arrays = {i: (name, run.draws[..., i]) for i, name in enumerate(run.names)}
    for name, columns in fields_of(run):
        for i in columns.flat:
            del arrays[i]
        arrays[columns.min()] = name, run.draws[..., columns]
    return [arrays[i] for i in sorted(arrays)]


def laid_out(run: RunRecord, name: str | None, shape: Any) -> tuple[str, np.ndarray]:
    """A field's name and its draws, with one or two axes after the first."""
    fields = dict(fields_of(run))
    if not (fields and run.draws.size):
        raise InputError(
            "The run has no draws of a field. That takes 50 or more parameters of a simulator, "
            "with normal priors, and names that differ only in their numbers, such as k0, k1, ..."
        )
    if (name := name or next(iter(fields))) not in fields:
        raise InputError(f"There is no field {name!r}. Choose from: {', '.join(fields)}.")
    draws = run.draws[..., fields[name]].reshape(-1, *fields[name].shape)
    size = fields[name].size
    if shape is None:
        shape = (-1, draws.shape[-1]) if draws.ndim > 2 else _likely_shape(draws)
    try:
        rows, columns = (1, *np.ravel(shape))[-2:] if np.size(shape) in (1, 2) else ()
        draws = draws.reshape(len(draws), rows, columns)
    except (TypeError, ValueError):
        raise InputError(
            f"shape is {shape!r}, and {name} has {size:,} cells. Give its rows and columns."
        ) from None
    return name, draws.reshape(len(draws), size) if 1 in draws.shape[1:] else draws


def _on_grid(columns: tuple[int, ...], numbers: tuple[tuple[int, ...], ...]) -> np.ndarray:
    """As a grid if the numbers fill one, and else in the run's order."""
    if len({len(each) for each in numbers}) == 1 and len(set(numbers)) == len(numbers):
        shape = [len(set(axis)) for axis in zip(*numbers, strict=True)]
        if math.prod(shape) == len(columns):
            return np.array([i for _, i in sorted(zip(numbers, columns, strict=True))]).reshape(
                shape
            )
    return np.array(columns)


def _likely_shape(draws: np.ndarray) -> tuple[int, int]:
    """On a grid that was laid out row by row, a cell follows the one a whole row before it."""
    gaps = draws[:200] - draws.mean(0)
    size, gaps = gaps.shape[1], gaps / (gaps.std(0) + 1e-300)

    def likeness(lag: int) -> float:
        return float(np.mean(gaps[:, lag:] * gaps[:, :-lag]))

    widths = [width for width in range(4, size // 3) if size % width == 0]
    peaks = {w: likeness(w) - max(likeness(w - 2), likeness(w + 2)) for w in widths}
    width = max(peaks, key=peaks.__getitem__, default=size)
    return (size // width, width) if peaks.get(width, 0) > 0.03 else (1, size)
