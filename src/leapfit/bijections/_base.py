"""What every family of bijections can do."""

from __future__ import annotations

import math
import warnings
from abc import abstractmethod
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ..core.errors import InputError, LeapfitWarning
from ..mcmc.leapfrog import Potential

Rows = Float[Array, "n d"]
Moved = tuple[Rows, Float[Array, " n"]]

LENGTH = "the length of a row"
SIGNS = "the number of positive entries in a row"


class Bijection(eqx.Module):
    """A random family of invertible maps. A key picks one member for each row.

    Its methods take a batch of `rows`, a JAX random `key`, and the current `energy`.
    """

    @abstractmethod
    def forward(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        """`t(x)` and `log |det J_t(x)|` for each row."""

    @abstractmethod
    def inverse(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        """The same for the inverse of the member that `key` picks."""

    @property
    def symmetric(self) -> bool:
        """Whether each member is as likely as its inverse."""
        return False

    def adapted(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Self:
        """The family with its scale moved one step towards the accuracy that it aims at."""
        return self

    def invariants(self, rows: Rows) -> frozenset[str]:
        """What no member changes, so that no contrast says how it is distributed."""
        return frozenset()


class Scaled(Bijection):
    """An inverse-symmetric family whose reach is one number."""

    scale: Float[Array, ""]
    accuracy: float | None = eqx.field(static=True)

    def __init__(self, scale: float, accuracy: float | None) -> None:
        if not 0 < scale < math.inf:
            raise InputError(f"scale is {scale}. Give a positive, finite number.")
        if accuracy is not None and not 0.5 < accuracy < 1:
            raise InputError(
                f"accuracy is {accuracy}. Give one between 0.5 and 1, or None to fix the scale."
            )
        self.scale, self.accuracy = jnp.array(scale, dtype=float), accuracy

    @property
    def symmetric(self) -> bool:
        return True

    def adapted(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Self:
        if self.accuracy is None:
            return self
        moved, log_jacobian = self.forward(rows, key, energy)
        before, after = jax.vmap(jax.vmap(energy))(jnp.stack([rows, moved]))
        accuracy = jnp.nan_to_num(jax.nn.sigmoid(after - before - log_jacobian), nan=1.0).mean()
        # The limits hold where no scale gives that accuracy, as on a flat energy.
        scale = jnp.clip(self.scale * jnp.exp(2 * (self.accuracy - accuracy)), *self._limits)
        return eqx.tree_at(lambda family: family.scale, self, scale.astype(self.scale.dtype))

    @property
    def _limits(self) -> tuple[float, float]:
        return 1e-15, 1e15


def warn_if_blind(bijection: Bijection, rows: Rows) -> None:
    """Warn when the family fails the condition of the paper's Theorem 1."""
    if kept := bijection.invariants(rows):
        warnings.warn(
            f"These bijections cannot identify the density: they never change "
            f"{' or '.join(sorted(kept))}, so its distribution is never seen. "
            "Mix in shifts, as in Mixture(yours, Shift()).",
            LeapfitWarning,
            stacklevel=3,
        )
