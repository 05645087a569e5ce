"""Kernel ridge regression of a simulator's outputs, tuned by its error in the log-density."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

_TREND = 10.0  # the variance of the linear trend, over that of the rest
_MOST_COMPONENTS, _LONG = 48, 512  # longer outputs are compressed to principal components
_FARTHEST = 12.0  # times the posterior's radius: a call beyond would only bend the trend


class Choice(NamedTuple):
    """The hyperparameters, as whole numbers to search over."""

    unconstrained: int = 0  # the inputs are the unconstrained coordinates, not the user's
    whitened: int = 1  # and are whitened, not only scaled
    logarithm: int = 0  # outputs that keep their sign are fitted by their logarithm
    length: int = 2  # the log2 of the length scale, in the posterior's radii
    nugget: int = -5  # its logarithm to base 100
    neglect: int = 1  # the nugget grows as this power of a call's energy

    def neighbours(self) -> Iterator[Choice]:
        for flag in "unconstrained", "whitened", "logarithm":
            for stretch in 0, 1, -1:  # other coordinates often want another length
                yield self._replace(**{flag: 1 - getattr(self, flag)}, length=self.length + stretch)
        for name, least, most in ("length", -2, 6), ("nugget", -7, -1), ("neglect", 0, 4):
            for value in getattr(self, name) + np.array([1, -1]):
                if least <= value <= most:
                    yield self._replace(**{name: int(value)})


class Inputs(NamedTuple):
    """The slow parameters of some points, in both kinds of coordinates."""

    x: np.ndarray
    u: np.ndarray

    def take(self, rows: np.ndarray) -> Inputs:
        return Inputs(self.x[rows], self.u[rows])


@dataclass(frozen=True, eq=False)
class Encoding:
    """From outputs to the numbers that are regressed, and back."""

    signs: np.ndarray  # of the columns that are fitted by their logarithm, and 0 for the others
    mean: np.ndarray
    components: np.ndarray | None

    @classmethod
    def fit(
        cls, outputs: np.ndarray, weights: np.ndarray, logarithm: bool
    ) -> tuple[Encoding, np.ndarray]:
        missing = ~np.isfinite(outputs)
        signs = ((outputs > 0) | missing).all(0) * 1.0 - ((outputs < 0) | missing).all(0)
        signs *= logarithm
        codes = np.log(np.abs(outputs), out=outputs.copy(), where=signs != 0)
        # The comparison took these calls, so it ignores the numbers that they lack.
        codes[missing] = 0
        share = weights @ ~missing
        mean = np.where(share > 0, weights @ codes / share, outputs[0])
        codes -= mean
        codes[missing] = 0
        if codes.shape[1] <= _LONG:
            return cls(signs, mean, None), codes
        scale = np.sqrt(np.einsum("i,ij,ij->j", weights, codes, codes) / weights.sum()) + 1e-300
        codes /= scale
        root = np.sqrt(weights)
        variances, axes = np.linalg.eigh(root[:, None] * (codes @ codes.T) * root)
        kept = np.flatnonzero(variances > 1e-14 * variances[-1])[-_MOST_COMPONENTS:]
        components = np.linalg.qr(((root[:, None] * axes[:, kept]).T @ codes).T)[0].T
        return cls(signs, mean, components * scale), codes @ components.T

    def decode(self, codes: np.ndarray) -> np.ndarray:
        outputs = codes.copy() if self.components is None else codes @ self.components
        outputs += self.mean
        if self.signs.any():
            np.exp(outputs, out=outputs, where=self.signs != 0)
            np.negative(outputs, out=outputs, where=self.signs < 0)
        return outputs


@dataclass(frozen=True, eq=False)
class Axes:
    """From inputs to the coordinates of the kernel, in which the posterior has a radius of 1."""

    unconstrained: int
    centre: np.ndarray
    inverse: np.ndarray
    period: np.ndarray

    @classmethod
    def fit(cls, typical: Inputs, period: np.ndarray, unconstrained: int, whitened: int) -> Axes:
        rows = _unrolled(typical[unconstrained], period)
        centre, scale = rows.mean(0), rows.std(0) + 1e-300
        inverse = np.diag(1 / scale)
        if whitened:
            _, spreads, axes = np.linalg.svd((rows - centre) / scale, full_matrices=False)
            inverse = axes / scale * (np.sqrt(len(rows)) / np.maximum(spreads, 1e-8))[:, None]
        return cls(unconstrained, centre, inverse / np.sqrt(len(centre)), period)

    def __call__(self, inputs: Inputs) -> np.ndarray:
        return (_unrolled(inputs[self.unconstrained], self.period) - self.centre) @ self.inverse.T


@dataclass(frozen=True, eq=False)
class Regression:
    choice: Choice
    axes: Axes
    encoding: Encoding
    centres: np.ndarray
    nuggets: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def fit(
        cls,
        inputs: Inputs,
        outputs: np.ndarray,
        remoteness: np.ndarray,
        typical: Inputs,
        period: np.ndarray,
        tested: np.ndarray,
        loss: Callable[[np.ndarray], float],
        start: Choice,
    ) -> tuple[Regression, np.ndarray]:
        """`remoteness` is 1 in the posterior's bulk, and grows with a call's energy.

        `loss` judges the outputs that are predicted for the rows `tested` when each is left out.
        Those of the best fit are given with it.
        """
        encodings = cache(lambda logarithm: Encoding.fit(outputs, remoteness**-2.0, logarithm))
        all_axes = cache(lambda *flags: Axes.fit(typical, period, *flags))
        distance = np.linalg.norm(all_axes(0, 0)(inputs), axis=1)
        far = distance > max(_FARTHEST, np.sort(distance)[: 2 * len(period) + 2][-1])

        @cache
        def attempt(choice: Choice) -> tuple[float, tuple[Regression, np.ndarray] | None]:
            axes, (encoding, codes) = all_axes(*choice[:2]), encodings(choice.logarithm)
            centres = axes(inputs)
            gram = _kernel(centres, centres, choice.length)
            nuggets = 100.0**choice.nugget * remoteness**choice.neglect + 1e-15 * np.diag(gram)
            nuggets[far] = 1e12 * np.diag(gram)[far]
            factor, failed = linalg.lapack.dpotrf(gram + np.diag(nuggets), lower=True)
            if failed:
                return np.inf, None
            coefficients = linalg.cho_solve((factor, True), codes, check_finite=False)
            picks = np.eye(len(gram))[:, tested]
            half = linalg.solve_triangular(factor, picks, lower=True, check_finite=False)
            left_out = codes[tested] - coefficients[tested] / np.sum(half**2, axis=0)[:, None]
            fit = cls(choice, axes, encoding, centres, nuggets, coefficients)
            return loss(encoding.decode(left_out)), (fit, left_out)

        # The least nugget may fail on new calls, and from a poor start the search stays poor.
        starts = start, start._replace(nugget=min(start.nugget + 1, -1)), Choice(nugget=-2)
        best = min(*starts, Choice(), Choice(1, 0, 0, 1, -6), key=lambda choice: attempt(choice)[0])
        for _ in range(4):
            better = min(best, *best.neighbours(), key=lambda choice: attempt(choice)[0])
            if better == best:
                break
            best = better
        found = attempt(best)[1]
        assert found is not None  # the largest nugget makes any kernel matrix definite
        return found[0], found[0].encoding.decode(found[1])

    def predict(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """The outputs; and their variance, up to a factor, as a Gaussian process would have it."""
        z, length = self.axes(inputs), self.choice.length
        between = _kernel(z, self.centres, length)
        known = np.sum((between @ self._whitener) ** 2, axis=1)
        prior = 1 + _TREND * (1 + np.sum(z * z, axis=1) / 4.0**length)
        return self.encoding.decode(between @ self.coefficients), np.maximum(prior - known, 0)

    def covariance(self, inputs: Inputs) -> np.ndarray:
        """Of the errors at these points, up to the same factor."""
        z, length = self.axes(inputs), self.choice.length
        half = _kernel(z, self.centres, length) @ self._whitener
        return _kernel(z, z, length) - half @ half.T

    def left_out_variances(self) -> np.ndarray:
        return 1 / np.sum(self._whitener**2, axis=1)

    @cached_property
    def _whitener(self) -> np.ndarray:
        gram = _kernel(self.centres, self.centres, self.choice.length)
        # A variance is a small difference of large numbers, so it needs a larger nugget.
        factor = np.linalg.cholesky(gram + np.diag(self.nuggets + 1e-11 * np.diag(gram)))
        return linalg.solve_triangular(factor, np.eye(len(gram)), lower=True).T


def _kernel(a: np.ndarray, b: np.ndarray, length: int) -> np.ndarray:
    """A rational quadratic, which mixes length scales, plus a linear trend."""
    square = 4.0**length
    near = 1 / (1 + cdist(a, b, "sqeuclidean") / (6 * square))
    return near * near * near + _TREND * (1 + a @ b.T / square)


def _unrolled(rows: np.ndarray, period: np.ndarray) -> np.ndarray:
    """An angle enters by its sine and its cosine."""
    wraps = np.isfinite(period)
    if not wraps.any():
        return rows
    angles = 2 * np.pi * rows[:, wraps] / period[wraps]
    return np.hstack([rows[:, ~wraps], np.sin(angles), np.cos(angles)])
