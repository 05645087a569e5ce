"""Following ridges to their ends, by the profile of the density along one parameter.

This is predictor-corrector continuation. Polynomials through the last slices predict where the
ridge goes, a few single points find the longest stride at which they still hit it, and Newton's
method across the ridge finds the next slice.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import NamedTuple, TypeVar

import numpy as np

from ....geometry.transform import Transform
from .extrapolation import Track

T = TypeVar("T")
Search = Generator[np.ndarray, np.ndarray, T]  # it yields points, and is sent their log-densities

_RIDGE_DEPTH = 5.5  # nats by which the mass across a ridge must fall, for it to have ended
_MISSED_CREST = 2.0  # nats below the expected crest, from which a prediction has left the ridge
_CRAMPED = 3.0  # nats of mass that a near bound may take from a tail: the ridge may yet turn away
_CORRECTIONS, _PROBES = 4, 3
_STRIDES = np.array([0.3, 0.6, 1, 1.7, 3])  # times the last
_DIFFERENCE, _FINE, _TRUSTED, _LOST = 0.2, 1.0, 4.0, 30.0  # standard deviations across a ridge


def slice_cost(dim: int) -> int:
    return dim * (dim + 1) // 2


class _Slice(NamedTuple):
    top: np.ndarray
    root: np.ndarray  # (d, d - 1): its axes
    value: float
    distance: float  # of the top from where it was measured, in standard deviations

    @property
    def doubt(self) -> float:
        """Nats. After a long step its mass is uncertain."""
        return self.distance**2 / 4 if self.distance <= _TRUSTED else np.inf

    def draws(self, rng: np.random.Generator) -> np.ndarray:
        return self.top + rng.normal(size=(2 * len(self.top), self.root.shape[1])) @ self.root.T


def follow(
    frame: Transform,
    u: np.ndarray,
    energies: np.ndarray,
    j: int,
    sign: int,
    steps: int,
    rng: np.random.Generator,
) -> Search[tuple[np.ndarray, bool]]:
    """Outwards from the points `u` of `frame`, until the mass in a slice has died away.

    Gives the top of each slice with a few rough draws from it, and whether the mass died away. It
    also stops if the ridge is lost, meets a wall, or outlasts the `steps` of Newton's method.
    """
    dim, draws = u.shape[1], [u[:0]]
    outer = np.argsort(-sign * u[:, j])[: max(len(u) // 5, 4 * dim)]
    if len(outer) >= 4 * dim:  # less a long tail, whose bend would pass for width
        far = np.abs(u[outer, j] - u[outer[-1], j]) > 2 * np.ptp(np.quantile(u[:, j], [0.25, 0.75]))
        outer = outer[min(far.sum(), len(outer) - 4 * dim) :]
    # LAPACK's SVD never returns from some matrices with NaN, as a constant column would give.
    if len(np.unique(u[outer, j])) < 2 * dim or not (np.ptp(u[outer], axis=0) > 0).all():
        return u[:0], False
    track, middle, spread = Track(u[outer], j), np.median(u[:, j]), u[:, j].std()
    guess, root, stride = u[outer[energies[outer].argmin()]], track.root, sign * spread / 2
    heights: list[float] = []
    fallen, most, slope, decline = 0.0, -np.inf, 0.0, 0.0
    while steps > 0 and not track.stalled:
        found = _Slice(guess, root, 0, 0)
        for _ in range(min(_CORRECTIONS, steps)):
            found, steps = (yield from _newton_step(found.top, found.root)), steps - 1
            if not _FINE < found.distance < _LOST:
                break
        if np.isfinite(found.doubt):
            # A tail holds about its density times its distance, which in a long one falls slowly.
            reach = np.log(np.hypot(found.top[j] - middle, spread))
            mass = found.value + track.log_volume(found.root) + reach
            # Or less, if a bound is near. There it has a kink, which is hard to follow.
            room = _room(frame, track.tops[-1], found.top, found.root) if heights else np.inf
            cramped = np.clip(reach - np.log(2 * room * abs(stride)), 0, _CRAMPED)
            if most - mass - found.doubt + cramped > _RIDGE_DEPTH:
                draws += [found.draws(rng)] * (len(heights) > 2)
                return np.vstack([*draws, *track.tops]), True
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
        left = max(1.2 * _RIDGE_DEPTH - fallen, 0.7)
        stride /= max(decline * abs(stride) * _STRIDES[-1] / left, 1)
        if not (hit := (yield from _predict(track, stride, heights[-1], slope))):
            break
        (guess, stride), root = hit, track.root
    return np.vstack([*draws, *track.tops]), False


def _room(frame: Transform, earlier: np.ndarray, later: np.ndarray, root: np.ndarray) -> float:
    """How many more such moves take a slice with the axes `root` out of bounds.

    A bound does not count within its bend, where a ridge may near it for ever.
    """
    s = frame.scaled(frame.constrain(np.array([earlier, later])))
    gaps = np.where(s[1] > s[0], frame.high - s[1], s[1] - frame.low)
    moves = (gaps + np.linalg.norm(root, axis=1)) / np.abs(s[1] - s[0])
    return float(np.min(moves, where=gaps > 2 * frame.bend, initial=np.inf))


def _predict(
    track: Track, stride: float, height: float, slope: float
) -> Search[tuple[np.ndarray, float] | None]:
    """The furthest prediction that hits the ridge, and its stride."""
    for _ in range(_PROBES):
        if not abs(stride) > track.least_stride:
            break
        guesses = track.ahead(strides := stride * _STRIDES)
        if (
            hits := np.flatnonzero((yield guesses) > height + slope * strides - _MISSED_CREST)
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
        return _Slice(guess, root, -np.inf, np.inf)
    ahead, behind, both = np.split(values[1:] - values[0], [size, 2 * size])
    hessian = np.diag(-(ahead + behind))
    hessian[i, k] = hessian[k, i] = ahead[i] + ahead[k] - both
    curvatures, axes = np.linalg.eigh(hessian / _DIFFERENCE**2)
    shape = axes / np.sqrt(np.clip(np.abs(curvatures), 0.3, 1e4))
    step, root = (ahead - behind) @ shape / (2 * _DIFFERENCE), root @ shape
    length = float(np.linalg.norm(step))
    return _Slice(guess + root @ step, root, values[0] + length**2 / 2, length)
