"""`compare` on stated evidences. tests/cli/test_papers.py checks whole runs."""

import math

import numpy as np
import pytest
from outputs.cases import make_result

import leapfit


def run(log_evidence=1.0, error=0.03, exact=True, **settings):
    report = {"log_evidence": log_evidence, "log_evidence_error": error, "exact": exact}
    return make_result(report=report, **settings)


def test_each_prior_is_normalised_over_its_own_bounds():
    small = run(1, 0.03, names=("a",), bounds=[(-9, 9)])
    large = run(2, 0.04, bounds=[(-9, 9), (-5, 5)])
    row = leapfit.compare({"small": small, "large": large}, prior_is="uniform").loc["large"]
    assert row["log_evidence"] == pytest.approx(2 - math.log(180))
    assert row["bayes_factor"] == pytest.approx(math.e / 10)
    assert row["log_bayes_factor_error"] == pytest.approx(0.05)
    assert row["probability"] == pytest.approx(math.e / (10 + math.e))
    as_given = leapfit.compare(small, large, prior_is="normalised")
    assert as_given["log_bayes_factor"].to_dict() == {"run 1": 0, "run 2": 1}
    assert "not known to be normalised" in large.summary()


@pytest.mark.parametrize(
    ("settings", "prior_is", "message"),
    [
        ({"length": 20}, "normalised", "run 2 cannot be compared. It is NOT converged: . has"),
        ({"exact": False}, "normalised", "run 2 cannot be compared. It is approximate"),
        ({"log_evidence": math.nan}, "normalised", "no estimate of the evidence"),
        ({}, None, "not known to be normalised"),
        ({}, "uniform", "bounds of a are not finite"),
        ({}, "flat", "Say 'uniform'"),
    ],
)
def test_what_cannot_be_known_is_refused(settings, prior_is, message):
    with pytest.raises(leapfit.InputError, match=message):
        leapfit.compare([run(), run(**settings)], prior_is=prior_is)


def test_a_run_that_had_a_log_prior_is_not_taken_for_uniform():
    runs = [run(bounds=[(-9, 9)] * 2) for _ in range(2)]
    runs[1]._calls.rows["log_prior"][5] = -0.5
    with pytest.raises(leapfit.InputError, match=r"run 2 .* there is a log_prior"):
        leapfit.compare(runs, prior_is="uniform")


def test_models_of_other_data_are_refused():
    first, rearranged = run(data=np.array([1.0, 2.0])), run(data={"y": [2.0, np.nan], "z": [1.0]})
    assert len(leapfit.compare(first, rearranged, run(), prior_is="normalised")) == 3
    with pytest.raises(leapfit.InputError, match="other data than run 1"):
        leapfit.compare(first, run(data=np.array([1.0, 2.0, 3.0])), prior_is="normalised")


def test_it_takes_two_results():
    with pytest.raises(leapfit.InputError, match="two or more"):
        leapfit.compare(run())
    with pytest.raises(leapfit.InputError, match=r"leapfit\.load"):
        leapfit.compare("a.db", "b.db")
