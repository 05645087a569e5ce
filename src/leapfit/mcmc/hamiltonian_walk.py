"""Walking on an energy that JAX can differentiate: HMC within modes, and jumps between them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..core.compiled import on_cpu_in_double, quick_jit
from ..core.energy import Energy
from ..core.geometry import Whitening
from ..core.settings import SETTINGS
from .hmc import metropolis, trajectory
from .leapfrog import Particle, Potential, place
from .mixing import moves_to_forget
from .tempering import Tempering

LANES = 16  # walkers go in blocks of this many, so that one compiled function serves all
_MOVES_A_DISPATCH, _BLOCK, _RUNGS = 8, 64, 4
_DURATION = 3.0  # the longest trajectory, in standard deviations: about half an orbit
_MOST_STEPS, _ACCEPTANCE = 300, 0.85
_WALKERS, _SNAPSHOTS = 3 * LANES, 16


class Landscape:
    """An energy and the whitenings of its modes, laid out once for many compiled calls."""

    @on_cpu_in_double()
    def __init__(self, energy: Energy, whitenings: Sequence[Whitening]) -> None:
        self.lone = len(whitenings) == 1 and not whitenings[0].angles.size
        arrays, rest = eqx.partition(energy, eqx.is_array)
        leaves, structure = jax.tree.flatten(rest)
        self.static, self.mode = (tuple(leaves), structure), whitenings[0]
        stacked = jax.tree.map(lambda *each: np.stack(each), *whitenings)
        self.arrays, self.whitenings = jax.device_put((arrays, stacked))

    @on_cpu_in_double()
    def energies(self, u: np.ndarray) -> np.ndarray:
        blocks = np.resize(u, (math.ceil(len(u) / _BLOCK), _BLOCK, u.shape[1]))
        parts = [_energies(self.static, self.arrays, block) for block in blocks]
        return np.nan_to_num(np.concatenate([[], *parts])[: len(u)], nan=np.inf, posinf=np.inf)


class HamiltonianWalk(NamedTuple):
    """The HMC parameters."""

    step_size: float = 0.5
    steps: int = 6  # in a trajectory
    moves: int = 4  # trajectories in a transition
    stretch: float = 0.0  # the step in the log of the radius, if there are such moves

    def tuned(
        self,
        landscape: Landscape,
        tempering: Tempering,
        starts: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[HamiltonianWalk, np.ndarray]:
        """Also gives the places that the walkers went to.

        The step suits the surrogate's own energy error. Tuned on the true model's acceptance, it
        would shrink for ever.
        """
        walk, u = self, starts[rng.integers(len(starts), size=_WALKERS)]
        for trial in range(20):
            u, acceptance = walk._run(landscape, tempering, u, 2, rng)
            # With uniform jitter, acceptance is about the share of step sizes that are stable.
            factor = max(acceptance / _ACCEPTANCE, 0.2) * (1.5 if acceptance > 0.96 else 1)
            step_size = float(np.clip(walk.step_size * factor, 1e-6, 1.5))
            steps = min(math.ceil(_DURATION / step_size), _MOST_STEPS)
            walk = walk._replace(step_size=step_size, steps=steps)
            if trial >= 2 and (0.88 < factor < 1.12 or step_size == 1.5):
                break
        # A trajectory changes the energy by about sqrt(d / 2), which in heavy tails is very little.
        heavy = landscape.lone and tempering(landscape.energies(u)).var() > u.shape[1]
        radii = np.log(np.linalg.norm(landscape.mode.whiten(u), axis=1) + 1e-9)
        walk = walk._replace(stretch=float(heavy and 1.5 * radii.std()))
        most = max(SETTINGS.most_leapfrog_steps // walk.steps, 2)
        spacing, trail = max(min(walk.moves // 2, most // 4), 2), []
        for _ in range(_SNAPSHOTS + 2):
            trail.append(u := walk._run(landscape, tempering, u, spacing, rng)[0])
        places = np.array(trail[2:])
        moves = int(np.clip(moves_to_forget(places, landscape.mode, spacing), 4, max(most, 4)))
        return walk._replace(moves=moves), places.reshape(-1, u.shape[1])

    def transition(
        self,
        landscape: Landscape,
        tempering: Tempering,
        u: np.ndarray,
        rng: np.random.Generator,
        share: float = 1.0,
    ) -> np.ndarray:
        """Reversible for the tempered energy. `share` is of the usual number of moves."""
        return self._run(landscape, tempering, u, math.ceil(share * self.moves), rng)[0]

    @on_cpu_in_double()
    def _run(
        self,
        landscape: Landscape,
        tempering: Tempering,
        u: np.ndarray,
        moves: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, float]:
        # A repeat of one reversible kernel is reversible, so the dispatches are equally long.
        dispatches, dim = math.ceil(moves / _MOVES_A_DISPATCH), u.shape[1]
        pace = float(self.step_size), int(self.steps), math.ceil(moves / dispatches)
        fixed = landscape.arrays, landscape.whitenings, Tempering(*map(float, tempering))
        ends, chances, u = [], [], self._stretched(landscape, tempering, u, rng)
        for block in np.resize(u, (math.ceil(len(u) / LANES), LANES, dim)):
            for _ in range(dispatches):
                momenta = rng.normal(size=(LANES, _MOVES_A_DISPATCH + 1, dim))
                uniforms = rng.random((LANES, _MOVES_A_DISPATCH + 1, 6))
                block, chance = _walk(landscape.static, *fixed, block, momenta, uniforms, *pace)
                chances.append(chance)
            ends.append(block)
        u = self._stretched(landscape, tempering, np.concatenate(ends)[: len(u)], rng)
        return u, float(np.mean(chances))

    def _stretched(
        self, landscape: Landscape, tempering: Tempering, u: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A Gibbs move along the ray from the centre, on a ladder of log radii."""
        if not (self.stretch and landscape.lone):
            return u
        (count, dim), centre = u.shape, landscape.mode.centre
        logs = np.arange(_RUNGS) - rng.integers(_RUNGS, size=(count, 1))
        logs = logs * self.stretch * rng.uniform(0.4, 1.2, (count, 1))
        rungs = u[:, None] + np.expm1(logs)[..., None] * (u - centre)[:, None]
        energies = tempering(landscape.energies(rungs.reshape(-1, dim))).reshape(count, _RUNGS)
        chosen = np.argmax(dim * logs - energies + rng.gumbel(size=logs.shape), axis=1)
        return np.where(np.isfinite(energies).any(1, keepdims=True), rungs[range(count), chosen], u)


def _assemble(static: Any, arrays: Any) -> Energy:
    return eqx.combine(arrays, jax.tree.unflatten(static[1], static[0]))


@quick_jit(static_argnums=0)
def _energies(static: Any, arrays: Any, rows: Array) -> Array:
    return jax.vmap(_assemble(static, arrays))(rows)


@quick_jit(static_argnums=0)
def _walk(
    static: Any,
    arrays: Any,
    whitenings: Whitening,
    tempering: Tempering,
    positions: Array,
    momenta: Array,
    uniforms: Array,
    step_size: float,
    steps: int,
    moves: int,
) -> tuple[Array, Array]:
    """The walkers' last positions, and the mean acceptance of their trajectories.

    Trajectories alternate with jumps between modes, with a jump at either end: a palindrome, so
    the whole is reversible.
    """
    energy, several = _assemble(static, arrays), len(whitenings.centre) > 1

    def potential(u: Array) -> Array:
        return tempering(energy(u), jnp)

    def walk(position: Array, momenta: Array, uniforms: Array) -> tuple[Array, Array]:
        def move(i: int, state: tuple[Particle, Array]) -> tuple[Particle, Array]:
            particle, total = state
            label, jitter, accept, source, target, jump = uniforms[i]
            k, shares = _draw_label(whitenings, particle.position, label)
            # Any step size down to zero may come up, so no part of the surrogate is too stiff.
            size, count = step_size * jitter * (i > 0), jnp.where(i > 0, steps, 1)
            root = whitenings.root[k]
            end, log_ratio = trajectory(potential, particle, momenta[i], size, count, root)
            if several:
                log_ratio += _log_shares(whitenings, end.position)[k] - shares[k]
            particle, chance = metropolis(particle, end, log_ratio, accept)
            if several:
                particle = _jump(potential, whitenings, particle, source, target, jump)
            return particle, total + chance * (i > 0)

        # Move 0 has no length and only finds the energy. A second copy of the network outside the
        # loop would double the time to compile.
        particle = Particle(position, jnp.array(jnp.inf, position.dtype), jnp.zeros_like(position))
        particle, total = jax.lax.fori_loop(0, moves + 1, move, (particle, jnp.zeros(())))
        return particle.position, total / moves

    return jax.vmap(walk)(positions, momenta, uniforms)


def standard(whitening: Whitening, u: Array) -> Array:
    """`Whitening.whiten`, for one point in compiled code."""
    gap, angles, periods = u - whitening.centre, whitening.angles, whitening.periods
    if angles.size:
        gap = gap.at[angles].add(-periods * jnp.round(gap[angles] / periods))
    return whitening.inverse @ gap


def _log_shares(whitenings: Whitening, u: Array) -> Array:
    z = jax.vmap(standard, (0, None))(whitenings, u)
    return jax.nn.log_softmax(-0.5 * jnp.sum(z * z, axis=1) - whitenings.log_volume)


def _draw_label(whitenings: Whitening, u: Array, uniform: Array) -> tuple[Array | int, Array]:
    """The mode to move in. Its chance depends on `u`, so it enters the acceptance ratio."""
    shares = _log_shares(whitenings, u)
    if len(shares) == 1:
        return 0, shares
    return jnp.sum(jnp.cumsum(jnp.exp(shares))[:-1] < uniform), shares


def _jump(
    potential: Potential,
    whitenings: Whitening,
    particle: Particle,
    label: Array,
    choice: Array,
    accept: Array,
) -> Particle:
    """Propose the point that has the same standard coordinates in another mode."""
    k, shares = _draw_label(whitenings, particle.position, label)
    j = (choice * len(shares)).astype(int)
    source, target = (jax.tree.map(lambda leaf, i=i: leaf[i], whitenings) for i in (k, j))
    gap = target.root @ standard(source, particle.position)
    end = place(potential, target.centre + gap)
    log_ratio = particle.energy - end.energy + target.log_volume - source.log_volume
    log_ratio += _log_shares(whitenings, end.position)[j] - shares[k]
    invertible = jnp.all(jnp.abs(gap[target.angles]) < target.periods / 2)
    return metropolis(particle, end, jnp.where(invertible, log_ratio, -jnp.inf), accept)[0]
