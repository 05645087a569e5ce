"""A simulator's outputs and the data, cut into the curves that a picture can show."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..core.errors import InputError
from ..likelihoods._data import Data
from ..plots.canvas import thinned
from ..plots.predictions import LEVELS, Curve, bands
from .outputs import Table, observed
from .record import RunRecord
from .replicates import replicates, terms_of
from .summary import caveat

_MOST_CURVES, _MOST_SERIES = 12, 6  # in a picture; in one array, past which it is shown flat
_MOST_DRAWS, _MOST_POINTS = 1000, 2000  # of each curve
_FEWEST_DRAWS, _MOST_NUMBERS = 100, 50_000_000  # of new data, which are drawn a whole row at a time


class _Series(NamedTuple):
    label: str
    columns: np.ndarray  # its places in a flat row of outputs
    x: np.ndarray | None


def predictions(
    figure: Figure,
    run: RunRecord,
    keys: Sequence[Any] | None = None,
    data: Any = None,
    x: Any = None,
    size: float | None = None,
) -> None:
    if not run.draws.size:
        raise InputError(
            "The run has no draws to show: its warm-up has not finished. Let it go on, or raise "
            "max_evals."
        )
    if (table := run.calls.outputs) is None:
        raise InputError(
            "The run has no outputs to show, since it had no simulator. Pass your model as "
            "simulator=, with a log_prob(x, outputs) that compares its outputs with the data."
        )
    given = run.calls.data if data is None else Data(data).as_kept()
    measured, headings = observed(table, given), None
    parts = table.layout.unflatten(np.arange(table.layout.size))
    if not isinstance(parts, dict):
        parts, headings = {"outputs": parts}, list(given) if isinstance(given, dict) else None
    for key in (key for key in (x if isinstance(x, Mapping) else ()) if key not in parts):
        raise InputError(f"x has the key {key!r}, and the outputs have {list(parts)}. Use those.")
    series: list[_Series] = []
    for key in _chosen(parts, keys, measured):
        own = x.get(key) if isinstance(x, Mapping) else x
        series += _series(str(key), parts[key], None if own is None else np.asarray(own), headings)
    if x is not None and all(each.x is None for each in series):
        lengths = sorted({len(each.columns) for each in series})
        raise InputError(
            f"x fits none of the curves, whose lengths are {lengths}. Give one value for each "
            "point of a curve, or a dict of such arrays by the keys of the outputs."
        )
    most = _MOST_CURVES if keys is None else len(series)
    title = [f"{most} of {len(series)} curves"] * (len(series) > most)
    title += [f"These draws are {caveat(run)}"] * bool(caveat(run))
    series = series[:most]
    shown = [_shown(each, measured) for each in series]
    columns = [each.columns[points] for each, points in zip(series, shown, strict=True)]
    outputs = _quantiles(table, thinned(run.report.draws.ravel(), _MOST_DRAWS), columns)
    noisy = [np.full_like(each, math.nan) for each in outputs]
    if terms := terms_of(run):
        count = int(np.clip(_MOST_NUMBERS // table.layout.size, _FEWEST_DRAWS, 2 * _MOST_DRAWS))
        draws = thinned(np.arange(max(run.log_prob.size, count)), count)
        noisy = _quantiles(replicates(run, terms, 0), draws, columns)
    curves = []
    for (label, all_, own), points, plain, new in zip(series, shown, outputs, noisy, strict=True):
        note = f"{len(points):,} of {len(all_):,} points" * (len(points) < len(all_))
        along, seen = points if own is None else own[points], measured[all_[points]]
        curves.append(Curve(label, along, plain, seen, own is None, note, new[[0, -1]]))
    bands(figure, curves, title, size)


def _chosen(parts: dict[Any, np.ndarray], keys: Any, measured: np.ndarray) -> list[Any]:
    if keys is None:  # those with data first
        filled = (key for key in parts if parts[key].size)
        return sorted(filled, key=lambda key: bool(np.isnan(measured[parts[key]]).all()))
    keys = list(keys) if isinstance(keys, list | tuple) else [keys]
    if not keys or any(key not in parts or not parts[key].size for key in keys):
        raise InputError(f"keys is {keys!r}, and the outputs have {list(parts)}. Choose of those.")
    return keys


def _series(
    name: str, columns: np.ndarray, x: np.ndarray | None, headings: list[Any] | None
) -> Iterator[_Series]:
    """A matrix gives a curve for each of a few rows or columns. Any other array is one curve."""
    matrix = columns.squeeze()
    if matrix.ndim == 2 and not headings:
        fits = [axis for axis in (0, 1) if x is not None and x.shape == (matrix.shape[axis],)]
        along = fits[0] if fits else int(np.argmax(matrix.shape))
        if fits or matrix.shape[1 - along] <= _MOST_SERIES:
            for i, line in enumerate(matrix if along else matrix.T):
                label = f"{name}[{i}, :]" if along else f"{name}[:, {i}]"
                yield _Series(label, line, x if fits else None)
            return
    lines = matrix.reshape(-1, len(headings or [name])).T
    for label, line in zip(headings or [name], lines, strict=True):
        yield _Series(str(label), line, x if x is not None and x.shape == line.shape else None)


def _shown(series: _Series, measured: np.ndarray) -> np.ndarray:
    """Which of a curve's points to show, from left to right."""
    is_gap, x = np.isnan(measured[series.columns]), series.x
    shown = np.union1d(*(thinned(np.flatnonzero(part), _MOST_POINTS) for part in (is_gap, ~is_gap)))
    if x is None or x.dtype.kind not in "iufM":
        return shown
    return shown[np.argsort(x[shown], kind="stable")]


def _quantiles(table: Table, ids: np.ndarray, columns: list[np.ndarray]) -> list[np.ndarray]:
    """For each curve's columns, a row for each of `LEVELS`."""
    wanted = np.concatenate(columns)
    first, end = wanted.min(), wanted.max() + 1
    values = np.array([table.read(id, first, end)[wanted - first] for id in ids])
    with np.errstate(invalid="ignore"):
        quantiles = np.quantile(np.where(np.isfinite(values), values, math.nan), LEVELS, axis=0)
    return np.split(quantiles, np.cumsum([len(each) for each in columns])[:-1], axis=1)
