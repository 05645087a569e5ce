"""The mean of the summaries as a function of the parameters.

It is the emulator's Gaussian process, with its kernel and its tuning, in the sparse form that many
noisy rows call for: the kernel at a few hundred of them spans the fit. Each principal direction of
the summaries has its own ratio of signal to noise, so one that holds only noise stays flat.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ...surrogates.outputs.process import Kernel

_MOST_CENTRES, _MOST_CANDIDATES = 300, 1_200
_SIGNALS = 10.0 ** np.arange(-4, 10, 0.25)  # the kernel's variance, over that of the noise


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions of the parameters whose weights are independent, before and after the rows."""

    kernel: Kernel
    centres: np.ndarray  # the kernel's inputs
    mixing: np.ndarray  # from the kernel at the centres to the functions
    gains: np.ndarray  # the precision that the rows add to each function's weight

    @classmethod
    def fit(
        cls, kernel: Kernel, x: np.ndarray, precisions: np.ndarray, rng: np.random.Generator
    ) -> Basis:
        """A pivoted Cholesky factor picks the centres, most densely among the precise rows."""
        inputs, some = kernel.scales(x), rng.permutation(len(x))[:_MOST_CANDIDATES]
        roots = np.sqrt(precisions[some])
        gram = kernel.between(inputs[some], inputs[some]) * np.outer(roots, roots)
        factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=1e-10 * np.median(np.diag(gram)))
        chosen = pivots[: min(rank, _MOST_CENTRES)] - 1
        upper, centres = np.triu(factor[: len(chosen), : len(chosen)]), inputs[some[chosen]]
        mixing = roots[chosen, None] * linalg.solve_triangular(upper, np.eye(len(chosen)))
        features = kernel.between(inputs, centres) @ mixing
        gains, axes = np.linalg.eigh(features.T * precisions @ features)
        return cls(kernel, centres, mixing @ axes, np.maximum(gains, 0))

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The functions at each row, and the kernel's variance that they leave out."""
        inputs = self.kernel.scales(x)
        features = self.kernel.between(inputs, self.centres) @ self.mixing
        prior = 1 + np.sum(self.kernel.trend(inputs) ** 2, axis=1)
        return features, np.maximum(prior - np.sum(features**2, axis=1), 0)

    def regress(
        self, features: np.ndarray, precisions: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each column: its weights, its most probable signal, and its left-out residuals."""
        pulls, gains = features.T * precisions @ y, self.gains[:, None]
        total = precisions @ y**2
        unexplained = total - (1 / (gains + 1 / _SIGNALS)).T @ pulls**2
        surprise = len(y) * np.log(np.maximum(unexplained, 1e-13 * total + 1e-300))
        surprise += np.log1p(gains * _SIGNALS).sum(0)[:, None]
        signals = _SIGNALS[surprise.argmin(0)]
        variances = 1 / (gains + 1 / signals)
        leverage = np.minimum(precisions[:, None] * (features**2 @ variances), 1 - 1e-6)
        return variances * pulls, signals, (y - features @ (variances * pulls)) / (1 - leverage)


@dataclass(frozen=True, eq=False)
class Mean:
    """It predicts `summaries @ whitening`, whose noise is about standard."""

    basis: Basis
    whitening: np.ndarray
    weights: np.ndarray  # (functions, directions)
    signals: np.ndarray
    axes: np.ndarray  # from the directions to the whitened summaries

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and its variance."""
        features, rest = self.basis(x)
        variance = features**2 @ (1 / (self.basis.gains[:, None] + 1 / self.signals))
        variance += rest[:, None] * self.signals
        return features @ self.weights @ self.axes, variance @ self.axes**2


def noise_whitening(residuals: np.ndarray, blur: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Triangular, so that each whitened summary is one output given those before it."""
    shares = weights / weights.sum()
    covariance = residuals.T * shares @ residuals + np.diag(shares @ blur)
    scale = np.sqrt(np.diag(covariance))
    root = np.linalg.cholesky(covariance / np.outer(scale, scale) + 1e-10 * np.eye(len(scale)))
    return np.linalg.inv(root).T / scale[:, None]


def principal_directions(white: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """As columns, with the one that the parameters move most first."""
    return np.linalg.eigh(white.T * weights @ white)[1][:, ::-1]
