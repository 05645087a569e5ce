"""Simulations of another kind than the data, as an epidemic that dies out is to one that spreads.

For any set of outputs that holds the data, the likelihood is the chance of that set times the
density within it. If a gap divides the simulations, the set is the data's side of the gap. The
others then count as failures do, and need not be fitted by one mean and one spread with the rest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .summaries import Summaries

_AXES = 3  # principal ones, along which a gap is looked for
_BAND = 0.1  # either side of the cut, as a share of the distance between the two groups
_EMPTY = 0.08  # the band's rows over the smaller group's. One Gaussian gives 0.25, a uniform 0.2


class Divide(NamedTuple):
    """A plane in the summaries, with the data on its positive side."""

    summaries: Summaries
    normal: np.ndarray
    offset: float

    @classmethod
    def find(
        cls, outputs: np.ndarray, weights: np.ndarray, observed: np.ndarray, needed: int
    ) -> Divide | None:
        """None unless there is a gap, with the `needed` rows on the data's side."""
        summaries = Summaries.fit(outputs, weights, lambda y: y - weights @ y / weights.sum())
        values, data = summaries(outputs)[0], summaries(observed[None])[0][0]
        centred = values - weights @ values / weights.sum()
        for axis in np.linalg.eigh(centred.T * weights @ centred)[1].T[::-1][:_AXES]:
            if (cut := _gap(values @ axis, weights)) is not None:
                sign = 1.0 if data @ axis > cut else -1.0
                if np.sum(sign * (values @ axis - cut) > 0) >= needed:
                    return cls(summaries, sign * axis, sign * cut)
        return None

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        """Whether each row is on the data's side."""
        return self.summaries(outputs)[0] @ self.normal > self.offset


def _gap(places: np.ndarray, weights: np.ndarray) -> float | None:
    """The emptiest place between the two groups of least variance, if few rows lie there."""
    order = np.argsort(places)
    below, sums = np.cumsum(weights[order]), np.cumsum((weights * places)[order])
    above = np.maximum(below[-1] - below, 1e-9)
    low, high = sums / below, (sums[-1] - sums) / above
    i = np.argmax((below * above * (high - low) ** 2)[:-1])
    cuts = np.linspace(low[i], high[i], 21)[:, None]
    between = (np.abs(places - cuts) <= _BAND * (high[i] - low[i])) @ weights
    smaller = np.minimum((places < cuts) @ weights, (places > cuts) @ weights)
    fullness = (between + 1) / np.maximum(smaller, 1)
    is_gap = fullness.min() < _EMPTY and high[i] > low[i] + 1e-6
    return float(np.median(cuts[fullness == fullness.min()])) if is_gap else None
