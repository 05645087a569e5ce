"""Contrasts that follow the current energy."""

from __future__ import annotations

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from ..core.errors import InputError
from ..mcmc.leapfrog import Potential, leapfrog, place
from ._base import Moved, Rows, Scaled

IMPOSSIBLE = -1e30  # a log-weight of zero probability that still subtracts without a NaN


class Hamiltonian(Scaled):
    """`steps` leapfrog steps of about `scale`, from a Gaussian momentum.

    On rows and momenta together the map keeps volume, and is its own inverse after a flip of the
    momentum. The fall in kinetic energy takes the place of the log-Jacobian. The loss tends to
    log 2 for any energy as the steps shrink, so never stop or select on it.

    The truth is a fixed point of training with it, but is not proved to be the only one. Mix in
    shifts, which also weigh separate modes.

    Args:
        scale: The step size at the start.
        steps: The number of leapfrog steps.
        accuracy: Training moves `scale` until the classifier gives the true row this mean
            probability. None fixes the scale.
        root: A square root of the covariance that shapes the steps. By default, the identity.
    """

    steps: int = eqx.field(static=True)
    root: Float[Array, "d d"] | None

    def __init__(
        self,
        scale: float = 0.1,
        *,
        steps: int = 3,
        accuracy: float | None = 0.6,
        root: ArrayLike | None = None,
    ) -> None:
        super().__init__(scale, accuracy)
        if steps < 1:
            raise InputError(f"steps is {steps}. Give at least one leapfrog step.")
        self.steps = steps
        self.root = None if root is None else jnp.asarray(root, dtype=float)

    def forward(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        def move(x: Array, momentum: Array, step_size: Array) -> tuple[Array, Array]:
            end, last = leapfrog(
                energy, place(energy, x), momentum, step_size, self.steps, self.root
            )
            fall = 0.5 * (momentum @ momentum - last @ last)
            sound = jnp.isfinite(end.energy + end.position.sum()) & (fall > -1e6)
            return jnp.where(sound, end.position, x), jnp.where(sound, fall, IMPOSSIBLE)

        noise = jax.random.normal(key, (len(rows), rows.shape[1] + 1), rows.dtype)
        # One step size for all would fall into step with some period of the motion.
        step_sizes = self.scale * jnp.exp(0.3 * noise[:, 0])
        return jax.lax.stop_gradient(jax.vmap(move)(rows, noise[:, 1:], step_sizes))

    def inverse(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        return self.forward(rows, key, energy)
