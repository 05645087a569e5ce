"""Analysing the calls of an earlier run again."""

import numpy as np
import pytest
from sampler.truth import assert_exact, worst_z
from scipy import stats
from simulator.cases import DATA, NEAR, NOISE, TRUTH, decay, fit, integrate

import leapfit
from leapfit.likelihoods import StudentT


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    fit(store=(store := tmp_path_factory.mktemp("earlier") / "run.db"), ess=150)
    return leapfit.load(store)


def test_other_data_and_another_likelihood_need_under_100_calls_of_warm_up(earlier):
    kept = np.arange(len(DATA)) % 5 > 0
    result = fit(
        log_prob=StudentT(np.where(kept, DATA, np.nan), sd=NOISE),
        warm_start=earlier,
        multimodal=False,
    )
    truth = integrate(
        lambda x: stats.t.logpdf(DATA, 4, decay(x), NOISE)[:, kept].sum(1), [(0.8, 4), (0.2, 2)]
    )
    assert_exact(result, truth.mean, truth.sd)
    assert worst_z(result.draws, TRUTH.mean, TRUTH.sd) > 4
    assert (result.calls()["stage"] != "sampling").sum() < 100
    assert "simulator has changed" not in result.summary()


def test_a_changed_simulator_is_noticed_and_the_draws_are_exact_for_it(earlier):
    result = fit(lambda x: 1.05 * decay(x), warm_start=earlier)
    truth = integrate(lambda x: stats.norm.logpdf(DATA, 1.05 * decay(x), NOISE).sum(1), NEAR)
    assert_exact(result, truth.mean, truth.sd)
    assert worst_z(result.draws, TRUTH.mean, TRUTH.sd) > 4
    assert "The simulator has changed" in result.summary()
