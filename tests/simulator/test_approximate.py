"""Draws from the surrogate: how right they are, what they admit, and going on to exact ones."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from sampler.truth import Counted, assert_exact, normal, sample
from simulator.cases import BOUNDS, DATA, GUESS, NOISE, TRUTH, decay, fit, log_density

import leapfit
from leapfit.cli.app import main
from leapfit.likelihoods import Normal


def with_blob(x, outputs, compare=Normal(DATA, sd=NOISE)):  # noqa: B008
    return compare(x, outputs), {"last": outputs[-1]}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Approximate and then exact, on one store."""
    store, simulator = tmp_path_factory.mktemp("runs") / "run.db", Counted(decay)
    rough = fit(simulator, with_blob, approximate=True, store=store, multimodal=False)
    copy = store.with_name("rough.db")
    copy.write_bytes(store.read_bytes())
    exact = fit(simulator, with_blob, store=store, multimodal=False)
    return SimpleNamespace(rough=rough, stored=copy, exact=exact, points=simulator.points)


def assert_honest(result):
    """The draws are right, and so is the error that they claim."""
    assert not result.exact
    assert_exact(result, TRUTH.mean, TRUTH.sd)
    assert np.std(log_density(result.draws) - result.log_prob) < 2 * result.surrogate_error + 0.05
    assert abs(result.log_evidence - TRUTH.log_evidence) < 3.5 * result.log_evidence_error < 1
    assert result.log_evidence_error >= result.surrogate_error


def test_with_a_simulator(runs):
    assert_honest(runs.rough)
    assert runs.rough.n_evals < 200
    np.testing.assert_allclose(runs.rough.outputs, decay(runs.rough.draws), atol=NOISE / 10)


def test_with_a_plain_log_prob():
    result = sample(log_density, GUESS, bounds=BOUNDS, approximate=True, ess=250, multimodal=False)
    assert_honest(result)
    assert result.n_evals < 400
    assert result.outputs is None


def test_a_store_remembers_that_its_draws_are_approximate(runs, capsys, tmp_path):
    loaded = leapfit.load(runs.stored)
    assert (loaded.exact, loaded.surrogate_error) == (False, runs.rough.surrogate_error)
    np.testing.assert_array_equal(loaded.outputs, runs.rough.outputs)
    assert len(loaded.calls()) == runs.rough.n_evals
    assert main(["summary", str(runs.stored), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["exact"], facts["surrogate_error"]) == (False, loaded.surrogate_error)
    assert main(["export", str(runs.stored), "-o", str(tmp_path / "a.csv"), "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["exact"] is False
    assert "APPROXIMATE" in printed.err


def test_only_exact_draws_have_blobs(runs):
    assert (runs.rough.blobs, runs.rough.derived) == (None, {})
    np.testing.assert_allclose(runs.exact.derived["last"], decay(runs.exact.draws)[..., -1])


def test_going_on_to_exact_reuses_every_call(runs):
    assert runs.exact.exact
    assert_exact(runs.exact, TRUTH.mean, TRUTH.sd)
    np.testing.assert_allclose(runs.exact.log_prob, log_density(runs.exact.draws))
    before, after = runs.rough.calls(), runs.exact.calls()
    np.testing.assert_array_equal(after["log_prob"][: len(before)], before["log_prob"])
    assert len(runs.points) == runs.exact.n_evals + 1  # one call checked the simulator
    assert (after["stage"][len(before) :] != "sampling").sum() < len(before)


def test_an_interrupted_run_resumes_with_the_same_draws(runs, tmp_path):
    def interrupted(x):
        if len(counted.points) == runs.rough.n_evals // 2:
            raise KeyboardInterrupt
        return decay(x)

    counted = Counted(interrupted)
    options = {"approximate": True, "store": tmp_path / "run.db", "multimodal": False}
    with pytest.raises(KeyboardInterrupt):
        fit(counted, with_blob, **options)
    np.testing.assert_array_equal(fit(counted, with_blob, **options).draws, runs.rough.draws)


def test_an_exact_run_that_ends_in_warm_up_can_give_an_approximate_answer(tmp_path):
    options = {"store": tmp_path / "run.db", "multimodal": False}
    starved = fit(max_evals=40, **options)
    assert not starved.converged
    assert "approximate=True" in starved.reasons[-1]

    unmeasured = fit(max_evals=40, approximate=True, **options)
    assert (unmeasured.converged, unmeasured.exact, unmeasured.n_evals) == (False, False, 40)

    result = fit(approximate=True, **options)
    assert_honest(result)
    assert result.n_evals < 40 + 100


def noisy(x, rng):
    return decay(x) + 0.02 * rng.normal(size=20)


def jumpy(x):
    return decay(x) + 0.1 * np.sign(np.sin(3e3 * x[0] + 5e3 * x[1]))


def failing(x):
    return decay(x) * (np.nan if np.sin(3e3 * x[0] + 5e3 * x[1]) < -0.5 else 1)


@pytest.mark.parametrize(
    ("simulator", "declared", "cause"),
    [
        (noisy, False, "random seed"),
        (noisy, True, "noise hides"),
        (jumpy, False, "jumpy"),
        (failing, False, "failed"),
    ],
)
def test_a_model_that_no_surrogate_can_follow(simulator, declared, cause):
    budget = 300 if declared else 130  # measuring the noise takes 50 calls
    options = {"noisy": declared, "max_evals": budget, "multimodal": False}
    result = fit(simulator, approximate=True, ess=100, **options)
    assert not result.converged, result.summary()
    assert cause in " ".join(result.reasons)


@pytest.mark.parametrize(
    ("log_prob", "cause"),
    [
        (lambda x, rng: normal(x) + rng.normal(), "noise hides"),
        (lambda x: normal(x) + np.sign(np.sin(3e3 * x[0] + 5e3 * x[1])), "jumpy"),
        (lambda x: np.nan if np.sin(3e3 * x[0] + 5e3 * x[1]) < -0.5 else normal(x), "failed"),
    ],
    ids=["noisy", "jumpy", "failing"],
)
def test_a_plain_log_prob_that_no_surrogate_can_follow(log_prob, cause):
    declared = cause == "noise hides"
    budget = 300 if declared else 130
    result = sample(log_prob, [0, 0], approximate=True, noisy=declared, max_evals=budget, ess=100)
    assert not result.converged, result.summary()
    assert cause in " ".join(result.reasons)
