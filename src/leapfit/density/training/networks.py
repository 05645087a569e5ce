"""Training the networks of a fit, by the objective that the user chose."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from ... import objectives
from ...bijections import Bijection, Hamiltonian, Mixture, Shift
from ...core.energy import Energy
from ..energies.batched import on_host
from ..energies.correction import Whitened, new_network, unrolled
from ..energies.mixture import Tractable
from .frames import whitener
from .loop import Training, cosine, train
from .polish import Watch, gently, polishing_steps
from .pooling import Candidate, Judge
from .sample import Sample

_OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(1e-2, b2=0.99))


class Design(NamedTuple):
    name: str
    stands_alone: bool
    waves: int
    rate: float


def designs(dim: int) -> list[Design]:
    """The networks to try. Held-out rows then give each its share, perhaps none."""
    if dim <= 4:  # a shift lands near other rows, and a network alone can rival the base
        return [
            Design("smooth network", True, 0, 1.0),
            Design("Fourier network", True, 16, 1.0),
        ]
    return [Design("correcting network", False, 0, 0.2)]


class _Trainee(Energy):
    network: Whitened
    base: Tractable | None  # added to the network
    noise: tuple[Tractable, Array | np.ndarray] | None  # for NCE: a density, and draws from it

    def __call__(self, z: Array) -> Array:
        return self.network(z) if self.base is None else self.network(z) + self.base(z)

    def candidate(self) -> Candidate:
        return Candidate(on_host(self.network), self.base is None)


def _bce(energy: _Trainee, rows: Array, key: PRNGKeyArray, bijection: Bijection) -> Array:
    form = objectives.bce_symmetric if bijection.symmetric else objectives.bce
    return form(energy, rows, key, bijection)


def _nce(energy: Any, rows: Array, key: PRNGKeyArray) -> Array:
    density, draws = energy.noise

    def draw(key: PRNGKeyArray, count: int) -> Array:
        return draws[jax.random.randint(key, (count,), 0, len(draws))]

    return objectives.nce(energy, rows, key, draw, lambda z: -density(z))


LOSSES: dict[str, Callable[..., Array]] = {
    "bce": _bce,
    "bce-multiclass": objectives.bce_multiclass,
    "nce": _nce,
    "score-matching": objectives.score_matching,
    "sliced-score-matching": objectives.sliced_score_matching,
    "denoising-score-matching": partial(objectives.denoising_score_matching, noise=0.05),
}


def _contrasts(design: Design, part: Sample) -> Bijection:
    root = np.linalg.inv(whitener(part.rows, part.weights))
    near = Shift(0.3 / len(root) ** 0.5, root=root)
    if not design.stands_alone:  # in many dimensions a shift leaves the rows behind
        return Mixture(Hamiltonian(root=root), near, weights=(3, 1))
    return Mixture(near, Shift(1.0, accuracy=None, root=root))  # wide shifts weigh the modes


def _train(
    energy: _Trainee, sample: Sample, objective: str, bijection: Bijection | None, **settings: Any
) -> Training:
    free = eqx.tree_at(lambda one: one.network.inner, jax.tree.map(lambda _: False, energy), True)
    return train(
        energy, sample.rows, LOSSES[objective], bijection, optimizer=_OPTIMIZER,
        weights=sample.weights, trainable=free, **settings,
    )  # fmt: skip


def fit_network(
    design: Design,
    training: Sample,
    turn: np.ndarray,
    base: Tractable,
    objective: str,
    bijection: Bijection | None,
    judge: Judge,
    watch: Watch,
    rng: np.random.Generator,
) -> Training:
    part, dim = training.at_most(20_000, rng), training.rows.shape[1]
    white = whitener(unrolled(part.rows, turn, np), part.weights)
    squares = len(white) + 2 if design.stands_alone else 0
    network = new_network(len(white), 64, design.waves, squares, rng)
    noise = (base, base.draw(rng, min(200_000, 10**7 // dim))) if objective == "nce" else None
    energy = _Trainee(Whitened(turn, white, network), None if design.stands_alone else base, noise)
    if objective.startswith("bce") and bijection is None:
        bijection = _contrasts(design, part)
    steps = np.clip(training.size / 3, 400, 8000) * (1 if design.stands_alone else 0.5)
    return _train(
        energy, training, objective, bijection,
        steps=int(min(steps, max(200, 2e5 / dim))),
        schedule=lambda done: design.rate * cosine(done),
        score=lambda trainee: watch(judge.score(trainee.candidate())),
        patience=8 if design.stands_alone else 3,
        tolerance=judge.tolerance if design.stands_alone else 0,
        seed=rng,
    )  # fmt: skip


def polish_network(
    design: Design, run: Training, everything: Sample, objective: str, rng: np.random.Generator
) -> Energy:
    if design.stands_alone:  # a correction would learn again what the final base has learned
        run = _train(
            run.energy, everything, objective, run.bijection, steps=polishing_steps(run),
            schedule=lambda done: design.rate * gently(done), seed=rng,
        )  # fmt: skip
    return run.energy.candidate().energy
