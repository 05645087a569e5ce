"""The user's own family, from a pair of functions."""

from __future__ import annotations

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from ..core.errors import InputError
from ..mcmc.leapfrog import Potential
from ._base import LENGTH, SIGNS, Bijection, Moved, Rows

PointMap = Callable[[Array, PRNGKeyArray], Array]


class Custom(Bijection):
    """A family of your own. Its Jacobian comes from automatic differentiation.

    Args:
        forward: `forward(x, key)` moves one point, in JAX. The key picks the member.
        inverse: `inverse(y, key)` undoes that member.
        symmetric: Whether each member is as likely as its inverse.
    """

    there: PointMap
    back: PointMap
    is_symmetric: bool = eqx.field(static=True)

    def __init__(self, forward: PointMap, inverse: PointMap, *, symmetric: bool = False) -> None:
        self.there, self.back, self.is_symmetric = forward, inverse, symmetric

    def forward(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        return _apply(self.there, rows, key)

    def inverse(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        return _apply(self.back, rows, key)

    @property
    def symmetric(self) -> bool:
        return self.is_symmetric

    def invariants(self, rows: Rows) -> frozenset[str]:
        """Found by trial, so only the common ones. A wrong inverse is an error."""
        starts, dim = np.asarray(rows[:8])[:, None], rows.shape[1]
        keys = jax.random.split(jax.random.key(0), 2 * dim + 64)
        images = jax.vmap(lambda x: jax.vmap(self.there, (None, 0))(x, keys))(starts[:, 0])
        returned = jax.vmap(lambda ys: jax.vmap(self.back)(ys, keys))(images)
        ends = np.asarray(images)
        if not np.median(np.abs(returned - starts).max(2)) <= 1e-3 * np.abs(ends - starts).mean():
            raise InputError(
                "The inverse of a Custom bijection does not undo its forward map. "
                "Draw the same member from the key in both."
            )
        kept = {
            LENGTH: np.allclose((ends**2).sum(2), (starts**2).sum(2), rtol=1e-4, atol=0),
            SIGNS: ((ends > 0).sum(2) == (starts > 0).sum(2)).all(),
            "some direction": np.linalg.matrix_rank(np.vstack(ends - starts), rtol=1e-5) < dim,
            "the place of a row on a grid": all(len(np.unique(end, axis=0)) < 16 for end in ends),
        }
        return frozenset(name for name, is_kept in kept.items() if is_kept)


def _apply(function: PointMap, rows: Rows, key: PRNGKeyArray) -> Moved:
    def move(x: Array, own_key: PRNGKeyArray) -> tuple[Array, Array]:
        return function(x, own_key), jnp.linalg.slogdet(jax.jacfwd(function)(x, own_key))[1]

    return jax.vmap(move)(rows, jax.random.split(key, len(rows)))
