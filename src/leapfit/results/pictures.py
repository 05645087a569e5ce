"""The arrays that each picture of a run is drawn from."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..core.errors import InputError
from ..plots import draws, surrogate
from ..plots.canvas import Names
from ..plots.corner import MOST_SHOWN
from ..plots.failures import failed_calls
from ..plots.surrogate import LogDensity
from .record import RunRecord
from .verdict import judge

_ESS_POINTS = 10


def corner(
    figure: Figure, run: RunRecord, names: Names = None, truths: Any = None, most: int = MOST_SHOWN
) -> None:
    title = "draws" if run.verdict.converged else "draws, NOT converged"
    draws.corner(figure, run.space, _rows(run), run.verdict.ess, title, names, truths, most)


def traces(figure: Figure, run: RunRecord, names: Names = None) -> None:
    _rows(run)
    ess = np.minimum(run.verdict.ess_bulk, run.verdict.ess_tail)
    draws.traces(figure, run.space, run.draws, run.log_prob, ess, run.verdict.r_hat, names)


def effective_draws(figure: Figure, run: RunRecord) -> None:
    """The calls after warm-up are shared evenly among the draws."""
    _rows(run)
    ids = run.report.draws
    # A chain's first draw may be a point from long before, so the first move ends the warm-up.
    first_move = ids[ids != ids[:, :1]].min(initial=len(run.calls))
    warm_up = run.calls.rows["called"][:first_move].sum()
    curve = [(warm_up, 0.0, 0.0)]
    for length in np.unique(np.linspace(0, ids.shape[1], _ESS_POINTS + 1)[1:].round().astype(int)):
        so_far = replace(run.report, draws=ids[:, :length])
        verdict = judge(run.space, run.calls, so_far, math.inf)
        if not np.isnan(verdict.ess_bulk).any():
            calls = warm_up + (run.n_evals - warm_up) * length / ids.shape[1]
            curve.append((calls, verdict.ess_bulk.min(), verdict.ess_tail.min()))
    draws.effective_draws(figure, np.array(curve), run.n_evals)


def against_truth(figure: Figure, run: RunRecord, log_q: LogDensity | None) -> None:
    calls, ids = run.calls, run.report.draws.ravel()
    surrogate.against_truth(figure, _fitted(run, log_q), calls.points, calls.values(), ids)


def gradient_field(
    figure: Figure, run: RunRecord, log_q: LogDensity | None, names: Names = None
) -> None:
    surrogate.gradient_field(figure, _fitted(run, log_q), run.space, _rows(run), names)


def failures(figure: Figure, run: RunRecord, names: Names = None) -> None:
    failed_calls(figure, run.calls, run.names, names)


def _rows(run: RunRecord) -> np.ndarray:
    if not run.draws.size:
        raise InputError(
            "The run has no draws to show: its warm-up has not finished. Let it go on, or raise "
            "max_evals."
        )
    return run.draws.reshape(-1, run.space.dim)


def _fitted(run: RunRecord, log_q: LogDensity | None) -> LogDensity:
    _rows(run)
    if log_q is None:
        raise InputError(
            "This result has no surrogate to show: the run has not fitted one, or its store does "
            "not hold one that this version can read. Let the run go on, or run it again."
        )
    return log_q
