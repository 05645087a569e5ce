"""Families made of other families."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from ..core.errors import InputError
from ..mcmc.leapfrog import Potential
from ._base import Bijection, Moved, Rows


class _Combined(Bijection):
    families: tuple[Bijection, ...]

    def __check_init__(self) -> None:
        if not self.families or not all(isinstance(one, Bijection) for one in self.families):
            name = type(self).__name__
            raise InputError(f"{name} takes bijections, as in {name}(Shift(), Scaling()).")

    def adapted(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Self:
        families = tuple(family.adapted(rows, key, energy) for family in self.families)
        return eqx.tree_at(lambda whole: whole.families, self, families)

    def invariants(self, rows: Rows) -> frozenset[str]:
        return frozenset.intersection(*(family.invariants(rows) for family in self.families))


class Mixture(_Combined):
    """One of several families, at random for each row.

    Args:
        families: The bijections to choose from.
        weights: The share of the batch that each moves. By default, equal shares.
    """

    weights: tuple[float, ...] = eqx.field(static=True)

    def __init__(self, *families: Bijection, weights: Sequence[float] | None = None) -> None:
        shares = np.ones(len(families)) if weights is None else np.asarray(weights, dtype=float)
        if shares.shape != (len(families),) or not ((shares > 0) & np.isfinite(shares)).all():
            raise InputError(f"weights is {weights}. Give one positive number for each family.")
        self.families, self.weights = families, tuple((shares / shares.sum()).tolist())

    def _apply(self, method: str, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        # Fixed shares cost each row one family, not all. The roll makes its family random.
        roll_key, *keys = jax.random.split(key, len(self.families) + 1)
        offset = (jax.random.uniform(roll_key) * len(rows)).astype(int)
        cuts = np.round(np.cumsum(self.weights)[:-1] * len(rows)).astype(int)
        shares = jnp.split(jnp.roll(rows, offset, 0), cuts)
        parts = [
            getattr(family, method)(share, own_key, energy)
            for family, share, own_key in zip(self.families, shares, keys, strict=True)
        ]
        return jax.tree.map(lambda *part: jnp.roll(jnp.concatenate(part), -offset, 0), *parts)

    def forward(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        return self._apply("forward", rows, key, energy)

    def inverse(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        return self._apply("inverse", rows, key, energy)

    @property
    def symmetric(self) -> bool:
        return all(family.symmetric for family in self.families)


class Composition(_Combined):
    """A member of each of `families`, applied in the order given. It is not inverse-symmetric."""

    def __init__(self, *families: Bijection) -> None:
        self.families = families

    def _apply(self, method: str, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        stages = list(zip(self.families, jax.random.split(key, len(self.families)), strict=True))
        total = jnp.zeros(len(rows), rows.dtype)
        for family, own_key in stages if method == "forward" else reversed(stages):
            rows, log_jacobian = getattr(family, method)(rows, own_key, energy)
            total += log_jacobian
        return rows, total

    def forward(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        return self._apply("forward", rows, key, energy)

    def inverse(self, rows: Rows, key: PRNGKeyArray, energy: Potential) -> Moved:
        return self._apply("inverse", rows, key, energy)
