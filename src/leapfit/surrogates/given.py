"""The user's own energy, frozen. If the checks find it wanting, a learned one takes over."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import equinox as eqx
import jax
import numpy as np

from ..core.energy import Energy
from ..core.errors import InputError
from ..geometry.modes import Geometry, Mode
from .compiled import Compiled
from .protocol import Data, Surrogate
from .values.surrogate import Values

_SECOND_CHANCES = 2  # with many ends to check, one may fail by chance


@dataclass(frozen=True, eq=False, kw_only=True)
class Given(Surrogate):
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

    def energy(self, u: np.ndarray) -> np.ndarray:
        x, transform = self.geometry.constrain(u), self.geometry.transform
        energy = self._compiled(x)[0] + self.shift - transform.log_jacobian(x)
        return np.where(transform.interior(x), energy, np.inf)

    def gradient(self, u: np.ndarray) -> np.ndarray:
        x, transform = self.geometry.constrain(u), self.geometry.transform
        slope, step = transform.derivative(u, x), 1e-4 * transform.bend
        growth = (
            np.log(transform.derivative(u + step, transform.constrain(u + step)) / slope) / step
        )
        return self._compiled(x)[1] * slope - growth

    def regrouped(self, geometry: Geometry, kept: Sequence[int]) -> Surrogate:
        return replace(self, geometry=geometry, levels=tuple(self.levels[k] for k in kept))

    @cached_property
    def _compiled(self) -> Compiled:
        return Compiled(self.given)

    def fitted(self, data: Data, rng: np.random.Generator) -> Surrogate:
        true = self.geometry.energies(data.x, data.values)
        plausible = true < data.relevance.top + data.relevance.fade
        errors = self.energy(self.geometry.unconstrain(data.x[plausible])) - true[plausible]
        if np.ptp(np.quantile(errors, [0.5, 1])) < 2 * data.settings.underrated + 3 * data.noise:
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
