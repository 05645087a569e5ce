"""The base of the learned likelihood: summaries, their mean, and their spread about it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ...surrogates.outputs.process import Kernel
from ...surrogates.outputs.scales import Scales
from .curvature import Curvature
from .mean import Basis, Mean, noise_whitening, principal_directions
from .networks import Ensemble, levelled
from .spread import Tails, fit_shapes, shape_size, unpack, usual_variance
from .summaries import Summaries

_MOST_TUNED, _ITERATIONS = 400, 12  # rows and steps, for the kernel


class Simulations(NamedTuple):
    """Those that worked, in random order. All that weighs them depends on the parameters alone.

    So the density of the outputs is learned without bias, wherever they were proposed from.
    """

    x: np.ndarray
    outputs: np.ndarray
    remoteness: np.ndarray  # 0 among the latest proposals; it grows as the distance's fourth power

    @property
    def weights(self) -> np.ndarray:
        return 1 / (1 + self.remoteness)


class Inputs(NamedTuple):
    """From parameters to a network's inputs, which are standard near the posterior."""

    scales: Scales
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, scales: Scales, x: np.ndarray, weights: np.ndarray) -> Inputs:
        t = scales(x)
        centre = np.average(t, axis=0, weights=weights)
        spread = np.sqrt(np.average((t - centre) ** 2, axis=0, weights=weights))
        return cls(scales, centre, np.where(spread > 0, spread, 1))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return levelled((self.scales(x) - self.centre) / self.spread)


class Forecast(NamedTuple):
    """What the base expects of the whitened summaries. Each array has a row for each point."""

    inputs: Any
    mean: Any
    matrix: Any  # takes a gap to the mean to standard residuals
    precisions: Any  # of each summary, given the others
    log_volume: Any  # the log of the matrix's determinant

    @classmethod
    def of(
        cls, inputs: np.ndarray, mean: np.ndarray, width: np.ndarray, shape: np.ndarray | None
    ) -> Forecast:
        count = mean.shape[1]
        shift, matrix, log_volume = unpack(
            np.zeros((1, shape_size(count))) if shape is None else shape, count
        )
        matrix, log_volume = matrix / width[:, None], log_volume - np.log(width).sum(1)
        precisions = np.einsum("nij,nij->nj", matrix, matrix)
        return cls(inputs, mean + shift * width, matrix, precisions, log_volume)

    def compare(self, white: Any, blur: Any, xp: Any = np) -> tuple[Any, Any]:
        """Standard residuals; and the *misfit*, their sum of squares averaged over the blur."""
        residuals = xp.einsum("...ij,...j->...i", self.matrix, white - self.mean)
        return residuals, (residuals**2 + self.precisions * blur).sum(-1)


@dataclass(frozen=True, eq=False)
class Base:
    summaries: Summaries
    mean: Mean
    inputs: Inputs
    variance: float  # of a usual simulation's whitened noise. Outliers put it below 1
    shapes: Ensemble | None
    tails: Tails

    @classmethod
    def fit(
        cls, runs: Simulations, scales: Scales, earlier: Base | None, steps: int,
        rng: np.random.Generator,
    ) -> tuple[Base, Forecast]:  # fmt: skip
        """Also gives the forecast of each simulation from the others."""
        weights = runs.weights
        if earlier is None:
            kernel, noisiness = Kernel.choices(runs.x, scales)[0], np.ones(len(weights))
            kernel = kernel._replace(metric=4 * kernel.metric, logs=np.array([0.0, -2.0, -4.0]))
        else:
            kernel, noisiness = earlier.mean.basis.kernel, earlier._noisiness(runs)
        summaries, mean, gaps = _fit_mean(runs, kernel, noisiness, rng)
        white, blur = _whiten(summaries, mean, runs.outputs)
        variances, count = 1 + mean(runs.x)[1], gaps.shape[1]
        usual = usual_variance(np.sum((gaps**2 + blur) / variances, axis=1), count, weights)
        width, scaling = np.sqrt(usual * variances), Inputs.fit(scales, runs.x, weights)
        inputs = scaling(runs.x)
        shapes = fit_shapes(inputs, gaps / width, blur / width**2, weights, steps, rng)
        held_out = Forecast.of(inputs, white - gaps, width, shapes and shapes.held_out(inputs))
        tails = Tails.fit(held_out.compare(white, blur)[1], count, weights)
        return cls(summaries, mean, scaling, usual, shapes, tails), held_out

    def whiten(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whitened summaries of each row, and their blur."""
        return _whiten(self.summaries, self.mean, outputs)

    def forecast(self, x: np.ndarray) -> Forecast:
        """The mean's own error widens it, so that a region with few simulations stays possible."""
        inputs = self.inputs(x)
        mean, error = self.mean(x)
        width = np.sqrt(self.variance * (1 + error))
        return Forecast.of(inputs, mean, width, self.shapes and self.shapes(inputs))

    def _noisiness(self, runs: Simulations) -> np.ndarray:
        """The variance of each simulation's noise, relative to the usual one.

        This is a step of EM for the random variance, in which outliers come to count less.
        """
        forecast = self.forecast(runs.x)
        misfits = forecast.compare(*self.whiten(runs.outputs))[1]
        precision = special.softmax(self.tails.log_parts(misfits), axis=1) @ (
            1 / self.tails.variances
        )
        precision /= np.mean(np.diagonal(forecast.matrix, axis1=1, axis2=2) ** -2, axis=1)
        return np.clip(np.average(precision, weights=runs.weights) / precision, 0.1, 1e8)


def _whiten(summaries: Summaries, mean: Mean, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, blur = summaries(outputs)
    return values @ mean.whitening, blur @ mean.whitening**2


def _fit_mean(
    runs: Simulations, kernel: Kernel, noisiness: np.ndarray, rng: np.random.Generator
) -> tuple[Summaries, Mean, np.ndarray]:
    """Also gives each simulation's whitened gap to the mean of the others.

    The scales of the outputs, the covariance of their noise and the kernel each need the other
    two. So they are fitted in turn, from the last round's kernel.
    """
    x, weights = runs.x, runs.weights

    def regression(kernel: Kernel) -> tuple[Basis, Any]:
        growth = kernel.nuggets(runs.remoteness) / kernel.nuggets(np.zeros(1))
        precisions = 1 / np.maximum(noisiness, growth * np.minimum(noisiness, 1))
        basis = Basis.fit(kernel, x, precisions, rng)
        features = basis(x)[0]
        return basis, lambda y: basis.regress(features, precisions, y)

    basis, regress = regression(kernel)

    def residuals(y: np.ndarray) -> np.ndarray:
        return regress(y - np.average(y, axis=0, weights=weights))[2]

    summaries = Summaries.fit(runs.outputs, weights, residuals)
    curvature = Curvature.fit(*summaries(runs.outputs), weights, residuals)
    summaries = replace(summaries, curvature=curvature)
    values, blur = summaries(runs.outputs)
    whitening = noise_whitening(residuals(values), blur, weights)
    axes = principal_directions(values @ whitening, weights)
    signals = values @ whitening @ axes[:, : 2 * x.shape[1]]

    near = x[weights >= np.median(weights)]
    starts = [each._replace(logs=kernel.logs) for each in Kernel.choices(near, kernel.scales)[::2]]
    starts.append(kernel._replace(whitening=starts[0].whitening))
    some = x[:_MOST_TUNED], signals[:_MOST_TUNED], runs.remoteness[:_MOST_TUNED]
    kernel = min(starts, key=lambda each: each.surprise(*some)).tuned(*some, _ITERATIONS)

    basis, regress = regression(kernel)
    coefficients, strengths, gaps = regress(values @ whitening @ axes)
    rewhitening = noise_whitening(gaps @ axes.T, blur @ whitening**2, weights)
    axes = axes.T @ rewhitening
    return (
        summaries,
        Mean(basis, whitening @ rewhitening, coefficients, strengths, axes),
        gaps @ axes,
    )
