"""Losses that match the gradient of the energy. None sees the weights of separated modes."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ..mcmc.leapfrog import Potential


def score_matching(
    energy: Potential, rows: Float[Array, "n d"], key: PRNGKeyArray | None = None
) -> Float[Array, ""]:
    """Hyvärinen's loss, with the exact Laplacian. Its cost grows with the number of columns.

    Args:
        energy, rows, key: As for `bce`.
    """

    def loss(x: Array) -> Array:
        gradient, curvature = jax.linearize(jax.grad(energy), x)
        return 0.5 * gradient @ gradient - jnp.trace(jax.vmap(curvature)(jnp.eye(len(x))))

    return jax.vmap(loss)(rows).mean()


def sliced_score_matching(
    energy: Potential, rows: Float[Array, "n d"], key: PRNGKeyArray
) -> Float[Array, ""]:
    """The same in expectation, with the curvature along one random direction for each row.

    Args:
        energy, rows, key: As for `bce`.
    """

    def loss(x: Array, direction: Array) -> Array:
        gradient, curvature = jax.jvp(jax.grad(energy), (x,), (direction,))
        return 0.5 * gradient @ gradient - direction @ curvature

    return jax.vmap(loss)(rows, jax.random.rademacher(key, rows.shape, rows.dtype)).mean()


def denoising_score_matching(
    energy: Potential, rows: Float[Array, "n d"], key: PRNGKeyArray, noise: float = 0.1
) -> Float[Array, ""]:
    """Vincent's loss. It fits the rows blurred by a Gaussian of standard deviation `noise`.

    Args:
        energy, rows, key: As for `bce`.
        noise: The standard deviation of the blur.
    """
    kicks = jax.random.normal(key, rows.shape, rows.dtype)
    kicks = jnp.concatenate([kicks, -kicks])  # opposite pairs cancel the term of order 1 / noise
    gradients = jax.vmap(jax.grad(energy))(jnp.tile(rows, (2, 1)) + noise * kicks)
    return 0.5 * ((noise * gradients - kicks) ** 2).sum(1).mean()
