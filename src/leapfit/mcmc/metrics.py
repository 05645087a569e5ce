"""Metrics for Hamiltonian moves, from the covariance of the gradients at the walkers.

A curved sheet is far thinner than the covariance of its points, and its gradients show how thin.
One metric for a whole mode allows long trajectories. But where the sheet has turned or narrowed,
leapfrog is unstable in it, and a walker would stay for good. Local metrics serve those corners.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from ..core.space import Space
from ..geometry.modes import Geometry, Whitening

_NEIGHBOURS = 4  # for each parameter, and for four more
_STIFF = 2.5  # times the mode's metric. Leapfrog is unstable from 2, and chance gives up to 1.5


class Metrics(NamedTuple):
    """Each belongs to a centre, and is most often lent to the points near that."""

    centres: np.ndarray  # (k, d)
    scales: np.ndarray  # (k, d): of the distance from each centre
    roots: np.ndarray  # (k, d, d): of the inverse mass
    width: float  # how far a trajectory should go, in standard deviations of the metric

    @classmethod
    def fit(
        cls, geometry: Geometry, u: np.ndarray, gradients: np.ndarray, local: int
    ) -> tuple[Metrics, ...]:
        """A set with one for each mode; and one of about `local`, as far apart as can be."""
        space, rows = geometry.space, np.unique(u, axis=0, return_index=True)[1]
        rows = rows[np.isfinite(gradients[rows]).all(1)]
        owners, wholes, neighbourhoods, is_needed = geometry.owners(u[rows]), [], [], False
        for k, whitening in enumerate(geometry.whitenings):
            own = rows[owners == k]
            whitening, share = whitening.moved(space, u[own]), len(own) / max(len(rows), 1)
            scale = np.linalg.norm(whitening.root, axis=1)
            root, width = _metric(whitening, gradients[own])
            wholes.append((share, whitening.centre, scale, root, width))
            z, count = space.offset(u[own], whitening.centre) / scale, math.ceil(local * share)
            found = [own[near] for near in _neighbourhoods(z, count, _NEIGHBOURS * (space.dim + 4))]
            is_needed |= any(_stiffness(gradients[near] @ root) > _STIFF for near in found)
            neighbourhoods += [(share / count, near, scale, whitening) for near in found]
        if not is_needed:  # they would be the modes' own metrics, with noise
            return (cls._stacked(wholes),)
        parts = []
        for share, near, scale, whitening in neighbourhoods:
            root, width = _metric(whitening.moved(space, u[near]), gradients[near])
            # A trajectory that left the neighbourhood would be unstable again.
            parts.append((share, u[near[0]], scale, root, width / 2))
        return cls._stacked(wholes), cls._stacked(parts)

    @classmethod
    def _stacked(cls, entries: list[tuple]) -> Metrics:
        shares, centres, scales, roots, widths = map(np.array, zip(*entries, strict=True))
        return cls(centres, scales, roots, math.exp(shares @ np.log(widths)))

    def log_shares(self, space: Space, u: np.ndarray) -> np.ndarray:
        """(k, n): each metric's chance at each point. It is soft, so trajectories can cross."""
        z = space.offset(u, self.centres[:, None]) / self.scales[:, None]
        return log_softmax(-3 * np.log1p(np.einsum("kni,kni->kn", z, z)), axis=0)


def _neighbourhoods(z: np.ndarray, count: int, size: int) -> list[np.ndarray]:
    """The nearest rows to each of `count` rows, each of which is the farthest from those before."""
    found, gaps = [], np.sum(z**2, axis=1)
    for _ in range(count):
        distances = np.sum((z - z[gaps.argmax()]) ** 2, axis=1)
        found.append(np.argsort(distances)[:size])
        gaps = np.minimum(gaps, distances)
    return found


def _stiffness(gradients: np.ndarray) -> float:
    """The highest frequency of oscillation that the scatter of these gradients shows."""
    scatter = np.nan_to_num(np.atleast_2d(np.cov(gradients.T, ddof=0)))
    return float(np.sqrt(np.abs(np.linalg.eigvalsh(scatter)[-1])))


def _metric(whitening: Whitening, gradients: np.ndarray) -> tuple[np.ndarray, float]:
    """Its root, and the length in it of the longest axis of `whitening`."""
    root = whitening.root
    standard = np.vstack([gradients @ root, np.sqrt(len(root)) * np.eye(len(root))])
    norms = np.linalg.norm(standard, axis=1, keepdims=True) + 1e-300
    standard *= np.minimum(np.quantile(norms, 0.97) / norms, 1)
    values, axes = np.linalg.eigh(np.nan_to_num(standard.T @ standard) / len(standard))
    stiffness = np.sqrt(np.maximum(values, 0.5))
    return root @ axes / stiffness, stiffness.max()
