"""From a file and a choice of columns to rows of finite numbers."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.errors import InputError
from ...core.space import Space
from ..console import say
from ..reading import find, folded, listed, reading, split_list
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
_COUNTERS, _WEIGHTS = {"chain", "draw", "walker", "step", "iteration"}, {"weight", "weights"}


class Choice(NamedTuple):
    path: Path
    columns: str | None = None
    weights: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    header: int | None = None


class Table(NamedTuple):
    rows: np.ndarray
    names: list[str]
    is_named: bool  # and not x0, x1, ... from the first column on
    weights: np.ndarray | None
    places: np.ndarray
    unit: str
    ranges: dict[str, Range]

    def check_within(self, space: Space) -> None:
        outside = (self.rows < space.low) | (self.rows > space.high)
        self.refuse(outside, "outside its bounds. Widen them, or drop or wrap such rows")

    def refuse(self, faults: np.ndarray, why: str) -> None:
        if faults.any():
            row, column = divmod(int(faults.argmax()), faults.shape[1])
            raise InputError(
                f"In {self.unit} {self.places[row]}, column {self.names[column]} is "
                f"{self.rows[row, column]}, {why}."
            )


def read_table(choice: Choice, wanted: Sequence[str] | None = None) -> Table:
    """Without a choice of columns, those of a model are `wanted`, or else all."""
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
            columns = _all_columns(source, names, weights)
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
        rows, places = source.numbers(columns + weights, chosen)
        is_named = bool(source.header) or columns != list(range(len(columns)))
        ranges = chain.ranges if chain else {}
        table = Table(rows, chosen, is_named, None, places, source.unit, ranges)
        table.refuse(~np.isfinite(rows), "not a finite number. Drop or fill in such rows")
        return _weighed(table) if weights else table


def _weighed(table: Table) -> Table:
    weights = table._replace(rows=table.rows[:, -1:], names=table.names[-1:])
    weights.refuse(weights.rows < 0, "but a weight cannot be negative. Exponentiate log-weights")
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


def _all_columns(source: Source, names: list[str], weights: list[int]) -> list[int]:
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
    texts = [i for i in columns if kinds[i] == "text"]
    if marks:
        cause = f"It looks like a chain, in which {names[marks[0]]} is not a parameter."
        advice = _options(names, columns, marks + likely + counters + texts, weights or likely[:1])
        raise InputError(f"{cause} Choose the columns, perhaps with {advice}")
    if texts:
        advice = _options(names, columns, texts, weights)
        found = listed((f"{names[i]} ({source.example(i)})" for i in texts), 5)
        cause = f"These columns are not numbers: {found}."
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
