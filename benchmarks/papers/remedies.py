"""Ways to train one network in many dimensions, among them the two that the BCE paper suggests."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

import leapfit
from leapfit import objectives
from leapfit.bijections import Hamiltonian, Mixture, Shift

RUNGS = 12


class Network(eqx.Module):
    """A scalar plus a sum of squares, for rows of about unit spread. `rung` is for telescoping."""

    body: eqx.nn.MLP
    direct: jax.Array
    constants: jax.Array

    def __init__(self, dim, width):
        self.body = eqx.nn.MLP(dim + 1, dim + 1, width, 2, jax.nn.silu, key=jax.random.key(0))
        self.direct, self.constants = jnp.eye(dim), jnp.zeros(RUNGS + 1)

    def __call__(self, x, rung=0):
        out = self.body(jnp.append(x, 3 * rung / RUNGS))
        misfit = (self.direct @ x + out[1:]) / (1 + 2 * rung / RUNGS)
        return out[0] + (misfit @ misfit + 0.05 * x @ x) / 2 + len(x) * self.constants[rung]


def telescoped(energy, rows, key, bijection):
    """BCE, with a ladder of blurred rows up to pure noise, after Rhodes, Xu and Gutmann (2020).

    Each rung is told from the next by the difference of their energies. Neighbours overlap, so no
    classifier is perfect; and the last rung is a known Gaussian, which anchors the rest.
    """
    own_key, rung_key, noise_key = jax.random.split(key, 3)
    angles = jnp.pi / 2 * (jnp.arange(RUNGS + 1) / RUNGS) ** 1.5

    def on_rung(x, rung):
        return jnp.where(rung == RUNGS, x @ x / 2, energy(x, rung))

    def loss(x, noise, rung):
        def log_odds(source):
            y = jnp.cos(angles[source]) * x + jnp.sin(angles[source]) * noise
            return on_rung(y, rung) - on_rung(y, rung + 1)

        return jax.nn.softplus(log_odds(rung)) + jax.nn.softplus(-log_odds(rung + 1))

    rungs = jax.random.randint(rung_key, len(rows), 0, RUNGS)
    ladder = jax.vmap(loss)(rows, jax.random.normal(noise_key, rows.shape), rungs).mean()
    return objectives.bce_symmetric(energy, rows, own_key, bijection) + ladder


def regularised(energy, rows, key, bijection, strength=0.01):
    """BCE, with the penalty of Roth and others (2017) on the slope of the classifier's log-odds."""
    moved, _ = bijection.forward(rows, key, energy)
    (near, slopes), (far, far_slopes) = map(jax.vmap(jax.value_and_grad(energy)), (rows, moved))
    penalty = jax.nn.sigmoid(near - far) ** 2 * ((slopes - far_slopes) ** 2).sum(1)
    return jnp.mean(jax.nn.softplus(near - far) + strength * penalty)


def _nce(energy, rows, key):
    dim = rows.shape[1]
    draw = lambda key, n: jax.random.normal(key, (n, dim))  # noqa: E731
    return objectives.nce(energy, rows, key, draw, lambda x: -x @ x / 2)


_UNIT = Shift(1.0, accuracy=None)
METHODS = {
    "Unit shifts": (objectives.bce_symmetric, _UNIT),
    "Regularised": (regularised, _UNIT),
    "Telescoped": (telescoped, _UNIT),
    "Adapted shifts": (objectives.bce_symmetric, Shift(0.3)),
    "Hamiltonian": (objectives.bce_symmetric, Mixture(Hamiltonian(), Shift(0.3), weights=(3, 1))),
    "NCE": (_nce, None),
    "Denoising": (partial(objectives.denoising_score_matching, noise=0.1), None),
}


def trained(method, rows, width=128, steps=3000):
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(5e-3))
    network = Network(rows.shape[1], width)
    return leapfit.train(
        network, rows, *METHODS[method], optimizer=optimizer, steps=steps, seed=0
    ).energy


@eqx.filter_jit
def langevin(energy, count, heat=1.0, steps=1500):
    """Chains from Gaussian noise. Metropolis corrects each step, and its size adapts.

    The temperature falls from `heat` to 1, where it stays for the last quarter of the steps.
    """
    potential = jax.vmap(jax.value_and_grad(energy))

    def step(state, inputs):
        ((x, value, slope), size), (key, chill) = state, inputs
        noise_key, accept_key = jax.random.split(key)
        momentum = jax.random.normal(noise_key, x.shape)
        halfway = momentum - size / 2 * chill * slope
        new = (y := x + size * halfway, *potential(y))
        last = halfway - size / 2 * chill * new[2]
        fall = chill * (value - new[1]) + (momentum**2 - last**2).sum(1) / 2
        accept = jnp.log(jax.random.uniform(accept_key, count)) < fall
        kept = tuple(jnp.where(accept, a.T, b.T).T for a, b in zip(new, state[0], strict=True))
        return (kept, size * jnp.exp(0.2 * (accept.mean() - 0.57))), None

    x = jax.random.normal(jax.random.key(1), (count, len(energy.direct)))
    keys = jax.random.split(jax.random.key(2), steps)
    chills = heat ** jnp.minimum(jnp.linspace(-1, 1 / 3, steps), 0)
    return jax.lax.scan(step, ((x, *potential(x)), jnp.array(0.1)), (keys, chills))[0][0][0]
