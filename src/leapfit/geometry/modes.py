"""Where the posterior lies: its modes, and the coordinates in which each is about standard."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.space import Space
from .transform import Transform


class Mode(NamedTuple):
    """A rough Gaussian in unconstrained coordinates, with covariance `root @ root.T`."""

    centre: np.ndarray
    root: np.ndarray
    value: float  # the log-density there, in those coordinates
    endless: np.ndarray | bool = False  # the parameters along which the density never curves

    @property
    def log_mass(self) -> float:
        return self.value + np.linalg.slogdet(self.root)[1]


class Whitening(NamedTuple):
    """`u = centre + root @ z`, for a standard `z`."""

    centre: Any
    root: Any
    inverse: Any
    log_volume: Any
    angles: Any  # the indices of the periodic parameters
    periods: Any  # and their periods

    @classmethod
    def of(cls, space: Space, centre: np.ndarray, root: np.ndarray) -> Whitening:
        angles = np.flatnonzero(space.periodic)
        # Parameters may differ in scale by 1e60, so rows are balanced before any elimination.
        spread = np.linalg.norm(root, axis=1)
        shape = root / spread[:, None]
        log_volume = np.array(np.linalg.slogdet(shape)[1] + np.log(spread).sum())
        inverse = np.linalg.inv(shape) / spread
        return cls(centre, root, inverse, log_volume, angles, space.period[angles])

    @property
    def slenderness(self) -> np.ndarray:
        """Each coordinate's spread, over its spread with the others held still."""
        return np.linalg.norm(self.root, axis=1) * np.linalg.norm(self.inverse, axis=0)

    @classmethod
    def fit(cls, space: Space, u: np.ndarray) -> Whitening:
        """Of rows that are many more than the parameters, and vary in each."""
        spread = space.offset(u, space.centre(u)).std(0)
        return cls.of(space, u[0], np.diag(spread)).moved(space, u, prior_rows=0)

    def moved(self, space: Space, u: np.ndarray, prior_rows: float | None = None) -> Whitening:
        """Towards the mean and covariance of the rows `u`, as far as their number warrants."""
        if len(np.unique(u @ self.inverse.sum(0))) < space.dim + 4:
            return self
        centre = space.centre(u)
        z = space.offset(u, centre) @ self.inverse.T
        _, spreads, axes = np.linalg.svd(z / np.sqrt(len(z)), full_matrices=False)
        trust = len(u) / (len(u) + (2 * space.dim if prior_rows is None else prior_rows))
        logs = np.log(np.maximum(spreads, 1e-9 * spreads.max()))
        if prior_rows is None:
            # Chance alone scatters the spreads of correlated rows so far (Marchenko and Pastur).
            odd, chance = logs - np.median(logs), 1.5 * np.sqrt(space.dim / len(u))
            logs -= odd / (1 + (odd / chance) ** 4)
        return Whitening.of(space, centre, self.root @ (axes.T * np.exp(trust * logs)) @ axes)

    def whiten(self, u: np.ndarray) -> np.ndarray:
        """Angles go the short way round."""
        gap = u - self.centre
        if self.angles.size:
            gap[..., self.angles] -= self.periods * np.round(gap[..., self.angles] / self.periods)
        return gap @ self.inverse.T

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.centre + rng.normal(size=(count, len(self.centre))) @ self.root.T


@dataclass(frozen=True, eq=False)
class Geometry:
    """An *energy* is `zero` minus a log-density of the unconstrained coordinates."""

    space: Space
    transform: Transform
    whitenings: tuple[Whitening, ...]  # one for each mode
    zero: float  # so that values near -1e9 lose no digits

    @classmethod
    def at(cls, space: Space, transform: Transform, modes: Sequence[Mode]) -> Geometry:
        whitenings = tuple(Whitening.of(space, mode.centre, mode.root) for mode in modes)
        return cls(space, transform, whitenings, max(mode.value for mode in modes))

    def constrain(self, u: np.ndarray) -> np.ndarray:
        return self.space.wrap(self.transform.constrain(u))

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        return self.transform.unconstrain(x)

    def energies(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        """From log-densities in the user's units. Infinite without a value, or on a bound."""
        usable = np.isfinite(values) & self.transform.interior(x)
        return np.where(usable, self.zero - values - self.transform.log_jacobian(x), np.inf)

    def squared_distances(self, u: np.ndarray) -> np.ndarray:
        """(modes, points): in each whitening's standard deviations."""
        return np.array([np.sum(w.whiten(u) ** 2, -1) for w in self.whitenings])

    def owners(self, u: np.ndarray) -> np.ndarray:
        """The mode that each point belongs to."""
        if len(self.whitenings) == 1:
            return np.zeros(len(u), dtype=int)
        log_volumes = np.array([[w.log_volume] for w in self.whitenings])
        return (self.squared_distances(u) / 2 + log_volumes).argmin(0)

    def spread(self, x: np.ndarray) -> np.ndarray:
        """Of each parameter over the points `x`, in its widest mode."""
        owners = self.owners(self.unconstrain(x))
        groups = (x[owners == k] for k in np.unique(owners))
        return np.max([self.space.offset(own, self.space.centre(own)).std(0) for own in groups], 0)

    def refitted(
        self, x: np.ndarray, rng: np.random.Generator, straighten: bool = False
    ) -> Geometry:
        """To the typical points `x`, whose mean energy stays what it was."""
        space, old, is_one = self.space, self.transform, len(self.whitenings) == 1
        new = old.refitted(x, space, rng, straighten and is_one)
        u, owners = new.unconstrain(x), self.owners(old.unconstrain(x))
        if new is not old and is_one:
            whitenings = [Whitening.fit(space, u)]
        else:
            same = (
                w if new is old else Whitening.of(space, *carried(*w[:2], old, new))
                for w in self.whitenings
            )
            whitenings = [w.moved(space, u[owners == k]) for k, w in enumerate(same)]
        rise = 0.0 if new is old else np.mean(new.log_jacobian(x) - old.log_jacobian(x))
        return Geometry(space, new, tuple(whitenings), self.zero + float(rise))


def carried(
    centre: np.ndarray, root: np.ndarray, old: Transform, new: Transform
) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian's centre and root in other coordinates. Neither may be straightened."""
    x = old.constrain(centre)
    moved = new.unconstrain(x)
    unit = np.where(new.logarithmic & ~old.logarithmic, x, 1)
    slope = np.nan_to_num(unit * old.derivative(centre, x) / new.derivative(moved, x), nan=1)
    return moved, (np.clip(slope, 1e-3, 1e3) / unit)[:, None] * root
