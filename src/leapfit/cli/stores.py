"""Runs read from their stores, with the labels and derived quantities of the command line."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..results.result import Result
from ..run.load import load
from .reading import split_pairs


class Edits(NamedTuple):
    """The entries of --label and --derive."""

    labels: Sequence[str] | None = None
    formulas: Sequence[str] | None = None


def load_run(store: Path, edits: Edits = Edits()) -> Result:  # noqa: B008 (a tuple)
    return edited([_load(store)], edits)[0]


def load_runs(stores: Sequence[Path], edits: Edits) -> dict[str, Result]:
    runs = [_load(store) for store in stores]
    for i, store in enumerate(stores):
        if any(store.samefile(other) for other in stores[:i]):
            raise InputError(f"{store} is given twice. Give each store once.")
    return dict(zip(map(str, stores), edited(runs, edits), strict=True))


def edited(runs: list[Result], edits: Edits) -> list[Result]:
    """Of several runs, each gets what applies to it: another model has other parameters."""
    for name, formula in split_pairs(edits.formulas, "--derive", "'half_life=log(2)/k'"):
        errors = []
        for i, run in enumerate(runs):
            try:
                runs[i] = run.derive(name, formula)
            except InputError as error:
                errors.append(error)
        if len(errors) == len(runs):
            raise errors[0]
    for name, label in split_pairs(edits.labels, "--label", "'k=$k_e$ [1/h]'"):
        having = [i for i, run in enumerate(runs) if name in (*run.names, *run.derived)]
        for i in having or [0]:  # which then says that there is no such name
            runs[i] = runs[i].relabel({name: label})
    return runs


def _load(store: Path) -> Result:
    if not isinstance(result := load(store), Result):
        raise InputError(f"{store} is a fitted density. Give the store of a `leapfit sample`.")
    return result
