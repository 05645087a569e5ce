"""Training one mode's network on its calls: its weights and size, its support, and its wall."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from ...geometry.modes import Whitening
from ...geometry.transform import Transform
from .jacobian import flatten
from .regression import (
    Fit,
    Lesson,
    Size,
    blank_wall,
    blank_weights,
    fit_values,
    fit_wall,
    sizes,
    widen,
)
from .squares import LENIENCE, Network, Support

FIRST_DECAY = 1.0
_ITERATIONS = 24
_ANCHORS, _BOLDEST = 64, 2.2
_GOOD_FIT = 0.1  # nats. A network that fits its own data worse than this may grow
_WALL_LEAK = 0.08  # of the proposals. Those that test a wall from behind keep it in its place
_STEEPEST = 30.0  # a straightened ridge then ends a few per cent of its length past the calls


def gaussian(whitening: Whitening, level: float, rng: np.random.Generator) -> Network:
    """The smallest network, with the energy `level` at the whitening's centre."""
    width = len(whitening.centre) + len(whitening.angles)
    weights = blank_weights(width, sizes(width)[0], rng)._replace(level=np.array(level))
    radius = np.array(2 * np.sqrt(width) + 6)
    anywhere = Support(
        np.zeros((_ANCHORS, width)), np.array(1e6), np.full(_ANCHORS, level - 1e3),
        np.zeros(len(whitening.centre) + 1), np.zeros(()),
    )  # fmt: skip
    return Network(
        whitening, np.eye(width, width + 1), radius, weights, None, np.ones(()), anywhere
    )


def blanked(net: Network, lesson: Lesson, size: Size, rng: np.random.Generator) -> Network:
    """With the energy of its whitening's Gaussian again, at the level of the lesson."""
    heights = lesson.energy - lesson.barrier - np.sum(lesson.z**2, axis=1) / 2
    level = np.median(heights[lesson.energy <= max(lesson.relevance.reach, lesson.energy.min())])
    weights = blank_weights(width := len(net.base), size, rng)._replace(level=np.array(level))
    return net._replace(base=np.eye(width, width + 1), weights=weights)


def size_of(net: Network) -> Size:
    return Size(len(net.weights.hidden), len(net.weights.gates), len(net.weights.shear))


def grown(
    net: Network, decay: float, lesson: Lesson, noise: float, rng: np.random.Generator
) -> Fit:
    """Refitted. It grows while it falls short with data enough."""
    found, good = fit_values(net, lesson, decay, _ITERATIONS, rng), max(_GOOD_FIT, 1.1 * noise)
    ladder = sizes(len(net.base))
    # A bend that began the wrong way is a local minimum, whose misfit passes for noise.
    if found.error > good and found.decay > FIRST_DECAY:
        blank = blanked(net, lesson, ladder[0], rng)
        afresh = fit_values(blank, lesson, FIRST_DECAY, _ITERATIONS, rng)
        found = afresh if afresh.error < found.error / 2 else found
    for size in ladder:
        net = found.network
        if size > size_of(net) and found.error > good:
            if lesson.weights(lesson.energy).sum() < 0.7 * flatten(net.weights).size:
                break
            wider = net._replace(weights=widen(net.weights, size, rng))
            found = fit_values(wider, lesson, found.decay, _ITERATIONS, rng)
    return found


def support(z: np.ndarray, energy: np.ndarray, u: np.ndarray, transform: Transform) -> Support:
    """Around the dense calls, and out to where a parabola through each would stop being dense.

    So it grows quickly along a ridge that has not yet fallen, and nowhere else. But a
    straightening holds past the calls only if it has few terms, and the network cannot tell.
    """
    along, terms = np.zeros(u.shape[1] + 1), 1
    if transform.straightening and (j := transform.ridge_axis) is not None:
        along[[j, -1]] = np.array([2, -u[:, j].min() - u[:, j].max()]) / np.ptp(u[:, j])
        terms = transform.straightening.terms
    rise = np.maximum(energy - energy.min(), 1e-9)
    stretch = np.minimum(np.sqrt(rise.max() / rise), 1 + (_BOLDEST - 1) / terms**2)[:, None]
    places = np.vstack([z, z * (1 + stretch) / 2, z * stretch])
    anchors, gaps = [np.zeros(z.shape[1])], np.sum(places**2, axis=1)
    for _ in range(_ANCHORS - 1):  # as far apart as can be
        anchors.append(places[gaps.argmax()])
        gaps = np.minimum(gaps, np.sum((places - anchors[-1]) ** 2, axis=1))
    floors = np.full(_ANCHORS, energy.max())
    np.minimum.at(floors, cdist(places, anchors).argmin(1), np.tile(energy, 3))
    reach = np.array(max(np.sqrt(gaps.max()), 1))
    return Support(
        np.array(anchors), reach, floors - 2.5, along, np.array(min(2.0 * terms**2, _STEEPEST))
    )


def with_wall(
    net: Network,
    z: np.ndarray,
    blocked: np.ndarray,
    leak: float,
    rng: np.random.Generator,
) -> Network:
    """Refitted, and made firmer or softer to let through nearer the wanted share."""
    factor = np.clip(np.sqrt(leak / _WALL_LEAK), 0.7, 1.6) if net.wall else 1
    firmness = np.asarray(np.clip(net.firmness * factor, 0.7, len(net.base) + 2.0))
    wall = net.wall if net.wall and net.wall.head.any() else None
    if not blocked.any():
        return net._replace(wall=blank_wall(z.shape[1], rng), firmness=firmness)
    wall = fit_wall(wall or blank_wall(z.shape[1], rng), net.radius, z, blocked)
    return net._replace(wall=wall, firmness=firmness)


def strict(net: Network) -> Network:
    """With a steep wall, as no call rejects approximate draws. A steeper one would cut off mass."""
    assert net.wall is not None
    wall = net.wall._replace(head=4 * net.wall.head, level=4 * net.wall.level + LENIENCE)
    return net._replace(wall=wall, firmness=np.array(len(net.base) + 2.0))
