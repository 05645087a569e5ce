"""Sampling with the user's own energy, frozen, as the surrogate."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..core.energy import Energy
from ..core.problem import DEFAULT_ESS, Problem
from ..core.records import Report
from .given_check import blind_spot, edge_calls
from .given_move import FOLLOW, IGNORE, GivenMove, kind_of
from .rounds import Asking, Context
from .walk import Trace, walk
from .walk_edges import check_freely, outermost, probe_edges
from .walk_frame import Frame, in_free_coordinates
from .walk_history import History, describe
from .walk_pace import LONGEST, Pace, better_length, longest_step, progress
from .walk_start import start_chains

_FIRST_ROUND, _LEAST_ROUNDS = 128, 2  # of warm-up
_FIDELITY, _CAUTIOUS = 0.85, 0.4
_TRIAL_SHARES = (0.5, 0.25, 0.25)
_LEAST_SHARE = 0.05
_FEWEST_CROSSINGS = 200


@dataclass(frozen=True, eq=False)
class Chains:
    history: History
    frame: Frame
    noise: float
    stride: float
    travel: np.ndarray  # squared, by the kept random-walk moves, along each whitened axis
    length: float = 2.0
    pace: Pace | None = None  # chosen when a round first needs it
    shares: tuple[float, ...] = _TRIAL_SHARES
    blind_spot: int | None = None  # a call that shows the energy to be too narrow


@dataclass(frozen=True, eq=False)
class GivenState:
    report: Report
    chains: Chains | None = None


class GivenEnergy:
    def __init__(self, energy: Energy) -> None:
        self._energy = energy

    def begin(self, problem: Problem) -> GivenState:
        return GivenState(Report.empty(problem.chains))

    def energy(self, state: GivenState, problem: Problem) -> Energy | None:
        return self._energy

    def round(self, state: GivenState, context: Context) -> Asking[GivenState]:
        space, chains = context.problem.space, state.chains
        if chains is None:
            # The shape comes from the true density: the energy's own would hide its faults.
            start = yield from start_chains(context)
            if start.faults:
                return GivenState(replace(state.report, faults=start.faults, hopeless=True))
            history, stride = History(start.ids[:, None]), 1.5 / math.sqrt(space.dim)
            chains = Chains(history, start.frame, start.noise, stride, np.zeros(space.dim))
            return replace(state, chains=chains)

        history, frame, pace = chains.history, chains.frame, chains.pace
        energy, starts = in_free_coordinates(self._energy, frame.warp, space), history.ids[:, -1]
        move_at = partial(GivenMove, energy, frame.root)
        if pace is None:
            # The step must suit the stiffest places, which tend to be the farthest out.
            edges = outermost(context, frame, history.typical, len(starts))
            far = frame.warp.free(context.calls.points[edges])
            step = longest_step(move_at, far, _FIDELITY, context.rng)
            pace = Pace.covering(chains.length, step)._replace(cautious=_CAUTIOUS)
        shares = _TRIAL_SHARES if history.warming_up else chains.shares
        probes = 0 if history.warming_up or chains.blind_spot is not None else edge_calls(space.dim)
        steps = history.next_steps(context, _FIRST_ROUND, reserve=probes)
        move = move_at(pace, shares, chains.stride)
        trace = yield from walk(context, frame.warp, move, starts, steps)
        chains = replace(chains, history=history.extended(trace.draws), pace=pace)

        if history.warming_up:
            chains = _tuned(chains, trace, context)
        elif chains.blind_spot is not None:
            walked = (trace.draws == trace.proposals) & (kind_of(trace.power) == IGNORE)
            travel = np.sum((trace.jump[walked] @ frame.inverse.T) ** 2, axis=0)
            chains = replace(chains, travel=chains.travel + travel)
        else:
            draws, probes = chains.history.kept, min(probes, context.calls_left - trace.draws.size)
            edges = yield from probe_edges(context, frame, draws, probes)
            tried = np.r_[trace.proposals.ravel(), starts, edges]
            spot = blind_spot(context, frame, energy, draws, tried, chains.noise)
            chains = replace(
                chains, history=check_freely(context, chains.history, frame, move_at(pace))
            )
            if spot is not None:  # the draws so far may have been confined, so none is kept
                chains = replace(
                    chains, history=History(chains.history.ids, passes_owed=0), blind_spot=spot
                )
        return GivenState(_report(chains, context), chains)


def _tuned(chains: Chains, trace: Trace, context: Context) -> Chains:
    kinds, frame = kind_of(trace.power), chains.frame
    gains = progress(trace, frame)
    best = np.argmax(
        [gains[kinds == kind].sum() / max(1, np.sum(kinds == kind)) for kind in range(3)]
    )
    shares = np.full(3, _LEAST_SHARE)
    if chains.blind_spot is not None:
        shares[IGNORE] = 0.6
    shares[best] += 1 - shares.sum()
    refitted = frame.refitted(context.calls.points[chains.history.typical], context.problem.space)
    return replace(
        chains,
        history=chains.history.settled(context, refitted, _LEAST_ROUNDS),
        frame=refitted,
        stride=min(better_length(chains.stride, trace, frame, kinds == IGNORE), LONGEST),
        length=min(better_length(chains.length, trace, frame, kinds == FOLLOW, thrift=0), LONGEST),
        pace=None,
        shares=tuple(shares.tolist()),
    )


def _report(chains: Chains, context: Context) -> Report:
    """Once the energy has a blind spot, trust only the moves that ignore it to find everything."""
    history, calls = chains.history, context.calls
    if chains.blind_spot is None:
        return history.report(calls)
    wanted = context.ess_wanted if math.isfinite(context.ess_wanted) else DEFAULT_ESS
    needed, crossings = max(_FEWEST_CROSSINGS, wanted / 2), 0.0
    if history.kept.size:
        z = chains.frame.whiten(calls.points[history.kept.ravel()], context.problem.space)
        crossings = np.min(chains.travel / np.maximum(4 * z.var(0), 1e-300))
    point = describe(calls.points[chains.blind_spot])
    sign = f"The surrogate may confine the chains: the true density is far above it at {point}."
    if crossings >= needed:
        return history.report(calls, notes=(f"{sign} A random walk made up for it.",))
    doubt = (
        f"{sign} Moves that ignore it have crossed the posterior {crossings:,.0f} times, short of "
        f"{needed:,.0f}. Give a better energy, or leave surrogate out."
    )
    return history.report(calls, doubts=(doubt,))
