import csv
import pickle
import shutil
from collections import namedtuple

import arviz
import getdist
import getdist.plots
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from outputs.cases import HOSTILE, make_result

import leapfit


def blob(x):
    return {"total": x.sum(), "twice": 2 * x, "word": "=up" if x[0] > 0 else "down"}


@pytest.fixture(scope="module")
def result():
    return make_result(blob=blob)


def test_the_dataframe_has_a_row_for_each_draw(result):
    table = result.to_dataframe().set_index(["chain", "draw"])
    assert list(table) == ["a", "b", "log_prob", "total", "twice_0", "twice_1", "word"]
    a, b = result.draws[3, 7]
    expected = [a, b, result.log_prob[3, 7], a + b, 2 * a, 2 * b, "=up" if a > 0 else "down"]
    assert table.loc[3, 7].tolist() == expected
    assert len(table) == result.log_prob.size


def test_xarray_keeps_the_shape_of_a_blob(result):
    data = result.to_xarray()
    assert data["b"].dims == ("chain", "draw")
    assert_array_equal(data["b"], result.draws[..., 1])
    assert_array_equal(data["twice"], 2 * result.draws)
    assert (data.attrs["converged"], data.attrs["n_evals"]) == (1, result.n_evals)


@pytest.mark.parametrize("through_file", [False, True])
def test_arviz_finds_the_same_statistics(result, tmp_path, through_file):
    data = result.to_arviz()
    if through_file:
        result.export(tmp_path / "run.nc")
        data = arviz.from_netcdf(tmp_path / "run.nc")
    table = arviz.summary(data, round_to="none")
    assert list(table.index) == ["a", "b"]
    assert_allclose(table["mean"], result.draws.mean((0, 1)))
    assert_array_equal(data["posterior"]["b"].transpose("chain", "draw"), result.draws[..., 1])
    assert_allclose(table["ess_bulk"].clip(upper=1000), result._record.verdict.ess_bulk)
    assert_array_equal(data["sample_stats"]["lp"], result.log_prob)
    assert_array_equal(data["blobs"]["twice"], 2 * result.draws)
    assert_array_equal(data["blobs"]["word"] == "=up", result.draws[..., 0] > 0)


@pytest.mark.parametrize("through_file", [False, True])
def test_getdist_has_bounds_periods_and_derived_parameters(tmp_path, through_file):
    result = make_result(
        ("mass", "the angle"), blob=blob, move=lambda x: [np.exp(x[0]), 30 * x[1] % 360],
        bounds=[(0, None), (0, 360)], periodic=[1],
    )  # fmt: skip
    samples = result.to_getdist()
    if through_file:
        result.export(tmp_path / "run.txt")
        samples = getdist.loadMCSamples(str(tmp_path / "run"), no_cache=True)
    assert samples.paramNames.getRunningNames() == ["mass", "the_angle"]
    assert samples.paramNames.getDerivedNames() == ["total", "twice_0", "twice_1"]
    assert_array_equal(samples.samples[:, :2], result.draws.reshape(-1, 2))
    assert_array_equal(samples.loglikes, -result.log_prob.ravel())
    assert (samples.getLower("mass"), samples.getUpper("mass")) == (0, None)
    assert samples.ranges.periodic == {"the_angle"}


def test_getdist_can_plot_any_name(tmp_path):
    make_result(HOSTILE).export(tmp_path / "run.txt")
    samples = getdist.loadMCSamples(str(tmp_path / "run"), no_cache=True)
    assert samples.paramNames.names[3].label == r"\theta_1"
    plotter = getdist.plots.get_subplot_plotter()
    plotter.plots_1d(samples)
    plotter.fig.canvas.draw()
    assert len(plotter.fig.axes) == len(HOSTILE)


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".TSV", "\t")])
def test_text_files_keep_every_digit_and_hold_no_formula(tmp_path, suffix, separator):
    result, path = make_result(("=1+1", "-x"), blob=blob), tmp_path / f"run{suffix}"
    result.export(path)
    header, *rows = csv.reader(path.read_text().splitlines(), delimiter=separator)
    assert header[2:4] == ["'=1+1", "'-x"]
    assert {row[-1] for row in rows} == {"'=up", "down"}
    assert_array_equal(np.array(rows)[:, 2:4].astype(float), result.draws.reshape(-1, 2))


def test_a_carriage_return_in_text_ends_no_row(tmp_path):
    make_result(length=76, blob=lambda x: "a\r=1+1").export(tmp_path / "run.csv")
    assert pd.read_csv(tmp_path / "run.csv")["blob"].tolist() == ["a\r=1+1"] * 304


@pytest.mark.parametrize(
    ("first", "second", "merged"),
    [
        ("run_1", "run_2", True),
        ("run", "run_2", True),
        ("run_1", "run", True),
        ("run.1", "run.2", True),
        ("run", "run.2", False),
        ("run", "run_a", False),
    ],
)
def test_a_name_that_getdist_would_merge_is_refused(result, tmp_path, first, second, merged):
    for _ in range(2):
        result.export(tmp_path / f"{first}.txt")
    if merged:
        before = set(tmp_path.iterdir())
        with pytest.raises(leapfit.FileError, match="GetDist would merge"):
            result.export(tmp_path / f"{second}.txt", overwrite=True)
        assert set(tmp_path.iterdir()) == before
        shutil.copy(tmp_path / f"{first}.txt", tmp_path / f"{second}.txt")
    else:
        result.export(tmp_path / f"{second}.txt")
    (tmp_path / "run.paramnames").write_text((tmp_path / f"{first}.paramnames").read_text())
    samples = getdist.loadMCSamples(str(tmp_path / "run"), no_cache=True)
    assert samples.numrows == (1 + merged) * result.log_prob.size


def test_parquet_and_netcdf_take_any_name(tmp_path):
    result = make_result(HOSTILE)
    result.export(tmp_path / "run.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "run.parquet"), result.to_dataframe())
    result.export(tmp_path / "run.nc")
    data = xr.load_dataset(tmp_path / "run.nc", group="posterior")
    assert tuple(each.attrs["long_name"] for each in data.values()) == HOSTILE
    assert_array_equal(data["m_s"], result.draws[..., -1])


def test_names_that_collide_lose_nothing():
    result = make_result(("chain", "log_prob", "chain_"), blob=lambda x: {"log_prob": 5.0})
    table = result.to_dataframe()
    assert list(table)[2:] == ["chain_", "log_prob", "chain__", "log_prob_", "log_prob__"]
    assert_array_equal(table.iloc[:, 2:5], result.draws.reshape(-1, 3))
    assert_array_equal(result.to_xarray()["log_prob_"], result.log_prob)


@pytest.mark.parametrize(
    ("blob", "expected"),
    [
        (lambda x: 1.5, {"blob": 1.5}),
        (lambda x: (1.5, np.eye(1), "hi"), {"blob_0": 1.5, "blob_1_0_0": 1, "blob_2": "hi"}),
        (lambda x: namedtuple("Pair", "p q")(1, 2), {"p": 1, "q": 2}),
        (lambda x: np.array((1, 2), [("p", int), ("q", float)])[()], {"p": 1, "q": 2}),
        (lambda x: {"p": {"q": 1 + 2j}}, {"p_q_real": 1, "p_q_imag": 2}),
        (lambda x: [1] * (1 + (x[0] > 0)), {"blob": "[1, 1]"}),
        (lambda x: {"p": 1} if x[0] > 0 else None, {"p": 1}),
    ],
)
def test_blobs_of_every_kind_become_columns(tmp_path, blob, expected):
    result = make_result(length=20, blob=blob)
    table = result.to_dataframe()
    assert table[table["a"] > 0].iloc[0, 5:].to_dict() == expected
    result.export(tmp_path / "run.nc")
    assert xr.load_dataset(tmp_path / "run.nc", group="blobs").sizes["draw"] == 20


def test_a_failed_export_spares_the_old_file(result, tmp_path):
    (path := tmp_path / "run.csv").write_text("old")
    with pytest.raises(leapfit.InputError, match="no draws"):
        make_result(length=0).export(path, overwrite=True)
    with pytest.raises(leapfit.InputError, match=r"\.csv, \.tsv"):
        result.export(tmp_path / "run.db")
    with pytest.raises(leapfit.FileError, match="folder"):
        result.export(tmp_path / "none" / "run.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_result_can_be_pickled(result):
    assert_array_equal(pickle.loads(pickle.dumps(result)).draws, result.draws)
