"""From a table of rows to a normalised density."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..bijections import Bijection
from ..core.errors import InputError
from ..core.space import Space
from .columns import continuous_rows, distinct_rows, row_labels
from .density import Density
from .energies.discrete import TableEnergy
from .kinds import find_kinds, quadrature
from .table import Categories, check_bounds, complete_rows, read_table, read_weights
from .tails import calibration
from .training.sample import Sample, assign_folds
from .training.stages import Settings, fit_continuous
from .training.tilt import check_objective
from .training.values import Values

MOST_EFFORT = 100


def fit(
    rows: Any,
    bounds: Any = None,
    periodic: Sequence[int | str] | None = None,
    weights: Any = None,
    objective: str = "bce",
    seed: int | np.random.Generator | None = None,
    progress: bool = True,
    *,
    bijection: Bijection | None = None,
    effort: float = 1.0,
    drop_missing: bool = False,
) -> Density:
    """Fit a normalised density to the rows of a table. Every choice is made on held-out rows.

    Args:
        rows: an array or a DataFrame, of numbers or of text categories. A vector is one column.
        bounds: a `(low, high)` pair for each column, or a dict of them by name. An open end is
            infinite or None.
        periodic: the columns that wrap round, by name or index. Their bounds give one period.
        weights: one for each row. Only their ratios matter.
        objective: what trains the energy: "bce", "bce-multiclass", "nce", "score-matching",
            "sliced-score-matching", "denoising-score-matching", "kernel-lite" or "kernel-finite".
        bijection: the contrasts of BCE, in place of the default. It acts on standardised columns.
        effort: more than 1 buys a closer fit with time, and less than 1 a quicker one.
        drop_missing: leave out the rows that have an empty cell, in place of refusing them.
    """
    values, names, categories = read_table(rows)
    space = _space(values.shape[1], bounds, periodic, names)
    check_objective(objective, bijection, bool(space.periodic.any()))
    check_effort(effort)
    for i in (i for i in categories if np.isfinite([space.low[i], space.high[i]]).any()):
        raise InputError(f"Column {space.names[i]} is text, so it has no bounds. Leave them out.")
    check_bounds(values, space)
    weights = read_weights(weights, len(values)) * complete_rows(values, space.names, drop_missing)
    settings = Settings(progress, objective, bijection, effort)
    return fit_table(values, weights, space, categories, names is not None, settings, seed)


def check_effort(effort: float) -> None:
    if not isinstance(effort, numbers.Real) or not 0 < effort <= MOST_EFFORT:
        raise InputError(f"effort is {effort!r}. Give a number above 0, up to {MOST_EFFORT}.")


def fit_table(
    rows: np.ndarray,
    weights: np.ndarray,
    space: Space,
    categories: Categories,
    is_named: bool,
    settings: Settings,
    seed: int | np.random.Generator | None,
    known: tuple[np.ndarray, np.ndarray] | None = None,
) -> Density:
    """From checked numbers. `known` is points, the rows among them, and their log-densities."""
    rng = np.random.default_rng(seed)
    rows, weights = distinct_rows(rows, weights, space)
    kinds, sources = find_kinds(rows, weights, space, categories)
    points, inner = continuous_rows(rows, weights, space, kinds, sources, rng)
    # A table that is sorted by a discrete column is no longer so once that has been spread.
    sample = Sample(points, weights, assign_folds(rows, weights, rng))
    values = None
    # The probability of a whole number says nothing of the density within its cell.
    if known is not None and all(kind is None for kind in kinds):
        held = rows[~sample.is_training]
        labels = row_labels(np.vstack([held, known[0]]))
        values = Values(*known, is_held=np.isin(labels[len(held) :], labels[: len(held)]))
    found = fit_continuous(sample, inner, settings, rng, values)

    energy = TableEnergy(found.energy, kinds, sources, *quadrature(kinds, sources, points, weights))
    curve = calibration(replace(energy, continuous=found.trial), sample._replace(rows=rows))
    texts = {space.names[i]: each for i, each in categories.items()}
    return Density(
        energy, space.names, found.normaliser_error, found.gain, found.history, is_named,
        texts, sample.size, curve,
    )  # fmt: skip


def _space(dim: int, bounds: Any, periodic: Any, names: tuple[str, ...] | None) -> Space:
    if isinstance(bounds, Mapping):
        labels, by_name = (
            Space.parse(dim, names=names).names,
            {str(k): v for k, v in bounds.items()},
        )
        for name in by_name.keys() - set(labels):
            raise InputError(
                f"bounds names {name!r}, which is no column. Use names like {labels[0]!r}."
            )
        bounds = [by_name.get(name, (None, None)) for name in labels]
    return Space.parse(dim, bounds, periodic, names)
