"""Likelihoods of measurements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from ..core.errors import InputError
from ._base import Likelihood
from ._covariance import Covariance

_LOG_2PI = math.log(2 * math.pi)


class Normal(Likelihood):
    """Normal errors about the outputs.

    >>> leapfit.sample(Normal(data, sd="noise"), x0, simulator=f, names=["rate", "noise"])

    Args:
        data: Shaped like the outputs: an array, a table or a dict of arrays. NaN is skipped.
        sd: The standard deviation: a number, a parameter's name, its index written as `"x[2]"`,
            an array of these that broadcasts to the data, or a dict with one for each key.
        cov: The covariance of the flattened data, or a dict with one for each key. If `sd` is
            given too, it scales this: the covariance is `sd[i] * cov[i, j] * sd[j]`.
        names: Those of all the parameters. Needed only inside a function of your own.
    """

    def __init__(
        self, data: Any, sd: Any = None, *, cov: Any = None, names: Sequence[str] | None = None
    ) -> None:
        if sd is None and cov is None:
            raise InputError(
                "Normal has no noise level. Give sd, as a number, an array or a parameter's name, "
                "or give a covariance as cov."
            )
        super().__init__(data, names, sd=1.0 if sd is None else sd)
        self._cov = None if cov is None else Covariance(cov, self._data)
        log_determinant = self._cov.log_determinant if self._cov else 0.0
        self._constant = -0.5 * (len(self._observed) * _LOG_2PI + log_determinant)

    def _log_density(self, x: Any, predicted: np.ndarray) -> float:
        sd, log_sds = self._levels["sd"].at(x)
        z = (self._observed - predicted) / sd
        squares = self._cov.squared_distance(z) if self._cov else z.dot(z)
        return self._constant - log_sds - 0.5 * squares


class LogNormal(Likelihood):
    """Errors that multiply: the log of a datum is normal about the log of its output.

    So the outputs are medians, and `sd` is about the relative error. The arguments are `Normal`'s.
    """

    def __init__(self, data: Any, sd: Any, *, names: Sequence[str] | None = None) -> None:
        super().__init__(data, names, sd=sd)
        self._require(self._observed > 0, "positive data", "Write NaN to skip it, or use Normal.")
        self._logs = np.log(self._observed)
        self._constant = -0.5 * len(self._logs) * _LOG_2PI - float(self._logs.sum())

    def _log_density(self, x: Any, predicted: np.ndarray) -> float:
        sd, log_sds = self._levels["sd"].at(x)
        z = (self._logs - np.log(predicted)) / sd
        return self._constant - log_sds - 0.5 * z.dot(z)


class StudentT(Likelihood):
    """Errors with heavy tails, for data with outliers. The other arguments are `Normal`'s.

    Args:
        sd: The scale. The standard deviation is `sqrt(df / (df - 2))` times this.
        df: The degrees of freedom, in any form that `sd` may take.
    """

    def __init__(
        self, data: Any, sd: Any, df: Any = 4.0, *, names: Sequence[str] | None = None
    ) -> None:
        super().__init__(data, names, sd=sd, df=df)
        fixed = self._levels["df"].fixed
        self._constant = self._normaliser(*fixed) if fixed else None

    def _log_density(self, x: Any, predicted: np.ndarray) -> float:
        sd, log_sds = self._levels["sd"].at(x)
        df, log_dfs = self._levels["df"].at(x)
        constant = self._normaliser(df, log_dfs) if self._constant is None else self._constant
        z = (self._observed - predicted) / sd
        logs = np.log1p(z * z / df)
        total = (df + 1) * logs.sum() if isinstance(df, float) else logs.dot(df + 1)
        return constant - log_sds - 0.5 * total

    def _normaliser(self, df: float | np.ndarray, log_dfs: float) -> float:
        # A difference of two log-gammas would lose its digits as df grows.
        betas = special.betaln(df / 2, 0.5)
        total = betas * len(self._observed) if isinstance(df, float) else betas.sum()
        return -total - 0.5 * log_dfs
