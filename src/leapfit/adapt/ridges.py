"""Following the surrogate's ridges to their ends, by its profile along each parameter.

Walkers diffuse too slowly along a thin bent ridge to find where it ends, and a tail check at the
place that they happen to have reached would pass. Continuation gets there, and costs no call.
"""

from __future__ import annotations

import numpy as np

from ..core.geometry import Mode
from ..core.settings import SETTINGS
from ..core.straightening import MOST_COORDINATES
from ..mcmc.tempering import Tempering
from ..surrogates.protocol import Surrogate
from .newton import Search, maximise, solve

_MOST_SLICES, _ITERATIONS, _DRAWS = 16, 4, 24


def follow_ridges(
    surrogate: Surrogate,
    u: np.ndarray,
    columns: np.ndarray,
    tempering: Tempering,
    rng: np.random.Generator,
) -> np.ndarray:
    """Rough draws from the ridges, from the outer tenth of the points `u` to the very ends."""
    geometry, dim = surrogate.geometry, u.shape[1]
    if not 1 < dim <= MOST_COORDINATES:  # each slice costs a few Hessians
        return u[:0]
    energies, owners, searches = tempering(surrogate.energy(u)), geometry.owners(u), []
    for k, whitening in enumerate(geometry.whitenings):
        own, rows = u[owners == k], np.flatnonzero(owners == k)
        for j in columns[~geometry.space.periodic[columns]] if len(own) else []:
            covariance = whitening.root @ whitening.root[j]
            across = np.linalg.svd(whitening.root[j][None])[2][1:].T
            steps = np.delete(whitening.root @ across, j, axis=0) / 4
            for sign in 1, -1:
                outer = rows[np.argsort(-sign * own[:, j])[: len(own) // 10 + 1]]
                stride = sign * covariance / np.sqrt(covariance[j]) / 2
                start = u[outer[energies[outer].argmin()]]
                searches.append(_follow(start, j, stride, steps, geometry.space.period, rng))
    return np.vstack([u[:0], *solve(searches, lambda rows: -tempering(surrogate.energy(rows)))])


def _follow(
    last: np.ndarray,
    j: int,
    stride: np.ndarray,
    steps: np.ndarray,
    period: np.ndarray,
    rng: np.random.Generator,
) -> Search[np.ndarray]:
    """Slice after slice along parameter `j`, until the mass in a slice has died away."""
    found, masses, retreats = [np.empty((0, len(last)))], [], 0
    for _ in range(_MOST_SLICES):
        guess = last + stride * bool(masses)
        mode = yield from _slice(guess, j, steps, period)
        if mode is None or (masses and mode.log_mass < max(masses) - SETTINGS.ridge_depth):
            # A sudden fall may only mean that the stride has overshot a bend.
            if not masses or masses[-1] < max(masses) - SETTINGS.ridge_depth / 2 or retreats == 2:
                break
            stride, retreats = stride / 3, retreats + 1
            continue
        new = np.insert(mode.centre, j, guess[j])
        if len(masses) > 1:  # an ordinary tail has ended by now, and needs no help
            across = rng.normal(size=(_DRAWS, len(steps))) @ mode.root.T
            found.append(new + np.insert(across, j, 0, axis=1) - rng.uniform(0, 0.05, (_DRAWS, 1)) * (new - last))
        stride = 1.4 * (new - last) if masses else stride
        last, steps = new, mode.root / 2
        masses.append(mode.log_mass)
    return np.vstack(found)


def _slice(guess: np.ndarray, j: int, steps: np.ndarray, period: np.ndarray) -> Search[Mode | None]:
    """The mode of the other parameters."""
    (value,) = yield guess[None]
    if not np.isfinite(value):
        return None
    budget = _ITERATIONS * (len(guess) * (len(guess) + 3) / 2 + 8)
    search = maximise(np.delete(guess, j), value, steps, np.delete(period, j), 0.0, budget)
    values = None
    while True:
        try:
            points = search.send(values)  # type: ignore[arg-type]
        except StopIteration as end:
            return end.value
        values = yield np.insert(points, j, guess[j], axis=1)
