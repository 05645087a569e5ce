"""Each mistake gets its cause and its remedy, and costs no call that has finished."""

import numpy as np
import pytest
from sampler.truth import Counted
from simulator.cases import DATA, GUESS, NOISE, decay, fit

import leapfit
from leapfit import InputError, ModelError
from leapfit.likelihoods import Normal


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log_prob": lambda x: 0.0}, r"called as log_prob\(x, outputs\), but it takes \(x\)"),
        ({"slow": ["rat"], "names": ["size", "rate"]}, "'rat', which is no parameter.*size, rate"),
        ({"slow": [2]}, r"by index \(0 to 1\)"),
        ({"slow": [1, 1]}, "once"),
        ({"log_prob": Normal(DATA, sd="noise")}, "sd='noise' is not a parameter"),
        ({"approximate": True, "max_evals": 12}, "too few .* in 2 slow parameters. Give at least"),
    ],
)
def test_before_the_first_call(options, message):
    simulator = Counted(decay)
    with pytest.raises(InputError, match=message):
        fit(simulator, **options)
    assert not simulator.points


def test_a_budget_too_small_for_a_plain_log_prob_is_named_before_the_first_call():
    with pytest.raises(InputError, match=r"too few .* in 20 parameters. Give at least"):
        leapfit.sample(pytest.fail, np.zeros(20), approximate=True, max_evals=200)


@pytest.mark.parametrize(
    ("simulator", "message"),
    [
        (lambda x: np.zeros(2_000_001), "2,000,001 numbers, and it must be from 1 to 2,000,000"),
        (lambda x: None, "None, which is not an array of real numbers"),
        (lambda x: [[1.0], [1.0, 2.0]], "a dict of arrays if their shapes differ"),
        (lambda x: decay(x) * 1j, "real and imaginary parts"),
        (lambda x: {"y": decay(x)}, r"keys \['y'\], and the data are one array"),
    ],
)
def test_at_the_first_call(simulator, message):
    with pytest.raises(ModelError, match=message):
        fit(counted := Counted(simulator))
    assert len(counted.points) == 1


def test_a_million_numbers_are_allowed():
    result = fit(lambda x: np.full(10**6, x[0]), lambda x, y: -y[-1], max_evals=1)
    assert result.calls()["log_prob"].tolist() == [-GUESS[0]]


@pytest.mark.parametrize(
    ("log_prob", "message"),
    [
        (Normal(DATA, sd=NOISE), r"has the shape \(19,\), and data has \(20,\). Have the simul"),
        (lambda x, y: -np.sum((y - DATA) ** 2), r"(?s)Mend it.*shapes \(19,\) \(20,\)"),
    ],
)
def test_outputs_that_do_not_match_the_data_and_are_then_mended(log_prob, message, tmp_path):
    store, simulator = tmp_path / "run.db", Counted(lambda x: decay(x)[1:])
    with pytest.raises(ModelError, match=message):
        fit(simulator, log_prob, store=store)
    assert len(leapfit.load(store).failures) == len(simulator.points)
    fit(decay, log_prob, store=store, max_evals=12, multimodal=False)
    calls = leapfit.load(store)._calls
    worked = np.flatnonzero(calls.rows["called"])[len(simulator.points) :]
    assert len(worked) > 2
    np.testing.assert_allclose(calls.outputs.read(worked), decay(calls.points[worked]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: {"y": y[1:]}, r"shapes \{'y': \(19,\)\}, after .*\(20,\).* Return the same"),
        (lambda y: {"y": y, "z": y}, "'z'.* in earlier calls. Return the same shapes and keys"),
    ],
)
def test_outputs_that_change(change, message, tmp_path):
    def changing(x):
        return change(decay(x)) if len(simulator.points) == 9 else {"y": decay(x)}

    simulator, options = Counted(changing), {"store": tmp_path / "run.db", "max_evals": 20}
    with pytest.raises(ModelError, match=message) as raised:
        fit(simulator, Normal({"y": DATA}, sd=NOISE), **options)
    for result in raised.value.result, leapfit.load(options["store"]):
        assert np.isfinite(result.calls()["log_prob"]).tolist() == [True] * 8 + [False]
    resumed = fit(simulator, Normal({"y": DATA}, sd=NOISE), **options)
    assert resumed.n_evals == len(simulator.points) - 1 > 9  # one call checked the simulator


def test_a_random_simulator_must_be_declared():
    def random(x, rng):
        return decay(x) + 0.01 * rng.normal(size=20)

    result = fit(random)
    assert not result.converged
    assert "Do not fix the random seed" in result.reasons[0]
    assert "noisy=True" in result.reasons[0]
    assert len(result.calls()) == result.n_evals == 2
    assert fit(random, noisy=True, max_evals=20).n_evals > 10
