"""A function of the parameters, added to a run that is over."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..problem.derived import parse_derived
from .formula import evaluate
from .quantities import derived, returned
from .record import Column, RunRecord

Derivation = str | Callable[[np.ndarray], float]


def derive(run: RunRecord, name: str, function: Derivation) -> Column:
    parse_derived([name], run.names)
    if not run.draws.size or run.best is None:
        raise InputError(
            f"The run has no draws to derive {name} from: its warm-up has not finished. "
            "Let it go on."
        )
    if name in (column.name for column in derived(run)):
        raise InputError(f"There is a derived quantity {name!r} already. Give this another name.")
    points = np.vstack([run.draws.reshape(-1, run.space.dim), run.calls.points[run.best]])
    if isinstance(function, str):
        columns = [*returned(run, named_only=False), *derived(run)]
        known = {column.name: np.append(column.draws, column.best) for column in columns}
        known |= zip(run.names, points.T, strict=True)
        values = np.full(len(points), evaluate(function, known))
    elif callable(function):
        distinct, places = np.unique(points, axis=0, return_inverse=True)
        values = np.array([_number(name, function(x)) for x in distinct])[places.ravel()]
    else:
        raise InputError(
            f"{name} is to come from a {type(function).__name__}. Give a function of the vector "
            "of parameters, or a formula such as 'log(2) / k'."
        )
    return Column(name, values[:-1].reshape(run.log_prob.shape), float(values[-1]))


def _number(name: str, value: Any) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(f"The function for {name} returned {value!r:.60}. Return one real number.")
    return float(array.item())
