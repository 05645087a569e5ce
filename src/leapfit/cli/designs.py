"""Tables of points: the runs that --warm-start names, and those that `leapfit emulate` takes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from .console import say
from .reading import folded, listed, reading
from .remedies import as_keys
from .tables.read import Choice, read_numbers

_COUNTER = re.compile(r"(run|case|call|row|sample|job)?_?(id|no\.?|number|index)?|unnamed:_0")


def read_design(sources: Sequence[dict[str, Any]], names: Sequence[str], of_outputs: bool) -> Any:
    """From one table that has both, or two, to the points and the answers.

    Each source has a `file`, and perhaps a `sheet`, a `decimal` and a `header`. `names` are those
    of all the parameters, so that none of their columns is taken for an answer.
    """
    choices = [
        Choice(each["file"], None, None, *map(each.get, Choice._fields[3:])) for each in sources
    ]
    if len(choices) > 2:
        raise InputError("--warm-start takes one table, or two: the points, and then the answers.")
    try:
        points, answers = _split(choices[0], names)
        if len(choices) == 2:
            points = points if points.size else answers
            answers = _deep_array(choices[1].path)
            answers = _split(choices[1], names)[1] if answers is None else answers
    except InputError as error:
        text = as_keys(str(error), "to warm_start")
        form = ' Under [run], write it as in warm_start = {file = "runs.csv", header = 1}.'
        raise InputError(text + form * ("to warm_start" in text)) from None
    if len(choices) == 1 and (not points.size or not answers.size):
        found = listed([*points.columns, *getattr(answers, "columns", ())]) or "no names"
        raise InputError(
            f"{choices[0].path} should have a column named after each parameter "
            f"({listed(names)}), and then the model's answers. It has {found}. Mend its line of "
            "names; or give the points and the answers as two files, each with --warm-start."
        )
    if not of_outputs and "log_prob" in getattr(answers, "columns", ()):
        answers = answers["log_prob"]
    return points, answers


def read_points(choice: Choice, names: Sequence[str]) -> pd.DataFrame | np.ndarray:
    points, others = _split(choice, names)
    return points if points.size else others


def _split(choice: Choice, names: Sequence[str]) -> tuple[pd.DataFrame, Any]:
    """The columns that are named after parameters, and the others, less those that count runs.

    With no line of names, all are others, and come as an array.
    """
    table, is_named = read_numbers(choice, names)
    if not is_named:
        return table.iloc[:, :0], table.to_numpy()
    spellings = {folded(name): name for name in names} | {name: name for name in names}
    table.columns = [spellings.get(c, spellings.get(folded(c), c)) for c in table.columns]
    is_point = table.columns.isin(names)
    is_counter = np.array([bool(_COUNTER.fullmatch(folded(c))) for c in table.columns]) & ~is_point
    is_counter &= (table.fillna(0) % 1 == 0).all().to_numpy()
    if is_counter.any():
        say(f"in {choice.path}, leaving out the column that numbers the runs")
    return table.loc[:, is_point], table.loc[:, ~is_point & ~is_counter]


def _deep_array(path: Path) -> np.ndarray | None:
    """A .npy file with a matrix for each run, which as a table would lose its shape."""
    if path.suffix.lower() != ".npy":
        return None
    with reading(path):
        try:
            array = np.load(path, allow_pickle=False)
        except (ValueError, EOFError):  # which the reader of tables explains
            return None
    return array if np.ndim(array) > 2 else None
