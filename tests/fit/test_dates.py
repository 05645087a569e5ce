"""Dates are read as the days that they name, and written back as they came."""

import numpy as np
import pandas as pd
import pytest

from leapfit.density.table import read_table

STAMPS = pd.Series(pd.date_range("2019-11-20 13:05", periods=60, freq="31h"))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%m/%d/%y",
        "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ",
        "%m/%d/%Y %I:%M %p", "%d/%m/%Y %H:%M",
    ],
)  # fmt: skip
def test_a_spelling_is_read_and_written(spelling):
    texts = STAMPS.dt.strftime(spelling)
    values, _, forms = read_table(pd.DataFrame({"day": [*texts, "", None, "NA"]}))
    truth = (STAMPS - pd.Timestamp(0)) / pd.Timedelta(days=1)
    np.testing.assert_allclose(values[:60, 0], truth if "%M" in spelling else truth // 1, 1e-12)
    assert np.isnan(values[60:]).all()
    assert forms[0].cells(values[:60, 0]).tolist() == texts.tolist()


@pytest.mark.parametrize(
    "column",
    [
        STAMPS,
        STAMPS.dt.date,
        STAMPS.dt.tz_localize("Europe/Oslo"),
        STAMPS.dt.tz_localize("+05:30"),
        pd.Series(pd.bdate_range("1969-12-01", periods=60)),
        pd.Series(pd.date_range("1968", periods=60, freq="MS")),
        pd.Series(pd.date_range("1968", periods=60, freq="MS").strftime("%b %Y")),
    ],
)
def test_dates_come_back_as_they_were_and_leave_no_holes_in_their_grid(column):
    values, _, forms = read_table(pd.DataFrame({"day": column, "x": 1.0}))
    assert forms[0].cells(values[:, 0]).astype(str).tolist() == column.astype(str).tolist()
    if forms[0].unit != "day":
        assert (np.diff(values[:, 0]) == 1).all()


def test_loose_spellings_are_read_and_other_texts_are_not():
    days = STAMPS.dt.normalize()
    loose = [f"{day.day}th {day:%B} {day.year}" for day in days]
    bare = [f" {day.month}/{day.day}/{day.year}" for day in days]
    other = [f"{i // 7}-{i % 7}" for i in range(60)]
    values, _, forms = read_table(pd.DataFrame({"a": days, "b": loose, "c": bare, "d": other}))
    assert (values[:, 1:3] == values[:, :1]).all()
    assert forms[3] == tuple(sorted(other))
