"""A tilt that is fitted to a run's true log-densities, as well as to its draws.

The values give the shape wherever a call was made. BCE against draws of the base keeps mass out of
the places where none was, and takes over as far as the values are noisy.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from ..energies.batched import energies, on_host
from ..energies.coordinates import Coordinates
from ..energies.correction import Network, Whitened, new_network, unrolled
from ..energies.fitted import FAR
from ..energies.mixture import Tractable
from .base import Base
from .frames import whitener
from .loop import Training, train
from .polish import Watch, gently, polishing_steps
from .pooling import Candidate, Judge
from .sample import Sample
from .tilt import Tilting

_DRAW, _RIVAL, _CALL = range(3)  # the roles of the rows in a batch
_ROLE_SHARES = np.array([1, 1, 2])
_OPTIMIZER = optax.flatten(optax.chain(optax.clip_by_global_norm(1.0), optax.adam(1e-2, b2=0.99)))
_STEPS, _WIDTH, _RIVALS = 6000, 32, 50_000
_DEPTH = 3.0  # nats below the lowest held-out draw, where values cease to matter
_SLIGHT = 1e-3  # nats: a deviance that is not worth lowering


class _Design(NamedTuple):
    kept: float  # the share of the base's energy that the network is added to
    precision: float  # of a Gaussian prior on each weight


# A true log-density is smoother than the base's errors are, so a network alone does best if it can
# find the shape. Under a tight prior it stays a Gaussian.
_DESIGNS = {"smooth network": _Design(0.0, 3.0), "correcting network": _Design(1.0, 32.0)}


class Values(NamedTuple):
    points: np.ndarray
    log_densities: np.ndarray  # up to a constant; -inf beyond a wall
    is_held: np.ndarray  # the point is a held-out draw

    def mapped(self, coordinates: Coordinates) -> Values:
        """In the working coordinates, and with zero where values cease to matter."""
        z, log_slope = coordinates.forward(self.points)
        logs = self.log_densities - log_slope
        return Values(z, logs - logs[self.is_held].min() + _DEPTH, self.is_held)


class _Trainee(eqx.Module):
    network: Whitened
    level: Array | np.ndarray  # puts its log-density on the scale of the values
    kept: Array | np.ndarray  # of the base's energy
    decay: Array | np.ndarray  # the prior on the weights, shared among the calls

    def candidate(self) -> Candidate:
        return Candidate(on_host(self.network), stands_alone=not self.kept)


def fit_to_values(
    sample: Sample,
    values: Values,
    turn: np.ndarray,
    base: Base,
    effort: float,
    watch: Watch,
    rng: np.random.Generator,
) -> Tilting:
    training, judge = sample.training(), Judge(base.trial, sample.held_out(), rng)
    table = _table(training, values, ~values.is_held, base.trial, rng)
    runs = {
        name: _train(
            _new(design, training, values, turn, base.trial, rng), table, seed=rng,
            steps=int(effort * _STEPS) + 1, tolerance=judge.tolerance, patience=8,
            score=lambda trainee: watch(judge.score(trainee.candidate())),
        )
        for name, design in _DESIGNS.items()
    }  # fmt: skip
    found = list(runs.values())
    gain, trial, used = judge.pool([run.energy.candidate() for run in found])
    # The values say more than the held-out draws do, so these overrule them only past their luck.
    if (alone := judge.whole(found[0].energy.candidate()))[0] > gain - judge.tolerance:
        (gain, trial), used = alone, [0]
    if trial is None:
        return Tilting(None, None, 0.0, runs)
    table = _table(sample, values, np.ones_like(values.is_held), base.final, rng)
    polished = (
        _train(found[i].energy, table, steps=polishing_steps(found[i]), schedule=gently, seed=rng)
        for i in used
    )
    trained = tuple(run.energy.candidate().energy for run in polished)
    return Tilting(trial, judge.centred(replace(trial, trained=trained)), gain, runs)


def _new(
    design: _Design,
    training: Sample,
    values: Values,
    turn: np.ndarray,
    base: Tractable,
    rng: np.random.Generator,
) -> _Trainee:
    """About a Gaussian if it stands alone, and about zero if not."""
    kept, white = design.kept, whitener(unrolled(training.rows, turn, np), training.weights)
    inner = new_network(len(white), _WIDTH, 2, 0, len(white) + 2, rng)
    inner = eqx.tree_at(lambda one: one.layers.direct, inner, (1 - kept) * inner.layers.direct)
    network, held = Whitened(turn, white, inner), values.points[values.is_held]
    logs = kept * base.log_pdf(held) - energies(network, held)
    level = np.median(values.log_densities[values.is_held] - logs)
    decay = design.precision / 2 / len(values.points)
    return _Trainee(network, np.asarray(level), np.asarray(kept), np.asarray(decay))


def _table(
    draws: Sample, values: Values, is_used: np.ndarray, base: Tractable, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of a point, the base's energy there, its height and its role; and their weights."""
    heights, rivals = np.logaddexp(values.log_densities[is_used], 0), base.draw(rng, _RIVALS)
    points = np.vstack([draws.rows, rivals, values.points[is_used]]).clip(-FAR, FAR)
    roles = np.repeat([_DRAW, _RIVAL, _CALL], [len(draws.rows), len(rivals), len(heights)])
    heights = np.r_[np.zeros(len(points) - len(heights)), heights]
    weights = np.r_[draws.weights, np.ones(len(points) - len(draws.rows))]
    weights *= (_ROLE_SHARES / np.bincount(roles, weights))[roles]
    return np.column_stack([points, -base.log_pdf(points), heights, roles]), weights


def _train(trainee: _Trainee, table: tuple[np.ndarray, np.ndarray], **settings: Any) -> Training:
    fixed = jax.tree.map(lambda _: False, trainee)
    free = eqx.tree_at(lambda one: (one.network.inner, one.level), fixed, (True, True))
    rows, weights = table
    return train(
        trainee, rows, _loss, optimizer=_OPTIMIZER, weights=weights, trainable=free, **settings
    )


def _loss(trainee: _Trainee, rows: Array, key: PRNGKeyArray) -> Array:
    """BCE on the draws, less the log-likelihood of the values, whose scatter is unknown."""
    of_base, heights, roles = rows[:, -3:].T
    logs = -jax.vmap(trainee.network)(rows[:, :-3]) - trainee.kept * of_base
    odds = logs + of_base
    rivals = jax.nn.logsumexp(odds, where=roles == _RIVAL)
    contrast = jax.nn.softplus(rivals - odds).mean(where=roles == _DRAW)
    # The gamma deviance fits the mean of a noisy density, and not that of its logarithm.
    errors = heights - jax.nn.softplus(logs + trainee.level)
    near = jnp.minimum(errors, _DEPTH)  # past this it goes on straight
    deviance = (jnp.exp(near) * (1 + errors - near) - errors - 1).mean(where=roles == _CALL)
    layers = cast(Network, trainee.network.inner).layers
    sizes = sum((matrix**2).sum() for matrix in (layers.entry, *layers.hidden, layers.head))
    return contrast + 0.5 * jnp.log(deviance + _SLIGHT) + trainee.decay * sizes
