"""A run's ready likelihood at its draws: new data, and the log-likelihood of each datum."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..likelihoods._base import Family
from ..likelihoods._kept import rebuild
from .outputs import arranged
from .record import RunRecord


class Term(NamedTuple):
    """A ready likelihood, and the place in a flat row of outputs of each place in its data."""

    likelihood: Family
    columns: np.ndarray

    @property
    def measured(self) -> np.ndarray:
        """The columns that have a datum."""
        return self.columns[self.likelihood._data.present]


class Rows(NamedTuple):
    """Flat rows that are computed as they are read. Ids count the draws, round and round."""

    run: RunRecord
    terms: list[Term]
    fill: Callable[[int, np.ndarray, np.ndarray, np.ndarray], None]  # id, x, outputs, blank row

    def read(self, ids: Any, first: int = 0, end: int | None = None) -> np.ndarray:
        table, ids = self.run.calls.outputs, np.asarray(ids)
        assert table is not None
        rows = np.empty((ids.size, (table.layout.size if end is None else end) - first))
        for row, id in zip(rows, ids.ravel().tolist(), strict=True):
            call = self.run.report.draws.flat[id % self.run.log_prob.size]
            whole = np.full(table.layout.size, math.nan)
            with np.errstate(all="ignore"):
                self.fill(id, self.run.calls.points[call], table.read(call), whole)
            row[:] = whole[first:end]
        return rows.reshape(*ids.shape, rows.shape[1])

    def at_draws(self, gaps: bool = True) -> Any:
        """Laid out as the outputs are, less the keys that have no data.

        Without `gaps`, an array that has any is flattened to its observed data.
        """
        assert self.run.calls.outputs is not None
        layout, ids = self.run.calls.outputs.layout, np.arange(self.run.log_prob.size)
        is_kept = np.zeros(layout.size, bool)
        for term in self.terms:
            is_kept[term.columns if gaps else term.measured] = True
        parts = layout.unflatten(np.arange(layout.size))
        columns = {
            key: each if is_kept[each].all() else each[is_kept[each]]
            for key, each in (parts if layout.keys else {None: parts}).items()
            if is_kept[each].any()
        }
        chosen = columns if layout.keys else columns[None]
        return arranged(self, ids.reshape(self.run.log_prob.shape), chosen)


def terms_of(run: RunRecord) -> list[Term]:
    """Of the run's ready likelihood. There are none without one, or before there are draws."""
    if (table := run.calls.outputs) is None or not run.draws.size:
        return []
    places = table.layout.unflatten(np.arange(float(table.layout.size)))
    likelihoods = map(rebuild, run.calls.statement.get("likelihood", ()))
    return [Term(each, each._data.select(places, gaps=True).astype(int)) for each in likelihoods]


def required_terms(run: RunRecord, wanted: str) -> list[Term]:
    if terms := terms_of(run):
        return terms
    if run.calls.statement.get("likelihood"):
        raise InputError(
            f"The run has no draws, so it has no {wanted}. Let it go on, or raise max_evals."
        )
    if run.calls.data is not None:
        raise InputError(
            f"The run has no {wanted}, since it did not keep its likelihood. A learned one is not "
            "kept, nor a subclass, nor a cov of over 4,096 data. If an earlier release wrote the "
            "store, call sample on it again: the result of that has them."
        )
    raise InputError(
        f"The run has no {wanted}, since leapfit cannot see the noise in a log_prob of your own. "
        "Pass one from leapfit.likelihoods as log_prob, and your model as simulator=."
    )


def replicates(run: RunRecord, terms: list[Term], seed: Any) -> Rows:
    """Each draw has a random stream of its own, so a part read twice is the same."""
    try:
        entropy = int(np.random.default_rng(seed).integers(2**63))
    except (TypeError, ValueError):
        raise InputError(f"seed is {seed!r}. Give a whole number from 0 up, or None.") from None

    def fill(id: int, x: np.ndarray, outputs: np.ndarray, row: np.ndarray) -> None:
        rng = np.random.default_rng([entropy, id])
        for likelihood, columns in terms:
            row[columns] = likelihood._replicate(x, outputs[columns], rng)

    return Rows(run, terms, fill)


def log_likelihood(run: RunRecord, terms: list[Term]) -> Rows:
    measured = [term.measured for term in terms]

    def fill(_: int, x: np.ndarray, outputs: np.ndarray, row: np.ndarray) -> None:
        for term, columns in zip(terms, measured, strict=True):
            row[columns] = term.likelihood._pointwise(x, outputs[columns])

    return Rows(run, terms, fill)
