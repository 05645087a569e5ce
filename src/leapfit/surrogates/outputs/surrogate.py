"""The emulated posterior: the user's own comparison, applied to emulated outputs.

Outputs are a gentle function of the parameters even where the posterior is a thin curved sheet,
since the thinness comes from the comparison. Parameters that the simulator does not take enter
only there, so nothing has to be learned about them.

The emulator's own error is added to the noise. So the density is wider where the emulator is
unsure, calls go wherever the data might yet fit, and that region shrinks from outside, as in
history matching.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ...geometry.modes import Geometry, Mode
from ..protocol import Comparison, Data, Surrogate
from .encoding import Encoding
from .misfit import Misfit, noise_units
from .process import Kernel, Process
from .scales import Scales

_MOST_NUMBERS = 15_000_000  # of outputs in memory at once
_CALLS_A_PARAMETER, _FEWEST_KEPT, _MOST_KEPT = 55, 300, 1_200
_TESTED = 48  # calls that the encodings are compared on
_BETTER_FIT = 1.0  # nats by which some place may beat the best call
_RULED_OUT = 50.0  # nats. Exactness needs some density wherever the true one may have any


@dataclass(frozen=True, eq=False, kw_only=True)
class Emulator(Surrogate):
    comparison: Comparison
    slow: np.ndarray
    process: Process
    encoding: Encoding  # its codes are in units of noise, and their errors are uncorrelated
    errors: np.ndarray  # the variance of each code's error, over the variance of the process
    usual_variance: float  # of the process, over the posterior
    misfit: Misfit
    # Of the energy, before doubt is paid for. No model fits real data as well as free outputs do,
    # so without it the places that are least known would promise most.
    floor: float
    envelope: np.ndarray  # (2, d): the middle and half the width of where the density may be high
    barred: np.ndarray  # inputs that it takes for good ones, though their calls were hopeless
    hopeful: np.ndarray  # which of the process's inputs were not

    @classmethod
    def begin(
        cls, geometry: Geometry, modes: Sequence[Mode], data: Data, rng: np.random.Generator,
        comparison: Any = None, slow: Any = None, whole: Any = None,
    ) -> Surrogate:  # fmt: skip
        return _fit(geometry, comparison, slow, whole, data, None, rng)

    def fitted(self, data: Data, rng: np.random.Generator) -> Surrogate:
        geometry = self.geometry.refitted(data.pool, rng)
        kernel = self.process.kernel
        return _fit(geometry, self.comparison, self.slow, kernel.scales.whole, data, kernel, rng)

    def energy(self, u: np.ndarray) -> np.ndarray:
        geometry, energy = self.geometry, np.full(len(u), np.inf)
        x = geometry.constrain(u)
        inside = geometry.transform.interior(x)
        u, x = u[inside], x[inside]
        gaps, codes, variance = self._emulated(u, x)
        moved, paid = self.misfit.averaged(gaps, codes, variance[:, None] * self.errors)
        fit = -_objective(geometry, self.comparison, self.encoding, u, moved)
        ruled_out = _RULED_OUT + 2 * u.shape[1]
        found = np.where(np.isfinite(fit + paid), np.maximum(fit, self.floor) + paid, ruled_out)
        beyond = np.maximum(
            np.abs(geometry.space.offset(u, self.envelope[0])) / self.envelope[1] - 1, 0
        )
        energy[inside] = found + self._wall(x) + np.sum((10 * beyond) ** 2, axis=1)
        return np.where(np.isnan(energy), np.inf, energy)

    def gradient(self, u: np.ndarray) -> np.ndarray:
        """Through the quadratic misfit, and with the emulator's variance held constant."""
        transform, gaps = self.geometry.transform, self.geometry.space.offset(u, self.misfit.centre)
        x = transform.constrain(u)
        codes, pull_back = self.process.linearise(x[:, self.slow])
        pull, slope = self.misfit.averaged_slopes(gaps, codes, self.usual_variance * self.errors)
        slope[:, self.slow] += pull_back(pull) * transform.derivative(u, x)[:, self.slow]
        return -slope

    def doubt(self, u: np.ndarray) -> np.ndarray:
        gaps, codes, variance = self._emulated(u, self.geometry.constrain(u))
        pull, precision = self.misfit.pull(gaps, codes)
        variance = variance[:, None] * self.errors
        return np.sqrt(np.sum(variance * pull**2 + (variance * precision) ** 2 / 2, axis=1))

    def unconfined(self) -> Surrogate:
        return replace(self, envelope=self.envelope * [[1], [np.inf]])

    def expanded(self, u: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By the slow parameters. Gauss-Newton's Hessian holds even far off a ridge."""
        transform = self.geometry.transform
        gaps, codes, variance = self._emulated(u, x := transform.constrain(u))
        variance, precision = variance[:, None] * self.errors, self.misfit.pull(gaps, codes)[1]
        pull, slope = self.misfit.averaged_slopes(gaps, codes, variance)
        slopes = self.process.jacobians(x[:, self.slow])
        slopes *= transform.derivative(u, x)[:, self.slow, None]
        weighted = slopes * (precision / (1 + variance * precision))[:, None]
        gradients = -slope[:, self.slow] - np.einsum("nik,nk->ni", slopes, pull)
        return gradients, weighted @ slopes.swapaxes(1, 2)

    def outputs(self, x: np.ndarray) -> np.ndarray:
        return self.encoding.decode(self.process.predict(x[:, self.slow])[0])

    def most_unsure(
        self, u: np.ndarray, importance: np.ndarray, called: np.ndarray, count: int
    ) -> np.ndarray:
        x = self.geometry.constrain(u)[:, self.slow]
        return self.process.most_informative(x, np.sqrt(importance), count)

    @property
    def microseconds(self) -> float:
        return 10 + len(self.process.inputs) / 80 + len(self.encoding.mean) / 500

    @property
    def least_round(self) -> int:
        return 8 * len(self.slow) + 16

    def _emulated(self, u: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, ...]:
        """The gaps from the misfit's centre, the codes, and the process's variance."""
        codes, variance = self.process.predict(x[:, self.slow])
        gaps = self.geometry.space.offset(u, self.misfit.centre)
        return gaps, codes, variance

    def _wall(self, x: np.ndarray) -> np.ndarray | float:
        """For being nearer to barred calls than to others. One alone may have failed by chance."""
        if min(len(self.barred), self.hopeful.sum()) < 2:
            return 0.0
        kernel = self.process.kernel
        z = kernel.scales(x[:, self.slow]) @ kernel.whitening
        good, bad = (
            np.partition(cdist(z, calls @ kernel.whitening), 1, axis=1)[:, :2].sum(1)
            for calls in (self.process.inputs[self.hopeful], self.barred)
        )
        return np.log1p((good / (bad + 1e-300)) ** 8 / 4)


def _objective(
    geometry: Geometry, comparison: Comparison, encoding: Encoding, u: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Minus the energy, from the outputs' codes."""
    x, values = geometry.constrain(u), np.full(len(u), -np.inf)
    inside = np.flatnonzero(geometry.transform.interior(x))
    for rows in np.array_split(inside, 1 + 8 * len(inside) * len(encoding.mean) // _MOST_NUMBERS):
        values[rows] = comparison(x[rows], encoding.decode(codes[rows]))
    return -geometry.energies(x, values)


def _fit(
    geometry: Geometry, comparison: Comparison, slow: np.ndarray, whole: np.ndarray, data: Data,
    earlier: Kernel | None, rng: np.random.Generator,
) -> Emulator:  # fmt: skip
    assert data.outputs is not None
    energy = geometry.energies(data.x, data.values)
    fast = np.setdiff1d(np.arange(geometry.space.dim), slow)
    rows = _training_rows(data, energy, slow, rng)
    x, outputs, pool = (
        data.x[rows],
        data.outputs.read(data.ids[rows]),
        geometry.unconstrain(data.pool),
    )
    # A call may owe its energy to its noise level, so all are judged with the same fast parameters.
    usual, best = x.copy(), energy[rows].argmin()
    usual[:, fast] = x[best, fast]
    fair = np.fmin(geometry.energies(usual, comparison(usual, outputs)), 1e12)
    remoteness = np.maximum(fair - max(data.relevance.top, fair.min() + 1), 0)
    near = remoteness <= max(2 * data.relevance.fade, np.sort(remoteness)[: len(slow) + 2][-1])
    near |= energy[rows] < data.relevance.reach
    typical = np.vstack([data.pool, x[near]])[:, slow]
    kernels = Kernel.choices(typical, _scales(geometry, slow, whole, typical, earlier, data))
    if earlier:
        kernels.append(kernels[0]._replace(metric=earlier.metric, logs=earlier.logs))

    def loss(encoded: tuple[Encoding, np.ndarray]) -> float:
        encoding, codes = encoded
        tested = np.flatnonzero(near)[:_TESTED]
        gaps = Process.fit(kernels[-1], x[:, slow], codes, remoteness).left_out()[0]
        guessed = comparison(x[tested], encoding.decode((codes - gaps)[tested]))
        return np.log(np.fmin(np.abs(guessed - data.values[rows[tested]]), 1e9) + 0.01).sum()

    weights = (1 + remoteness / data.relevance.fade) ** -2.0
    plain, logarithmic = (Encoding.fit(outputs, weights, flag) for flag in (False, True))
    encoding, codes = min(plain, logarithmic, key=loss) if logarithmic[0].signs.any() else plain
    centre = geometry.unconstrain(x[best])
    centre[fast] = geometry.space.centre(pool)[fast]
    origin, units = noise_units(
        partial(_objective, geometry, comparison, encoding), centre, codes[best]
    )
    codes = np.linalg.solve(units.T, (codes - origin).T).T
    kernel = min(kernels, key=lambda each: each.surprise(x[:, slow], codes, remoteness))
    if iterations := data.settings.metric_iterations * (1 if earlier else 2):
        kernel = kernel.tuned(x[:, slow], codes, remoteness, iterations)
    process = Process.fit(kernel, x[:, slow], codes, remoteness)
    errors, axes = process.error_axes(near)
    encoding = encoding.rebased(origin, axes.T @ units)
    objective = partial(_objective, geometry, comparison, encoding)
    spanned = np.vstack([pool, geometry.unconstrain(x[near])])
    gaps = geometry.space.offset(spanned, centre)
    # Proposed calls show the posterior's extent. An optimiser's may all be at its top.
    if np.sum(near & data.recent[rows]) > len(slow) + 8:
        gaps[: len(pool), slow] = gaps[-1, slow]
    # The pool is of the last emulator, and may lie in holes that the latest calls have closed.
    usual_variance = min(
        np.median(process.predict(data.pool[::4, slow])[1]),
        np.quantile(process.left_out()[1][near], 0.9),
    )
    hopeless = energy > data.relevance.reach + 10 * data.relevance.fade
    emulator = Emulator(
        geometry=geometry, comparison=comparison, slow=slow, process=process.rotated(axes),
        encoding=encoding, errors=data.settings.doubt * errors,
        usual_variance=float(usual_variance),
        misfit=Misfit.fit(objective, geometry, centre, spanned, fast, len(errors)),
        envelope=np.array([centre + (gaps.min(0) + gaps.max(0)) / 2, np.ptp(gaps, axis=0)]),
        floor=min(float(energy.min()), data.relevance.top) - _BETTER_FIT,
        barred=process.inputs[:0], hopeful=~hopeless[rows],
    )  # fmt: skip
    x = data.x[hopeless & geometry.transform.interior(data.x)][-_FEWEST_KEPT:]
    if len(x):
        x = x[emulator.energy(geometry.unconstrain(x)) < data.relevance.reach]
    return replace(emulator, barred=kernel.scales(x[:, slow]))


def _training_rows(
    data: Data, energy: np.ndarray, slow: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """As many calls as can be afforded, in random order. Recent and dense ones are likeliest."""
    assert data.outputs is not None
    # Rows that share their slow parameters share their outputs. The best speaks for them.
    order = np.argsort(energy, kind="stable")[: np.isfinite(energy).sum()]
    rows = np.sort(order[np.unique(data.x[order][:, slow], axis=0, return_index=True)[1]])
    most = int(np.clip(_CALLS_A_PARAMETER * len(slow), _FEWEST_KEPT, _MOST_KEPT))
    most = min(most, max(_MOST_NUMBERS // data.outputs.layout.size, 40))
    slope = data.relevance.squash(energy[rows])[1]
    priority = np.where(data.recent[rows], 30 * np.maximum(slope, 0.1), slope)
    keys = np.where(rows == order[0], 0, rng.exponential(size=len(rows)) / priority)
    return rng.permutation(rows[np.argsort(keys)[:most]])


def _scales(
    geometry: Geometry, slow: np.ndarray, whole: np.ndarray, typical: np.ndarray,
    earlier: Kernel | None, data: Data,
) -> Scales:  # fmt: skip
    """They start as each prior's own scale, or on the scales that have been learned."""
    space, centre = geometry.space, np.median(typical, axis=0)
    room = np.where(space.periodic[slow], np.inf, centre - space.low[slow])
    own = np.log(np.where(geometry.transform.logarithmic[slow], space.low[slow] / room + 1e-10, 5))
    if earlier:  # the same offsets, in units of the new room
        own = earlier.scales.log_offsets + np.nan_to_num(np.log(earlier.scales.room / room))
    scales = Scales(centre, room, space.period[slow], whole, own)
    warp = earlier.scales.warp if earlier else None
    return scales.warped(typical, warp) if data.settings.warps else scales
