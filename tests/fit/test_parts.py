"""Seeded property tests of the pieces of a fit."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import special, stats

from leapfit.core.space import Space
from leapfit.density.energies.batched import Batched, energies
from leapfit.density.training.autoregressive import loss_and_gradient, new_state
from leapfit.density.training.base import Base
from leapfit.density.training.coordinates import choose_coordinates, mapped
from leapfit.density.training.em import Prior, Rows, expect, refine, start
from leapfit.density.training.normaliser import normalised
from leapfit.density.training.sample import Sample, assign_folds
from leapfit.density.training.tilt import fit_tilt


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


@pytest.mark.usefixtures("_unoptimised")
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
    np.testing.assert_allclose(mixture.log_pdf(points), truth, atol=1e-6)
    np.testing.assert_allclose(-energies(mixture, points), truth, atol=2e-3)


@pytest.mark.usefixtures("_unoptimised")
@pytest.mark.parametrize("angles", [0, 2])
def test_the_autoregressive_gradient_matches_finite_differences(angles):
    rng = np.random.default_rng(angles)
    state = new_state(np.array([0.9, 0.3])[:angles], np.eye(3), rng)
    turn, rows = state.model.turn.astype(float), 2 * rng.normal(size=(50, 3 + angles))
    state = jax.tree.map(lambda leaf: leaf + 0.2 * rng.normal(size=leaf.shape), state)
    state = state._replace(model=replace(state.model, turn=turn))
    model = state.settled()
    np.testing.assert_allclose(model.log_pdf(rows), -Batched(model).values(rows), rtol=1e-9)
    assert loss_and_gradient(state, rows, 0.0)[0] == pytest.approx(-model.log_pdf(rows).mean())
    leaves = [*jax.tree.leaves(state.model.conditionals), state.turning]
    for leaf, slopes in zip(leaves, loss_and_gradient(state, rows, 0.1)[1], strict=True):
        step, losses = 1e-7 * rng.normal(size=leaf.shape), []
        for times in 1, -2:
            leaf += times * step
            losses.append(loss_and_gradient(state, rows, 0.1)[0])
        leaf += step
        assert (losses[0] - losses[1]) / 2 == pytest.approx((slopes * step).sum(), rel=1e-4)


@pytest.mark.parametrize("objective", ["denoising-score-matching", "kernel-lite", "kernel-finite"])
def test_an_objective_recovers_what_a_gaussian_base_misses(objective):
    rng, grid = np.random.default_rng(0), np.linspace(-30, 30, 6001)[:, None]
    sample = sample_of(rng.normal(rng.choice([-0.85, 0.85], (3000, 1)), 0.5), rng)
    coordinates, turn = choose_coordinates(sample, Space.parse(1), rng)
    sample = mapped(sample, coordinates)
    gaussian = start(Rows(sample, turn), 1, Prior(1000.0), rng)
    base = Base(gaussian, gaussian, None, 1)
    tilting = fit_tilt(sample, turn, base, objective, None, 1.0, lambda score: score, rng)
    truth, losses = stats.norm.pdf(grid, [-0.85, 0.85], 0.5).mean(1), []
    for tilt in tilting.final, None:
        energy, error = normalised(coordinates, turn, gaussian, tilt, sample.size, rng)
        heights = np.exp(energy.log_pdf(grid))
        assert heights.sum() / 100 == pytest.approx(1, abs=4 * error + 1e-3)
        losses.append(special.rel_entr(truth, heights).sum() / 100)
    assert losses[0] < 0.02 < 0.05 < losses[1]
    held = sample.held_out().rows
    true = stats.norm.pdf(coordinates.inverse(held), [-0.85, 0.85], 0.5).mean(1)
    slope = coordinates.forward(coordinates.inverse(held))[1]
    best = np.mean(np.log(true) - slope - gaussian.log_pdf(held))
    assert tilting.gain == pytest.approx(best, abs=0.02)


def test_neighbours_share_a_fold_unless_the_table_is_sorted():
    rng = np.random.default_rng(0)
    walk = rng.normal(size=(10_000, 1)).cumsum(0)
    assert (np.diff(sample_of(walk, rng).folds) != 0).mean() < 0.03
    assert (np.diff(sample_of(np.sort(walk, 0), rng).folds) != 0).mean() > 0.8
