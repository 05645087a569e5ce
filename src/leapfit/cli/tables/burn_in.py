"""The burn-in of a Markov chain in a file, found by the chain's own log-density."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

# The better witness comes first.
_LOG_DENSITIES = [
    re.compile(rf"(?P<minus>minus_?|neg_?|-)?(?:{name})", re.IGNORECASE)
    for name in (
        r"(log|ln)_?(p|prob(ability)?|post(erior)?)|lp(__)?",
        r"(log|ln)_?l(ike(lihood)?)?",
    )
]
_CHAINS = re.compile(r"(chain|walker)(__)?", re.IGNORECASE)
_SETTLED, _LASTING = 20, 5  # rows before a fall that starts a new chain, and rows after it
_FALL = 15  # nats; Metropolis accepts such a step once in three million tries


def is_witness(name: str) -> bool:
    """Whether a column of this name helps to find the burn-in."""
    return any(pattern.fullmatch(name) for pattern in (*_LOG_DENSITIES, _CHAINS))


def find_burn_in(
    columns: Mapping[str, np.ndarray], weights: np.ndarray
) -> tuple[str, np.ndarray] | None:
    """The name of the column of log-densities, if there is one, and which rows are burn-in."""
    matches = (pattern.fullmatch(name) for pattern in _LOG_DENSITIES for name in columns)
    if (match := next(filter(None, matches), None)) is None:
        return None
    values = pd.to_numeric(pd.Series(columns[match[0]]), errors="coerce").to_numpy(float)
    values = -values if match["minus"] else values
    chains = next((columns[name] for name in columns if _CHAINS.fullmatch(name)), 0 * weights)
    is_early = np.zeros(len(values), bool)
    for rows in pd.Series(values).groupby(chains).indices.values():
        rows = rows[~np.isnan(values[rows]) & (weights[rows] > 0)]
        for chain in np.split(rows, _restarts(values[rows])):
            is_early[chain[: _length(values[chain], weights[chain])]] = True
    return match[0], is_early


def _restarts(values: np.ndarray) -> np.ndarray:
    """Where files were joined: a settled chain falls far in one step, and stays down."""
    if len(values) < 2 * _SETTLED:
        return np.empty(0, int)
    middle, high = np.quantile(values.clip(-1e300), [0.5, 0.9])
    is_low = values < middle - 8 * (high - middle)
    windows = sliding_window_view(is_low, _SETTLED + _LASTING)
    starts = _SETTLED + np.flatnonzero(windows[:, _SETTLED:].all(1) & ~windows[:, :_SETTLED].any(1))
    return starts[values[starts - 1] - values[starts] > max(6 * (high - middle), _FALL)]


def _length(values: np.ndarray, weights: np.ndarray) -> int:
    """A chain that starts far below its later half burns in until it reaches that half's median."""
    half = len(values) // 2
    # Nested sampling gives its early rows the little weight they deserve, or else sorts its draws.
    if half < _SETTLED or weights[:_LASTING].mean() < 1e-3 * weights.mean():
        return 0
    if abs(pd.Series(values[half:]).rank().corr(pd.Series(range(half)))) > 0.97:
        return 0
    low, middle = np.quantile(
        values[half:], [0.01, 0.5], weights=weights[half:], method="inverted_cdf"
    )
    if not values[:_LASTING].min() < low - (middle - low) / 2:
        return 0
    # Where walkers take turns, the slowest may be far below long after the first has arrived.
    end, is_low = 0, values < low - (middle - low)
    for row in np.flatnonzero(is_low[:half]).tolist():
        if row > end + max(10 * _SETTLED, half // 10):
            break
        end = row
    return end + int(np.argmax(values[end:] >= middle))
