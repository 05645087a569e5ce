"""Following ridges to their ends, by the profile of the density along one parameter.

This is predictor-corrector continuation. A polynomial through the last slices predicts where the
ridge meets the next, and one batch of differences there gives a Newton step back onto it. The
stride grows for as long as those steps are short, so a thread of any length takes few batches.

It serves twice. On the surrogate, it takes the walkers to ends that they would diffuse to too
slowly. On the true model, it follows a ridge that keeps outrunning the surrogate.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core.settings import SETTINGS
from ..core.straightening import MOST_COORDINATES
from .newton import Search

MOST_SLICES, _DRAWS = 60, 24
_FORMS = ((2, 3), (1, 2), (2, 6), (3, 5), (3, 9))  # degrees, and the knots that they are fitted to
_AIM, _TRUSTED, _LOST = 1.5, 4.0, 30.0  # lengths of the Newton step, in standard deviations


def can_follow(dim: int) -> bool:
    """Each slice costs a Hessian."""
    return 1 < dim <= MOST_COORDINATES


def slice_cost(dim: int) -> int:
    return dim * (dim + 1) // 2


class Ridge(NamedTuple):
    draws: np.ndarray  # rough ones, from where it goes on for longer than an ordinary tail does
    end: np.ndarray  # the top of the slice in which the mass has just died away, then its axes
    crest: np.ndarray  # the tops of the slices before it
    heights: np.ndarray  # and their values


def follow(
    u: np.ndarray,
    energies: np.ndarray,
    j: int,
    sign: int,
    slices: int,
    rng: np.random.Generator,
    polishes: int = 0,
) -> Search[Ridge]:
    """Outwards from the points `u`, until the mass in a slice has died away.

    If the ridge is lost, or meets a wall, its `end` is NaN. `polishes` are further Newton steps in
    each slice, for a function that costs nothing.
    """
    dim, draws, end = u.shape[1], [u[:0]], np.full((u.shape[1],) * 2, np.nan)
    outer = np.argsort(-sign * u[:, j])[: max(len(u) // 5, 4 * dim)]
    # LAPACK's SVD never returns from some matrices with NaN, as a constant column would give.
    if len(np.unique(u[outer, j])) < 2 * dim or not (np.ptp(u[outer], axis=0) > 0).all():
        return Ridge(u[:0], end, u[:0], energies[:0])
    gaps = u[outer] - u[outer].mean(0)
    tangent = gaps.T @ gaps[:, j] / (gaps[:, j] @ gaps[:, j])
    across = gaps - np.outer(gaps[:, j], tangent)
    axes = np.linalg.svd(np.delete(across / gaps.std(0), j, axis=1), full_matrices=False)[0]
    root = across.T @ axes / np.sqrt(len(gaps))  # (d, d - 1)
    root[j] = 0
    middle, spread = np.median(u[:, j]), u[:, j].std()
    guess, stride = u[outer[energies[outer].argmin()]], sign * spread / 2
    knots: list[np.ndarray] = []
    heights, masses = [], []
    corrected, retreats, volume, most = False, 0.0, 0.0, -np.inf
    for _ in range(slices):
        centre, shape, value, length = yield from _newton_step(guess, root)
        if _TRUSTED < length < _LOST and not corrected:
            guess, corrected = centre, True
            continue
        first = length
        for _ in range(polishes):
            if not _AIM / 3 < length <= _TRUSTED:
                break
            again = yield from _newton_step(centre, root @ shape)
            if again[3] > _TRUSTED:
                break
            centre, shape, value, length = again[0], shape @ again[1], *again[2:]
        # A tail holds about its density times its distance, which in a long one falls slowly.
        thickness = volume + np.linalg.slogdet(shape)[1]
        mass = value + thickness + np.log(np.hypot(centre[j] - middle, spread))
        # After a long step the mass is uncertain, and is given the benefit of the doubt.
        fall = most - mass - length**2 / 4 if length <= _TRUSTED else np.inf
        across = rng.normal(size=(_DRAWS, dim - 1)) @ (root @ shape).T
        if SETTINGS.ridge_depth < fall < np.inf:
            end = np.vstack([centre, (root @ shape).T])
        if fall < SETTINGS.ridge_depth:
            root, volume, most = root @ shape, thickness, max(most, mass - length**2 / 4)
            knots.append(centre)
            heights.append(value)
            masses.append(mass)
            draws += [centre + across] * (len(knots) > 2)
            stride *= 0.6 if corrected else np.clip((_AIM / (first + 1e-9)) ** (1 / 3), 0.7, 2)
            retreats = max(retreats - 0.25, 0)
        elif fall < 1.25 * SETTINGS.ridge_depth or not knots or (retreats := retreats + 1) > 3:
            break
        elif fall < 2 * SETTINGS.ridge_depth:  # no further out than need be, where all is harder
            fallen = most - masses[-1]
            stride *= max(1.15 * SETTINGS.ridge_depth - fallen, 0.5) / (fall - fallen)
        else:  # a sudden fall may only mean that the stride has overshot a bend
            stride /= 2 if fall < 4 * SETTINGS.ridge_depth else 3
        guess = _predict(np.array(knots), j, knots[-1][j] + stride, tangent, root)
        corrected = False
    return Ridge(np.vstack(draws), end, np.reshape(knots, (-1, dim)), np.array(heights))


def weigh_slice(end: np.ndarray) -> Search[float]:
    """The log of the mass across a ridge at an `end`, in the units of its axes. NaN at a wall."""
    _, shape, value, length = yield from _newton_step(end[0], end[1:].T)
    return value + np.linalg.slogdet(shape)[1] + length**2 / 4 if np.isfinite(value) else np.nan


def _predict(
    knots: np.ndarray, j: int, at: float, tangent: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """By the polynomial that best predicted the last knot. A high degree amplifies noise."""

    def extrapolate(knots: np.ndarray, at: float, degree: int, count: int) -> np.ndarray:
        if len(knots) == 1:
            return knots[0] + (at - knots[0, j]) * tangent
        gaps = knots[-count:] - knots[-1]
        degree, unit = min(degree, len(gaps) - 1), gaps[0, j]
        fit = np.linalg.lstsq(np.vander(gaps[:, j] / unit, degree + 1), gaps)[0]
        return knots[-1] + np.vander([(at - knots[-1, j]) / unit], degree + 1)[0] @ fit

    def miss(form: tuple[int, int]) -> float:
        error = extrapolate(knots[:-1], knots[-1, j], *form) - knots[-1]
        scale = np.linalg.norm(root, axis=1) + 1e-300
        return float(
            np.linalg.norm(
                np.linalg.lstsq(root / scale[:, None], np.where(root.any(1), error, 0) / scale)[0]
            )
        )

    return extrapolate(knots, at, *(min(_FORMS, key=miss) if len(knots) > 3 else _FORMS[0]))


def _newton_step(
    guess: np.ndarray, root: np.ndarray
) -> Search[tuple[np.ndarray, np.ndarray, float, float]]:
    """Along the columns of `root`: the top, its shape in their units, its value and distance."""
    size, steps = root.shape[1], root.T / 2
    i, k = np.triu_indices(size, 1)
    values = yield guess + np.vstack([np.zeros(len(guess)), steps, -steps, steps[i] + steps[k]])
    if not np.isfinite(values).all():  # a wall ends a ridge
        return guess, np.eye(size), -np.inf, np.inf
    ahead, behind, both = np.split(values[1:] - values[0], [size, 2 * size])
    hessian = np.diag(-(ahead + behind))
    hessian[i, k] = hessian[k, i] = ahead[i] + ahead[k] - both
    curvatures, axes = np.linalg.eigh(4 * hessian)
    shape = axes / np.sqrt(np.clip(np.abs(curvatures), 0.3, 1e4))
    step = (ahead - behind) @ shape
    return (
        guess + root @ (shape @ step),
        shape,
        values[0] + step @ step / 2,
        float(np.linalg.norm(step)),
    )
