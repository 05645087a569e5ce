"""Gaussian-process regression of outputs on a field, with a kernel that is a sum of parts.

| Part | Of | Has a variance for |
|---|---|---|
| Linear | All cells of a joint prior | Each such prior |
| Linear | Each parameter that has no joint prior | Each parameter |
| Quadratic | The contrasts within patches | Each size of patch |
| Rational quadratic | The modes and parameters that matter most | The whole |

The variances are those that make the outputs most probable, by MacKay's fixed-point updates.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...problem.gaussian import Gaussian
from ..outputs.process import Kernel, Process
from ..outputs.scales import Scales
from .features import CONTRASTS, PAIRS, Features, products, pull_back_products

_MOST_TUNED = 800  # calls that the variances are learned on
_MOST_CURVED = 64  # inputs of the rational quadratic
_HABIT = 3.0  # outputs' worth of evidence that a parameter matters as much as it seemed to before
_STRETCHES = np.array([1, 0.7, 1.4])


class Inputs:
    """The linear functions of the coordinates that the parts take. The prior alone sets them."""

    def __init__(self, gaussians: tuple[Gaussian, ...], slow: np.ndarray) -> None:
        self.joint = [each for each in gaussians if each.is_joint]
        self.singles = np.setdiff1d(slow, [i for each in self.joint for i in each.columns])

    @cached_property
    def features(self) -> list[Features]:
        return [Features.of(each) for each in self.joint]

    def cells(self, u: np.ndarray) -> list[np.ndarray]:
        """Of each joint prior, with variances that add up to 1."""
        return [
            (g.colour(u[:, g.columns]) - g.mean) / (g.sd * len(g.mean) ** 0.5) for g in self.joint
        ]

    def coarse(self, u: np.ndarray) -> np.ndarray:
        """The singles, and then the modes."""
        modes = (u[:, g.columns] @ f.modes for g, f in zip(self.joint, self.features, strict=True))
        return np.hstack([u[:, self.singles], *modes])

    def contrasts(self, u: np.ndarray) -> np.ndarray:
        pairs = zip(self.joint, self.features, strict=True)
        found = (np.tensordot(u[:, g.columns], f.contrasts, 1) for g, f in pairs)
        return np.dstack([np.empty((len(u), CONTRASTS, 0)), *found])

    def pull_back(
        self, slopes: np.ndarray, by_coarse: np.ndarray, by_contrasts: np.ndarray
    ) -> None:
        """Add slopes by those two to the `slopes` by the coordinates."""
        first, start = len(self.singles), 0
        slopes[:, self.singles] += by_coarse[:, :first]
        for prior, (modes, contrasts, _) in zip(self.joint, self.features, strict=True):
            own = by_contrasts[..., start : start + contrasts.shape[2]].reshape(len(slopes), -1)
            slopes[:, prior.columns] += (
                by_coarse[:, first : first + modes.shape[1]] @ modes.T
                + own @ contrasts.reshape(len(modes), -1).T
            )
            first, start = first + modes.shape[1], start + contrasts.shape[2]

    def groups(self, u: np.ndarray) -> list[np.ndarray]:
        """The terms that share a variance: the cells of each prior, then each size's products."""
        counts = [count for each in self.features for count in each.counts]
        parts = np.split(products(self.contrasts(u)), np.cumsum(counts, dtype=int), axis=2)
        return self.cells(u) + [part.reshape(len(u), -1) for part in parts[:-1]]


class Variances(NamedTuple):
    singles: np.ndarray
    parts: np.ndarray  # of each group; of the rational quadratic; of the nugget, and of its growth
    relevance: np.ndarray  # of each coarse input: the variance of the outputs that it explains
    stretch: float  # the radius of the calls, in length scales

    @classmethod
    def first(cls, inputs: Inputs, u: np.ndarray) -> Variances:
        counts = [count for each in inputs.features for count in each.counts]
        parts = np.r_[np.ones(len(inputs.joint)), np.divide(0.1, counts), 0.03, 0.01, 1e-4]
        singles = np.full(len(inputs.singles), 1 / max(len(inputs.singles), 30))
        return cls(singles, parts, np.ones(inputs.coarse(u[:1]).shape[1]), 1.0)


class Design(NamedTuple):
    """The calls to learn from, as the parts see them."""

    singles: np.ndarray
    groups: list[np.ndarray]
    coarse: np.ndarray
    remoteness: np.ndarray  # a call that fits the data badly need only be predicted to do so

    @classmethod
    def of(cls, inputs: Inputs, gaps: np.ndarray, remoteness: np.ndarray) -> Design:
        return cls(gaps[:, inputs.singles], inputs.groups(gaps), inputs.coarse(gaps), remoteness)

    def kernel(self, variances: Variances) -> tuple[np.ndarray, Kernel]:
        """The coarse inputs that the rational quadratic takes, and that kernel, with no trend."""
        chosen = np.argsort(-variances.relevance, kind="stable")[:_MOST_CURVED]
        weights, size = variances.relevance[chosen] + 1e-300, len(chosen)
        metric = variances.stretch * np.sqrt(weights / (weights @ self.coarse[:, chosen].var(0)))
        zeros, endless = np.zeros(size), np.full(size, np.inf)
        scales = Scales(zeros, endless, endless, zeros > 0, zeros)
        return chosen, Kernel(scales, np.diag(metric), np.empty((size, 0)), np.array([3.0, 0, 0]))

    def curved(self, variances: Variances) -> np.ndarray:
        chosen, kernel = self.kernel(variances)
        return kernel.between(self.coarse[:, chosen], self.coarse[:, chosen])

    def inverse(
        self, variances: Variances, grams: list[np.ndarray] | None = None
    ) -> tuple[np.ndarray, float]:
        """Of the calls' covariance, with its log-determinant. `grams` are those of the groups."""
        *weights, curved, nugget, growth = variances.parts
        gram = curved * self.curved(variances) + self.singles * variances.singles @ self.singles.T
        for weight, part in zip(weights, grams or (g @ g.T for g in self.groups), strict=True):
            gram += weight * part
        gram[np.diag_indices_from(gram)] += nugget + growth * self.remoteness + 1e-9 * gram.max()
        factor = linalg.cholesky(gram, lower=True, overwrite_a=True, check_finite=False)
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        inverse = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        return inverse + np.tril(inverse, -1).T, log_determinant

    def head(self) -> Design:
        """As many rows as are worth tuning on."""
        rows = slice(_MOST_TUNED)
        groups = [each[rows] for each in self.groups]
        return Design(self.singles[rows], groups, self.coarse[rows], self.remoteness[rows])

    def tuned(self, variances: Variances, y: np.ndarray, iterations: int) -> Variances:
        """For outputs `y` in units of noise."""
        grams, count = [each @ each.T for each in self.groups], len(y)

        def surprise(stretch: float) -> float:
            inverse, log_determinant = self.inverse(variances._replace(stretch=stretch), grams)
            return count * np.log(np.sum(y * (inverse @ y)) + 1e-300) + log_determinant

        for done in range(iterations):
            if done == iterations // 2:
                variances = variances._replace(
                    stretch=min(np.clip(variances.stretch * _STRETCHES, 0.3, 4), key=surprise)
                )
            inverse = self.inverse(variances, grams)[0]
            # The outputs are balanced, so that the largest does not speak for all.
            sizes, axes = np.linalg.eigh(y.T @ (coefficients := inverse @ y) / count)
            padded = np.maximum(sizes, 0) + 0.1 * sizes.mean() + 1e-300
            outputs = np.sum(sizes / padded) + 1e-300
            coefficients = coefficients @ axes / np.sqrt(padded * outputs)
            parts = [*grams, self.curved(variances), np.eye(count), np.diag(self.remoteness)]
            used = np.array([np.sum(coefficients * (each @ coefficients)) for each in parts])
            offered = np.array([np.vdot(inverse, each) for each in parts])
            ratios = (used + 1e-12) / (offered + 1e-12)
            used = np.sum((self.singles.T @ coefficients) ** 2, axis=1)
            offered = np.sum(self.singles * (inverse @ self.singles), axis=0) + 1e-300
            singles = variances.singles * (outputs * used / offered + _HABIT) / (outputs + _HABIT)
            parts_ = variances.parts * ratios.clip(0.1, 10)
            total = singles.sum() + parts_[:-2].sum()
            variances = variances._replace(
                singles=np.maximum(singles / total, 1e-9),
                parts=np.maximum(parts_ / total, 1e-9),
            )
        return variances


@dataclass(frozen=True, eq=False)
class Regression:
    """The linear and quadratic parts are kept as coefficients, so their cost ignores the calls."""

    inputs: Inputs
    variances: Variances
    centre: np.ndarray
    slopes: np.ndarray  # by the coordinates
    quadratic: np.ndarray  # (PAIRS, patches, outputs)
    chosen: np.ndarray  # the coarse inputs of `curved`
    curved: Process

    @classmethod
    def fit(
        cls, inputs: Inputs, variances: Variances, centre: np.ndarray, design: Design,
        coefficients: np.ndarray,
    ) -> Regression:  # fmt: skip
        """From the inverse of the calls' covariance times the outputs."""
        found = [
            weight * group.T @ coefficients
            for weight, group in zip(variances.parts, design.groups, strict=False)
        ]
        slopes = np.zeros((len(centre), coefficients.shape[1]))
        slopes[inputs.singles] = variances.singles[:, None] * (design.singles.T @ coefficients)
        for prior, each in zip(inputs.joint, found, strict=False):
            slopes[prior.columns] = prior.root.T @ (each.T / (prior.sd * len(each) ** 0.5)).T
        chosen, kernel = design.kernel(variances)
        curved = Process(
            kernel, design.coarse[:, chosen], design.remoteness, variances.parts[-3] * coefficients
        )
        relevance = np.sum(inputs.coarse(slopes.T) ** 2, axis=0)
        # An input may matter through the rational quadratic alone.
        outputs, pull_back = curved.linearise(curved.inputs[:64])
        for unit in np.eye(outputs.shape[1]):
            relevance[chosen] += np.mean(pull_back(0 * outputs + unit) ** 2, axis=0)
        none = np.empty((PAIRS, 0, slopes.shape[1]))
        sizes = (each.reshape(PAIRS, -1, slopes.shape[1]) for each in found[len(inputs.joint) :])
        quadratic = np.concatenate([none, *sizes], axis=1)
        variances = variances._replace(relevance=relevance)
        return cls(inputs, variances, centre, slopes, quadratic, chosen, curved)

    def linearise(self, u: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """The outputs; and a function from slopes by them to slopes by the coordinates."""
        gaps = u - self.centre
        coarse, contrasts = self.inputs.coarse(gaps), self.inputs.contrasts(gaps)
        outputs, pull_back_curved = self.curved.linearise(coarse[:, self.chosen])

        def pull_back(slopes: np.ndarray) -> np.ndarray:
            found, by_coarse = slopes @ self.slopes.T, np.zeros_like(coarse)
            by_coarse[:, self.chosen] = pull_back_curved(slopes)
            by_products = np.tensordot(slopes, self.quadratic, (1, 2))
            self.inputs.pull_back(found, by_coarse, pull_back_products(contrasts, by_products))
            return found

        outputs += gaps @ self.slopes + np.tensordot(products(contrasts), self.quadratic)
        return outputs, pull_back

    def widest(self, gaps: np.ndarray, count: int) -> np.ndarray:
        """As columns: the principal axes of these rows, in the rational quadratic's metric."""
        metric, coarse = self.curved.kernel.metric, self.inputs.coarse(gaps)
        axes = np.linalg.svd(coarse[:, self.chosen] @ metric, full_matrices=False)[2][:count]
        found, by_coarse = 0 * gaps[: len(axes)], 0 * coarse[: len(axes)]
        by_coarse[:, self.chosen] = axes @ metric
        self.inputs.pull_back(found, by_coarse, self.inputs.contrasts(found))
        return found.T
