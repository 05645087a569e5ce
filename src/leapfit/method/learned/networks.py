"""Small networks, trained by cross-validation and kept only as far as held-out rows gain.

There is one network for each fold, which never sees that fold's rows. They are trained in JAX, and
their average is evaluated in NumPy. Each begins at zero, which must mean "no change".
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ...core.compiled import quick_jit

FOLDS = 4
_WIDTH, _BATCH, _STRIDE = 32, 64, 25  # the steps between two looks at the held-out rows
_AVERAGING = 0.05  # the share of each step in a running mean of the weights, which is what is kept
_OPTIMISER = optax.chain(optax.clip_by_global_norm(3.0), optax.adamw(6e-3, weight_decay=0.05))

Layers = list[tuple[Any, Any]]  # matrices and biases, whose first axis may be the fold
# The mean loss of one network, from a table of arrays, the indices of some rows, and a key.
Loss = Callable[[Layers, Any, jax.Array, jax.Array], jax.Array]


def forward(layers: Layers, inputs: Any, xp: Any = np) -> Any:
    *hidden, (matrix, bias) = layers
    for weights, offset in hidden:
        inputs = inputs @ weights + offset
        inputs = inputs * (1 + inputs / xp.sqrt(1 + inputs**2)) / 2  # a smooth ramp
    return inputs @ matrix + bias


def levelled(inputs: Any, xp: Any = np) -> Any:
    """Standard inputs as they are, and far ones bounded, so that a network does not run away."""
    return inputs / xp.sqrt(1 + (inputs / 5) ** 2)


class Ensemble(NamedTuple):
    layers: Layers
    gain: float  # by how much the held-out loss fell, in nats

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return forward(self.layers, inputs.astype(np.float32)).mean(0).astype(float)

    def of_fold(self, fold: int) -> Ensemble:
        return self._replace(layers=[(each[[fold]], bias[[fold]]) for each, bias in self.layers])

    def held_out(self, inputs: np.ndarray) -> np.ndarray:
        """At the rows of its training, each from the network that has not seen it."""
        rows = np.arange(len(inputs))
        return forward(self.layers, inputs)[rows % FOLDS, rows]


def train(
    loss: Loss,
    table: Any,
    weights: np.ndarray,
    reach: np.ndarray,
    outputs: int,
    steps: int,
    rng: np.random.Generator,
) -> Ensemble | None:
    """None unless the held-out rows gain by twice the standard error.

    Args:
        loss: A function of a module, since it is compiled once for all rounds.
        table: Two trees of arrays: those with an entry for each row, and any others.
        weights: Of the rows.
        reach: For each input, the size of its first weights.
        outputs: Their number.
        steps: The most. Training ends sooner if the held-out rows stop gaining.
        rng: For the first weights and the batches.
    """
    # A GPU would not be faster, and the simulator may need its memory.
    with jax.enable_x64(False), jax.default_device(jax.devices("cpu")[0]):
        return _train(loss, table, weights, _first_layers(reach, outputs, rng), steps, rng)


def _train(
    loss: Loss, table: Any, weights: np.ndarray, layers: Layers, steps: int,
    rng: np.random.Generator,
) -> Ensemble | None:  # fmt: skip
    count = len(weights)
    size = max(1024, 2 ** math.ceil(math.log2(count)))  # padding spares compiling anew

    padded = jax.tree.map(lambda array: np.resize(array, (size, *array.shape[1:])), table[0])
    table = jax.device_put(jax.tree.map(np.float32, (padded, table[1])))
    shares = weights / weights.sum()
    chances = shares * (np.arange(count) % FOLDS != np.arange(FOLDS)[:, None])
    key = jax.random.key(rng.integers(2**31))
    state = layers, layers, jax.vmap(_OPTIMISER.init)(layers)

    def losses(layers: Layers) -> np.ndarray:
        return np.asarray(_held_out(loss, layers, table, key, size), float)[:count]

    first, best, gains, best_step = losses(layers), layers, np.zeros(count), 0
    for step in range(_STRIDE, steps + 1, _STRIDE):
        batches = [rng.choice(count, (_STRIDE, _BATCH), p=p / p.sum()) for p in chances]
        state = _advance(loss, state, table, np.array(batches), jax.random.fold_in(key, step))
        if shares @ (now := first - losses(state[1])) > shares @ gains:
            best, gains, best_step = state[1], now, step
        elif step > 1.5 * best_step + 5 * _STRIDE:
            break
    gain = float(shares @ gains)
    if not gain > 2 * np.linalg.norm(shares * (gains - gain)):
        return None
    return Ensemble([(np.asarray(matrix), np.asarray(bias)) for matrix, bias in best], gain)


def _first_layers(reach: np.ndarray, outputs: int, rng: np.random.Generator) -> Layers:
    def layer(rows: int, columns: int, size: Any, offset: float) -> tuple[Any, Any]:
        matrix = size * rng.normal(size=(FOLDS, rows, columns)) / math.sqrt(rows)
        return np.float32(matrix), np.float32(offset * rng.normal(size=(FOLDS, 1, columns)))

    return [
        layer(len(reach), _WIDTH, reach[:, None], 1.0),
        layer(_WIDTH, _WIDTH, 1.4, 0.3),
        layer(_WIDTH, outputs, 0.0, 0.0),
    ]


def _jit(function: Any, compiler_options: dict[str, Any] | None = None, **settings: Any) -> Any:
    """Networks this small run no faster for full optimisation, which doubles the compiling."""
    options = (compiler_options or {}) | {"xla_backend_optimization_level": 1}
    return jax.jit(function, compiler_options=options, **settings)


@quick_jit(_jit, static_argnums=0)
def _advance(loss: Loss, state: Any, table: Any, batches: jax.Array, key: jax.Array) -> Any:
    def step(state: Any, batch: Any) -> tuple[Any, None]:
        layers, mean, moments = state
        slopes = jax.grad(loss)(layers, table, *batch)
        changes, moments = _OPTIMISER.update(slopes, moments, layers)
        layers = optax.apply_updates(layers, changes)
        return (layers, optax.incremental_update(layers, mean, _AVERAGING), moments), None

    keys = jax.random.split(key, (FOLDS, _STRIDE))
    return jax.lax.map(lambda each: jax.lax.scan(step, *each)[0], (state, (batches, keys)))


@quick_jit(_jit, static_argnums=(0, 4))
def _held_out(loss: Loss, layers: Layers, table: Any, key: jax.Array, size: int) -> jax.Array:
    """The loss of each row, under the network of its fold."""

    def of_fold(each: Any) -> jax.Array:
        return jax.vmap(partial(loss, each[0], table))(*each[1:])

    rows = jnp.arange(size).reshape(-1, FOLDS).T[..., None]
    return jax.lax.map(of_fold, (layers, rows, jax.random.split(key, rows.shape[:2]))).T.ravel()
