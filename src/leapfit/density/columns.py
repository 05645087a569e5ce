"""Tables that have no density as they stand: repeated rows; constant or tied columns."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import InputError, LeapfitWarning
from ..core.space import Space
from .energies.discrete import Kind, Levels, Spiked
from .functions import listed
from .kinds import FEW_VALUES, has_ties
from .training.sample import Discrete

FEWEST_ROWS = 20
_FEWEST_CELLS = 5


def distinct_rows(
    rows: np.ndarray, weights: np.ndarray, space: Space
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that count, with repeats merged into weights."""
    if not weights.any():
        raise InputError(
            "Every row with any weight has empty cells. Leave out the emptiest columns."
        )
    if not weights.all():
        rows, weights = rows[weights > 0], weights[weights > 0]
    _check_size(weights)
    _check_variation(rows, space)
    labels = row_labels(rows)
    firsts = np.unique(labels, return_index=True)[1]
    if len(firsts) < len(rows):
        # Where every cell is coarse, equal rows are chance meetings, not a chain standing still.
        by_chance = np.all([_is_coarse(column, firsts) for column in rows.T], 0)
        labels = pd.factorize(np.where(by_chance, -1 - np.arange(len(rows)), labels))[0]
        rows, weights = rows[np.unique(labels, return_index=True)[1]], np.bincount(labels, weights)
        _check_size(weights)
    if len(rows) <= space.dim + 1:
        raise InputError(
            f"{len(rows):,} distinct rows lie in a flat slice of {space.dim:,} columns, which has "
            "no density. Give more rows than columns, or reduce the columns, as by PCA."
        )
    return rows, weights


class Points(NamedTuple):
    """Rows that a density can describe: a column for each source, with no ties."""

    rows: np.ndarray
    space: Space
    discrete: Discrete


def continuous_rows(
    rows: np.ndarray,
    weights: np.ndarray,
    space: Space,
    kinds: tuple[Kind, ...],
    sources: tuple[int, ...],
    rng: np.random.Generator,
) -> Points:
    owners, columns, bounds, sizes, gates, notes = [], [], [], [], {}, []
    for i in np.unique(sources, return_index=True)[1].tolist():
        kind, column, ends = kinds[i], rows[:, i], np.array([space.low[i], space.high[i]])
        is_present = ~np.isnan(column)
        if isinstance(kind, Levels | Spiked):
            is_line = np.zeros(len(rows), bool)
            if isinstance(kind, Levels):
                levels = pd.Index(kind.values).get_indexer(column)
            else:
                levels, is_line, _ = kind.split(column)
            # Spread over its stretch, so that a bijection of the user's sees a density.
            columns.append(np.where(is_present, levels + rng.uniform(0.1, 0.9, len(rows)), np.nan))
            owners.append(i)
            sizes.append(len(kind.values))
            bounds.append(np.array([0, sizes[-1]]))
            if isinstance(kind, Levels):
                continue
            gates[len(columns)], is_present = kind.line_level, is_line
            column, ends = np.where(is_line, kind.line(column), np.nan), kind.line(kind.reach)
        if has_ties(present := column[is_present]):
            note = _spread_ties(present, weights[is_present], ends, space.periodic[i], rng)
            column = column.copy()
            column[is_present] = present
            notes += [f"{space.names[i]} {note}"] if note and kind is None else []
        columns.append(column)
        owners.append(i)
        sizes.append(0)
        bounds.append(ends)
    if notes:
        warnings.warn(
            f"Tied values have no density: {'; '.join(notes)}. Each was spread evenly over the gap "
            "to its nearest neighbour, so log_pdf there depends on that gap, and draws fall "
            "between the values. Round the draws, give the column in whole units, or fit those "
            "rows apart.",
            LeapfitWarning,
            stacklevel=3,
        )
    names = tuple(space.names[i] for i in owners)
    low, high = np.transpose(bounds).astype(float)
    inner = Space(low, high, space.periodic[owners], names)
    is_changed = any(sizes) or any(column.base is None for column in columns)
    return Points(
        np.column_stack(columns) if is_changed else rows, inner, Discrete(np.array(sizes), gates)
    )


def _check_size(weights: np.ndarray) -> None:
    if (size := weights.sum() ** 2 / (weights @ weights)) < FEWEST_ROWS - 1e-6:
        raise InputError(
            f"After weights and repeats, the table is worth {size:.3g} distinct rows, and a fit "
            f"needs {FEWEST_ROWS}. Give more rows, or more even weights."
        )


def _check_variation(rows: np.ndarray, space: Space) -> None:
    for i in np.flatnonzero((counts := (~np.isnan(rows)).sum(0)) < _FEWEST_CELLS):
        raise InputError(
            f"Column {space.names[i]} is empty in {len(rows) - counts[i]:,} of {len(rows):,} rows, "
            "which leaves too little to fit. Leave it out."
        )
    least, most = np.nanmin(rows, 0), np.nanmax(rows, 0)
    size = np.maximum(np.abs(least), np.abs(most))
    for i in np.flatnonzero((size > 1e150) | ((size < 1e-150) & (most > least))):
        raise InputError(
            f"Column {space.names[i]} has values of size {size[i]:.3g}. "
            "Change its units, or take its logarithm, to bring it between 1e-150 and 1e150."
        )
    if (constant := most - least <= 1e-15 * size).any():
        names = listed(space.names, np.flatnonzero(constant))
        raise InputError(f"Constant columns have no density: {names}. Leave them out.")


def row_labels(rows: np.ndarray) -> np.ndarray:
    """Equal for equal rows, and counting up in the order of first appearance."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        hashes = pd.util.hash_array(hashes ^ (column + 0.0).view(np.uint64), categorize=False)
    return pd.factorize(hashes)[0]


def _is_coarse(column: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Which cells are empty, rounded or at a spike. `firsts` are the distinct rows."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    gaps, cells = np.diff(values), (~np.isnan(column[firsts])).sum()
    if len(values) <= max(FEW_VALUES, cells / 2) or np.median(gaps) < 2.5 * gaps.min():
        return np.ones(len(column), bool)
    return np.isnan(column) | np.isin(column, values[_stand_out(counts)])


def _stand_out(counts: np.ndarray) -> np.ndarray:
    return counts > max(0.02 * counts.sum(), 8 * np.sort(counts)[-6] + 5)


def _spread_ties(
    column: np.ndarray, weights: np.ndarray, ends: np.ndarray, wraps: bool, rng: np.random.Generator
) -> str | None:
    """Spread each value over its cell, in place. Say so if that is more than undoing rounding."""
    values, which = np.unique(column, return_inverse=True)
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    half = np.minimum(np.minimum(gaps[:-1], gaps[1:]), np.median(gaps[1:-1])) / 2
    low, high = values - half, values + half
    if not wraps:
        low, high = np.maximum(low, ends[0]), np.minimum(high, ends[1])
    column[:] = rng.uniform(low[which], high[which])
    if len(values) <= FEW_VALUES:
        return f"takes only {len(values)} values"
    if _stand_out(counts := np.bincount(which))[top := counts.argmax()]:
        share = weights[which == top].sum() / weights.sum()
        return f"has {share:.0%} of its weight at {values[top]:g}"
    return None
