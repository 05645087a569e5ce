"""The commands that make and use densities."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..core.space import Space
from ..results.exports.tables import SUFFIXES
from ..results.exports.variables import claim
from ..results.result import Result
from ..run.load import load
from .console import print_json, say
from .files import check_output, deliver
from .reading import find, listed, parse_bounds, reading, split_list
from .tables.burn_in import find_burn_in
from .tables.read import Choice, Table, read_table

if TYPE_CHECKING:
    from ..density.density import Density


def fit(
    choice: Choice,
    bounds: Sequence[str],
    periodic: Sequence[str],
    settings: dict[str, Any],
    output: Path,
    force: bool,
    json: bool,
) -> None:
    check_output(output, force, [choice.path])
    table = read_table(choice)
    names, ends = table.names, parse_bounds(bounds, table.names)
    stated = {
        i: table.ranges[n] for i, n in enumerate(names) if n in table.ranges and i not in ends
    }
    ends |= {i: (each.low, each.high) for i, each in stated.items()}
    pairs = [ends.get(i, (-math.inf, math.inf)) for i in range(len(names))]
    asked = {find(name, names, "parameter") for name in periodic}
    wraps = sorted(asked | {i for i, each in stated.items() if each.is_periodic})
    if stated:
        say(f"taking the bounds of {listed(names[i] for i in stated)} from the .ranges file")
    with reading(choice.path):
        table.check_within(Space.parse(len(names), pairs, wraps, names))
    if settings["progress"]:
        weighed = f", weighed by {choice.weights}" if choice.weights else ""
        say(f"read {len(table.rows):,} rows of {listed(names)}{weighed}")
    is_used = ~_burn_in(table)
    if holed := (is_holed := is_used & np.isnan(table.rows).any(1)).sum():
        fate = "leaving out" if settings["drop_missing"] else "using the other cells of"
        say(f"{fate} {holed:,} of {is_used.sum():,} rows, which have an empty cell")
    count = (
        is_used & ~(is_holed if settings["drop_missing"] else np.isnan(table.rows).all(1))
    ).sum()
    from ..density.fit import fit  # loads JAX, so mistakes in the table are told first

    rows = table.frame() if table.is_named else table.frame().to_numpy()
    weights = is_used if table.weights is None else is_used * table.weights
    density = fit(rows, pairs, wraps, weights, **settings)
    for columns, kind in (density.categories, "categories"), (density._dates, "dates"):
        if columns:
            say(f"taking {listed(columns)} as {kind}")
    density.save(output, overwrite=force)
    show_density(density, json, rows=count, burn_in=(~is_used).sum(), output=str(output))
    if not json:
        say(f"wrote {output}")


def _burn_in(table: Table) -> np.ndarray:
    """Which rows are a chain's burn-in. Any are reported."""
    columns = {name: table.rows[:, x] if isinstance(x, int) else x for name, x in table.file}
    weights = np.ones(len(table.rows)) if table.weights is None else table.weights
    name, is_early = find_burn_in(columns, weights) or ("", weights < 0)
    if is_early.any():
        share = weights[is_early].sum() / weights.sum()
        say(
            f"leaving out {is_early.sum():,} of {len(is_early):,} rows ({share:.1%} of the weight) "
            f"as burn-in, since {name} had not settled there. The last is in {table.unit} "
            f"{table.places[is_early][-1]}"
        )
    return is_early


def score(
    model: Path, choice: Choice, tail: bool, output: Path | None, force: bool, json: bool
) -> None:
    check_output(output, force, [model, choice.path], SUFFIXES)
    density = _load_density(model)
    table, rows = _read_for(density, choice)
    chances = {"tail_probability": density.tail_probability(rows)} if tail else {}
    values = density.log_pdf(rows)
    weights = np.ones(len(values)) if table.weights is None else table.weights
    is_empty = np.isnan(table.rows).all(1)  # a row with nothing in it has no score
    if not (counted := (weights > 0) & ~is_empty).any():
        raise InputError(f"No row of {choice.path} has a value to score. Check --columns.")
    mean = np.average(values[counted], weights=weights[counted])
    scores = {"log_pdf": values} | chances
    scores = {name: np.where(is_empty, np.nan, each) for name, each in scores.items()}
    taken = set(scores)
    labels = {claim(name, taken): cells for name, cells in table.file if not isinstance(cells, int)}
    deliver(pd.DataFrame(labels | scores), output, json, mean_log_pdf=mean)
    if not json:
        say(f"the mean log_pdf of {(~is_empty).sum():,} rows is {mean:.4f}")
    if holed := np.isnan(table.rows).any(1).sum():
        say(f"{holed:,} rows have empty cells, and are scored on their other cells")
    if outside := np.isinf(values).sum():
        say(f"warning: {outside:,} rows are outside the model's bounds.")


def impute(
    model: Path,
    choice: Choice,
    settings: dict[str, Any],
    output: Path | None,
    force: bool,
    json: bool,
) -> None:
    check_output(output, force, [model, choice.path], SUFFIXES)
    density = _load_density(model)
    table, rows = _read_for(density, choice)
    with reading(choice.path):
        filled = _with_integers(density.impute(rows, **settings))
    taken: set[str] = set()
    columns = {
        claim(name, taken): filled.iloc[:, cells] if isinstance(cells, int) else cells
        for name, cells in table.file
    }
    deliver(pd.DataFrame(columns), output, json, filled=(count := np.isnan(table.rows).sum()))
    if not json:
        say(f"filled in {count:,} cells")


def draw(
    model: Path,
    n: int,
    given: Sequence[str],
    columns: str | None,
    seed: int | None,
    output: Path | None,
    force: bool,
    json: bool,
) -> None:
    check_output(output, force, [model], SUFFIXES)
    density = _load_density(model)
    names, condition = density.names, _parse_condition(given, density)
    chosen = [names[find(name, names, "column")] for name in split_list(columns or "")]
    if columns is not None and (not chosen or len(set(chosen)) < len(chosen)):
        raise InputError(f"--columns is {columns!r}. Name at least one column, and each only once.")
    for name in (name for name in chosen if name in condition):
        raise InputError(f"--given fixes {name}, so it is not drawn. Leave it out of --columns.")
    density = density.conditional(condition)
    for name in (name for name in chosen if name not in density.names):
        raise InputError(f"{name} says the same as a given column. Leave it out of --columns.")
    draws = pd.DataFrame(density.sample(n, seed), columns=density.names)
    deliver(_with_integers(draws[chosen] if chosen else draws), output, json)


def _read_for(density: Density, choice: Choice) -> tuple[Table, pd.DataFrame]:
    """Also the model's columns of it, under the model's names."""
    wanted = density.names if density._match_names else None
    table = read_table(choice, wanted, model_texts=density._forms)
    if len(table.names) != len(density.names):
        raise InputError(
            f"The model has {len(density.names)} columns ({listed(density.names)}), and "
            f"{choice.path} gives {len(table.names)} ({listed(table.names)}). Choose them, in the "
            "model's order, with --columns."
        )
    return table, table.frame().set_axis(density.names, axis=1)


def _parse_condition(entries: Sequence[str], density: Density) -> dict[str, float | str]:
    condition: dict[str, float | str] = {}
    names = density.names
    for entry in entries:
        # A name or a text may hold the sign too, so take the longest name that fits.
        fitting = [name for name in density.names if entry.startswith(f"{name}=")]
        typed = max(fitting, key=len, default=entry.rpartition("=")[0])
        if not typed:
            raise InputError(f"--given {entry} is not NAME=VALUE. Write, say, shift=1.5.")
        name, text = density.names[find(typed, density.names, "column")], entry[len(typed) + 1 :]
        if name in condition:
            raise InputError(f"--given names {name} twice. Give it one value.")
        try:
            condition[name] = text if names.index(name) in density._forms else float(text)
        except ValueError:
            raise InputError(f"--given {entry} has no number. Write, say, {name}=1.5.") from None
    return condition


def _with_integers(table: pd.DataFrame) -> pd.DataFrame:
    """So that a whole number is written as 3, and not as 3.0."""
    numbers = table.select_dtypes(float)
    is_whole = ((numbers % 1 == 0) & (numbers.abs() < 1e15)).all() & (len(table) > 0)
    return table.astype(dict.fromkeys(numbers.columns[is_whole], np.int64))


def show_density(density: Density, json: bool, **facts: Any) -> None:
    from ..density.density import digest, statistics

    if json:
        parameters = by_parameter(density.names, statistics(density))
        facts |= {"converged": density.converged, "exact": density.exact}
        facts |= {"normaliser_error": density.normaliser_error, "rules": density.rules}
        print_json(facts | {"parameters": parameters})
    else:
        print(digest(density).text(), flush=True)


def by_parameter(names: Sequence[str], columns: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    return [
        {"name": name} | {heading: values[i] for heading, values in columns.items()}
        for i, name in enumerate(names)
    ]


def _load_density(model: Path) -> Density:
    if isinstance(density := load(model), Result):
        raise InputError(
            f"{model} is a run's store. For its draws, use `leapfit export`; for a density, "
            "`leapfit fit` on those."
        )
    return density
