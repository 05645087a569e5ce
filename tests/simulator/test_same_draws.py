"""However the calls are made, and wherever the run is stopped, one seed gives the same draws."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sampler.truth import Counted
from simulator.cases import DATA, NOISE, decay

import leapfit
from leapfit.likelihoods import Normal

LOG_PROB = Normal(pd.DataFrame({"late": DATA[10:], "early": DATA[:10]}), sd="noise")
PROBLEM = {
    "x0": [2.0, 1.0, NOISE], "names": ["size", "rate", "noise"], "slow": ["size", "rate"],
    "bounds": [(0, 10)] * 3, "max_evals": 160, "seed": 1,
}  # fmt: skip


def halves(x):
    return {"early": decay(x)[..., :10], "late": decay(x)[..., 10:]}


def run(simulator=halves, **options):
    return leapfit.sample(LOG_PROB, simulator=simulator, progress=False, **PROBLEM | options)


@pytest.fixture(scope="module")
def plain():
    return run()


def assert_same(result, plain):
    assert plain.draws.size
    np.testing.assert_array_equal(result.draws, plain.draws)
    np.testing.assert_array_equal(result.outputs["late"], plain.outputs["late"])
    assert result.n_evals == plain.n_evals


def test_another_seed_gives_other_draws(plain):
    assert not np.isin(run(seed=2).draws, plain.draws).any()


def test_vectorized_on_a_pool(plain):
    with ThreadPoolExecutor(2) as pool:
        assert_same(run(vectorize=True, pool=pool, workers=2), plain)


def test_workers_and_a_table_whose_columns_are_in_another_order(plain):
    def table(x):
        curve = x[0] * np.exp(-x[1] * np.linspace(0, 4, 20))
        return pd.DataFrame({"early": curve[:10], "late": curve[10:]})

    assert_same(run(table, workers=2), plain)


def test_ask_and_tell_in_reverse_order(plain):
    sampler = leapfit.Sampler(log_prob=LOG_PROB, **PROBLEM)
    while not sampler.done:
        for request in sampler.ask()[::-1]:
            sampler.tell(request.id, halves(request.point))
    assert_same(sampler.result(), plain)


def test_resuming_in_each_phase(plain, tmp_path):
    def interrupted(x):
        if len(counted.points) in stops:
            raise KeyboardInterrupt
        return halves(x)

    counted, stops = Counted(interrupted), (8, 45, 140)
    for _ in stops:
        with pytest.raises(KeyboardInterrupt):
            run(counted, store=tmp_path / "run.db")
    assert_same(run(counted, store=tmp_path / "run.db"), plain)
    # Each stop costs the call that it cut short, and one that checks the simulator.
    assert len(counted.points) == plain.n_evals + 2 * len(stops)
    assert_same(leapfit.load(tmp_path / "run.db"), plain)


def test_a_call_that_hangs_is_a_failure_at_the_whole_point(tmp_path):
    def hangs_once(x):
        if not (tmp_path / "hung").exists():
            (tmp_path / "hung").touch()
            time.sleep(600)
        return {"early": np.full(10, x[0]), "late": np.full(10, x[1])}

    result = run(hangs_once, timeout=2, max_evals=6)
    (failure,) = result.failures
    assert (failure.kind, failure.point.tolist()) == ("timeout", PROBLEM["x0"])
    assert np.isfinite(result.calls()["log_prob"].iloc[1])
