"""The closed forms, against the score-matching objective as automatic differentiation sees it."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from leapfit import TrainingError
from leapfit.surrogates.kernel.finite import RunningFit, fit_finite
from leapfit.surrogates.kernel.lite import fit_lite


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@eqx.filter_jit
def minimiser(energy, rows, weights, penalty):
    """The objective is a quadratic in the coefficients, so one Newton step is exact."""

    def objective(coefficients):
        trial = eqx.tree_at(lambda e: e.coefficients, energy, coefficients)

        def at(x):
            return jnp.sum(jax.grad(trial)(x) ** 2) / 2 - jnp.trace(jax.hessian(trial)(x))

        return weights @ jax.vmap(at)(rows) + coefficients @ penalty @ coefficients / 2

    zero = jnp.zeros(len(penalty))
    return -jnp.linalg.solve(jax.hessian(objective)(zero), jax.grad(objective)(zero))


def random_case(seed):
    """Even seeds have the published form. Odd ones add weights and a confining term."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(30, 3)) * rng.uniform(0.5, 2, 3) + rng.normal(size=3)
    settings = {"bandwidth": rng.uniform(1, 8), "regulariser": rng.uniform(0.05, 2)}
    settings["weights"] = rng.exponential(size=30) if seed % 2 else np.ones(30)
    return rng, rows, settings | {"confinement": 0.3 * (seed % 2)}


@pytest.mark.parametrize("size", [30, 12])
@pytest.mark.parametrize("seed", range(4))
def test_lite_minimises_the_objective(seed, size):
    rng, rows, settings = random_case(seed)
    energy, (sigma, strength) = fit_lite(rows, rng, size=size, **settings)
    gram = np.exp(-np.sum((energy.centres[:, None] - energy.centres) ** 2, axis=-1) / sigma)
    penalty = strength * 4 / sigma**2 * (gram + np.eye(size))
    expected = minimiser(energy, rows, settings["weights"], penalty)
    np.testing.assert_allclose(energy.coefficients, expected, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_finite_minimises_the_objective(seed):
    rng, rows, settings = random_case(seed)
    energy, (_, strength) = fit_finite(rows, rng, size=20, **settings)
    expected = minimiser(energy, rows, settings["weights"], strength * np.eye(20))
    np.testing.assert_allclose(energy.coefficients, expected, rtol=1e-7, atol=1e-10)


def test_the_features_stand_for_the_same_kernel():
    rng = np.random.default_rng(0)
    rows, size = rng.normal(size=(6, 2)), 1500
    energy, _ = fit_finite(rows, rng, size=size, bandwidth=3.0, regulariser=1.0)
    features = np.sqrt(2 / size) * np.cos(rows @ energy.frequencies.T + energy.phases)
    kernel = np.exp(-np.sum((rows[:, None] - rows) ** 2, axis=-1) / 3.0)
    np.testing.assert_allclose(features @ features.T, kernel, atol=4 / np.sqrt(size))


@pytest.mark.parametrize("seed", range(3))
def test_online_updates_equal_the_batch_fit(seed):
    rows = np.random.default_rng(seed).normal(size=(2500, 2))
    settings = {"size": 40, "bandwidth": 2.0, "regulariser": 0.1}
    batch, _ = fit_finite(rows, np.random.default_rng(seed), **settings)
    first, *later = np.split(rows, [1, 2, 3, 50, 700])
    running = RunningFit.start(first, np.random.default_rng(seed), **settings)
    for part in later:
        running = running.updated(part)
    np.testing.assert_allclose(running.energy().coefficients, batch.coefficients, atol=1e-8)


@pytest.mark.parametrize("fit", [fit_lite, fit_finite])
@pytest.mark.parametrize("scale", [1e-3, 50.0])
def test_cross_validation_recovers_a_known_score(fit, scale):
    rng = np.random.default_rng(1)

    def draw(n):
        return scale * (rng.normal(size=(n, 2)) + rng.choice([-2, 2], (n, 1)) * [1, 0])

    def relative_error(energy):
        truth = points / scale - 2 * np.tanh(2 * points[:, :1] / scale) * [1, 0]
        found = scale * np.asarray(jax.vmap(jax.grad(energy))(points))
        return np.sum((found - truth) ** 2) / np.sum(truth**2)

    # Each row comes three times running, as in a chain that rejects.
    rows, points = np.repeat(draw(1000), 3, axis=0), draw(1000)
    energy, chosen = fit(rows, rng, size=80)
    assert relative_error(energy) < 0.1
    for wrong in (chosen.bandwidth / 300, chosen.bandwidth * 3000):
        control, _ = fit(rows, rng, size=80, bandwidth=wrong, regulariser=chosen.regulariser)
        assert relative_error(control) > 0.1


@pytest.mark.parametrize("fit", [fit_lite, fit_finite])
@pytest.mark.parametrize("rows", [np.eye(3), np.ones((50, 2))])
def test_rows_that_cannot_be_cross_validated(fit, rows):
    with pytest.raises(TrainingError, match="Give more rows"):
        fit(rows, np.random.default_rng(0))


def test_near_repeats_do_not_win_a_narrow_kernel():
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(43, 10)), 6, axis=0) + 0.02 * rng.normal(size=(258, 10))
    _, chosen = fit_lite(rows, rng)
    assert chosen.bandwidth > 10  # half the mean squared distance between rows
