"""The paper's families, and one with a Jacobian."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from ..mcmc.leapfrog import Potential
from ._base import LENGTH, SIGNS, Bijection, Moved, Rows, Scaled


def _with_unit_jacobian(rows: Rows) -> Moved:
    return rows, jnp.zeros(len(rows), rows.dtype)


class Shift(Scaled):
    """`x + scale * root @ noise`, with standard normal noise: the paper's additive family.

    Args:
        scale: The size of the shifts at the start.
        accuracy: Training moves `scale` until the classifier gives the true row this mean
            probability. None fixes the scale.
        root: A square root of the covariance that shapes the shifts. By default, the identity.
    """

    root: Float[Array, "d d"] | None

    def __init__(
        self, scale: float = 1.0, *, accuracy: float | None = 0.8, root: ArrayLike | None = None
    ) -> None:
        super().__init__(scale, accuracy)
        self.root = None if root is None else jnp.asarray(root, dtype=float)

    def _shifts(self, rows: Rows, key: PRNGKeyArray) -> Rows:
        noise = self.scale * jax.random.normal(key, rows.shape, rows.dtype)
        return noise if self.root is None else noise @ self.root.T

    def forward(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        return _with_unit_jacobian(rows + self._shifts(rows, key))

    def inverse(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        return _with_unit_jacobian(rows - self._shifts(rows, key))


class Scaling(Scaled):
    """Each entry times its own `exp(scale * noise)`. It keeps signs, so mix it with `Shift`.

    Args:
        scale: The standard deviation of the log-factors at the start.
        accuracy: Training moves `scale` until the classifier gives the true row this mean
            probability. None fixes the scale.
    """

    def __init__(self, scale: float = 0.5, *, accuracy: float | None = 0.8) -> None:
        super().__init__(scale, accuracy)

    def forward(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        logs = self.scale * jax.random.normal(key, rows.shape, rows.dtype)
        return rows * jnp.exp(logs), logs.sum(1)

    def inverse(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        logs = self.scale * jax.random.normal(key, rows.shape, rows.dtype)
        return rows * jnp.exp(-logs), -logs.sum(1)

    def invariants(self, rows: Rows) -> frozenset[str]:
        return frozenset([SIGNS])

    @property
    def _limits(self) -> tuple[float, float]:
        return 1e-15, 3.0


class Orthogonal(Scaled):
    """A rotation about the origin, shared by the batch. It keeps lengths, so mix it with `Shift`.

    Args:
        scale: About the angle at the start, in radians.
        accuracy: Training moves `scale` until the classifier gives the true row this mean
            probability. None fixes the scale.
    """

    def __init__(self, scale: float = 1.0, *, accuracy: float | None = 0.8) -> None:
        super().__init__(scale, accuracy)

    def _matrix(self, rows: Rows, key: PRNGKeyArray) -> Float[Array, "d d"]:
        dim = rows.shape[1]
        noise = jax.random.normal(key, (dim, dim), rows.dtype)
        skew, eye = self.scale * (noise - noise.T) / (8 * dim) ** 0.5, jnp.eye(dim)
        return jnp.linalg.solve(eye - skew, eye + skew)  # Cayley: -skew gives the inverse

    def forward(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        return _with_unit_jacobian(rows @ self._matrix(rows, key).T)

    def inverse(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        return _with_unit_jacobian(rows @ self._matrix(rows, key))

    def invariants(self, rows: Rows) -> frozenset[str]:
        return frozenset([LENGTH, SIGNS] if rows.shape[1] == 1 else [LENGTH])

    @property
    def _limits(self) -> tuple[float, float]:
        return 1e-15, 4.0  # past this, the Cayley map crowds round a half turn


class Permutation(Bijection):
    """The entries of each row in a random order."""

    def forward(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        order = jax.random.uniform(key, rows.shape).argsort(1)
        return _with_unit_jacobian(jnp.take_along_axis(rows, order, 1))

    def inverse(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        order = jax.random.uniform(key, rows.shape).argsort(1)
        return _with_unit_jacobian(jnp.take_along_axis(rows, order.argsort(1), 1))

    @property
    def symmetric(self) -> bool:
        return True

    def invariants(self, rows: Rows) -> frozenset[str]:
        return frozenset([LENGTH, SIGNS])
