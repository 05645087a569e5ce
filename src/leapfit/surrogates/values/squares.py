"""A learned sum of squares around each mode.

Most likelihoods are sums of squared misfits, each a much simpler function than their total. Such
an energy also follows a curved ridge past its data, where a quadratic plus a network does not.

The derivatives are written out, since a walk makes so many small evaluations that JAX's dispatch
would take most of a run's time. Within a network, each column of an array is one point.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ...geometry.modes import Whitening

# Held any closer to the data, the network could not follow a curved ridge beyond them.
_FREE_REIN = 3
LENIENCE = 2.0  # in the log-odds of a wall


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


class Slopes(NamedTuple):
    """Of a network's value at each point."""

    by_inputs: np.ndarray
    layers: Callable[[], list[tuple[np.ndarray, np.ndarray]]]  # by its weights, as `Jacobian` takes


Evaluated = tuple[np.ndarray, Callable[[], Slopes]]


def inputs(whitening: Whitening, u: np.ndarray) -> np.ndarray:
    """The whitened coordinates of each row. An angle enters by its sine and its cosine."""
    gap = u - whitening.centre
    if not whitening.angles.size:
        return gap @ whitening.inverse.T
    turn, spread = _turns(whitening)
    angle = turn * gap[:, whitening.angles]
    gap[:, whitening.angles] = np.sin(angle) / turn
    return np.hstack([gap @ whitening.inverse.T, 2 * np.sin(angle / 2) ** 2 / (turn * spread)])


def _pull_back_inputs(whitening: Whitening, u: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    found = slopes[:, : u.shape[1]] @ whitening.inverse
    if whitening.angles.size:
        turn, spread = _turns(whitening)
        angle = turn * (u - whitening.centre)[:, whitening.angles]
        found[:, whitening.angles] *= np.cos(angle)
        found[:, whitening.angles] += slopes[:, u.shape[1] :] * np.sin(angle) / spread
    return found


def _turns(whitening: Whitening) -> tuple[np.ndarray, np.ndarray]:
    """The radians in a unit of each angle, and its spread."""
    return 2 * np.pi / whitening.periods, np.linalg.norm(whitening.root[whitening.angles], axis=1)


def stretch_matrix(stretch: np.ndarray, size: int) -> np.ndarray:
    if stretch.size == size**2:
        return stretch.reshape(size, size)
    if stretch.size == size:
        return np.diag(stretch)
    matrix = np.zeros((size, size))
    matrix[np.tri(size, dtype=bool)] = stretch
    return matrix


def _stretch_layers(length: int, slopes: np.ndarray, plain: np.ndarray) -> list[tuple]:
    if length == len(plain) ** 2:
        return [(slopes, plain)]
    first = np.arange(len(plain)) * (length == len(plain))
    return [(slopes[i : i + 1], plain[start : i + 1]) for i, start in enumerate(first)]


def smooth_energy(weights: Weights, base: np.ndarray, radius: Any, z: np.ndarray) -> Evaluated:
    """The energy of one mode without its walls."""
    (width, count), shears = z.shape, len(weights.shear)
    squares = np.einsum("in,in->n", z, z)
    near, pull_back_near = _confine(z, squares, _FREE_REIN * radius)
    beyond, outwards = _beyond(squares, radius)
    hidden, rise = _ramp(weights.hidden @ near)
    features = np.vstack([near, hidden])
    gates, shear = weights.gates @ features, weights.shear.reshape(-1, width + 1)
    plain, stretch = base[:, :-1] @ z + base[:, -1:], stretch_matrix(weights.stretch, width)
    sheared = (shear @ near).reshape(shears, width, count)
    misfit = plain + stretch @ plain + weights.shift[:, None] + weights.bend @ hidden
    misfit += np.einsum("kn,kin->in", gates[:shears], sheared)
    log_gain = weights.gain @ gates
    misfit *= (gain := np.exp(log_gain.clip(-30, 30)))
    heaviness, half = weights.tail**2 + 1e-6, np.einsum("in,in->n", misfit, misfit) / 2
    core = np.log1p(heaviness * half) / heaviness

    def slopes() -> Slopes:
        by_half = 1 / (1 + heaviness * half)
        by_misfit = by_half * misfit * gain
        by_log_gain = by_half * misfit * misfit * (np.abs(log_gain) < 30)
        by_gates = weights.gain.T @ by_log_gain
        by_gates[:shears] += np.einsum("in,kin->kn", by_misfit, sheared)
        by_features = weights.gates.T @ by_gates + weights.head[:, None]
        by_hidden = (by_features[width + 1 :] + weights.bend.T @ by_misfit) * rise()
        by_sheared = (gates[:shears, None] * by_misfit).reshape(len(shear), count)
        by_near = by_features[: width + 1] + weights.hidden.T @ by_hidden + shear.T @ by_sheared
        by_inputs = base[:, :-1].T @ (by_misfit + stretch.T @ by_misfit) + pull_back_near(by_near)

        def layers() -> list[tuple[np.ndarray, np.ndarray]]:
            one, by_tail = near[-1:], 2 * weights.tail * (half * by_half - core) / heaviness
            return [
                (one, one), (by_misfit, one),
                *_stretch_layers(weights.stretch.size, by_misfit, plain), (by_tail[None], one),
                (by_hidden, near), (by_misfit, hidden), (by_gates, features), (by_sheared, near),
                (by_log_gain, gates), (one, features),
            ]  # fmt: skip

        return Slopes(by_inputs + (width + 2) * outwards * z, layers)

    # The last term keeps the density proper, with the tails of a Student-t at their heaviest.
    return core + weights.head @ features + weights.level + (width + 2) * beyond, slopes


def wall_logit(wall: Wall, radius: Any, z: np.ndarray) -> Evaluated:
    """The log-odds that the density is zero."""
    near, pull_back_near = _confine(z, np.einsum("in,in->n", z, z), radius)
    hidden, rise = _ramp(wall.hidden @ near)

    def slopes() -> Slopes:
        by_hidden, one = wall.head[:, None] * rise(), near[-1:]
        layers = [(by_hidden, near), (one, hidden), (one, one)]
        return Slopes(pull_back_near(wall.hidden.T @ by_hidden), lambda: layers)

    return wall.head @ hidden + wall.level, slopes


def network_energy(net: Network, u: np.ndarray) -> tuple[np.ndarray, Callable[[], np.ndarray]]:
    """At each row, with infinity in place of NaN; and a function that gives its gradients."""
    rows, support = inputs(net.whitening, u), net.support
    z = np.ascontiguousarray(rows.T)
    smooth, smooth_slopes = smooth_energy(net.weights, net.base, net.radius, z)
    nearest = (rows @ support.anchors.T - np.sum(support.anchors**2, axis=1) / 2).argmax(1)
    gaps, floor = z - support.anchors[nearest].T, support.floors[nearest]
    distance = np.maximum(np.sqrt(np.einsum("in,in->n", gaps, gaps)) / support.reach, 1)
    along = u @ support.along[:-1] + support.along[-1]
    past = support.steepness * (along - along.clip(-1, 1))
    energy = np.logaddexp(2 * floor, 2 * smooth) / 2 + (8 + len(z)) * (distance - 1) ** 2 + past**2
    if net.wall is not None:
        # Lenient: a call wasted behind a wall costs less than a sliver missed in front of it.
        # The classifier is sure of itself even where it has no data, so its penalty grows slowly.
        logit, wall_slopes = wall_logit(net.wall, net.radius, z)
        penalty = np.logaddexp(0, logit - LENIENCE) / net.firmness
        energy += net.firmness * np.log1p(penalty)

    def gradient() -> np.ndarray:
        slopes = expit(2 * (smooth - floor)) * smooth_slopes().by_inputs
        slopes += 2 * (8 + len(z)) * (1 - 1 / distance) / support.reach**2 * gaps
        if net.wall is not None:
            slopes += expit(logit - LENIENCE) / (1 + penalty) * wall_slopes().by_inputs
        ends = 2 * support.steepness * past[:, None] * support.along[:-1]
        return _pull_back_inputs(net.whitening, u, slopes.T) + ends

    return np.where(np.isnan(energy), np.inf, energy), gradient


def _ramp(a: np.ndarray) -> tuple[np.ndarray, Callable[[], np.ndarray]]:
    """Shaped like softplus, with no exponential to pay for. Also gives its slope."""
    root = np.sqrt(a * a + 4)
    raised = (a + root) / 2
    return raised - 1, lambda: raised / root


def _beyond(squares: np.ndarray, radius: Any) -> tuple[np.ndarray, np.ndarray]:
    """The log of how many radii out each point is, or 0 inside; and its gradient over the point."""
    ratio = squares / radius**2
    cube = ratio * ratio * ratio
    return np.log1p(cube * ratio) / 8, cube / (1 + cube * ratio) / radius**2


def _confine(z: np.ndarray, squares: np.ndarray, radius: Any) -> tuple[np.ndarray, Callable]:
    """`z` held smoothly within `radius`, with a 1 for biases; and the way back for slopes."""
    beyond, outwards = _beyond(squares, radius)
    near = np.ones((len(z) + 1, z.shape[1]))
    np.multiply(z, shrinking := np.exp(-beyond), out=near[:-1])

    def pull_back(slopes: np.ndarray) -> np.ndarray:
        return (
            shrinking * slopes[:-1] - np.einsum("in,in->n", slopes[:-1], near[:-1]) * outwards * z
        )

    return near, pull_back
