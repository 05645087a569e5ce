"""Kernel HMC (Strathmann, Sejdinovic, Livingstone, Szabó and Gretton, 2015, arXiv:1506.02564)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from ..core.energy import Energy
from ..core.problem import Problem
from ..core.records import Report
from ..surrogates.kernel.settings import KernelSettings
from .kernel_move import KernelMove
from .kernel_surrogate import Surrogate
from .rounds import Asking, Context
from .walk import Trace, walk
from .walk_edges import CHECK_CALLS, check_edges
from .walk_frame import Frame, in_user_units
from .walk_history import History
from .walk_pace import LONGEST, Pace, better_length, longest_step
from .walk_start import start_chains

FIRST_ROUND, LEAST_ROUNDS = 256, 3  # of warm-up
_FIDELITY = 0.97  # high, as the integrator's error costs true calls
_CAUTIOUS = 0.2
_FEWEST_ROWS = 20
# After warm-up a refit waits until the history has grown by half, and the tenth is the last.
_REFIT_GROWTH, _MOST_REFITS = 1.5, 10


@dataclass(frozen=True, eq=False)
class Chains:
    history: History
    frame: Frame
    surrogate: Surrogate
    noise: float
    length: float = 1.5
    pace: Pace | None = None  # chosen when a round first needs it
    fitted_at: int = 0  # the length of the history
    refits: int = 0  # since warm-up


@dataclass(frozen=True, eq=False)
class KernelState:
    report: Report
    chains: Chains | None = None


class KernelHMC:
    """The surrogate learns from the chains' draws, more and more rarely."""

    def __init__(self, settings: KernelSettings) -> None:
        self._settings = settings

    def begin(self, problem: Problem) -> KernelState:
        return KernelState(Report.empty(problem.chains))

    def round(self, state: KernelState, context: Context) -> Asking[KernelState]:
        space, chains = context.problem.space, state.chains
        if chains is None:
            start = yield from start_chains(context)
            if start.faults:
                return KernelState(replace(state.report, faults=start.faults, hopeless=True))
            surrogate = Surrogate.unit_gaussian(self._settings, space.dim)
            return replace(
                state,
                chains=Chains(History(start.ids[:, None]), start.frame, surrogate, start.noise),
            )

        history, frame = chains.history, chains.frame
        energy = frame.carry(chains.surrogate.energy, space)
        if history.warming_up or chains.pace is None:
            here = frame.warp.free(context.calls.points[history.ids[:, -1]])
            pace = kernel_pace(self._settings, energy, frame.root, here, chains.length, context.rng)
            chains = replace(chains, pace=pace)
        assert chains.pace is not None
        move, steps = (
            KernelMove(energy, frame.root, chains.pace),
            history.next_steps(context, FIRST_ROUND, CHECK_CALLS),
        )
        trace = yield from walk(context, frame.warp, move, history.ids[:, -1], steps)
        chains = replace(chains, history=history.extended(trace.draws))
        if history.warming_up:
            chains = self._warm_up(chains, trace, context)
        else:
            history = yield from check_edges(
                context, chains.history, frame, move, trace, chains.noise
            )
            chains = self._keep_learning(replace(chains, history=history), trace, context)
        return KernelState(chains.history.report(context.calls), chains)

    def energy(self, state: KernelState, problem: Problem) -> Energy | None:
        if (chains := state.chains) is None:
            return None
        energy = chains.frame.carry(chains.surrogate.energy, problem.space)
        return in_user_units(energy, chains.frame.warp)

    def _warm_up(self, chains: Chains, trace: Trace, context: Context) -> Chains:
        """Choose everything afresh."""
        space, history = context.problem.space, chains.history
        length = min(better_length(chains.length, trace, chains.frame, trace.power > 0), LONGEST)
        if len(np.unique(history.typical)) < _FEWEST_ROWS:
            return replace(chains, length=length)
        x = context.calls.points[history.typical]
        frame = chains.frame.refitted(x, space)
        rows = frame.whiten(x, space).reshape(-1, space.dim)
        surrogate = Surrogate.fit(self._settings, rows, context.rng)
        history = history.settled(context, frame, LEAST_ROUNDS)
        return Chains(
            history, frame, surrogate, chains.noise, length, fitted_at=history.ids.shape[1]
        )

    def _keep_learning(self, chains: Chains, trace: Trace, context: Context) -> Chains:
        """Only the surrogate's coefficients and centres still change."""
        space, surrogate, count = (
            context.problem.space,
            chains.surrogate,
            chains.history.ids.shape[1],
        )
        if chains.refits == _MOST_REFITS:
            return chains

        def rows(ids: np.ndarray) -> np.ndarray:
            return chains.frame.whiten(context.calls.points[ids.ravel()], space)

        if surrogate.running:
            surrogate = replace(surrogate, running=surrogate.running.updated(rows(trace.draws)))
        if count < _REFIT_GROWTH * chains.fitted_at:
            return replace(chains, surrogate=surrogate)
        if surrogate.running:
            surrogate = replace(surrogate, energy=surrogate.running.energy())
        else:
            everything = rows(chains.history.typical)
            surrogate = Surrogate.fit(self._settings, everything, context.rng, surrogate.smoothing)
        return replace(chains, surrogate=surrogate, fitted_at=count, refits=chains.refits + 1)


def kernel_pace(
    settings: KernelSettings,
    energy: Energy,
    root: np.ndarray,
    positions: np.ndarray,
    length: float,
    rng: np.random.Generator,
) -> Pace:
    """The user's ranges where given, and tuned ones where not."""
    step_size, steps = cast(Any, (settings.step_size, settings.steps))  # checked, and made ranges
    if step_size is not None:
        return Pace.covering(length, np.inf, step_size, steps)
    limit = longest_step(partial(KernelMove, energy, root), positions, _FIDELITY, rng)
    return Pace.covering(length, limit, None, steps)._replace(cautious=_CAUTIOUS)
