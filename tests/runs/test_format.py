import dataclasses
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sampler.truth import z_score
from scipy import stats

import leapfit
from leapfit.core.free import FreeCoordinates
from leapfit.core.outputs import Layout
from leapfit.core.records import Limits, Report
from leapfit.core.space import Space
from leapfit.problem.problem import Problem
from leapfit.results.verdict import Verdict
from leapfit.store import codec
from leapfit.store.saved import Progress
from leapfit.store.schema import SCHEMA

# Written once, by a run that was interrupted in mid-round. Never write it again: every later
# release must read it as it is. Its checkpoint is removed, as no reader may depend on that.
VERSION_1 = Path(__file__).parents[1] / "data" / "store-v1.db"


def test_format_1_opens_whole(tmp_path):
    result = leapfit.load(shutil.copy(VERSION_1, tmp_path))
    assert result.names == ("mass", "angle")
    mass, angle = np.moveaxis(result.draws, -1, 0)
    np.testing.assert_allclose(result.log_prob, -0.5 * (mass - 1) ** 2 + np.cos(angle) - 0.1 * mass)
    np.testing.assert_array_equal(result.blobs, 2 * result.draws)
    assert (result.draws.shape, result.n_evals, result.converged) == ((4, 24, 2), 224, False)
    np.testing.assert_allclose(
        [result.draws.sum(), result.ess, result.log_evidence], [133.893072, 45.632651, 2.6739424]
    )
    assert result.reasons[0] == "mass has 46 effective draws in its bulk, short of 1,000."
    assert [failure.kind for failure in result.failures] == ["exception", "nan"]
    assert 'raise ValueError("stiff")' in result.failures[0].traceback
    stages = result.calls()["stage"].value_counts().to_dict()
    assert stages == {"sampling": 100, "check": 64, "explore": 47, "climb": 12, "start": 1}
    assert "mass" in result.summary()


def test_a_store_opens_without_jax(tmp_path):
    code = (
        "import sys, leapfit; leapfit.load(sys.argv[1]).summary(); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, shutil.copy(VERSION_1, tmp_path)], check=True)


def test_format_1_goes_on_from_its_calls(tmp_path):
    path, old = shutil.copy(VERSION_1, tmp_path), leapfit.load(VERSION_1)
    problem = {"names": ["mass", "angle"], "bounds": [(0, None), (-np.pi, np.pi)], "periodic": [1]}

    def log_prob(x):
        return -0.5 * (x[0] - 1) ** 2 + np.cos(x[1]), 2 * x

    def log_prior(x):
        return -0.1 * x[0] if x[0] < 3 else -np.inf

    with pytest.warns(leapfit.LeapfitWarning, match="goes on from its 224 calls"):
        result = leapfit.sample(
            log_prob, [1, 0], log_prior=log_prior, chains=4, store=path, ess=300,
            progress=False, **problem,
        )  # fmt: skip
    assert result.converged
    assert (
        result.calls()[:224]
        .iloc[:, :3]
        .reset_index(drop=True)
        .equals(old.calls().iloc[:, :3].reset_index(drop=True))
    )
    np.testing.assert_array_equal(leapfit.load(path).draws, result.draws)
    assert abs(z_score(result.draws[..., 0], stats.truncnorm(-0.9, 2.1, 0.9).mean())) < 4
    assert np.isin(result.draws, old.draws).mean() < 0.05  # another version's draws are not kept


@pytest.mark.parametrize(
    "value",
    [
        (None, True, 2**70, -0.0, 1 / 3, np.nan, -np.inf, 1j, "é", b"\0", [(), []]),
        {"tuple": 1, (1, 2): {}},
        (np.float32(0.1), np.float64(0.1), np.int8(3), np.bool_(True), np.datetime64("2020-01-01")),
        np.arange(6.0).reshape(2, 3).T,
        np.empty((4, 0), np.int64),
        np.array(2.5),
        np.array(["a", "bc"]),
        np.ones(2, [("a", "<f4", (2,)), ("b", ">i2")]),
        np.array([{}, (1, 2)], dtype=object),
        np.ma.masked_invalid([1.0, np.nan]),
    ],
)
def test_values_come_back_exactly(value):
    back = codec.loads(codec.dumps(value))
    with np.printoptions(floatmode="unique"):
        assert repr(back) == repr(value)
    if isinstance(value, np.ndarray):
        assert (np.isfortran(back), back.flags.writeable) == (np.isfortran(value), True)


@pytest.mark.parametrize(
    "record", [Problem, Space, FreeCoordinates, Progress, Report, Verdict, Limits, Layout]
)
def test_the_schema_keeps_every_attribute(record):
    kind = record.__name__.removeprefix("Free").lower()
    assert SCHEMA[kind] == tuple(record.__annotations__)


def test_only_leapfit_s_own_records_are_rebuilt():
    text = codec.dumps((Limits(1.0, 2), Report.empty(3)), records=True)
    limits, report = codec.loads(text, records=True)
    assert (limits.max_evals, report.draws.shape) == (2, (3, 0))
    for other in text.replace("leapfit.core.records", "subprocess"), text.replace("Limits", "np"):
        with pytest.raises(codec.UnknownRecord):
            codec.loads(other, records=True)
    with pytest.raises(TypeError, match="a Mine cannot be stored"):
        codec.dumps(dataclasses.make_dataclass("Mine", ["a"])(1), records=True)
