"""A mixture of Student-t densities, fitted to draws: cheap to draw from, and normalised."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from ..core.space import Space
from .modes import Geometry, Whitening
from .straightening import LEAST_GAIN, Straightening

_ITERATIONS = 5  # tighter components would keep walkers from finding where a ridge turns
_WHOLE_SHARE = 0.15  # for one component over each whole mode, even a mode that has no draws


@dataclass(frozen=True, eq=False)
class Mixture:
    """Each mode's components live in coordinates of its own, which straighten it and keep volume.

    Along an angle each is cut off half a period from its centre, and not normalised again.
    """

    space: Space
    freedom: float
    straightenings: tuple[Straightening | None, ...]  # one for each mode, and then None
    modes: np.ndarray  # (k,): the straightening of each component
    log_weights: np.ndarray  # (k,)
    centres: np.ndarray  # (k, d)
    roots: np.ndarray  # (k, d, d)
    inverses: np.ndarray
    log_volumes: np.ndarray

    @classmethod
    def of(cls, space: Space, weights: Sequence[float], parts: Sequence[Whitening]) -> Mixture:
        """Heavier tails in many dimensions would spread the radius too far to match any bulk."""
        stacked = [np.array(column) for column in zip(*(part[:4] for part in parts), strict=True)]
        log_weights = np.log(np.divide(weights, sum(weights)))
        return cls(
            space, 4.0 + space.dim, (None,), np.zeros(len(parts), int), log_weights, *stacked
        )

    @classmethod
    def fit(
        cls,
        geometry: Geometry,
        u: np.ndarray,
        most: int,
        straighten: bool,
        earlier: Mixture | None,
        rng: np.random.Generator,
    ) -> Mixture:
        """With up to about `most` components, shared among the modes by their draws."""
        space, u = geometry.space, u[np.sort(np.unique(u, axis=0, return_index=True)[1])]
        owners, count, components = geometry.owners(u), len(geometry.whitenings), []
        maps: list[Straightening | None] = [None] * (count + 1)
        before = (
            earlier.straightenings if earlier and len(earlier.straightenings) == count + 1 else maps
        )
        for k, whitening in enumerate(geometry.whitenings):
            own = u[owners == k]
            share, whole = len(own) / len(u), whitening.moved(space, own)
            if straighten and share > 0.2:
                maps[k] = _straightening(space, own, before[k], rng)
            if found := maps[k]:
                # Past its draws a straightening goes astray, and a walker there would be stuck.
                components.append((_WHOLE_SHARE / count, whole, count))
                whole = Whitening.fit(space, own := found.straighten(own))
            clusters = _clusters(whole.whiten(own), round(most * share), rng)
            components.append((_WHOLE_SHARE / count + share * (not clusters), whole, k))
            for fraction, centre, root in clusters:
                part = Whitening.of(space, whole.centre + whole.root @ centre, whole.root @ root)
                components.append((share * fraction, part, k))
        weights, parts, frames = zip(*components, strict=True)
        mixture = cls.of(space, weights, parts)
        mixture = replace(mixture, straightenings=tuple(maps), modes=np.array(frames))
        heavier = [mixture._with_freedom(freedom) for freedom in (4, 10) if freedom < space.dim]
        return max(mixture, *heavier, mixture, key=lambda each: each.log_density(u[::4]).mean())

    def standardise(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each component, the points in its standard coordinates, and its log-density."""
        dim, freedom = self.space.dim, self.freedom
        s = np.array([each.straighten(u) if each else u for each in self.straightenings])
        z = self.space.offset(s[self.modes], self.centres[:, None]) @ self.inverses.swapaxes(1, 2)
        height = gammaln((freedom + dim) / 2) - gammaln(freedom / 2)
        height += self.log_weights - self.log_volumes - dim / 2 * math.log(freedom * math.pi)
        squares = np.einsum("kni,kni->kn", z, z)
        return z, height[:, None] - (freedom + dim) / 2 * np.log1p(squares / freedom)

    def log_density(self, u: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self.standardise(u)[1])

    def place(self, labels: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points with these standard coordinates, and whether each escapes the cut."""
        gaps = np.einsum("nij,nj->ni", self.roots[labels], z)
        u = self.centres[labels] + gaps
        for k, each in enumerate(self.straightenings):
            if each and (own := self.modes[labels] == k).any():
                u[own] = each.bend(u[own])
        return u, (np.abs(gaps) < self.space.period / 2).all(1)

    def draw_standard(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Labels and standard coordinates, for `place`."""
        edges = np.cumsum(np.exp(self.log_weights))[:-1]
        scales = np.sqrt(self.freedom / rng.chisquare(self.freedom, count))
        z = scales[:, None] * rng.normal(size=(count, self.space.dim))
        return np.searchsorted(edges, rng.random(count)), z

    def _with_freedom(self, freedom: float) -> Mixture:
        """Other tails, with the same covariances."""
        factor = math.sqrt(1 - 2 / freedom)
        return replace(
            self, freedom=freedom, roots=self.roots * factor, inverses=self.inverses / factor,
            log_volumes=self.log_volumes + self.space.dim * math.log(factor),
        )  # fmt: skip


def _straightening(
    space: Space, u: np.ndarray, earlier: Straightening | None, rng: np.random.Generator
) -> Straightening | None:
    order = earlier.order if earlier else np.flatnonzero(~space.periodic)
    found = Straightening.fit(u, order, rng, reorder=earlier is None or rng.random() < 0.3)
    return found if found and found.gain > 3 * LEAST_GAIN else None


def _clusters(
    z: np.ndarray, most: int, rng: np.random.Generator
) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """The share, centre and root of each, by stochastic EM from the seeds of k-means++."""
    count, dim = z.shape
    if (size := min(most, count // (dim * (dim + 3) // 2 + 30))) < 2:
        return []
    scores = -np.sum((z - rng.choice(z)) ** 2, axis=1)[None]
    for _ in range(size - 1):
        seed = rng.choice(z, p=scores.max(0) / scores.max(0).sum())
        scores = np.vstack([scores, -np.sum((z - seed) ** 2, axis=1)])
    for _ in range(_ITERATIONS):
        labels, found = np.argmax(scores + rng.gumbel(size=scores.shape), axis=0), []
        for k in np.flatnonzero(np.bincount(labels) > 2 * dim + 3):
            rows = z[labels == k]
            covariance = np.atleast_2d(np.cov(rows.T, ddof=dim + 2)) + 1e-10 * np.eye(dim)
            found.append((len(rows) / count, rows.mean(0), np.linalg.cholesky(covariance)))
        scores = np.array([
            math.log(share) - np.log(np.diag(root)).sum()
            - np.sum(((z - centre) @ np.linalg.inv(root).T) ** 2, axis=1) / 2
            for share, centre, root in found
        ])  # fmt: skip
    return found
