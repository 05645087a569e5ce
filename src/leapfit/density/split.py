"""A density's columns, split into those that are given and those that are free.

A mixture's marginals and conditionals have closed forms. They propose, and the density weighs.
"""

from __future__ import annotations

import numpy as np

from .energies.fitted import FittedEnergy
from .energies.mixture import Blend, Mixture, mixture_of
from .energies.table import TableEnergy
from .training.mixtures import climb, component_budget, fit_members, pooled
from .training.sample import Sample, assign_folds

_WIDE_SHARE, _WIDE_DOF = 0.1, 2.0  # of each proposal, so that its tails cover the density's


def nearest_mixture(energy: FittedEnergy) -> Mixture:
    """The one in the base, or else one that is fitted to draws of the base."""
    base, turn = energy.base, energy.floor.turn
    for member in base.members if isinstance(base, Blend) else [base]:
        if isinstance(member, Mixture):
            return member
    rng, weights = np.random.default_rng(0), np.ones(5000)
    draws = base.draw(rng, len(weights))
    sample = Sample(draws, weights, assign_folds(draws, weights, rng), energy.coordinates.levels)
    rungs = climb(sample, turn, min(16, component_budget(draws.shape[1])), rng, retune=False)
    return pooled([member for member, _ in fit_members(sample, turn, rungs, 0.25, rng)])


class Split:
    """`is_given` marks columns of the table. What it gives is in the working coordinates."""

    def __init__(self, energy: TableEnergy, mixture: Mixture, is_given: np.ndarray) -> None:
        self._energy, self._mixture, coordinates = energy, mixture, energy.continuous.coordinates
        given = energy.sources_of(np.flatnonzero(is_given).tolist())
        self.is_free = ~np.isin(np.arange(len(coordinates.order)), given)
        self.given, self.free = coordinates.take(~self.is_free), coordinates.take(self.is_free)
        free = self.is_free[coordinates.order]
        self.order = np.argsort(np.r_[np.flatnonzero(free), np.flatnonzero(~free)])  # joins them
        self._free, angles = free, len(mixture.turn)

        # With the given lines first, a triangular root holds the marginal and the regression.
        lines, count = np.argsort(free[angles:], kind="stable"), (~free[angles:]).sum()
        roots = np.linalg.qr(np.linalg.inv(mixture.whiteners)[:, lines].mT).R.mT
        roots *= np.sign(np.diagonal(roots, axis1=1, axis2=2))[:, None]
        whiteners = np.tril(np.linalg.inv(roots))
        self._slopes, self._whiteners = roots[:, count:, :count], whiteners[:, count:, count:]
        around = ~free[:angles]
        self.marginal = mixture_of(
            mixture.turn[around], mixture.weights, mixture.means[:, ~free],
            mixture.concentrations[:, around], whiteners[:, :count, :count], mixture.dof,
            *mixture.odds_of(~free),
        )  # fmt: skip

    def cell(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points across the given values' cell, and log-weights to average the density with."""
        with np.errstate(all="ignore"):  # outside the bounds
            (points,), (logs,) = self._energy.cells(row[None])
            points, inside = points[:, ~self.is_free], self.given.contains(points[:, ~self.is_free])
            z, log_slope = self.given.forward(points)
        count = 1 if (points == points[0]).all() else len(points)
        return z[:count], np.where(inside, logs + log_slope, -np.inf)[:count]

    def proposal(self, z: np.ndarray) -> Mixture:
        """The mixture's conditional at the given point `z`, with a wider copy of itself."""
        whole, marginal, around = (
            self._mixture,
            self.marginal,
            self._free[: len(self._mixture.turn)],
        )
        logs = marginal.component_logs(z[None])[:, 0]
        kept = logs > logs.max() - 8
        weights = np.exp(logs[kept] - np.logaddexp.reduce(logs[kept]))
        white = marginal.whiteners[kept] @ (z - marginal.means[kept])[:, len(marginal.turn) :, None]
        means = whole.means[kept][:, self._free]
        means[:, around.sum() :] += (self._slopes[kept] @ white)[..., 0]
        dof = whole.dof[kept] + white.shape[1]
        scales = np.sqrt((whole.dof[kept] + (white**2).sum((1, 2))) / dof)
        whiteners = self._whiteners[kept] / scales[:, None, None]
        concentrations = whole.concentrations[kept][:, around]
        levels, odds = whole.odds_of(self._free)
        if odds is not None:
            odds = np.r_[odds[kept], np.logaddexp(odds[kept], 0) - np.log(2)]
        return mixture_of(
            whole.turn[around], np.r_[(1 - _WIDE_SHARE) * weights, _WIDE_SHARE * weights],
            np.r_[means, means], np.r_[concentrations, concentrations / 10],
            np.r_[whiteners, whiteners / 1.5], np.r_[dof, np.full(len(dof), _WIDE_DOF)],
            levels, odds,
        )  # fmt: skip
