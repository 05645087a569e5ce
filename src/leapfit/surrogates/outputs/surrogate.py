"""The emulated posterior: the user's own comparison, applied to emulated outputs.

Outputs are a gentle function of the parameters even where the posterior is a thin bent thread,
since the thinness comes from the comparison. Parameters that the simulator does not take enter
only there, so nothing has to be learned about them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ...core.geometry import Geometry, Mode
from ...core.settings import SETTINGS
from ...mcmc.tempering import Tempering
from ..design import most_informative
from ..protocol import Data, Surrogate
from .regression import Axes, Choice, Inputs, Regression

Comparison = Callable[[np.ndarray, np.ndarray], np.ndarray]  # log-posteriors of points and outputs

_MOST_NUMBERS = 15_000_000  # of outputs in memory at once
_TESTED = 48  # calls that the hyperparameters are judged on
_DISCOUNT = 1.5  # the density falls as the variance to twice this power
_RULED_OUT = 50.0  # nats. Exactness needs some density wherever the true one may have any
_FURTHEST = 1e3  # standard deviations. Extrapolated outputs can make a density that rises for ever


@dataclass(frozen=True, eq=False)
class Patch:
    """The emulator around one mode."""

    regression: Regression
    trusted: float  # the variance of the regression from which its outputs are discounted
    credible: float  # what that would be for exact draws, which can afford to be bolder
    barred: np.ndarray  # calls that it takes for good ones, though they failed or were hopeless

    def penalty(self, inputs: Inputs) -> np.ndarray | float:
        """For being nearer to barred calls than to others. One alone may have failed by chance."""
        if len(self.barred) < 2 or len(self.regression.centres) < 2:
            return 0.0
        z = self.regression.axes(inputs)
        good, bad = (
            np.partition(cdist(z, calls), 1, axis=1)[:, :2].sum(1)
            for calls in (self.regression.centres, self.barred)
        )
        return np.log1p((good / (bad + 1e-300)) ** 8 / 4)


@dataclass(frozen=True, eq=False, kw_only=True)
class Emulator(Surrogate):
    comparison: Comparison
    slow: np.ndarray
    patches: tuple[Patch, ...] = ()

    @classmethod
    def begin(
        cls,
        geometry: Geometry,
        modes: Sequence[Mode],
        data: Data,
        rng: np.random.Generator,
        comparison: Any = None,
        slow: Any = None,
    ) -> Surrogate:
        return cls(geometry=geometry, comparison=comparison, slow=slow).fitted(data, rng)

    def fitted(self, data: Data, rng: np.random.Generator) -> Surrogate:
        geometry = self.geometry.refitted(data.pool, rng) if self.patches else self.geometry
        # Rows that share their slow parameters share their outputs. The best speaks for them.
        energy = geometry.energies(data.x, data.values)
        order = np.argsort(energy, kind="stable")
        rows = np.sort(order[np.unique(data.x[order][:, self.slow], axis=0, return_index=True)[1]])
        new = replace(self, geometry=geometry)
        owners = geometry.owners(geometry.unconstrain(data.x[rows]))
        pool_owners, patches = geometry.owners(geometry.unconstrain(data.pool)), []
        for k, whitening in enumerate(geometry.whitenings):
            own = rows[owners == k] if np.isfinite(energy[rows[owners == k]]).any() else rows
            typical = data.pool[pool_owners == k]
            if len(np.unique(typical, axis=0)) < 4 * len(self.slow) + 8:
                typical = geometry.constrain(whitening.draw(8 * len(self.slow) + 64, rng))
                typical = typical[geometry.transform.interior(typical)]
            start = self.patches[k].regression.choice if self.patches else Choice()
            patches.append(new._patch(data, own, energy, typical, start, rng))
        return replace(new, patches=tuple(patches))

    def energy(self, u: np.ndarray) -> np.ndarray:
        geometry = self.geometry
        x, owners = geometry.constrain(u), geometry.owners(u)
        energy, inside = np.full(len(u), np.inf), geometry.transform.interior(x)
        for k, patch in enumerate(self.patches):
            whitening = geometry.whitenings[k]
            gaps = np.abs(geometry.space.offset(u, whitening.centre))
            near = (gaps < _FURTHEST * np.linalg.norm(whitening.root, axis=1)).all(1)
            if len(rows := np.flatnonzero(inside & near & (owners == k))):
                inputs = Inputs(x[rows][:, self.slow], u[rows][:, self.slow])
                energy[rows] = self._emulated(patch, x[rows], inputs) + patch.penalty(inputs)
        if (lost := inside & ~np.isfinite(energy)).any():
            squares = np.sum(geometry.whitenings[0].whiten(u[lost]) ** 2, axis=1)
            energy[lost] = _RULED_OUT + 2 * u.shape[1] + squares / 2
        return energy

    def outputs(self, x: np.ndarray) -> np.ndarray:
        owners = self.geometry.owners(self.geometry.unconstrain(x))
        outputs = np.empty((len(x), self._size))
        for k, patch in enumerate(self.patches):
            outputs[owners == k] = patch.regression.predict(self._inputs(x[owners == k]))[0]
        return outputs

    def most_unsure(
        self, u: np.ndarray, importance: np.ndarray, called: np.ndarray, count: int
    ) -> np.ndarray:
        """Greedily, the calls that most reduce the emulator's variance over the posterior."""
        owners, inputs = self.geometry.owners(u), self._inputs(self.geometry.constrain(u))
        covariance = np.zeros((len(u), len(u)))
        for k, patch in enumerate(self.patches):
            own = np.flatnonzero(owners == k)
            covariance[np.ix_(own, own)] = patch.regression.covariance(inputs.take(own))
        return most_informative(covariance, importance, count)

    def held_back(
        self, u: np.ndarray, tempering: Tempering, rng: np.random.Generator
    ) -> np.ndarray:
        """Where a bolder emulator goes, but this one's discount forbids."""
        if all(patch.trusted == patch.credible for patch in self.patches):
            return u[:0]
        patches = tuple(replace(patch, trusted=patch.credible) for patch in self.patches)
        bold = replace(self, patches=patches)
        u = rng.permutation(bold.tuned(u, tempering, rng)[1])[: len(u)]
        return u[self.energy(u) - bold.energy(u) > SETTINGS.underrated]

    @property
    def microseconds(self) -> float:
        return (25 + self._size / 100) * self.walk.moves

    @property
    def least_round(self) -> int:
        return (2 * len(self.slow) + 8) * len(self.patches)

    @property
    def _size(self) -> int:
        return len(self.patches[0].regression.encoding.mean)

    def _inputs(self, x: np.ndarray) -> Inputs:
        return Inputs(x[:, self.slow], self.geometry.unconstrain(x)[:, self.slow])

    def _emulated(self, patch: Patch, x: np.ndarray, inputs: Inputs) -> np.ndarray:
        """Unsure outputs match the data only by luck, so their promise is discounted."""
        block, values = max(_MOST_NUMBERS // 8 // len(patch.regression.encoding.mean), 1), []
        for rows in np.split(np.arange(len(x)), range(block, len(x), block)):
            outputs, variance = patch.regression.predict(inputs.take(rows))
            discount = _DISCOUNT * np.log1p((variance / patch.trusted) ** 2)
            values.append(self.comparison(x[rows], outputs) - discount)
        return self.geometry.energies(x, np.concatenate(values))

    def _patch(
        self,
        data: Data,
        rows: np.ndarray,
        energy: np.ndarray,
        typical: np.ndarray,
        start: Choice,
        rng: np.random.Generator,
    ) -> Patch:
        assert data.outputs is not None
        relevance, good = data.relevance, rows[np.isfinite(energy[rows])]
        remoteness = np.minimum(1 / relevance.squash(energy)[1], 1e12)
        most = min(
            max(400, 16 * len(self.slow)), max(_MOST_NUMBERS // data.outputs.layout.size, 40)
        )
        # Of too many calls, the outlying ones say most, and the latest mend the last fit's errors.
        period = self.geometry.space.period[self.slow]
        z = Axes.fit(self._inputs(typical), period, 1, 1)(self._inputs(data.x[good]))
        priority = (
            np.clip(np.sum(z**2, 1), 0.3, 3) ** 2 * (1 + good / len(data.x)) / remoteness[good]
        )
        chosen = np.sort(np.argsort(rng.exponential(size=len(good)) / priority)[:most])
        kept, outputs = good[chosen], data.outputs.read(data.ids[good[chosen]])
        # A proposal that missed a thin ridge is still a fair test of the outputs near it.
        afar = np.minimum(remoteness[kept], 1 + np.sum(z[chosen] ** 2, 1) ** 2 / 4)
        merit = afar * np.where(data.recent[kept], 1, 8) * rng.uniform(1, 2, len(kept))
        tested = np.argsort(merit)[:_TESTED]
        # Its error is then judged by what it would do to one of the best calls.
        best = rng.choice(
            np.argsort(energy[kept])[: max(np.sum(remoteness[kept] == 1), 1)], _TESTED
        )
        judged = np.where(energy[kept[tested]] < relevance.reach, tested, best[: len(tested)])
        x, shift = data.x[kept[judged]], np.nan_to_num(outputs[judged] - outputs[tested])

        def errors(guesses: np.ndarray) -> np.ndarray:
            guessed = self.geometry.energies(x, self.comparison(x, guesses + shift))
            return np.fmin(np.abs(guessed - energy[kept[judged]]), 1e9)

        def loss(guesses: np.ndarray) -> float:
            return float(afar[tested] ** -0.5 @ np.log1p(errors(guesses) / 0.05))

        # A call may owe a low energy to a large noise level, and so be far out all the same.
        usual = data.x[kept].copy()
        fast = np.setdiff1d(np.arange(usual.shape[1]), self.slow)
        usual[:, fast] = data.x[good[energy[good].argmin()], fast]
        misfit = np.maximum(
            self.geometry.energies(usual, self.comparison(usual, outputs)), energy[kept]
        )
        remoteness[kept] = np.minimum(1 / relevance.squash(misfit)[1], 1e12)
        regression, left_out = Regression.fit(
            self._inputs(data.x[kept]), outputs, remoteness[kept],
            self._inputs(typical), period, tested, loss, start,
        )  # fmt: skip
        variances = regression.left_out_variances()[tested]
        # Exact draws suffer more from mass that it lacks than from mass that it invents.
        one_nat = variances / np.maximum(errors(left_out), 1e-4) ** 2
        levels = 4 * np.quantile(one_nat, 0.2), 25 * np.median(one_nat)
        # While it is unsure everywhere, it must still propose somewhere.
        least = 4 * np.median(regression.predict(self._inputs(typical[:64]))[1])
        wary, bold = np.maximum(levels, least).tolist()
        patch = Patch(regression, wary if data.approximate else bold, bold, np.empty((0, 0)))
        poor = rows[~(energy[rows] < 2 * relevance.reach - relevance.top)][-400:]
        inputs = self._inputs(data.x[poor])
        guessed = self._emulated(patch, data.x[poor], inputs) if len(poor) else np.empty(0)
        return replace(patch, barred=regression.axes(inputs.take(guessed < relevance.reach)))
