"""Following ridges to their ends, by the profile of the density along one parameter.

This is predictor-corrector continuation. Polynomials through the last slices predict where the
ridge goes, a few single points find the longest stride at which they still hit it, and Newton's
method across the ridge finds the next slice.

It serves twice. On the surrogate, it takes the walkers to ends that they would diffuse to too
slowly. On the true model, it follows a ridge that keeps outrunning the surrogate.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core.settings import SETTINGS
from ..core.straightening import MOST_COORDINATES
from ..core.transform import Transform
from .extrapolation import Track
from .newton import Search

MOST_STEPS = 80  # of Newton's method, along one ridge
DRAWS = 24  # from each slice
_CORRECTIONS, _PROBES = 4, 3
_STRIDES = np.array([0.3, 0.6, 1, 1.7, 3])  # times the last
_DIFFERENCE, _FINE, _TRUSTED, _LOST = 0.2, 1.0, 4.0, 30.0  # standard deviations across a ridge


def can_follow(dim: int) -> bool:
    """Each slice costs a Hessian."""
    return 1 < dim <= MOST_COORDINATES


def slice_cost(dim: int) -> int:
    return dim * (dim + 1) // 2


class Ridge(NamedTuple):
    draws: np.ndarray  # rough ones, from where it goes on for longer than an ordinary tail does
    end: np.ndarray  # the top of the slice in which the mass has just died away, then its axes
    crest: np.ndarray  # the tops of the slices before it


class _Slice(NamedTuple):
    top: np.ndarray
    root: np.ndarray  # (d, d - 1): its axes
    value: float
    growth: float  # the log of its volume, over that of the axes that it was measured along
    distance: float  # of the top from where it was measured, in standard deviations

    @property
    def doubt(self) -> float:
        """Nats. After a long step its mass is uncertain."""
        return self.distance**2 / 4 if self.distance <= _TRUSTED else np.inf

    def draws(self, rng: np.random.Generator) -> np.ndarray:
        return self.top + rng.normal(size=(DRAWS, self.root.shape[1])) @ self.root.T


def follow(
    frame: Transform,
    u: np.ndarray,
    energies: np.ndarray,
    j: int,
    sign: int,
    steps: int,
    rng: np.random.Generator,
) -> Search[Ridge]:
    """Outwards from the points `u` of `frame`, until the mass in a slice has died away.

    If the ridge is lost, meets a wall or outlasts the `steps`, its `end` is NaN.
    """
    dim, draws, end = u.shape[1], [u[:0]], np.full((u.shape[1],) * 2, np.nan)
    outer = np.argsort(-sign * u[:, j])[: max(len(u) // 5, 4 * dim)]
    if len(outer) >= 4 * dim:  # less a long tail, whose bend would pass for width
        far = np.abs(u[outer, j] - u[outer[-1], j]) > 2 * np.ptp(np.quantile(u[:, j], [0.25, 0.75]))
        outer = outer[min(far.sum(), len(outer) - 4 * dim) :]
    # LAPACK's SVD never returns from some matrices with NaN, as a constant column would give.
    if len(np.unique(u[outer, j])) < 2 * dim or not (np.ptp(u[outer], axis=0) > 0).all():
        return Ridge(u[:0], end, u[:0])
    track, middle, spread = Track(u[outer], j), np.median(u[:, j]), u[:, j].std()
    guess, root, stride = u[outer[energies[outer].argmin()]], track.root, sign * spread / 2
    heights: list[float] = []
    fallen, most, slope, decline = 0.0, -np.inf, 0.0, 0.0
    while steps > 0 and not track.stalled:
        found = _Slice(guess, root, 0, 0, 0)
        for _ in range(min(_CORRECTIONS, steps)):
            found, steps = (yield from _newton_step(found.top, found.root)), steps - 1
            if not _FINE < found.distance < _LOST:
                break
        if np.isfinite(found.doubt):
            # A tail holds about its density times its distance, which in a long one falls slowly.
            reach = np.log(np.hypot(found.top[j] - middle, spread))
            mass = found.value + track.log_volume(found.root) + reach
            # Or less, if a bound is near. There it has a kink, which is hard to follow.
            room = frame.room(track.tops[-1], found.top, found.root) if heights else np.inf
            cramped = np.clip(reach - np.log(2 * room * abs(stride)), 0, SETTINGS.cramped_end)
            if most - mass - found.doubt + cramped > SETTINGS.ridge_depth:
                end = np.vstack([found.top, found.root.T])
                draws += [found.draws(rng)] * (len(heights) > 2)
                break
            if heights:
                slope = min(found.value - heights[-1], 0) / stride
                decline = (most - mass - fallen) / abs(stride)
            most = max(most, mass - found.doubt)
            fallen = most - mass
            track.add(found.top, found.root)
            heights.append(found.value)
            if len(heights) > 2:
                draws.append(found.draws(rng))
        elif heights:
            stride /= 4
        else:
            break
        # No further out than need be, where all is harder.
        left = max(1.2 * SETTINGS.ridge_depth - fallen, 0.7)
        stride /= max(decline * abs(stride) * _STRIDES[-1] / left, 1)
        if not (hit := (yield from _predict(track, stride, heights[-1], slope))):
            break
        (guess, stride), root = hit, track.root
    return Ridge(np.vstack(draws), end, np.reshape(track.tops, (-1, dim)))


def weigh_slice(end: np.ndarray) -> Search[float]:
    """The log of the mass across a ridge at an `end`, in the units of its axes.

    NaN at a wall, or if the ridge is not there.
    """
    found = yield from _newton_step(end[0], end[1:].T)
    return found.value + found.growth + found.doubt if np.isfinite(found.doubt) else np.nan


def _predict(
    track: Track, stride: float, height: float, slope: float
) -> Search[tuple[np.ndarray, float] | None]:
    """The furthest prediction that hits the ridge, and its stride."""
    for _ in range(_PROBES):
        if not abs(stride) > track.least_stride:
            break
        guesses = track.ahead(strides := stride * _STRIDES)
        if (
            hits := np.flatnonzero(
                (yield guesses) > height + slope * strides - SETTINGS.missed_crest
            )
        ).size:
            return guesses[hits[-1]], strides[hits[-1]]
        stride = strides[0] / _STRIDES[-1] / 2
    return None


def _newton_step(guess: np.ndarray, root: np.ndarray) -> Search[_Slice]:
    """Along the columns of `root`."""
    size, steps = root.shape[1], _DIFFERENCE * root.T
    i, k = np.triu_indices(size, 1)
    values = yield guess + np.vstack([np.zeros(len(guess)), steps, -steps, steps[i] + steps[k]])
    if not np.isfinite(values).all():  # a wall ends a ridge
        return _Slice(guess, root, -np.inf, 0, np.inf)
    ahead, behind, both = np.split(values[1:] - values[0], [size, 2 * size])
    hessian = np.diag(-(ahead + behind))
    hessian[i, k] = hessian[k, i] = ahead[i] + ahead[k] - both
    curvatures, axes = np.linalg.eigh(hessian / _DIFFERENCE**2)
    shape = axes / np.sqrt(np.clip(np.abs(curvatures), 0.3, 1e4))
    step, root = (ahead - behind) @ shape / (2 * _DIFFERENCE), root @ shape
    # The mass gets the benefit of a flatness that the step cannot trust.
    growth = -np.log(np.clip(np.abs(curvatures), 0.05, 1e4)).sum() / 2
    length = float(np.linalg.norm(step))
    return _Slice(guess + root @ step, root, values[0] + length**2 / 2, growth, length)
