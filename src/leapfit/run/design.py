"""Runs made elsewhere: from `warm_start=(points, answers)` to a table of calls."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.axes import axes_of, in_order
from ..core.calls import Calls
from ..core.errors import InputError
from ..core.outputs import Layout, Outputs
from ..core.records import Report
from ..likelihoods._base import Likelihood
from ..likelihoods._data import as_floats
from ..likelihoods._learned import Learned
from ..method.context import Earlier
from ..method.start.design import ELSEWHERE, columns_for
from ..problem.named_rows import rows_of
from ..problem.problem import Problem

_ANSWERS = "The answers of warm_start"


def parse_design(design: Any, posed: Problem, log_prob: Any) -> Any:
    """As an earlier run without draws, in the user's units. Anything but a pair is passed on."""
    if not (isinstance(design, tuple | list) and len(design) == 2):
        return design
    points, answers = design
    slow = rows_of(points, posed.space, posed.costly.tolist(), "The points of warm_start")
    if slow.ndim != 2:
        raise InputError(f"The points of warm_start have the shape {slow.shape}. Give a row a run.")
    layout, flat = _flat_answers(answers, len(slow))
    if (own := axes_of(answers)) and (rows := axes_of(points)):  # tables are paired by label
        flat = in_order(flat, own._replace(labels=own.labels[:1]), rows, _ANSWERS)
    if posed.slow is None and layout.size != 1:
        raise InputError(
            f"{_ANSWERS} have {layout.size} numbers for each point, and there is no simulator. "
            "Give the value of log_prob at each; or pass your model as simulator=."
        )
    if isinstance(log_prob, Learned):
        wanted = Layout.of(log_prob._data.as_kept())
        layout, flat = wanted, flat[:, columns_for(layout, wanted)]
    elif posed.slow and posed.noisy:
        raise InputError("The outputs of a noisy simulator are not emulated. Leave warm_start out.")
    if isinstance(log_prob, Likelihood):  # else its shapes are known only after a call
        terms = [term._data for term in log_prob._terms()]
        for data in (data for data in terms if data.is_dict or not data.parts[None].columns):
            shapes = tuple(part.shape for part in data.parts.values())
            columns_for(layout, Layout(tuple(data.parts) if data.is_dict else None, shapes))
    flat, slow = (each[np.isfinite(slow).all(1)] for each in (flat, slow))
    if not np.isfinite(flat).any():
        raise InputError("No run of warm_start has a finite answer. Leave warm_start out.")
    x, calls = np.full((len(slow), posed.space.dim), np.nan), Calls(posed.space.dim)
    x[:, posed.costly] = slow
    calls.outputs = Outputs(layout) if posed.slow else None
    calls.add(posed.space.wrap(x), flat[:, 0], ELSEWHERE, flat)  # outputs get their values later
    calls.rows["called"] = True
    return Earlier((), posed.slow, calls, Report.empty(posed.chains))


def _flat_answers(answers: Any, count: int) -> tuple[Layout, np.ndarray]:
    """A row for each run. A table is a dict of its columns, in their order."""
    if isinstance(answers, list | tuple):
        answers = _stacked(answers)
    if hasattr(answers, "columns") and answers.columns.is_unique:
        is_named = any(isinstance(heading, str) for heading in answers.columns)
        answers = dict(answers.items()) if is_named else answers
    parts = answers if isinstance(answers, Mapping) else {None: answers}
    arrays = [as_floats(part, "The second part of warm_start") for part in parts.values()]
    for shape in [array.shape for array in arrays] or [(0,)]:
        if shape[:1] != (count,):
            raise InputError(
                f"warm_start has {count:,} points, and answers of the shape {shape}. Give a row of "
                "answers for each point, with NaN for a run that failed."
            )
    keys = tuple(parts) if isinstance(answers, Mapping) else None
    layout = Layout(keys, tuple(array.shape[1:] for array in arrays))
    return layout, np.hstack([a.reshape(count, np.prod(a.shape[1:], dtype=int)) for a in arrays])


def _stacked(runs: Any) -> Any:
    """From what each call returned, where a lone NaN or None stands for a failure."""
    first: Any = next((run for run in runs if hasattr(run, "keys") or np.ndim(run)), None)
    if isinstance(first, Mapping) or hasattr(first, "columns"):
        return {
            key: _stacked([run.get(key) if hasattr(run, "keys") else None for run in runs])
            for key in first
        }
    blank = np.full(np.shape(first), np.nan)
    is_lost = [run is None or (isinstance(run, float) and np.isnan(run)) for run in runs]
    return [blank if lost else run for run, lost in zip(runs, is_lost, strict=True)]
