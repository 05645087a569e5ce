"""The default surrogate of one plain function: a network for each mode, fitted to its values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from ...geometry.modes import Geometry, Mode, Whitening, carried
from ..protocol import Data, Surrogate
from .frame import Frame
from .jacobian import flatten
from .regression import Lesson, fit_values, rebase, smooth_energies
from .squares import Network, inputs, network_energy
from .training import FIRST_DECAY, blanked, gaussian, grown, size_of, strict, support, with_wall

_TRIAL_ITERATIONS = 8
_BOLD_RADII = 6.0  # about as far as blind checks go
_FRINGE = 3.0  # nats past the bulk: little mass, but on a curved ridge much of the variance
_WALL_SHARE = 0.02  # of the proposals. Fewer behind a wall are not worth a classifier
_SETTLED = 0.7  # the acceptance from which another frame is not worth a trial


@dataclass(frozen=True, eq=False, kw_only=True)
class Values(Surrogate):
    networks: tuple[Network, ...]
    decays: tuple[float, ...]
    is_flat: bool = False  # its frame

    @classmethod
    def begin(
        cls, geometry: Geometry, modes: Sequence[Mode], data: Data, rng: np.random.Generator
    ) -> Surrogate:
        return Values.gaussians(geometry, [geometry.zero - mode.value for mode in modes], rng)

    @staticmethod
    def gaussians(geometry: Geometry, levels: Sequence[float], rng: np.random.Generator) -> Values:
        """One for each whitening, with these energies at their centres."""
        pairs = zip(geometry.whitenings, levels, strict=True)
        networks = tuple(gaussian(whitening, level, rng) for whitening, level in pairs)
        return Values(geometry=geometry, networks=networks, decays=(FIRST_DECAY,) * len(networks))

    @property
    def frame(self) -> Frame:
        return Frame(self.geometry.transform, self.is_flat)

    @property
    def least_round(self) -> int:
        return max(super().least_round, flatten(self.networks[0].weights).size // 5)

    def most_unsure(
        self, u: np.ndarray, importance: np.ndarray, called: np.ndarray, count: int
    ) -> np.ndarray:
        """First those where only the envelope keeps the density down: it may cut through mass."""
        v = self.frame.place(u)
        free = [smooth_energies(net, inputs(net.whitening, v)) for net in self.networks]
        unwalled = tuple(net._replace(wall=None) for net in self.networks)
        held = self if self.networks[0].wall is None else replace(self, networks=unwalled)
        vetoed = np.nan_to_num(held.energy(u) - self.frame.barrier(u) - np.min(free, axis=0))
        mass = importance * np.exp(np.minimum(vetoed, 50)) * (vetoed > _FRINGE - 1)
        suspects = np.argsort(-mass)[: min(np.sum(mass > importance.mean() / 4), count // 2)]
        others = super().most_unsure(u, importance, np.vstack([called, u[suspects]]), count)
        return np.r_[suspects, others[~np.isin(others, suspects)]][:count]

    @np.errstate(all="ignore")
    def energy(self, u: np.ndarray) -> np.ndarray:
        v = self.frame.place(u)
        energy = -np.logaddexp.reduce([-network_energy(net, v)[0] for net in self.networks])
        return np.fmin(energy + self.frame.barrier(u), np.inf)

    @np.errstate(all="ignore")
    def gradient(self, u: np.ndarray) -> np.ndarray:
        v = self.frame.place(u)
        if len(self.networks) == 1:
            return self.frame.gradient(u, network_energy(self.networks[0], v)[1]())
        energies, gradients = zip(*(network_energy(net, v) for net in self.networks), strict=True)
        shares = softmax(-np.array(energies), axis=0)
        return self.frame.gradient(u, np.einsum("kn,kni->ni", shares, [g() for g in gradients]))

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
        if not data.recent.any():  # an optimiser's calls alone would teach less than its Gaussians
            return self
        drafts = [each for flat in self._frames(data) for each in self._drafts(flat, data, rng)]
        if len(drafts) > 1:
            tried = [each._tried(data, rng) for each in drafts]
            drafts = [min(tried, key=lambda pair: pair[1])[0]]
        return drafts[0]._trained(data, rng)

    def _frames(self, data: Data) -> list[bool]:
        """Whether each frame that is worth a trial is flat. Far from all bounds, both are alike."""
        is_cut = self.geometry.transform.cuts(data.typical(self.geometry))
        is_open = is_cut and data.acceptance < _SETTLED and data.settings.flat_frames
        return [self.is_flat, not self.is_flat][: 1 + is_open]

    def _drafts(self, is_flat: bool, data: Data, rng: np.random.Generator) -> list[Values]:
        """Its networks in refitted coordinates; and blank ones, if those are not as they were."""
        old, typical = self.geometry, data.typical(self.geometry)
        new = old.refitted(typical, rng, data.settings.straighten and not is_flat)
        if is_flat and new.transform.straightening:
            return []
        frame, u = Frame(new.transform, is_flat), new.unconstrain(typical)
        is_same = is_flat == self.is_flat and (is_flat or new.transform is old.transform)
        before, networks = self.frame.own, []
        for k, (net, whitening) in enumerate(zip(self.networks, new.whitenings, strict=True)):
            own = frame.place(u[new.owners(u) == k])
            if is_flat:
                shape = carried(whitening.centre, whitening.root, new.transform, frame.own)
                whitening = Whitening.of(new.space, *shape).moved(new.space, own)
            net = rebase(net, before, whitening, before if is_same else frame.own, rng)
            level = net.weights.level + is_flat * (new.zero - old.zero)
            networks.append(net._replace(weights=net.weights._replace(level=level)))
        draft = replace(self, geometry=new, networks=tuple(networks), is_flat=is_flat)
        if is_same:
            return [draft]
        blanks = (
            blanked(net, lesson, size_of(net), rng) if lesson else net
            for net, lesson, _ in draft._lessons(data)
        )
        return [draft] * (is_flat == self.is_flat) + [replace(draft, networks=tuple(blanks))]

    def _lessons(self, data: Data) -> Iterator[tuple[Network, Lesson | None, np.ndarray]]:
        """For each mode: its network, the values for it if they are enough, and all its rows."""
        geometry, frame = self.geometry, self.frame
        u, energy = geometry.unconstrain(data.x), geometry.energies(data.x, data.values)
        owners, dim = geometry.owners(u), geometry.space.dim
        for k, net in enumerate(self.networks):
            z = inputs(net.whitening, frame.place(u))
            distance, relevant = np.linalg.norm(z, axis=1), energy < data.relevance.reach
            radius = 1.5 * distance[(owners == k) & relevant].max(initial=np.sqrt(dim) + 3)
            usable = (owners == k) & (distance < 2 * radius)
            rows = usable & np.isfinite(energy)
            lesson = Lesson(
                z[rows], energy[rows], frame.barrier(u[rows]), data.trust[rows], data.relevance,
                2 * max(data.acceptance, data.settings.least_fading),
            )  # fmt: skip
            yield (
                net._replace(radius=np.array(radius)),
                lesson if rows.sum() > dim else None,
                usable,
            )

    def _tried(self, data: Data, rng: np.random.Generator) -> tuple[Values, float]:
        """After a short fit; and how far it then falls short.

        That counts half in a flat frame, where it falls much further in later rounds.
        """
        networks, errors, weights = [], [np.zeros(1)], [np.full(1, 1e-9)]
        for (net, lesson, _), decay in zip(self._lessons(data), self.decays, strict=True):
            if lesson:
                net = fit_values(net, lesson, decay, _TRIAL_ITERATIONS, rng).network
                errors.append(np.log1p(lesson.errors(net)))
                weights.append(lesson.weights(lesson.energy))
            networks.append(net)
        shortfall = np.average(np.concatenate(errors), weights=np.concatenate(weights))
        return replace(self, networks=tuple(networks)), float(shortfall) / (1 + self.is_flat)

    def _trained(self, data: Data, rng: np.random.Generator) -> Values:
        geometry, relevance, blocked = self.geometry, data.relevance, ~np.isfinite(data.values)
        u, energy = geometry.unconstrain(data.x), geometry.energies(data.x, data.values)
        walled = self.networks[0].wall is not None or blocked[data.recent].mean() > _WALL_SHARE
        fringe = max(_FRINGE, relevance.fade - 2)  # wider for a heavy tail
        networks, decays = [], []
        for (net, lesson, usable), decay in zip(self._lessons(data), self.decays, strict=True):
            z = inputs(net.whitening, self.frame.place(u))
            if lesson:
                net, decay, _ = grown(net, decay, lesson, data.noise, rng)
            if (rows := usable & (energy < relevance.top + fringe)).sum() > geometry.space.dim:
                own = energy[rows] - self.frame.barrier(u[rows])
                net = net._replace(support=support(z[rows], own, u[rows], geometry.transform))
            if walled:
                rows = usable & (blocked | (energy < relevance.reach)) & (data.trust == 1)
                net = with_wall(net, z[rows], blocked[rows], data.blocked, rng)
                net = strict(net) if data.is_final else net
            networks.append(net)
            decays.append(decay)
        return replace(self, networks=tuple(networks), decays=tuple(decays))
