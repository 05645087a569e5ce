"""Runs that stop in time, and ask and tell that survives a restart."""

import math
import signal
import time

import numpy as np
import pytest
from scipy import stats

import leapfit
from leapfit.likelihoods import Normal

pytestmark = pytest.mark.filterwarnings("error::leapfit.LeapfitWarning")

PRIORS = {"rate": stats.lognorm(2), "offset": 0.5, "noise": (0.1, 2)}
PROBLEM = {"priors": PRIORS, "slow": ["rate", "offset"], "ess": 100, "seed": 3}
TIMES = np.linspace(0, 3, 20)
LIKELIHOOD = Normal(TIMES + 0.5 + 0.3 * np.random.default_rng(0).normal(size=20), "noise")


def line(x):
    return x[0] * TIMES + x[1]


@pytest.fixture(scope="module")
def unbroken():
    return leapfit.sample(LIKELIHOOD, simulator=line, progress=False, **PROBLEM)


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="needs an alarm")
def test_max_time_ends_a_call_that_hangs_and_the_same_call_resumes(tmp_path, unbroken):
    points = []

    def hangs(x):
        points.append(x)
        if len(points) == 3:
            time.sleep(600)
            pytest.fail("The call was not ended.")
        return line(x)

    options = PROBLEM | {"simulator": hangs, "store": tmp_path / "run.db", "progress": False}
    with pytest.warns(leapfit.NotConvergedWarning, match="max_time ended"):
        first = leapfit.sample(LIKELIHOOD, max_time=2, **options)
    assert (first.converged, first.interrupted, first.failures) == (False, False, [])
    assert first.n_evals <= 2
    assert first.reasons[-1] == "max_time ended the run first. The same command resumes it."
    assert signal.getsignal(signal.SIGALRM) is signal.SIG_DFL
    points += [None] * 3
    resumed = leapfit.sample(LIKELIHOOD, max_time=1e6, **options)
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)
    np.testing.assert_array_equal(resumed.draws, unbroken.draws)
    assert resumed.converged


def test_no_call_is_begun_when_time_is_up():
    with pytest.warns(leapfit.NotConvergedWarning, match="after 0 calls"):
        result = leapfit.sample(LIKELIHOOD, simulator=pytest.fail, max_time=1e-9, **PROBLEM)
    assert (result.n_evals, result.converged) == (0, False)
    sampler = leapfit.Sampler([0.0], max_time=1e-9)
    assert (sampler.ask(), sampler.done) == ([], True)
    with pytest.warns(leapfit.NotConvergedWarning):
        assert "max_time" in sampler.result().reasons[-1]


def test_ask_and_tell_survives_restarts(tmp_path, unbroken):
    def restarted():
        return leapfit.Sampler(log_prob=LIKELIHOOD, store=tmp_path / "run.db", **PROBLEM)

    sampler, answered, restarts = restarted(), [], 0
    while not sampler.done:
        requests = sampler.ask()
        if len(requests) > 2 and restarts < math.log2(len(answered) + 1) / 2:
            # One is answered before, one at once after, and the others are asked about again.
            sampler.tell(requests[0].id, line(requests[0].point))
            sampler.close()
            sampler, restarts = restarted(), restarts + 1
            sampler.tell(requests[1].id, line(requests[1].point))
            answered += requests[:2]
            again = sampler.ask()
            assert [each.id for each in again] == [each.id for each in requests[2:]]
            requests = again
        for request in requests:
            sampler.tell(request.id, line(request.point))
        answered += requests
    assert restarts > 2
    assert len(answered) == unbroken.n_evals
    for result in sampler.result(), leapfit.load(tmp_path / "run.db"), restarted().result():
        np.testing.assert_array_equal(result.draws, unbroken.draws)
    assert [path.name for path in tmp_path.iterdir()] == ["run.db"]


def test_a_newer_sampler_takes_over_the_store(tmp_path):
    old = leapfit.Sampler(store=tmp_path / "run.db", bounds=[(0, 1)])
    requests = old.ask()
    with leapfit.Sampler(store=tmp_path / "run.db", bounds=[(0, 1)]) as new:
        with pytest.raises(leapfit.FileError, match="taken over"):
            old.tell(requests[0].id, 0.0)
        assert [(r.id, r.seed) for r in new.ask()] == [(r.id, r.seed) for r in requests]
    with pytest.raises(leapfit.FileError, match="another problem"):
        leapfit.Sampler(store=tmp_path / "run.db", bounds=[(0, 2)])
