"""From a table of rows to a normalised density."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..bijections import Bijection
from ..core.errors import InputError
from ..core.space import Space
from .columns import continuous_rows
from .density import Density
from .progress import FitProgress
from .table import check_bounds, read_rows, read_weights
from .training.base import fit_base
from .training.coordinates import choose_coordinates, mapped
from .training.normaliser import normalised
from .training.sample import Sample, assign_folds
from .training.tilt import check_objective, fit_tilt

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
) -> Density:
    """Fit a normalised density to the rows of a table. Every choice is made on held-out rows.

    Args:
        rows: an array or a DataFrame of numbers. A vector is one column.
        bounds: a `(low, high)` pair for each column, or a dict of them by name. An open end is
            infinite or None.
        periodic: the columns that wrap round, by name or index. Their bounds give one period.
        weights: one for each row. Only their ratios matter.
        objective: what trains the energy: "bce", "bce-multiclass", "nce", "score-matching",
            "sliced-score-matching", "denoising-score-matching", "kernel-lite" or "kernel-finite".
        bijection: the contrasts of BCE, in place of the default. It acts on standardised columns.
        effort: more than 1 buys a closer fit with time, and less than 1 a quicker one.
    """
    values, names = read_rows(rows)
    space = _space(values.shape[1], bounds, periodic, names)
    check_objective(objective, bijection, bool(space.periodic.any()))
    if not isinstance(effort, numbers.Real) or not 0 < effort <= MOST_EFFORT:
        raise InputError(f"effort is {effort!r}. Give a number above 0, up to {MOST_EFFORT}.")
    check_bounds(values, space)
    rng = np.random.default_rng(seed)
    values, weights = continuous_rows(values, read_weights(weights, len(values)), space, rng)
    sample = Sample(values, weights, assign_folds(values, weights, rng))

    with FitProgress(stages=4, shown=progress) as line:
        line.stage("Choosing coordinates")
        coordinates, turn = choose_coordinates(sample, space, rng)
        held = sample.held_out()
        line.offset = held.mean(coordinates.forward(held.rows)[1])
        sample = mapped(sample, coordinates, np.float32)
        del values
        line.stage("Fitting the base")
        base = fit_base(sample, turn, effort, line.watch, rng)
        line.stage(f"Training by {objective}")
        _, tilt, gain, runs = fit_tilt(
            sample, turn, base, objective, bijection, effort, line.watch, rng
        )
        line.stage("Normalising")
        energy, error = normalised(coordinates, turn, base.final, tilt, sample.size, rng)
        line.stage("Fitted")

    history = {
        name: run.history | {"score": run.history["score"] + line.offset}
        for name, run in ({"autoregressive base": base.run} | runs).items()
        if run is not None
    }
    return Density(energy, space.names, error, float(gain), history, names is not None)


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
