"""Value regression: fit an energy to the values of calls, and a wall to those that had none."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit

from ...geometry.modes import Whitening
from ...geometry.transform import Transform
from ..protocol import Relevance
from .jacobian import flatten
from .levenberg import minimise
from .squares import Network, Wall, Weights, inputs, smooth_energy, stretch_matrix, wall_logit

_ACCURATE = 0.01  # nats: closer than acceptance needs, to follow ridges past the data
_MOST_DECAY = 20.0  # decay shrinks the weights, which asks for more decay: stop that spiral
_WALL_UNITS, _WALL_DECAY = 16, 0.2
_MOST_WEIGHTS = 2_400
_FREE_STRETCH = 256  # entries, beyond which each is held more firmly


class Size(NamedTuple):
    hidden: int
    gates: int
    shears: int


class Lesson(NamedTuple):
    """The calls of one mode."""

    z: np.ndarray  # a network's inputs
    energy: np.ndarray
    barrier: np.ndarray  # the part of that which the frame accounts for
    trust: np.ndarray
    relevance: Relevance
    # How fast weights fall past the posterior's bulk. While most draws are hopeless, their values
    # must show where the ridge is. Later they would only take the network's mind off the bulk.
    fading: float

    def weights(self, energy: np.ndarray) -> np.ndarray:
        return self.trust * self.relevance.squash(energy)[1] ** self.fading

    def predicted(self, net: Network) -> np.ndarray:
        return smooth_energies(net, self.z) + self.barrier

    def errors(self, net: Network) -> np.ndarray:
        own, true = (self.relevance.squash(e)[0] for e in (self.predicted(net), self.energy))
        return np.nan_to_num(np.abs(own - true), nan=np.inf)


class Fit(NamedTuple):
    network: Network
    decay: float  # for next time
    error: float  # the root mean square, in nats


def sizes(width: int) -> list[Size]:
    """The networks to grow through, for `width` inputs."""
    ladder = [Size(4, 1, 1), Size(16, 2, 2), Size(40, 4, 4)]
    if width > 16:
        spare = max(_MOST_WEIGHTS - _stretch_length(width) - 6 * width, 0) // (2 * width + 4)
        ladder = [Size(1, 1, 0), Size(min(spare, 8), 2, 0), Size(spare, 2, 0)]
    return sorted({size for size in ladder if size.hidden} or {Size(1, 1, 0)})


def blank_weights(width: int, size: Size, rng: np.random.Generator) -> Weights:
    hidden, gates, shears = size
    return Weights(
        level=np.zeros(()),
        shift=np.zeros(width),
        stretch=np.zeros(_stretch_length(width)),
        tail=np.array(0.1 / np.sqrt(width)),
        hidden=rng.normal(size=(hidden, width + 1)) * np.r_[np.full(width, width**-0.5), 1],
        bend=np.zeros((width, hidden)),
        gates=0.3 * rng.normal(size=(gates, width + 1 + hidden)) / np.sqrt(width + hidden),
        shear=np.zeros((shears, width, width + 1)),
        gain=np.zeros((width, gates)),
        head=np.zeros(width + 1 + hidden),
    )


def blank_wall(width: int, rng: np.random.Generator) -> Wall:
    hidden = 2 * rng.normal(size=(_WALL_UNITS, width + 1)) / np.sqrt(width)
    return Wall(hidden, np.zeros(_WALL_UNITS), np.array(-3.0))


def widen(weights: Weights, size: Size, rng: np.random.Generator) -> Weights:
    """A larger network that gives the same energy."""
    wider = blank_weights(len(weights.shift), size, rng)
    wider.gates[: len(weights.gates)] = 0
    for new, old in zip(wider, weights, strict=True):
        new[tuple(slice(length) for length in np.shape(old))] = old
    return wider


def fit_values(
    net: Network, lesson: Lesson, decay: float, iterations: int, rng: np.random.Generator
) -> Fit:
    relevance, trust, errors = lesson.relevance, lesson.trust, lesson.errors(net)
    # A hopeless point matters most while the surrogate takes it for a good one.
    weight = lesson.weights(np.fmin(lesson.energy, lesson.predicted(net)))
    knee = max(2 * float(np.quantile(errors, 0.5, weights=weight, method="inverted_cdf")), 0.3)
    kept = _select(
        np.maximum(weight, trust / 5),
        errors,
        max(1_500, 3 * flatten(net.weights).size) * (3 if knee > 1 else 1),
        rng,
    )
    z, barrier, weight = lesson.z[kept], lesson.barrier[kept], weight[kept]
    target = relevance.squash(lesson.energy[kept])[0]

    # Nor may a fit come to take it for a good one.
    least, guard = np.minimum(target, relevance.top + relevance.fade), trust[kept] - weight

    def huber(predicted: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        squashed, slope = relevance.squash(predicted + barrier)
        errors = np.array([squashed - target, np.minimum(squashed - least, 0)])
        weights, softness = (
            np.array([weight, guard * (squashed < least)]),
            np.sqrt(1 + (errors / knee) ** 2),
        )
        total = knee**2 * np.sum(weights * (softness - 1))
        return (
            total,
            slope * np.sum(weights * errors / softness, 0),
            slope**2 * np.sum(weights / softness, 0),
        )

    ones = Weights(*map(np.ones_like, net.weights))
    # Many small entries make a large stretch, and an ill-determined one can lose a direction.
    stretch = ones.stretch * max(ones.stretch.size / _FREE_STRETCH, 1) ** 2
    decayed = flatten(ones._replace(level=1e-6, stretch=stretch))
    model = partial(smooth_energy, base=net.base, radius=net.radius, z=z.T.copy())
    count = weight.sum()
    weights, total, determined = minimise(
        model, net.weights, huber, decay * decayed, iterations, 0.5 * count * _ACCURATE**2
    )
    # MacKay's rule: the decay that makes the data most probable.
    variance = max(2 * total / max(count - determined, 0.1 * count), _ACCURATE**2)
    probable = variance * determined / (decayed @ flatten(weights) ** 2)
    decay = float(np.clip(probable, decay / 30, min(decay * 30, _MOST_DECAY)))
    return Fit(_fold(net, weights), decay, float(np.sqrt(variance)))


def smooth_energies(net: Network, z: np.ndarray) -> np.ndarray:
    return smooth_energy(net.weights, net.base, net.radius, z.T.copy())[0]


def rebase(
    net: Network, old: Transform, whitening: Whitening, new: Transform, rng: np.random.Generator
) -> Network:
    """The same energy on the inputs of another whitening: exactly so, if the transform stays."""
    width = len(net.base)
    u = before = whitening.draw(2 * width + 100, rng)
    if new is not old:
        inside = new.interior(x := new.constrain(u)) & old.interior(x)
        u, before = u[inside], old.unconstrain(x[inside])
    after = np.column_stack([inputs(whitening, u), np.ones(len(u))])
    lift = np.linalg.lstsq(after, inputs(net.whitening, before))[0].T
    lift = np.vstack([lift, np.eye(width + 1)[-1]])

    def padded(size: int) -> np.ndarray:
        return linalg.block_diag(lift, np.eye(size - len(lift)))

    weights = net.weights._replace(
        hidden=net.weights.hidden @ lift,
        shear=net.weights.shear @ lift,
        gates=net.weights.gates @ padded(net.weights.gates.shape[1]),
        head=net.weights.head @ padded(len(net.weights.head)),
    )
    wall = net.wall and net.wall._replace(hidden=net.wall.hidden @ lift)
    return net._replace(whitening=whitening, base=net.base @ lift, weights=weights, wall=wall)


def fit_wall(wall: Wall, radius: np.ndarray, z: np.ndarray, blocked: np.ndarray) -> Wall:
    weight = np.where(blocked, 1.0, 3.0)

    def cross_entropy(logit: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        chance = expit(logit)
        total = float(weight @ np.logaddexp(0, np.where(blocked, -logit, logit)))
        error = chance - blocked
        return total, weight * error, weight * np.maximum(chance * (1 - chance), np.abs(error) / 20)

    decay = np.full(flatten(wall).size, _WALL_DECAY)
    model = partial(wall_logit, radius=radius, z=z.T.copy())
    return minimise(model, wall, cross_entropy, decay, iterations=30).parameters


def _stretch_length(width: int) -> int:
    if width <= 16:
        return width**2
    triangle = width * (width + 1) // 2
    return triangle if triangle <= _MOST_WEIGHTS else width


def _fold(net: Network, weights: Weights) -> Network:
    """Move the affine part into the base, so that decay pulls it to where it last was."""
    width = len(weights.shift)
    base = net.base + stretch_matrix(weights.stretch, width) @ net.base
    base[:, -1] += weights.shift
    folded = weights._replace(shift=np.zeros(width), stretch=np.zeros_like(weights.stretch))
    return net._replace(base=base, weights=folded)


def _select(
    weight: np.ndarray, errors: np.ndarray, most: int, rng: np.random.Generator
) -> np.ndarray:
    """At most `most` rows: the worst fitted, and a random share of the others that matter."""
    priority = weight / rng.exponential(size=len(weight))
    priority[np.argsort(-weight * errors)[: most // 6]] = np.inf
    return np.argsort(-priority, kind="stable")[:most]
