"""Outputs that are linear in Gaussian draws have Gaussian bands."""

import pickle

import arviz
import numpy as np
import pandas as pd
import pytest
from outputs.cases import HOSTILE, make_result
from scipy import stats

from leapfit import InputError
from leapfit.results import outputs

TIMES = np.linspace(0, 2, 9)
DATA = np.where(np.arange(9) == 4, np.nan, np.cos(TIMES))


def line(x):
    return x[0] + x[1] * TIMES


def several(x):
    return {"line": line(x), "grid": np.outer(TIMES, x), "a/b": np.array(x[0] * x[1])}


def drawn(axes, name):
    (artist,) = (each for each in (*axes.lines, *axes.collections) if each.get_label() == name)
    return artist.get_xydata() if artist in axes.lines else artist.get_paths()[0].vertices


@pytest.fixture(params=["in memory", "on disk"])
def result(request, monkeypatch):
    if request.param == "on disk":
        monkeypatch.setattr(outputs, "MOST_IN_MEMORY", 10)
        monkeypatch.setattr(outputs, "_BLOCK", 500)
    result = make_result(length=20, simulator=several, data={"line": DATA})
    assert isinstance(result.outputs["grid"], np.ndarray) == (request.param == "in memory")
    return result


def test_outputs_index_as_an_array_does(result):
    grid, truth = result.outputs["grid"], TIMES[:, None] * result.draws[:, :, None, :]
    assert (grid.shape, len(grid), grid.ndim) == (truth.shape, 4, 4)
    for key in (
        np.s_[1], np.s_[1, -2], np.s_[0, 1, 2, 1], np.s_[..., 1], np.s_[:, ::-3, 2:5], np.s_[:, :0],
        np.s_[0, :, [3, 1]], np.s_[[0, 2], [5, 6]], np.s_[None, 2], result.log_prob > -1, truth > 1,
    ):  # fmt: skip
        np.testing.assert_array_equal(grid[key], truth[key], strict=True)
    np.testing.assert_array_equal(result.outputs["a/b"], result.draws.prod(-1))
    for axis in (0, 1), 0, None:
        np.testing.assert_allclose(np.mean(grid, axis), truth.mean(axis))
        np.testing.assert_allclose(grid.std(axis=axis, ddof=1), truth.std(axis, ddof=1))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).outputs["grid"], truth)


def test_arviz_and_netcdf_get_the_outputs_and_the_data(result, tmp_path):
    result.export(tmp_path / "run.nc")
    for tree in result.to_arviz(), arviz.from_netcdf(tmp_path / "run.nc"):
        simulated = tree["outputs"]
        assert simulated["line"].dims == ("chain", "draw", *tree["observed_data"]["line"].dims)
        np.testing.assert_array_equal(tree["observed_data"]["line"], DATA)
        np.testing.assert_array_equal(simulated["line"][2, [3, 1]][0], line(result.draws[2, 3]))
        np.testing.assert_array_equal(simulated["a_b"], result.draws.prod(-1))
        np.testing.assert_array_equal(simulated["grid"], result.outputs["grid"])


def test_the_bands_are_the_quantiles_and_the_residuals_are_from_the_median():
    figure = make_result(simulator=line, data=DATA).plot_predictions(x=TIMES)
    above, below = figure.axes
    sd = np.sqrt(1 + 1.6 * TIMES + TIMES**2)
    for name, tail in ("outputs, 68%", 0.16), ("outputs, 95%", 0.025):
        x, y = drawn(above, name).T
        z = stats.norm.isf(tail)
        error = np.sqrt(tail * (1 - tail) / 1000) / stats.norm.pdf(z)
        assert np.abs(y) / np.interp(x, TIMES, sd) == pytest.approx(z, abs=4 * error)
    np.testing.assert_array_equal(drawn(above, "data"), np.c_[TIMES, DATA])
    np.testing.assert_allclose(drawn(below, "data")[:, 1], DATA - drawn(above, "median")[:, 1])


def test_data_are_paired_with_the_right_outputs():
    result = make_result(length=20, simulator=several)
    assert all(axes.get_ylabel() != "residual" for axes in result.plot_predictions().axes)
    grid = np.arange(18.0).reshape(9, 2)
    figure = result.plot_predictions(["grid"], data={"grid": grid}, x={"grid": -TIMES})
    assert [axes.get_ylabel() for axes in figure.axes[::2]] == ["grid[:, 0]", "grid[:, 1]"]
    np.testing.assert_array_equal(drawn(figure.axes[2], "data"), np.c_[-TIMES, grid[:, 1]][::-1])

    table = pd.DataFrame(grid, columns=["hare", "lynx"])
    figure = make_result(simulator=lambda x: np.outer(TIMES, x)).plot_predictions(data=table)
    assert figure.axes[2].get_ylabel() == "lynx"
    np.testing.assert_array_equal(drawn(figure.axes[2], "data")[:, 1], table["lynx"])


def test_many_decades_get_a_log_scale():
    result = make_result(length=20, simulator=lambda x: np.exp(x[0] - 9 * TIMES))
    above, below = result.plot_predictions(data=np.exp(1 - 9 * TIMES)).axes
    assert (above.get_yscale(), below.get_ylabel()) == ("log", "log residual")
    expected = 1 - np.median(result.draws[..., 0])
    assert drawn(below, "data")[:, 1] == pytest.approx(expected, abs=1e-3)


def test_the_report_shows_predictions_whatever_the_keys(tmp_path):
    result = make_result(("a",), 20, simulator=lambda x: {key: x * [1, 2] for key in HOSTILE})
    result.report(tmp_path / "run.html", data={HOSTILE[0]: [1, 2]}, x=[HOSTILE[4], "b"])
    page = (tmp_path / "run.html").read_text()
    assert "<h2>Predictions</h2>" in page
    assert "<script>" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": {"line": [1, 2]}}, r"has the shape \(9,\), and data\['line'\] has \(2,\)"),
        ({"data": DATA}, "Give the data as a dict"),
        ({"keys": ["curve"]}, "the outputs have"),
        ({"x": [1, 2, 3]}, "x fits none of the curves"),
        ({"x": {"curve": TIMES}}, "x has the key 'curve'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        make_result(length=20, simulator=several).plot_predictions(**options)


def test_without_a_simulator_there_are_no_outputs():
    result = make_result(length=20)
    assert result.outputs is None
    with pytest.raises(InputError, match="Pass your model as simulator="):
        result.plot_predictions()
