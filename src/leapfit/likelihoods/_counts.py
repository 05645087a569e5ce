"""Likelihoods of counts."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import special

from ._base import Family

_DISPERSED = 'Use NegativeBinomial with a parameter, as in dispersion="k"'


class _OfCounts(Family):
    _REMEDIES: ClassVar[dict[str, str]] = {
        "large": _DISPERSED,
        "small": "Check that these are raw counts, neither smoothed nor scaled",
        "correlated": (
            "Give new counts and not running totals; or sum them over longer intervals; or use "
            'Normal with relative and a parameter as in correlation="rho"'
        ),
        "outliers": f"Look at those data. {_DISPERSED} if they are real",
        "growing": _DISPERSED,
        "shrinking": "Add a background count to the outputs, or give each datum a dispersion",
    }

    def __init__(self, data: Any, names: Sequence[str] | None = None, **levels: Any) -> None:
        super().__init__(data, names, **levels)
        self._require(
            (self._observed >= 0) & (self._observed % 1 == 0),
            "whole numbers from 0 up",
            "Give the raw counts, and scale the outputs instead. Write NaN for a missing count.",
        )

    def _scores(self, x: Any, predicted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chances, share = np.exp(self._pointwise(x, predicted)), rng.random(len(predicted))
        more = self._chance_of_more(x, predicted) + share * chances
        return -special.ndtri(more.clip(1e-300, 1 - 1e-15))

    @abc.abstractmethod
    def _chance_of_more(self, x: Any, predicted: np.ndarray) -> np.ndarray:
        """Than each datum."""


class Poisson(_OfCounts):
    """Counts whose means are the outputs.

    Args:
        data: Shaped like the outputs: an array, a table or a dict of arrays. NaN is skipped.
    """

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self._constant = -float(special.gammaln(self._observed + 1).sum())

    def _log_density(self, x: Any, predicted: np.ndarray) -> float:
        if predicted.min() < 0:
            return -math.inf
        return self._constant + (special.xlogy(self._observed, predicted) - predicted).sum()

    def _pointwise(self, x: Any, predicted: np.ndarray) -> np.ndarray:
        counts = self._observed
        return special.xlogy(counts, predicted) - predicted - special.gammaln(counts + 1)

    def _chance_of_more(self, x: Any, predicted: np.ndarray) -> np.ndarray:
        return special.pdtrc(self._observed, predicted)

    def _replicate(self, x: Any, predicted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return _poisson(predicted, rng)


class NegativeBinomial(_OfCounts):
    """Counts whose means are the outputs, with the variance `mean + mean**2 / dispersion`.

    Args:
        data: Shaped like the outputs: an array, a table or a dict of arrays. NaN is skipped.
        dispersion: In any form that `Normal`'s `sd` may take. As it grows, this becomes `Poisson`.
        names: Those of all the parameters. Needed only inside a function of your own.
    """

    def __init__(self, data: Any, dispersion: Any, *, names: Sequence[str] | None = None) -> None:
        super().__init__(data, names, dispersion=dispersion)
        fixed = self._levels["dispersion"].fixed
        self._constant = self._log_binomials(fixed[0]).sum() if fixed else None

    def _log_density(self, x: Any, predicted: np.ndarray) -> float:
        k, log_ks = self._levels["dispersion"].at(x)
        if not math.isfinite(log_ks) or predicted.min() < 0:
            return -math.inf
        constant = self._log_binomials(k).sum() if self._constant is None else self._constant
        return constant + self._log_powers(k, predicted).sum()

    def _pointwise(self, x: Any, predicted: np.ndarray) -> np.ndarray:
        k = self._levels["dispersion"].values(x)
        return self._log_binomials(k) + self._log_powers(k, predicted)

    def _chance_of_more(self, x: Any, predicted: np.ndarray) -> np.ndarray:
        k = self._levels["dispersion"].values(x)
        return special.betainc(self._observed + 1, k, predicted / (predicted + k))

    def _replicate(self, x: Any, predicted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        k = self._levels["dispersion"].values(x, gaps=True)
        return _poisson(predicted * rng.gamma(k) / k, rng)

    def _log_powers(self, k: float | np.ndarray, predicted: np.ndarray) -> np.ndarray:
        counted = special.xlogy(self._observed, predicted / (predicted + k))
        return counted - k * np.log1p(predicted / k)

    def _log_binomials(self, k: float | np.ndarray) -> np.ndarray:
        # A difference of two log-gammas would lose its digits as k grows.
        return -(special.betaln(k, self._observed + 1) + np.log(k + self._observed))


def _poisson(means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """NaN where there is no such mean, as there may be in a gap of the data."""
    possible = (means >= 0) & (means < 1e18)
    return np.where(possible, rng.poisson(np.where(possible, means, 0)), np.nan)
