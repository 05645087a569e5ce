"""Seeded property tests of the pieces of a fit."""

import numpy as np
import pytest
from scipy import stats

from leapfit.core.space import Space
from leapfit.density.energies.batched import energies
from leapfit.density.training.coordinates import choose_coordinates
from leapfit.density.training.em import Prior, Rows, expect, refine, start
from leapfit.density.training.pooling import Judge
from leapfit.density.training.sample import Sample, assign_folds
from leapfit.density.training.tilt import _fit_kernel

NO_ANGLES = np.zeros(0)


def sample_of(rows, rng):
    weights = np.ones(len(rows))
    return Sample(rows, weights, assign_folds(rows, weights, rng))


@pytest.mark.parametrize("seed", range(5))
def test_coordinates_invert_and_state_their_slope(seed):
    rng = np.random.default_rng(seed)
    columns = rng.standard_cauchy(200), -rng.lognormal(0, 2, 200), rng.beta(0.7, 2, 200)
    units = 10 ** rng.uniform(-30, 30, 3)
    rows = np.column_stack(columns) * units
    space = Space.parse(3, [(None, None), (None, 0), (0, units[2])])
    coordinates, _ = choose_coordinates(sample_of(rows, rng), space, rng)
    z, log_slope = coordinates.forward(rows)
    np.testing.assert_allclose(coordinates.inverse(z), rows, rtol=1e-7)
    slopes = (coordinates.inverse(z + 1e-5) - coordinates.inverse(z - 1e-5)) / 2e-5
    np.testing.assert_allclose(-np.log(np.abs(slopes)).sum(1), log_slope, atol=1e-4)


@pytest.mark.parametrize("dim", [2, 5, 45])
def test_a_mixture_agrees_with_scipy(dim):
    rng = np.random.default_rng(dim)
    points = rng.normal(size=(300, dim + 1)) @ rng.normal(size=(dim + 1, dim + 1)) / dim**0.5
    rows = Rows(sample_of(points, rng), np.array([0.5]))
    mixture = refine(start(rows, 3, Prior(5.0), rng), rows, Prior(5.0), 5)
    components = zip(mixture.means, mixture.concentrations, mixture.whiteners, strict=True)
    parts = [
        stats.vonmises.pdf(points[:, 0] / 2, strength[0], mean[0] / 2) / 2
        * stats.multivariate_t.pdf(points[:, 1:], mean[1:], np.linalg.inv(white.T @ white), 5)
        for mean, strength, white in components
    ]  # fmt: skip
    truth = np.log(mixture.weights @ parts)
    np.testing.assert_allclose(expect(mixture, rows)[0], truth, atol=1e-6)
    np.testing.assert_allclose(-energies(mixture, points), truth, atol=2e-3)


@pytest.mark.parametrize("objective", ["kernel-lite", "kernel-finite"])
def test_a_kernel_energy_recovers_what_a_gaussian_base_misses(objective):
    rng = np.random.default_rng(0)
    points = rng.normal(rng.choice([-0.85, 0.85], (3000, 1)), 0.5)
    sample = sample_of(points, rng)
    base, held = start(Rows(sample, NO_ANGLES), 1, Prior(1000.0), rng), sample.held_out()
    judge = Judge(base, held, rng)
    best = np.log(stats.norm.pdf(held.rows, [-0.85, 0.85], 0.5).mean(1)).mean() - judge.base_score
    gain = judge.pool([_fit_kernel(objective, sample.training(), NO_ANGLES, rng)])[0]
    assert best > 0.05
    assert gain == pytest.approx(best, abs=0.02)


def test_neighbours_share_a_fold_unless_the_table_is_sorted():
    rng = np.random.default_rng(0)
    walk = rng.normal(size=(10_000, 1)).cumsum(0)
    assert (np.diff(sample_of(walk, rng).folds) != 0).mean() < 0.03
    assert (np.diff(sample_of(np.sort(walk, 0), rng).folds) != 0).mean() > 0.8
