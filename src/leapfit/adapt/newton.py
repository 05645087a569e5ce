"""From a point to the middle of a mode, with its scales: Newton's method, in batches.

Differences span about half a standard deviation, and so see past small jumps and noise. Everything
here is a `Search`: a generator that yields points and is sent their log-densities.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..core.geometry import Mode
from ..core.settings import SETTINGS

T = TypeVar("T")
Search = Generator[np.ndarray, np.ndarray, T]
Stop = Callable[[np.ndarray, float], Search[bool]]  # from a point and its value
Curb = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from a start and its aims, where to go

_LINE = np.array([0.05, 0.2, 0.5, 1.0, 1.6, 3.0, 8.0])
_DAMPINGS = np.array([0.03, 0.3, 3.0])  # in units of the curvature along a step
_FIRST_PASSES, _LATER_PASSES = 16, 2
_FLATTEST = 0.02  # in those units, at a saddle: there the Hessian says little of the way ahead
_PATIENCE, _REPEATS, _MOST_ITERATIONS = 4, 4, 200
_TOLERANCE = 25.0  # how far a measured second difference may be from the wanted one


class Differences(NamedTuple):
    """What was measured along the columns of `steps`."""

    steps: np.ndarray
    ahead: np.ndarray  # the change in value at +step
    behind: np.ndarray  # and at -step
    blocked: np.ndarray  # +1 or -1 where a wall is in that direction, else 0
    endless: np.ndarray  # no step was long enough to find any curvature
    short: bool  # the passes ran out while a step was still far too short
    pairs: np.ndarray  # the change at the sum of two steps, or NaN

    @property
    def slope(self) -> np.ndarray:
        return (self.ahead - self.behind) / 2

    @property
    def curvature(self) -> np.ndarray:
        return -(self.ahead + self.behind)


def maximise(
    centre: np.ndarray,
    value: float,
    steps: np.ndarray,
    period: np.ndarray,
    noise: float,
    budget: float,
    stop: Stop | None = None,
    alone: bool = False,
    curb: Curb = lambda _, points: points,
) -> Search[Mode | None]:
    """With about `budget` points. One that runs `alone`, not in a search, saves waves over calls.

    Gives None where `stop` says that the way is known.
    The mode returned is the one with most mass along the way, not the highest: the highest point
    of a funnel is far down its neck.
    """
    dim = len(centre)
    if noise:  # one lucky value would pass for a sharp peak along every axis
        repeats = yield np.tile(centre, (_REPEATS, 1))
        value = float(np.median(np.r_[value, repeats[np.isfinite(repeats)]]))
    pairs = dim * (dim - 1) // 2
    always = dim < (20 if math.isinf(budget) else 10 if alone else 6)  # a Hessian every time
    best, most_mass, endless = None, -math.inf, np.zeros(dim, dtype=bool)
    last: tuple[np.ndarray, Differences] | None = None
    since_hessian, since_better, stalled = 0, 0, False
    for iteration in range(_MOST_ITERATIONS):
        drop = _drop(value, noise)
        since_hessian, since_better, budget = since_hessian + 1, since_better + 1, budget - 2 * dim
        # Hessians get about as many points as gradients do, and one confirms the top.
        measured = (
            (stalled or always or since_hessian > dim / 4) and 0 < pairs < budget and noise < 0.1
        )
        passes = _LATER_PASSES if iteration else _FIRST_PASSES
        pairs_from = (0 if iteration else 1) if measured else passes
        found = yield from _differences(
            centre, value, steps, drop, period / 8, passes, noise, pairs_from
        )
        endless = endless if iteration else found.endless
        # `shape` takes units of the steps to units of standard deviations.
        shape = np.diag(np.clip(np.abs(found.curvature) / drop, 1 / 16, 1e4) ** -0.5) / drop**0.5
        mass = Mode(centre, found.steps @ shape, value, endless).log_mass
        curvatures = np.ones(dim)
        if measured:
            hessian = yield from _hessian(centre, value, found)
            curvatures, axes = np.linalg.eigh(shape @ hessian @ shape)
            flattest = _FLATTEST if curvatures.min() < 0 else 1e-4
            curvatures = np.clip(np.abs(curvatures), flattest, 1e8)  # a negative one, by its size
            shape = shape @ axes / np.sqrt(curvatures)
            since_hessian, budget = 0, budget - pairs
        elif last is not None:
            shape = _secant_update(shape, found, *last, noise)
        root = found.steps @ shape
        if always and measured:  # or else masses are compared by the steps alone
            mass = Mode(centre, root, value, endless).log_mass
        if best is None or mass > most_mass - 0.5:
            since_better *= mass < most_mass + 0.5
            best, most_mass = Mode(centre, root, value, endless), max(mass, most_mass)
            spanned = found.steps
        if endless.any() or since_better >= _PATIENCE + dim // 8 or budget < 2 * dim:
            break

        slope = np.where(found.slope * found.blocked > 0, 0, found.slope)
        direction = root @ (slope @ shape)
        # Warm-up goes along a ridge faster than this does. But a search must tell modes apart.
        gain, small = 0.0, max(SETTINGS.small_gain * (4 if alone else 1), 2 * noise)
        if (promised := 0.5 * np.sum((slope @ shape) ** 2)) > small:
            # Levenberg's steps keep the climb out of a valley's side, which a shorter one loses.
            shares = curvatures / (curvatures + _DAMPINGS[: 3 * measured, None])
            damped = (shares * (slope @ shape)) @ root.T
            move, gain = yield from _line_search(centre, value, direction, damped, curb)
            if noise and gain:  # the best of several noisy values is too high
                gain = (yield (centre + move)[None])[0] - value
                move, gain = (move, gain) if np.isfinite(gain) else (0 * move, 0)
            last = (move, found)
            centre, value, budget = centre + last[0], value + gain, budget - len(_LINE)
        elif measured and best.centre is centre:
            # A step that is short, and not towards a wall, needs no call to confirm it.
            known = not found.blocked.any() and _within_reach(direction, found.steps, drop)
            if known:
                best = best._replace(centre=centre + direction, value=value + promised)
        if stop and (yield from stop(centre, value)):
            return None
        misled = gain <= small < min(np.sum(slope**2) ** 0.5, promised)
        if gain <= small and not found.short and (stalled or (measured and not misled)):
            break
        stalled, steps = gain <= small, root * math.sqrt(drop)
        if misled and measured:  # by steps that mix a steep parameter with a bent valley
            steps = np.diag(1 / np.linalg.norm(np.linalg.inv(steps), axis=0))
    assert best is not None
    if alone and _within_reach(best.root, spanned, drop):
        return best
    return (yield from _trimmed(best, drop, period, noise))


def solve(searches: Sequence[Search[T]], function: Callable[[np.ndarray], np.ndarray]) -> list[T]:
    """Run searches side by side, on a function of rows that costs no call."""
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(searches)))
    while True:
        wanted = {}
        for i, values in answers.items():
            try:
                wanted[i] = searches[i].send(values)
            except StopIteration as end:
                results[i] = end.value
        if not wanted:
            return [results[i] for i in range(len(searches))]
        ends = np.cumsum([len(points) for points in wanted.values()])
        values = np.split(function(np.vstack(list(wanted.values()))), ends[:-1])
        answers = dict(zip(wanted, values, strict=True))


def first_steps(
    x: np.ndarray, value: float, steps: np.ndarray, period: np.ndarray, noise: float
) -> Search[np.ndarray]:
    """For columns of `steps` along single parameters: the length at which the density curves."""
    found = yield from _differences(
        x, value, steps, _drop(value, noise), period, _FIRST_PASSES, noise
    )
    return found.steps @ ~found.endless


def _drop(value: float, noise: float) -> float:
    """The second difference to look for: half a standard deviation, or clear of the noise."""
    return max(0.25, 16 * noise, 1e-10 * abs(value))


def _within_reach(moves: np.ndarray, steps: np.ndarray, drop: float) -> bool:
    """Of the calls that measured a Hessian. One that is nearly singular points far past them."""
    return bool(np.linalg.norm(np.linalg.solve(steps, moves), 2) * math.sqrt(drop) < 3)


def _trimmed(mode: Mode, drop: float, period: np.ndarray, noise: float) -> Search[Mode]:
    """Shorten any axis along which the density, though flat at the top, soon falls away."""
    steps = mode.root * math.sqrt(4 * drop)
    found = yield from _differences(
        mode.centre, mode.value, steps, 4 * drop, period / 4, 3, noise, cliff=SETTINGS.penalty
    )
    stretch = np.abs(found.steps).max(0) / np.abs(steps).max(0)
    fitting = stretch * np.sqrt(4 * drop / np.maximum(found.curvature, 4 * drop))
    return mode._replace(root=mode.root * np.where(fitting < 0.5, fitting, 1))


def _line_search(
    centre: np.ndarray, value: float, direction: np.ndarray, others: np.ndarray, curb: Curb
) -> Search[tuple[np.ndarray, float]]:
    """The best move along `direction` or among the `others`, and what it gains."""
    lengths, best = _LINE, (0 * direction, 0.0)
    for _ in range(3):
        points = curb(centre, centre + np.vstack([others, lengths[:, None] * direction]))
        others = others[:0]
        gains = (yield points) - value
        if gains.max() <= best[1]:
            if best[1]:
                break
            lengths = lengths * _LINE[0] / _LINE[-1] / 3
            continue
        best = points[gains.argmax()] - centre, gains.max()
        if gains.argmax() < len(gains) - 1 or lengths[-1] < 1:
            break
        lengths = lengths[-1] * 2.0 ** np.arange(1, len(_LINE) + 1)
    return best


def _differences(
    centre: np.ndarray,
    value: float,
    steps: np.ndarray,
    drop: float,
    longest: np.ndarray,
    passes: int,
    noise: float,
    pairs_from: float = math.inf,
    cliff: float = math.inf,
) -> Search[Differences]:
    """Stretch each column of `steps` until its second difference is about `drop`.

    From pass `pairs_from` on, a Hessian's points are added, in the hope that the steps will do.
    A fall by more than `cliff` is a wall.
    """
    dim = steps.shape[1]
    limit = 1 / np.max(np.abs(steps) / longest[:, None], axis=0)
    stretch, measured = np.minimum(1.0, limit), np.ones(dim)
    too_short, too_long = np.zeros(dim), np.full(dim, np.inf)
    ahead, behind, blocked = np.zeros((3, dim))
    todo, pairs = np.arange(dim), np.full((dim, dim), np.nan)
    for done in range(passes):
        measured[todo] = stretch[todo]
        moves = (steps[:, todo] * stretch[todo]).T
        pairs[todo], pairs[:, todo], with_pairs = np.nan, np.nan, pairs_from <= done < 2
        i, j = np.nonzero(np.triu(np.isnan(pairs), 1) & with_pairs)
        sums = (steps[:, i] * measured[i] + steps[:, j] * measured[j]).T
        changes = (yield centre + np.vstack([moves, -moves, sums])) - value
        changes[changes < -cliff] = -np.inf
        forth, back, both = np.split(changes, [len(todo), 2 * len(todo)])
        pairs[i, j] = both
        ahead[todo], behind[todo], blocked[todo] = yield from _past_walls(
            centre, value, moves, forth, back
        )
        # With its back to a wall, a density can fall off with no curvature at all.
        size = np.maximum(np.abs(ahead + behind), blocked * (ahead - behind) / 2)
        size = np.where(np.isfinite(ahead + behind), size, np.inf)
        # Noise passes for curvature unless the step is long enough to rise well above it.
        tolerance = _TOLERANCE ** (2 if with_pairs and not pairs_from else 1)  # or pairs are wasted
        short = (size < max(drop / tolerance, 7 * noise)) & (measured < limit)
        long = size > drop * tolerance
        too_short, too_long = (
            np.where(short, measured, too_short),
            np.where(long, measured, too_long),
        )
        todo = np.flatnonzero((short | long) & (too_long > 2 * too_short))
        if not len(todo):
            break
        boldest = 10.0 ** min(done + 2, 8)
        stretch = measured * np.clip(np.sqrt(drop / size), 1 / boldest, boldest)
        stretch = np.where(np.isfinite(size), stretch, measured * 10 / boldest)
        inside = (stretch > 1.3 * too_short) & (stretch < too_long / 1.3)
        bracketed = (too_short > 0) & np.isfinite(too_long)
        stretch = np.where(bracketed & ~inside, np.sqrt(too_short * too_long), stretch)
        stretch = np.minimum(stretch, limit)
    lost = ~np.isfinite(ahead + behind)
    ahead[lost] = behind[lost] = -drop / 2
    measured[lost] = np.where(too_short > 0, too_short, measured / 10)[lost]
    redo = lost | (blocked > 0)
    pairs[redo], pairs[:, redo] = np.nan, np.nan
    endless, unfinished = short & np.isinf(too_long), bool(short[todo].any())
    return Differences(steps * measured, ahead, behind, blocked, endless, unfinished, pairs)


def _past_walls(
    centre: np.ndarray, value: float, moves: np.ndarray, ahead: np.ndarray, behind: np.ndarray
) -> Search[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Take a second step away from a wall, and continue that parabola through it."""
    blocked = np.isfinite(behind) * 1.0 - np.isfinite(ahead)
    if (walled := np.flatnonzero(blocked)).size:
        side = blocked[walled]
        near = np.where(side > 0, behind[walled], ahead[walled])
        far = (yield centre - 2 * side[:, None] * moves[walled]) - value
        ahead[walled] = np.where(side > 0, far - 3 * near, near)
        behind[walled] = np.where(side > 0, near, far - 3 * near)
    return ahead, behind, blocked


def _hessian(centre: np.ndarray, value: float, found: Differences) -> Search[np.ndarray]:
    """Of minus the log-density, in units of the steps: one point for each pair."""
    side = np.where(found.blocked > 0, -1.0, 1.0)
    steps, single = (found.steps * side).T, np.where(side > 0, found.ahead, found.behind)
    i, j = np.triu_indices(len(centre), 1)
    both = found.pairs[i, j]
    if (lacking := np.isnan(both)).any():
        both[lacking] = (yield centre + steps[i[lacking]] + steps[j[lacking]]) - value
    cross = (single[i] + single[j] - both) * side[i] * side[j]
    hessian = np.diag(found.curvature)
    hessian[i, j] = hessian[j, i] = np.where(np.isfinite(cross), cross, 0)
    return hessian


def _secant_update(
    shape: np.ndarray, found: Differences, move: np.ndarray, earlier: Differences, noise: float
) -> np.ndarray:
    """BFGS, applied to a square root of the inverse Hessian."""
    root = found.steps @ shape
    old_gradient = np.linalg.solve(earlier.steps.T, earlier.slope)
    s = np.linalg.solve(root, move)
    y = (old_gradient @ found.steps - found.slope) @ shape
    # After short steps or a short move `y` is mostly noise, and would flatten the shape to a plane.
    if noise and noise * np.abs(np.linalg.solve(earlier.steps, root)).max() > 1:
        return shape
    if not s @ y > max(1e-4 * max(s @ s, y @ y), 4 * noise):
        return shape
    return shape + np.outer(shape @ s, s / math.sqrt((s @ s) * (s @ y)) - y / (s @ y))
