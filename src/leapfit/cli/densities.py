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
from ..results.result import Result
from ..run.load import load
from .console import print_json, say
from .files import check_output, deliver
from .reading import find, listed, parse_bounds, reading
from .tables.read import Choice, read_table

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
    from ..density.fit import fit  # loads JAX, so mistakes in the table are told first

    rows = pd.DataFrame(table.rows, columns=names) if table.is_named else table.rows
    density = fit(rows, pairs, wraps, table.weights, **settings)
    density.save(output)
    show_density(density, json, rows=len(table.rows), output=str(output))
    if not json:
        say(f"wrote {output}")


def score(model: Path, choice: Choice, output: Path | None, force: bool, json: bool) -> None:
    check_output(output, force, [model, choice.path], SUFFIXES)
    density = _load_density(model)
    table = read_table(choice, density.names if density._match_names else None)
    if len(table.names) != len(density.names):
        raise InputError(
            f"The model has {len(density.names)} columns ({listed(density.names)}), and "
            f"{choice.path} gives {len(table.names)} ({listed(table.names)}). Choose them, in the "
            "model's order, with --columns."
        )
    values = density.log_pdf(table.rows)
    weights = np.ones(len(values)) if table.weights is None else table.weights
    mean = np.average(values[weights > 0], weights=weights[weights > 0])
    deliver(pd.DataFrame({"log_pdf": values}), output, json, mean_log_pdf=mean)
    if not json:
        say(f"the mean log_pdf of {len(values):,} rows is {mean:.4f}")
    if outside := np.isinf(values).sum():
        say(f"warning: {outside:,} rows are outside the model's bounds.")


def draw(
    model: Path, n: int, seed: int | None, output: Path | None, force: bool, json: bool
) -> None:
    check_output(output, force, [model], SUFFIXES)
    density = _load_density(model)
    deliver(pd.DataFrame(density.sample(n, seed), columns=density.names), output, json)


def show_density(density: Density, json: bool, **facts: Any) -> None:
    from ..density.density import digest, statistics

    if json:
        parameters = by_parameter(density.names, statistics(density))
        print_json(facts | {"normaliser_error": density.normaliser_error, "parameters": parameters})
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
