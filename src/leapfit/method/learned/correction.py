"""An energy, trained by BCE, for what the base gets wrong: skew, rings, several modes.

Contrasts that move the outputs would give the energy only up to a function of the parameters, and
a likelihood is just such a function. So the bijections here keep the outputs and move the
parameters, to those of another simulation. The simulated parameters are then the reference
measure, so the density of the proposals drops out, and the energy is learned up to a function of
the outputs, which no posterior depends on.
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...bijections import Bijection
from ...objectives import bce_multiclass
from .base import Forecast
from .networks import Ensemble, Layers, forward, levelled, train
from .spread import Tails

_CONTRASTS = 15
_DEEPEST = 12.0  # nats. Far from the simulations, the base must decide
_PARAMETERS_REACH = 0.2  # at first, the noise has much the same shape at any parameters


class Reassign(Bijection):
    """For rows that hold the indices of parameters and of outputs: a cyclic shift of the first."""

    count: jax.Array

    def forward(self, rows: jax.Array, key: jax.Array, energy: Any) -> tuple[jax.Array, jax.Array]:
        return self._shifted(rows, key, 1)

    def inverse(self, rows: jax.Array, key: jax.Array, energy: Any) -> tuple[jax.Array, jax.Array]:
        return self._shifted(rows, key, -1)

    def _shifted(self, rows: jax.Array, key: jax.Array, sign: int) -> tuple[jax.Array, jax.Array]:
        shifts = sign * jax.random.randint(key, (len(rows),), 0, self.count)
        return rows.at[:, 0].set((rows[:, 0] + shifts) % self.count), jnp.zeros(len(rows))


def fit_correction(
    forecast: Forecast, tails: Tails, white: np.ndarray, blur: np.ndarray, weights: np.ndarray,
    steps: int, rng: np.random.Generator,
) -> Ensemble | None:  # fmt: skip
    """None unless it tells better than the base which parameters made held-out simulations."""
    reach = np.r_[
        np.full(white.shape[1], 2.0), np.full(forecast.inputs.shape[1], _PARAMETERS_REACH)
    ]
    table = (forecast, white, blur, np.log(weights)), (tails, len(weights))
    return train(_bce, table, weights, reach, 1, steps, rng)


def energy(network: Any, residuals: Any, inputs: Any, xp: Any = np) -> Any:
    """Of rows of the base's standard residuals, and of the parameters' inputs."""
    raw = network(xp.concatenate([levelled(residuals, xp), inputs], axis=-1))[..., 0]
    return _DEEPEST * xp.tanh(raw / 4)


def _bce(layers: Layers, table: Any, rows: jax.Array, key: jax.Array) -> jax.Array:
    (forecasts, white, blur, log_weights), (tails, count) = table

    def of_pair(pair: jax.Array) -> jax.Array:
        forecast = Forecast(*(each[pair[0]] for each in forecasts))
        residuals, misfit = forecast.compare(white[pair[1]], blur[pair[1]], jnp)
        base = tails(misfit, jnp) + forecast.log_volume
        tilt = energy(lambda z: forward(layers, z, jnp), residuals, forecast.inputs, jnp)
        return tilt[0] - base - log_weights[pair[0]]  # rows are drawn by their weights

    pairs = jnp.stack([rows, rows], axis=1)
    return bce_multiclass(of_pair, pairs, key, Reassign(count.astype(jnp.int32)), _CONTRASTS)
