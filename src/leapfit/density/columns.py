"""Tables that have no density as they stand: repeated rows; constant, tied or collinear columns."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from ..core.errors import InputError, LeapfitWarning
from ..core.space import Space
from .energies.discrete import Kind, Levels
from .kinds import FEW_VALUES, has_ties

FEWEST_ROWS = 20
_SWEEPS = 12


def distinct_rows(
    rows: np.ndarray, weights: np.ndarray, space: Space
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that count, with repeats merged into weights."""
    if not weights.any():
        raise InputError("No row with any weight is complete. Leave out the emptiest columns.")
    if not weights.all():
        rows, weights = rows[weights > 0], weights[weights > 0]
    _check_size(weights)
    _check_variation(rows, space)
    labels = row_labels(rows)
    firsts = np.unique(labels, return_index=True)[1]
    # Where every column is coarse, equal rows are chance meetings, not a chain standing still.
    if len(firsts) < len(rows) and not all(_is_coarse(column[firsts]) for column in rows.T):
        rows, weights = rows[firsts], np.bincount(labels, weights)
        _check_size(weights)
    return rows, weights


def continuous_rows(
    rows: np.ndarray,
    weights: np.ndarray,
    space: Space,
    kinds: tuple[Kind, ...],
    sources: tuple[int, ...],
    rng: np.random.Generator,
) -> tuple[np.ndarray, Space]:
    """Rows that a density can describe, with a column for each source and no ties; their space."""
    firsts = np.unique(sources, return_index=True)[1].tolist()
    kinds = tuple(kinds[i] for i in firsts)
    is_levelled = np.array([isinstance(kind, Levels) for kind in kinds])
    space = Space(
        np.where(is_levelled, -np.inf, space.low[firsts]),
        np.where(is_levelled, np.inf, space.high[firsts]),
        space.periodic[firsts],
        tuple(space.names[i] for i in firsts),
    )
    rows = rows if len(firsts) == len(sources) else rows[:, firsts]
    stride = max(1, len(rows) // max(3 * space.dim, 10**6 // space.dim))
    _check_rank(rows[::stride], space)
    tied = [i for i in range(space.dim) if is_levelled[i] or has_ties(rows[:, i])]
    rows, notes, cells = rows.copy() if tied else rows, [], {}
    for i in tied:
        if isinstance(kind := kinds[i], Levels):
            order = np.argsort(kind.values)
            levels = order[np.searchsorted(kind.values[order], rows[:, i])]
            rows[:, i] = kind.spread(levels, rng.random(len(rows)), 0, 1)[0]
            cells[i] = ndtri(kind.edges[[levels, levels + 1]])
        elif (note := _spread_ties(rows[:, i], weights, space, i, rng)) and kind is None:
            notes.append(note)
    if cells:
        _settle(rows, weights, cells, rng)
    if notes:
        warnings.warn(
            f"Tied values have no density: {'; '.join(notes)}. Each was spread evenly over the gap "
            "to its nearest neighbour, so log_pdf there depends on that gap, and draws fall "
            "between the values. Round the draws, give the column in whole units, or fit those "
            "rows apart.",
            LeapfitWarning,
            stacklevel=3,
        )
    return rows, space


def _settle(
    rows: np.ndarray, weights: np.ndarray, cells: dict[int, np.ndarray], rng: np.random.Generator
) -> None:
    """Move each point within its cell, in place, to where the row's other columns expect it.

    Points spread at random would blur the ties between columns, which a smooth model then weakens.
    This is stochastic EM for a Gaussian copula, whose fixed point has the polychoric correlations.
    """
    scores = ndtri(rankdata(rows, axis=0) / (len(rows) + 1))
    scores[:, list(cells)], shares = rows[:, list(cells)], weights / weights.sum()
    ridge = len(scores.T) * (shares @ shares)  # as many imagined rows as there are columns
    for _ in range(_SWEEPS):
        precision = np.linalg.inv((scores.T * shares) @ scores + ridge * np.eye(len(scores.T)))
        for i, ends in cells.items():
            mean, scale = (
                scores[:, i] - scores @ precision[i] / precision[i, i],
                precision[i, i] ** -0.5,
            )
            drawn = mean + scale * ndtri(rng.uniform(*ndtr((ends - mean) / scale)))
            rows[:, i] = scores[:, i] = np.clip(drawn, *ends.clip(-8, 8))


def _check_size(weights: np.ndarray) -> None:
    if (size := weights.sum() ** 2 / (weights @ weights)) < FEWEST_ROWS - 1e-6:
        raise InputError(
            f"After weights and repeats, the table is worth {size:.3g} distinct rows, and a fit "
            f"needs {FEWEST_ROWS}. Give more rows, or more even weights."
        )


def _check_variation(rows: np.ndarray, space: Space) -> None:
    least, most = rows.min(0), rows.max(0)
    size = np.maximum(np.abs(least), np.abs(most))
    for i in np.flatnonzero((size > 1e150) | ((size < 1e-150) & (most > least))):
        raise InputError(
            f"Column {space.names[i]} has values of size {size[i]:.3g}. "
            "Change its units, or take its logarithm, to bring it between 1e-150 and 1e150."
        )
    if (constant := most - least <= 1e-15 * size).any():
        raise InputError(
            f"Constant columns have no density: {_listed(space, constant)}. Leave them out."
        )


def row_labels(rows: np.ndarray) -> np.ndarray:
    """Equal for equal rows, and counting up in the order of first appearance."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        hashes = pd.util.hash_array(hashes ^ (column + 0.0).view(np.uint64), categorize=False)
    return pd.factorize(hashes)[0]


def _is_coarse(column: np.ndarray) -> bool:
    """Given the column of each distinct row."""
    values = np.unique(column)
    gaps = np.diff(values)
    return len(values) <= max(FEW_VALUES, len(column) / 2) or np.median(gaps) < 2.5 * gaps.min()


def _spread_ties(
    column: np.ndarray, weights: np.ndarray, space: Space, i: int, rng: np.random.Generator
) -> str | None:
    """Spread each value over its cell, in place. Say so if that is more than undoing rounding."""
    values, which = np.unique(column, return_inverse=True)
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    half = np.minimum(np.minimum(gaps[:-1], gaps[1:]), np.median(gaps[1:-1])) / 2
    low, high = values - half, values + half
    if not space.periodic[i]:
        low, high = np.maximum(low, space.low[i]), np.minimum(high, space.high[i])
    column[:] = rng.uniform(low[which], high[which])
    if len(values) <= FEW_VALUES:
        return f"{space.names[i]} takes only {len(values)} values"
    counts = np.bincount(which)
    top, second = np.argsort(-counts)[[0, min(5, len(counts) - 1)]]
    if counts[top] > max(0.02 * len(column), 8 * counts[second] + 5):
        share = weights[which == top].sum() / weights.sum()
        return f"{space.names[i]} has {share:.0%} of its weight at {values[top]:g}"
    return None


def _check_rank(rows: np.ndarray, space: Space) -> None:
    if len(rows) <= space.dim + 1:
        raise InputError(
            f"{len(rows):,} distinct rows lie in a flat slice of {space.dim:,} columns, which has "
            "no density. Give more rows than columns, or reduce the columns, as by PCA."
        )
    gaps = rows - np.median(rows, 0)
    typical = np.quantile(np.abs(gaps), 0.75, axis=0)
    gaps /= np.where(typical > 0, typical, np.abs(gaps).max(0) + 1e-300)
    # Each row at length 1, so that an outlier hides nothing.
    lifted = np.column_stack([np.ones(len(gaps)), gaps])
    lifted /= np.abs(lifted).max(1, keepdims=True)
    lifted /= np.linalg.norm(lifted, axis=0) + 1e-300
    triangle = np.asarray(np.linalg.qr(lifted, mode="r"))
    for j in np.flatnonzero(np.abs(np.diag(triangle)) < 1e-6):
        parts = np.abs(np.linalg.lstsq(triangle[:j, :j], triangle[:j, j])[0])[1:] > 1e-4
        if parts.any():
            raise InputError(
                f"Column {space.names[j - 1]} is a linear function of {_listed(space, parts)}, so "
                "the table has no density. Leave it out, and compute it from the draws."
            )


def _listed(space: Space, flags: np.ndarray) -> str:
    names = [space.names[i] for i in np.flatnonzero(flags)]
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
