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
_BAND = 0.15  # either side of the cut, as a share of the distance between the two groups
_EMPTY = 0.12  # the band's rows over the smaller group's. One Gaussian gives 0.38, a uniform 0.3
_FEWEST = 5  # rows beyond a gap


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
    """The middle between the two groups of least variance, if few rows lie there."""
    order = np.argsort(places)
    below, sums = np.cumsum(weights[order]), np.cumsum((weights * places)[order])
    above = np.maximum(below[-1] - below, 1e-9)
    low, high = sums / below, (sums[-1] - sums) / above
    i = np.argmax((below * above * (high - low) ** 2)[:-1])
    cut, smaller = (low[i] + high[i]) / 2, min(below[i], above[i])
    between = weights @ (np.abs(places - cut) <= _BAND * (high[i] - low[i]))
    is_gap = smaller >= _FEWEST and between < _EMPTY * smaller and high[i] > low[i] + 1e-6
    return float(cut) if is_gap else None
