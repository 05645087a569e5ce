"""Likelihoods of counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from ._base import Likelihood


class _OfCounts(Likelihood):
    def __init__(self, data: Any, names: Sequence[str] | None = None, **levels: Any) -> None:
        super().__init__(data, names, **levels)
        self._require(
            (self._observed >= 0) & (self._observed % 1 == 0),
            "whole numbers from 0 up",
            "Give the raw counts, and scale the outputs instead. Write NaN for a missing count.",
        )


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
        self._constant = self._log_binomials(fixed[0]) if fixed else None

    def _log_density(self, x: Any, predicted: np.ndarray) -> float:
        k, log_ks = self._levels["dispersion"].at(x)
        if not math.isfinite(log_ks) or predicted.min() < 0:
            return -math.inf
        constant = self._log_binomials(k) if self._constant is None else self._constant
        counted = special.xlogy(self._observed, predicted / (predicted + k))
        return constant + (counted - k * np.log1p(predicted / k)).sum()

    def _log_binomials(self, k: float | np.ndarray) -> float:
        # A difference of two log-gammas would lose its digits as k grows.
        return -(special.betaln(k, self._observed + 1) + np.log(k + self._observed)).sum()
