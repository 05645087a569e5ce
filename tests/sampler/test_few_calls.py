"""Approximate draws from one plain function."""

import numpy as np
import pytest
from sampler.truth import Counted, assert_exact, normal, sample
from scipy import stats

from leapfit.method.learn.proposal import Proposal

ROOT = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0] * np.geomspace(0.05, 2, 6)


def correlated(x):
    return normal(np.linalg.solve(ROOT, x))


def product(x):
    """Only the product is well measured: a thread, which is straight in logarithms."""
    a, b = np.log(x)
    return -0.5 * (a / 0.4) ** 2 - 0.5 * ((a + b) / 0.004) ** 2 - a - b


def lognormal(*sds):
    return np.transpose([[law.mean(), law.std()] for law in map(stats.lognorm, sds)])


def walled(x):
    return normal(x) if x[0] > 0 else -np.inf


def two_modes(x):
    return np.logaddexp(normal(x - 6), normal(x + 6))


HALF = stats.halfnorm
SCALES = np.array([1e-9, 1e7])
CASES = {  # the function, the guess, the bounds, the means and sds, and the most calls
    "one parameter": (normal, [3.0], None, 0, 1, 100),
    "correlated": (correlated, np.ones(6), None, 0, np.linalg.norm(ROOT, axis=1), 250),
    "thread": (product, [1.3, 0.9], [(0, 20)] * 2, *lognormal(0.4, 0.4), 250),
    "badly scaled": (lambda x: normal(x / SCALES - 5) - 1e9, SCALES, None, 5 * SCALES, SCALES, 150),
    "on a bound": (normal, [1, 1], [(0, None), (-9, 9)], [HALF.mean(), 0], [HALF.std(), 1], 150),
}


@pytest.mark.parametrize("case", CASES)
def test_right_draws_from_few_calls(case):
    log_prob, guess, bounds, mean, sd, most = CASES[case]
    result = sample(
        log_prob, guess, bounds=bounds, approximate=True, max_evals=most, ess=200, multimodal=False
    )
    assert_exact(result, mean, sd)
    true = np.apply_along_axis(log_prob, -1, result.draws)
    assert np.std(true - result.log_prob) < 2 * result.surrogate_error + 0.05


def test_walkers_that_seldom_move_deny_convergence(monkeypatch):
    def converges():
        return sample(normal, [1.0, 1.0], approximate=True, ess=50).converged

    assert converges()
    transition = Proposal.transition

    def seldom(self, u, tempering, rng, share=1):
        return np.where(rng.random((len(u), 1)) < 0.15, transition(self, u, tempering, rng), u)

    monkeypatch.setattr(Proposal, "transition", seldom)
    assert not converges()


def test_a_second_guess_finds_its_own_mode():
    result = sample(two_modes, [[5, 5], [-5, -5]], approximate=True, max_evals=400, ess=200)
    assert_exact(result, 0, np.sqrt(37))


def test_a_wall_is_left_to_the_networks():
    result = sample(walled, [1.0, 1.0], approximate=True, max_evals=250, ess=200)
    assert np.mean(result.draws[..., 0] < 0) < 0.06
    assert not result.converged or np.mean(result.draws[..., 0] < 0) < 0.03


@pytest.mark.parametrize("log_prob", [lambda x: -0.5 * x[0] ** 2, lambda x: x[0] - x[1] ** 2])
def test_an_improper_posterior_is_named(log_prob):
    result = sample(log_prob, [1.0, 1.0], approximate=True, max_evals=400, ess=100)
    assert not result.converged
    assert "improper" in " ".join(result.reasons)


@pytest.mark.parametrize("budget", [83, 91, 102])
def test_a_starved_run_still_measures_its_error(budget):
    result = sample(correlated, np.ones(6), approximate=True, max_evals=budget, ess=50)
    assert result.n_evals <= budget
    assert np.isfinite(result.surrogate_error)


def test_an_interrupted_run_resumes_and_goes_on_to_exact(tmp_path):
    def interrupted(x):
        if len(counted.points) == 20:
            raise KeyboardInterrupt
        return product(x)

    counted = Counted(interrupted)
    options = {"bounds": [(0, 20)] * 2, "ess": 200, "multimodal": False}
    whole = sample(product, [1.3, 0.9], approximate=True, **options)
    options["store"] = tmp_path / "run.db"
    with pytest.raises(KeyboardInterrupt):
        sample(counted, [1.3, 0.9], approximate=True, **options)
    resumed = sample(counted, [1.3, 0.9], approximate=True, **options)
    np.testing.assert_array_equal(resumed.draws, whole.draws)

    exact = sample(counted, [1.3, 0.9], **options)
    assert exact.exact
    assert_exact(exact, *lognormal(0.4, 0.4))
    assert len(counted.points) <= exact.n_evals + 3  # the interrupted one, and checks of the model
