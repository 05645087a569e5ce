"""Fitting the autoregressive part of the base, where a table has discrete columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ..energies.codes import described, levels_of, position_features, positions
from ..energies.grouped import Centring, Extended, Gate, Known, Logistic
from ..energies.mixture import Blend, Mixture, Tractable, log_sum_exp
from .autoregressive import finished, fit_autoregressive, polish_autoregressive
from .loop import Training
from .mixtures import stacking_weights
from .polish import Watch
from .sample import FOLDS, Sample

_PRECISIONS = 3000 / 4.0 ** np.arange(10)  # of the prior on a logistic coefficient
_TRENDS = 4.0  # a trend over the levels is expected to be this many times one level's own effect
_MOST_FEATURES = 5_000_000  # in all rows together


class Groups(NamedTuple):
    trial: Tractable  # has not seen the held-out rows
    final: Tractable
    run: Training | None


def fit_grouped(
    sample: Sample,
    turn: np.ndarray,
    mixtures: tuple[Mixture, Mixture],
    effort: float,
    watch: Watch,
    rng: np.random.Generator,
) -> Groups:
    """`mixtures` are the trial and the final one. They know of interactions among the codes."""
    count = len(sample.levels)
    sample = sample.at_most(max(10_000, _MOST_FEATURES // (sum(sample.levels) + count)), rng)
    held, logistic = sample.held_out(), _fit_logistic(sample.at_most(30_000, rng))
    if count == sample.rows.shape[1]:
        return Groups(*logistic, None)
    classes = [mixture.of_codes() for mixture in mixtures]
    logs = np.array([one.log_pdf(held.rows[:, :count]) for one in (logistic[0], classes[0])])
    weights = np.maximum(stacking_weights(logs, held.weights), 1e-9)
    codes = [Blend(weights, pair) for pair in zip(logistic, classes, strict=True)]
    known = Known(sample.levels, np.empty(0), ())
    return _extended(codes, known, None, sample, turn[count:], effort, watch, rng)


def fit_gated(
    first: Sequence[Tractable],
    sample: Sample,
    turn: np.ndarray,
    gates: tuple[Gate, ...],
    effort: float,
    rng: np.random.Generator,
) -> Sequence[Tractable]:
    """The trial and final densities `first`, extended to the last columns, which have `gates`.

    Each is fitted to the rows that use it and no others, so that the noise there blurs nothing.
    """
    plain = sample.rows.shape[1] - len(gates)
    for i, gate in enumerate(gates):
        known = Known(sample.levels, turn[len(sample.levels) :], gates[:i])
        part = sample.take(known.is_open(sample.rows, gate)).at_most(30_000, rng)
        part = part._replace(rows=part.rows[:, : plain + i + 1])
        if not 0 < part.is_training.mean() < 1:
            part = part._replace(folds=np.arange(len(part.rows)) % FOLDS)
        first = _extended(first, known, gate, part, np.empty(0), effort, float, rng)[:2]
    return first


def _extended(
    first: Sequence[Tractable],
    known: Known,
    gate: Gate | None,
    sample: Sample,
    turn: np.ndarray,
    effort: float,
    watch: Watch,
    rng: np.random.Generator,
) -> Groups:
    """To the last column if it has a `gate`, and else to all that are no codes."""
    width = len(sample.levels) if gate is None else sample.rows.shape[1] - 1
    features = known.features(sample.rows[:, :width].astype(float))
    is_trend = position_features(sample.levels)
    is_trend = np.pad(is_trend, (0, features.shape[1] - len(is_trend)), constant_values=True)
    joined = Sample(np.hstack([sample.rows[:, width:], features]), sample.weights, sample.folds)
    count, training = sample.rows.shape[1] - width, joined.training()

    def centred(part: Sample, centring: Centring) -> Sample:
        rows = centring.forward(part.rows[:, :count], part.rows[:, count:])
        return part._replace(rows=rows.astype(np.float32))

    trial = _fit_centring(training, len(turn), is_trend)
    final = _fit_centring(joined, len(turn), is_trend, like=trial)
    held = sample.held_out()
    offset = held.mean(first[0].log_pdf(held.rows[:, :width])) - np.log(trial.spread).sum()
    run = fit_autoregressive(
        centred(training, trial), centred(joined.held_out(), trial), turn, effort,
        lambda score: watch(score + offset) - offset, rng, context=len(is_trend),
    )  # fmt: skip
    polished = polish_autoregressive(run, centred(joined, final), rng)
    return Groups(
        Extended(first[0], known, trial, finished(run.energy), gate),
        Extended(first[1], known, final, polished, gate),
        run._replace(history=run.history | {"score": run.history["score"] + offset}),
    )


def _fit_centring(
    sample: Sample, angles: int, is_trend: np.ndarray, like: Centring | None = None
) -> Centring:
    """Ridge regressions on the rows' last columns, with penalties by generalised cross-validation.

    With `like`, only the slopes are new, so that a network trained with that one still fits.
    """
    lines, features = np.hsplit(sample.rows[:, angles:], [-len(is_trend)])
    weights = sample.weights * sample.size / sample.weights.sum()
    means = np.average(features, 0, weights) if like is None else like.means
    features = features - means
    gains = (np.average(features**2, 0, weights) + 0.02) ** -0.5 if like is None else like.gains
    scales = np.where(is_trend, _TRENDS, 1.0)
    design = features * scales * weights[:, None] ** 0.5
    targets = lines.clip(-30, 30) * weights[:, None] ** 0.5
    sizes, axes = np.linalg.eigh(design.T @ design)
    along, penalties = axes.T @ design.T @ targets, np.geomspace(1e-3, 1e7, 31)[:, None]
    inverses = 1 / (sizes.clip(0) + penalties)
    squares = (targets**2).sum(0) - (inverses * (1 + penalties * inverses)) @ along**2
    freedom = np.maximum(sample.size - 1.4 * inverses @ sizes, 1e-3)  # 1.4 curbs undersmoothing
    best = (squares.clip(1e-12) / freedom[:, None] ** 2).argmin(0)
    slopes = scales[:, None] * (axes @ (inverses[best].T * along))
    left = np.average((lines - features @ slopes).clip(-30, 30) ** 2, 0, weights) ** 0.5
    spread = np.r_[np.ones(angles), left.clip(1e-6, 1)] if like is None else like.spread
    slopes = np.hstack([np.zeros((len(slopes), angles)), slopes / gains[:, None]])
    return Centring(means, gains, slopes, spread)


def _fit_logistic(sample: Sample) -> tuple[Logistic, Logistic]:
    """Without the held-out rows, which choose each regression's prior; and then with them."""
    features, own = described(sample.rows, sample.levels), levels_of(sample.rows, sample.levels)
    scales = np.where(position_features(sample.levels), _TRENDS, 1.0)
    weights, is_training = sample.weights * sample.size / sample.weights.sum(), sample.is_training
    trial: list[tuple[np.ndarray, np.ndarray]] = []
    final, width = trial.copy(), 0
    for i, size in enumerate(sample.levels):
        inputs = features[:, :width] * scales[:width]
        means = np.average(inputs, 0, weights)
        inputs = np.column_stack([inputs - means, np.ones(len(inputs))]).astype(np.float32)
        # Each input moves the levels singly, and all together by a slope and by a curve.
        basis = np.vstack([np.eye(size), _TRENDS * positions(size), positions(size) ** 2 - 1])
        training, held, whole = (
            _Regression(inputs[part], own[part, i], weights[part], basis)
            for part in (is_training, ~is_training, slice(None))
        )
        best, lowest, chosen = np.zeros((width + 1, size + 2)), np.inf, _PRECISIONS[0]
        found, misses = best, 0
        for precision in _PRECISIONS if width else _PRECISIONS[:1]:
            found = training.solve(found, precision)
            if (loss := held.loss(found)[0]) < lowest:
                best, lowest, chosen, misses = found, loss, precision, 0
            elif (misses := misses + 1) > 1 or loss > lowest + 3:
                break
        for kept, coefficients in (trial, best), (final, whole.solve(best, chosen)):
            slopes, intercepts = coefficients[:-1] @ basis, coefficients[-1] @ basis
            kept.append((scales[:width, None] * slopes, intercepts - means @ slopes))
        width += size + 1
    first, last = (Logistic(sample.levels, *zip(*one, strict=True)) for one in (trial, final))
    return first, last


class _Regression(NamedTuple):
    """Of one code, whose logits are `inputs @ coefficients @ basis`. The last input is 1."""

    inputs: np.ndarray
    own: np.ndarray
    weights: np.ndarray
    basis: np.ndarray

    def loss(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log-likelihood, and its gradient."""
        logs = (coefficients @ self.basis).T.astype(np.float32) @ self.inputs.T
        logs -= log_sum_exp(logs, 0)
        seen, errors = (self.own, np.arange(len(self.own))), np.exp(np.maximum(logs, -60))
        errors[seen] -= 1
        errors *= self.weights.astype(np.float32)
        return -self.weights @ logs[seen], (errors @ self.inputs).T @ self.basis.T

    def solve(self, start: np.ndarray, precision: float) -> np.ndarray:
        """The posterior mode, by L-BFGS in units of each coefficient's rough standard error."""
        precisions = np.r_[np.full(len(start) - 1, precision), 0.03][:, None]
        counts = np.bincount(self.own, self.weights, self.basis.shape[1]) + 1
        variances = self.basis**2 @ counts / counts.sum()
        units = (np.outer(self.weights @ self.inputs**2, variances) + precisions) ** -0.5

        def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients = vector.reshape(start.shape) * units
            loss, gradient = self.loss(coefficients)
            pull = precisions * coefficients
            return loss + (pull * coefficients).sum() / 2, ((gradient + pull) * units).ravel()

        options = {"maxiter": 80, "ftol": 1e-6, "gtol": 0.01}
        found = minimize(
            objective, (start / units).ravel(), jac=True, method="L-BFGS-B", options=options
        )
        return found.x.reshape(start.shape) * units
