"""The user's own energy, frozen. If the tail checks find it wanting, a learned one takes over."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core.energy import Energy
from ..core.errors import InputError
from ..core.geometry import Geometry, Mode
from ..core.settings import SETTINGS
from .differentiable import Differentiable
from .protocol import Data, Surrogate
from .values.surrogate import Values

_SECOND_CHANCES = 2  # with many ends to check, one may fail by chance


@dataclass(frozen=True, eq=False, kw_only=True)
class Given(Differentiable):
    given: Energy
    shift: float = 0.0  # an energy is known only up to a constant
    levels: tuple[float, ...]  # the true energies at the modes
    failures: int = 0

    improves: ClassVar[bool] = False

    @classmethod
    def begin(
        cls,
        geometry: Geometry,
        modes: Sequence[Mode],
        data: Data,
        rng: np.random.Generator,
        given: Any = None,
    ) -> Surrogate:
        levels = tuple(geometry.zero - mode.value for mode in modes)
        unshifted = cls(geometry=geometry, given=given, levels=levels)
        # The walkers' floor is set by the true calls, so the energy's lowest place must match them.
        lowest = unshifted.energy(
            np.vstack([modes[0].centre, geometry.unconstrain(data.pool)])
        ).min()
        if not np.isfinite(lowest):
            return unshifted._replaced("is not finite near the mode", rng)
        return replace(unshifted, shift=float(min(levels) - lowest))

    def jax_energy(self) -> Energy:
        space, transform = self.geometry.space, self.geometry.transform
        edges = transform.low, transform.high, transform.bend, space.low, space.period
        return _Unconstrained(self.given, np.array(self.shift), *edges)

    def fitted(self, data: Data, rng: np.random.Generator) -> Surrogate:
        true = self.geometry.energies(data.x, data.values)
        plausible = true < data.relevance.top + SETTINGS.fringe
        errors = self.energy(self.geometry.unconstrain(data.x[plausible])) - true[plausible]
        if np.ptp(np.quantile(errors, [0.5, 1])) < 2 * SETTINGS.underrated + 3 * data.noise:
            if self.failures < _SECOND_CHANCES:
                return replace(self, failures=self.failures + 1)
            return self._replaced("fits poorly", rng).fitted(data, rng)
        point = np.array2string(data.x[plausible][errors.argmax()], precision=4, threshold=12)
        fault = f"may confine the chains: the true density is far above it at {point}"
        return self._replaced(fault, rng).fitted(data, rng)

    def _replaced(self, fault: str, rng: np.random.Generator) -> Values:
        note = f"The given surrogate {fault}. One learned from the calls took its place."
        return replace(Values.gaussians(self.geometry, self.levels, rng), notes=(note,))


def check_energy(energy: Energy, dim: int) -> None:
    remedy = f"It must take a vector of {dim} and return one real number, using jax.numpy."
    try:
        with jax.enable_x64(True):
            output = eqx.filter_eval_shape(energy, np.zeros(dim))
            if scalar := getattr(output, "shape", None) == ():
                eqx.filter_eval_shape(jax.grad(energy), np.zeros(dim))
    except Exception as error:
        raise InputError(
            f"The surrogate cannot be evaluated and differentiated at a point like x0. {remedy} "
            f"It raised {type(error).__name__}: {error}"
        ) from error
    if not scalar:
        found = getattr(output, "shape", None)
        what = f"an array of shape {found}" if found else f"a {type(output).__name__}"
        raise InputError(f"The surrogate returns {what}. {remedy}")


class _Unconstrained(Energy):
    """An energy in the user's units, carried through `Transform.constrain`."""

    inner: Energy
    shift: np.ndarray
    low: np.ndarray
    high: np.ndarray
    bend: np.ndarray
    origin: np.ndarray
    period: np.ndarray

    def __call__(self, u: Float[Array, " d"]) -> Float[Array, ""]:
        def soft(gap: Array) -> Array:
            return self.bend * jax.nn.softplus(gap / self.bend)

        near_low = self.low + (soft(u - self.low) - soft(u - self.high))
        near_high = self.high - (soft(self.high - u) - soft(self.low - u))
        inside = u + (soft(self.low - u) - soft(u - self.high))
        x = jnp.where(u < self.low, near_low, jnp.where(u > self.high, near_high, inside))
        turns = self.period * jnp.floor((x - self.origin) / self.period)
        x -= jax.lax.stop_gradient(jnp.where(jnp.isfinite(self.period), turns, 0))
        slopes = jax.nn.log_sigmoid((u - self.low) / self.bend)
        slopes += jax.nn.log_sigmoid((self.high - u) / self.bend)
        return self.inner(x) + self.shift - jnp.sum(slopes)
