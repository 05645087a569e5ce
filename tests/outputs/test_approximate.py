"""Approximate draws say what they are, wherever they go."""

import re

import arviz
import getdist
import numpy as np
import pandas as pd
import pytest
from outputs.cases import make_result
from scipy import stats


def approximate(error=0.2, **settings):
    return make_result(report={"exact": False, "surrogate_error": error}, **settings)


def words(result):
    return " ".join(result.summary().split())


@pytest.mark.parametrize("exact", [True, False])
def test_the_metadata_of_each_export(exact, tmp_path):
    result = make_result() if exact else approximate()
    for name in "a.nc", "a.parquet", "a.txt":
        result.export(tmp_path / name)
    for facts in (
        result.to_dataframe().attrs, result.table().attrs, result.to_xarray().attrs,
        result.to_arviz()["posterior"].attrs, pd.read_parquet(tmp_path / "a.parquet").attrs,
        arviz.from_netcdf(tmp_path / "a.nc")["posterior"].attrs,
    ):  # fmt: skip
        assert (facts["exact"], facts.get("surrogate_error")) == (exact, None if exact else 0.2)
    assert (result.to_getdist().label == "approximate") != exact
    assert (tmp_path / "a.txt").read_text().startswith("# APPROXIMATE") != exact
    chain = getdist.loadMCSamples(str(tmp_path / "a"), no_cache=True)
    np.testing.assert_array_equal(chain.samples, result.draws.reshape(-1, 2))
    assert ("APPROXIMATE" in repr(result)) != exact
    assert ("APPROXIMATE" in result._repr_html_()) != exact


def test_the_report(tmp_path):
    approximate(names=("a",)).report(tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    assert ", APPROXIMATE</title>" in page
    assert "The draws come from a surrogate" in page
    assert "<h2>Effective draws</h2>" not in page


@pytest.mark.parametrize("error", [0.05, 0.3])
def test_the_summary_bounds_the_worst_case(error):
    pattern = (
        r"at most about (\S+) standard deviations, and a 68% interval holds about (\d+)% to (\d+)%"
    )
    shift, low, high = map(float, re.search(pattern, words(approximate(error))).groups())
    # A linear tilt moves a normal's mean most, and a step at its ends changes an interval most.
    assert shift == pytest.approx(error, rel=0.05)
    step = error / stats.bernoulli.std(0.68)
    held = 100 * 0.68 / (0.68 + 0.32 * np.exp([step, -step]))
    assert (low, high) == pytest.approx(held, abs=1.5)


def test_a_large_or_unknown_error_promises_nothing():
    assert "a rough guide at best" in words(approximate(3.0))
    assert "wrong by any amount" in words(approximate(np.nan))


def test_blobs_are_absent_and_the_summary_says_why():
    result = approximate(blob=lambda x: {"sum": x.sum()})
    assert (result.blobs, result.derived) == (None, {})
    assert "sum" not in result.to_dataframe()
    assert "beside its value is left out" in words(result)
    np.testing.assert_array_equal(result.derive("sum", sum).derived["sum"], result.draws.sum(-1))
