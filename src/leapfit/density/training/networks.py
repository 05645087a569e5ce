"""Training the networks of a fit, by the objective that the user chose."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from ... import objectives
from ...bijections import Bijection, Mixture, Shift
from ...core.energy import Energy
from ..energies.batched import on_host
from ..energies.correction import Ramped, Whitened, new_network, unrolled
from ..energies.mixture import Tractable
from .frames import whitener
from .loop import Training, train
from .polish import Watch, gently, polishing_steps
from .pooling import Candidate, Judge
from .sample import Sample

_CLIPPED = optax.clip_by_global_norm(1.0)
# Flattened, or each array of parameters would have its own update to compile.
_ALONE = optax.flatten(optax.chain(_CLIPPED, optax.adam(1e-2, b2=0.99)))
_CORRECTING = optax.flatten(optax.chain(_CLIPPED, optax.adamw(6e-3, b2=0.99, weight_decay=0.15)))
_WIDTH, _KNOTS, _MOST_INPUTS = 64, 16, 1200


class Design(NamedTuple):
    name: str
    stands_alone: bool  # a whole energy, or else a term to add to the base's
    waves: int = 0


SMOOTH, FOURIER = Design("smooth network", True), Design("Fourier network", True, waves=16)
CORRECTING = Design("correcting network", False)


class Task(NamedTuple):
    """What every network of a fit is trained on, and by."""

    training: Sample
    turn: np.ndarray
    base: Tractable
    objective: str
    bijection: Bijection | None
    effort: float


class _Trainee(Energy):
    network: Whitened | Ramped
    base: Tractable | None  # added to the network
    noise: tuple[Tractable, Array | np.ndarray] | None  # a density, and draws from it

    def __call__(self, z: Array) -> Array:
        return self.network(z) if self.base is None else self.network(z) + self.base(z)

    def draw_noise(self, key: PRNGKeyArray, count: int) -> Array:
        assert self.noise is not None
        draws = self.noise[1]  # in random order already, so any stretch will do
        start = (jax.random.uniform(key) * (len(draws) - count)).astype(int)
        return jax.lax.dynamic_slice_in_dim(draws, start, count)

    def candidate(self) -> Candidate:
        return Candidate(on_host(self.network), self.base is None)


def _bce(energy: _Trainee, rows: Array, key: PRNGKeyArray, bijection: Bijection) -> Array:
    form = objectives.bce_symmetric if bijection.symmetric else objectives.bce
    return form(energy, rows, key, bijection)


def _bce_by_exchange(energy: _Trainee, rows: Array, key: PRNGKeyArray) -> Array:
    """Multiclass BCE whose bijections exchange a row with one of a set of draws from the base.

    The candidates are exchangeable under the base, so its energy cancels, and the network has only
    to learn what the base misses. The rows of a batch share the draws.
    """
    points = jnp.concatenate([rows, energy.draw_noise(key, len(rows))])
    real, rivals = jnp.split(-jax.vmap(energy.network)(points), 2)
    return jax.nn.softplus(jax.nn.logsumexp(rivals) - real).mean()


def _nce(energy: Any, rows: Array, key: PRNGKeyArray) -> Array:
    return objectives.nce(energy, rows, key, energy.draw_noise, lambda z: -energy.noise[0](z))


LOSSES: dict[str, Callable[..., Array]] = {
    "bce": _bce,
    "bce-multiclass": objectives.bce_multiclass,
    "nce": _nce,
    "score-matching": objectives.score_matching,
    "sliced-score-matching": objectives.sliced_score_matching,
    "denoising-score-matching": partial(objectives.denoising_score_matching, noise=0.05),
}


def fit_networks(
    design: Design, task: Task, judge: Judge, watch: Watch, rng: np.random.Generator
) -> Iterator[Training]:
    """Networks of one design, each from a fresh start, for as long as they are asked for."""
    training, dim = task.training, task.training.rows.shape[1]
    part = training.at_most(20_000, rng)
    loss, bijection = _loss(design, task), task.bijection
    steps = np.clip(training.size / 3, 400, 8000) * (1 if design.stands_alone else 0.5)
    if loss is _bce_by_exchange:  # these steps cost far less, since the base is never evaluated
        steps *= 3
    elif "bce" in task.objective and bijection is None:
        bijection = _shifts(part)
    steps = 1 + int(task.effort**0.5 * min(steps, max(200, 2e5 / dim)))
    noise = None
    if loss in (_nce, _bce_by_exchange):
        count = int(np.clip(50 * training.size, 20_000, 10**7 // dim + 20_000))
        noise = task.base, jax.device_put(task.base.draw(rng, count).astype(np.float32))
    while True:
        network = _new(design, part, task.turn, rng)
        yield _train(
            _Trainee(network, None if design.stands_alone else task.base, noise),
            training, loss, bijection, steps=steps, seed=rng,
            score=lambda trainee: watch(judge.score(trainee.candidate())),
            patience=8 if design.stands_alone else 5,
            tolerance=judge.tolerance,
        )  # fmt: skip


def polish_network(
    design: Design, run: Training, everything: Sample, task: Task, rng: np.random.Generator
) -> Energy:
    """For a network that stands alone: a correction would learn again what the final base has."""
    settings = {"steps": polishing_steps(run), "schedule": gently, "seed": rng}
    run = _train(run.energy, everything, _loss(design, task), run.bijection, **settings)
    return run.energy.candidate().energy


def _loss(design: Design, task: Task) -> Callable[..., Array]:
    if "bce" in task.objective and task.bijection is None:
        # Several contrasts for each row teach more than as many pairs do.
        return objectives.bce_multiclass if design.stands_alone else _bce_by_exchange
    return LOSSES[task.objective]


def _new(
    design: Design, part: Sample, turn: np.ndarray, rng: np.random.Generator
) -> Whitened | Ramped:
    turn = turn[len(part.levels) :]
    features = unrolled(part.rows[:, len(part.levels) :], turn, np)
    white = whitener(features, part.weights)
    if design.stands_alone:
        network = new_network(len(white), _WIDTH, 2, design.waves, len(white) + 2, rng)
        return Whitened(turn, white, network)
    axes = np.vstack([np.eye(len(white)), white])
    count = min(_KNOTS, _MOST_INPUTS // max(len(axes), 1))
    levels = (np.arange(count + 2) + 0.5) / (count + 2)
    places = np.quantile(features @ axes.T, levels, 0, weights=part.weights, method="inverted_cdf")
    slopes = 2 / (places[2:] - places[:-2] + 1e-4)
    inputs = (count + 1) * len(axes) + sum(part.levels) + len(part.levels)
    network = new_network(inputs, _WIDTH, 3, 0, 0, rng)
    return Ramped(turn, axes, places[1:-1], slopes, network, part.levels)


def _shifts(part: Sample) -> Bijection:
    """Narrow ones find the shape of each mode, and wide ones weigh the modes."""
    root = np.linalg.inv(whitener(part.rows, part.weights))
    return Mixture(Shift(0.3 / len(root) ** 0.5, root=root), Shift(1.0, accuracy=None, root=root))


def _train(
    energy: _Trainee,
    sample: Sample,
    loss: Callable[..., Array],
    bijection: Bijection | None,
    **settings: Any,
) -> Training:
    free = eqx.tree_at(lambda one: one.network.inner, jax.tree.map(lambda _: False, energy), True)
    return train(
        energy, sample.rows, loss, bijection, weights=sample.weights, trainable=free,
        optimizer=_ALONE if energy.base is None else _CORRECTING,
        batch_size=160 if loss is objectives.bce_multiclass else 256, **settings,
    )  # fmt: skip
