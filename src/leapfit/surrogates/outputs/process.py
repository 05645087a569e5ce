"""Gaussian-process regression of several outputs, with a metric that is learned from the calls.

The kernel is a rational quadratic, which mixes length scales, plus a linear trend. Its metric is a
full matrix, so it finds the combinations of parameters that the outputs follow. Each parameter
with a lower bound enters on a scale between linear and logarithmic, and each may be warped. All of
this, and the nuggets, are what make the outputs most probable.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from .scales import Scales

_JITTER = 1e-13  # of the diagonal
_ROUGH = 0.1  # units of noise. Leapfrog does not mind such an error in its force
_MOST_TUNED = 600  # calls that the hyperparameters are learned on
_FREE_WARPS = 20  # parameters. With more, each warp is held more firmly, or it would fit chance
_NEGLIGIBLE = np.array([0.03, 0.1])  # errors: in units of noise, and as a share of a call's misfit
_LOWEST_LOGS, _HIGHEST_LOGS = np.array([-8.0, -30.0, -45.0]), np.array([10.0, 2.0, -2.0])


class Kernel(NamedTuple):
    scales: Scales
    metric: np.ndarray  # inputs times this have a length scale of 1
    whitening: np.ndarray  # and times this, for the trend, a radius of 1 over the posterior
    logs: np.ndarray  # of the trend's variance, of the nugget, and of its growth with remoteness

    @classmethod
    def choices(cls, typical: np.ndarray, scales: Scales) -> list[Kernel]:
        """To start from, given points that show where it must be right."""
        # Whole numbers keep their spread within a cell, as all points may be in one.
        t = scales._replace(whole=np.zeros_like(scales.whole))(typical)
        units = 1 / np.sqrt(t.shape[1]) / (t.std(0) + 1e-300)
        gaps = (t - t.mean(0)) * units
        values, axes = np.linalg.eigh(gaps.T @ gaps * t.shape[1] / len(t))
        whitening = units[:, None] * axes / np.sqrt(np.maximum(values, 1e-10))
        return [
            cls(scales, metric / 4, whitening, np.array([0.0, nugget, nugget]))
            for metric in (np.diag(units), whitening)
            for nugget in (-12, -22)
        ]

    def nuggets(self, remoteness: np.ndarray) -> np.ndarray:
        """A call that fits the data badly need only be predicted to do so."""
        return np.exp(self.logs[1]) + np.exp(self.logs[2]) * remoteness

    def nearness(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The cube root of the rational quadratic, between two sets of inputs."""
        return _nearness(a @ self.metric, _lifted(b @ self.metric))

    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        near = self.nearness(a, b)
        return near * near * near + self.trend(a) @ self.trend(b).T

    def trend(self, t: np.ndarray) -> np.ndarray:
        return np.exp(self.logs[0] / 2) * np.column_stack([t @ self.whitening, np.ones(len(t))])

    def factor(self, t: np.ndarray, remoteness: np.ndarray) -> np.ndarray:
        """The lower Cholesky factor of the calls' covariance."""
        gram = self.between(t, t)
        diagonal, jitter = np.diag(gram).copy(), _JITTER
        while jitter < 1e3:
            np.fill_diagonal(gram, diagonal * (1 + jitter) + self.nuggets(remoteness))
            factor, failed = linalg.lapack.dpotrf(gram, lower=True)
            if not failed:
                return factor
            jitter *= 30
        return np.eye(len(t))

    def surprise(self, x: np.ndarray, y: np.ndarray, remoteness: np.ndarray) -> float:
        """Minus the log marginal likelihood of an average output, with its size profiled out."""
        factor, y = self.factor(self.scales(x), remoteness), _blurred(y, remoteness)
        squares = np.sum(linalg.solve_triangular(factor, y, lower=True, check_finite=False) ** 2)
        return float(len(x) / 2 * np.log(squares + 1e-300) + np.log(np.diag(factor)).sum())

    def tuned(
        self, x: np.ndarray, y: np.ndarray, remoteness: np.ndarray, iterations: int
    ) -> Kernel:
        """With less `surprise`, and not far from this one. The rows should be in random order."""
        x, y, remoteness = x[:_MOST_TUNED], y[:_MOST_TUNED], remoteness[:_MOST_TUNED]
        size, dim = len(self.metric), x.shape[1]
        y, first = _blurred(y, remoteness), self.logs.clip(_LOWEST_LOGS, _HIGHEST_LOGS)
        # In these units, a step of one is about as bold in every hyperparameter.
        warps = 6 / max(dim / _FREE_WARPS, 1) ** 4
        units = np.r_[np.full(size * size + 1, 0.5), np.repeat([3, warps], dim), np.full(3, 3)]

        def at(flat: np.ndarray) -> tuple[Kernel, np.ndarray]:
            change, size_, shapes, logs = np.split(
                flat * units, np.cumsum([size * size, 1, 2 * dim])
            )
            stretch = np.exp(size_) * (np.eye(size) + change.reshape(size, size))
            scales = self.scales.changed(*shapes.reshape(2, dim))
            logs = (first + logs).clip(_LOWEST_LOGS, _HIGHEST_LOGS)
            return Kernel(scales, self.metric @ stretch, self.whitening, logs), np.exp(size_)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            kernel, size_ = at(flat)
            value, by_metric, by_shapes, by_logs = kernel._slopes(x, y, remoteness)
            by_change, by_size = (
                size_ * self.metric.T @ by_metric,
                np.sum(by_metric * kernel.metric),
            )
            by_logs *= (kernel.logs > _LOWEST_LOGS) | (by_logs < 0)
            slopes = units * np.r_[by_change.ravel(), by_size, by_shapes, by_logs]
            return np.nan_to_num(value + flat @ flat, nan=1e30), np.nan_to_num(slopes + 2 * flat)

        options = {"maxiter": iterations, "maxfun": iterations + 3}
        found = optimize.minimize(
            objective, 0 * units, jac=True, method="L-BFGS-B", options=options
        )
        return at(found.x)[0]

    def _slopes(
        self, x: np.ndarray, y: np.ndarray, remoteness: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The `surprise`, and its slopes by the metric, the scales' shapes and the logs."""
        t, dim = self.scales(x), x.shape[1]
        factor = self.factor(t, remoteness)
        inverse = linalg.lapack.dpotri(factor, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        coefficients = linalg.cho_solve((factor, True), y, check_finite=False)
        squares = np.sum(y * coefficients) + 1e-300
        by_gram = inverse - len(x) / squares * coefficients @ coefficients.T  # twice the slope
        pulls, z = by_gram * np.square(np.square(self.nearness(t, t))), t @ self.metric
        by_z, trend = pulls @ z - pulls.sum(1)[:, None] * z, self.trend(t)
        by_trend = by_gram @ trend
        by_t = by_z @ self.metric.T + np.exp(self.logs[0] / 2) * by_trend[:, :-1] @ self.whitening.T
        moved = np.array([self.scales.changed(*step)(x) for step in 1e-4 * np.eye(2)])
        by_shapes = 1e4 * np.sum(by_t * (moved - t), axis=1)[:, :dim].ravel()
        by_logs = np.r_[
            np.sum(by_trend * trend),
            np.exp(self.logs[1:]) * (np.diag(by_gram) @ np.c_[np.ones(len(x)), remoteness]),
        ]
        value = len(x) / 2 * np.log(squares) + np.log(np.diag(factor)).sum()
        return value, t.T @ by_z, by_shapes, by_logs / 2


@dataclass(frozen=True, eq=False)
class Process:
    """Variances are those of the kernel. The size of the errors is found by leaving calls out."""

    kernel: Kernel
    inputs: np.ndarray
    remoteness: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def fit(cls, kernel: Kernel, x: np.ndarray, y: np.ndarray, remoteness: np.ndarray) -> Process:
        factor = kernel.factor(t := kernel.scales(x), remoteness)
        return cls(kernel, t, remoteness, linalg.cho_solve((factor, True), y, check_finite=False))

    def rotated(self, axes: np.ndarray) -> Process:
        """Of the outputs `y @ axes`."""
        return replace(self, coefficients=self.coefficients @ axes)

    def left_out(self) -> tuple[np.ndarray, np.ndarray]:
        """By how much each call exceeds what the others predict, and the variance of that."""
        variances = 1 / np.sum(self._whitener**2, axis=1)
        return self.coefficients * variances[:, None], variances

    def error_axes(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The principal variances and axes of the errors at these calls, over the stated variance.

        Among dense calls the misses may be far smaller than the nugget, and then say nothing of
        those further out. So the noise that tuning added counts too, in the outputs' proportions.
        """
        misses, variances = (each[rows] for each in self.left_out())
        misses = misses / np.sqrt(variances)[:, None]
        norms = np.linalg.norm(misses, axis=1) + 1e-300
        misses *= np.minimum(np.quantile(norms, 0.95) / norms, 1)[:, None]
        inverse = self._whitener[rows] @ self._whitener.T
        added = np.mean(variances * (inverse**2 @ _negligible(self.remoteness) ** 2))
        signal = (
            self.coefficients.T @ self.kernel.between(self.inputs, self.inputs) @ self.coefficients
        )
        signal *= added / (np.trace(signal) + 1e-300)
        errors, axes = np.linalg.eigh(misses.T @ misses / len(misses) + signal)
        return np.maximum(errors, 0), axes

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs, and their variance."""
        t = self.kernel.scales(x)
        between, trend = self.kernel.between(t, self.inputs), self.kernel.trend(t)
        known = linalg.blas.dtrmm(1.0, self._whitener, between.T, trans_a=1)
        prior = 1 + np.sum(trend**2, axis=1)
        variance = np.maximum(prior - np.einsum("ij,ij->j", known, known), _JITTER * prior)
        return between @ self.coefficients, variance + np.exp(self.kernel.logs[1])

    def linearise(self, x: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """The outputs to within `_ROUGH`; and a map from slopes by them to slopes by `x`."""
        kernel, (centres, lifted, coefficients, linear, level) = self.kernel, self._laid_out
        t = kernel.scales(x)
        near = _nearness(z := t @ kernel.metric, lifted)
        cubed = near * near
        cubed *= near

        def pull_back(slopes: np.ndarray) -> np.ndarray:
            pulls = slopes.astype(near.dtype) @ coefficients.T
            pulls *= cubed
            pulls *= near
            sums = pulls @ centres
            by_z = sums[:, :-1] - sums[:, -1:] * z
            return kernel.scales.pull_back(x, by_z @ kernel.metric.T + slopes @ linear.T)

        return cubed @ coefficients + t @ linear + level, pull_back

    def jacobians(self, x: np.ndarray) -> np.ndarray:
        """(rows, parameters, outputs)."""
        kernel, (*_, linear, _) = self.kernel, self._laid_out
        z, centres = (t := kernel.scales(x)) @ kernel.metric, self.inputs @ kernel.metric
        pulls = (kernel.nearness(t, self.inputs) ** 4)[:, None] * (centres.T - z[:, :, None])
        by_t = (kernel.metric @ (pulls @ self.coefficients) + linear).swapaxes(1, 2)
        slopes = kernel.scales.pull_back(x.repeat(by_t.shape[1], 0), np.concatenate(by_t))
        return slopes.reshape(*by_t.shape[:2], -1).swapaxes(1, 2)

    def most_informative(self, x: np.ndarray, importance: np.ndarray, count: int) -> np.ndarray:
        """Greedily, the rows whose calls most reduce the variance, summed with `importance`."""
        t = self.kernel.scales(x)
        known = self.kernel.between(t, self.inputs) @ self._whitener
        covariance = np.nan_to_num(self.kernel.between(t, t) - known @ known.T)
        least = np.exp(self.kernel.logs[1]) + 1e-6 * np.abs(np.diag(covariance)).mean() + 1e-300
        # Relative to each row's own variance, or else the few least known would take every call.
        importance = importance / np.sqrt(np.abs(np.diag(covariance)) + least)
        chosen: list[int] = []
        for _ in range(count):
            variance = np.abs(np.diag(covariance)) + least
            gain = importance @ covariance**2 / variance
            gain[chosen] = -1
            chosen.append(best := int(gain.argmax()))
            covariance -= np.outer(covariance[best], covariance[best] / variance[best])
        return np.array(chosen, dtype=int)

    @cached_property
    def _whitener(self) -> np.ndarray:
        """The inverse of the upper Cholesky factor."""
        return linalg.lapack.dtrtri(self.kernel.factor(self.inputs, self.remoteness).T)[0]

    @cached_property
    def _laid_out(self) -> tuple[np.ndarray, ...]:
        kernel, z = self.kernel, self.inputs @ self.kernel.metric
        trend = np.exp(kernel.logs[0] / 2) * kernel.trend(self.inputs).T @ self.coefficients
        # Single precision is twice as fast, but large coefficients cancel.
        rounding = np.finfo(np.float32).eps * np.linalg.norm(self.coefficients)
        large = np.c_[z, np.ones(len(z))], _lifted(z), self.coefficients
        kind = np.float32 if rounding < _ROUGH else float
        return *(each.astype(kind) for each in large), kernel.whitening @ trend[:-1], trend[-1]


def _negligible(remoteness: np.ndarray) -> np.ndarray:
    """The error at each call that would change nothing."""
    return np.hypot(_NEGLIGIBLE[0], _NEGLIGIBLE[1] * np.sqrt(remoteness))


def _blurred(y: np.ndarray, remoteness: np.ndarray) -> np.ndarray:
    """With columns of negligible noise, or else the likelihood would chase errors of that size."""
    signs = np.random.default_rng(0).choice([-0.5, 0.5], (len(y), 4))
    return np.c_[y, signs * _negligible(remoteness)[:, None]]


def _lifted(z: np.ndarray) -> np.ndarray:
    return np.vstack([-z.T / 3, np.full(len(z), 1 / 6), 1 + np.sum(z * z, axis=1) / 6])


def _nearness(z: np.ndarray, lifted: np.ndarray) -> np.ndarray:
    """1 / (1 + r**2 / 6), with the distances from one product of matrices."""
    rows = np.column_stack([z, np.einsum("ij,ij->i", z, z), np.ones(len(z))])
    near = rows.astype(lifted.dtype, copy=False) @ lifted
    return np.reciprocal(near, out=near)
