"""Draws and calls as DataFrames, and DataFrames as files."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from ...core.privacy import shareable
from ..record import RunRecord
from .variables import blob_columns, claim, named_blobs, variables

SUFFIXES = (".csv", ".tsv", ".parquet")
# A spreadsheet runs a cell that begins like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r\n]")
# Left bare by the csv module, though to some reader each ends a row or a cell, or begins a comment.
_MISTAKABLE = re.compile(r"[\r\t;#]|^\s")


def draws_table(run: RunRecord) -> pd.DataFrame:
    chain, draw = np.indices(run.log_prob.shape)
    columns: dict[str, Any] = {"chain": chain, "draw": draw}
    found = variables(run, flat=True)
    columns |= found.parameters | found.log_prob | found.blobs
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}).infer_objects()
    table.attrs = run.marks  # which Parquet keeps
    return table


def replicates_table(run: RunRecord, replicates: Any) -> pd.DataFrame:
    """A row for each draw, marked as the draws are."""
    chain, draw = np.indices(run.log_prob.shape).reshape(2, -1)
    columns = {"chain": chain, "draw": draw}
    taken = set(columns)
    columns |= {claim(name, taken): values for name, values in _by_column(replicates, 2)}
    return _marked(pd.DataFrame(columns), run)


def emulated_table(outputs: Any, errors: Any) -> pd.DataFrame:
    """A row for each point: the outputs, and then their errors."""
    named = [*_by_column(outputs, 1), *((f"{n}_error", v) for n, v in _by_column(errors, 1))]
    taken: set[str] = set()
    return pd.DataFrame({claim(name, taken): values for name, values in named})


def _by_column(outputs: Any, axes: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each number of a call's outputs, named after its key and index, over so many first axes."""
    for key, part in (outputs if isinstance(outputs, dict) else {"outputs": outputs}).items():
        values = np.asarray(part)
        for index in np.ndindex(values.shape[axes:]):
            yield "_".join(map(str, (key, *index))), values[(..., *index)].ravel()


def marked_draws_table(run: RunRecord) -> pd.DataFrame:
    return _marked(draws_table(run), run)


def _marked(table: pd.DataFrame, run: RunRecord) -> pd.DataFrame:
    """For a file: a column of ones names each way in which the draws fall short.

    Text has no metadata, and a line of comment would stop most readers.
    """
    for name, holds in ("unconverged", run.verdict.converged), ("approximate", run.report.exact):
        if not holds:
            table[claim(name, set(table.columns))] = 1
    return table


def calls_table(run: RunRecord) -> pd.DataFrame:
    """`Result.calls`, with nothing in it that a file cannot hold."""
    table = run.calls.table(run.names)
    message = table.columns[-2 if run.calls.blobs else -1]
    table[message] = table[message].map(shareable, na_action="ignore")
    cells = table.pop(table.columns[-1]).index if run.calls.blobs else []
    taken = set(table.columns)
    columns = {claim("call", taken): table.index} | dict(table.items())
    for name, values in blob_columns(named_blobs(run, cells)):
        columns[claim(name, taken)] = values
    return pd.DataFrame(columns, index=table.index)


def write_table(table: pd.DataFrame, path: Path) -> None:
    if path.suffix.lower() == ".parquet":
        table.to_parquet(path, index=False)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            write_text(table, file, "\t" if path.suffix.lower() == ".tsv" else ",")


def write_text(table: pd.DataFrame, file: TextIO, separator: str = ",") -> None:
    table = table.rename(columns=_guarded)
    texts = set(table.columns)
    for name in table.columns:
        if table[name].dtype.kind == "O":
            table[name] = table[name].map(_guarded)
            texts.update(table[name])
    is_plain = not any(isinstance(text, str) and _MISTAKABLE.search(text) for text in texts)
    quoting = csv.QUOTE_MINIMAL if is_plain else csv.QUOTE_NONNUMERIC
    table.to_csv(file, sep=separator, index=False, lineterminator="\n", quoting=quoting)


def _guarded(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(name: str) -> str:
    """A heading as it was before `write_text`."""
    return name[1:] if name.startswith("'") and _FORMULA.match(name) else name
