"""The first round of the default sampler: from the guesses to a first surrogate."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.calls import CLIMB, Calls
from ..core.records import Report
from .borrow import borrow
from .climb import Peak, first_warp
from .guide import Guide
from .modes import MOST_MODES, Ascent
from .noise import measure_noise
from .rehearsal import rehearse
from .rounds import Asking, Batch, Context
from .start import find_starts
from .state import State
from .surrogate import Data, Surrogate
from .walkers import Gait
from .warp import Warp

_CLIMBING_SHARE = 0.4  # of the budget
_MISLEADING = "The warm start was too far from this posterior to help, so the run began afresh."
_UNSEARCHED = (
    "The budget ended the search for modes early, so some may be missing. "
    "Raise max_evals, or narrow the bounds."
)
_TOO_MANY = (
    f"There are more than {MOST_MODES} modes, and only the heaviest were sampled. Break the "
    "model's symmetries (by ordering its components, say), or narrow the bounds."
)


def set_out(context: Context, earlier: tuple[Calls, Report] | None) -> Asking[State]:
    problem, calls = context.problem, context.calls
    starts = yield from find_starts(context)
    rehearse(problem.space, calls.rows["seconds"][starts].mean())
    noise = yield from measure_noise(context, calls.points[starts[0]], repeats=10)
    if earlier and not problem.multimodal:
        if loan := (yield from borrow(context, *earlier, float(calls.values(starts[0])), noise)):
            return (yield from _first_state(context, *loan, noise))
    elif earlier and earlier[1].draws.size:  # the earlier chains point out the modes
        ends = yield Batch(earlier[0].points[earlier[1].draws[:, -1]], CLIMB)
        starts = np.r_[starts, ends[np.isfinite(calls.values(ends))]]

    warp = yield from first_warp(context, starts, noise)
    ascent = Ascent(context, warp, noise, _CLIMBING_SHARE * context.calls_left)
    yield from ascent.from_guesses(starts)
    faults: tuple[str, ...] = ()
    if problem.multimodal and not (yield from ascent.search()):
        faults += (_UNSEARCHED,)
    peaks = ascent.worthy
    if len(peaks) > MOST_MODES:
        peaks, faults = peaks[:MOST_MODES], (_TOO_MANY,)
    state = yield from begin_at(context, warp, peaks, starts, noise)
    notes = (_MISLEADING,) if earlier and not problem.multimodal else ()
    return replace(state, faults=faults, notes=notes)


def begin_at(
    context: Context, warp: Warp, peaks: list[Peak], starts: np.ndarray, noise: float
) -> Asking[State]:
    """Warm-up from a Gaussian at each peak. The calls `starts` stand in if the peaks now fail."""
    surrogate = Surrogate.at_peaks(context.problem.space, warp, peaks, context.rng)
    centres, calls = warp.bounded(np.array([peak.centre for peak in peaks])), context.calls
    heads = np.flatnonzero((calls.points[:, None] == centres).all(-1).any(-1))
    if noise or len(heads) != len(peaks):  # a climb's noisy value is too high
        heads = yield Batch(centres, CLIMB)
    heads = heads[np.isfinite(calls.values(heads))]
    state = yield from _first_state(
        context, surrogate, heads if len(heads) else starts, None, noise
    )
    # A parameter that changes nothing has, in effect, spread without end already.
    return replace(state, first_spread=np.where(peaks[0].endless, 0, state.first_spread))


def _first_state(
    context: Context, surrogate: Surrogate, heads: np.ndarray, borrowed: Data | None, noise: float
) -> Asking[State]:
    calls, chains = context.calls, context.problem.chains
    heads = np.resize(heads, chains)
    x = calls.points[heads]
    if noise:  # it is often far smaller in the posterior than at a guess
        noise = yield from measure_noise(context, x[0], repeats=40)
    lowest = min(0.0, surrogate.true_energies(x, calls.values(heads)).min())
    guide = Guide.tuned(surrogate, surrogate.warp.free(x), lowest, Gait(), 800, context.rng)
    return State(
        Report.empty(chains), guide, heads, noise, surrogate.spread,
        first_proposal=len(calls), fitted_at=len(calls), borrowed=borrowed,
    )  # fmt: skip
