"""lmfit's residuals as a simulator, and the bounds of its expressions as a prior."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from lmfit import Minimizer, Parameters
from lmfit.minimizer import coerce_float64

from ..core.errors import InputError, ModelError

NOISE = "__lnsigma"  # lmfit's name for the log of an unknown noise level


class Residuals:
    """The simulator. An unknown noise level is kept from it, so that it costs no calls."""

    def __init__(self, fitter: Minimizer, params: Parameters, is_weighted: bool) -> None:
        self._function, self._args, self._kws = fitter.userfcn, fitter.userargs, fitter.userkws
        self._params = copy.deepcopy(params)
        if not is_weighted and NOISE in params:
            if params[NOISE].expr or any(NOISE in (each.expr or "") for each in params.values()):
                raise InputError(
                    f"{NOISE} is tied by an expr. Remove that, and use result.leapfit.derive for "
                    "a function of it."
                )
            del self._params[NOISE]
        self.names = [name for name, each in self._params.items() if each.vary]
        if not self.names:
            raise InputError("All parameters are fixed. Let at least one of them vary.")
        for name in (name for name in self.names if not math.isfinite(params[name].value)):
            raise InputError(f"{name} has no starting value. Set params[{name!r}].value.")
        first, is_masked = self._all(np.array([params[name].value for name in self.names]))
        if first.size < 2:
            raise InputError(
                "The function returned one number. Return the array of residuals, or give a "
                "log-density to leapfit.sample."
            )
        # Once, or the model could drop data that it fits badly.
        self._kept = np.isfinite(first) if fitter.nan_policy == "omit" else ~is_masked
        self.at_guess = first[self._kept]
        if not self.at_guess.size or not np.isfinite(self.at_guess).all():
            raise InputError(
                "The residuals at the guess are not all finite. Move the guess, or skip missing "
                "data with nan_policy='omit'."
            )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values, _ = self._all(x)
        if np.isfinite(values[~self._kept]).any():
            raise ModelError(
                "Some residuals were skipped as missing at the guess, and have values here. Move "
                "the guess to where the model has a value for every datum."
            )
        return values[self._kept]

    def _all(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat residuals, with NaN for a masked one; and which those are."""
        values = self._function(set_values(self._params, self.names, x), *self._args, **self._kws)
        flat = coerce_float64(values, nan_policy="propagate")
        if not np.ma.isMA(values):
            return flat, np.zeros(len(flat), bool)
        is_masked = np.ma.getmaskarray(values).repeat(len(flat) // values.size)  # 2 if complex
        return np.where(is_masked, np.nan, flat), is_masked


def set_values(params: Parameters, names: Sequence[str], x: np.ndarray) -> Parameters:
    for name, value in zip(names, x.tolist(), strict=True):
        params[name].value = value
    params.update_constraints()
    return params


def within_bounds(params: Parameters) -> Callable[[np.ndarray], float] | None:
    """A log-prior that rules out an `expr` beyond its bounds, where lmfit would clip it."""
    ends = {
        name: (each.min, each.max)
        for name, each in params.items()
        if each.expr and (each.min, each.max) != (-math.inf, math.inf)
    }
    if not ends:
        return None
    names, free = [name for name, each in params.items() if each.vary], copy.deepcopy(params)
    for name in ends:
        free[name].min, free[name].max = -math.inf, math.inf

    def beyond(x: Any) -> list[str]:
        set_values(free, names, x[: len(names)])  # the noise level may follow them
        return [name for name, (low, high) in ends.items() if not low <= free[name].value <= high]

    for name in beyond(np.array([params[name].value for name in names])):
        raise InputError(
            f"At the guess, {name} = {params[name].expr} is {free[name].value:g}, outside its "
            f"bounds, {ends[name]}. Move the guess, or widen them."
        )
    return lambda x: -math.inf if beyond(x) else 0.0
