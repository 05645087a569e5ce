"""The loop that trains any energy on rows, by any objective."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from ...bijections._base import Bijection, warn_if_blind
from ...core.compiled import quick_jit
from ...core.errors import InputError, TrainingError
from ..table import read_rows, read_weights

BURST = 20  # steps in one compiled call; scales adapt after each
CHECKS = 20  # entries in the history
_ADAM = optax.adam(1e-2)


class Training(NamedTuple):
    energy: Any
    bijection: Bijection | None  # with its adapted scales
    history: dict[str, np.ndarray]  # "step", "loss" and "score", at each check


class _State(NamedTuple):
    parameters: Any
    average: Any
    optimizer: optax.OptState


def cosine(done: np.ndarray) -> np.ndarray:
    """A short rise, then a cosine's fall to zero."""
    return np.minimum(0.05 + 50 * done, 1) * np.cos(np.pi / 2 * done) ** 2


def train(
    energy: Any,
    rows: Any,
    objective: Callable[..., Array],
    bijection: Bijection | None = None,
    *,
    optimizer: optax.GradientTransformation = _ADAM,
    steps: int = 2000,
    batch_size: int = 256,
    weights: Any = None,
    trainable: Any = eqx.is_inexact_array,
    schedule: Callable[[np.ndarray], Any] | None = cosine,
    score: Callable[[Any], float] | None = None,
    patience: int = CHECKS,
    tolerance: float = 0.0,
    seed: int | np.random.Generator | None = None,
) -> Training:
    """Train an energy of your own on rows, by any objective.

    Args:
        energy: An Equinox module from one point to minus its log-density, up to a constant.
        rows: A table of numbers, with a row for each point.
        objective: The loss, called as `objective(energy, batch, key)`, and with `bijection` too if
            there is one. Bind its other arguments with `functools.partial`.
        bijection: The family of contrasts, for a BCE objective.
        optimizer: Any Optax optimiser. By default, Adam with a rate of 0.01.
        steps: The most steps to take.
        batch_size: The number of rows in a step.
        weights: One for each row. Batches are drawn in proportion to them.
        trainable: An Equinox filter that picks the parameters to train.
        schedule: From the share of the steps done to a factor on the updates; or None.
        score: A held-out measure that is higher for a better energy. It is taken twenty times, and
            the last energy that comes within `tolerance` of the best is returned.
        patience: Training stops when so many scores in a row fall short of that.
        tolerance: The difference in `score` that is put down to luck.
        seed: Fixes the random numbers.

    Returns:
        The energy, as a running average of the last iterates; the bijection, with its adapted
        scales; and the history, with arrays "step", "loss" and "score".

    Raises:
        TrainingError: If training diverges.
    """
    if steps < 1 or batch_size < 1:
        raise InputError(f"steps is {steps} and batch_size {batch_size}. Give at least 1 of each.")
    table = read_rows(rows)
    rng = np.random.default_rng(seed)
    picks = batches(read_weights(weights, len(table)), batch_size, rng)
    if bijection is not None:
        warn_if_blind(bijection, jax.device_put(table[:8]))
    parameters, fixed = eqx.partition(jax.tree.map(_on_device, energy), trainable)
    if not jax.tree.leaves(parameters):
        raise InputError("The energy has nothing to train. Hold its parameters as float arrays.")
    state = _State(parameters, parameters, _first_memory(optimizer, parameters))

    def advance(rates: np.ndarray, blends: np.ndarray) -> Array:
        nonlocal state, bijection
        rows = table[next(picks)].astype(jax.dtypes.canonicalize_dtype(float))
        inputs = rows, rates, blends, rng.integers(2**31, size=BURST)
        state, bijection, records = _burst(state, fixed, bijection, inputs, objective, optimizer)
        return records

    best, history = supervise(
        advance,
        lambda: eqx.combine(state.average, fixed),
        steps,
        schedule,
        score,
        patience,
        tolerance,
    )
    return Training(best, bijection, history)


def supervise(
    advance: Callable[[np.ndarray, np.ndarray], Any],
    average: Callable[[], Any],
    steps: int,
    schedule: Callable[[np.ndarray], Any] | None = cosine,
    score: Callable[[Any], float] | None = None,
    patience: int = CHECKS,
    tolerance: float = 0.0,
) -> tuple[Any, dict[str, np.ndarray]]:
    """The best of the running averages, as `train` describes, and the history.

    `advance` takes a burst of steps, given the factor on each update and its share in the average.
    It gives each step's loss and the size of its gradient.
    """
    bursts = math.ceil(steps / BURST)
    count = np.arange(bursts * BURST).reshape(bursts, BURST)
    rates = (count < steps) * (1.0 if schedule is None else schedule(count / steps))
    blends = (count < steps) / (1 + np.minimum(count / 10, steps / 50))
    history: list[tuple[int, float, float]] = []
    best, best_score, stale, first = average(), -math.inf, 0, None
    for stretch in np.array_split(np.arange(bursts), min(CHECKS, bursts)):
        records = [advance(rates[i], blends[i]) for i in stretch]
        step, curve = min(steps, BURST * (stretch[-1] + 1)), np.concatenate(records)
        first = curve[0] if first is None else first
        current = average()
        _check_progress(current, curve, first, step)
        value = math.nan if score is None else score(current)
        history.append((step, float(curve[:, 0].mean()), value))
        if score is None or value > best_score - tolerance:
            best, best_score, stale = current, max(value, best_score), 0
        elif (stale := stale + 1) >= patience:
            break
    columns = map(np.array, zip(*history, strict=True))
    return best, dict(zip(("step", "loss", "score"), columns, strict=True))


def _on_device(leaf: Any) -> Any:
    # An explicit type, or a weakly typed parameter would compile the burst twice.
    return jax.device_put(np.asarray(leaf)) if eqx.is_inexact_array(leaf) else leaf


@quick_jit(eqx.filter_jit)
def _first_memory(optimizer: optax.GradientTransformation, parameters: Any) -> optax.OptState:
    """Compiled whole, or each shape of parameter would be compiled alone."""
    return optimizer.init(parameters)


def batches(weights: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The rows of each step of a burst: in proportion to their weights, one from each stratum."""
    shares, count = np.cumsum(weights), BURST * size
    while True:
        points = (np.arange(count) + rng.random(count)) / count * shares[-1]
        picks = np.minimum(np.searchsorted(shares, points, "right"), len(shares) - 1)
        yield rng.permutation(picks).reshape(BURST, size)


@quick_jit(eqx.filter_jit)
def _burst(
    state: _State,
    fixed: Any,
    bijection: Bijection | None,
    inputs: tuple[Array, Array, Array, Array],
    objective: Callable[..., Array],
    optimizer: optax.GradientTransformation,
) -> tuple[_State, Bijection | None, Array]:
    extra = () if bijection is None else (bijection,)

    def step(state: _State, inputs: tuple[Array, Array, Array, Array]) -> tuple[_State, Array]:
        batch, rate, blend, seed = inputs
        key: PRNGKeyArray = jax.random.key(seed, impl="rbg")  # compiles faster than the default

        def loss_of(parameters: Any) -> Array:
            return objective(eqx.combine(parameters, fixed), batch, key, *extra)

        loss, grad = jax.value_and_grad(loss_of)(state.parameters)
        updates, memory = optax.with_extra_args_support(optimizer).update(
            grad, state.optimizer, state.parameters, value=loss, grad=grad, value_fn=loss_of
        )
        parameters = optax.apply_updates(state.parameters, optax.tree.scale(rate, updates))
        towards = jax.tree.map(lambda new, old: blend * (new - old), parameters, state.average)
        record = jnp.stack([loss, optax.tree.norm(grad)])
        return _State(parameters, optax.apply_updates(state.average, towards), memory), record

    state, records = jax.lax.scan(step, state, inputs)
    if bijection is not None:
        key = jax.random.key(inputs[3][0] + 1, impl="rbg")
        bijection = bijection.adapted(inputs[0][0], key, eqx.combine(state.parameters, fixed))
    return state, bijection, records


def _check_progress(energy: Any, records: np.ndarray, first: np.ndarray, step: int) -> None:
    """Each record is the loss of a step and the size of its gradient."""
    (losses, slopes), (first_loss, first_slope) = records.T, first
    leaves = filter(eqx.is_inexact_array, jax.tree.leaves(energy))
    finite = np.isfinite(losses).all() and not any(np.isnan(leaf).any() for leaf in leaves)
    # A wild step can also land where the energy is flat, and stay there with a harmless loss.
    stranded = first_slope > 0 and not slopes.any()
    if not finite or stranded or abs(np.median(losses)) > 1e8 * (1 + abs(first_loss)):
        raise TrainingError(
            f"Training diverged by step {step}: the loss went from {first_loss:.3g} to "
            f"{losses[-1]:.3g}. Lower the learning rate, clip the gradients, or scale the rows."
        )
