"""A result as named arrays, each of shape (chains, draws, ...)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError
from ..record import RunRecord

Arrays = dict[str, np.ndarray]


class Variables(NamedTuple):
    """No two have the same name, and none is called `chain` or `draw`."""

    parameters: Arrays
    log_prob: Arrays
    blobs: Arrays


def variables(run: RunRecord, spell: Callable[[str], str] = str, flat: bool = False) -> Variables:
    """`spell` fits a name to a format. With `flat`, a blob gives a variable for each number."""
    if not run.draws.size:
        raise InputError(
            "The run has no draws to export: its warm-up has not finished. Let it go on, or "
            "export its calls."
        )
    taken = {"chain", "draw"}

    def named(pairs: Iterable[tuple[str, np.ndarray]]) -> Arrays:
        return {claim(spell(name), taken): values for name, values in pairs}

    shape, blobs = run.log_prob.shape, []
    if run.calls.blobs:
        cells = [run.calls.blobs.get(id) for id in run.report.draws.ravel().tolist()]
        parts = blob_columns(cells) if flat else _parts("blob", cells, top=True)
        blobs = [(name, values.reshape(*shape, *values.shape[1:])) for name, values in parts]
    parameters = named(zip(run.names, np.moveaxis(run.draws, -1, 0), strict=True))
    return Variables(parameters, named([("log_prob", run.log_prob)]), named(blobs))


def claim(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def blob_columns(cells: list[Any]) -> Iterator[tuple[str, np.ndarray]]:
    for name, values in _parts("blob", cells, top=True):
        for index in np.ndindex(values.shape[1:]):
            yield "_".join(map(str, [name, *index])), values[:, *index]


def _parts(name: str, cells: list[Any], top: bool = False) -> Iterator[tuple[str, np.ndarray]]:
    """Dicts and records split by key, tuples by place. What is left is numbers, or else text."""
    records = [None if cell is None else _record(cell) for cell in cells]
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


def _record(cell: Any) -> Mapping[Any, Any] | None:
    if isinstance(cell, Mapping):
        return cell
    if isinstance(cell, tuple):
        return dict(zip(getattr(cell, "_fields", range(len(cell))), cell, strict=True))
    fields = getattr(getattr(cell, "dtype", None), "names", None)
    return {field: cell[field] for field in fields} if fields else None
