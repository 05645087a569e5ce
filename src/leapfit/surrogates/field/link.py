"""From the codes that are regressed to those that are compared with the data.

Positive outputs are often simplest in their logarithms, but the noise is simplest in the outputs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..outputs.encoding import Encoding


class Link(NamedTuple):
    latent: Encoding  # of the regression
    mean: np.ndarray  # the compared codes are `(outputs - mean) @ projection`
    projection: np.ndarray

    @classmethod
    def between(cls, latent: Encoding, compared: Encoding) -> Link:
        """`compared` must take no logarithms."""
        scale = np.linalg.norm(compared.basis, axis=0) + 1e-300
        return cls(latent, compared.mean, np.linalg.pinv(compared.basis / scale) / scale[:, None])

    def balanced(self, latent: np.ndarray) -> tuple[Link, np.ndarray]:
        """With latent codes that are about in units of noise too; and these rows in those."""
        size = latent.shape[1]
        slopes = self.linearise(np.zeros((size, size)))[1](np.eye(size))
        _, sizes, axes = np.linalg.svd(slopes)
        sizes = np.maximum(sizes, 1e-8 * sizes.max() + 1e-300)
        encoding = self.latent.rebased(np.zeros(size), axes / sizes[:, None])
        return self._replace(latent=encoding), latent @ axes.T * sizes

    def linearise(self, latent: np.ndarray) -> tuple[np.ndarray, Callable]:
        """The compared codes; and a function from slopes by them to slopes by the latent ones."""
        outputs = self.latent.decode(latent)
        rises = np.where(self.latent.signs != 0, outputs, 1)

        def pull_back(slopes: np.ndarray) -> np.ndarray:
            return np.nan_to_num(slopes @ self.projection.T * rises) @ self.latent.basis.T

        return np.nan_to_num(outputs - self.mean) @ self.projection, pull_back
