"""From a guess to the middle of a mode, with its scales: a quasi-Newton method in batches."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.calls import CLIMB
from .probe import Probe, Quest, T, cross_curvature, probe
from .rounds import Asking, Context
from .warp import Warp

_LINE = np.array([0.01, 0.05, 0.2, 0.5, 1.0, 1.6, 3.0, 8.0])
_FIRST_PASSES, _LATER_PASSES = 16, 3
_PATIENCE = 4
_REPEATS = 4
_MOST_ITERATIONS = 200


class Peak(NamedTuple):
    """A rough Gaussian in free coordinates, with covariance `root @ root.T`."""

    centre: np.ndarray
    root: np.ndarray
    value: float
    endless: np.ndarray  # the parameters along which nothing ever curves

    @property
    def log_mass(self) -> float:
        return self.value + np.linalg.slogdet(self.root)[1]


def climb(
    centre: np.ndarray,
    value: float,
    steps: np.ndarray,
    period: np.ndarray,
    noise: float,
    budget: float,
    known: Callable[[np.ndarray, float], bool] = lambda centre, value: False,
    leads_to_known: Callable[[np.ndarray, float], Quest[bool]] | None = None,
) -> Quest[Peak | None]:
    """Climb with about `budget` calls. Gives None at a `known` place, or one that leads there.

    The peak returned is the one with most mass along the way, not the highest: the highest point
    of a funnel is far down its neck.
    """
    dim = len(centre)
    if noise:  # one lucky value would pass for a sharp peak along every axis
        repeats = yield np.tile(centre, (_REPEATS, 1))
        value = float(np.median(np.r_[value, repeats[np.isfinite(repeats)]]))
    pairs = dim * (dim - 1) // 2
    best, endless = None, np.zeros(dim, dtype=bool)
    last: tuple[np.ndarray, Probe] | None = None
    since_hessian, since_better, stalled = 0, 0, False
    for iteration in range(_MOST_ITERATIONS):
        drop = _drop(value, noise)
        passes = _LATER_PASSES if iteration else _FIRST_PASSES
        found = yield from probe(centre, value, steps, drop, period / 8, passes, noise)
        endless = endless if iteration else found.endless
        # `shape` takes units of the probe's steps to units of standard deviations.
        shape = np.diag(np.clip(np.abs(found.curvature) / drop, 1 / 16, 1e4) ** -0.5) / drop**0.5
        peak = Peak(centre, found.steps @ shape, value, endless)
        since_hessian, since_better, budget = since_hessian + 1, since_better + 1, budget - 2 * dim
        # Hessians get as many calls as gradients do, and one confirms that the top is reached.
        due = stalled or since_hessian > dim / 4
        if measured := (due and 0 < pairs < budget and noise < 0.1):
            hessian = yield from cross_curvature(centre, value, found)
            shape = shape @ _inverse_root(shape @ hessian @ shape)
            since_hessian, budget = 0, budget - pairs
        elif last is not None:
            shape = _secant_update(shape, found, *last, noise)
        root = found.steps @ shape
        if best is None or peak.log_mass > best[0] - 0.5:
            since_better *= best is not None and peak.log_mass < best[0] + 0.5
            best = max(peak.log_mass, best[0] if best else -math.inf), peak._replace(root=root)
        if endless.any() or since_better >= _PATIENCE + dim // 8 or budget < 2 * dim:
            break

        slope = np.where(found.slope * found.blocked > 0, 0, found.slope)
        direction = root @ (slope @ shape)
        expected = 0.5 * np.sum((slope @ shape) ** 2)
        gain, small = 0.0, max(0.3, 2 * noise)
        if expected > small:
            length, gain = yield from _line_search(centre, value, direction)
            if noise and gain:  # the best of several noisy values is too high
                gain = (yield (centre + length * direction)[None])[0] - value
                length, gain = (length, gain) if np.isfinite(gain) else (0, 0)
            last = (length * direction, found)
            centre, value, budget = centre + last[0], value + gain, budget - len(_LINE)
        if known(centre, value) or (leads_to_known and (yield from leads_to_known(centre, value))):
            return None
        if gain <= small and (stalled or measured):
            break
        stalled, steps = gain <= small, root * math.sqrt(drop)
    assert best is not None
    return (yield from _trimmed(best[1], drop, period, noise))


def _drop(value: float, noise: float) -> float:
    """The second difference to probe for: half a standard deviation, or clear of the noise."""
    return max(0.25, 16 * noise, 1e-10 * abs(value))


def _trimmed(peak: Peak, drop: float, period: np.ndarray, noise: float) -> Quest[Peak]:
    """Shorten any axis along which the density, though flat at the peak, soon falls away."""
    steps = peak.root * math.sqrt(4 * drop)
    found = yield from probe(peak.centre, peak.value, steps, 4 * drop, period / 4, 4, noise)
    stretch = np.abs(found.steps).max(0) / np.abs(steps).max(0)
    fitting = stretch * np.sqrt(4 * drop / np.maximum(found.curvature, 4 * drop))
    return peak._replace(root=peak.root * np.where(fitting < 0.5, fitting, 1))


def first_warp(context: Context, ids: np.ndarray, noise: float) -> Asking[Warp]:
    """The warp to climb in, from the calls `ids`.

    A guess may lie much nearer to a bound than the posterior is wide. A bend as short as that gap
    would be a kink, so such parameters have their scale measured first.
    """
    space, calls = context.problem.space, context.calls
    warp, x = Warp.around(space, calls.points[ids]), calls.points[ids[0]]
    bounded = np.isfinite(warp.low) | np.isfinite(warp.high)
    close = np.flatnonzero(bounded & (warp.bend < (warp.high - warp.low) / 200))
    if not len(close):
        return warp
    value, steps = float(calls.values(ids[0])), np.diag(warp.bend)[:, close]
    quest = probe(x, value, steps, _drop(value, noise), space.period, _FIRST_PASSES, noise)
    (found,) = yield from pursue(context, Warp.identity(space.dim), [quest])
    return replace(warp, bend=np.maximum(warp.bend, found.steps @ ~found.endless))


def pursue(context: Context, warp: Warp, quests: Sequence[Quest[T]]) -> Asking[list[T]]:
    """Run quests side by side in free coordinates. A failed call counts as a wall."""
    results: dict[int, T] = {}
    wanted = {i: next(quest) for i, quest in enumerate(quests)}
    while wanted:
        x = warp.bounded(np.vstack(list(wanted.values())))
        values = (yield from context.values(x, CLIMB)) + warp.log_jacobian(x)
        values = np.where(np.isnan(values), -np.inf, values)
        ends = np.cumsum([len(points) for points in wanted.values()])
        for i, share in zip(list(wanted), np.split(values, ends[:-1]), strict=True):
            try:
                wanted[i] = quests[i].send(share)
            except StopIteration as end:
                results[i] = end.value
                del wanted[i]
    return [results[i] for i in range(len(quests))]


def _line_search(
    centre: np.ndarray, value: float, direction: np.ndarray
) -> Quest[tuple[float, float]]:
    """The best multiple of `direction`, and what it gains."""
    lengths, best = _LINE, (0.0, 0.0)
    for _ in range(3):
        gains = (yield centre + lengths[:, None] * direction) - value
        if gains.max() <= best[1]:
            if best[1]:
                break
            lengths = lengths * _LINE[0] / _LINE[-1] / 3
            continue
        best = lengths[gains.argmax()], gains.max()
        if gains.argmax() < len(lengths) - 1 or lengths[-1] < 1:
            break
        lengths = lengths[-1] * 2.0 ** np.arange(1, len(_LINE) + 1)
    return best


def _inverse_root(hessian: np.ndarray) -> np.ndarray:
    """For a Hessian with about a unit diagonal. Negative curvature counts by its size."""
    eigenvalues, axes = np.linalg.eigh(hessian)
    return axes / np.sqrt(np.maximum(np.abs(eigenvalues), 1e-4))


def _secant_update(
    shape: np.ndarray, found: Probe, move: np.ndarray, earlier: Probe, noise: float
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
