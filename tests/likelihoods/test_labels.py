"""Data, outputs and errors that carry labels are paired by them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import leapfit
from leapfit.core.records import Request
from leapfit.evaluate.blackbox import SIMULATOR, BlackBox
from leapfit.evaluate.comparison import Comparison
from leapfit.likelihoods import Normal

SITES = ["a", "b", "c"]
DATA = pd.Series([1.0, 2.0, 4.0], SITES)
MEAN, SD = DATA + np.array([0.1, -0.3, 0.2]), pd.Series([0.1, 0.2, 0.7], SITES)
TRUTH = stats.norm.logpdf(DATA, MEAN, SD).sum()
MIXED = ["c", "a", "b"]


def in_a_run(likelihood, outputs):
    request = Request(0, np.zeros(1), 0)
    simulated = BlackBox(lambda x: outputs, name=SIMULATOR).answer(request)
    answer, error = Comparison(likelihood).answer(request, simulated)
    if error:
        raise error
    return answer


def grid(series):
    values = np.column_stack([series, series, series])
    return xr.DataArray(values, {"site": list(series.index), "run": [1, 2, 3]}, ("site", "run"))


@pytest.mark.parametrize(
    ("likelihood", "outputs", "copies"),
    [
        (Normal(DATA, SD[MIXED]), MEAN, 1),
        (Normal(DATA, SD), MEAN[MIXED], 1),
        (Normal(DATA[MIXED], SD), MEAN[::-1], 1),
        (Normal(DATA, cov=pd.DataFrame(np.diag(SD[MIXED] ** 2), MIXED, MIXED)), MEAN, 1),
        (Normal({"u": DATA, "v": DATA[MIXED]}, SD), {"u": MEAN[MIXED], "v": MEAN, "w": [1]}, 2),
        (Normal(DATA.to_frame("u"), {"u": SD[MIXED]}), MEAN[MIXED].to_frame("u"), 1),
        (Normal(grid(DATA).to_pandas(), SD[MIXED]), grid(MEAN[MIXED]).to_pandas(), 3),
        (Normal(grid(DATA), grid(SD[MIXED])[:, 0]), grid(MEAN[MIXED]).T, 3),
        (Normal(DATA.set_axis([0, 1, 2]), SD.values), MEAN.set_axis([0, 1, 2])[::-1], 1),
        # These labels say nothing, so the rows go by position.
        (Normal(DATA, SD.reset_index(drop=True)), MEAN.reset_index(drop=True), 1),
        (Normal(DATA.set_axis([0, 2, 5]), SD.values), MEAN.reset_index(drop=True), 1),
    ],
)
def test_labels_pair_each_datum_with_its_output_and_error(likelihood, outputs, copies):
    assert likelihood([0.0], outputs) == pytest.approx(copies * TRUTH)
    assert in_a_run(likelihood, outputs).value == pytest.approx(copies * TRUTH)


def test_a_run_keeps_the_outputs_in_the_order_of_the_data():
    np.testing.assert_array_equal(in_a_run(Normal(DATA, 1.0), MEAN[MIXED]).outputs, MEAN)


def test_labels_that_agree_in_part_are_refused():
    other = MEAN.set_axis(["b", "c", "d"])
    with pytest.raises(leapfit.ModelError, match="label 'b' where the data have 'a'"):
        in_a_run(Normal(DATA, 1.0), other)
    with pytest.raises(leapfit.InputError, match="to_numpy"):
        Normal(DATA, other)


def test_a_function_of_the_user_s_cannot_hand_on_outputs_in_another_order():
    likelihood = Normal(DATA, SD)

    def shifted(x, outputs):
        return likelihood(x, x[0] + outputs)

    assert in_a_run(shifted, MEAN).value == pytest.approx(TRUTH)
    with pytest.raises(leapfit.ModelError, match="reindex"):
        in_a_run(shifted, MEAN[MIXED])
    by_hand = in_a_run(lambda x, outputs: shifted(x, outputs[[1, 2, 0]]), MEAN[MIXED])
    assert by_hand.value == pytest.approx(TRUTH)
