"""From a simulator's outputs to the numbers whose density is learned.

Each output is put on the scale where its noise is most nearly Gaussian. Long outputs are then
reduced to their principal components, and the size of what those leave out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .curvature import Curvature

MOST_SUMMARIES = 32  # with more, a thousand simulations cannot tell their covariance
_POWERS = (1.0, 0.5, 0.0)  # as they are, their root, their logarithm
_SIGNED_COST = 0.3  # nats. Bending an output of both signs also bends its ties with the others
_LEAST_BLUR = 1e-3  # of an output's spread, so that an exact tie between outputs has a density


@dataclass(frozen=True, eq=False)
class Summaries:
    """The modulus transform of John and Draper (1980), which takes either sign; then a projection.

    An output on a grid, such as a count, stands for the whole of its cell. So each summary comes
    with a variance, its *blur*, and the misfit of a summary is averaged over that.
    """

    powers: np.ndarray
    knees: np.ndarray  # below this size an output is not bent
    cells: np.ndarray  # the step of each output's grid, or 0
    centre: np.ndarray
    spread: np.ndarray
    axes: np.ndarray | None = None  # (outputs, components)
    usual_rest: float = 0.0  # the mean log of what the components leave out
    curvature: Curvature | None = None

    @classmethod
    def fit(
        cls,
        outputs: np.ndarray,
        weights: np.ndarray,
        residuals: Callable[[np.ndarray], np.ndarray],
    ) -> Summaries:
        """`residuals` gives what the parameters leave unexplained in each column of a table."""
        sizes, cells = np.abs(outputs), _cells(outputs)
        signed = (outputs > 0).any(0) & (outputs < 0).any(0)
        smallest = np.where(sizes > 0, sizes, np.inf).min(0)
        knees = np.where(signed, np.median(sizes, axis=0), np.maximum(smallest / 10, cells / 2))
        knees = np.where(np.isfinite(knees) & (knees > 0), knees, 1.0)
        most, shares = min(MOST_SUMMARIES, len(outputs) // 3), weights / weights.sum()
        gaps, blurs, merits = [], [], []
        for power in _POWERS:
            values, slopes = _modulus(outputs, np.full_like(knees, power), knees)
            gaps.append(np.sqrt(shares)[:, None] * residuals(values))
            blurs.append(shares @ (slopes * cells) ** 2 / 12)
            merits.append(shares @ np.log(slopes) - _SIGNED_COST * signed * (power < 1))
        jointly = outputs.shape[1] <= most
        choices = _likeliest(np.array(gaps), np.array(blurs), np.array(merits), jointly)
        powers = np.array(_POWERS)[choices]
        values = _modulus(outputs, powers, knees)[0]
        centre = np.average(values, axis=0, weights=weights)
        spread = np.sqrt(np.average((values - centre) ** 2, axis=0, weights=weights))
        spread = np.where(np.ptp(outputs, axis=0) > 0, spread, 1e-3 * np.abs(centre) + cells + 1e-9)
        found = cls(powers, knees, cells, centre, spread)
        if jointly:
            return found
        # Or else the noise of the noisiest rows would pass for components.
        standard = (values - centre) / spread
        noise = np.sqrt(np.mean(residuals(standard) ** 2, axis=1, keepdims=True))
        scaled = standard / np.maximum(noise, np.quantile(noise, 0.1) + 1e-300)
        found = replace(found, axes=_principal_axes(scaled, most - 1))
        return replace(found, usual_rest=np.average(found(outputs)[0][:, -1], weights=weights))

    def __call__(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The summaries of each row, and their blur."""
        values, slopes = _modulus(outputs, self.powers, self.knees)
        values = (values - self.centre) / self.spread
        blur = (slopes * self.cells / self.spread) ** 2 / 12 + _LEAST_BLUR**2
        if self.axes is not None:
            components = values @ self.axes
            rest = np.sum((values - components @ self.axes.T) ** 2 + blur, axis=1)
            values = np.c_[components, np.log(rest) - self.usual_rest]
            blur = np.c_[blur @ self.axes**2, np.full(len(values), _LEAST_BLUR**2)]
        return self.curvature(values) if self.curvature else values, blur


def _modulus(y: np.ndarray, powers: np.ndarray, knees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The transformed values, and their slopes."""
    logs = np.log1p(np.abs(y) / knees)
    bent = np.where(powers > 0, np.expm1(powers * logs) / np.where(powers > 0, powers, 1), logs)
    values = np.where(powers == 1, y / knees, np.sign(y) * bent)
    return values, np.exp((powers - 1) * logs) / knees


def _likeliest(
    gaps: np.ndarray, blurs: np.ndarray, merits: np.ndarray, jointly: bool
) -> np.ndarray:
    """For each output, the index of the power under which Gaussian noise is likeliest.

    The first axis of each array is the power. `merits` are the mean logs of the Jacobians.
    """
    spreads = np.sqrt(np.sum(gaps**2, axis=1) + blurs) + 1e-150
    merits, columns = merits - np.log(spreads), np.arange(gaps.shape[2])
    if not jointly:
        return merits.argmax(0)
    standard = np.hstack(list(gaps / spreads[:, None]))
    correlations = standard.T @ standard
    np.fill_diagonal(correlations, 1 + _LEAST_BLUR)

    def merit(choices: np.ndarray) -> float:
        own = choices * len(columns) + columns
        return merits[choices, columns].sum() - np.linalg.slogdet(correlations[own][:, own])[1] / 2

    # Outputs that are closely tied gain only if they change together, so those are tried first.
    best = max([merits.argmax(0), *(np.full_like(columns, k) for k in range(len(gaps)))], key=merit)
    for column in columns:
        best = max((np.where(columns == column, k, best) for k in range(len(gaps))), key=merit)
    return best


def _cells(outputs: np.ndarray) -> np.ndarray:
    """1 for whole numbers. For others whose values recur, the least gap between two values."""
    gaps = np.diff(np.sort(outputs, axis=0), axis=0)
    least = np.where(gaps > 0, gaps, np.inf).min(0)
    recurring = (gaps == 0).any(0) & np.isfinite(least)
    return np.where((outputs % 1 == 0).all(0), 1.0, np.where(recurring, least, 0.0))


def _principal_axes(values: np.ndarray, most: int) -> np.ndarray:
    """Those that stand out from noise, by the threshold of Gavish and Donoho (2014)."""
    varying = int(np.count_nonzero(np.ptp(values, axis=0)))
    _, sizes, axes = np.linalg.svd(values, full_matrices=False)
    short, long = sorted([len(values), max(varying, 1)])
    factor = np.polyval([0.56, -0.95, 1.82, 1.43], short / long)
    count = np.sum(sizes > max(factor * np.median(sizes[:short]), 1e-6 * sizes[0]))
    return axes[: np.clip(count, 1, most)].T
