"""The learned surrogate between rounds: an energy, its coordinates, and how it is refitted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from ..core.compiled import quick_jit
from ..core.space import Space
from ..surrogates.values.chunks import in_chunks
from ..surrogates.values.regression import (
    Relevance,
    blank_wall,
    blank_weights,
    fit_values,
    fit_wall,
    sizes,
    widen,
)
from ..surrogates.values.squares import Frame, Mode, SumOfSquares, inputs, mode_energy
from .climb import Peak
from .frames import make_frame, moved_frame, rebase
from .warp import Warp

_FIRST_DECAY = 1.0
_WALL_LEAK = 0.08  # of proposals: those that test a wall from behind keep it in the right place
_WALL_SHARE = 0.02  # of proposals: fewer than this behind a wall are not worth a classifier


class Data(NamedTuple):
    """Points to learn from, in the user's units."""

    x: np.ndarray
    values: np.ndarray  # not finite behind a wall, and where a call failed
    trust: np.ndarray
    recent: np.ndarray  # walkers proposed it lately, so it shows where the posterior is


@dataclass(frozen=True, eq=False)
class Surrogate:
    warp: Warp
    zero: float  # the log-density that has energy 0, so that values near -1e9 lose no digits
    modes: tuple[Mode, ...]
    decays: tuple[float, ...]
    size: int = 0  # the place of the networks in `sizes`

    @classmethod
    def at_peaks(
        cls, space: Space, warp: Warp, peaks: Sequence[Peak], rng: np.random.Generator
    ) -> Surrogate:
        """A Gaussian at each peak."""
        surrogate = cls(warp, max(peak.value for peak in peaks), (), ())
        for peak in peaks:
            surrogate = surrogate.with_peak(space, peak, rng)
        return surrogate

    def with_peak(self, space: Space, peak: Peak, rng: np.random.Generator) -> Surrogate:
        width = space.dim + int(space.periodic.sum())
        weights = blank_weights(width, sizes(width)[self.size], rng)
        weights = weights._replace(level=np.array(self.zero - peak.value))
        frame, radius = make_frame(space, peak.centre, peak.root), 2 * np.sqrt(width) + 6
        wall = blank_wall(width, rng) if self.walled else None
        mode = Mode(frame, np.eye(width, width + 1), np.array(radius), weights, wall, np.ones(()))
        return replace(self, modes=(*self.modes, mode), decays=(*self.decays, _FIRST_DECAY))

    @property
    def walled(self) -> bool:
        return any(mode.wall for mode in self.modes)

    @property
    def spread(self) -> np.ndarray:
        """Of each parameter in its widest mode, in the user's units."""
        centres = np.array([frame.centre for frame in self.frames])
        lengths = np.array([np.linalg.norm(frame.root, axis=1) for frame in self.frames])
        return (
            np.max(self.warp.bounded(centres + lengths) - self.warp.bounded(centres - lengths), 0)
            / 2
        )

    @cached_property
    def energy(self) -> SumOfSquares:
        return SumOfSquares(jax.tree.map(lambda *leaves: np.stack(leaves), *self._padded))

    @cached_property
    def _padded(self) -> list[Mode]:
        """The modes at their largest size, so that growth does not compile the walk again."""
        largest, rng = sizes(len(self.modes[0].base))[-1], np.random.default_rng(0)
        return [mode._replace(weights=widen(mode.weights, largest, rng)) for mode in self.modes]

    @cached_property
    def _on_device(self) -> list[Mode]:
        return jax.device_put(self._padded)

    @property
    def can_grow(self) -> bool:
        return self.size + 1 < len(sizes(len(self.modes[0].base)))

    def mode_energies(self, u: np.ndarray) -> np.ndarray:
        """(modes, points)."""
        parts = [in_chunks(partial(_energies, mode), u) for mode in self._on_device]
        return np.nan_to_num(parts, nan=np.inf, posinf=np.inf)

    def energies(self, u: np.ndarray) -> np.ndarray:
        return -np.logaddexp.reduce(-self.mode_energies(u))

    def true_energies(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        """What `energies` should give. Infinite without a value, or where `x` rounds to a bound."""
        usable = np.isfinite(values) & self.warp.interior(x)
        return np.where(usable, self.zero - values - self.warp.log_jacobian(x), np.inf)

    def grown(self, rng: np.random.Generator) -> Surrogate:
        size = sizes(len(self.modes[0].base))[self.size + 1]
        modes = (mode._replace(weights=widen(mode.weights, size, rng)) for mode in self.modes)
        return replace(self, modes=tuple(modes), size=self.size + 1)

    def firmed(self, blocked: float) -> Surrogate:
        """With walls that let through nearer the wanted share, given the share that they did."""
        factor = float(np.clip(np.sqrt(blocked / _WALL_LEAK), 0.7, 1.6)) if self.walled else 1
        modes = (
            mode._replace(
                firmness=np.asarray(np.clip(mode.firmness * factor, 0.7, len(mode.base) + 2))
            )
            for mode in self.modes
        )
        return replace(self, modes=tuple(modes))

    def refitted(
        self,
        space: Space,
        data: Data,
        relevance: Relevance,
        iterations: int,
        rewarp: bool,
        rng: np.random.Generator,
    ) -> Surrogate:
        energy = self.true_energies(data.x, data.values)
        relevant = energy < relevance.top + 2 * relevance.fade
        owner = np.zeros(len(energy), dtype=int)
        if len(self.modes) > 1:
            owner = self.mode_energies(self.warp.free(data.x)).argmin(0)
        new, typical = self, data.recent & relevant
        if rewarp and len(self.modes) == 1:
            new = replace(self, warp=self.warp.refitted(data.x[typical], space))
        if new.warp is not self.warp:  # keep the energies of typical points where they were
            rise = np.mean(new.true_energies(data.x, data.values)[typical] - energy[typical])
            new = replace(new, zero=self.zero - float(rise))
            energy = new.true_energies(data.x, data.values)
        u, blocked = new.warp.free(data.x), ~np.isfinite(data.values)
        walled = self.walled or blocked[data.recent].mean() > _WALL_SHARE

        modes, decays = [], []
        for k, (mode, decay) in enumerate(zip(self.modes, self.decays, strict=True)):
            own = owner == k
            frame = moved_frame(space, mode.frame, u[own & typical], new.warp is not self.warp)
            mode = rebase(mode, self.warp, frame, new.warp, rng)
            z = inputs(frame, u, np)
            distance = np.linalg.norm(z, axis=1)
            radius = 1.5 * distance[own & relevant].max(initial=np.sqrt(space.dim) + 3)
            mode, usable = mode._replace(radius=np.array(radius)), own & (distance < 2 * radius)
            if (rows := usable & np.isfinite(energy)).sum() > space.dim:
                mode, decay = fit_values(
                    mode, z[rows], energy[rows], data.trust[rows], relevance, decay, iterations, rng
                )
            if walled:
                rows = usable & (blocked | relevant) & (data.trust == 1)
                mode = fit_wall(mode, z[rows], blocked[rows], rng)
            modes.append(mode)
            decays.append(decay)
        return replace(new, modes=tuple(modes), decays=tuple(decays))

    @property
    def frames(self) -> list[Frame]:
        return [mode.frame for mode in self.modes]


@quick_jit()
def _energies(mode: Mode, rows: Any) -> Any:
    return jax.vmap(mode_energy, (None, 0))(mode, rows)
