"""The one interface that samplers and objectives share."""

from __future__ import annotations

from abc import abstractmethod

import equinox as eqx
from jaxtyping import Array, Float


class Energy(eqx.Module):
    """Minus a log-density, up to a constant, written in JAX.

    Subclass it and define `__call__` for one point; leapfit differentiates and vectorises it.
    Array fields are its parameters. An energy given to `leapfit.sample` works in the user's units.
    """

    @abstractmethod
    def __call__(self, x: Float[Array, " d"]) -> Float[Array, ""]:
        """The energy at one point."""
