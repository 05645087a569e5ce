"""A learned sum of squares around each mode.

Most likelihoods are sums of squared misfits, each a much simpler function than their total. Such
an energy also follows a curved ridge past its data, where a quadratic plus a network does not.
The records hold NumPy arrays between rounds, and are pytrees inside compiled code.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...core.energy import Energy
from ...geometry.modes import Whitening

# Held any closer to the data, the network could not follow a curved ridge beyond them.
_FREE_REIN = 3


class Weights(NamedTuple):
    """What value regression fits. With all zero, the energy is the quadratic of `Network.base`."""

    level: Any
    shift: Any
    stretch: Any  # a full matrix, a lower triangle or a diagonal, told apart by length
    tail: Any  # Student-t tails
    hidden: Any
    bend: Any
    gates: Any  # a few learned scalars, as the hyperparameters of a hierarchical model would be
    shear: Any  # each mixes the misfits
    gain: Any  # and scales them
    head: Any


class Wall(NamedTuple):
    """A classifier of where the density is zero."""

    hidden: Any
    head: Any
    level: Any


class Support(NamedTuple):
    """Where calls have found high density. A network's promises count for little elsewhere."""

    anchors: Any
    reach: Any  # a point nearer than this to an anchor is supported
    floors: Any  # near each anchor, the energy may not be lower than this
    along: Any  # an affine form of `u`, between -1 and 1 as far as calls have gone along a ridge
    steepness: Any  # of the energy's root, past those ends


class Network(NamedTuple):
    whitening: Whitening
    base: Any  # the affine part of the misfits
    radius: Any  # there are no data beyond it
    weights: Weights
    wall: Wall | None
    firmness: Any  # of the wall
    support: Support


def inputs(whitening: Whitening, u: Any, xp: Any = jnp) -> Any:
    """Whitened coordinates, of a point or of rows. An angle enters by its sine and its cosine."""
    gap = u - whitening.centre
    if not whitening.angles.size:
        return gap @ whitening.inverse.T
    turn, angle = 2 * np.pi / whitening.periods, gap[..., whitening.angles]
    pick = xp.eye(gap.shape[-1])[whitening.angles]
    gap = gap * (1 - pick.sum(0)) + (xp.sin(turn * angle) / turn) @ pick
    spread = xp.linalg.norm(whitening.root[whitening.angles], axis=1)
    far_side = 2 * xp.sin(turn * angle / 2) ** 2 / (turn * spread)
    return xp.concatenate([gap @ whitening.inverse.T, far_side], axis=-1)


def stretch_matrix(stretch: Any, size: int) -> Array:
    if stretch.size == size**2:
        return stretch.reshape(size, size)
    if stretch.size == size:
        return jnp.diag(stretch)
    rows, columns = np.indices((size, size))
    place = np.where(rows >= columns, rows * (rows + 1) // 2 + columns, 0)
    return jnp.where(rows >= columns, stretch[place], 0)


def smooth_energy(weights: Weights, fixed: tuple[Any, Any], z: Array) -> Array:
    """The energy of one mode without its walls. `fixed` is its base and its radius."""
    base, radius = fixed
    near, _ = _confine(z, _FREE_REIN * radius)
    _, beyond = _confine(z, radius)
    hidden = _ramp(weights.hidden @ near)
    features = jnp.concatenate([near, hidden])
    gates = weights.gates @ features
    misfit = base[:, :-1] @ z + base[:, -1]
    if weights.stretch.size == z.size:
        misfit += weights.stretch * misfit
    elif weights.stretch.size:
        misfit += stretch_matrix(weights.stretch, z.size) @ misfit
    misfit += weights.shift + weights.bend @ hidden
    if weights.shear.size:
        misfit += gates[: len(weights.shear)] @ (weights.shear @ near)
    misfit *= jnp.exp(jnp.clip(weights.gain @ gates, -30, 30))
    heaviness = weights.tail**2 + 1e-6
    core = jnp.log1p(0.5 * heaviness * (misfit @ misfit)) / heaviness
    # The last term keeps the density proper, with the tails of a Student-t at their heaviest.
    return core + weights.head @ features + weights.level + (z.size + 2) * beyond


def wall_logit(wall: Wall, radius: Any, z: Array) -> Array:
    """The log-odds that the density is zero."""
    near, _ = _confine(z, radius)
    return wall.head @ _ramp(wall.hidden @ near) + wall.level


def network_energy(net: Network, u: Array) -> Array:
    z = inputs(net.whitening, u)
    energy = smooth_energy(net.weights, (net.base, net.radius), z)
    gaps = jnp.sum((z - net.support.anchors) ** 2, axis=1)
    floor, gap = net.support.floors[gaps.argmin()], gaps.min()
    excess = jnp.sqrt(jnp.maximum(gap / net.support.reach**2, 1)) - 1
    energy = jnp.logaddexp(2 * floor, 2 * energy) / 2 + (8 + z.size) * excess**2
    along = net.support.along[:-1] @ u + net.support.along[-1]
    energy += (net.support.steepness * jnp.maximum(jnp.abs(along) - 1, 0)) ** 2
    if net.wall is None:
        return energy
    # Lenient: a call wasted behind a wall costs less than a sliver missed in front of it.
    # The classifier is sure of itself even where it has no data, so its penalty grows slowly.
    penalty = jax.nn.softplus(wall_logit(net.wall, net.radius, z) - 2)
    return energy + net.firmness * jnp.log1p(penalty / net.firmness)


class SumOfSquares(Energy):
    """One mode's energy, in unconstrained coordinates."""

    network: Network

    def __call__(self, x: Float[Array, " d"]) -> Float[Array, ""]:
        return network_energy(self.network, x)


def _ramp(a: Array) -> Array:
    """Shaped like softplus, with no exponential to pay for."""
    return 0.5 * (a + jnp.sqrt(a * a + 4)) - 1


def _confine(z: Array, radius: Any) -> tuple[Array, Array]:
    """`z` held smoothly within `radius`, with a 1 for biases; and the log of how far out it was."""
    beyond = jnp.log1p((z @ z / radius**2) ** 4) / 8
    return jnp.append(z * jnp.exp(-beyond), 1), beyond
