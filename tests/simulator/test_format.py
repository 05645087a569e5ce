import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import leapfit
from leapfit.likelihoods import Normal

# Written once. Never write it again: every later release must read it as it is. Its checkpoint is
# removed, as no reader may depend on that.
VERSION_2 = Path(__file__).parents[1] / "data" / "store-v2.db"
DATA = [2.0, np.nan, 0.5]


@pytest.fixture
def store(tmp_path):
    return shutil.copy(VERSION_2, tmp_path)


def simulator(x):
    return {"curve": x[..., :1] * np.exp(-x[..., 1:2] * np.arange(3)), "total": x[..., :2].sum(-1)}


def test_format_2_opens_whole(store):
    result = leapfit.load(store)
    assert result.names == ("size", "rate", "spare")
    assert (result.draws.shape, result.n_evals, result.converged) == ((4, 20, 3), 169, True)
    for key, values in simulator(result.draws).items():
        np.testing.assert_allclose(result.outputs[key], values)
    terms = stats.norm.logpdf(DATA, result.outputs["curve"], 0.1)
    np.testing.assert_allclose(result.log_prob, np.nansum(terms, axis=-1))
    np.testing.assert_allclose(
        [result.draws.sum(), result.ess, result.log_evidence], [218.890311, 76.190476, 0.73342425]
    )
    np.testing.assert_array_equal(result.to_arviz()["observed_data"]["curve"], DATA)
    assert [failure.kind for failure in result.failures] == ["exception", "nan"]
    stages = result.calls()["stage"].value_counts().to_dict()
    assert stages == {"sampling": 80, "explore": 58, "check": 22, "climb": 7, "start": 2}


def test_its_outputs_are_read_without_jax(store):
    code = "import sys, leapfit; leapfit.load(sys.argv[1]).outputs; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, store], check=True)


def test_it_goes_on_from_its_calls(store):
    before = leapfit.load(store).calls()
    with pytest.warns(leapfit.LeapfitWarning, match="goes on from its 169 calls"):
        leapfit.sample(
            Normal({"curve": DATA}, sd=0.1), [2, 0.5, 0], simulator=simulator, slow=[0, 1],
            names=["size", "rate", "spare"], bounds=[(0, 5), (0, 5), (-1, 1)], chains=4, ess=120,
            store=store, progress=False,
        )  # fmt: skip
    result = leapfit.load(store)
    assert result.converged, result.summary()
    np.testing.assert_array_equal(result.calls()["log_prob"][:169], before["log_prob"])
    np.testing.assert_allclose(result.outputs["curve"], simulator(result.draws)["curve"])


def test_damaged_outputs_are_noticed(store):
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("UPDATE outputs SET numbers = zeroblob(32) WHERE id = 1")
    with pytest.raises(leapfit.FileError, match="outputs of call 1 fail their checksum"):
        leapfit.load(store)
