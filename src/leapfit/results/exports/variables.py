"""A result as named arrays, each of shape (chains, draws, ...)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError
from ...problem.derived import as_record, with_names
from ..fields import grouped_arrays
from ..record import RunRecord

Arrays = dict[str, np.ndarray]


class Variables(NamedTuple):
    """No two have the same name, and none is called `chain` or `draw`."""

    parameters: Arrays
    log_prob: Arrays
    blobs: Arrays
    titles: dict[str, str]  # the name of each, before it was fitted to the format


def variables(run: RunRecord, spell: Callable[[str], str] = str, flat: bool = False) -> Variables:
    """`spell` fits a name to a format. With `flat`, each number of a blob or a field is apart."""
    if not run.draws.size:
        raise InputError(
            "The run has no draws to export: its warm-up has not finished. Let it go on, or "
            "export its calls."
        )
    taken, titles = {"chain", "draw"}, {}

    def named(pairs: Iterable[tuple[str, np.ndarray]]) -> Arrays:
        arrays = {}
        for name, values in pairs:
            arrays[spelt := claim(spell(name), taken)], titles[spelt] = values, name
        return arrays

    shape, blobs = run.log_prob.shape, []
    if run.has_blobs:
        cells = named_blobs(run, run.report.draws.ravel().tolist())
        parts = blob_columns(cells) if flat else _parts("blob", cells, top=True)
        blobs = [(name, values.reshape(*shape, *values.shape[1:])) for name, values in parts]
    blobs += [(column.name, column.draws) for column in run.added]
    singles = zip(run.names, np.moveaxis(run.draws, -1, 0), strict=True)
    parameters = named(singles if flat else grouped_arrays(run))
    return Variables(parameters, named([("log_prob", run.log_prob)]), named(blobs), titles)


def claim(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def named_blobs(run: RunRecord, ids: Iterable[int]) -> list[Any]:
    return [with_names(run.calls.blobs.get(id), run.blob_names) for id in ids]


def blob_columns(
    cells: list[Any], longest: float = math.inf, named_only: bool = False
) -> Iterator[tuple[str, np.ndarray]]:
    """A column for each number, but for those of arrays with more than `longest`."""
    if named_only:
        records = ((as_record(cell) or {}).items() for cell in cells)
        cells = [
            {k: v for k, v in record if isinstance(k, str) and getattr(v, "size", 1) <= longest}
            for record in records
        ]
    for name, values in _parts("blob", cells, top=True):
        if math.prod(values.shape[1:]) <= longest:
            for index in np.ndindex(values.shape[1:]):
                yield "_".join(map(str, [name, *index])), values[:, *index]


def _parts(name: str, cells: list[Any], top: bool = False) -> Iterator[tuple[str, np.ndarray]]:
    """Dicts and records split by key, tuples by place. What is left is numbers, or else text."""
    records = [None if cell is None else as_record(cell) for cell in cells]
    if all((record is None) == (cell is None) for record, cell in zip(records, cells, strict=True)):
        for key in dict.fromkeys(key for record in records if record for key in record):
            part = key if top and isinstance(key, str) else f"{name}_{key}"
            yield from _parts(part, [(record or {}).get(key) for record in records])
        return
    try:
        gap = np.full(np.shape(next(cell for cell in cells if cell is not None)), math.nan)
        values = np.array([gap if cell is None else cell for cell in cells])
    except ValueError:  # ragged
        values = np.array(None)
    if values.dtype.kind == "c":
        yield from [(f"{name}_real", values.real), (f"{name}_imag", values.imag)]
    elif values.dtype.kind in "biuf":
        yield name, values
    else:
        yield name, np.array(["" if cell is None else str(cell) for cell in cells], dtype=object)
