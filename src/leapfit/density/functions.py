"""Columns that are exact functions of others. A table with one has no density, and is refused."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NoReturn

import numpy as np
from scipy.stats import rankdata

from ..core.errors import InputError
from .energies.discrete import Kind, Levels, Spiked
from .training.sample import WIDE

_FEWEST_ROWS, _SCREENED_ROWS, _CHECKED_ROWS = 50, 1000, 20_000
_MOST_ARGUMENTS, _MOST_SETS = 3, 150  # sets of arguments are tried of each size
_PROMISING, _EXACT = 0.05, 2e-4  # errors, as shares of what a linear function leaves
_MOSTLY = 0.7  # the quantile of errors that counts: some probes lie on a kink, or far out


def check_functions(
    rows: np.ndarray, names: Sequence[str], kinds: Sequence[Kind], texts: Collection[int]
) -> None:
    """Linear functions and power laws are found in any number of columns, and others in three."""
    rows = rows[:: max(1, len(rows) // max(3 * len(names), 10**6 // len(names)))]
    is_complete = ~np.isnan(rows).any(1)
    if not is_complete.all() and is_complete.sum() < max(_FEWEST_ROWS, 3 * len(names)):
        return
    rows, is_number = rows[is_complete], ~np.isin(np.arange(len(names)), list(texts))
    for said, chosen, change in (
        ("a linear function", is_number, np.asarray),
        ("a product of powers", is_number & (rows != 0).all(0), lambda x: np.log(np.abs(x))),
    ):
        (columns,) = np.nonzero(chosen)
        for result, arguments in _linear(change(rows[:, columns])):
            _refuse(names, columns[result], said, columns[arguments])
    if len(names) > WIDE:
        return
    is_code = np.array([isinstance(kind, Levels) for kind in kinds])
    plain = [i for i, kind in enumerate(kinds) if not isinstance(kind, Levels | Spiked)]
    searches = [(rows, plain)] + [
        (rows[~np.isin(rows[:, i], kind.values)], [i])
        for i, kind in enumerate(kinds)
        if isinstance(kind, Spiked)
    ]
    for part, results in searches:
        if results and len(part) >= _FEWEST_ROWS:
            for result, others in _nonlinear(part, results, is_code):
                _refuse(names, result, "an exact function", others)


def listed(names: Sequence[str], columns: Collection[int]) -> str:
    some = ", ".join(names[i] for i in itertools.islice(columns, 10))
    return some + (f" and {len(columns) - 10} more" if len(columns) > 10 else "")


def _refuse(names: Sequence[str], result: int, said: str, arguments: Collection[int]) -> NoReturn:
    raise InputError(
        f"Column {names[result]} is {said} of {listed(names, arguments)}, so the table has no "
        "density. Leave it out, and compute it from the draws."
    )


def _linear(rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    if not 1 < rows.shape[1] < len(rows) - 1:
        return
    gaps = rows - np.median(rows, 0)
    typical = np.quantile(np.abs(gaps), 0.75, axis=0)
    gaps /= np.where(typical > 0, typical, np.abs(gaps).max(0) + 1e-300)
    # Each row at length 1, so that an outlier hides nothing.
    lifted = np.column_stack([np.ones(len(gaps)), gaps])
    lifted /= np.abs(lifted).max(1, keepdims=True)
    lifted /= np.linalg.norm(lifted, axis=0) + 1e-300
    triangle = np.asarray(np.linalg.qr(lifted, mode="r"))
    for j in np.flatnonzero(np.abs(np.diag(triangle)) < 1e-6).tolist():
        parts = np.abs(np.linalg.lstsq(triangle[:j, :j], triangle[:j, j])[0])[1:] > 1e-4
        if parts.any():
            yield j - 1, np.flatnonzero(parts)


def _nonlinear(
    rows: np.ndarray, results: list[int], is_code: np.ndarray
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """A greedy search with local quadratics, whose best finds are checked with more care."""
    part, columns = rows[:: 1 + (len(rows) - 1) // _SCREENED_ROWS], range(rows.shape[1])
    places, scales = _places(part, is_code), _spread(part[:, results]) + 1e-300
    sets: list[tuple[int, ...]] = [(i,) for i in columns]
    for size in range(1, min(_MOST_ARGUMENTS, len(columns) - 1) + 1):
        errors = np.empty((len(sets), len(results)))
        for row, one in zip(errors, sets, strict=True):
            misses = _local_errors(part[:, one], places[:, one], part[:, results], 2, 24)[0]
            row[:] = np.where(np.isin(results, one), np.inf, _typical(misses) / scales)
        best, lowest = [sets[i] for i in errors.argmin(0)], errors.min(0)
        for k in reversed(np.flatnonzero(lowest < _PROMISING)):  # a derived column comes late
            if _is_exact(rows[:, best[k]], rows[:, results[k]], is_code[list(best[k])]):
                yield results[k], best[k]
        grown = (
            tuple(sorted({*best[k], i}))
            for k in lowest.argsort()
            for i in columns
            if i != results[k]
        )
        every = itertools.islice(itertools.combinations(columns, size + 1), _MOST_SETS)
        sets = [one for one in dict.fromkeys([*grown, *every]) if len(one) > size][:_MOST_SETS]


def _is_exact(x: np.ndarray, y: np.ndarray, is_code: np.ndarray) -> bool:
    """Local polynomials leave next to nothing: of the result's curvature, and of its local change.

    So two times that differ by a little noise do not count, and nor do tight clusters far apart.
    """
    firsts = np.unique(y, return_index=True)[1]  # a repeated row would foretell itself
    firsts = firsts[:: 1 + (len(firsts) - 1) // _CHECKED_ROWS]
    if len(firsts) < _FEWEST_ROWS:
        return False
    x, y, degree = x[firsts], y[firsts, None], 6 if x.shape[1] < 3 else 5
    misses, changes = _local_errors(x, _places(x, is_code), y, degree, 40)
    design = np.column_stack([np.ones(len(x)), (x - x.mean(0)) / (x.std(0) + 1e-300)])
    curvature = min(_spread(y), _spread(y - design @ np.linalg.lstsq(design, y)[0]))
    return bool(_typical(misses) < _EXACT * curvature and _typical(misses / changes) < 0.01)


def _local_errors(
    x: np.ndarray, places: np.ndarray, y: np.ndarray, degree: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """How far polynomials through their neighbours miss `count` rows; and the range there."""
    while 2 * math.comb(x.shape[1] + degree, degree) > len(x) / 2:
        degree -= 1
    probes, size = np.linspace(0, len(x) - 1, count + 2).astype(int)[1:-1], x.shape[1]
    distances = (places**2).sum(1) - 2 * places[probes] @ places.T
    distances[np.arange(count), probes] = np.inf
    wanted = 2 * math.comb(size + degree, degree)
    near = np.argpartition(distances, wanted, axis=1)[:, :wanted]
    offsets = x[near] - x[probes, None]
    offsets /= np.abs(offsets).max(1, keepdims=True) + 1e-300
    powers = [p for p in itertools.product(range(degree + 1), repeat=size) if sum(p) <= degree]
    each = np.cumprod([np.ones_like(offsets), *[offsets] * degree], 0)
    design = each[powers, :, :, range(size)].prod(1).transpose(1, 2, 0)
    gram = design.mT @ design + 1e-11 * np.eye(len(powers))
    weights = design @ np.linalg.solve(gram, np.eye(len(powers), 1)[None])
    centre = y[near[:, 0]]
    foretold = centre + (weights.mT @ (y[near] - centre[:, None]))[:, 0]
    return foretold - y[probes], np.ptp(y[near], axis=1) + 1e-300


def _places(x: np.ndarray, is_code: np.ndarray) -> np.ndarray:
    """Where rows are for finding neighbours, which share their levels if they can."""
    return np.where(is_code, rankdata(x, "dense", axis=0), rankdata(x, axis=0) / len(x))


def _typical(errors: np.ndarray) -> np.ndarray:
    return np.sort(np.abs(errors), 0)[int(_MOSTLY * len(errors))]


def _spread(values: np.ndarray) -> np.ndarray:
    return _typical(values - np.median(values, 0))
