"""Which columns of a table are discrete, and how."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.stats import qmc, rankdata

from ..core.errors import InputError
from ..core.space import Space
from .energies.discrete import Kind, Levels, Rounded
from .energies.fitted import FLOOR_ROWS

FEW_VALUES, MOST_LEVELS = 20, 1000
_PLACES = 16  # in a cell
_LOOKED_AT = 100_000


def find_kinds(
    rows: np.ndarray, weights: np.ndarray, space: Space, texts: Collection[int]
) -> tuple[tuple[Kind, ...], tuple[int, ...]]:
    """The kind of each column, and its source, as `TableEnergy` holds them."""
    count, sources = len(rows), list(range(space.dim))
    is_whole = [_is_whole(column) for column in rows.T]
    kinds: list[Kind] = [
        _rounded(rows[:, i], space.period[i]) if is_whole[i] else None for i in sources
    ]
    # Columns that split the rows into the same groups say the same thing.
    twins = defaultdict(list)
    for i in np.flatnonzero(~space.periodic).tolist():
        if i in texts or has_ties(rows[:, i]):
            groups, values = pd.factorize(rows[:, i])
            if len(values) <= min(count / 2, MOST_LEVELS):
                twins[len(values), hash(groups.tobytes())].append(i)
            elif i in texts:
                raise InputError(
                    f"Column {space.names[i]} has {len(values):,} different texts in {count:,} "
                    "rows: too many for categories. Leave it out, merge the rare ones, or convert "
                    "it to numbers."
                )
    for (size, _), columns in twins.items():
        first, whole = min(columns, key=lambda i: i in texts), any(is_whole[i] for i in columns)
        # As for the bins of a histogram, the rows support about as many levels as their root.
        is_few = size <= (max if whole else min)(FEW_VALUES, count**0.5)
        if not (is_few or first in texts or (whole and len(columns) > 1)):
            continue
        examples, groups = np.unique(rows[:, first], return_index=True, return_inverse=True)[1:]
        order = _like_together(rows, columns, groups) if first in texts else np.arange(size)
        shares = np.bincount(groups, weights)[order] / weights.sum()
        edges = np.r_[0, np.cumsum(np.maximum(shares, 1e-6))]  # wide enough for single precision
        for i in columns:
            unseen, bounds = np.asarray(FLOOR_ROWS / count), np.array([space.low[i], space.high[i]])
            values, flag = rows[examples[order], i], np.asarray(is_whole[i])
            kinds[i], sources[i] = (
                Levels(values, edges / edges[-1], flag, unseen, bounds),
                columns[0],
            )
    return tuple(kinds), tuple(np.unique(sources, return_inverse=True)[1].tolist())


def quadrature(
    kinds: tuple[Kind, ...], sources: tuple[int, ...], points: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `places` and `root` of a `TableEnergy`, given the rows as continuous points."""
    levelled = sorted(
        {s for kind, s in zip(kinds, sources, strict=True) if isinstance(kind, Levels)}
    )
    places, covariance = (
        np.full((_PLACES if levelled else 1, len(points.T)), 0.5),
        np.eye(len(points.T)),
    )
    if levelled:
        even = qmc.Sobol(len(levelled), rng=0).random(_PLACES)
        places[:, levelled] = (np.floor(even * _PLACES) + 0.5) / _PLACES
        found = np.cov(points[:, levelled].T, aweights=weights)
        covariance[np.ix_(levelled, levelled)] = found + 0.01 * np.eye(len(levelled))
    return places, np.linalg.cholesky(covariance)


def has_ties(column: np.ndarray) -> bool:
    """Enough of them to matter: single precision alone gives a few."""
    part = column[:: 1 + len(column) // _LOOKED_AT]
    return len(np.unique(part)) < 0.98 * len(part)


def _is_whole(column: np.ndarray) -> bool:
    """Every float is whole past about 1e15, whatever it stands for."""
    return all((part.round() == part).all() for part in (column[:100], column)) and bool(
        np.abs(column).max() < 1e15
    )


def _rounded(column: np.ndarray, period: float) -> Rounded:
    step = np.gcd.reduce((column - column.min()).astype(np.int64))
    return Rounded(*(np.asarray(x, float) for x in (step, column.min(), column.max(), period)))


def _like_together(rows: np.ndarray, own: list[int], groups: np.ndarray) -> np.ndarray:
    """An order for categories that have none: along the axis where their rows differ most."""
    if len(own) == rows.shape[1]:
        return np.arange(groups.max() + 1)
    counts, others = np.bincount(groups), (i for i in range(rows.shape[1]) if i not in own)
    sums = [np.bincount(groups, rankdata(rows[:, i]) - (len(rows) + 1) / 2) for i in others]
    axis = np.linalg.svd(np.transpose(sums / counts**0.5), full_matrices=False)[0][:, 0]
    return np.argsort(axis / counts**0.5)
