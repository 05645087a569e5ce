"""A normalised energy that gives each column a small mixture, shaped by the columns before it."""

from __future__ import annotations

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import i0e
from jaxtyping import Array, Float

from .correction import levelled, unrolled
from .mixture import Tractable

DRAW_BATCH = 2048


class Conditionals(eqx.Module):
    """One small network for each column. `p` is 4 outputs for each component, or 3 if no angle."""

    entry: Float[Array | np.ndarray, "d f h"]
    entry_bias: Float[Array | np.ndarray, "d h"]
    hidden: Float[Array | np.ndarray, "d h h"]
    hidden_bias: Float[Array | np.ndarray, "d h"]
    head: Float[Array | np.ndarray, "d h p"]
    head_bias: Float[Array | np.ndarray, "d p"]
    trend: Float[Array | np.ndarray, "d f"]  # of the log-scale, which often goes on past the rows


class Autoregressive(Tractable):
    """Von Mises mixtures for the angles, then Gaussian mixtures for `frame @ (the rest)`."""

    turn: Float[np.ndarray, " a"]
    frame: Float[Array | np.ndarray, "l l"]
    log_det: Float[Array | np.ndarray, ""]
    conditionals: Conditionals

    def __call__(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        a = len(self.turn)
        y = jnp.concatenate([z[:a], self.frame @ z[a:]])
        shape = jax.vmap(self._shape, (None, 0, 0))
        logits, means, log_scales, *across = shape(y, self.conditionals, jnp.arange(len(y)))
        gaps = (y[a:, None] - means[a:]) * jnp.exp(-log_scales[a:])
        logs = -0.5 * (gaps**2 + math.log(2 * math.pi)) - log_scales[a:]
        if a:
            turn = self.turn[:, None]
            direction, strength = _von_mises(turn, means[:a], log_scales[:a], across[0][:a])
            chords = jnp.sin((turn * y[:a, None] - direction) / 2)
            around = jnp.log(turn / (2 * math.pi * i0e(strength))) - 2 * strength * chords**2
            logs = jnp.concatenate([around, logs])
        return -jax.nn.logsumexp(logits + logs, 1).sum() - self.log_det

    def _shape(self, y: Array, net: Conditionals, column: Array) -> list[Array]:
        """The log-weights, means and log-scales of one column's components."""
        a, features = len(self.turn), levelled(unrolled(y, self.turn))
        visible = np.concatenate([np.arange(a), np.arange(len(y))]) < column
        state = jax.nn.silu(features @ jnp.where(visible[:, None], net.entry, 0) + net.entry_bias)
        state += jax.nn.silu(state @ net.hidden + net.hidden_bias)
        logits, means, log_scales, *rest = jnp.split(state @ net.head + net.head_bias, 3 + (a > 0))
        trend = features @ jnp.where(visible, net.trend, 0)
        log_scales += trend
        log_scales *= jax.lax.rsqrt(1 + (log_scales / 12) ** 2)
        return [jax.nn.log_softmax(logits), means, log_scales, *rest]

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        a, model = len(self.turn), jax.tree.map(np.asarray, self)
        batches = np.zeros((math.ceil(count / DRAW_BATCH), DRAW_BATCH, a + len(self.frame)))
        on_device = jax.device_put(model)
        for y in batches:
            for column in range(y.shape[1]):
                shape = np.asarray(_shapes(on_device, y, column), dtype=float)
                cumulative = np.exp(shape[0, :, :-1]).cumsum(1)
                chosen = (cumulative < rng.random((DRAW_BATCH, 1))).sum(1)
                _, mean, log_scale, *across = shape[:, np.arange(DRAW_BATCH), chosen]
                if column < a:
                    turn = model.turn[column]
                    circle = _von_mises(turn, mean, log_scale, across[0], np)
                    y[:, column] = rng.vonmises(*circle) / turn
                else:
                    y[:, column] = mean + np.exp(log_scale) * rng.normal(size=DRAW_BATCH)
        y = batches.reshape(-1, batches.shape[2])[:count]
        return np.hstack([y[:, :a], y[:, a:] @ np.linalg.inv(model.frame.astype(float)).T])


def _von_mises(turn: Any, mean: Any, log_scale: Any, across: Any, xp: Any = jnp) -> tuple[Any, Any]:
    """A direction and a concentration, from a vector in the plane: it can wind without a jump."""
    sine, cosine = turn * mean, 1 + turn * (across - turn)
    length = xp.sqrt(sine**2 + cosine**2 + 1e-8)
    return xp.arctan2(sine, cosine), length * xp.exp(-2 * log_scale) / turn**2


@jax.jit
def _shapes(model: Autoregressive, rows: Array, column: Array) -> Array:
    net = jax.tree.map(lambda leaf: leaf[column], model.conditionals)
    with jax.default_matmul_precision("highest"):
        return jnp.stack(jax.vmap(model._shape, (0, None, None))(rows, net, column))
