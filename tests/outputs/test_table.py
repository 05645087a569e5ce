import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from outputs.cases import make_result
from scipy import optimize, stats

import leapfit
from leapfit.plots.rounding import with_interval
from leapfit.results.table import Interval, _errors

SKEWED = stats.lognorm(0.6)


def shortest(law, share):
    def ends(tail):
        return law.ppf([tail, tail + share])

    best = optimize.minimize_scalar(lambda tail: np.ptp(ends(tail)), bounds=(0, 1 - share))
    return ends(best.x)


@pytest.fixture(scope="module")
def result():
    return make_result(length=2500, move=lambda x: [np.exp(0.6 * x[0]), 1e-20 * x[1]])


@pytest.mark.parametrize("share", [0.68, 0.95])
@pytest.mark.parametrize("hdi", [False, True])
def test_intervals_match_closed_forms_within_their_errors(result, share, hdi):
    table, both = result.table(share, hdi=hdi), [SKEWED.interval(share), shortest(SKEWED, share)]
    figures = ["mean", "sd", "median", "low", "high"]
    errors = table[[f"mcse_{name}" for name in figures]].to_numpy()

    def misses(ends):
        skewed = SKEWED.mean(), SKEWED.std(), 1, *ends
        tiny = 1e-20 * np.array([0, 1, 0, *stats.norm.interval(share)])
        return np.abs(table[figures].to_numpy() - [skewed, tiny]) / errors

    assert misses(both[hdi]).max() < 3.5
    assert misses(both[not hdi])[0, 3:].min() > 3.5  # the other kind of interval


@pytest.mark.parametrize("hdi", [False, True])
def test_errors_are_the_scatter_of_repeated_runs_of_correlated_draws(hdi):
    rng, interval = np.random.default_rng(2), Interval(0.68, hdi)
    runs = np.repeat(rng.normal(size=(100, 8, 80)), 3, axis=2)
    figures = [[x.mean(), x.std(), np.median(x), *interval.ends(x)] for x in runs]
    stated = np.mean([_errors(x, interval) for x in runs[:25]], axis=0)
    assert_allclose(stated, np.std(figures, axis=0), rtol=3.5 / math.sqrt(2 * len(runs)))
    assert np.std(figures, axis=0)[0] > 1.4 / math.sqrt(runs[0].size)  # were they independent


def test_best_is_the_call_with_the_highest_density():
    result = make_result(length=20, blob=lambda x: {"total": x.sum()}).derive("twice", "2 * b")
    calls = result.calls()
    a, b = calls.loc[calls["log_prob"].idxmax(), ["a", "b"]]
    assert result.table()["best"].tolist() == [a, b, a + b, 2 * b]


def test_an_interval_across_the_seam():
    result = make_result(("phase",), move=lambda x: 5 * x % 360, bounds=[(0, 360)], periodic=[0])
    row = result.table().loc["phase"]
    assert (row["low"], row["high"]) == pytest.approx((355, 5), abs=4 * row["mcse_low"])
    assert "35" not in result.to_latex().partition("^")[2]


@pytest.mark.parametrize(
    ("value", "below", "above", "text"),
    [
        (0.31234, 0.0181, 0.0213, "0.312^{+0.021}_{-0.018}"),
        (12.3, 0.5, 0.5, r"12.30 \pm 0.50"),
        (1.23456, 0.0996, 0.0996, r"1.23 \pm 0.10"),
        (-0.0004, 0.11, 0.11, r"0.00 \pm 0.11"),
        (2459000.50012, 3e-4, 3e-4, r"2459000.50012 \pm 0.00030"),
        (2960, 12, 130, "2960^{+130}_{-12}"),
        (2960, 120, 120, r"(2.96 \pm 0.12) \times 10^{3}"),
        (1.234e-9, 4e-11, 5e-11, r"1.234^{+0.050}_{-0.040} \times 10^{-9}"),
        (5, -0.1, 0.3, "5.00^{+0.30}_{+0.10}"),
        (100, 0, 0, "100"),
        (100_000, 0, 0, "100000"),
        (0, 0, 0, "0"),
    ],
)
def test_a_value_is_rounded_to_its_uncertainty(value, below, above, text):
    assert with_interval(value, value - below, value + above) == text


def test_names_stay_text_in_latex_and_labels_keep_their_maths():
    names = "[a]_b&5%", r"\input{x}$y$", "p", "q", "τ"
    labels = {"p": r"$k_e$ [% of \$]", "q": r"$\text{\input x}&α$"}  # noqa: RUF001
    rows = make_result(names, length=20).relabel(labels).to_latex().splitlines()
    assert [row.partition(" & $")[0] for row in rows[4:9]] == [
        r"{}[a]\_b\&5\%",
        r"\textbackslash{}input\{x\}\$y\$",
        r"$k_e$ [\% of \$]",
        r"$\textrm{\textbackslash{}input x}\&\alpha $",
        r"$\tau$",
    ]
    assert "NOT converged" in rows[-2]


def test_approximate_draws_say_so_everywhere():
    result = make_result(report={"exact": False, "surrogate_error": 0.034})
    assert "APPROXIMATE" in result.summary()
    assert "0.034 nats" in result.summary()
    assert "approximate" in result.to_latex()
    assert result.plot_corner().legends[0].get_texts()[0].get_text() == "draws, approximate"
    assert result.to_xarray().attrs["exact"] == 0
    assert "approximate" not in (make_result().summary() + make_result().to_latex()).lower()


def test_derived_quantities_appear_wherever_parameters_do(tmp_path):
    plain = make_result(blob=lambda x: {"total": x.sum(), "word": "hi", "curve": np.ones(50)})
    result = plain.derive("gap", lambda x: x[0] - x[1], label=r"$\Delta$ [m]")
    a, b = np.moveaxis(result.draws, -1, 0)
    assert (list(plain.derived), list(result.derived)) == (["total"], ["total", "gap"])
    assert_array_equal(result.derived["gap"], a - b)
    gap = result.table().loc["gap"]
    assert gap["sd"] == pytest.approx(math.sqrt(0.4), abs=4 * gap["mcse_sd"])
    assert result.table()["derived"].tolist() == [False, False, True, True]
    assert "\ngap " in result.summary()
    assert r"$\Delta$ [m] &" in result.to_latex()
    assert_array_equal(result.to_dataframe()["gap"], (a - b).ravel())
    assert_array_equal(result.to_arviz()["blobs"]["gap"], a - b)
    assert result.to_getdist().paramNames.parWithName("gap").label == r"\Delta \mathrm{\ [m]}"
    assert result.plot_corner().axes[-1].get_xlabel() == r"$\Delta$ [m]"
    assert result.plot_traces().axes[3].yaxis.label.get_parse_math()
    assert result.plot_surrogate().axes  # the copy keeps its surrogate


def test_a_formula_takes_any_name_and_unnamed_blobs():
    result = make_result(("lambda", "the angle"), length=20, blob=lambda x: (2.0, x[0]))
    a, b = np.moveaxis(result.draws, -1, 0)
    found = result.derive("f", "-lambda^2 / 1e-3 + hypot(`the angle`, pi) * blob_0").derived
    assert list(found) == ["f"]
    assert_allclose(found["f"], -(a**2) / 1e-3 + np.hypot(b, np.pi) * 2)


@pytest.mark.filterwarnings("error")
def test_a_quantity_that_is_not_finite_has_no_statistics():
    result = make_result().derive("root", "sqrt(a)").derive("one", "1").derive("big", "1 / (a - a)")
    table, negative = result.table(hdi=True), (result.draws[..., 0] < 0).sum()
    assert table.loc[["root", "big"], ["mean", "low"]].isna().all(axis=None)
    assert table.loc["one", ["low", "high"]].tolist() == [1, 1]
    assert f"root is missing or not finite at {negative} of 1,000 draws" in result.summary()
    assert "root & not finite" in result.to_latex()
    assert len(result.plot_corner(hdi=True).axes) == 3
    assert len(result.plot_traces().axes) == 6


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda r: r.table(95), "share between 0 and 1"),
        (lambda r: r.derive("a", "b"), "'a' is a parameter's too"),
        (lambda r: r.derive("c", "a").derive("c", "b"), "'c' already"),
        (lambda r: r.derive("c", "bb + 1"), "nearest name is 'b'"),
        (lambda r: r.derive("c", "a.real"), "cannot be read"),
        (lambda r: r.derive("c", "open('f')"), "cannot be read"),
        (lambda r: r.derive("c", "log(a, b)"), "cannot be read"),
        (lambda r: r.derive("c", lambda x: x), "one real number"),
        (lambda r: r.relabel({"c": "C"}), "no 'c' to label"),
        (lambda r: r.relabel(["A"]), "1 labels for 2 parameters"),
        (lambda r: r.relabel({"a": "$k_e [1/h]"}), r"label of a.*\$ is not closed"),
        (lambda r: r.relabel({"a": r"$\thta$"}), "broken mathematics: Unknown symbol"),
        (lambda r: r.relabel({"a": "$\theta$"}), "control character"),
        (lambda r: make_result(length=0).table(), "no draws"),
    ],
)
def test_a_slip_names_its_cause(slip, message):
    with pytest.raises(leapfit.InputError, match=message):
        slip(make_result(length=20))
