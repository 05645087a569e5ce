"""The two energies of Kernel HMC (Strathmann et al., 2015, arXiv:1506.02564).

Both stand for the kernel `exp(-|x - z|^2 / bandwidth)`. Both are bounded, so they are densities
only with a positive `confinement`: the precision of a Gaussian factor centred on the origin.
"""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...core.energy import Energy


class LiteEnergy(Energy):
    """A weighted sum of kernels. Far from its centres it exerts no force."""

    centres: Float[Array | np.ndarray, "n d"]
    coefficients: Float[Array | np.ndarray, " n"]
    bandwidth: Float[Array | np.ndarray, ""]
    confinement: Float[Array | np.ndarray, ""]

    def __call__(self, x: Float[Array, " d"]) -> Float[Array, ""]:
        kernels = jnp.exp(-jnp.sum((x - self.centres) ** 2, axis=1) / self.bandwidth)
        return 0.5 * self.confinement * (x @ x) - kernels @ self.coefficients


class FiniteEnergy(Energy):
    """A weighted sum of random Fourier features."""

    frequencies: Float[Array | np.ndarray, "m d"]
    phases: Float[Array | np.ndarray, " m"]
    coefficients: Float[Array | np.ndarray, " m"]
    confinement: Float[Array | np.ndarray, ""]

    def __call__(self, x: Float[Array, " d"]) -> Float[Array, ""]:
        features = math.sqrt(2 / len(self.phases)) * jnp.cos(self.frequencies @ x + self.phases)
        return 0.5 * self.confinement * (x @ x) - features @ self.coefficients
