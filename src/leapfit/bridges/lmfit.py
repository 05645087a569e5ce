"""Sampling the posterior of an lmfit `Model` or residual function."""

from __future__ import annotations

import copy
import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError, LeapfitWarning
from ._shared import check_options, flat, needs, run, verdict

with needs("lmfit"):
    from lmfit import Minimizer, Model, Parameters
    from lmfit.minimizer import MinimizerResult, coerce_float64
    from lmfit.model import ModelResult, coerce_arraylike

if TYPE_CHECKING:
    from ..results.result import Result

__all__ = ["sample"]

_NOISE = "__lnsigma"  # lmfit's name for the log of an unknown noise level
_IMPLAUSIBLE = 1e-6  # a tail probability of chi-square


def sample(
    model: Model | Callable[..., ArrayLike],
    params: Parameters,
    data: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    args: Sequence[Any] = (),
    kws: Mapping[str, Any] | None = None,
    is_weighted: bool | None = None,
    nan_policy: str | None = None,
    **options: Any,
) -> ModelResult | MinimizerResult:
    """Draw from the posterior of normal residuals, with a flat prior within the bounds.

    Args:
        model: A `Model`, or a function `residuals(params, *args, **kws)`.
        params: The guess, the bounds, and which parameters vary.
        data, weights: For a `Model`, as its `fit` takes them.
        args, kws: For a residual function.
        is_weighted: Whether the residuals are in units of their errors. If not, the log of their
            standard deviation is sampled too, as `__lnsigma`. By default they are, unless a
            `Model` has no weights or `params` has `__lnsigma`.
        nan_policy: "omit" skips missing data. The default is the model's, or "raise".
        options: A model's independent variables; `periodic`; and the options of `leapfit.sample`
            that do not pose the problem.

    Returns:
        What `model.fit` or `lmfit.minimize` gives with `method="emcee"`. `success` and `message`
        are the verdict, and `leapfit` is the `leapfit.Result`.
    """
    if not isinstance(params, Parameters):
        raise InputError(f"params is a {type(params).__name__}. Give lmfit.Parameters, second.")
    is_model, kws = isinstance(model, Model), dict(kws or {})
    if isinstance(model, Model):
        kws |= {name: options.pop(name) for name in model.independent_vars if name in options}
        nan_policy = nan_policy or model.nan_policy
    elif data is not None or weights is not None:
        raise InputError(
            "data and weights are for a Model. Give a function its own in args or kws."
        )
    check_options(options, also=("periodic",))
    assumed = is_weighted is None
    if is_weighted is None:
        is_weighted = _NOISE not in params and not (is_model and weights is None)
    sampler = functools.partial(_sample, is_weighted, options)
    if is_model:
        result = _fit(model, params, data, weights, kws, nan_policy, sampler)
    else:
        result = sampler(Minimizer(model, params, args, kws, nan_policy=nan_policy or "raise"))
    if assumed and is_weighted:
        _warn_of_scale(result)
    return result


def _fit(
    model: Model, params: Parameters, data: Any, weights: Any, kws: dict[str, Any],
    nan_policy: str | None, sampler: Callable[[Minimizer], MinimizerResult],
) -> ModelResult:  # fmt: skip
    """`model.fit`, which has no place for a method from outside."""
    missing = ["data"] * (data is None) + [name for name in model.param_names if name not in params]
    defaults = model.independent_vars_defvals.items()
    given = {
        *kws,
        *params,
        *model.opts,
        *(name for name, each in defaults if each is not Parameter.empty),
    }
    if missing := missing + [name for name in model.independent_vars if name not in given]:
        raise InputError(f"The model lacks {', '.join(missing)}. Give all that model.fit takes.")
    data = np.asarray(coerce_arraylike(data))
    kept = ~np.isnan(data) if nan_policy == "omit" and np.isnan(data).any() else ...

    def align(values: Any) -> Any:
        values = coerce_arraylike(values)
        return (
            values[kept]
            if isinstance(values, np.ndarray) and values.shape == data.shape
            else values
        )

    kws = {name: align(values) for name, values in kws.items()}
    result = ModelResult(model, copy.deepcopy(params), fcn_kws=kws, nan_policy="raise")
    result.minimize = lambda **_: sampler(result)
    result.fit(data[kept], weights=align(weights), method="leapfit")
    del result.minimize
    result.components = model.components
    _spread_of_expressions(result)  # `fit` has put in linear estimates
    return result


def _sample(is_weighted: bool, options: dict[str, Any], fitter: Minimizer) -> MinimizerResult:
    result = fitter.prepare_fit()
    residuals = _Residuals(fitter, result.params, is_weighted)
    if not is_weighted and _NOISE not in result.params:
        result.params.add(_NOISE, math.log(np.sqrt(np.mean(residuals.at_guess**2)) or 1))
        result = fitter.prepare_fit(result.params)
    params, names = result.params, result.var_names
    log_sd = 0.0 if is_weighted else params[_NOISE].value
    place = names.index(_NOISE) if not is_weighted and _NOISE in names else None

    def log_prob(x: np.ndarray, outputs: np.ndarray) -> float:
        level = log_sd if place is None else x[place]
        scaled = outputs * np.exp(-level)
        return -0.5 * (scaled @ scaled) - len(scaled) * (level + 0.5 * math.log(2 * math.pi))

    found = run(
        log_prob, result.init_vals, simulator=residuals, slow=residuals.names, names=names,
        bounds=[(params[name].min, params[name].max) for name in names], **options,
    )  # fmt: skip
    scratch = copy.deepcopy(params)
    for name in (name for name, each in params.items() if each.expr):
        found = found.derive(name, functools.partial(_expression, scratch, names, name))
    _summarise(result, found)
    at_median = residuals(np.array([params[name].value for name in residuals.names]))
    result.residual = at_median / (1 if is_weighted else math.exp(params[_NOISE].value))
    result._calculate_statistics()
    return result


class _Residuals:
    """The simulator. An unknown noise level is kept from it, so that it costs no calls."""

    def __init__(self, fitter: Minimizer, params: Parameters, is_weighted: bool) -> None:
        self._function, self._args, self._kws = fitter.userfcn, fitter.userargs, fitter.userkws
        self._params = copy.deepcopy(params)
        if not is_weighted and _NOISE in params:
            if params[_NOISE].expr or any(_NOISE in (each.expr or "") for each in params.values()):
                raise InputError(
                    f"{_NOISE} is tied by an expr. Remove that, and use result.leapfit.derive for "
                    "a function of it."
                )
            del self._params[_NOISE]
        self.names = [name for name, each in self._params.items() if each.vary]
        if not self.names:
            raise InputError("All parameters are fixed. Let at least one of them vary.")
        for name in (name for name in self.names if not math.isfinite(params[name].value)):
            raise InputError(f"{name} has no starting value. Set params[{name!r}].value.")
        self._kept: Any = ...
        first = self(np.array([params[name].value for name in self.names]))
        if first.size < 2:
            raise InputError(
                "The function returned one number. Return the array of residuals, or give a "
                "log-density to leapfit.sample."
            )
        if fitter.nan_policy == "omit":
            self._kept = ~np.isnan(first)  # once, or the model could drop data that it fits badly
        self.at_guess = first[self._kept]
        if not self.at_guess.size or not np.isfinite(self.at_guess).all():
            raise InputError(
                "The residuals at the guess are not all finite. Move the guess, or skip missing "
                "data with nan_policy='omit'."
            )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values = self._function(_set(self._params, self.names, x), *self._args, **self._kws)
        return coerce_float64(values, nan_policy="propagate")[self._kept]


def _set(params: Parameters, names: Sequence[str], x: np.ndarray) -> Parameters:
    for name, value in zip(names, x.tolist(), strict=True):
        params[name].value = value
    params.update_constraints()
    return params


def _expression(params: Parameters, names: Sequence[str], name: str, x: np.ndarray) -> float:
    return _set(params, names, x)[name].value


def _summarise(result: MinimizerResult, found: Result) -> None:
    """As lmfit does for emcee: medians, and half of each 68% interval."""
    names, draws = result.var_names, flat(found.draws)
    _set(result.params, names, np.median(draws, axis=0))
    result.covar = np.atleast_2d(np.cov(draws.T))
    sd = np.sqrt(np.diag(result.covar))
    for each in result.params.values():
        each.stderr, each.correl = 0.0, None  # a fixed one's None would zero `eval_uncertainty`
    for i, name in enumerate(names):
        correlations = zip(names, (result.covar[i] / (sd[i] * sd)).tolist(), strict=True)
        result.params[name].correl = {other: r for other, r in correlations if other != name}
        result.params[name].stderr = _half_interval(draws[:, i])
    result.chain, result.lnprob = found.draws.swapaxes(0, 1), found.log_prob.T
    result.method, result.nfev, result.errorbars = "leapfit", found.n_evals, True
    result.success, result.message, result.leapfit = found.converged, verdict(found), found
    _spread_of_expressions(result)


def _spread_of_expressions(result: MinimizerResult | ModelResult) -> None:
    for name, draws in result.leapfit.derived.items():
        result.params[name].stderr = _half_interval(draws)


def _half_interval(draws: np.ndarray) -> float:
    return float(np.ptp(np.percentile(draws, [15.87, 84.13]))) / 2


def _warn_of_scale(result: MinimizerResult | ModelResult) -> None:
    """Least squares rescales its errors by default, so a user may never have needed true ones."""
    from scipy import stats

    spread = stats.chi2(max(result.nfree, 1))
    if min(spread.cdf(result.chisqr), spread.sf(result.chisqr)) < _IMPLAUSIBLE:
        warnings.warn(
            f"The reduced chi-square is {result.redchi:.3g}, so the residuals seem not to be in "
            "units of their errors, and the posterior's width may be wrong. Give is_weighted=False "
            "to sample the noise level too, or is_weighted=True if the errors are right.",
            LeapfitWarning,
            stacklevel=3,
        )
