"""The energy of Kernel HMC: score-matched to the chains' own draws, and followed by leapfrog."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import stats

from ...core.compiled import on_cpu_in_double, quick_jit
from ...core.energy import Energy
from ...core.errors import InputError
from ...core.space import Space
from ...geometry.modes import Geometry, Whitening
from ...geometry.transform import Transform
from ...mcmc.exact import Move
from ...mcmc.leapfrog import place, trajectory
from .energies import FiniteEnergy, LiteEnergy
from .finite import RunningFit
from .lite import fit_lite
from .score_matching import FOLDS, Smoothing
from .settings import KernelLite, KernelSettings

_FREE_FITS = 3  # later ones keep their coordinates and smoothing, and only add draws
_FIDELITY = 0.97  # the energy's acceptance of its own trajectories: errors cost true calls
_RANDOM_WALK = 0.2  # of the moves
_LONGEST = 1.6  # standard deviations: a quarter of an orbit
_FEWEST_ROWS, _MOST_STEPS = 20, 60


class Kernels(NamedTuple):
    """The score-matched energy, with all that the move needs."""

    settings: KernelSettings
    transform: Transform
    whitening: Whitening  # the kernels' coordinates
    root: np.ndarray  # of the inverse mass
    energy: LiteEnergy | FiniteEnergy
    smoothing: Smoothing | None = None
    running: RunningFit | None = None
    fits: int = 0
    seen: int = 0  # steps of each chain
    length: float = _LONGEST  # of a trajectory
    longest_step: float = 0.5

    @classmethod
    def begin(
        cls, settings: KernelSettings, geometry: Geometry, x: np.ndarray, rng: np.random.Generator
    ) -> Kernels:
        """The points `x` show where the posterior is."""
        space = geometry.space
        if settings.samples is not None:
            return _paced(_frozen(settings, space, rng), np.asarray(settings.samples), rng)
        transform = replace(geometry.transform, straightening=None)
        whitening = Whitening.fit(space, transform.unconstrain(x))
        blank = _unit_gaussian(settings, space.dim)
        return _paced(cls(settings, transform, whitening, whitening.root, blank), x, rng)

    def fitted(
        self, space: Space, chains: np.ndarray, noise: float, rng: np.random.Generator
    ) -> Kernels:
        """To the chains' whole history, of shape (chains, n, d)."""
        moved = np.diff(chains[:, max(self.seen - 1, 0) :], axis=1).any(-1)
        # Noise caps the acceptance.
        share = moved.mean() / (2 * stats.norm.sf(noise / math.sqrt(2)))
        kernels = self._replace(length=min(self.length * math.exp(2 * share - 1), _LONGEST))
        if self.settings.samples is None:
            kernels = _learned(kernels, space, chains, rng)
        return _paced(kernels._replace(seen=chains.shape[1]), chains[:, -1], rng)

    @property
    def ready(self) -> bool:
        return self.seen > 0 if self.settings.samples is not None else self.fits > _FREE_FITS

    def move(self, space: Space, rng: np.random.Generator) -> Move:
        """A Metropolis proposal, in the run's parameters."""
        transform = self.transform

        def move(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            sizes, steps = _roll(self, len(x), rng)
            start = transform.unconstrain(x)
            u, kinetic, _ = _leap(self, start, sizes, steps, rng)
            # Where the kernels' force is wrong, only a move that ignores it gets a chain out.
            blind = rng.random(len(x)) < _RANDOM_WALK * (self.settings.step_size is None)
            lengths = 2.4 / math.sqrt(x.shape[1]) * np.exp(-rng.exponential(0.5, (len(x), 1)))
            u[blind] = (start + lengths * rng.normal(size=x.shape) @ self.root.T)[blind]
            kinetic[blind] = 0
            y = space.wrap(transform.constrain(u))
            y[~np.isfinite(kinetic)] = np.nan  # outside all bounds, so it costs no call
            return y, kinetic + transform.log_jacobian(y) - transform.log_jacobian(x)

        return move

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        with on_cpu_in_double(), np.errstate(all="ignore"):
            energies = jax.vmap(_Whitened.of(self))(jnp.asarray(self.transform.unconstrain(x)))
            return -np.asarray(energies) - self.transform.log_jacobian(x)


def check_samples(settings: KernelSettings, space: Space) -> None:
    if settings.samples is None:
        return
    rows = np.asarray(settings.samples)
    if rows.shape[1] != space.dim:
        raise InputError(
            f"samples has {rows.shape[1]} columns, and x0 has {space.dim} parameters. "
            "Give one row for each sample, and one column for each parameter."
        )
    for i in np.flatnonzero(np.ptp(rows, axis=0) == 0):
        raise InputError(
            f"{space.names[i]} is the same in every row of samples. Give rows that are spread "
            "like the posterior, or leave samples out."
        )
    if None in (settings.bandwidth, settings.regulariser) and len(rows) < 2 * FOLDS:
        raise InputError(
            f"samples has {len(rows)} rows, and cross-validation needs {2 * FOLDS}. "
            "Give more rows, or set both bandwidth and regulariser."
        )


def _unit_gaussian(settings: KernelSettings, dim: int) -> LiteEnergy | FiniteEnergy:
    """For the first round, which has no history. It has the shapes of a fitted energy."""
    matrix, vector = np.zeros((settings.size, dim)), np.zeros(settings.size)
    if isinstance(settings, KernelLite):
        return LiteEnergy(matrix, vector, np.array(1.0), np.array(1.0))
    return FiniteEnergy(matrix, vector, vector, np.array(1.0))


def _frozen(settings: KernelSettings, space: Space, rng: np.random.Generator) -> Kernels:
    """A setting given by hand is in the user's units. The others follow the samples' shape."""
    rows = np.asarray(settings.samples)
    centre = space.centre(rows)
    shape = Whitening.of(space, centre, np.diag(space.offset(rows, centre).std(0))).moved(
        space, rows
    )
    plain = Whitening.of(space, centre, np.eye(space.dim))
    kernels = Kernels(
        settings, Transform.identity(space.dim), shape if settings.bandwidth is None else plain,
        (shape if settings.step_size is None else plain).root, _unit_gaussian(settings, space.dim),
    )  # fmt: skip
    return _score_matched(kernels, kernels.whitening.whiten(rows), rng)._replace(running=None)


def _learned(
    kernels: Kernels, space: Space, chains: np.ndarray, rng: np.random.Generator
) -> Kernels:
    x = chains[:, chains.shape[1] // 3 :].reshape(-1, space.dim)  # their starts may coincide
    if len(np.unique(x, axis=0)) < _FEWEST_ROWS:
        return kernels
    if kernels.fits < _FREE_FITS:
        geometry = Geometry(space, kernels.transform, (kernels.whitening,), 0.0).refitted(x, rng)
        (whitening,) = geometry.whitenings
        kernels = kernels._replace(
            transform=geometry.transform, whitening=whitening, root=whitening.root,
            smoothing=None, running=None,
        )  # fmt: skip
    if kernels.running is None:
        return _score_matched(
            kernels, kernels.whitening.whiten(kernels.transform.unconstrain(x)), rng
        )
    new = kernels.transform.unconstrain(chains[:, kernels.seen :].reshape(-1, space.dim))
    running = kernels.running.updated(kernels.whitening.whiten(new))
    return kernels._replace(energy=running.energy(), running=running, fits=kernels.fits + 1)


def _score_matched(kernels: Kernels, z: np.ndarray, rng: np.random.Generator) -> Kernels:
    settings, kernels = kernels.settings, kernels._replace(fits=kernels.fits + 1)
    width, strength = kernels.smoothing or (settings.bandwidth, settings.regulariser)
    if not isinstance(settings, KernelLite):
        running = RunningFit.start(
            z, rng, size=settings.size, bandwidth=width, regulariser=strength
        )
        return kernels._replace(
            energy=running.energy(), smoothing=running.smoothing, running=running
        )
    lite, smoothing = fit_lite(z, rng, size=settings.size, bandwidth=width, regulariser=strength)
    # Kernels of no weight fill it up, so that a refit is not compiled again.
    spare = settings.size - len(lite.coefficients) if settings.samples is None else 0
    centres = np.pad(lite.centres, ((0, spare), (0, 0)))
    energy = LiteEnergy(
        centres, np.pad(lite.coefficients, (0, spare)), lite.bandwidth, lite.confinement
    )
    return kernels._replace(energy=energy, smoothing=smoothing)


def _paced(kernels: Kernels, x: np.ndarray, rng: np.random.Generator) -> Kernels:
    """Tuned on the energy's own error. On the true acceptance, the step would shrink for ever."""
    if kernels.settings.step_size is not None:
        return kernels
    step, u = 0.5, kernels.transform.unconstrain(x[rng.integers(len(x), size=32)])
    for trial in range(12):
        sizes, steps = rng.uniform(step / 2, step, len(u)), rng.integers(4, 13, len(u))
        loss = 1 - _leap(kernels, u, sizes, steps, rng)[2].mean()  # about the step squared
        factor = 0.2 if loss > 0.9 else ((1 - _FIDELITY) / max(loss, 1e-9)) ** (1 / (2 + trial / 3))
        step = min(1.0, step * min(factor, 2))
    return kernels._replace(longest_step=float(step))


def _roll(kernels: Kernels, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Step sizes and numbers of steps: from the user's ranges where given, or tuned ones."""
    size_range, step_range = cast(Any, (kernels.settings.step_size, kernels.settings.steps))
    length = kernels.length
    if size_range is None:
        top = min(kernels.longest_step, length / 0.75 / (np.mean(step_range) if step_range else 4))
        size_range = top / 2, top
    elif kernels.settings.samples is not None:  # the step is in the user's units
        length *= np.std(np.asarray(kernels.settings.samples), axis=0).max()
    if step_range is None:
        usual = min(length / np.mean(size_range), _MOST_STEPS)
        step_range = max(1, round(usual / 2)), max(1, round(usual * 1.5))
    steps = rng.integers(step_range[0], step_range[1], count, endpoint=True)
    return rng.uniform(size_range[0], size_range[1], count), steps


@on_cpu_in_double()
def _leap(
    kernels: Kernels, u: np.ndarray, sizes: np.ndarray, steps: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The ends; the fall in kinetic energy; and the chance that the energy itself would accept."""
    momenta = rng.normal(size=u.shape)
    found = _trajectories(_Whitened.of(kernels), kernels.root, u, momenta, sizes, steps)
    return tuple(map(np.array, found))


@quick_jit(eqx.filter_jit)
def _trajectories(energy: Energy, root: Array, *rows: Array) -> tuple[Array, Array, Array]:
    def one(
        position: Array, momentum: Array, size: Array, steps: Array
    ) -> tuple[Array, Array, Array]:
        start = place(energy, position)
        end, own = trajectory(energy, start, momentum, size, steps, root)
        kinetic = own + (end.energy - start.energy)
        return end.position, kinetic, jnp.nan_to_num(jnp.exp(jnp.minimum(own, 0)))

    return jax.vmap(one)(*rows)


class _Whitened(Energy):
    inner: Energy
    whitening: Whitening

    @classmethod
    def of(cls, kernels: Kernels) -> _Whitened:
        return cls(kernels.energy, kernels.whitening)

    def __call__(self, u: Float[Array, " d"]) -> Float[Array, ""]:
        # Leapfrog on a circle is reversible only if the force is periodic too.
        angles, periods = self.whitening.angles, self.whitening.periods
        gap = u - self.whitening.centre
        gap = gap.at[angles].add(-periods * jnp.round(gap[angles] / periods))
        return self.inner(self.whitening.inverse @ gap)
