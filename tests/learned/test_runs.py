"""Stores, ask and tell, warm starts and the command, with a learned likelihood."""

import shutil

import numpy as np
import pytest
from learned.cases import BASE_ALONE, DATA, NOISE, PRIORS, gaussian, is_near, run

import leapfit
from leapfit import FileError, InputError
from leapfit.cli.app import main
from leapfit.core import settings
from leapfit.likelihoods import Learned


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("learned") / "run.db"
    return run(store=path), path


@pytest.fixture
def store(stored, tmp_path):
    return shutil.copy(stored[1], tmp_path / "run.db")


def test_the_draws_are_right_and_marked(stored):
    for result in stored[0], leapfit.load(stored[1]):
        assert result.converged
        assert not result.exact
        assert result.n_evals == 200
        assert is_near(result, DATA, NOISE, 100)
        assert not is_near(result, DATA + NOISE, NOISE, 100)
        assert "APPROXIMATE" in result.summary()
        assert "cannot see" in result.summary()
        assert np.abs(result.table()["best"] - DATA).max() < NOISE
        assert np.std(result.outputs - result.draws) == pytest.approx(NOISE, rel=0.3)
    with pytest.raises(InputError, match="random"):
        result.emulate([DATA])


def test_a_sampler_that_is_made_again_gives_the_same_draws(stored, tmp_path):
    for stop in 100, None:
        with settings.using(BASE_ALONE):
            sampler = leapfit.Sampler(
                log_prob=Learned(DATA), priors=PRIORS, max_evals=200, ess=200, seed=1,
                store=tmp_path / "asked.db",
            )  # fmt: skip
        while requests := [each for each in sampler.ask() if not stop or each.id < stop]:
            for id, point, seed in reversed(requests):
                sampler.tell(id, gaussian(point, np.random.default_rng(seed)))
    assert np.array_equal(sampler.result().draws, stored[0].draws)


def test_a_larger_budget_extends_a_store(stored, store):
    assert np.array_equal(run(store=store).draws, stored[0].draws)
    result = run(store=store, max_evals=260)
    assert result.n_evals == 260
    assert is_near(result, DATA, NOISE, 150)
    assert result.calls().iloc[:200].equals(stored[0].calls())


def test_a_store_refuses_other_data_and_another_simulator(store):
    with pytest.raises(FileError, match=r"other data.*warm_start"):
        run(data=DATA + 1, store=store)
    with pytest.raises(FileError, match="no longer gives"):
        run(lambda x, rng: rng.normal(x, 2 * NOISE), store=store)
    own = np.random.default_rng(0)
    with pytest.raises(FileError, match="more than its noise"):
        run(lambda x: own.normal(x + 2 * NOISE, NOISE), store=store)


def test_a_warm_start_serves_other_data(stored):
    result = run(data=DATA + 0.5, warm_start=stored[0], seed=2)
    assert is_near(result, DATA + 0.5, NOISE, 200)
    assert "200 simulations of warm_start" in result.summary()


def test_a_program_in_a_toml_file_with_workers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("y\n1.0\n-0.5\n")
    (tmp_path / "model.awk").write_text(
        "BEGIN { srand(seed) } { for (i = 1; i <= NF; i++) "
        "print $i + 0.3 * sqrt(-2 * log(1 - rand())) * cos(6.2831853 * rand()) }"
    )
    (tmp_path / "random.toml").write_text(f"""
        model.command = "awk -v seed={{seed}} -f {tmp_path}/model.awk {{input}}"
        parameters = [{{name = "a", bounds = [-4, 4]}}, {{name = "b", bounds = [-4, 4]}}]
        data.file = "data.csv"
        likelihood.kind = "learned"
        run = {{max_evals = 200, ess = 200, seed = 1, workers = 2}}
    """)
    with settings.using(BASE_ALONE):
        assert main(["sample", "random.toml"]) == 0
    assert is_near(leapfit.load("random.db"), DATA, NOISE, 100)
