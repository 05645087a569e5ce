"""Kernel HMC and given energies, as users meet them."""

import itertools
import math
import re
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
from kernel.cases import Banana, banana, gaussian, sample, worst_error
from scipy import stats

import leapfit
from leapfit import KernelFinite, KernelLite

LITE, FINITE = KernelLite(size=60), KernelFinite(size=60)
each_method = pytest.mark.parametrize(
    "surrogate", [LITE, FINITE, Banana()], ids=["lite", "finite", "given"]
)


@pytest.mark.parametrize("name", ["kernel-lite", "kernel-finite"])
def test_a_gaussian_from_far_away(name):
    result = sample(lambda x: gaussian(x) - 1e9, [30.0, -20.0], name)
    assert result.converged
    assert worst_error(result.draws) < 4 < worst_error(1.3 * result.draws)
    assert result.ess > 0.25 * result.draws[..., 0].size  # twice a tuned random walk


def test_the_notebook():
    """Strathmann's "KMC lite in unexplored regions" reports an acceptance of 0.684."""

    def mixture(x):
        return np.logaddexp(gaussian(x - 2), gaussian(x + 2))

    acceptances, shares = [], []
    for seed in range(4):
        seen = np.random.default_rng(seed).normal(2, 1, (200, 2))
        lite = KernelLite(samples=seen, bandwidth=1, regulariser=1, step_size=0.1, steps=10)
        result = sample(mixture, [2, 2], lite, ess=math.inf, max_evals=15_000, seed=seed)
        acceptances.append(result.acceptance)
        shares.append(np.mean(result.draws.sum(-1) < 0))
    # Over sets of samples, one chain's acceptance has a standard deviation of 0.07.
    assert np.mean(acceptances) == pytest.approx(0.70, abs=2 * 0.07 / np.sqrt(4))
    assert min(shares) > 0.2


@pytest.mark.parametrize("settings", [KernelLite, KernelFinite])
def test_samples_of_wild_scales_with_nothing_set_by_hand(settings):
    scale = np.array([1e-30, 1e30])
    rows = scale * np.random.default_rng(0).normal(size=(400, 2))
    result = sample(lambda x: gaussian(x / scale), scale, settings(samples=rows, size=60))
    assert result.converged
    assert worst_error(result.draws / scale) < 4


def test_a_good_energy_gives_nearly_independent_draws():
    log_prob, straighten = banana(0.5, 0.5)
    fitted = SimpleNamespace(energy=Banana(width=0.5, bend=0.5))
    result = sample(log_prob, [0.3, 0.1], fitted, ess=1000)
    assert result.converged
    assert worst_error(straighten(result.draws)) < 4
    assert result.ess > 0.5 * result.draws[..., 0].size


@pytest.mark.parametrize("fault", [{"scale": 0.3}, {"scale": 0.6}, {"wall": 1.0}, {"wall": 2.0}])
@pytest.mark.parametrize(("width", "bend"), [(1.0, 0.0), (0.3, 1.0)])
def test_a_narrow_energy_is_never_trusted(width, bend, fault):
    log_prob, straighten = banana(width, bend)
    result = sample(log_prob, [0.3, 0.1], Banana(width=width, bend=bend, **fault), max_evals=8000)
    assert "may confine the chains" in str(result.summary())
    assert not result.converged or worst_error(straighten(result.draws)) < 4


def test_chains_enter_where_the_energy_forbids():
    result = sample(gaussian, [0.3, 0.1], Banana(wall=1.0))
    assert result.converged
    assert worst_error(result.draws) < 4


@pytest.mark.parametrize("surrogate", [LITE, FINITE], ids=["lite", "finite"])
def test_kernels_that_stop_short_on_a_thin_ridge_say_so(surrogate):
    log_prob, straighten = banana(0.1, 3.0)
    result = sample(log_prob, [0.3, 0.1], surrogate, max_evals=10_000)
    is_right = worst_error(straighten(result.draws)) < 4
    assert result.draws.size > 2_000
    assert is_right if result.converged else re.search("seldom reach|effective", result.reasons[0])


@each_method
def test_a_bound_and_a_period(surrogate):
    def log_prob(x):
        assert x[0] >= 0
        assert 0 <= x[1] <= 2 * np.pi
        return -(x[0] ** 2) / 2 + 2 * np.cos(x[1])

    result = sample(log_prob, [1, 1], surrogate, bounds=[(0, None), (0, 2 * np.pi)], periodic=[1])
    size, angle = np.moveaxis(result.draws, -1, 0)
    angle = (angle + np.pi) % (2 * np.pi) - np.pi
    uniform = np.dstack([stats.halfnorm.cdf(size), stats.vonmises(2).cdf(angle)])
    assert result.converged
    assert not result.failures
    assert worst_error(stats.norm.ppf(uniform)) < 4


@each_method
def test_noise_a_wall_and_failures(surrogate):
    def log_prob(x, rng):
        if x[0] < 0:
            return -np.inf
        return np.nan if rng.random() < 0.05 else gaussian(x) + 0.7 * rng.normal()

    result = sample(log_prob, [1.0, 1.0], surrogate, noisy=True)
    z = np.dstack([stats.norm.ppf(stats.halfnorm.cdf(result.draws[..., 0])), result.draws[..., 1]])
    stayed = (np.diff(result.draws, axis=1) == 0).all(-1)
    assert result.converged
    assert result.failures
    assert worst_error(z) < 4
    assert (np.diff(result.log_prob)[stayed] == 0).all()


@pytest.mark.parametrize("scale", [[1e-30], [1e-30, 1e30]])
@pytest.mark.parametrize("surrogate", [LITE, FINITE], ids=["lite", "finite"])
def test_wild_scales_and_one_parameter(surrogate, scale):
    result = sample(lambda x: gaussian(x / scale), scale, surrogate)
    assert result.converged
    assert worst_error(result.draws / scale) < 4


@each_method
def test_the_order_of_answers_changes_nothing(surrogate):
    options = {"seed": 3, "ess": math.inf, "max_evals": 1500}
    sampler = leapfit.Sampler([1.0, 1.0], surrogate=surrogate, **options)
    rng, waiting = np.random.default_rng(0), []
    while (waiting := waiting + sampler.ask()) or not sampler.done:
        for _ in range(min(len(waiting), rng.integers(1, 8))):
            request = waiting.pop(rng.integers(len(waiting)))
            sampler.tell(request.id, gaussian(request.point))
    in_order = sample(gaussian, [1.0, 1.0], surrogate, **options)
    assert in_order.draws.size
    np.testing.assert_array_equal(sampler.result().draws, in_order.draws)


@each_method
@pytest.mark.parametrize("budget", [5, 200])
def test_a_small_budget_ends_without_a_verdict(surrogate, budget):
    result = sample(gaussian, [1.0, 1.0], surrogate, max_evals=budget)
    assert result.n_evals <= budget
    assert not result.converged
    assert math.isnan(result.log_evidence) or isinstance(surrogate, Banana)


def test_approximate_draws_beside_kernel_hmc_have_the_true_log_density():
    result = sample(lambda x: gaussian(x) - 1e3, [1.0, 1.0], "kernel-lite", approximate=True)
    true = np.apply_along_axis(gaussian, -1, result.draws) - 1e3
    np.testing.assert_allclose(result.log_prob, true, atol=0.3)


def test_kernel_hmc_in_two_far_modes_is_not_called_converged():
    def two(x):
        return np.logaddexp(gaussian(x - 20), gaussian(x + 20))

    assert not sample(two, [[19, 19], [-19, -19]], LITE, max_evals=3000).converged


def test_the_surrogate_can_be_read_in_the_users_units():
    """One fit to 200 points scatters by chance. A lost Jacobian would show in the mean of many."""
    truth, lite = stats.gamma(4, scale=10), KernelLite(size=200)
    x = truth.ppf(np.linspace(0.05, 0.95, 20))

    def errors(seed):
        options = {"bounds": [(0, None)], "seed": seed}
        result = sample(lambda x: 3 * np.log(x[0]) - x[0] / 10, [5.0], lite, **options)
        return result._log_q(x[:, None]) - truth.logpdf(x)

    error = np.mean([errors(seed) for seed in range(4)], axis=0)
    assert np.std(error) < 0.3 * np.std(truth.logpdf(x)) < np.std(error + np.log(x))


class Unsummed(leapfit.Energy):
    def __call__(self, x):
        return x**2


class OfThree(leapfit.Energy):
    def __call__(self, x):
        return jnp.sum((x - jnp.ones(3)) ** 2)


@pytest.mark.parametrize(
    ("surrogate", "options", "message"),
    [
        ("kernel", {}, "kernel-lite"),
        (KernelLite, {}, "not an instance"),
        (gaussian, {}, "of type function"),
        (Unsummed(), {}, r"shape \(2,\)"),
        (OfThree(), {}, "vector of 2"),
        (KernelLite(samples=np.eye(3)), {}, "3 columns"),
        (KernelLite(samples=np.eye(2)), {}, "cross-validation needs"),
        (KernelFinite(samples=np.ones((20, 2))), {}, "same in every row"),
        (LITE, {"multimodal": True, "bounds": [(-5, 5)] * 2}, "multimodal=True works only"),
    ],
)
def test_a_bad_surrogate_is_refused_before_any_call(surrogate, options, message):
    with pytest.raises(leapfit.InputError, match=message):
        leapfit.Sampler([1.0, 1.0], surrogate=surrogate, **options)


def test_warm_start_is_refused():
    earlier = sample(gaussian, [1.0, 1.0], LITE, max_evals=5)
    with pytest.raises(leapfit.InputError, match="warm_start works only"):
        sample(gaussian, [1.0, 1.0], LITE, warm_start=earlier)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("bandwidth", 0),
        ("regulariser", math.nan),
        ("size", 2.5),
        ("step_size", (0.2, 0.1)),
        ("steps", (1, 2, 3)),
        ("steps", "ten"),
        ("samples", [[1.0, math.inf]]),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(leapfit.InputError, match=name):
        KernelLite(**{name: value})


@each_method
def test_an_interrupted_run_resumes_to_the_same_draws(surrogate, tmp_path):
    count, options = itertools.count(), {"ess": math.inf, "max_evals": 2000}

    def interrupted(x):
        if next(count) == 1500:
            raise KeyboardInterrupt
        return gaussian(x)

    with pytest.raises(KeyboardInterrupt):
        sample(interrupted, [1.0, 1.0], surrogate, store=tmp_path / "run", **options)
    resumed = sample(interrupted, [1.0, 1.0], surrogate, store=tmp_path / "run", **options)
    whole = sample(gaussian, [1.0, 1.0], surrogate, **options)
    assert whole.draws.size
    np.testing.assert_array_equal(resumed.draws, whole.draws)
