"""A mixture of Student-t densities, fitted to draws: cheap to draw from, and normalised."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ..core.geometry import Geometry, Whitening
from ..core.settings import SETTINGS
from ..core.space import Space
from ..core.straightening import Straightening

_MOST_COMPONENTS, _ITERATIONS = 6, 8
_BROAD_SHARE = 0.12  # for one component over each whole mode, even a mode that has no draws


@dataclass(frozen=True, eq=False)
class Mixture:
    """Its components live in straightened coordinates `s`, which keep volume.

    Along an angle each is cut off half a period from its centre, and not normalised again.
    """

    space: Space
    straightening: Straightening | None
    log_weights: np.ndarray  # (k,)
    centres: np.ndarray  # (k, d)
    roots: np.ndarray  # (k, d, d)
    inverses: np.ndarray
    log_volumes: np.ndarray

    @classmethod
    def fit(
        cls,
        geometry: Geometry,
        u: np.ndarray,
        rng: np.random.Generator,
        earlier: Mixture | None = None,
        reorder: bool = True,
    ) -> Mixture:
        space, whitenings, straightening = geometry.space, geometry.whitenings, None
        owners = geometry.owners(u)
        if len(whitenings) == 1:
            before = earlier and earlier.straightening
            order = before.order if before else np.flatnonzero(~space.periodic)
            straightening = Straightening.fit(u, order, rng, reorder)
        if straightening and straightening.gain > SETTINGS.coordinate_gain:
            u = straightening.straighten(u)
            whitenings = (Whitening.fit(space, u),)
        else:
            straightening = None
        weights, parts = [], []
        for k, whitening in enumerate(whitenings):
            own = u[owners == k]
            whole = whitening.moved(space, own)
            weights.append(_BROAD_SHARE / len(whitenings))
            parts.append(whole)
            for share, centre, root in _clusters(whole.whiten(own), rng):
                weights.append((1 - _BROAD_SHARE) * share * len(own) / len(u))
                parts.append(
                    Whitening.of(space, whole.centre + whole.root @ centre, whole.root @ root)
                )
        stacked = [np.array(column) for column in zip(*parts, strict=True)][:4]
        return cls(space, straightening, np.log(np.divide(weights, sum(weights))), *stacked)

    @property
    def freedom(self) -> float:
        """Heavier tails in many dimensions would spread the radius too far to match any bulk."""
        return 4.0 + self.space.dim

    def straighten(self, u: np.ndarray) -> np.ndarray:
        return self.straightening.straighten(u) if self.straightening else u

    def bend(self, s: np.ndarray) -> np.ndarray:
        return self.straightening.bend(s) if self.straightening else s

    def standardise(self, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each component, the points in its standard coordinates, and its log-density."""
        dim, freedom = self.space.dim, self.freedom
        gaps = s - self.centres[:, None]
        if self.space.periodic.any():
            gaps = self.space.offset(gaps, np.zeros(dim))
        z = gaps @ self.inverses.swapaxes(1, 2)
        height = gammaln((freedom + dim) / 2) - gammaln(freedom / 2)
        height += self.log_weights - self.log_volumes - dim / 2 * math.log(freedom * math.pi)
        return z, height[:, None] - (freedom + dim) / 2 * np.log1p(np.sum(z * z, -1) / freedom)

    def log_density(self, s: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self.standardise(s)[1])

    def place(self, labels: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points with these standard coordinates, and whether each escapes the cut."""
        gaps = np.einsum("nij,nj->ni", self.roots[labels], z)
        return self.centres[labels] + gaps, (np.abs(gaps) < self.space.period / 2).all(1)

    def draw_standard(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Labels and standard coordinates, for `place`."""
        edges = np.cumsum(np.exp(self.log_weights))[:-1]
        scales = np.sqrt(self.freedom / rng.chisquare(self.freedom, count))
        z = scales[:, None] * rng.normal(size=(count, self.space.dim))
        return np.searchsorted(edges, rng.random(count)), z


def _clusters(
    z: np.ndarray, rng: np.random.Generator
) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """Shares, centres and roots of Gaussians, by EM on rows that are about standard."""
    count, dim = z.shape
    size = min(_MOST_COMPONENTS, len(np.unique(z, axis=0)) // (dim * (dim + 3) + 20))
    if size < 2:
        return [(1.0, np.zeros(dim), np.eye(dim))] * bool(count)
    seeds = z[rng.choice(count, size, replace=False)]
    scores = -np.sum((z - seeds[:, None]) ** 2, axis=-1)
    for _ in range(_ITERATIONS):
        belonging = np.exp(scores - np.logaddexp.reduce(scores))
        totals = belonging.sum(1) + 1e-9
        centres = belonging @ z / totals[:, None]
        gaps = z - centres[:, None]
        # Two rows' worth of the whole's spread keeps a small cluster from collapsing.
        scatter = (belonging[..., None] * gaps).swapaxes(1, 2) @ gaps + 2 * np.eye(dim)
        roots = np.linalg.cholesky(scatter / (totals + 2)[:, None, None])
        squares = np.sum((gaps @ np.linalg.inv(roots).swapaxes(1, 2)) ** 2, axis=-1)
        scores = (np.log(totals) - np.linalg.slogdet(roots)[1])[:, None] - squares / 2
    return list(zip(totals / count, centres, roots, strict=True))
