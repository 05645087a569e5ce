"""Several runs, each with the name that it goes by in a table or a legend."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..core.errors import InputError
from .record import RunRecord
from .result import Result

Runs = Result | Sequence[Result] | Mapping[str, Result]


def by_name(arguments: Sequence[Runs]) -> dict[str, RunRecord]:
    """From results, a list of them, or a dict that names them."""
    runs: Any = arguments
    if len(arguments) == 1 and isinstance(arguments[0], Mapping | list | tuple):
        runs = arguments[0]
    if not isinstance(runs, Mapping):
        runs = {f"run {i + 1}": run for i, run in enumerate(runs)}
    if not runs:
        raise InputError("There are no runs. Give results, or a dict from names to results.")
    for name, run in runs.items():
        if not isinstance(run, Result):
            remedy = (
                "leapfit.load of its store" if isinstance(run, str | os.PathLike) else "a result"
            )
            raise InputError(f"{name} is of type {type(run).__name__}. Give {remedy}.")
    return {str(name): run._record for name, run in runs.items()}
