"""Likelihoods of measurements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy import special

from ..core.errors import InputError
from ._base import Family
from ._covariance import Autoregression, Covariance
from ._level import ANY, CORRELATION, NOT_NEGATIVE, Values

_HALF_LOG_2PI = math.log(2 * math.pi) / 2
_LIMITS = {"below": 1, "above": -1}  # the sign that turns each into a lower limit
_FREE_SD = 'Let a parameter with wide bounds set the noise, as in sd="noise"'
_ROBUST = "Look at those data. If they are real, StudentT gives them less weight"


class _Gaussian(Family):
    """Errors that are normal on some scale. They may be dependent, or censored, but not both."""

    _REMEDIES: ClassVar[dict[str, str]] = {
        "large": _FREE_SD,
        "correlated": 'Give the likelihood a parameter for that, as in correlation="rho"',
        "outliers": _ROBUST,
    }

    def __init__(self, data: Any, names: Sequence[str] | None, cov: Any, **levels: Any) -> None:
        levels = {name: each for name, each in levels.items() if each is not None}
        ranges = {"correlation": CORRELATION, "below": ANY, "above": ANY}
        if {"sd", "relative"} <= levels.keys():
            ranges |= {"sd": NOT_NEGATIVE, "relative": NOT_NEGATIVE}
        super().__init__(data, names, ranges, **levels)
        dependent = ["cov"] * (cov is not None) + ["correlation"] * ("correlation" in levels)
        self._limits = [name for name in _LIMITS if name in levels]
        if dependent and len(clash := dependent + self._limits) > 1:
            raise InputError(
                f"{clash[0]} and {clash[1]} do not go together. Leave one out; or, if they are for "
                "different keys of a dict, give each key a likelihood of its own and add them."
            )
        self._dependence: Covariance | Autoregression | None = None
        if dependent:
            self._dependence = (
                Autoregression(self._data) if cov is None else Covariance(cov, self._data)
            )
        self._may_be_censored = {name: self._check_limit(name) for name in self._limits}
        with np.errstate(all="ignore"):
            self._targets = self._scaled(self._observed)
            self._constants = self._log_slopes(self._observed) - _HALF_LOG_2PI
        self._constant = float(self._constants.sum())

    def _scaled(self, values: Any) -> Any:
        """To the scale on which errors are normal."""
        return values

    def _unscaled(self, values: np.ndarray) -> np.ndarray:
        return values

    def _log_slopes(self, values: np.ndarray) -> np.ndarray:
        """Of `_scaled`."""
        return np.zeros(len(values))

    def _log_density(self, x: Any, predicted: np.ndarray) -> float:
        if self._limits:
            return self._pointwise(x, predicted).sum()
        if "relative" in self._levels:
            sd = self._sd(x, predicted)
            log_sds = np.log(sd).sum()
        else:
            sd, log_sds = self._levels["sd"].at(x)
        z = (self._targets - self._scaled(predicted)) / sd
        if self._dependence:
            z, log_determinant = self._dependence.whiten(z, self._correlation(x))
            log_sds += log_determinant
        return self._constant - log_sds - 0.5 * z.dot(z)

    def _pointwise(self, x: Any, predicted: np.ndarray) -> np.ndarray:
        sd, mean = self._sd(x, predicted), self._scaled(predicted)
        z = (self._targets - mean) / sd
        if self._dependence:
            pulls, precisions = self._dependence.precision(z, self._correlation(x))
            z, sd = pulls / np.sqrt(precisions), sd / np.sqrt(precisions)
        terms = self._constants - np.log(sd) - z * z / 2
        for name in self._limits:
            censored, log_chances = self._censored(name, x, mean, sd)
            terms[censored] = log_chances
        return terms

    def _scores(self, x: Any, predicted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sd, mean = self._sd(x, predicted), self._scaled(predicted)
        z = (self._targets - mean) / sd
        for name in self._limits:
            censored, log_chances = self._censored(name, x, mean, sd)
            log_shares = log_chances - rng.exponential(size=len(log_chances))
            z[censored] = _LIMITS[name] * special.ndtri_exp(log_shares)
        return self._dependence.whiten(z, self._correlation(x))[0] if self._dependence else z

    def _replicate(self, x: Any, predicted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self._dependence:
            z = self._dependence.draw(rng, self._correlation(x))
        else:
            z = rng.normal(size=len(predicted))
        new = self._unscaled(self._scaled(predicted) + self._sd(x, predicted, gaps=True) * z)
        for name in self._limits:
            limit = self._levels[name].values(x, gaps=True)
            new = np.where(_LIMITS[name] * (new - limit) < 0, limit, new)
        return new

    def _arguments(self) -> dict[str, Any]:
        has_cov = isinstance(cov := self._dependence, Covariance)
        return super()._arguments() | ({"cov": cov.as_kept} if has_cov else {})  # type: ignore[union-attr]

    def _remedy(self, fault: str) -> str:
        if fault == "correlated" and self._limits:
            return "Keep only data that lie further apart, as limits do not go with correlation"
        if fault == "correlated" and isinstance(self._dependence, Covariance):
            return 'Mend cov, or put a parameter in its place, as in correlation="rho"'
        if fault == "correlated" and self._dependence:
            return "Let a parameter with wide bounds set correlation, or keep fewer data"
        return super()._remedy(fault)

    def _sd(self, x: Any, predicted: np.ndarray, gaps: bool = False) -> Values:
        """NaN where a parameter is negative."""
        sd = self._levels["sd"].values(x, gaps) if "sd" in self._levels else 0.0
        share = self._levels["relative"].values(x, gaps) if "relative" in self._levels else 0.0
        grown = share * predicted if "relative" in self._levels else 0.0
        return np.where(np.minimum(sd, share) < 0, np.nan, np.hypot(sd, grown))

    def _correlation(self, x: Any) -> Any:
        """Of every place. One outside its range is made 2, which has no density at any lag."""
        if (level := self._levels.get("correlation")) is None:
            return None
        values = level.values(x, gaps=True)
        return np.where(np.abs(values) >= 1, 2.0, values)

    def _censored(
        self, name: str, x: Any, mean: np.ndarray, sd: Values
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which data are at this limit, and the log of the chance of that for each of them."""
        sign, limit = _LIMITS[name], self._levels[name].values(x)
        censored = sign * (self._observed - limit) <= 0
        log_chances = special.log_ndtr((sign * (self._scaled(limit) - mean) / sd)[censored])
        return censored, np.where(self._may_be_censored[name][censored], log_chances, -np.inf)

    def _check_limit(self, name: str) -> np.ndarray:
        """Which data may be censored: of those that share a limit, only the most extreme value.

        So a limit that is a parameter cannot pass a value that was measured.
        """
        level, signed = self._levels[name], _LIMITS[name] * self._observed
        limits = level.numbers()
        for i in np.flatnonzero(signed < _LIMITS[name] * limits)[:1]:
            raise InputError(
                f"The data hold {self._observed[i]:g}, which is {name} its detection limit, "
                f"{name}={limits[i]:g}. Write the limit itself wherever a value was {name} it, or "
                "mend the limit."
            )
        if name == "above" and "below" in self._levels:
            for i in np.flatnonzero(self._levels["below"].numbers() >= limits)[:1]:
                raise InputError(f"below and above are both {limits[i]:g}. Make below the smaller.")
        extremes = np.full(level.which.max() + 1, np.inf)
        np.minimum.at(extremes, level.which, signed)
        return signed == extremes[level.which]


class Normal(_Gaussian):
    """Normal errors about the outputs.

    >>> leapfit.sample(Normal(data, sd="noise"), x0, simulator=f, names=["rate", "noise"])

    Args:
        data: Shaped like the outputs: an array, a table or a dict of arrays. NaN is skipped.
        sd: The standard deviation: a number, a parameter's name, its index written as `"x[2]"`,
            an array of these that broadcasts to the data, or a dict with one for each key.
        relative: Noise in proportion to the output, in any form that `sd` may take. With both,
            the variance is `sd**2 + (relative * output)**2`.
        correlation: Between the errors of neighbours (AR(1)), in any form that `sd` may take.
            Neighbours follow each other down a table's columns, or along an array's longest axis.
        below: A lower detection limit, in any form that `sd` may take, with NaN for none. A datum
            that equals it means "this or less". It does not go with `correlation` or `cov`.
        above: An upper detection limit, likewise.
        cov: The covariance of the flattened data, or a dict with one for each key. If `sd` or
            `relative` is given too, it scales this: the covariance is `sd[i] * cov[i, j] * sd[j]`.
        names: Those of all the parameters. Needed only inside a function of your own.
    """

    _REMEDIES: ClassVar[dict[str, str]] = _Gaussian._REMEDIES | {
        "growing": 'Add a parameter for that, as in relative="share", or use LogNormal',
        "shrinking": "Give sd and relative a parameter each, or give an sd for each datum",
    }

    def __init__(
        self,
        data: Any,
        sd: Any = None,
        *,
        relative: Any = None,
        correlation: Any = None,
        below: Any = None,
        above: Any = None,
        cov: Any = None,
        names: Sequence[str] | None = None,
    ) -> None:
        if sd is None and relative is None:
            if cov is None:
                raise InputError(
                    "Normal has no noise level. Give sd or relative, as a number, an array or a "
                    "parameter's name, or give a covariance as cov."
                )
            sd = 1.0
        super().__init__(
            data, names, cov, sd=sd, relative=relative, correlation=correlation, below=below,
            above=above,
        )  # fmt: skip
        sizes = [
            self._levels[name].numbers() for name in ("sd", "relative") if name in self._levels
        ]
        if not np.sum(sizes, axis=0).all():
            raise InputError("sd and relative are both 0 where there is a datum. Raise one.")


class LogNormal(_Gaussian):
    """Errors that multiply: the log of a datum is normal about the log of its output.

    So the outputs are medians.

    Args:
        data: Positive, and shaped like the outputs. NaN is skipped.
        sd: The standard deviation of the log, which is about the relative error. It takes any
            form that `Normal`'s may.
        correlation: Between the errors of neighbouring logs, as for `Normal`.
        below: A lower detection limit, in the units of the data, as for `Normal`.
        above: An upper detection limit, likewise.
        names: Those of all the parameters. Needed only inside a function of your own.
    """

    _REMEDIES: ClassVar[dict[str, str]] = _Gaussian._REMEDIES | {
        "growing": "Give an sd for each datum",
        "shrinking": "Use Normal, with a parameter each for sd and relative",
    }

    def __init__(
        self,
        data: Any,
        sd: Any,
        *,
        correlation: Any = None,
        below: Any = None,
        above: Any = None,
        names: Sequence[str] | None = None,
    ) -> None:
        if sd is None:
            raise InputError("LogNormal has no noise level. Give sd.")
        super().__init__(
            data, names, None, sd=sd, correlation=correlation, below=below, above=above
        )
        self._require(self._observed > 0, "positive data", "Write NaN to skip it, or use Normal.")

    def _scaled(self, values: Any) -> Any:
        return np.log(values)

    def _unscaled(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values)

    def _log_slopes(self, values: np.ndarray) -> np.ndarray:
        return -np.log(values)


class StudentT(Family):
    """Errors with heavy tails, for data with outliers.

    Args:
        data: Shaped like the outputs: an array, a table or a dict of arrays. NaN is skipped.
        sd: The scale, in any form that `Normal`'s may take. The standard deviation is
            `sqrt(df / (df - 2))` times this.
        df: The degrees of freedom, in any form that `sd` may take.
        names: Those of all the parameters. Needed only inside a function of your own.
    """

    _REMEDIES: ClassVar[dict[str, str]] = {
        "large": _FREE_SD,
        "correlated": 'Use Normal with a parameter for that, as in correlation="rho"',
        "outliers": "Look at those data. If they are real, lower df or make it a parameter",
        "growing": 'Use LogNormal, or Normal with a parameter as in relative="share"',
        "shrinking": "Give an sd for each datum",
    }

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

    def _pointwise(self, x: Any, predicted: np.ndarray) -> np.ndarray:
        sd, df = self._levels["sd"].values(x), self._levels["df"].values(x)
        logs = np.log1p(((self._observed - predicted) / sd) ** 2 / df)
        return -special.betaln(df / 2, 0.5) - np.log(sd * np.sqrt(df)) - (df + 1) / 2 * logs

    def _scores(self, x: Any, predicted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        z = (self._observed - predicted) / self._levels["sd"].values(x)
        tails = special.stdtr(self._levels["df"].values(x), -np.abs(z))
        return np.copysign(special.ndtri(np.maximum(tails, 1e-300)), z)

    def _replicate(self, x: Any, predicted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sd, df = (self._levels[name].values(x, gaps=True) for name in ("sd", "df"))
        return predicted + sd * rng.standard_t(df)

    def _normaliser(self, df: float | np.ndarray, log_dfs: float) -> float:
        # A difference of two log-gammas would lose its digits as df grows.
        betas = special.betaln(df / 2, 0.5)
        total = betas * len(self._observed) if isinstance(df, float) else betas.sum()
        return -total - 0.5 * log_dfs
