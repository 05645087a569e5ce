"""Sampling the posterior of an lmfit `Model` or residual function."""

from __future__ import annotations

import copy
import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError, LeapfitWarning
from ._shared import check_options, flat, needs, run, verdict

with needs("lmfit"):
    from lmfit import Minimizer, Model, Parameters
    from lmfit.minimizer import MinimizerResult
    from lmfit.model import ModelResult

from ._lmfit_model import fit_model
from ._lmfit_residuals import NOISE, Residuals, set_values, within_bounds

if TYPE_CHECKING:
    from ..results.result import Result

__all__ = ["sample"]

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
            standard deviation is sampled too, as `__lnsigma`. By default they are only
            for a `Model` with weights, unless `params` has `__lnsigma`.
        nan_policy: "omit" skips missing data. The default is the model's, or "raise". Masked data
            are always skipped.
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
        is_weighted = NOISE not in params and weights is not None
    sampler = functools.partial(_sample, is_weighted, options)
    if is_model:
        result = fit_model(model, params, data, weights, kws, nan_policy, sampler)
        _spread_of_expressions(result)  # lmfit has put in linear estimates
    else:
        result = sampler(Minimizer(model, params, args, kws, nan_policy=nan_policy or "raise"))
    if assumed and is_weighted:
        _warn_of_scale(result)
    return result


def _sample(is_weighted: bool, options: dict[str, Any], fitter: Minimizer) -> MinimizerResult:
    result = fitter.prepare_fit()
    log_prior = within_bounds(result.params)
    residuals = Residuals(fitter, result.params, is_weighted)
    if not is_weighted and NOISE not in result.params:
        if len(residuals.at_guess) <= len(residuals.names):
            raise InputError(
                f"{len(residuals.at_guess)} residuals cannot give {len(residuals.names)} "
                "parameters and the noise level too. If they are in units of their errors, give "
                "is_weighted=True."
            )
        result.params.add(NOISE, math.log(np.sqrt(np.mean(residuals.at_guess**2)) or 1))
        result = fitter.prepare_fit(result.params)
    params, names = result.params, result.var_names
    log_sd = 0.0 if is_weighted else params[NOISE].value
    place = names.index(NOISE) if not is_weighted and NOISE in names else None

    def log_prob(x: np.ndarray, outputs: np.ndarray) -> float:
        level = log_sd if place is None else x[place]
        scaled = outputs * np.exp(-level)
        return -0.5 * (scaled @ scaled) - len(scaled) * (level + 0.5 * math.log(2 * math.pi))

    found = run(
        log_prob, result.init_vals, simulator=residuals, slow=residuals.names, names=names,
        bounds=[(params[name].min, params[name].max) for name in names], log_prior=log_prior,
        **options,
    )  # fmt: skip
    scratch = copy.deepcopy(params)
    for name in (name for name, each in params.items() if each.expr):
        found = found.derive(name, functools.partial(_expression, scratch, names, name))
    _summarise(result, found)
    result.residual = residuals(np.array([params[name].value for name in residuals.names]))
    result.residual_sd = 1.0 if is_weighted else math.exp(params[NOISE].value)
    # As least squares gives them, which does not count the noise level as a parameter.
    guess, result.init_vals = result.init_vals, residuals.names
    result._calculate_statistics()
    result.init_vals, result.nvarys = guess, len(guess)
    return result


def _expression(params: Parameters, names: Sequence[str], name: str, x: np.ndarray) -> float:
    return set_values(params, names, x)[name].value


def _summarise(result: MinimizerResult, found: Result) -> None:
    """As lmfit does for emcee: medians, and half of each 68% interval."""
    names, draws = result.var_names, flat(found.draws)
    set_values(result.params, names, np.median(draws, axis=0))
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
