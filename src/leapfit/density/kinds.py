"""Which columns of a table are discrete, and how."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from ..core.errors import InputError
from ..core.space import Space
from .energies.coordinates import Coordinates
from .energies.discrete import Kind, Levels, Rounded, Spiked
from .energies.fitted import FLOOR_ROWS

FEW_VALUES, MOST_LEVELS = 20, 1000
_STAND_INS = 16
_LOOKED_AT = 100_000
_DECIMALS, _MILLISECONDS = 10.0 ** np.arange(1, 5), 86_400_000.0  # the parts of 1, and of a day
_SOME = 5  # values; fewer are no evidence of anything


def find_kinds(
    rows: np.ndarray,
    weights: np.ndarray,
    space: Space,
    texts: Collection[int],
    dates: Collection[int] = (),
) -> tuple[tuple[Kind, ...], tuple[int, ...]]:
    """The kind of each column, and its source, as `TableEnergy` holds them."""
    kinds: list[Kind] = []
    twins = defaultdict(list)  # columns that split the rows into the same groups say the same
    for i, cells in enumerate(rows.T):
        column, bounds = cells[~np.isnan(cells)], np.array([space.low[i], space.high[i]])
        kinds.append(grid := _grid(column, bounds, space.period[i], i in dates))
        if space.periodic[i] or not (i in texts or has_ties(column)):
            continue
        values, counts = np.unique(column, return_counts=True)
        if i in texts and len(values) > min(len(column) / 2, MOST_LEVELS):
            raise InputError(
                f"Column {space.names[i]} has {len(values):,} different texts in {len(column):,} "
                "rows: too many for categories. Leave it out, merge the rare ones, or convert "
                "it to numbers."
            )
        is_spike = np.zeros(len(values), bool) if i in texts else _spikes(counts)
        if is_spike.any() and (~is_spike).sum() >= _SOME:
            kinds[i] = _spiked(values, counts, is_spike, bounds, grid)
            if np.median(counts) == 1:  # levels would learn those values by heart
                continue
        if len(values) <= min(len(column) / 2, MOST_LEVELS):
            twins[len(values), hash(pd.factorize(cells)[0].tobytes())].append(i)
    firsts = list(range(space.dim))
    for columns in twins.values():
        first = min(columns, key=lambda i: i in texts)
        (present,) = np.nonzero(~np.isnan(rows[:, first]))
        own = rows[present[:, None], columns]
        if first not in texts and not _are_levels(own):
            continue
        examples, groups = np.unique(rows[present, first], True, True)[1:]
        order = np.arange(len(examples))
        if first in texts:
            order = _like_together(np.delete(rows[present], columns, 1), groups)
        shares = np.bincount(groups, weights[present])[order] / weights[present].sum()
        edges, unseen = np.r_[0, np.cumsum(np.maximum(shares, 1e-6))], FLOOR_ROWS / len(present)
        for i, values in zip(columns, own[examples[order]].T.copy(), strict=True):
            flag, bounds = np.asarray(_is_whole(values)), np.array([space.low[i], space.high[i]])
            kinds[i] = Levels(values, edges / edges[-1], flag, np.asarray(unseen), bounds)
            firsts[i] = columns[0]
    widths = [(firsts[i] == i) + isinstance(kind, Spiked) for i, kind in enumerate(kinds)]
    return tuple(kinds), tuple(np.cumsum([0, *widths])[firsts].tolist())


def with_stand_ins(
    kinds: tuple[Kind, ...], sources: tuple[int, ...], coordinates: Coordinates
) -> tuple[Kind, ...]:
    """A Latin hypercube for the noise in unused lines: standard normal in the `coordinates`."""
    rng, found = np.random.default_rng(0), list(kinds)
    for i, (kind, source) in enumerate(zip(kinds, sources, strict=True)):
        if isinstance(kind, Spiked):
            own = coordinates.take(np.arange(len(coordinates.order)) == source + 1)
            z = stats.norm.ppf((rng.permutation(_STAND_INS) + 0.5) / _STAND_INS)
            x = own.inverse(z[:, None])
            logs = -stats.norm.logpdf(z) - own.forward(x)[1]
            found[i] = replace(kind, stand_ins=x[:, 0], log_weights=logs)
    return tuple(found)


def has_ties(column: np.ndarray) -> bool:
    """Enough of them to matter: single precision alone gives a few."""
    part = column[:: 1 + len(column) // _LOOKED_AT]
    counts = np.unique(part, return_counts=True)[1]
    return len(counts) < 0.98 * len(part) or bool(_spikes(counts).any())


def _are_levels(twins: np.ndarray) -> bool:
    """For columns of numbers that say the same. Often there is just one."""
    values, counts = np.unique(twins[:, 0], return_counts=True)
    root, is_whole = len(twins) ** 0.5, any(_is_whole(column) for column in twins.T)
    # As for the bins of a histogram, the rows support about as many levels as their root.
    if len(values) <= (max if is_whole else min)(FEW_VALUES, root):
        return True
    if is_whole and twins.shape[1] > 1:
        return True
    # A list, as of prices, leaves most of its grid empty, and yet a new value seldom turns up.
    grid = _step(values, np.r_[1, _DECIMALS])
    is_sparse = grid is None or float(np.median(np.diff(values))) > 1.5 * grid[0]
    return is_sparse and len(values) <= 2 * root and int((counts == 1).sum()) < len(twins) / 20


def _spikes(counts: np.ndarray) -> np.ndarray:
    """Which of a column's values, in rising order, are point masses: far commoner than neighbours.

    Less is asked at either end, where rows past a detection limit pile up.
    """
    total, found = counts.sum(), np.zeros(len(counts), bool)
    for i in np.argsort(-counts, kind="stable")[:FEW_VALUES] if len(counts) > _SOME else ():
        start = np.clip(i - 3, 0, max(len(counts) - 7, 0))
        usual = np.median(np.delete(counts[start : start + 7], i - start))
        luck = 5 + 5 * usual**0.5
        if i in (0, len(counts) - 1):
            luck = min(luck, max(4, total / 20) * usual**0.5)  # a short table cannot show more
            found[i] = counts[i] > max(usual + luck, 0.01 * total)
        else:
            found[i] = counts[i] > max(3 * usual + luck, 0.02 * total)
    return found


def _spiked(
    values: np.ndarray,
    counts: np.ndarray,
    is_spike: np.ndarray,
    bounds: np.ndarray,
    grid: Rounded | None,
) -> Spiked:
    spikes, rest = values[is_spike], np.repeat(values[~is_spike], counts[~is_spike])
    # A point mass past all other values is a limit. Those often end sharply, short of it: a value
    # under the limit may have been written as zero.
    reach, half = bounds.copy(), 0.0 if grid is None else grid.step / 2
    for end, sign in (0, 1), (-1, -1):
        edge = sign * rest[::sign][:10]
        if (beyond := sign * spikes[sign * spikes < edge[0]]).size:
            margin = (edge[-1] - edge[0]) / 3 or half or np.diff(values).min() / 2
            if grid is not None:
                margin = half + grid.step * (margin // grid.step)
            reach[end] = sign * max(beyond.max() + half, edge[0] - margin)
    if grid is not None:
        ends = np.array([max(reach[0] + half, grid.least), min(reach[1] - half, grid.most)])
        ends = np.where(reach == bounds, [grid.least, grid.most], grid.tidy(ends))
        grid = replace(grid, least=np.asarray(ends[0]), most=np.asarray(ends[1]))
    place = np.searchsorted(spikes, np.median(rest))
    log_rare = np.insert(np.log(FLOOR_ROWS / counts[is_spike]), place, 0)
    return Spiked(
        np.insert(spikes, place, np.nan), log_rare, reach, bounds, grid, *np.empty((2, 0))
    )


def _is_whole(column: np.ndarray) -> bool:
    """Every float is whole past about 1e15, whatever it stands for."""
    return all((part.round() == part).all() for part in (column[:100], column)) and bool(
        np.abs(column).max() < 1e15
    )


def _step(column: np.ndarray, denominators: np.ndarray) -> tuple[float, float] | None:
    """The greatest fraction that divides every value, and its denominator, if it is among these."""
    for denominator in denominators:
        for part in column[:100], column:
            parts = part * denominator
            slack = np.minimum(2e-7 * np.abs(parts), 0.01)  # what single precision leaves
            if (np.abs(parts - parts.round()) > slack).any() or np.abs(parts).max() > 1e13:
                break
        else:
            return np.gcd.reduce(parts.round().astype(np.int64)) / denominator, denominator
    return None


def _grid(column: np.ndarray, bounds: np.ndarray, period: float, is_date: bool) -> Rounded | None:
    """Whole numbers and dates keep to their range, and decimals only to their bounds."""
    ends = column.min(), column.max()
    if _is_whole(column):
        step = np.gcd.reduce((column - ends[0]).astype(np.int64))
        return Rounded(*(np.asarray(x, float) for x in (step, *ends, period)))
    found = _step(column, np.array([_MILLISECONDS]) if is_date else _DECIMALS)
    if found is None or np.isfinite(period):
        return None
    if not is_date:
        low, high = (bounds / found[0]).round(6)
        ends = np.ceil(low) * found[0], np.floor(high) * found[0]
    return Rounded(*(np.asarray(x, float) for x in (found[0], *ends, period, found[1])))


def _like_together(others: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """An order for categories that have none: along the axis where their rows differ most."""
    if not others.size:
        return np.arange(groups.max() + 1)
    counts, ranks = np.bincount(groups), pd.DataFrame(others).rank()
    sums = [np.bincount(groups, x) for x in (ranks - ranks.mean()).fillna(0).to_numpy().T]
    axis = np.linalg.svd(np.transpose(sums / counts**0.5), full_matrices=False)[0][:, 0]
    return np.argsort(axis / counts**0.5)
