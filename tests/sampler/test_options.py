"""Noise, several modes and warm starts."""

import math
import re

import numpy as np
import pytest
from sampler.truth import assert_evidence, assert_exact, normal, sample, z_score


def noisy_normal(x, rng):
    """Unbiased, with more noise on one side: averaging the logs would shift the mean."""
    sd = 1.2 if x[0] > 0 else 0.4
    return normal(x) + sd * rng.normal() - sd**2 / 2


def test_pseudo_marginal_draws_are_exact():
    result = sample(noisy_normal, [1, 1], noisy=True, ess=800)
    assert_exact(result, 0, 1)
    assert abs(z_score(result.draws[..., 0] > 0, 0.5)) < 4
    assert abs(z_score(result.draws[..., 0] > 0, 1 / (1 + math.exp(0.64)))) > 4


def test_each_call_gets_its_own_generator_and_the_noise_is_reported():
    numbers = []

    def log_prob(x, rng):
        numbers.append(rng.normal())
        return normal(x) + 0.7 * numbers[-1]

    first, again = (sample(log_prob, [1, 1], noisy=True, ess=100) for _ in range(2))
    assert len(set(numbers)) == first.n_evals
    np.testing.assert_array_equal(first.draws, again.draws)
    reported = float(re.search(r"deviation of ([\d.]+)", first.summary())[1])
    assert reported == pytest.approx(0.7, abs=4 * 0.7 / 80**0.5)


def test_an_estimate_that_is_often_zero():
    """As in ABC."""

    def log_prob(x, rng):
        hits = np.mean(np.abs(x[0] + rng.normal(size=30)) < 0.3)
        return normal(x) + math.log(hits) if hits else -np.inf

    grid = np.linspace(-6, 6, 2_001)
    cdf = np.vectorize(math.erf)
    density = np.exp(-(grid**2) / 2) * (cdf((0.3 - grid) / 2**0.5) + cdf((0.3 + grid) / 2**0.5))
    sd = math.sqrt(np.average(grid**2, weights=density))
    assert_exact(sample(log_prob, [0.5, 1], noisy=True), 0, [sd, 1])


def test_noise_that_was_not_declared_is_noticed():
    result = sample(lambda x, rng: normal(x) + 0.5 * rng.normal(), [1, 1], ess=100)
    assert not result.converged
    assert "noisy=True" in result.reasons[0]


def two_modes(x):
    narrow = math.log(0.2) - 2 * math.log(0.3) + normal((x - 5) / 0.3)
    return np.logaddexp(narrow, math.log(0.8) + normal(x + 5))


@pytest.mark.parametrize(
    ("x0", "options"),
    [
        ([5, 5], {"multimodal": True, "bounds": [(-12, 12)] * 2}),
        ([[4, 6], [3, 2]], {"multimodal": True}),
        ([[5, 5], [-4, -4]], {}),
    ],
    ids=["bounds", "guesses", "undeclared"],
)
def test_modes_get_their_weights(x0, options):
    result = sample(two_modes, x0, **options)
    assert result.converged
    assert abs(z_score(result.draws[..., 0] > 0, 0.2)) < 4
    assert_evidence(result, math.log(2 * math.pi))
    assert "Found 2 modes" in result.summary()
    assert ("Only the region near the guess" in result.summary()) == (not options)


def test_a_blind_check_that_meets_a_second_mode_says_so():
    def log_prob(x):
        return np.logaddexp(normal(x), normal((x - [9, 0]) / [0.7, 4]) - 1)

    result = sample(log_prob, [0, 0], ess=math.inf, max_evals=4_000)
    assert "Found 2 modes" in result.summary()
    assert abs(z_score(result.draws[..., 0] > 5, 2.8 / (2.8 + math.e))) < 4


def curved(x, shift=0.0):
    return normal(np.r_[x[0] - shift, 4 * (x[1] - x[0] ** 2 / 2)])


@pytest.fixture(scope="module")
def earlier():
    return sample(curved, [3, 0], multimodal=False)


@pytest.mark.parametrize("seed", [0, 2])
def test_an_arm_that_the_envelope_cuts_off_is_found_before_any_draw(seed):
    result = sample(curved, [3, 0], args=(0.2,), multimodal=False, seed=seed)
    assert_exact(result, [0.2, 0.52], [1, math.sqrt(0.5 + 0.04 + 1 / 16)])
    assert (result.calls()["stage"] == "sampling").sum() < 800


def test_a_warm_start_saves_calls(earlier):
    options = {"args": (0.2,), "multimodal": False}
    spent = np.zeros(2)
    for seed in range(3):
        cold, warm = (
            sample(curved, [3, 0], warm_start=w, seed=seed, **options) for w in (None, earlier)
        )
        assert_exact(warm, [0.2, 0.52], [1, math.sqrt(0.5 + 0.04 + 1 / 16)])
        spent += [each.n_evals - each.log_prob.size for each in (cold, warm)]
    assert spent[1] < 0.6 * spent[0]


@pytest.mark.parametrize(("centre", "width"), [(30, 1), (0, 5), (0.5, 0.1)])
def test_a_misleading_warm_start_leaves_the_draws_exact(earlier, centre, width):
    result = sample(lambda x: normal((x - centre) / width), [3, 0], warm_start=earlier)
    assert_exact(result, centre, width)
