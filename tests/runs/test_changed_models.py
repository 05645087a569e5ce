"""A store never answers for a model that has changed, and a harmless edit does not cost it."""

import contextlib
import itertools
import shutil
import sqlite3
import time

import numpy as np
import pytest
from runs.cases import Counted, assert_same, gaussian, points, run
from scipy import stats

import leapfit
from leapfit.likelihoods import Normal

TIMES = np.linspace(0, 1, 8)
DATA = 1 + 2 * TIMES


@contextlib.contextmanager
def refused(store, message="no longer gives", error=leapfit.FileError):
    before = store.read_bytes()
    with pytest.raises(error, match=message) as caught:
        yield
    assert store.read_bytes() == before
    assert not (hasattr(caught.value, "result") and caught.value.result.converged)


def cut(allowed, outside=-np.inf):
    return lambda x: gaussian(x) if allowed(x) else outside


def forget_the_model(store):
    """As the releases wrote it that kept no fingerprint."""
    with contextlib.closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("DELETE FROM documents WHERE name = 'model'")


CONSTRAINTS = {
    "half": lambda x: x[0] > 0,
    "tail": lambda x: x[1] < 3,
    "across the ridge": lambda x: x[1] - x[0] > -1.8,
    "ring": lambda x: x @ x < 12,
    "hole": lambda x: np.abs(x).max() > 0.5,
    "band": lambda x: not 0.4 < x[0] < 0.8,
}


@pytest.mark.parametrize("allowed", CONSTRAINTS.values(), ids=CONSTRAINTS)
def test_a_constraint_is_added(finished, allowed):
    for model in cut(allowed), cut(allowed, -1e30):
        with refused(finished):
            run(model, store=finished)
    with refused(finished, "The model failed", leapfit.ModelError):
        run(cut(allowed, np.nan), store=finished)
    with refused(finished, "log_prior no longer"):
        run(store=finished, log_prior=lambda x: 0.0 if allowed(x) else -np.inf)


@pytest.mark.parametrize("outside", [-np.inf, -1e30])
def test_a_constraint_is_lifted_from_log_prob(store, outside):
    run(cut(lambda x: x[0] > -1, outside), store=store)
    for model in gaussian, cut(lambda x: x[0] > -2, outside):
        with refused(store):
            run(model, store=store)


def test_a_constraint_is_lifted_from_log_prior(store):
    run(store=store, log_prior=lambda x: 0.0 if x[0] > -1 else -np.inf)
    for log_prior in None, lambda x: 0.0 if x[0] > -2 else -np.inf:
        with refused(store, "log_prior no longer"):
            run(store=store, log_prior=log_prior)
        with refused(store, "log_prior no longer"):
            leapfit.Sampler([0.3, -0.2], store=store, log_prior=log_prior)


@pytest.mark.parametrize("edge", [1, 2.5])
@pytest.mark.parametrize("has_fingerprint", [True, False])
def test_the_model_changes_in_one_region(finished, edge, has_fingerprint):
    if not has_fingerprint:
        forget_the_model(finished)
    with refused(finished):
        run(lambda x: gaussian(x) + 3 * max(x[0] - edge, 0), store=finished)


@pytest.mark.parametrize(
    "edited",
    [
        lambda x: -x[0] * x[0] + x[0] * x[1] - x[1] * x[1] / 2,
        lambda x: gaussian(x) * (1 + 1e-7),
        lambda x: gaussian(x) if gaussian(x) > -200 else -np.inf,
        lambda x: gaussian(x) + 1e-3 * np.random.default_rng().normal(),
    ],
    ids=["rearranged", "single precision", "cut where nothing is", "a threaded solver"],
)
def test_a_harmless_edit_keeps_the_draws(finished, unbroken, edited):
    assert_same(run(counted := Counted(edited), store=finished), unbroken)
    assert not counted.beyond(unbroken)
    assert len(set(counted.points)) <= max(13, unbroken.n_evals / 6)


def test_the_clock_cannot_pass_stored_draws_unchecked(finished):
    with pytest.warns(leapfit.NotConvergedWarning, match="not been confirmed"):
        assert not run(lambda x: time.sleep(60), store=finished, max_time=0.3).converged


def test_derived_values_are_compared(store):
    def model(**changes):
        def log_prob(x):
            derived = {"total": x.sum(), "day": 2.45e6 + x[0], "flux": 1e-20 * x, "kind": "a"}
            derived |= {"clock": time.time_ns()} | {k: f(x) for k, f in changes.items()}
            return gaussian(x), derived

        return log_prob

    first = run(model(), store=store)
    for name, formula in {
        "total": lambda x: min(x.sum(), 3),
        "day": lambda x: 2.45e6 + 0.5 + x[0],
        "flux": lambda x: 2e-20 * x,
        "kind": lambda x: "b",
        "new": lambda x: x[0],
    }.items():
        with refused(store, f"derived value '{name}'"):
            run(model(**{name: formula}), store=store)
    assert_same(run(model(total=lambda x: 3 * (x / 3).sum()), store=store), first)


def line(x, spare=1.0):
    return {"y": x[0] + x[1] * TIMES, "forecast": spare * (x[0] + 2 * x[1])}


def compare(x, outputs, least=1.9, power=2):
    misfit = np.sum((outputs["y"] - DATA) ** 2) / 0.02
    return (-misfit if x[1] > least else -np.inf), {"bend": x[1] ** power}


def fit(store, log_prob=compare, simulator=line, **settings):
    return run(log_prob, [1.0, 2.1], simulator=simulator, store=store, **settings)


@pytest.fixture(scope="module")
def _simulated(tmp_path_factory):
    path = tmp_path_factory.mktemp("simulated") / "run.db"
    return fit(path), path


@pytest.fixture
def simulated(_simulated, store):
    shutil.copy(_simulated[1], store)
    return _simulated[0]


def test_an_output_with_no_data_is_compared(simulated, store):
    with refused(store, "output 'forecast'"):
        fit(store, simulator=lambda x: line(x, 1.01))
    with refused(store, "no longer gives the outputs"):
        fit(store, simulator=lambda x: line(x) | {"more": x[0]})


@pytest.mark.parametrize("least", [-np.inf, 1.8, 2.0])
def test_a_constraint_in_the_cheap_half_costs_no_call_to_find(simulated, store, least):
    with refused(store):
        fit(store, simulator=pytest.fail, kwargs={"least": least})


def test_derived_values_of_the_cheap_half_are_renewed(simulated, store):
    fit(store, kwargs={"power": 3})
    longer = fit(store, kwargs={"power": 3}, ess=1.5 * simulated.ess)
    for result in longer, leapfit.load(store):
        np.testing.assert_allclose(result.derived["bend"], result.draws[..., 1] ** 3)


def test_other_data_with_noise(store):
    def noisy(x, rng):
        return x[0] + x[1] * TIMES + 0.01 * rng.normal(size=8)

    fit(store, Normal(DATA, 0.1), noisy, noisy=True, max_evals=30)
    with refused(store, "other data"):
        fit(store, Normal(DATA + 0.05, 0.1), pytest.fail, noisy=True, max_evals=30)
    assert fit(store, Normal(DATA, 0.1), noisy, noisy=True, max_evals=60).n_evals > 30


@pytest.mark.parametrize("is_seeded", [True, False])
def test_a_noisy_model_is_compared(store, is_seeded):
    own = np.random.default_rng(0)

    def noisy(log_prob, power=1):
        def estimate(x, rng):
            return log_prob(x) + 0.5 * (rng if is_seeded else own).normal(), x[0] ** power

        return estimate

    settings = {"noisy": True, "store": store, "max_evals": 1500}
    first = run(noisy(gaussian), **settings)
    for changed in (
        noisy(lambda x: gaussian(x - 50)),
        noisy(lambda x: gaussian(x - 0.7)),
        noisy(lambda x: gaussian(x) + 3 * (x[0] > 1.5)),
        noisy(cut(lambda x: x[0] < 1.5)),
        noisy(gaussian, power=2),
    ):
        with refused(store):
            run(changed, **settings)

    def other_random_numbers(x, rng):
        return gaussian(x) - 0.5 * rng.normal(size=2)[1], x[0]

    for harmless in noisy(gaussian), noisy(lambda x: gaussian(x)), other_random_numbers:
        assert_same(run(harmless, **settings), first)


def breaks(x):
    if x[0] > 0.5:
        raise ArithmeticError(f"no solution at {x[0]}")
    return gaussian(x)


@pytest.fixture(scope="module")
def _broken(tmp_path_factory):
    path = tmp_path_factory.mktemp("broken") / "run.db"
    with pytest.warns(leapfit.NotConvergedWarning, match="Mend the model"):
        return run(breaks, store=path, ess=300), path


@pytest.fixture
def broken(_broken, store):
    shutil.copy(_broken[1], store)
    return _broken[0]


def test_a_mended_model_gets_new_draws_and_keeps_its_calls(broken, store):
    with pytest.warns(leapfit.LeapfitWarning, match="now works where it failed"):
        mended = run(store=store, ess=300)
    assert mended.converged
    assert not mended.failures
    assert np.mean(mended.draws[..., 0] > 0.5) == pytest.approx(stats.norm.sf(0.5), abs=0.08)
    assert {point for point in points(broken) if point[0] <= 0.5} <= set(points(mended))
    assert_same(leapfit.load(store), mended)


def test_failures_that_become_a_wall_keep_the_draws(broken, store):
    for result in run(cut(lambda x: x[0] <= 0.5), store=store, ess=300), leapfit.load(store):
        assert result.converged
        assert not result.failures
        np.testing.assert_array_equal(result.draws, broken.draws)


def test_a_model_that_is_not_mended_keeps_its_verdict(broken, store):
    with pytest.warns(leapfit.NotConvergedWarning, match="Mend the model"):
        assert_same(run(lambda x: breaks(x), store=store, ess=300), broken)


def test_failures_at_random_do_not_cost_the_draws(store):
    count = itertools.count(1)
    first = run(lambda x: gaussian(x) if next(count) % 9 else 1 / 0, store=store)
    assert first.converged
    assert_same(run(lambda x: gaussian(x) if next(count) % 4 else 1 / 0, store=store), first)


@pytest.mark.filterwarnings("ignore:.*another x0")
def test_a_new_x0_in_another_mode_does_not_get_the_old_one(finished, unbroken):
    assert_same(run(x0=[-30, 10], store=finished), unbroken)
    with refused(finished, "beyond a valley"):
        run(lambda x: np.logaddexp(gaussian(x), gaussian(x - 100)), [103, 99], store=finished)
