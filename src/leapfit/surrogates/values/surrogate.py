"""The default surrogate of one plain function: a network for each mode, fitted to its values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ...geometry.modes import Geometry, Mode, Whitening
from ...geometry.transform import Transform
from ..protocol import Data, Surrogate
from .jacobian import flatten
from .regression import (
    Fit,
    Size,
    blank_wall,
    blank_weights,
    fit_values,
    fit_wall,
    rebase,
    sizes,
    smooth_energies,
    widen,
)
from .squares import LENIENCE, Network, Support, inputs, network_energy

_ITERATIONS, _TRIAL_ITERATIONS = 24, 8
_FIRST_DECAY = 1.0
_ANCHORS, _BOLDEST = 64, 2.2
_BOLD_RADII = 6.0  # about as far as blind checks go
_GOOD_FIT = 0.1  # nats. A network that fits its own data worse than this may grow
_FRINGE = 3.0  # nats past the bulk: little mass, but on a curved ridge much of the variance
_WALL_SHARE = 0.02  # of the proposals. Fewer behind a wall are not worth a classifier
_WALL_LEAK = 0.08  # of the proposals. Those that test a wall from behind keep it in its place
_STEEPEST = 30.0  # a straightened ridge then ends a few per cent of its length past the calls


@dataclass(frozen=True, eq=False, kw_only=True)
class Values(Surrogate):
    networks: tuple[Network, ...]
    decays: tuple[float, ...]

    @classmethod
    def begin(
        cls, geometry: Geometry, modes: Sequence[Mode], data: Data, rng: np.random.Generator
    ) -> Surrogate:
        return Values.gaussians(geometry, [geometry.zero - mode.value for mode in modes], rng)

    @staticmethod
    def gaussians(geometry: Geometry, levels: Sequence[float], rng: np.random.Generator) -> Values:
        """One for each whitening, with these energies at their centres."""
        pairs = zip(geometry.whitenings, levels, strict=True)
        networks = tuple(_blank(whitening, level, None, rng) for whitening, level in pairs)
        return Values(geometry=geometry, networks=networks, decays=(_FIRST_DECAY,) * len(networks))

    @property
    def least_round(self) -> int:
        return max(super().least_round, flatten(self.networks[0].weights).size // 5)

    def most_unsure(
        self, u: np.ndarray, importance: np.ndarray, called: np.ndarray, count: int
    ) -> np.ndarray:
        """First those where only the envelope keeps the density down: it may cut through mass."""
        free = [smooth_energies(net, inputs(net.whitening, u)) for net in self.networks]
        unwalled = tuple(net._replace(wall=None) for net in self.networks)
        held = self if self.networks[0].wall is None else replace(self, networks=unwalled)
        vetoed = np.nan_to_num(held.energy(u) - np.min(free, axis=0))
        mass = importance * np.exp(np.minimum(vetoed, 50)) * (vetoed > _FRINGE - 1)
        suspects = np.argsort(-mass)[: min(np.sum(mass > importance.mean() / 4), count // 2)]
        others = super().most_unsure(u, importance, np.vstack([called, u[suspects]]), count)
        return np.r_[suspects, others[~np.isin(others, suspects)]][:count]

    @np.errstate(all="ignore")
    def energy(self, u: np.ndarray) -> np.ndarray:
        return -np.logaddexp.reduce([-network_energy(net, u)[0] for net in self.networks])

    @np.errstate(all="ignore")
    def gradient(self, u: np.ndarray) -> np.ndarray:
        if len(self.networks) == 1:
            return network_energy(self.networks[0], u)[1]()
        energies, gradients = zip(*(network_energy(net, u) for net in self.networks), strict=True)
        shares = softmax(-np.array(energies), axis=0)
        return np.einsum("kn,kni->ni", shares, [gradient() for gradient in gradients])

    def unconfined(self) -> Surrogate:
        endless = {"reach": np.array(1e6), "steepness": np.zeros(())}
        networks = (
            net._replace(support=net.support._replace(**endless), radius=_BOLD_RADII * net.radius)
            for net in self.networks
        )
        return replace(self, networks=tuple(networks))

    def regrouped(self, geometry: Geometry, kept: Sequence[int]) -> Surrogate:
        networks, decays = (tuple(each[k] for k in kept) for each in (self.networks, self.decays))
        return replace(self, geometry=geometry, networks=networks, decays=decays)  # type: ignore[arg-type]

    @property
    def microseconds(self) -> float:
        return (8 + self.geometry.space.dim / 4) * len(self.networks)

    def fitted(self, data: Data, rng: np.random.Generator) -> Surrogate:
        if (
            not data.recent.any()
        ):  # an optimiser's calls alone would teach it less than its Gaussians
            return self
        old = self.geometry
        new = old.refitted(data.typical(old), rng, data.settings.straighten)
        u, energy = new.unconstrain(data.x), new.energies(data.x, data.values)
        owners, relevant = new.owners(u), energy < data.relevance.reach
        blocked = ~np.isfinite(data.values)
        walled = self.networks[0].wall is not None or blocked[data.recent].mean() > _WALL_SHARE
        networks, decays = [], []
        fringe = max(_FRINGE, data.relevance.fade - 2)  # wider for a heavy tail
        for k, (net, decay) in enumerate(zip(self.networks, self.decays, strict=True)):
            whitening, own = new.whitenings[k], owners == k
            z = inputs(whitening, u)
            distance = np.linalg.norm(z, axis=1)
            radius = 1.5 * distance[own & relevant].max(initial=np.sqrt(new.space.dim) + 3)
            starts = [rebase(net, old.transform, whitening, new.transform, rng)]
            if new.transform is not old.transform:  # what it had learned may now mislead it
                level = np.mean((energy - distance**2 / 2)[own & relevant & data.recent])
                starts.append(_blank(whitening, level, _size_of(net), rng))
            starts = [start._replace(radius=np.array(radius)) for start in starts]
            usable = own & (distance < 2 * radius)
            net, rows = starts[0], usable & np.isfinite(energy)
            if rows.sum() > new.space.dim:
                net, decay, _ = _best_fit(
                    starts, decay, z[rows], energy[rows], data.trust[rows], data, rng
                )
            if (dense := own & (energy < data.relevance.top + fringe)).sum() > new.space.dim:
                net = net._replace(
                    support=_support(z[dense], energy[dense], u[dense], new.transform)
                )
            if walled:
                rows = usable & (blocked | relevant) & (data.trust == 1)
                net = _with_wall(net, starts[0], z[rows], blocked[rows], data.blocked, rng)
                net = _strict(net) if data.is_final else net
            networks.append(net)
            decays.append(decay)
        return replace(self, geometry=new, networks=tuple(networks), decays=tuple(decays))


def _blank(
    whitening: Whitening, level: float, size: Size | None, rng: np.random.Generator
) -> Network:
    width = len(whitening.centre) + len(whitening.angles)
    weights = blank_weights(width, size or sizes(width)[0], rng)._replace(level=np.array(level))
    radius = np.array(2 * np.sqrt(width) + 6)
    anywhere = Support(
        np.zeros((_ANCHORS, width)), np.array(1e6), np.full(_ANCHORS, level - 1e3),
        np.zeros(len(whitening.centre) + 1), np.zeros(()),
    )  # fmt: skip
    return Network(
        whitening, np.eye(width, width + 1), radius, weights, None, np.ones(()), anywhere
    )


def _size_of(net: Network) -> Size:
    return Size(len(net.weights.hidden), len(net.weights.gates), len(net.weights.shear))


def _best_fit(
    starts: list[Network],
    decay: float,
    z: np.ndarray,
    energy: np.ndarray,
    trust: np.ndarray,
    data: Data,
    rng: np.random.Generator,
) -> Fit:
    """From the most promising start. The network grows while it falls short with data enough."""

    def fit(net: Network, decay: float, iterations: int) -> Fit:
        return fit_values(net, z, energy, trust, data.relevance, decay, iterations, rng)

    def shortfall(net: Network) -> float:
        predicted, (target, slope) = smooth_energies(net, z), data.relevance.squash(energy)
        errors = np.nan_to_num(data.relevance.squash(predicted)[0] - target, nan=np.inf)
        return float(np.average(np.log1p(np.abs(errors)), weights=trust * slope**2))

    net = starts[0]
    if len(starts) > 1:
        net = min((fit(start, decay, _TRIAL_ITERATIONS).network for start in starts), key=shortfall)
    found, relevant = fit(net, decay, _ITERATIONS), energy < data.relevance.reach
    good = max(_GOOD_FIT, 1.1 * data.noise)
    # A bend that began the wrong way is a local minimum, whose misfit passes for noise.
    if found.error > good and found.decay > _FIRST_DECAY and relevant.any():
        level = np.mean((energy - np.sum(z**2, axis=1) / 2)[relevant])
        blank = _blank(net.whitening, level, None, rng)
        afresh = fit(
            net._replace(base=blank.base, weights=blank.weights), _FIRST_DECAY, _ITERATIONS
        )
        found = afresh if afresh.error < found.error / 2 else found
    for size in sizes(len(net.base)):
        net = found.network
        if size > _size_of(net) and found.error > good:
            if relevant.sum() < 0.7 * flatten(net.weights).size:
                break
            found = fit(
                net._replace(weights=widen(net.weights, size, rng)), found.decay, _ITERATIONS
            )
    return found


def _support(z: np.ndarray, energy: np.ndarray, u: np.ndarray, transform: Transform) -> Support:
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


def _with_wall(
    net: Network,
    earlier: Network,
    z: np.ndarray,
    blocked: np.ndarray,
    leak: float,
    rng: np.random.Generator,
) -> Network:
    """Refitted, and made firmer or softer to let through nearer the wanted share."""
    factor = np.clip(np.sqrt(leak / _WALL_LEAK), 0.7, 1.6) if earlier.wall else 1
    firmness = np.asarray(np.clip(earlier.firmness * factor, 0.7, len(net.base) + 2.0))
    wall = earlier.wall if earlier.wall and earlier.wall.head.any() else None
    if not blocked.any():
        return net._replace(wall=blank_wall(z.shape[1], rng), firmness=firmness)
    wall = fit_wall(wall or blank_wall(z.shape[1], rng), net.radius, z, blocked)
    return net._replace(wall=wall, firmness=firmness)


def _strict(net: Network) -> Network:
    """With a steep wall, as no call rejects approximate draws. A steeper one would cut off mass."""
    assert net.wall is not None
    wall = net.wall._replace(head=4 * net.wall.head, level=4 * net.wall.level + LENIENCE)
    return net._replace(wall=wall, firmness=np.array(len(net.base) + 2.0))
