import numpy as np
import pandas as pd
import pytest

import leapfit
from leapfit.core.space import Space
from leapfit.density.columns import continuous_rows, distinct_rows
from leapfit.density.functions import check_functions
from leapfit.density.kinds import find_kinds

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "c"])
DAYS = pd.date_range("2020-01-01", periods=200)


def with_cell(value):
    table = TABLE.astype(float if isinstance(value, float) else object)
    table.loc[7, "b"] = value
    return table


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (with_cell(np.inf).to_numpy(), {}, "x1, row 7, is inf"),
        (with_cell("tall"), {}, "b, row 7, is 'tall'"),
        (with_cell("tall").to_numpy().tolist(), {}, "x1, row 7, is 'tall'"),
        (TABLE.assign(d=np.nan), {}, "d is empty in 200 of 200 rows"),
        (TABLE.assign(day=pd.Timedelta(0)), {}, "day, row 0"),
        (TABLE.assign(d=DAYS), {"bounds": {"d": (0, 1)}}, "d holds dates"),
        (TABLE.assign(d=[*DAYS.astype(str)[1:], "soon"]), {}, "d, row 199, is 'soon'.*no date"),
        (
            TABLE.assign(d=pd.date_range("2001", periods=200, freq="MS").strftime("%d/%m/%Y")),
            {},
            "In column d, day and month.*'01/02/2001' may be 01 February 2001 or 02 January 2001",
        ),
        (TABLE.to_numpy() + 1j, {}, "not a real number"),
        (with_cell(11.0), {"bounds": {"b": (-10, 10)}}, "b, row 7, is 11.0, outside"),
        (TABLE, {"bounds": {"z": (0, 1)}}, "'z', which is no column"),
        (TABLE, {"weights": np.where(np.arange(200) == 7, -1, 1)}, "weights, row 7, is -1"),
        (TABLE, {"weights": np.ones(3)}, "one for each of 200"),
        (TABLE, {"weights": np.zeros(200)}, "Every weight is zero"),
        (TABLE, {"weights": 0.5 ** np.arange(200)}, "worth 3 distinct rows"),
        (TABLE, {"objective": "mle"}, "Choose one of bce"),
        (TABLE, {"objective": "nce", "bijection": leapfit.bijections.Shift()}, "BCE objective"),
        (TABLE.assign(d=np.nan), {"drop_missing": True}, "column d has 200 in 200 rows"),
        (TABLE.assign(d=TABLE.index.astype(str)), {}, "d has 200 different texts"),
        (TABLE.assign(d=["p", "q"] * 100), {"bounds": {"d": (0, 1)}}, "d is text"),
        (TABLE, {"effort": 0}, "effort is 0. Give a number above 0"),
        (TABLE, {"periodic": ["a"]}, "a is periodic"),
        (TABLE.assign(b=3.0), {}, "Constant columns.*: b"),
        (TABLE.assign(d=1e9 * (TABLE.a - 2 * TABLE.c + 1)), {}, "d is a linear function of a, c"),
        (TABLE.assign(d=TABLE.a + TABLE.b).astype("float32"), {}, "d is a linear function of a, b"),
        (TABLE[:5], {}, "needs 20"),
        (np.random.default_rng(0).normal(size=(30, 40)), {}, "more rows than columns"),
        (np.broadcast_to(0.0, (10**6, 1001)), {}, "limit is 1,000"),
        (np.zeros((4, 50, 2)), {}, "reshape"),
        ([], {}, "shape"),
        ([[1, 2], [3]], {}, "differ in length"),
    ],
)
def test_the_error_names_the_cause(rows, settings, message):
    with pytest.raises(leapfit.InputError, match=message):
        leapfit.fit(rows, **settings)


def prepared(rows, *settings):
    space = Space.parse(rows.shape[1], *settings)
    rows, weights = distinct_rows(rows, np.ones(len(rows)), space)
    kinds, sources, rng = (None,) * space.dim, tuple(range(space.dim)), np.random.default_rng(0)
    return continuous_rows(rows, weights, space, kinds, sources, rng)[0], weights


def test_repeats_become_weights():
    repeats = np.random.default_rng(0).integers(1, 5, len(TABLE))
    rows, weights = prepared(np.repeat(TABLE.to_numpy(), repeats, 0))
    np.testing.assert_array_equal(rows, TABLE)
    np.testing.assert_array_equal(weights, repeats)


def test_rounding_is_undone_quietly(recwarn):
    rounded = TABLE.to_numpy().round(1)
    rows, _ = prepared(rounded)
    assert len(np.unique(rows)) == rows.size
    np.testing.assert_array_equal(rows.round(1), rounded)
    assert not recwarn


def test_a_spike_in_an_angle_is_named():
    with pytest.warns(leapfit.LeapfitWarning, match=r"x1 has \d+% of its weight at 0"):
        prepared(TABLE.assign(b=TABLE.b.clip(0)).to_numpy(), [(-9, 9)] * 3, [1])


def checked(table):
    rows, names = table.to_numpy(), tuple(table.columns)
    kinds = find_kinds(rows, np.ones(len(rows)), Space.parse(len(names)), ())[0]
    check_functions(rows, names, kinds, ())


def long_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 6)), columns=list("abcdef"))
    return table.assign(k=rng.integers(1, 5, 2000))


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("a * b / c**2 * d", "a product of powers of a, b, c, d"),
        ("exp(b)", "an exact function of b"),
        ("abs(b - 1)", "an exact function of b"),
        ("sin(2 * a) + c**2", "an exact function of a, c"),
        ("sqrt(d**2 + e**2)", "an exact function of d, e"),
        ("(a + f + abs(a - f)) / 2", "an exact function of a, f"),
        ("a * b + c", "an exact function of a, b, c"),
        ("k * tanh(e)", "an exact function of e, k"),
        ("(a > 0) * a * (1 + b)", "an exact function of a, b"),
    ],
)
def test_an_exact_function_is_named_and_a_noisy_one_is_let_be(formula, said):
    table = long_table()
    exact, noise = table.eval(formula), np.random.default_rng(1).normal(size=len(table))
    with pytest.raises(leapfit.InputError, match=f"Column y is {said}, so"):
        checked(table.assign(y=exact))
    checked(table.assign(y=exact * (1 + 0.003 * noise)))


def test_close_times_far_clusters_and_repeated_values_are_no_functions():
    table = long_table()
    checked(table.assign(later=table.a + 1e-5 * table.b.abs() * table.c.to_numpy()[::-1]))
    checked(table.assign(y=1e6 * (table.k % 2) * table.k + table.a.to_numpy()[::-1]))
    checked(
        table.assign(a=np.repeat(table.a[:100].values, 20), b=np.repeat(table.b[:100].values, 20))
    )
