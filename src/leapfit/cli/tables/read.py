"""From a file and a choice of columns to rows of numbers and categories."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.errors import InputError
from ...core.space import Space
from ..console import say
from ..reading import find, folded, listed, reading, split_list
from .burn_in import is_witness
from .getdist import Chain, Range, chain_beside
from .layout import Hints
from .sources import Arrays, Cells, Source
from .text import split_text

# The columns that samplers add to a chain: leapfit, emcee's users, Cobaya, GetDist and Stan.
_LOG_DENSITY = re.compile(
    r"(minus|neg_?)?(log|ln)_?(prob(ability)?|post(erior)?|prior|like(lihood)?)(__.*)?"
    r"|chi2(__.*)?|.+__",
    re.IGNORECASE,
)
_COUNTERS = {"chain", "draw", "walker", "step", "iteration", "unconverged", "approximate"}
_WEIGHTS = {"weight", "weights"}


class Choice(NamedTuple):
    path: Path
    columns: str | None = None
    weights: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    header: int | None = None


class Table(NamedTuple):
    rows: np.ndarray  # NaN in an empty cell, and 0 for a text
    names: list[str]
    is_named: bool  # and not x0, x1, ... from the first column on
    weights: np.ndarray | None
    places: np.ndarray
    unit: str
    ranges: dict[str, Range]
    texts: dict[str, np.ndarray]  # the cells of those columns that are categories
    file: list[tuple[str, np.ndarray | int]]  # each column's cells, or its place among `names`

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(dict(zip(self.names, self.rows.T, strict=True)) | self.texts)

    def check_within(self, space: Space) -> None:
        outside = (self.rows < space.low) | (self.rows > space.high)
        self.refuse(outside, "outside its bounds. Widen them, or drop or wrap such rows.")

    def refuse(self, faults: np.ndarray, why: str) -> None:
        if faults.any():
            row, column = divmod(int(faults.argmax()), faults.shape[1])
            raise InputError(
                f"In {self.unit} {self.places[row]}, column {self.names[column]} is "
                f"{self.rows[row, column]}, {why}"
            )


def read_table(
    choice: Choice,
    wanted: Sequence[str] | None = None,
    *,
    model_texts: Collection[int] | None = None,
) -> Table:
    """Without a choice of columns, those of a model are `wanted`, or else all.

    A table for a model has text or dates in the places `model_texts`, and its other columns are
    kept too. A table to fit keeps those that show a chain's burn-in.
    """
    if choice.decimal not in (None, ".", ","):
        raise InputError(f"--decimal is {choice.decimal!r}. Give a point or a comma.")
    with reading(choice.path), _opened(choice, wanted or ()) as (source, chain):
        header = source.header or [""] * len(source.kinds)
        names = [name or f"x{i}" for i, name in enumerate(header)]
        weights = [] if choice.weights is None else [find(choice.weights, names, "column")]
        if choice.columns is not None:
            columns = [find(name, names, "column") for name in split_list(choice.columns)]
        elif wanted and (source.header or set(wanted) <= set(names)):
            columns = [find(name, names, "column") for name in wanted]
        elif chain:
            columns = [chain.columns.index(name, 2) for name in chain.sampled]
            weights = weights or [0]
            say(f"taking a GetDist chain's sampled parameters, weighed by {names[weights[0]]}")
        else:
            columns = _all_columns(source, names, weights, model_texts is None)
        if not weights:
            _note_unused_weights(names, columns)
        if not source.header and choice.columns is None and source.unit == "line":
            say(f"no line names all {len(names)} columns, so they are called {listed(names, 3)}")
        chosen = [names[i] for i in columns + weights]
        if not columns:
            raise InputError("No column of numbers is left. Choose some with --columns.")
        for i, name in zip(columns, chosen, strict=False):
            if chosen[: len(columns)].count(name) > 1 or i in weights:
                raise InputError(f"The column {name!r} comes twice. Use each name once.")
        if model_texts is None:
            texts = [i for i in columns if source.kinds[i] == "text"]
            unused = [i for i, name in enumerate(names) if i not in columns and is_witness(name)]
        else:
            texts = [i for k, i in enumerate(columns) if k in model_texts]
            unused = [i for i in range(len(names)) if i not in columns]
            unused = [i for i in unused if header[i] or source.kinds[i] != "nothing"]
        numeric = {i: names[i] for i in columns + weights if i not in texts}
        numbers, places, others = source.contents(numeric, texts + unused)
        cells, rows = dict(zip(texts + unused, others, strict=True)), numbers
        if texts:
            marks = {i: np.where(pd.isna(cells[i]) | (cells[i] == ""), np.nan, 0) for i in texts}
            parts = dict(zip(numeric, numbers.T, strict=True)) | marks
            rows = np.column_stack([parts[i] for i in columns + weights])
        is_named = bool(source.header) or columns != list(range(len(columns)))
        file = [
            (names[i], columns.index(i) if i in columns else cells[i])
            for i in sorted(columns + unused)
        ]
        table = Table(
            rows, chosen, is_named, None, places, source.unit, chain.ranges if chain else {},
            {names[i]: cells[i] for i in texts}, file,
        )  # fmt: skip
        table.refuse(np.isinf(rows), "not a finite number. Drop or mend such rows.")
        return _weighed(table) if weights else table


def read_numbers(choice: Choice, wanted: Sequence[str]) -> tuple[pd.DataFrame, bool]:
    """Every column that is not text or is `wanted`, and whether the columns have names."""
    with reading(choice.path), _opened(choice, wanted) as (source, _):
        header, sought = source.header or [""] * len(source.kinds), set(map(folded, wanted))
        names = {
            i: name
            for i, (name, kind) in enumerate(zip(header, source.kinds, strict=True))
            if kind.endswith("numbers") or (name and kind == "nothing") or folded(name) in sought
        }
        rows = source.contents({i: name or f"x{i}" for i, name in names.items()}, []).rows
        return pd.DataFrame(rows, columns=list(names.values())), bool(source.header)


def _weighed(table: Table) -> Table:
    weights = table._replace(rows=table.rows[:, -1:], names=table.names[-1:])
    weights.refuse(weights.rows < 0, "but a weight cannot be negative. Exponentiate log-weights.")
    weights.refuse(np.isnan(weights.rows), "or empty. Give each row a weight.")
    if not weights.rows.any():
        raise InputError("Every weight is zero. Subtract the largest log-weight before exp.")
    return table._replace(
        rows=table.rows[:, :-1], names=table.names[:-1], weights=table.rows[:, -1]
    )


@contextlib.contextmanager
def _opened(choice: Choice, wanted: Sequence[str]) -> Iterator[tuple[Source, Chain | None]]:
    path, suffix = choice.path, choice.path.suffix.lower()
    hints = Hints(choice.header, wanted=wanted)
    if suffix in (".xlsx", ".xlsm"):
        from .workbook import split_workbook

        with path.open("rb") as binary:
            yield Cells(split_workbook(binary, choice.sheet), choice.decimal, hints), None
    elif choice.sheet is not None:
        raise InputError("Only an .xlsx file has sheets. Leave --sheet out.")
    elif suffix in (".npy", ".parquet", ".pq"):
        if choice.header is not None:
            raise InputError("Only text and .xlsx files have lines. Leave --header out.")
        yield Arrays.read(path), None
    elif suffix in (".xls", ".ods", ".npz", ".h5", ".hdf5", ".nc", ".db", ".gz", ".zip", ".json"):
        raise InputError("This format is not read. Give CSV, TSV, text, .npy, .parquet or .xlsx.")
    else:
        with path.open(encoding="utf-8-sig") as text:
            chain = chain_beside(path)
            hints = hints._replace(beside=chain.columns if chain else ())
            records, separator = split_text(text, choice.decimal, hints)
            cells = Cells(records, choice.decimal, hints._replace(separator=separator))
            yield cells, chain if chain and cells.header == chain.columns else None


def _all_columns(source: Source, names: list[str], weights: list[int], to_fit: bool) -> list[int]:
    """Every column, unless some are plainly not quantities to be fitted."""
    kinds, header = source.kinds, source.header
    columns = [i for i in range(len(names)) if i not in weights]
    columns = [i for i in columns if kinds[i] != "nothing" or (header and header[i])]
    if header and header[0] in ("", "#", "Unnamed: 0") and 0 in columns and kinds[0] != "numbers":
        say("leaving out the first column, which has no name and numbers the rows")
        columns.remove(0)
    marks = [i for i in columns if _LOG_DENSITY.fullmatch(names[i])]
    likely = [] if weights else [i for i in columns if folded(names[i]) in _WEIGHTS]
    counters = [i for i in columns if folded(names[i]) in _COUNTERS]
    texts = [i for i in columns if kinds[i] == "text" and to_fit and not source.is_category(i)]
    if marks:
        cause = f"It looks like a chain, in which {names[marks[0]]} is not a parameter."
        advice = _options(names, columns, marks + likely + counters + texts, weights or likely[:1])
        raise InputError(f"{cause} Choose the columns, perhaps with {advice}")
    if texts:
        advice = _options(names, columns, texts, weights)
        found = listed((f"{names[i]} ({source.example(i)})" for i in texts), 5)
        cause = f"These columns are neither numbers, dates nor a few categories: {found}."
        raise InputError(f"{cause} Convert them, or leave them out with {advice}")
    return columns


def _note_unused_weights(names: list[str], columns: list[int]) -> None:
    for i, name in enumerate(names):
        if folded(name) in _WEIGHTS:
            fate = "taken as a quantity" if i in columns else "not used"
            say(f"the column {name} is {fate}; if it weighs the rows, add --weights {name}")


def _options(names: list[str], columns: list[int], unwanted: list[int], weights: list[int]) -> str:
    kept = [names[i] for i in columns if i not in unwanted] or ["NAME"]
    cells = ",".join(f'"{name}"' if "," in name else name for name in kept)
    return shlex.join(["--columns", cells, *(["--weights", names[weights[0]]] if weights else [])])
