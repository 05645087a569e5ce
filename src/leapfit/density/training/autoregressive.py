"""Fitting the autoregressive part of the base, by maximum likelihood."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.energy import Energy
from ..energies.autoregressive import Autoregressive, Conditionals
from ..energies.batched import energies, on_host
from ..energies.fitted import Floor
from .frames import frames
from .loop import Training, train
from .polish import Watch, gently, polishing_steps
from .sample import Sample

COMPONENTS = 5
WIDTH = 16
MOST_STEPS = 4000
_OPTIMIZER = optax.chain(optax.clip_by_global_norm(3.0), optax.adam(1e-2, b2=0.99))


class _Turning(Energy):
    """The model, with a frame that training can turn."""

    model: Autoregressive
    turning: Float[Array | np.ndarray, "l l"]
    sparsity: Float[Array | np.ndarray, ""]

    def settled(self, xp: Any = jnp) -> Autoregressive:
        frame = self.model.frame + 0.1 * self.turning @ self.model.frame
        return replace(self.model, frame=frame, log_det=xp.linalg.slogdet(frame)[1])

    def __call__(self, z: Float[Array, " d"]) -> Float[Array, ""]:
        return self.settled()(z)


def _loss(energy: _Turning, rows: Array, key: PRNGKeyArray) -> Array:
    """With a group lasso on the inputs, since most columns depend on few others."""
    net = energy.model.conditionals
    inputs = jnp.sqrt((net.entry**2).sum(2) + 1e-6).sum() + jnp.abs(net.trend).sum()
    rest = (net.hidden**2).sum() + (net.head**2).sum()
    penalty = inputs + 0.1 * rest + 0.3 * jnp.abs(energy.turning).sum()
    return jax.vmap(energy.settled())(rows).mean() + energy.sparsity * penalty


def _new(turn: np.ndarray, frame: np.ndarray, size: float, rng: np.random.Generator) -> _Turning:
    angles, dim = len(turn), len(turn) + len(frame)
    spread = np.linspace(-1, 1, COMPONENTS)
    outputs = [0 * spread, spread, 0 * spread - 0.4, *([spread**2 - 0.5] if angles else [])]
    conditionals = Conditionals(
        entry=rng.normal(0, 0.5 / (dim + angles) ** 0.5, (dim, dim + angles, WIDTH)),
        entry_bias=rng.normal(0, 0.5, (dim, WIDTH)),
        hidden=rng.normal(0, WIDTH**-0.5, (dim, WIDTH, WIDTH)),
        hidden_bias=np.zeros((dim, WIDTH)),
        head=np.zeros((dim, WIDTH, len(outputs) * COMPONENTS)),
        head_bias=np.tile(np.concatenate(outputs), (dim, 1)),
        trend=np.zeros((dim, dim + angles)),
    )
    model = Autoregressive(turn, frame, np.zeros(()), conditionals)
    return _Turning(model, np.zeros_like(frame), np.asarray(size**-0.5))


def finished(energy: _Turning) -> Autoregressive:
    return jax.tree.map(lambda leaf: leaf.astype(float), on_host(energy)).settled(np)


def _train(energy: _Turning, sample: Sample, steps: int, **settings: Any) -> Training:
    free = jax.tree.map(lambda _: False, energy)
    free = eqx.tree_at(lambda one: (one.model.conditionals, one.turning), free, (True, True))
    return train(
        energy, sample.rows, _loss, optimizer=_OPTIMIZER, steps=steps, batch_size=128,
        weights=sample.weights, trainable=free, **settings,
    )  # fmt: skip


def fit_autoregressive(
    training: Sample, held: Sample, turn: np.ndarray, watch: Watch, rng: np.random.Generator
) -> Training:
    """A short trial in each frame, then a long run in the best."""
    floor = Floor(turn, np.asarray(held.rows.shape[1])).energy_of(held.rows) + np.log(held.size)

    def score(energy: _Turning) -> float:
        return watch(held.mean(np.logaddexp(-energies(finished(energy), held.rows), -floor)))

    def run(energy: _Turning, steps: int) -> Training:
        tolerance = 1 / held.size
        return _train(
            energy, training, steps, score=score, patience=8, tolerance=tolerance, seed=rng
        )

    steps = int(np.clip(training.size / 3, 600, MOST_STEPS))
    part = training.at_most(30_000, rng)
    starts = frames(part.rows[:, len(turn) :].astype(float), part.weights, rng)
    trials = [run(_new(turn, frame, training.size, rng), max(200, steps // 8)) for frame in starts]
    best = max(trials, key=lambda trial: trial.history["score"].max())
    return max(best, run(best.energy, steps), key=lambda one: one.history["score"].max())


def polish_autoregressive(
    run: Training, everything: Sample, rng: np.random.Generator
) -> Autoregressive:
    steps = polishing_steps(run)
    return finished(_train(run.energy, everything, steps, schedule=gently, seed=rng).energy)
