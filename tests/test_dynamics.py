"""The integrator is reversible and keeps volume; HMC has the right moments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from leapfit.mcmc.leapfrog import leapfrog, place, trajectory


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def bumpy(x):
    return jnp.sum(x**4) / 4 + jnp.sin(2 * x[0] * x[1]) + x[1] * x[2]


@jax.jit
def flow(state, step_size, steps, root):
    end, momentum = leapfrog(bumpy, place(bumpy, state[:3]), state[3:], step_size, steps, root)
    return jnp.concatenate([end.position, -momentum])


def random_case(seed, with_root):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(3, 3)) / 2 if with_root else None
    return rng.normal(size=6), rng.uniform(0.02, 0.15), rng.integers(3, 20), root


@pytest.mark.parametrize("with_root", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_leapfrog_is_reversible_and_keeps_volume(seed, with_root):
    state, *settings = random_case(seed, with_root)
    there = flow(state, *settings)
    assert np.abs(there[:3] - state[:3]).max() > 0.01
    np.testing.assert_allclose(flow(there, *settings), state, atol=1e-10)
    assert abs(np.linalg.det(jax.jacfwd(flow)(state, *settings))) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("with_root", [False, True])
def test_the_energy_error_is_of_second_order(with_root):
    state, _, _, root = random_case(0, with_root)
    start = place(bumpy, state[:3])
    coarse, fine = (trajectory(bumpy, start, state[3:], 1 / n, n, root)[1] for n in (100, 200))
    assert coarse / fine == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize("accept", [True, False])
@pytest.mark.parametrize("root", [None, np.array([[0.9, 0.0], [0.4, 1.2]])])
def test_hmc_moments(root, accept):
    mean, covariance = np.array([1.0, -2.0]), np.array([[1.0, 0.6], [0.6, 2.0]])
    precision, chains = np.linalg.inv(covariance), 4000

    def energy(x):
        return (x - mean) @ precision @ (x - mean) / 2

    def step(particle, key):
        first, second = jax.random.split(key)
        end, log_ratio = trajectory(energy, particle, jax.random.normal(first, (2,)), 1.1, 2, root)
        is_taken = (jnp.log(jax.random.uniform(second)) < log_ratio) | (not accept)
        return jax.tree.map(lambda new, old: jnp.where(is_taken, new, old), end, particle), None

    def chain(keys):
        return jax.lax.scan(step, place(energy, jnp.zeros(2)), keys)[0].position

    ends = jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), (chains, 200)))
    z = (np.asarray(ends) - mean) @ np.linalg.cholesky(precision)
    errors = np.r_[z.mean(0), (z.var(0) - 1) / np.sqrt(2), z.prod(1).mean()] * np.sqrt(chains)
    assert (np.abs(errors).max() < 4) == accept
