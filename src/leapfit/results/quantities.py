"""The parameters and the derived quantities of a run, side by side."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..core.space import Space
from ..problem.labels import Label
from .exports.variables import blob_columns, claim, named_blobs
from .record import Column, RunRecord
from .verdict import diagnose

_LONGEST_ARRAY = 10  # a longer output is a curve, which would flood every table and picture


class Quantities(NamedTuple):
    """The parameters come first. Every array has an entry for each quantity in its last axis."""

    space: Space
    labels: list[str]  # a `Label`, or else the name
    n_parameters: int
    draws: np.ndarray  # (chains, draws, quantities)
    best: np.ndarray
    r_hat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return self.draws.reshape(-1, self.space.dim)

    @property
    def finite(self) -> np.ndarray:
        return np.isfinite(self.rows).all(0)


def quantities(run: RunRecord) -> Quantities:
    columns, space, verdict = derived(run), run.space, run.verdict
    names, endless = (*run.names, *(c.name for c in columns)), np.full(len(columns), np.inf)
    wraps = np.r_[space.periodic, np.zeros(len(columns), bool)]
    best = np.full(space.dim, math.nan) if run.best is None else run.calls.points[run.best]
    checks = np.full((3, len(names)), math.nan)
    checks[:, : space.dim] = verdict.r_hat, verdict.ess_bulk, verdict.ess_tail
    for i, column in enumerate(columns, space.dim):
        is_judged = not np.isnan(verdict.r_hat).all() and np.isfinite(column.draws).all()
        if is_judged and np.ptp(column.draws) > 0:
            checks[:, i] = np.ravel(diagnose(column.draws[..., None], run.report.draws))
    return Quantities(
        Space(np.r_[space.low, -endless], np.r_[space.high, endless], wraps, names),
        labels_of(run, names),
        space.dim,
        np.dstack([run.draws, *(column.draws for column in columns)]),
        np.r_[best, [column.best for column in columns]],
        *checks,
    )


def labels_of(run: RunRecord, names: tuple[str, ...]) -> list[str]:
    return [Label(run.labels[name]) if name in run.labels else name for name in names]


def derived(run: RunRecord) -> list[Column]:
    """The numbers that the model returned under a name, and those added after the run."""
    taken = set(run.names)
    columns = [*returned(run, named_only=True), *run.added]
    return [column._replace(name=claim(column.name, taken)) for column in columns]


def returned(run: RunRecord, named_only: bool) -> list[Column]:
    if not run.draws.size or not run.has_blobs or run.best is None:
        return []
    cells = named_blobs(run, [*run.report.draws.ravel().tolist(), run.best])
    return [
        Column(name, values[:-1].reshape(run.log_prob.shape).astype(float), float(values[-1]))
        for name, values in blob_columns(cells, _LONGEST_ARRAY, named_only)
        if values.dtype.kind in "biuf"
    ]
