"""The posterior under a learned likelihood: finding it, simulating around it, drawing from it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from ...core.errors import InputError
from ...geometry.mixture import Mixture
from ...geometry.modes import Geometry, Whitening
from ...geometry.transform import Transform
from ...mcmc.tempering import Tempering
from ...mcmc.walk import Walk
from ..context import Context

PARTICLES = 1_000
_BATCH, _MOST_BATCHES, _ENOUGH = 1_500, 12, 300  # the last is an effective sample size
_WIDENING = 1.7  # of the proposals over the posterior: slopes are learned best from further out
_COMPONENTS = 8
_LANES, _BURN_IN = 512, 3

LogDensity = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Proposal:
    """Where to simulate: a mixture, cut off where the prior is lower than at any particle."""

    transform: Transform
    mixture: Mixture
    floor: float

    @classmethod
    def of_prior(cls, context: Context) -> Proposal:
        """The context draws from the marginals alone, so its draws are only where to begin."""
        x = context.draw_prior(PARTICLES, context.rng)
        transform = replace(Transform.around(context.problem.space, x), bend=x.std(0) / 2)
        rough = cls(transform, _mixture(transform, transform.unconstrain(x), context), -math.inf)
        return rough.moved(find_particles(lambda x: 0 * x[:, 0], [rough], context), context, 1.0)

    def moved(self, x: np.ndarray, context: Context, widening: float = _WIDENING) -> Proposal:
        """To surround the particles `x`."""
        mixture = _mixture(self.transform, self.transform.unconstrain(x), context)
        mixture = replace(
            mixture, roots=mixture.roots * widening, inverses=mixture.inverses / widening,
            log_volumes=mixture.log_volumes + x.shape[1] * math.log(widening),
        )  # fmt: skip
        return Proposal(self.transform, mixture, float(context.log_prior(x).min()) - 1)

    def draw(self, count: int, context: Context) -> np.ndarray:
        x = np.empty((0, self.mixture.space.dim))
        while len(x) < count:
            more = context.problem.space.wrap(
                self.transform.constrain(_draw(self.mixture, count + 64, context.rng))
            )
            x = np.vstack([x, more[context.log_prior(more) > self.floor]])
        return x[:count]

    def remoteness(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """0 among its draws. Beyond them it grows as an emulator's squared error would."""
        mixture = self.mixture
        edge = np.quantile(mixture.log_density(_draw(mixture, PARTICLES, rng)), 0.1)
        deficit = np.maximum(edge - mixture.log_density(self.transform.unconstrain(x)), 0)
        return np.expm1(np.fmin(6 * deficit / (mixture.freedom + mixture.space.dim), 20))


def find_particles(
    log_likelihood: LogDensity, starts: list[Proposal], context: Context
) -> np.ndarray:
    """Rough draws of the posterior, by adaptive multiple importance sampling.

    With the prior among the `starts`, a mode that was dropped can come back. Each
    new mixture is fitted to the weights so far, flattened until enough points share them.
    """
    transform, rng = starts[0].transform, context.rng
    mixtures = [each.mixture for each in starts]
    u, values, densities = np.empty((0, context.problem.space.dim)), np.empty(0), np.empty((0, 0))
    for i in range(_MOST_BATCHES):
        new = _draw(mixtures[i], _BATCH, rng)
        u = np.vstack([u, new])
        values = np.r_[values, _log_density(new, transform, log_likelihood, context)]
        before = np.array([each.log_density(new) for each in mixtures[:i]]).reshape(i, len(new))
        densities = np.vstack([np.hstack([densities, before]), mixtures[i].log_density(u)])
        if i + 1 < len(mixtures):
            continue
        if not np.isfinite(values).any():
            raise InputError(
                f"The prior rules out all of {len(u):,} points that were drawn within its bounds. "
                "Narrow the bounds or the priors to where log_prior is finite."
            )
        log_weights, power = values - logsumexp(densities, axis=0), 1.0
        while 1 / np.sum((weights := softmax(power * log_weights)) ** 2) < _ENOUGH and power > 1e-6:
            power *= 0.8
        particles = u[rng.choice(len(u), PARTICLES, p=weights)]
        if power == 1 and i > 1:
            break
        mixtures.append(_mixture(transform, particles, context))
    return context.problem.space.wrap(transform.constrain(particles))


def walk(
    log_likelihood: LogDensity, transform: Transform, x: np.ndarray, length: int, context: Context
) -> np.ndarray:
    """From the particles `x`: at least `length` draws for each chain, one chain after another."""
    chains, rng = context.problem.chains, context.rng
    u, pieces = transform.unconstrain(x), max(_LANES // chains, 1)
    target = _Target(_geometry(transform, u, context), log_likelihood, context)
    settings, plain = replace(context.settings, hamiltonian_share=0.0), Tempering(-1e6)
    walkers = u[rng.integers(len(u), size=chains * pieces)]
    tuned, trail = Walk.tuned(target, plain, walkers, u, None, settings, rng, passes=4)
    places = [trail[-1]]
    for _ in range(_BURN_IN + math.ceil(length / pieces)):
        places.append(tuned.transition(target, plain, places[-1], rng))
    kept = np.stack(places[_BURN_IN + 1 :], axis=1).reshape(-1, x.shape[1])
    return target.geometry.constrain(kept)


@dataclass(frozen=True, eq=False)
class _Target:
    """For a walk that makes no Hamiltonian move, and so needs no gradient."""

    geometry: Geometry
    log_likelihood: LogDensity
    context: Context
    microseconds: float = 50.0

    def energy(self, u: np.ndarray) -> np.ndarray:
        return -_log_density(u, self.geometry.transform, self.log_likelihood, self.context)

    def gradient(self, u: np.ndarray) -> np.ndarray:
        return np.zeros_like(u)


def _log_density(
    u: np.ndarray, transform: Transform, log_likelihood: LogDensity, context: Context
) -> np.ndarray:
    x = context.problem.space.wrap(transform.constrain(u))
    values = np.where(transform.interior(x), context.log_prior(x), -np.inf)
    if (allowed := np.isfinite(values)).any():
        values[allowed] += log_likelihood(x[allowed]) + transform.log_jacobian(x[allowed])
    return np.where(np.isfinite(values), values, -np.inf)


def _geometry(transform: Transform, u: np.ndarray, context: Context) -> Geometry:
    space = context.problem.space
    return Geometry(space, transform, (Whitening.fit(space, u),), 0.0)


def _mixture(transform: Transform, u: np.ndarray, context: Context) -> Mixture:
    return Mixture.fit(_geometry(transform, u, context), u, _COMPONENTS, False, None, context.rng)


def _draw(mixture: Mixture, count: int, rng: np.random.Generator) -> np.ndarray:
    u, uncut = mixture.place(*mixture.draw_standard(count, rng))
    return u[uncut]
