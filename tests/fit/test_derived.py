"""Marginals, conditionals and empty cells, against closed forms and quadrature."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special, stats

import leapfit
from leapfit.density.training.em import Prior, Rows, start
from leapfit.density.training.sample import Sample

LINE = np.linspace(-12, 12, 2401)


@pytest.fixture(scope="module")
def cross():
    """Two Gaussians that cross: given `x`, `y` has modes at `0.9 x` and at `-0.9 x`."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    y = rng.choice([0.9, -0.9], 4000, p=[0.7, 0.3]) * x + 0.4 * rng.normal(size=4000)
    return leapfit.fit(pd.DataFrame({"x": x, "y": y}), seed=0, progress=False)


def y_given(x, y=LINE):
    return 0.7 * stats.norm.pdf(y, 0.9 * x, 0.4) + 0.3 * stats.norm.pdf(y, -0.9 * x, 0.4)


def assert_matches(model, grid, truth, most):
    """It integrates to one, is within `most` nats of the truth, and its draws follow it."""
    step, heights = grid[1] - grid[0], np.exp(model.log_pdf(grid))
    assert heights.sum() * step == pytest.approx(1, abs=4 * model.normaliser_error + 1e-3)
    assert special.rel_entr(truth / truth.sum() / step, heights).sum() * step < most
    draws = model.sample(4000, seed=0)[:, 0]

    def p_value(draws):
        return stats.kstest(draws, lambda x: np.interp(x, grid + step / 2, heights.cumsum() * step))

    assert p_value(draws).pvalue > 1e-3 > p_value(draws + 0.2 * draws.std()).pvalue


def test_a_conditional_with_two_modes(cross, tmp_path):
    given = cross.conditional({"x": 1.5})
    assert given.names == ("y",)
    assert_matches(given, LINE, y_given(1.5), 0.01)
    given.save(tmp_path / "model")
    np.testing.assert_array_equal(
        leapfit.load(tmp_path / "model").log_pdf(LINE), given.log_pdf(LINE)
    )
    assert given.plot_corner().axes[0].get_xlabel() == "y"
    pyplot.close("all")


def test_a_marginal_of_a_bare_mixture(cross):
    assert_matches(cross.marginal("y"), LINE, stats.norm.pdf(LINE, 0, 0.97**0.5), 0.003)
    turned = cross.marginal(["y", "x"])
    assert turned.log_pdf([1.0, 0.5]) == cross.log_pdf([0.5, 1.0])


def test_with_a_period_and_a_bound(cylinder):
    model, fractions = cylinder.model, (np.arange(2000) + 0.5) / 2000
    hours = 24 * fractions
    truth = np.exp(cylinder.log_pdf(np.c_[0 * hours + 0.25, hours]))  # its peak is at midnight
    given = model.conditional({0: 0.25})
    assert_matches(given, hours, truth, 0.03)
    assert given.log_pdf(-1.0) == pytest.approx(given.log_pdf(23.0))
    truth = np.exp(cylinder.log_pdf(np.c_[fractions, 0 * hours + 22]))  # and this at the bound
    assert_matches(given := model.conditional({"x1": -2}), fractions, truth, 0.03)
    assert given.log_pdf(-0.01) == -np.inf
    truth = np.exp(
        [special.logsumexp(cylinder.log_pdf(np.c_[fractions, 0 * hours + h])) for h in hours[::4]]
    )
    assert_matches(model.marginal([1], progress=False), hours[::4], truth, 0.015)
    # Either side of midnight, whose plain median would be no hour of the night.
    assert (model.impute([0.25, np.nan])[1] + 12) % 24 == pytest.approx(12, abs=0.3)


def test_a_poor_proposal_is_fitted_again():
    """Given the last of a chain of Gaussians, with a mixture that knows nothing of the links."""
    rng, covariance = np.random.default_rng(0), 0.97 ** np.abs(np.subtract.outer(*[range(6)] * 2))
    rows = rng.multivariate_normal(np.zeros(6), covariance, 450)
    model = leapfit.fit(rows, seed=0, progress=False)
    draws = model.sample(400_000, seed=0)
    near = draws[np.abs(draws[:, 5] - 1) < 0.03, :5]
    blind = Sample(rng.normal(size=(500, 6)), np.ones(500), np.zeros(500))
    vars(model)["_mixture"] = start(Rows(blind, np.zeros(0)), 1, Prior(), rng)
    given = model.conditional({5: 1.0})
    assert given.normaliser_error < 0.01
    found = given.sample(4000, seed=0)
    for moment in (lambda x: x), (lambda x: np.diff(x) ** 2):
        error = moment(near).std(0) * (1 / len(near) + 1 / len(found)) ** 0.5
        assert (np.abs(moment(found).mean(0) - moment(near).mean(0)) < 4 * error).all()


def test_empty_cells_are_integrated_out(cross):
    table = pd.DataFrame({"x": [0.5, None, None, 0.5], "y": [None, -1.0, None, 0.4]})
    truth = [stats.norm.logpdf(0.5), stats.norm.logpdf(-1, 0, 0.97**0.5), 0]
    values = cross.log_pdf(table)
    np.testing.assert_allclose(values[:3], truth, atol=0.08)
    assert values[3] == pytest.approx(cross.log_pdf([0.5, 0.4]))
    assert values[1] == cross.log_pdf(table.iloc[1])
    usual, far = cross.tail_probability([[0.0, np.nan], [5.0, np.nan]])
    assert usual > 0.3 > 0.003 > far


def test_empty_cells_are_filled_with_medians_or_draws(cross):
    table = pd.DataFrame({"label": "a", "y": [np.nan] * 300 + [7.0], "x": 1.5}, index=range(5, 306))
    cumulative = np.cumsum(y_given(1.5)) / y_given(1.5).sum()
    guess = cross.impute(table.iloc[[0, -1]])
    median = pytest.approx(np.interp(0.5, cumulative, LINE), abs=0.1)
    assert guess.to_dict("list") == {"label": ["a", "a"], "y": [median, 7], "x": [1.5, 1.5]}
    assert guess.index.tolist() == [5, 305]
    draws = cross.impute(table, random=True, seed=0).y[:300]
    assert stats.kstest(draws, lambda y: np.interp(y, LINE, cumulative)).pvalue > 1e-3
    assert stats.kstest(-draws, lambda y: np.interp(y, LINE, cumulative)).pvalue < 1e-3
    assert table.y.isna().sum() == 300


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda model: model.marginal(["x7"]), "no column 'x7'. The nearest name is"),
        (lambda model: model.marginal([]), "no column is left"),
        (lambda model: model.marginal([0, "x0"]), "'x0' comes twice"),
        (lambda model: model.conditional({2: 0.5}), "no column 2"),
        (lambda model: model.conditional([0.5]), "Give a dict"),
        (lambda model: model.conditional({0: 0.5, 1: 3}), "none is left"),
        (lambda model: model.conditional({0: 1.5}), r"x0 = 1.5 is outside its bounds, \(0, 1\)"),
        (lambda model: model.conditional({0: np.nan}), "empty or infinite"),
        (lambda model: model.conditional({0: "half"}), "not a real number"),
        (lambda model: model.impute([[2.0, np.nan]]), "x0, row 0, is 2.0. That is outside"),
        (lambda model: model.marginal([1, 0]).tail_probability([3, 0.5]), "no scores of held-out"),
    ],
)
def test_the_error_names_the_cause(cylinder, use, message):
    with pytest.raises(leapfit.InputError, match=message):
        use(cylinder.model)


@pytest.mark.parametrize("x", [6.0, -1e300])
def test_a_condition_far_from_the_rows_is_refused(cross, x):
    with pytest.raises(leapfit.InputError, match="too far out to be trusted"):
        cross.conditional({"x": x})
