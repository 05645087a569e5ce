"""A normalised energy that gives each column a small mixture, shaped by the columns before it.

The formulas serve NumPy and JAX alike, through `xp`. Arrays run over columns, units, then rows.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from jaxtyping import Array, Float

from .correction import levelled, unrolled
from .mixture import Tractable, in_chunks, log_sum_exp

LARGEST_LOG_SCALE = 12
_BATCH = 2048


class Conditionals(eqx.Module):
    """One small network for each column. `p` is 4 outputs for each component, or 3 if no angle."""

    entry: Float[np.ndarray, "d f h"]
    entry_bias: Float[np.ndarray, "d h"]
    hidden: Float[np.ndarray, "d h h"]
    hidden_bias: Float[np.ndarray, "d h"]
    head: Float[np.ndarray, "d h p"]
    head_bias: Float[np.ndarray, "d p"]
    trend: Float[np.ndarray, "d f"]  # of the log-scale, which often goes on past the rows


class Shapes(NamedTuple):
    """The components of each column's mixture, and the steps on the way to them."""

    log_weights: Any
    means: Any
    log_scales: Any
    across: Any  # with `means`, a vector in the plane, which gives an angle's direction
    features: Any
    first: tuple[Any, Any]  # a layer's output, and the gate of its SiLU
    second: tuple[Any, Any]


class Autoregressive(Tractable):
    """Von Mises mixtures for the angles, then Gaussian mixtures for `frame @ (the lines)`.

    Any further columns of a row are its *context*: the density is conditional on them.
    """

    turn: Float[np.ndarray, " a"]
    frame: Float[np.ndarray, "l l"]
    log_det: Float[np.ndarray, ""]
    conditionals: Conditionals

    def __call__(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        return -self._log_pdf(z[None], jnp)[0]

    def log_pdf(self, rows: np.ndarray) -> np.ndarray:
        return in_chunks(self._log_pdf, rows, _BATCH // 8)

    def _log_pdf(self, rows: Any, xp: Any = np) -> Any:
        y = framed(self, rows, xp)
        logs = component_logs(self, y, shapes_of(self, y, xp=xp), xp)
        return log_sum_exp(logs, 1, xp).sum(0) + self.log_det

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.draw_given(rng, np.empty((count, 0)))

    def draw_given(self, rng: np.random.Generator, context: np.ndarray) -> np.ndarray:
        a, single = len(self.turn), jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), self)
        count, dim = len(context), a + len(self.frame)
        drawn = np.hstack([np.zeros((count, dim)), context])
        for y in np.split(drawn, range(_BATCH, count, _BATCH)) if count else []:
            for column in range(dim):
                shapes = shapes_of(single, y.astype(np.float32), slice(column, column + 1))
                chosen = (np.exp(shapes.log_weights[0, :-1]).cumsum(0) < rng.random(len(y))).sum(0)
                mean, log_scale, across = (
                    part[0, chosen, np.arange(len(y))].astype(float) for part in shapes[1:4]
                )
                if column < a:
                    turn = self.turn[column]
                    y[:, column] = (
                        rng.vonmises(*von_mises(turn, mean, log_scale, across)[:2]) / turn
                    )
                else:
                    y[:, column] = mean + np.exp(log_scale) * rng.normal(size=len(y))
        return np.hstack([drawn[:, :a], drawn[:, a:dim] @ np.linalg.inv(self.frame).T])


# Functions, since each call of a method of an Equinox module costs as much as their arithmetic.
def framed(model: Autoregressive, rows: Any, xp: Any = np) -> Any:
    a, dim = len(model.turn), len(model.turn) + len(model.frame)
    return xp.concatenate([rows[:, :a], rows[:, a:dim] @ model.frame.T, rows[:, dim:]], 1)


def visible_features(model: Autoregressive) -> np.ndarray:
    """For each column, the features that come from the columns before it or from the context."""
    a, dim = len(model.turn), len(model.turn) + len(model.frame)
    context = np.full(model.conditionals.entry.shape[1] - a - dim, -1)
    return np.r_[:a, :dim, context] < np.arange(dim)[:, None]


def shapes_of(model: Autoregressive, y: Any, columns: slice = slice(None), xp: Any = np) -> Shapes:
    net, visible = model.conditionals, visible_features(model)[columns]
    features = levelled(unrolled(y, model.turn, xp), xp).T

    def layer(matrix: Any, bias: Any, inputs: Any) -> Any:
        return matrix.mT @ inputs + bias[columns, :, None]

    entry = net.entry[columns] * visible[..., None]
    first = _silu(layer(entry, net.entry_bias, features), xp)
    second = _silu(layer(net.hidden[columns], net.hidden_bias, first[0]), xp)
    outputs = layer(net.head[columns], net.head_bias, first[0] + second[0])
    parts = outputs.reshape(len(outputs), 3 + (len(model.turn) > 0), -1, len(y))
    trend = (net.trend[columns] * visible) @ features
    log_scales = levelled(parts[:, 2] + trend[:, None], xp, LARGEST_LOG_SCALE)
    log_weights = parts[:, 0] - log_sum_exp(parts[:, 0], 1, xp)[:, None]
    return Shapes(log_weights, parts[:, 1], log_scales, parts[:, -1], features, first, second)


def component_logs(model: Autoregressive, y: Any, shapes: Shapes, xp: Any = np) -> Any:
    """The log of each component's weight times its density."""
    a, values = len(model.turn), y.T[: len(shapes.means), None]
    gaps = (values[a:] - shapes.means[a:]) * xp.exp(-shapes.log_scales[a:])
    logs = -0.5 * (gaps**2 + math.log(2 * math.pi)) - shapes.log_scales[a:]
    if a:
        turn, special = (
            model.turn[:, None, None],
            scipy.special if xp is np else jax.scipy.special,
        )
        means, log_scales, across = (part[:a] for part in shapes[1:4])
        direction, strength, _ = von_mises(turn, means, log_scales, across, xp)
        chords = xp.sin((turn * values[:a] - direction) / 2)
        around = xp.log(turn / (2 * math.pi * special.i0e(strength))) - 2 * strength * chords**2
        logs = xp.concatenate([around, logs])
    return shapes.log_weights + logs


def von_mises(turn: Any, mean: Any, log_scale: Any, across: Any, xp: Any = np) -> tuple[Any, ...]:
    """The direction, concentration and length of a vector in the plane: it winds with no jump."""
    sine, cosine = turn * mean, 1 + turn * (across - turn)
    length = xp.sqrt(sine**2 + cosine**2 + 1e-8)
    return xp.arctan2(sine, cosine), length * xp.exp(-2 * log_scale) / turn**2, length


def _silu(x: Any, xp: Any) -> tuple[Any, Any]:
    gate = 0.5 + 0.5 * xp.tanh(0.5 * x)
    return x * gate, gate
