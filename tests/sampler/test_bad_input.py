import math

import numpy as np
import pytest
from sampler.truth import Counted, assert_exact, normal, sample

import leapfit


def test_scattered_failures_are_recorded_and_the_run_goes_on():
    rng, made = np.random.default_rng(0), {"exception": [], "nan": [], "inf": []}

    def log_prob(x):
        kind = rng.choice([*made, "fine"], p=[0.02, 0.02, 0.02, 0.94])
        if kind == "fine":
            return normal(x)
        made[kind].append(x.copy())
        if kind == "exception":
            raise RuntimeError("the solver gave up")
        return float(kind)

    result = sample(log_prob, [1, 1])
    assert_exact(result, 0, 1)
    for kind, points in made.items():
        np.testing.assert_array_equal([f.point for f in result.failures if f.kind == kind], points)
    assert "RuntimeError: the solver gave up" in {failure.message for failure in result.failures}
    assert f"{len(result.failures)} calls failed" in result.summary()


def test_failures_that_cluster_deny_convergence_and_say_where():
    result = sample(lambda x: math.nan if x[1] > 1 else normal(x), [0, 0], names=["a", "b"])
    assert not result.converged
    assert "cluster inside the posterior, where b is between 1" in result.reasons[0]
    assert result.n_evals < 5_000


def test_failures_far_outside_the_posterior_do_no_harm():
    result = sample(lambda x: math.nan if x @ x > 25 else normal(x), [0, 0])
    assert result.failures
    assert_exact(result, 0, 1)


def test_a_guess_at_minus_infinity_is_mended_by_a_search_nearby():
    result = sample(lambda x: normal(x) if x[0] < x[1] else -np.inf, [1, 0.9], ess=100)
    assert result.converged


def test_a_search_that_finds_nothing_is_short():
    counted = Counted(lambda x: -np.inf)
    with pytest.raises(leapfit.ModelError, match="-inf at x0"):
        sample(counted, [1, 1])
    assert len(counted.points) < 200


def test_three_failures_at_the_guess_show_the_users_traceback():
    def my_model(x):
        return 1 / 0

    counted = Counted(my_model)
    with pytest.raises(leapfit.ModelError, match=r"(?s)3 times at x0.*my_model.*ZeroDivision"):
        sample(counted, [1, 1])
    assert len(counted.points) == 3


def test_a_function_that_nearly_always_fails_stops_the_run():
    def my_model(x):
        if len(counted.points) > 1 and len(counted.points) % 30:
            raise OSError("no licence")
        return normal(x)

    counted = Counted(my_model)
    with pytest.raises(leapfit.ModelError, match=r"(?s)nearly always.*my_model.*no licence"):
        sample(counted, [1, 1])
    assert len(counted.points) < 300


@pytest.mark.parametrize(
    ("value", "vectorize", "message"),
    [
        (np.zeros(3), False, r"shape \(3,\)"),
        ([0.0, 1.0], False, r"shape \(2,\)"),
        (None, False, "returned None"),
        ("1.0", False, "not a real number"),
        (1j, False, "not a real number"),
        (0.0, True, "one for each row"),
        (np.zeros(2), True, "one for each row"),
    ],
)
def test_a_value_of_the_wrong_kind_stops_the_run_at_once(value, vectorize, message):
    counted = Counted(lambda x: value)
    with pytest.raises(leapfit.ModelError, match=message):
        sample(counted, [1, 1], vectorize=vectorize)
    assert len(counted.points) == 1


@pytest.mark.parametrize(
    ("x0", "options", "message"),
    [
        ([0, 0], {"bounds": [(-1, 1), (1, -1)]}, "x1.*reversed"),
        ([0, 0], {"bounds": [(0, 0), (0, 0)]}, "fixed"),
        ([0, 0], {"bounds": [(-1, 1), (np.nan, 1)]}, "NaN"),
        ([0, 0], {"bounds": [(-1, 1)]}, "shape"),
        ([0, 2], {"bounds": [(-1, 1)] * 2, "names": ["a", "b"]}, "b = 2 is outside"),
        (np.zeros(1_001), {}, "limit is 1,000"),
        ([0, np.nan], {}, "index 1"),
        ([], {}, "shape"),
        ([0, 0], {"periodic": [1]}, "bounds are not finite"),
        ([0, 0], {"periodic": [2]}, "no parameter"),
        ([0, 0], {"names": ["a", "a"]}, "twice"),
        ([0, 0], {"ess": math.inf}, "max_evals"),
        ([0, 0], {"max_evals": 0}, "max_evals"),
        ([0, 0], {"chains": 1}, "chains"),
        ([0, 0], {"multimodal": True}, "no finite bounds"),
        ([0, 0], {"warm_start": np.zeros((9, 2))}, "result of an earlier run"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(x0, options, message):
    counted = Counted(normal)
    with pytest.raises(leapfit.InputError, match=message):
        sample(counted, x0, **options)
    assert not counted.points


@pytest.mark.parametrize("budget", [1, 2, 5, 20, 45, 100, 300])
def test_a_small_budget_gives_a_result_and_the_reason(budget):
    counted = Counted(normal)
    result = sample(counted, [1, 1], max_evals=budget)
    assert not result.converged
    assert result.n_evals == len(counted.points) <= budget
    assert result.draws.shape[::2] == (16, 2)
    assert "Raise max_evals" in result.reasons[-1]
    assert result.summary().startswith("NOT converged")


@pytest.mark.parametrize(
    ("log_prob", "bounds"),
    [
        (lambda x: -0.5 * x[0] ** 2, None),
        (lambda x: -0.5 * (x[0] - x[1]) ** 2, None),
        (lambda x: x[1] - 0.5 * x[0] ** 2, None),
        (lambda x: -0.5 * x[0] ** 2 - np.logaddexp(0, -x[1]), None),
        (lambda x: -0.5 * x[0] ** 2 - math.log(x[1]), [(None, None), (0.5, None)]),
        (lambda x: -0.5 * x[0] ** 2 - np.log(x[1] + 1e-320), [(None, None), (0, 2)]),
    ],
    ids=["unused", "ridge", "slope", "plateau", "log-uniform", "log-uniform-at-zero"],
)
def test_an_improper_posterior_is_named(log_prob, bounds):
    result = sample(log_prob, [1, 1], bounds=bounds, max_evals=20_000)
    assert not result.converged
    assert "proper" in result.reasons[0]
    assert "x1" in result.reasons[0]


def test_noise_too_large_to_sample_is_named_early():
    result = sample(lambda x, rng: normal(x) + 8 * rng.normal(), [1, 1], noisy=True)
    assert not result.converged
    assert "too much to sample" in result.reasons[0]
    assert result.n_evals < 1_000


@pytest.mark.parametrize("budget", [390, 400, 401])
def test_a_run_ends_though_the_prior_rules_out_its_last_checks(budget):
    result = sample(
        normal, [0.5, 1], log_prior=lambda x: 0.0 if x[0] > 0 else -np.inf, max_evals=budget
    )
    assert budget - 16 < result.n_evals <= budget
