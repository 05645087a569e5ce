"""From the guesses to chains spread over the posterior, with a first idea of its shape."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core.calls import EXPLORE
from .climb import Peak, climb, first_warp, pursue
from .noise import measure_noise
from .rounds import Asking, Context
from .start import find_starts, rough_scale
from .walk_frame import Frame
from .warp import Warp

_MOST_OTHER_CLIMBS = 7
_CLIMBING_SHARE = 0.2  # of the budget
_NEGLIGIBLE_MASS = 5.0  # nats below the best peak
_REPEATS = 8  # to measure noise
_RADII = (1.0, 0.6, 0.3, 0.1, 0.01, 1e-4)


class Start(NamedTuple):
    frame: Frame
    ids: np.ndarray  # one for each chain
    noise: float  # the standard deviation of the function's value
    faults: tuple[str, ...] = ()


def start_chains(context: Context) -> Asking[Start]:
    space, calls = context.problem.space, context.calls
    ids = yield from find_starts(context)
    noise = yield from measure_noise(context, calls.points[ids[0]], _REPEATS)
    warp = yield from first_warp(context, ids, noise)
    peaks = yield from _find_peaks(context, warp, ids, noise)
    frame = Frame(warp, peaks[0].centre, peaks[0].root)
    starts = np.resize(ids[0], context.problem.chains)
    if peaks[0].endless.any():
        names = ", ".join(np.array(space.names)[peaks[0].endless])
        fault = (
            f"The density never falls off along {names}, so it has no finite integral. "
            "Add bounds or a prior."
        )
        return Start(frame, starts, 0.0, (fault,))
    if noise:
        noise = yield from measure_noise(context, warp.bounded(frame.centre), _REPEATS)
    # Chains go to every peak that matters, so that R-hat shows if they cannot cross between.
    homes = [peaks[chain % len(peaks)] for chain in range(len(starts))]
    lowest = np.array([home.value for home in homes]) - (space.dim + 5 + 3 * noise)
    homeless = np.arange(len(starts))
    for radius in _RADII:
        normals = radius * context.rng.normal(size=(len(starts), space.dim))
        x = warp.bounded(np.array([homes[i].centre + homes[i].root @ normals[i] for i in homeless]))
        first = len(calls)
        values = (yield from context.values(x, EXPLORE)) + warp.log_jacobian(x)
        good = values > lowest[homeless]
        starts[homeless[good]] = first + np.flatnonzero(good)
        if not len(homeless := homeless[~good]):
            break
    return Start(frame, starts, noise)


def _find_peaks(context: Context, warp: Warp, ids: np.ndarray, noise: float) -> Asking[list[Peak]]:
    """Climb from the best guess, then from those farthest from its peak. The heaviest is first."""
    space, x = context.problem.space, context.calls.points[ids]
    u, values = warp.free(x), context.calls.values(ids) + warp.log_jacobian(x)
    steps = [np.diag(scale / 100) for scale in rough_scale(space, x)]
    budget = _CLIMBING_SHARE * context.calls_left
    quest = climb(u[0], values[0], steps[0], space.period, noise, budget)
    (first,) = yield from pursue(context, warp, [quest])
    assert first is not None
    inverse = Frame(warp, first.centre, first.root).inverse

    def distance(points: np.ndarray, origin: np.ndarray) -> np.ndarray:
        return np.sum((space.offset(points, origin) @ inverse.T) ** 2, axis=-1)

    def known(centre: np.ndarray, value: float) -> bool:
        return bool(distance(centre, first.centre) < near)

    near = 2 * space.dim + 4
    others: list[np.intp] = []
    gaps = np.minimum(distance(u, first.centre), distance(u, u[0]))
    while len(others) < _MOST_OTHER_CLIMBS and gaps.max() > near:
        others.append(gaps.argmax())
        gaps = np.minimum(gaps, distance(u, u[others[-1]]))
    quests = [
        climb(u[i], values[i], steps[i], space.period, noise, budget / len(others), known)
        for i in others
    ]
    peaks = [first, *filter(None, (yield from pursue(context, warp, quests)))]
    peaks.sort(key=lambda peak: -peak.log_mass)
    return peaks[:1] + [p for p in peaks[1:] if p.log_mass > peaks[0].log_mass - _NEGLIGIBLE_MASS]
