"""The draws follow the true density however wrong the surrogate is."""

import runpy
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import stats

from leapfit.core.space import Space
from leapfit.mcmc.wander import Relief, reshape
from leapfit.sampler.balance import thin_paths
from leapfit.sampler.climb import Peak
from leapfit.sampler.paths import choose_places, grow_paths
from leapfit.sampler.surrogate import Surrogate
from leapfit.sampler.walkers import Gait, Walkers
from leapfit.sampler.warp import Warp

RELIEF = Relief(floor=-3, low=1, high=4, easing=0.4)


@pytest.fixture(autouse=True)
def _double_precision():
    with jax.enable_x64(True):
        yield


def gaussians(rng, *peaks):
    space = Space.parse(2)
    peaks = [
        Peak(np.array(c, float), np.array(r, float), v, np.zeros(2, bool)) for c, r, v in peaks
    ]
    return Surrogate.at_peaks(space, Warp.around(space, np.zeros((1, 2))), peaks, rng)


def step(x, surrogate, length, rng, accept=True, halvings=0):
    """One round for a standard normal. Gives (chains, length, 2)."""
    stride = partial(Walkers(surrogate, rng).stride, relief=RELIEF, gait=Gait(0.9, 2, moves=1))
    grown = grow_paths(x, ((length + 1) << halvings) - 1, stride, rng)
    path, places = thin_paths(*grown, halvings, rng)
    assert np.array_equal(path[np.arange(len(x)), places], x)
    flat = path.reshape(-1, 2)
    log_weights = reshape(RELIEF, surrogate.energies(flat), np) - 0.5 * (flat**2).sum(1)
    chosen = choose_places(accept * log_weights.reshape(path.shape[:2]), places, rng)
    return np.take_along_axis(path, chosen[..., None], axis=1)


def least_p_value(x):
    tests = [(x[:, 0], "norm", ()), (x[:, 1], "norm", ()), ((x**2).sum(1), "chi2", (2,))]
    return min(stats.kstest(*test).pvalue for test in tests)


@pytest.mark.parametrize(("length", "halvings"), [(1, 0), (5, 0), (2, 2)])
@pytest.mark.parametrize("accept", [True, False])
def test_exact_draws_stay_exact_under_a_wrong_surrogate(length, halvings, accept):
    rng = np.random.default_rng(0)
    wrong = gaussians(rng, ([1, -0.5], [[0.7, 0], [0.9, 1.5]], 0))
    x = rng.normal(size=(2_000, 2))
    for _ in range(4):
        x = step(x, wrong, length, rng, accept, halvings)[:, (length - 1) // 2]
    assert (least_p_value(x) > 1e-3) == accept


@pytest.mark.parametrize("accept", [True, False])
def test_jumps_between_wrong_modes_keep_draws_exact(accept):
    rng = np.random.default_rng(1)
    wrong = gaussians(rng, ([1, 1], 0.4 * np.eye(2), 1), ([-1, 0], [[1.5, 0], [1, 0.7]], 0))
    x = rng.normal(size=(3_000, 2))
    for _ in range(4):
        x = step(x, wrong, 2, rng, accept)[:, 0]
    assert (least_p_value(x) > 1e-3) == accept


def test_thinning_is_blind_to_the_head():
    paths = np.random.default_rng(0).standard_cauchy((1, 12, 3))
    groups = set()
    for place in range(12):
        kept, _ = thin_paths(paths, np.array([place]), 1, np.random.default_rng(1))
        groups.add(tuple(kept[0, :, 0]))
    assert len(groups) == 2
    assert sorted(np.concatenate([*groups])) == sorted(paths[0, :, 0])


def test_a_thinned_path_has_nearly_the_moments_of_the_whole():
    rng, chains = np.random.default_rng(0), 200
    paths = rng.normal(size=(chains, 256, 4))
    kept, _ = thin_paths(paths * [1e-30, 1, 1, 1e30], rng.integers(256, size=chains), 3, rng)

    def worth(x):
        return 2 / np.mean(x.mean(1) ** 2 + ((x**2).mean(1) - 1) ** 2 / 2)

    assert worth(kept / [1e-30, 1, 1, 1e30]) == pytest.approx(256, rel=0.2)
    assert worth(paths[:, ::8]) == pytest.approx(32, rel=0.2)


def test_one_new_point_is_accepted_as_metropolis_would():
    rng, count = np.random.default_rng(2), 20_000
    for ratio in (0.1, 0.7, 3.0):
        log_weights = np.tile([0, np.log(ratio)], (count, 1))
        moved = choose_places(log_weights, np.zeros(count, int), rng).mean()
        assert moved == pytest.approx(min(ratio, 1), abs=4 * 0.5 / count**0.5)


@pytest.mark.parametrize("seed", range(5))
def test_every_draw_of_a_round_keeps_the_weights(seed):
    rng, count = np.random.default_rng(seed), 5_000
    weights = rng.dirichlet(np.ones(5))
    log_weights = np.tile(np.r_[np.log(weights), -np.inf], (count, 1))
    for column in choose_places(log_weights, rng.choice(5, count, p=weights), rng).T:
        counts = np.bincount(column, minlength=6)
        assert counts[5] == 0
        assert stats.chisquare(counts[:5], count * weights).pvalue > 1e-4


@pytest.mark.parametrize("seed", range(10))
def test_the_warp_inverts_and_has_the_stated_jacobian(seed):
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-30, 30, 4)
    low, high = scale * [-np.inf, 1, -np.inf, -2], scale * [np.inf, np.inf, 3, 5]
    warp = Warp(low, high, scale * 10 ** rng.uniform(-1, 2, 4))
    x = scale * rng.uniform(1.001, 2.999, 4)
    u, h = warp.free(x), 1e-5 * warp.bend
    np.testing.assert_allclose(warp.bounded(u), x, rtol=1e-9)
    slopes = (warp.bounded(u + h) - warp.bounded(u - h)) / (2 * h)
    assert warp.log_jacobian(x) == pytest.approx(np.log(slopes).sum(), abs=1e-5)


@pytest.mark.parametrize("side", [1, -1])
def test_the_warp_holds_as_close_to_a_bound_as_floating_point_goes(side):
    warp = Warp(*np.sort([[0.0], [side * np.inf]], axis=0), np.array([0.125]))
    depths = np.linspace(50, 725, 28)  # in bends: the last is 1e-316 from the bound
    u = -side * warp.bend * depths[:, None]
    x = warp.bounded(u)
    np.testing.assert_allclose(warp.free(x), u, rtol=1e-8)
    np.testing.assert_allclose(warp.log_jacobian(x), -depths, rtol=1e-8)


def test_ranks_of_the_truth_are_uniform():
    benchmark = runpy.run_path(Path(__file__).parents[2] / "benchmarks/sample_calibration.py")
    runs = [benchmark["simulate"](seed) for seed in range(20)]
    assert benchmark["p_values"](runs).min() > 0.003
    assert benchmark["p_values"](benchmark["narrowed"](runs, 0.1)).min() < 0.003
