"""The emulated posterior of a field: the user's own comparison, applied to emulated outputs.

As with fewer parameters, the emulator's error is added to the noise. Here that error comes from
the many directions that no budget of calls could fill, so it is taken to be the same everywhere.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...geometry.field import FieldTransform
from ...geometry.modes import Geometry, Mode
from ..outputs.encoding import Encoding
from ..outputs.misfit import Misfit, noise_units
from ..protocol import Comparison, Data, Surrogate
from .link import Link
from .regression import Design, Inputs, Regression, Variances

_MOST_KEPT, _MOST_COMPONENTS = 3_000, 128
_MOST_NUMBERS = 15_000_000  # of outputs in memory at once
_BLOCK = 2_000_000  # numbers that are compared at once
_ROWS = 256  # that are emulated at once
_FEWEST_TESTED = 100  # calls that the errors are measured on
_RULED_OUT = 50.0  # nats. Exactness needs some density wherever the true one may have any


@dataclass(frozen=True, eq=False, kw_only=True)
class FieldEmulator(Surrogate):
    comparison: Comparison
    regression: Regression
    encoding: Encoding  # its codes are in units of noise, and their errors are uncorrelated
    link: Link  # to those, from the regression's
    errors: np.ndarray  # the variance that is added to the noise of each code
    misfit: Misfit  # of the codes, and of the parameters beside the field
    level: float  # the usual energy, less the field's prior

    @classmethod
    def begin(
        cls, geometry: Geometry, modes: Sequence[Mode], data: Data, rng: np.random.Generator,
        comparison: Any = None, inputs: Any = None,
    ) -> Surrogate:  # fmt: skip
        return _fit(geometry, comparison, inputs, data, None, rng)

    def fitted(self, data: Data, rng: np.random.Generator) -> Surrogate:
        moved: Any = self._transform.moved(data.pool)
        geometry, regression = replace(self.geometry, transform=moved), self.regression
        return _fit(geometry, self.comparison, regression.inputs, data, regression.variances, rng)

    def energy(self, u: np.ndarray) -> np.ndarray:
        blocks = (u[first : first + _ROWS] for first in range(0, len(u), _ROWS))
        return np.concatenate([np.empty(0), *map(self._energy, blocks)])

    def _energy(self, u: np.ndarray) -> np.ndarray:
        codes, others = self._codes(u), self._transform.others
        moved, paid = self.misfit.averaged(u[:, others], codes, self.errors)
        x = self.geometry.constrain(u)
        found = paid - _objective(self.geometry, self.comparison, self.encoding, x, moved)
        ruled_out = self.level + _RULED_OUT + (np.sum(u**2, 1) + np.sum(moved**2, 1)) / 2
        found = np.where(np.isfinite(found), found, ruled_out)
        return np.where(self._transform.interior(x) & ~np.isnan(found), found, np.inf)

    def gradient(self, u: np.ndarray) -> np.ndarray:
        """Through the quadratic misfit."""
        (latent, pull_back), others = self.regression.linearise(u), self._transform.others
        codes, through_link = self.link.linearise(latent)
        pull, direct = self.misfit.averaged_slopes(u[:, others], codes, self.errors)
        gradient = u.copy()
        gradient[:, others] = -direct
        return gradient - pull_back(through_link(pull))

    def outputs(self, x: np.ndarray) -> np.ndarray:
        return self.encoding.decode(self._codes(self.geometry.unconstrain(x)))

    @property
    def microseconds(self) -> float:
        return 150.0

    @property
    def least_round(self) -> int:
        return 200

    def _codes(self, u: np.ndarray) -> np.ndarray:
        return self.link.linearise(self.regression.linearise(u)[0])[0]

    @property
    def _transform(self) -> FieldTransform:
        return self.geometry.transform  # type: ignore[return-value]


def _objective(
    geometry: Geometry, comparison: Comparison, encoding: Encoding, x: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Minus the energy, from the outputs' codes."""
    values, inside = np.full(len(x), -np.inf), np.flatnonzero(geometry.transform.interior(x))
    for rows in np.array_split(inside, 1 + len(inside) * len(encoding.mean) // _BLOCK):
        values[rows] = comparison(x[rows], encoding.decode(codes[rows]))
    return -geometry.energies(x, values)


def _fit(
    geometry: Geometry, comparison: Comparison, inputs: Inputs, data: Data,
    earlier: Variances | None, rng: np.random.Generator,
) -> FieldEmulator:  # fmt: skip
    assert data.outputs is not None
    transform: Any = geometry.transform
    others, pool = transform.others, geometry.unconstrain(data.pool)
    centre = pool.mean(0)
    centre[others] = 0
    middle = geometry.constrain(centre[None])

    def at_middle(encoding: Encoding, beside: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """With the field held still, so that its prior drops out."""
        found = []
        for rows in np.array_split(np.arange(len(codes)), 1 + len(codes) * len(centre) // _BLOCK):
            x = np.repeat(middle, len(rows), axis=0)
            x[:, others] = transform.constrain_others(beside[rows])
            found.append(_objective(geometry, comparison, encoding, x, codes[rows]))
        return np.concatenate(found)

    rows = np.flatnonzero(np.isfinite(geometry.energies(data.x, data.values)))
    rows = rows[-min(_MOST_KEPT, max(_MOST_NUMBERS // data.outputs.layout.size, 100)) :]
    # The latest calls come first, since the first rows tune the kernel.
    rows = rows[np.argsort(rng.exponential(size=len(rows)) / np.arange(1, len(rows) + 1) ** 2)]
    outputs = data.outputs.read(data.ids[rows])
    fits = np.concatenate([
        comparison(np.repeat(middle, len(part), axis=0), part)
        for part in np.array_split(outputs, 1 + len(rows) * len(centre) // _BLOCK)
    ])  # fmt: skip
    fits = np.fmax(fits, np.nanmax(fits) - 1e9)
    good, fair = np.quantile(fits, [0.95, 0.75])
    fade = 2 + good - fair
    remoteness = np.maximum(fair - 2 * fade - fits, 0) / fade
    near = np.flatnonzero(remoteness == 0)[: max(len(rows) // 3, _FEWEST_TESTED)]
    gaps = geometry.unconstrain(data.x[rows]) - centre
    design = Design.of(inputs, gaps, remoteness)
    head, variances = design.head(), earlier or Variances.first(inputs, gaps)
    count = len(head.remoteness)
    weights = (1 + remoteness) ** -2.0
    encoding, codes = Encoding.fit(outputs, weights, False, _MOST_COMPONENTS)
    choices = [(encoding, codes), Encoding.fit(outputs, weights, True, _MOST_COMPONENTS)]
    origin, units = noise_units(partial(at_middle, encoding), centre[others], codes[fits.argmax()])
    encoding = encoding.rebased(origin, units)

    def misses(link: Link, latent: np.ndarray, inverse: np.ndarray) -> np.ndarray:
        """In units of noise, with each of the near calls left out in turn."""
        tested = near[near < len(inverse)]
        left_out = inverse[tested] @ latent[: len(inverse)] / inverse.diagonal()[tested, None]
        return link.linearise(latent[tested])[0] - link.linearise(latent[tested] - left_out)[0]

    inverse = head.inverse(variances)[0]
    link, latent = min(
        (Link.between(own, encoding).balanced(latent) for own, latent in choices),
        key=lambda each: np.nan_to_num(np.sum(misses(each[0], each[1], inverse) ** 2), nan=np.inf),
    )
    variances = head.tuned(variances, latent[:count], 4 if earlier else 10)
    inverse = design.inverse(variances)[0]
    errors, axes = np.linalg.eigh((found := misses(link, latent, inverse)).T @ found / len(found))
    errors = data.settings.doubt * np.maximum(errors, 0)
    encoding = encoding.rebased(0 * origin, axes.T)
    objective = partial(at_middle, encoding)
    beside = replace(geometry, space=replace(transform.space, periodic=others < 0))  # they are cut
    fast = np.flatnonzero(~np.isin(others, inputs.singles))
    return FieldEmulator(
        geometry=geometry, comparison=comparison, encoding=encoding,
        regression=Regression.fit(inputs, variances, centre, design, inverse @ latent),
        link=Link.between(link.latent, encoding),
        # The true outputs at its draws miss the data by the emulator's error anyway. So where those
        # draws are the answer, an error that is less than the noise must not be added to it again.
        errors=errors**2 / (1 + errors) if data.is_final else errors,
        misfit=Misfit.fit(objective, beside, centre[others], pool[:, others], fast, len(errors)),
        level=float(geometry.energies(middle, fair)[0] - centre @ centre / 2),
    )  # fmt: skip
