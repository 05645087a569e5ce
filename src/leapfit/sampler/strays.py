"""Signs of another mode: high density beyond a valley, or above the top of every climb."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.calls import CLIMB, Calls
from ..core.space import Space
from .coverage import Coverage
from .guide import Guide
from .modes import MOST_MODES, WORTHLESS, Ascent
from .outset import begin_at
from .rounds import Asking, Context
from .state import State

_ASTONISHING = 10.0  # nats above the surrogate
_FAR = 2.0  # standard deviations past a frame's typical set
_NEGLIGIBLE = 6.0  # nats of mass below what is known
_MOST_FRUITLESS = 3  # climbs: the tip of a curved ridge also lies beyond a valley
_STRUGGLING, _CLIMBING_SHARE = 0.3, 0.25  # a quality, and a share of the calls so far
_OUTDONE = (
    "The first climb ended in a minor mode, so the run began again at a far better one. "
    "There may be more: multimodal=True searches the bounds for them."
)


def follow_strays(state: State, context: Context, ids: np.ndarray, left: int) -> Asking[State]:
    """Climb from a sign of another mode, such as one of the scouts `ids`, and take it in."""
    guide, space = state.guide, context.problem.space
    surrogate = guide.surrogate
    tired = state.fruitless_climbs >= _MOST_FRUITLESS or len(surrogate.modes) >= MOST_MODES
    if tired or left < 200 + 4 * space.dim**2:
        return state
    ascent = Ascent(context, surrogate.warp, state.noise, left / 4)
    start = yield from _beyond_a_valley(state, ascent, ids)
    if start is None and (start := _above_the_summit(state, context.calls)) is None:
        return state

    yield from ascent.climb_from(np.array([start]))
    peak = ascent.peaks[0]
    # No density has more entropy than the Gaussian of its covariance, which bounds its mass.
    volume = np.logaddexp.reduce([frame.log_volume for frame in surrogate.frames])
    known_mass = _heights(state, context.calls, state.heads).mean() + space.dim / 2 + volume
    if peak.log_mass > known_mass + WORTHLESS:
        fresh = yield from begin_at(context, surrogate.warp, [peak], np.array([start]), state.noise)
        first_spread = np.minimum(state.first_spread, fresh.first_spread)
        told = context.problem.multimodal or _OUTDONE in state.notes
        notes = state.notes if told else (*state.notes, _OUTDONE)
        return replace(fresh, first_spread=first_spread, faults=state.faults, notes=notes)
    energy = np.array([surrogate.zero - peak.value])
    new = _astonishment(space, guide, peak.centre[None], energy)[0] > _ASTONISHING
    if not (new and peak.log_mass > known_mass - _NEGLIGIBLE):
        return replace(state, fruitless_climbs=state.fruitless_climbs + 1)
    guide = replace(guide, surrogate=surrogate.with_peak(space, peak, context.rng))
    coverage = state.coverage.plus(Coverage(strays=1))
    # The refit that must follow begins a new epoch.
    return replace(state, guide=guide, coverage=coverage, fitted_at=0, drifting=True)


def _beyond_a_valley(state: State, ascent: Ascent, ids: np.ndarray) -> Asking[int | None]:
    """The most astonishing of the calls `ids`, if a valley parts it from the chains."""
    surrogate, calls, space = state.guide.surrogate, ascent.context.calls, ascent.space
    u, heights = surrogate.warp.free(calls.points[ids]), _heights(state, calls, ids)
    surprise = _astonishment(space, state.guide, u, surrogate.zero - heights)
    i = int(surprise.argmax())
    if not surprise[i] > _ASTONISHING:
        return None
    known = surrogate.warp.free(calls.points[state.heads])
    near = np.argsort(
        np.linalg.norm(space.offset(known, u[i]) @ surrogate.frames[0].whiten.T, axis=1)
    )[:2]
    valleys = yield from ascent.parted(
        known[near], _heights(state, calls, state.heads[near]), u[i], heights[i]
    )
    return int(ids[i]) if valleys.all() else None


def _above_the_summit(state: State, calls: Calls) -> int | None:
    """The highest call, if a struggling warm-up has passed every climb.

    Chains that spill over from a local mode would need many rounds to creep up the next one.
    """
    climbed = np.flatnonzero(calls.rows["phase"] == CLIMB)
    if state.keeping or not len(climbed) or not state.qualities:
        return None
    # A funnel also has ever higher points, so climbs get only a small share of the calls.
    if state.qualities[-1] > _STRUGGLING or len(climbed) > _CLIMBING_SHARE * len(calls):
        return None
    heights = _heights(state, calls, np.arange(len(calls)))
    higher = heights.max() > heights[climbed].max() + 0.5 + 4 * state.noise
    return int(heights.argmax()) if higher else None


def _heights(state: State, calls: Calls, ids: np.ndarray) -> np.ndarray:
    """The log-density in free coordinates."""
    surrogate = state.guide.surrogate
    return surrogate.zero - surrogate.true_energies(calls.points[ids], calls.values(ids))


def _astonishment(space: Space, guide: Guide, u: np.ndarray, true: np.ndarray) -> np.ndarray:
    """How far the surrogate is too low, at points of high density far from every frame."""
    surrogate = guide.surrogate
    z = [space.offset(u, frame.centre) @ frame.whiten.T for frame in surrogate.frames]
    far = np.linalg.norm(z, axis=-1).min(0) > np.sqrt(space.dim) + _FAR
    return np.where(far & (true < guide.reach), surrogate.energies(u) - true, 0)
