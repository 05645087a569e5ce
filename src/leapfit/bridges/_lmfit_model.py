"""An lmfit `Model` with its data: which of them count, and the `ModelResult`."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import numpy as np
from lmfit import CompositeModel, Minimizer, Model, Parameters
from lmfit.minimizer import MinimizerResult
from lmfit.model import ModelResult, coerce_arraylike
from scipy import special, stats

from ..core.axes import Axes, axes_of, in_order
from ..core.errors import InputError


class SampledResult(ModelResult):
    """A `ModelResult` whose prediction band has the noise that was sampled, or given."""

    def eval_uncertainty(self, params: Any = None, sigma: float = 1, **kwargs: Any) -> np.ndarray:
        # lmfit takes the reduced chi-square for the noise's variance, which it is only unweighted.
        band = super().eval_uncertainty(params, sigma, **kwargs)
        with np.errstate(divide="ignore"):
            weights = 1.0 if self.weights is None else np.abs(self.weights)
            noise = np.square(self.residual_sd / weights)
        if kwargs.keys() & self.userkws.keys() or np.shape(noise) != band.shape:  # at new points
            noise = np.mean(np.extract(np.isfinite(noise), noise))
        share = sigma if sigma < 1 else special.erf(sigma / np.sqrt(2))
        scale = stats.t.ppf((1 + share) / 2, self.ndata - self.nvarys)
        self.dely_predicted = np.sqrt(band**2 + scale**2 * noise)
        return band


def fit_model(
    model: Model, params: Parameters, data: Any, weights: Any, kws: dict[str, Any],
    nan_policy: str | None, sampler: Callable[[Minimizer], MinimizerResult],
) -> ModelResult:  # fmt: skip
    """`model.fit`, which has no place for a method from outside."""
    _check_complete(model, params, data, kws)
    axes, values = axes_of(data), _plain(data, None, "data")
    kept = ~np.ma.getmaskarray(data) if np.ma.isMA(data) else np.ones(values.shape, bool)
    given = [(data, values), (weights, weights := _plain(weights, axes, "weights"))]
    given += [(kws[name], _plain(kws[name], axes, name)) for name in kws]
    kws = {name: plain for name, (_, plain) in zip(kws, given[2:], strict=True)}
    for raw, plain in given:
        if isinstance(plain, np.ndarray) and plain.shape == values.shape:
            kept &= np.isfinite(plain) if nan_policy == "omit" else ~_mask_of(raw, kept.shape)
    if weights is not None:  # a weight of zero is no evidence about the noise level
        kept &= np.broadcast_to(weights, kept.shape) != 0

    labelled = _for_sampling(model, axes)
    result = SampledResult(model, copy.deepcopy(params), fcn_kws=kws, nan_policy="raise")
    result.userfcn = functools.partial(_kept_residuals, labelled, kept)
    result.minimize = lambda **_: sampler(result)
    result.fit(values, weights=weights, method="leapfit")
    del result.minimize
    result.components, result.userfcn = model.components, model._residual
    result.init_fit = labelled.eval(result.init_params, **kws)
    result.best_fit = labelled.eval(result.params, **kws)
    if np.shape(result.best_fit) == values.shape:
        seen, fitted = values[kept], result.best_fit[kept]
        spread = np.sum(abs(seen - seen.mean()) ** 2)
        result.rsquared = 1 - np.sum(abs(seen - fitted) ** 2) / max(spread, np.finfo(float).tiny)
        if nan_policy == "omit" and not kept.all():
            _leave_out(result, kept)
    return result


def _check_complete(model: Model, params: Parameters, data: Any, kws: dict[str, Any]) -> None:
    missing = ["data"] * (data is None) + [name for name in model.param_names if name not in params]
    defaults = model.independent_vars_defvals.items()
    with_default = (name for name, each in defaults if each is not Parameter.empty)
    given = {*kws, *params, *model.opts, *with_default}
    if missing := missing + [name for name in model.independent_vars if name not in given]:
        raise InputError(f"The model lacks {', '.join(missing)}. Give all that model.fit takes.")


def _plain(given: Any, axes: Axes | None, name: str) -> Any:
    """As lmfit converts it; but with NaN where it is masked, and in the order of the data."""
    values = coerce_arraylike(given)
    if np.ma.isMA(given):
        return np.where(np.ma.getmaskarray(given), np.nan, values)
    if isinstance(values, np.ndarray):
        return in_order(values, axes_of(given), axes, name)
    return values


def _mask_of(given: Any, shape: tuple[int, ...]) -> np.ndarray:
    return np.ma.getmaskarray(given) if np.ma.isMA(given) else np.zeros(shape, bool)


def _for_sampling(model: Model, axes: Axes | None) -> Model:
    """A copy that may give NaN where there is no datum, and follows the data's labels."""
    twin = copy.copy(model)
    twin.nan_policy = "propagate"
    if isinstance(model, CompositeModel):
        twin.left, twin.right = _for_sampling(model.left, axes), _for_sampling(model.right, axes)
    else:
        twin.func = functools.partial(_in_order_of, axes, model.func)
    return twin


def _in_order_of(axes: Axes | None, function: Callable[..., Any], /, **arguments: Any) -> Any:
    return _plain(function(**arguments), axes, "The model's output")


def _kept_residuals(model: Model, kept: np.ndarray, /, *args: Any, **kws: Any) -> np.ndarray:
    """The model sees its whole grid, which a convolution or a running sum needs."""
    residuals = model._residual(*args, **kws)
    return residuals if kept.all() else np.reshape(residuals, kept.shape)[kept]


def _leave_out(result: ModelResult, kept: np.ndarray) -> None:
    """Drop the missing rows as lmfit does, if the model is the same without them."""

    def cut(values: Any) -> Any:
        has_rows = isinstance(values, np.ndarray) and values.shape == kept.shape
        return values[kept] if has_rows else values

    kws = {name: cut(values) for name, values in result.userkws.items()}
    with contextlib.suppress(Exception):  # the model may insist on its grid
        if np.allclose(result.model.eval(result.params, **kws), result.best_fit[kept], 1e-12, 0):
            for name in "data", "weights", "init_fit", "best_fit":
                setattr(result, name, cut(getattr(result, name)))
            result.userkws, result.userargs = kws, (result.data, result.weights)
