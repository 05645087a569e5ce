"""A mixture of Student-t densities, fitted to draws: cheap to draw from, and normalised."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ..core.geometry import Geometry, Whitening
from ..core.settings import SETTINGS
from ..core.space import Space
from ..core.straightening import MOST_COORDINATES, Straightening

_MOST_COMPONENTS, _ITERATIONS = 8, 4
_TIP_SHARE = 0.25
_BROAD_SHARE = 0.08  # for one component over each whole mode, even a mode that has no draws


@dataclass(frozen=True, eq=False)
class Mixture:
    """Its components live in straightened coordinates `s`, which keep volume.

    Each may curve along one of them, since no one straightening suits a long ridge everywhere.
    Along an angle each is cut off half a period from its centre, and not normalised again.
    """

    space: Space
    straightening: Straightening | None
    log_weights: np.ndarray  # (k,)
    centres: np.ndarray  # (k, d)
    roots: np.ndarray  # (k, d, d)
    inverses: np.ndarray
    log_volumes: np.ndarray
    leads: np.ndarray  # (k, d): gives the standard coordinate `t` that a component curves along
    curves: np.ndarray  # (k, 2, d): the coefficients of `t**2` and `t**3`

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
        owners, unstraightened = geometry.owners(u), u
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
            rows = np.unique(u[owners == k], axis=0, return_index=True)[1]
            own, ends = u[owners == k][rows], unstraightened[owners == k][rows][:, ~space.periodic]
            whole = whitening.moved(space, own)
            z = whole.whiten(own)
            # Curves are for ridges, which wrap round no angle.
            leads = (
                whole.root
                if 1 < space.dim <= MOST_COORDINATES and not space.periodic.any()
                else None
            )
            found = [
                (share * np.mean(owners == k), part)
                for share, part in _clusters(z, leads, rng) + _tips(z, leads, ends)
            ]
            for share, part in [
                (_BROAD_SHARE / len(whitenings), _Part.standard(space.dim)),
                *found,
            ]:
                placed = Whitening.of(
                    space, whole.centre + whole.root @ part.centre, whole.root @ part.root
                )
                parts.append((*placed[:4], part.lead @ whole.inverse, part.curve @ whole.root.T))
                weights.append(share)
        stacked = [np.array(column) for column in zip(*parts, strict=True)]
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
        gaps -= _powers((gaps @ self.leads[..., None])[..., 0]) @ self.curves
        z = gaps @ self.inverses.swapaxes(1, 2)
        height = gammaln((freedom + dim) / 2) - gammaln(freedom / 2)
        height += self.log_weights - self.log_volumes - dim / 2 * math.log(freedom * math.pi)
        return z, height[:, None] - (freedom + dim) / 2 * np.log1p(np.sum(z * z, -1) / freedom)

    def log_density(self, s: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self.standardise(s)[1])

    def place(self, labels: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points with these standard coordinates, and whether each escapes the cut."""
        gaps = np.einsum("nij,nj->ni", self.roots[labels], z)
        powers = _powers(np.einsum("ni,ni->n", gaps, self.leads[labels]))
        gaps += np.einsum("np,npi->ni", powers, self.curves[labels])
        return self.centres[labels] + gaps, (np.abs(gaps) < self.space.period / 2).all(1)

    def draw_standard(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Labels and standard coordinates, for `place`."""
        edges = np.cumsum(np.exp(self.log_weights))[:-1]
        scales = np.sqrt(self.freedom / rng.chisquare(self.freedom, count))
        z = scales[:, None] * rng.normal(size=(count, self.space.dim))
        return np.searchsorted(edges, rng.random(count)), z


def _powers(t: np.ndarray) -> np.ndarray:
    t = np.clip(t, -5, 5)
    return np.stack([t * t, t * t * t], axis=-1)


class _Part(NamedTuple):
    """A curved Gaussian, of rows that are about standard as a whole."""

    centre: np.ndarray
    root: np.ndarray
    lead: np.ndarray
    curve: np.ndarray

    @classmethod
    def standard(cls, dim: int) -> _Part:
        return cls(np.zeros(dim), np.eye(dim), np.zeros(dim), np.zeros((2, dim)))

    @classmethod
    def fit(cls, z: np.ndarray, leads: np.ndarray | None) -> _Part:
        """Curved along whichever row of `leads` explains most, if any is worth its parameters."""
        count, dim = z.shape
        if count < 2 * dim + 4:
            return cls.standard(dim)
        centre = z.mean(0)
        gaps = z - centre
        leads = np.zeros((1, dim)) if leads is None else np.vstack([np.zeros(dim), leads])
        leads = leads / np.maximum((gaps @ leads.T).std(0), 1e-300)[:, None]
        t = leads @ gaps.T
        design = np.concatenate([_powers(t), t[..., None], np.ones((*t.shape, 1))], axis=-1)
        normal = design.swapaxes(1, 2)
        curves = np.linalg.solve(normal @ design + 1e-9 * np.eye(4), normal @ gaps)[:, :2]
        # Exactly across the lead, or else the curve would change volume.
        curves -= (curves @ leads[..., None]) * (
            leads / np.maximum(np.sum(leads**2, 1), 1e-300)[:, None]
        )[:, None]
        left = gaps - design[..., :2] @ curves
        shifts = left.mean(1, keepdims=True)
        covariances = (left - shifts).swapaxes(1, 2) @ (left - shifts) / (count - dim - 2)
        covariances += 1e-8 * np.eye(dim)
        scores = np.linalg.slogdet(covariances)[1] + 8 * dim / count * leads.any(1)
        best = scores.argmin()
        return cls(
            centre + shifts[best, 0],
            np.linalg.cholesky(covariances[best]),
            leads[best],
            curves[best],
        )

    def log_density(self, z: np.ndarray) -> np.ndarray:
        gaps = z - self.centre
        standard = (gaps - _powers(gaps @ self.lead) @ self.curve) @ np.linalg.inv(self.root).T
        return -np.log(np.diag(self.root)).sum() - np.sum(standard**2, axis=1) / 2


def _clusters(
    z: np.ndarray, leads: np.ndarray | None, rng: np.random.Generator
) -> list[tuple[float, _Part]]:
    """By stochastic EM, from seeds that are spread out as in k-means++."""
    count, dim = z.shape
    size = min(_MOST_COMPONENTS, count // (dim * (dim + 3) + 20))
    if size < 2:
        return [(1.0, _Part.fit(z, leads) if leads is not None else _Part.standard(dim))] * bool(
            count
        )
    scores = -np.sum((z - rng.choice(z)) ** 2, axis=1)[None]
    for _ in range(size - 1):
        seed = rng.choice(z, p=scores.max(0) / scores.max(0).sum())
        scores = np.vstack([scores, -np.sum((z - seed) ** 2, axis=1)])
    for _ in range(_ITERATIONS):
        labels = np.argmax(scores + rng.gumbel(size=scores.shape), axis=0)
        found = [
            (np.mean(labels == k), _Part.fit(z[labels == k], leads)) for k in np.unique(labels)
        ]
        scores = np.array([math.log(share) + part.log_density(z) for share, part in found])
    return found


def _tips(
    z: np.ndarray, leads: np.ndarray | None, columns: np.ndarray
) -> list[tuple[float, _Part]]:
    """A wide component on the outermost rows, each way along each column: for the tails' ESS."""
    size = 4 * z.shape[1] + 10
    if len(z) < 6 * size or z.shape[1] > MOST_COORDINATES:
        return []
    parts = [
        _Part.fit(z[rows], leads)
        for rows in np.argsort(np.hstack([columns, -columns]), axis=0)[:size].T
    ]
    return [(_TIP_SHARE / len(parts), part._replace(root=1.2 * part.root)) for part in parts]
