"""A quadratic model of the user's comparison, found by differences along the outputs' components.

The comparison is a black box that takes one point at a time. This model stands in for it where
being roughly right is enough: in the gradient that steers leapfrog, and in the units of noise in
which the emulator's errors are weighed. The comparison itself always gives the density.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...geometry.differences import expand
from ...geometry.modes import Geometry

# The log-density of the unconstrained coordinates, from rows of them and of the outputs' codes.
Objective = Callable[[np.ndarray, np.ndarray], np.ndarray]

_FLATTEST = 1e-4  # curvature, for a code that the data say nothing about
_STEEPEST = 3.0
_NODES, _MARGIN = 48, 0.5  # of the table of each parameter's own slope; past the walkers' range


def noise_units(
    objective: Objective, u: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The codes that fit the data best, from `codes` on; and rows that are one unit of noise."""

    def at(rows: np.ndarray) -> np.ndarray:
        return objective(np.tile(u, (len(rows), 1)), rows)

    local = expand(at, codes, np.ones(len(codes)), np.ones(len(codes)))
    values, axes = np.linalg.eigh(local.curvature / np.outer(local.steps, local.steps))
    # A comparison may rise steadily with an output. A unit is then what changes it by a few nats.
    least = np.minimum((local.slope / local.steps @ axes / _STEEPEST) ** 2, 1) + _FLATTEST
    units = (axes / np.sqrt(np.maximum(np.abs(values), least))).T
    step = (units @ (local.slope / local.steps)).clip(-5, 5) @ units
    trials = codes + np.array([[0], [0.3], [1]]) * step
    return trials[np.nan_to_num(at(trials), nan=-np.inf).argmax()], units


@dataclass(frozen=True, eq=False)
class Misfit:
    """For codes `c` in units of noise, and `g = u - centre`, the log-density is about

        (slope + g @ coupling) @ c - exp(g @ growth) @ c**2 / 2 - g @ cross @ g / 2

    plus a function of each parameter alone. `growth` lets a parameter be a noise level.
    """  # fmt: skip

    centre: np.ndarray
    slope: np.ndarray
    coupling: np.ndarray
    growth: np.ndarray
    cross: np.ndarray
    first: np.ndarray  # of the nodes of each parameter
    spacing: np.ndarray
    table: np.ndarray  # (nodes, d): the slope of each parameter's own function

    @classmethod
    def fit(
        cls, objective: Objective, geometry: Geometry, centre: np.ndarray, walkers: np.ndarray,
        fast: np.ndarray, size: int,
    ) -> Misfit:  # fmt: skip
        """About the codes 0, of which there are `size`."""
        dim, gaps = len(centre), geometry.space.offset(walkers, centre)
        steps = gaps.std(0) / 4 + 1e-300

        def at_zero(rows: np.ndarray) -> np.ndarray:
            return objective(rows, np.zeros((len(rows), size)))

        def along_codes(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            codes = 0.3 * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
            values = objective(np.tile(u, (len(codes), 1)), codes)
            ahead, behind = np.split(values[1:] - values[0], 2)
            return _finite((ahead - behind) / 0.6), np.fmax(-(ahead + behind) / 0.09, 0.01)

        slope, curvature = along_codes(centre)
        coupling, growth = np.zeros((2, dim, size))
        for i in fast:
            moved_slope, moved_curvature = along_codes(centre + steps[i] * np.eye(dim)[i])
            coupling[i] = (moved_slope - slope) / steps[i]
            growth[i] = _finite(np.log(moved_curvature / curvature)) / steps[i]
        local = expand(at_zero, centre, steps, steps)
        cross = local.curvature / local.steps / local.steps[:, None] * (1 - np.eye(dim))
        spacing = (1 + 2 * _MARGIN) * np.ptp(gaps, axis=0) / (_NODES - 1) + 1e-300
        first = gaps.min(0) - _MARGIN * np.ptp(gaps, axis=0)
        edges = first + spacing * (np.arange(_NODES + 1)[:, None] - 0.5)
        rows = centre + edges[:, :, None] * np.eye(dim)
        table = np.diff(at_zero(np.concatenate(rows)).reshape(edges.shape), axis=0) / spacing
        return cls(centre, slope, coupling, growth, cross, first, spacing, _finite(table))

    def pull(self, gaps: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope of the log-density by each code, and its curvature."""
        precision = np.exp((gaps @ self.growth).clip(-10, 10))
        return self.slope + gaps @ self.coupling - precision * codes, precision

    def averaged(
        self, gaps: np.ndarray, codes: np.ndarray, variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Laplace's method for the mean of the density over errors of this variance in the codes.

        The codes move towards the data as far as those errors allow. Gives the moved codes, and the
        energy that is paid for the move and for the widening.
        """
        pull, precision = self.pull(gaps, codes)
        widening = 1 + variance * precision
        paid = np.sum(variance * (pull / widening) ** 2 + np.log(widening), axis=1) / 2
        return codes + variance * pull / widening, paid

    def averaged_slopes(
        self, gaps: np.ndarray, codes: np.ndarray, variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of the logarithm of that mean: by the codes, and by the parameters while those stay."""
        pull, precision = self.pull(gaps, codes)
        pull /= 1 + variance * precision
        codes = codes + variance * pull
        place = np.fmin(np.fmax((gaps - self.first) / self.spacing, 0), _NODES - 1.001)
        node, columns = place.astype(int), np.arange(gaps.shape[1])
        below = self.table[node, columns]
        own = below + (place - node) * (self.table[node + 1, columns] - below)
        shared = codes @ self.coupling.T - (precision * codes * codes) @ self.growth.T / 2
        widening = variance * precision / (2 + 2 * variance * precision)
        return pull, own + shared - gaps @ self.cross - widening @ self.growth.T


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0)
