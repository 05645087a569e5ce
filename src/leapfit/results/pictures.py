"""The arrays that each picture of a run, but the corner plot, is drawn from."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..core.calls import EMULATED
from ..core.errors import InputError
from ..core.space import Space
from ..plots import draws, surrogate
from ..plots.canvas import Names, choose, unwrapped
from ..plots.corner import MOST_SHOWN
from ..plots.failures import failed_calls
from ..plots.field import field as field_maps
from ..plots.surrogate import LogDensity
from .fields import laid_out
from .quantities import labels_of, quantities
from .record import RunRecord
from .summary import caveat
from .verdict import judge

_ESS_POINTS = 10


def traces(figure: Figure, run: RunRecord, names: Names = None, size: float | None = None) -> None:
    _rows(run)
    found = quantities(run)
    chains = unwrapped(found.space, np.where(found.finite, found.rows, 0)).reshape(
        found.draws.shape
    )
    ess = np.nan_to_num(np.minimum(found.ess_bulk, found.ess_tail), nan=np.inf)
    shown = _chosen(found.space, names, -ess, MOST_SHOWN)
    count = int(np.sum(~found.space.fixed))
    chains = np.where(found.finite, chains, np.where(np.isinf(found.draws), np.nan, found.draws))
    panels = [draws.Trace(found.labels[i], chains[..., i], found.r_hat[i]) for i in shown]
    title = f"{len(shown)} of {count} quantities" * (len(shown) < count)
    title = ", ".join(filter(None, [title, caveat(run) and f"{caveat(run)} draws"]))
    draws.traces(figure, [*panels, draws.Trace("log density", run.log_prob)], title, size)


def field(
    figure: Figure, run: RunRecord, name: str | None = None, shape: Any = None,
    size: float | None = None,
) -> None:  # fmt: skip
    title = caveat(run) and f"These draws are {caveat(run)}"
    field_maps(figure, *laid_out(run, name, shape), title, size)


def effective_draws(figure: Figure, run: RunRecord, size: float | None = None) -> None:
    """The calls after warm-up are shared evenly among the draws."""
    _rows(run)
    if not run.report.exact:
        raise InputError(
            "Approximate draws cost no calls, so there is no such curve. See result.ess and "
            "result.surrogate_error."
        )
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
    draws.effective_draws(figure, np.array(curve), run.n_evals, size)


def against_truth(
    figure: Figure, run: RunRecord, log_q: LogDensity | None, size: float | None = None
) -> None:
    calls, ids, log_q = run.calls, run.report.draws.ravel(), _fitted(run, log_q)
    true, name = np.where(calls.rows["phase"] == EMULATED, math.nan, calls.values()), "draws"
    if not run.report.exact:  # the draws hold the surrogate's own values
        ids, name = np.flatnonzero(true >= run.log_prob.min()), "training calls"
        if not len(ids):
            raise InputError("No true call lies amid the draws. Raise max_evals.")
    surrogate.against_truth(figure, log_q, calls.points, true, ids, size, name)


def gradient_field(
    figure: Figure,
    run: RunRecord,
    log_q: LogDensity | None,
    names: Names = None,
    size: float | None = None,
) -> None:
    whole, free, log_p = run.space, ~run.space.fixed, _fitted(run, log_q)
    known = tuple(name for name, is_free in zip(run.names, free, strict=True) if is_free)
    space = Space(whole.low[free], whole.high[free], whole.periodic[free], known)
    if names is not None:
        names = [run.names[i] for i in choose(run.names, names, free, 2)]
        for name in (name for name in names if name not in known):
            raise InputError(f"{name} is fixed, so it has no gradient. Choose another.")

    def of_free(rows: np.ndarray) -> np.ndarray:
        x = np.tile(whole.low, (len(rows), 1))
        x[:, free] = rows
        return log_p(x)

    labels = labels_of(run, known)
    surrogate.gradient_field(figure, of_free, space, _rows(run)[:, free], names, labels, size)


def failures(
    figure: Figure, run: RunRecord, names: Names = None, size: float | None = None
) -> None:
    if names is None and len(free := np.flatnonzero(~run.space.fixed)) <= 2:
        names = free.tolist()
    failed_calls(figure, run.calls, run.names, names, labels_of(run, run.names), size)


def _chosen(space: Space, names: Names, interest: np.ndarray, most: int) -> list[int]:
    """A fixed parameter is shown only if it is asked for."""
    if names is not None:
        return choose(space.names, names, interest, most)
    free = np.flatnonzero(~space.fixed)
    return free[choose(space.names, None, interest[free], most)].tolist()


def _rows(run: RunRecord) -> np.ndarray:
    if not run.draws.size:
        raise InputError(
            "The run has no draws to show: its warm-up has not finished. Let it go on, or raise "
            "max_evals."
        )
    return run.draws.reshape(-1, run.space.dim)


def _fitted(run: RunRecord, log_q: LogDensity | None) -> LogDensity:
    _rows(run)
    if run.is_from_cube:
        raise InputError(
            "With prior_transform, the surrogate lies in the unit cube, so it has no picture in "
            "the parameters. Give the priors as priors= to see it."
        )
    if log_q is None:
        raise InputError(
            "This result has no surrogate to show: the run has not fitted one, or its store does "
            "not hold one that can be used here, as an emulator needs your log_prob. Let the run "
            "go on, or call sample again with the same store."
        )
    return log_q
