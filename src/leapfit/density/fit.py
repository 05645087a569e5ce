"""From a table of rows to a normalised density."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..bijections import Bijection
from ..core.errors import InputError
from ..core.space import Space
from .columns import continuous_rows, distinct_rows, row_labels
from .dates import Dates
from .density import Density
from .energies.table import TableEnergy
from .functions import check_functions
from .kinds import find_kinds, with_stand_ins
from .rules import with_rules
from .table import Forms, check_bounds, read_table, read_weights, used_rows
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
        rows: an array or a DataFrame, of numbers, text categories and dates. Cells may be empty.
            A vector is one column.
        bounds: a `(low, high)` pair for each column, or a dict of them by name. An open end is
            infinite or None.
        periodic: the columns that wrap round, by name or index. Their bounds give one period.
        weights: one for each row. Only their ratios matter.
        objective: what trains the energy: "bce", "bce-multiclass", "nce", "score-matching",
            "sliced-score-matching", "denoising-score-matching", "kernel-lite" or "kernel-finite".
        seed: fixes the random numbers.
        progress: show progress on standard error.
        bijection: the contrasts of BCE, in place of the default. It acts on standardised columns.
        effort: more than 1 buys a closer fit with time, and less than 1 a quicker one. It is at
            most 100. Above 1, networks are trained on short tables too.
        drop_missing: leave out the rows that have an empty cell, in place of using their others.

    Returns:
        The fitted `Density`.
    """
    values, names, forms = read_table(rows)
    space = _space(values.shape[1], bounds, periodic, names)
    check_objective(objective, bijection, bool(space.periodic.any()))
    check_effort(effort)
    for i in (i for i in forms if np.isfinite([space.low[i], space.high[i]]).any()):
        said = "holds dates" if isinstance(forms[i], Dates) else "is text"
        raise InputError(f"Column {space.names[i]} {said}, so it has no bounds. Leave them out.")
    check_bounds(values, space)
    weights = read_weights(weights, len(values)) * used_rows(values, space.names, drop_missing)
    settings = Settings(progress, objective, bijection, effort)
    return fit_table(values, weights, space, forms, names is not None, settings, seed)


def check_effort(effort: float) -> None:
    if not isinstance(effort, numbers.Real) or not 0 < effort <= MOST_EFFORT:
        raise InputError(f"effort is {effort!r}. Give a number above 0, up to {MOST_EFFORT}.")


def fit_table(
    rows: np.ndarray,
    weights: np.ndarray,
    space: Space,
    forms: Forms,
    is_named: bool,
    settings: Settings,
    seed: int | np.random.Generator | None,
    known: tuple[np.ndarray, np.ndarray] | None = None,
) -> Density:
    """From checked numbers. `known` is points, the rows among them, and their log-densities."""
    rng = np.random.default_rng(seed)
    rows, weights = distinct_rows(rows, weights, space)
    dates = {i: form for i, form in forms.items() if isinstance(form, Dates)}
    texts = {i: form for i, form in forms.items() if not isinstance(form, Dates)}
    kinds, sources = find_kinds(rows, weights, space, texts, dates)
    own = np.unique(sources, return_index=True)[1].tolist()
    check_functions(
        rows if len(own) == space.dim else rows[:, own], [space.names[i] for i in own],
        [kinds[i] for i in own], [k for k, i in enumerate(own) if i in texts],
    )  # fmt: skip
    points = continuous_rows(rows, weights, space, kinds, sources, rng)
    # A table that is sorted by a discrete column is no longer so once that has been spread.
    sample = Sample(points.rows, weights, assign_folds(rows, weights, rng))
    values = None
    # The probability of a whole number says nothing of the density within its cell.
    if known is not None and all(kind is None for kind in kinds):
        held = rows[~sample.is_training]
        labels = row_labels(np.vstack([held, known[0]]))
        values = Values(*known, is_held=np.isin(labels[len(held) :], labels[: len(held)]))
    found = fit_continuous(sample, points.space, settings, rng, values, points.discrete)

    kinds = with_stand_ins(kinds, sources, found.energy.coordinates)
    energy = TableEnergy(found.energy, kinds, sources)
    energy, error = with_rules(energy, sample._replace(rows=rows), space.names, texts, rng)
    if (gaps := np.isnan(rows)).any():
        rows = np.where(gaps, energy.rows(np.nan_to_num(found.points)), rows)
    curve = calibration(replace(energy, continuous=found.trial), sample._replace(rows=rows))
    return Density(
        energy, space.names, math.hypot(found.normaliser_error, error), found.gain, found.history,
        is_named, {space.names[i]: each for i, each in texts.items()}, sample.size, curve,
        {space.names[i]: each for i, each in dates.items()},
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
