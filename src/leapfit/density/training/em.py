"""Expectation-maximisation for one mixture. In NumPy, since every size would compile afresh."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from ..energies.codes import slots
from ..energies.mixture import Mixture, mixture_of
from .sample import Sample


class Prior(NamedTuple):
    """The tails, and how many rows' worth of pull each covariance and each code's shares feel."""

    dof: float = 40.0
    to_pooled: float = 1.0
    to_diagonal: float = 0.25
    to_shares: float = 1.0


class Codes:
    """The levels of a sample's codes. Arrays run over slots."""

    def __init__(self, sample: Sample, weights: np.ndarray) -> None:
        self.levels, self.slots = sample.levels, slots(sample.rows, sample.levels)
        starts = np.arange(0, self.slots.size + 1, len(self.levels))
        self.indicators = sparse.csr_array(
            (np.ones(self.slots.size, np.float32), self.slots.ravel(), starts),
            (len(self.slots), sum(self.levels)),
        )
        counts = weights @ self.indicators + 0.3
        self.shares = counts / self._totals(counts)
        self.scores = ndtri((np.cumsum(self.shares) - self.shares / 2) % 1)  # normal scores

    def _totals(self, values: np.ndarray) -> np.ndarray:
        """The sum over each code's levels, at each of its slots."""
        starts = np.cumsum((0, *self.levels))[:-1]
        return np.repeat(np.add.reduceat(values, starts, -1), self.levels, -1)

    def log_odds(self, shares: np.ndarray, pull: float) -> np.ndarray:
        """From each component's own counts, and `pull` imagined rows.

        Those follow the table's shares, moved to the component's mean and spread of the normal
        scores, so that neighbouring levels lend each other strength.
        """
        counts = shares @ self.indicators

        def log_bell(weights: np.ndarray) -> np.ndarray:
            weights = weights / self._totals(weights)
            squares = (self.scores - self._totals(weights * self.scores)) ** 2
            return -0.5 * squares / (self._totals(weights * squares) + 0.01)

        target = self.shares * np.exp(log_bell(counts + self.shares) - log_bell(self.shares))
        counts = counts + pull * target / self._totals(target) + 0.1 * self.shares
        return np.log(counts / self._totals(counts) * np.repeat(self.levels, self.levels))

    def embedded(self, rng: np.random.Generator) -> np.ndarray:
        """Points for k-means: the normal scores, and a random direction for each level."""
        directions = rng.normal(size=(len(self.scores), 32)) / 32**0.5
        return np.hstack([self.scores[self.slots], self.indicators @ directions])


class Rows:
    """A sample, with the products that make each step of EM a matrix product."""

    def __init__(self, sample: Sample, turn: np.ndarray) -> None:
        self.turn, self.size = turn, sample.size
        self.weights = sample.weights * self.size / sample.weights.sum()
        self.codes = Codes(sample, self.weights) if sample.levels else None
        self.around = slice(len(sample.levels), len(turn))  # the angles that are no codes
        self.phases = np.exp(1j * sample.rows[:, self.around] * turn[self.around])
        self.waves = np.hstack([self.phases.real, self.phases.imag])
        self.lines = sample.rows[:, len(turn) :].astype(float)
        self._lifted = np.column_stack([self.lines, np.ones(len(self.lines))])
        self._pairs = i, j = np.triu_indices(self._lifted.shape[1])
        # Products take too much memory on a wide table, and lose digits far from the origin.
        is_tame = self.lines.shape[1] <= 40 and np.abs(self._lifted).max() < 1e3
        self._products = self._lifted[:, i] * self._lifted[:, j] if is_tame else None

    def squares(self, means: np.ndarray, whiteners: np.ndarray, dtype: type) -> np.ndarray:
        """Squared Mahalanobis distances, of shape (components, rows)."""
        maps = np.concatenate([whiteners, -whiteners @ means[..., None]], axis=2)
        if self._products is None:
            return np.array([((self._lifted @ one.T) ** 2).sum(1) for one in maps], dtype)
        i, j = self._pairs
        forms = (maps.mT @ maps)[:, i, j] * np.where(i == j, 1, 2)
        squares = (forms @ self._products.T).astype(dtype, copy=False)
        return np.abs(squares, out=squares)

    def moments(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each component's mean, and its sum of squares about that."""
        totals = shares.sum(1) + 1e-12
        means = shares @ self.lines / totals[:, None]
        if self._products is None:
            gaps = (
                (self.lines - m) * np.sqrt(s)[:, None] for m, s in zip(means, shares, strict=True)
            )
            return means, np.array([gap.T @ gap for gap in gaps])
        (i, j), width = self._pairs, self._lifted.shape[1]
        raw = np.empty((len(shares), width, width))
        raw[:, i, j] = raw[:, j, i] = shares @ self._products
        return means, raw[:, :-1, :-1] - totals[:, None, None] * means[:, None] * means[..., None]


def expect(
    mixture: Mixture, rows: Rows, dtype: type = float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log-density of each row, the components' shares of it, and the Student-t discounts."""
    angles = len(rows.turn)
    dof: np.ndarray = mixture.dof[:, None].astype(dtype)
    stretch = rows.squares(mixture.means[:, angles:], mixture.whiteners, dtype)
    stretch /= dof
    stretch += 1
    logs = np.log(stretch)
    logs *= -0.5 * (dof + rows.lines.shape[1])
    logs += (np.log(mixture.weights) + mixture.log_peaks).astype(dtype)[:, None]
    if rows.codes is not None and mixture.log_odds is not None:
        logs += mixture.log_odds.astype(dtype) @ rows.codes.indicators.T
    if rows.waves.size:
        pulls = mixture.concentrations * np.exp(1j * mixture.means[:, :angles] * rows.turn)
        pulls = pulls[:, rows.around]
        cosines = np.hstack([pulls.real, pulls.imag]) @ rows.waves.T
        logs += cosines - mixture.concentrations.sum(1, keepdims=True)
    top = logs.max(0)
    logs -= top
    shares = np.exp(np.maximum(logs, -60, out=logs), out=logs)  # denormals are slow
    total = shares.sum(0)
    shares *= (rows.weights / total).astype(dtype)
    return top + np.log(total), shares, np.divide(1 + rows.lines.shape[1] / dof, stretch, stretch)


def maximise(rows: Rows, shares: np.ndarray, discounts: np.ndarray, prior: Prior) -> Mixture:
    counts = shares.sum(1, dtype=float) + 1e-9
    means, scatters = rows.moments((shares * discounts).astype(float, copy=False))
    whiteners = np.tril(np.linalg.inv(np.linalg.cholesky(_covariances(scatters, counts, prior))))
    cosines, sines = np.split(shares @ rows.waves, 2, axis=1)
    slack = np.maximum(counts[:, None] - np.hypot(cosines, sines), 1e-14)
    pull = prior.to_pooled
    length = 1 - (slack + pull * slack.sum(0) / rows.size) / (counts[:, None] + pull)
    length = np.minimum(length, 1 - 1e-14)
    concentrations = length * (2 - length**2) / (1 - length**2)  # near the maximum likelihood
    means = np.hstack([np.arctan2(sines, cosines) / rows.turn[rows.around], means])
    dof, weights = np.full(len(counts), prior.dof), counts / counts.sum()
    if rows.codes is None:
        return mixture_of(rows.turn, weights, means, concentrations, whiteners, dof)
    flat = np.zeros((len(counts), len(rows.codes.levels)))
    return mixture_of(
        rows.turn, weights, np.hstack([flat, means]), np.hstack([flat, concentrations]), whiteners,
        dof, rows.codes.levels, rows.codes.log_odds(shares, prior.to_shares),
    )  # fmt: skip


def _covariances(scatters: np.ndarray, counts: np.ndarray, prior: Prior) -> np.ndarray:
    eye, counts = np.eye(scatters.shape[1]), counts[:, None, None]
    pooled = scatters.sum(0) / counts.sum()
    pooled += eye * (pooled * (prior.to_diagonal / counts.sum() + 1e-12) + 1e-12)
    # The pooled shape at the component's own size. The extra share stops a collapse.
    sizes = (scatters * np.linalg.inv(pooled)).sum((1, 2), keepdims=True) / max(len(eye), 1)
    target = pooled * (sizes + 0.1) / (counts + 0.1)
    diagonal = eye * (scatters + target) / (counts + 1)
    total = scatters + prior.to_pooled * target + prior.to_diagonal * diagonal
    covariances = total / (counts + prior.to_pooled + prior.to_diagonal)
    return covariances + eye * (1e-12 * covariances + 1e-12)


def refine(mixture: Mixture, rows: Rows, prior: Prior, steps: int) -> Mixture:
    last = -np.inf
    for _ in range(steps):
        # The shares need few digits, and their logarithms take most of a step's time.
        log_density, shares, discounts = expect(mixture, rows, np.float32)
        mixture = maximise(rows, shares, discounts, prior)
        if abs((total := rows.weights @ log_density) - last) < 0.05 + 3e-5 * rows.size:
            break
        last = total
    return mixture


def start(rows: Rows, components: int, prior: Prior, rng: np.random.Generator) -> Mixture:
    """From k-means++, on squashed columns so that outliers do not take every centre."""
    parts = [rows.waves / np.tile(rows.turn[rows.around], 2), 3 * np.arcsinh(rows.lines / 3)]
    points = np.hstack(parts if rows.codes is None else [*parts, rows.codes.embedded(rng)])
    points -= points.mean(0)
    lengths, gaps, seeds = (points**2).sum(1), np.full(len(points), 1e12), []
    for _ in range(components):
        odds = np.cumsum(rows.weights * (gaps + 1e-12))
        tried = points[np.searchsorted(odds, rng.random(3) * odds[-1])]
        after = np.clip(lengths - 2 * tried @ points.T + (tried**2).sum(1)[:, None], 0, gaps)
        best = (after @ rows.weights).argmin()
        gaps = after[best]
        seeds.append(tried[best])
    centres = np.array(seeds)
    for _ in range(4):
        nearest = (points @ centres.T - 0.5 * (centres**2).sum(1)).argmax(1)
        shares = (nearest == np.arange(components)[:, None]) * rows.weights
        centres = shares @ points / (shares.sum(1, keepdims=True) + 1e-12)
    return maximise(rows, shares, np.ones(1), prior)
