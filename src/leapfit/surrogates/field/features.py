"""What a field's prior says about the functions that may act on it.

A simulator is nonlinear in a field mostly through the interplay of cells that are near each other,
and the prior's correlations tell which those are. So the field is covered with *patches* of several
sizes, and each is summed up by its few leading contrasts. Their number does not grow with the mesh.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...problem.gaussian import Gaussian

CONTRASTS = 6  # of each patch
_PATCHES_A_SIZE = (4, 16, 64)  # so many would just cover the field
_OVERLAP = 3
_MODES = 48  # of the whole field
_MOST_CELLS = 512  # that stand for a patch
_STARTS = np.r_[0, np.cumsum(np.arange(CONTRASTS, 0, -1))]  # of each contrast's products
PAIRS = int(_STARTS[-1])


class Features(NamedTuple):
    """Of one joint prior. Each column is a linear function of its whitened coordinates."""

    modes: np.ndarray  # the leading principal components, with a variance of 1
    contrasts: np.ndarray  # (coordinates, CONTRASTS, patches). A patch's variances add up to 1
    counts: tuple[int, ...]  # of the patches of each size

    @classmethod
    def of(cls, prior: Gaussian) -> Features:
        root, size, rng = prior.root, len(prior.mean), np.random.default_rng(0)
        sd = prior.sd

        def leading(cells: np.ndarray, count: int, centred: bool) -> np.ndarray:
            cells = rng.permutation(cells)[:_MOST_CELLS]
            rows = root[cells] / sd[cells, None]
            rows -= centred * rows.mean(0)
            kept = max(len(rows) - count, 0), len(rows) - 1
            found = rows.T @ linalg.eigh(rows @ rows.T, subset_by_index=kept)[1]
            return found / np.linalg.norm(found)

        modes = leading(np.arange(size), _MODES, centred=False)
        covers = [count for count in _PATCHES_A_SIZE if size >= 2 * count]
        nearest = list(_neighbours(prior, min(_OVERLAP * max(covers, default=0), size)))
        patches = [
            [order[: max(size // count, CONTRASTS + 1)] for order in nearest[: _OVERLAP * count]]
            for count in covers
        ]
        contrasts = [leading(cells, CONTRASTS, True) for each in patches for cells in each]
        modes /= np.linalg.norm(modes, axis=0)
        stacked = np.dstack([np.empty((size, CONTRASTS, 0)), *contrasts])
        return cls(modes, np.ascontiguousarray(stacked), tuple(map(len, patches)))


def products(contrasts: np.ndarray) -> np.ndarray:
    """From contrasts of shape (rows, CONTRASTS, patches), to (rows, pairs, patches)."""
    found = np.empty((len(contrasts), PAIRS, contrasts.shape[2]))
    for i, (start, end) in enumerate(itertools.pairwise(_STARTS)):
        np.multiply(contrasts[:, i, None], contrasts[:, i:], out=found[:, start:end])
    return found


def pull_back_products(contrasts: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """From slopes by the `products` to slopes by the contrasts."""
    found = np.zeros_like(contrasts)
    for i, (start, end) in enumerate(itertools.pairwise(_STARTS)):
        found[:, i:] += slopes[:, start:end] * contrasts[:, i, None]
        found[:, i] += np.einsum("ijk,ijk->ik", slopes[:, start:end], contrasts[:, i:])
    return found


def _neighbours(prior: Gaussian, count: int) -> Iterator[np.ndarray]:
    """For centres that are spread ever more finely: all cells, from the most correlated down."""
    sd, covered = prior.sd, np.full(len(prior.mean), -np.inf)
    for _ in range(count):
        centre = covered.argmin()
        correlations = prior.root[:, : centre + 1] @ prior.root[centre, : centre + 1] / sd
        covered = np.maximum(covered, correlations / sd[centre])
        yield np.argsort(-correlations, kind="stable")
