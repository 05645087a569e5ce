"""Kernel HMC with a surrogate fitted once, to rows that the user brings."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.energy import Energy
from ..core.errors import InputError
from ..core.problem import Problem
from ..core.records import Report
from ..core.space import Space
from ..surrogates.kernel.score_matching import FOLDS
from ..surrogates.kernel.settings import KernelSettings
from .kernel_hmc import FIRST_ROUND, LEAST_ROUNDS, kernel_pace
from .kernel_move import KernelMove
from .kernel_surrogate import Surrogate
from .noise import measure_noise
from .rounds import Asking, Context
from .start import find_starts
from .walk import walk
from .walk_edges import CHECK_CALLS, check_edges
from .walk_frame import Frame
from .walk_history import History
from .walk_pace import LONGEST, Pace, better_length
from .warp import Warp


@dataclass(frozen=True, eq=False)
class FrozenState:
    report: Report
    history: History | None = None
    surrogate: Surrogate | None = None
    noise: float = 0.0
    length: float = 1.5  # in the samples' standard deviations
    pace: Pace | None = None


class FrozenKernelHMC:
    """A setting given by hand is in the user's units. The others follow the samples' shape."""

    def __init__(self, settings: KernelSettings, space: Space) -> None:
        self._settings, self._rows = settings, np.asarray(settings.samples)
        self._shape = _shape_of(self._rows, space)
        if None in (settings.bandwidth, settings.regulariser) and len(self._rows) < 2 * FOLDS:
            raise InputError(
                f"samples has {len(self._rows)} rows, and cross-validation needs {2 * FOLDS}. "
                "Give more rows, or set both bandwidth and regulariser."
            )
        plain = replace(self._shape, root=np.eye(space.dim))
        self._kernel_frame = self._shape if settings.bandwidth is None else plain
        self._root = (self._shape if settings.step_size is None else plain).root
        self._unit = 1.0 if settings.step_size is None else np.linalg.norm(self._shape.root, 2)

    def begin(self, problem: Problem) -> FrozenState:
        return FrozenState(Report.empty(problem.chains))

    def round(self, state: FrozenState, context: Context) -> Asking[FrozenState]:
        problem, history, pace = context.problem, state.history, state.pace
        if history is None or (energy := self.energy(state, problem)) is None:
            starts = np.resize((yield from find_starts(context)), (problem.chains, 1))
            rows = self._kernel_frame.whiten(self._rows, problem.space)
            surrogate = Surrogate.fit(self._settings, rows, context.rng)
            noise = yield from measure_noise(context, context.calls.points[starts[0, 0]], 8)
            return FrozenState(
                state.report, History(starts), replace(surrogate, running=None), noise
            )

        starts, length = history.ids[:, -1], state.length
        if pace is None:
            here, reach = context.calls.points[starts], float(length * self._unit)
            pace = kernel_pace(self._settings, energy, self._root, here, reach, context.rng)
        move, steps = (
            KernelMove(energy, self._root, pace),
            history.next_steps(context, FIRST_ROUND, CHECK_CALLS),
        )
        trace = yield from walk(context, self._shape.warp, move, starts, steps)
        history = history.extended(trace.draws)
        if history.warming_up:
            length = min(better_length(length, trace, self._shape, trace.power > 0), LONGEST)
            history, pace = history.settled(context, self._shape, LEAST_ROUNDS), None
        else:
            history = yield from check_edges(
                context, history, self._shape, move, trace, state.noise
            )
        report = history.report(context.calls)
        return replace(state, report=report, history=history, length=length, pace=pace)

    def energy(self, state: FrozenState, problem: Problem) -> Energy | None:
        if state.surrogate is None:
            return None
        return self._kernel_frame.carry(state.surrogate.energy, problem.space)


def _shape_of(rows: np.ndarray, space: Space) -> Frame:
    if rows.shape[1] != space.dim:
        raise InputError(
            f"samples has {rows.shape[1]} columns, and x0 has {space.dim} parameters. "
            "Give one row for each sample, and one column for each parameter."
        )
    for i in np.flatnonzero(np.ptp(rows, axis=0) == 0):
        raise InputError(
            f"{space.names[i]} is the same in every row of samples. Give rows that are spread "
            "like the posterior, or leave samples out."
        )
    centre = space.centre(rows)
    offsets = space.offset(rows, centre)
    scale = offsets.std(0)
    correlation = np.atleast_2d(np.corrcoef((offsets / scale).T))
    # Few rows leave some directions with no spread, and the chains could never move along them.
    variances, axes = np.linalg.eigh(correlation)
    floor = 1e-12 if len(np.unique(rows, axis=0)) > 2 * space.dim else 0.1
    root = scale[:, None] * axes * np.sqrt(np.maximum(variances, floor))
    return Frame(Warp.identity(space.dim), centre, root)
