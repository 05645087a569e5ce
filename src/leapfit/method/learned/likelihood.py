"""The learned likelihood: the chance of outputs of the data's kind, times their density."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...surrogates.outputs.scales import Scales
from .base import Base, Forecast, Simulations
from .correction import energy, fit_correction
from .networks import Ensemble, Layers, forward, train
from .outcomes import Divide

_BLOCK = 1_024  # rows at a time
_QUICK_STEPS, _FULL_STEPS = 300, 2_000


@dataclass(frozen=True, eq=False)
class Likelihood:
    base: Base
    correction: Ensemble | None
    divide: Divide | None
    survival: Ensemble | None  # the log-odds of outputs of the data's kind, less `usual_odds`
    usual_odds: float
    misfit_bound: float  # that nine in ten held-out simulations keep within

    @classmethod
    def fit(
        cls, runs: Simulations, observed: np.ndarray, scales: Scales, earlier: Likelihood | None,
        thorough: bool, corrected: bool, rng: np.random.Generator,
    ) -> Likelihood:  # fmt: skip
        """`runs` includes the failed ones, whose outputs are NaN."""
        worked, steps = _kept(runs.outputs, None), _FULL_STEPS if thorough else _QUICK_STEPS
        needed = fewest_simulations(runs.x.shape[1])
        divide = Divide.find(runs.outputs[worked], runs.weights[worked], observed, needed)
        worked = _kept(runs.outputs, divide)
        good = Simulations(*(each[worked] for each in runs))
        base, held_out = Base.fit(good, scales, earlier.base if earlier else None, steps, rng)
        white, blur = base.whiten(good.outputs)
        misfits = held_out.compare(white, blur)[1]
        bound = float(np.quantile(misfits, 0.9, weights=good.weights, method="inverted_cdf"))
        correction, survival, odds = None, None, math.inf
        if corrected:
            correction = fit_correction(held_out, base.tails, white, blur, good.weights, steps, rng)
        if not worked.all():
            odds = math.log(worked.sum() / (~worked).sum())
            table, reach = ((base.inputs(runs.x), worked), odds), np.ones(held_out.inputs.shape[1])
            survival = train(_failing, table, np.ones(len(worked)), 2 * reach, 1, steps, rng)
        return cls(base, correction, divide, survival, odds, bound)

    def __call__(self, x: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Its log at each row of `x`, for one vector of outputs."""
        blocks = np.array_split(x, math.ceil(len(x) / _BLOCK))
        return np.concatenate([self.at(self.base.forecast(each), outputs)[0] for each in blocks])

    def at(self, forecast: Forecast, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same from forecasts, with the base's misfit at each."""
        residuals, misfits = forecast.compare(*self.base.whiten(outputs[None]))
        values = self.base.tails(misfits) + forecast.log_volume
        if self.correction:
            values -= energy(self.correction, residuals, forecast.inputs)
        return values + self.log_survival(forecast), misfits

    def describes(self, outputs: np.ndarray) -> np.ndarray:
        """Whether each row worked, and is of the data's kind."""
        return _kept(outputs, self.divide)

    def of_fold(self, fold: int) -> Likelihood:
        """With one network in place of each average."""
        shapes, correction, survival = (
            each and each.of_fold(fold)
            for each in (self.base.shapes, self.correction, self.survival)
        )
        base = replace(self.base, shapes=shapes)
        return replace(self, base=base, correction=correction, survival=survival)

    def log_survival(self, forecast: Forecast) -> np.ndarray:
        change = self.survival(forecast.inputs)[:, 0] if self.survival else 0 * forecast.log_volume
        return -np.logaddexp(0, -self.usual_odds - change)


def fewest_simulations(dim: int) -> int:
    """That a likelihood of so many parameters can be fitted to."""
    return 20 + 4 * dim


def _kept(outputs: np.ndarray, divide: Divide | None) -> np.ndarray:
    kept = np.isfinite(outputs).all(1)
    if divide:
        kept[kept] = divide(outputs[kept])
    return kept


def _failing(layers: Layers, table: Any, rows: jax.Array, key: jax.Array) -> jax.Array:
    (inputs, worked), usual_odds = table
    odds = usual_odds + forward(layers, inputs[rows], jnp)[:, 0]
    return jax.nn.softplus((1 - 2 * worked[rows]) * odds).mean()
