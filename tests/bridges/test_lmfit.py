import lmfit
import numpy as np
import pandas as pd
import pytest
from bridges.known import QUICK, assert_moments, posed
from scipy import special, stats

import leapfit
from leapfit.bridges.lmfit import sample

X = np.linspace(-1, 1, 21)
Y = 2 * X + 1 + 0.3 * np.random.default_rng(0).normal(size=21)


def test_a_model_without_weights_matches_students_t(tmp_path):
    data = np.where(np.arange(21) == 10, np.nan, Y)
    model = lmfit.models.LinearModel(nan_policy="omit")
    params = model.make_params(slope=1, intercept={"value": 1, "vary": False})
    params.add("cube", expr="slope**3")
    options = QUICK | {"x": X, "store": tmp_path / "run.db"}
    result = sample(model, params, data, timeout=600, **options)  # which takes a worker

    x, y = np.delete(X, 10), np.delete(Y, 10) - 1
    best = x @ y / (x @ x)
    squares = np.sum((y - best * x) ** 2)
    slope = stats.t(19, best, np.sqrt(squares / 19 / (x @ x)))
    log_noise = (
        (np.log(squares / 2) - special.digamma(9.5)) / 2,
        special.polygamma(1, 9.5) ** 0.5 / 2,
    )
    assert isinstance(result, lmfit.model.ModelResult)
    assert result.success
    assert list(result.flatchain) == ["slope", "__lnsigma"]
    assert_moments(result.chain.swapaxes(0, 1), [best, log_noise[0]], [slope.std(), log_noise[1]])
    draws = result.flatchain["slope"]
    np.testing.assert_allclose(result.best_fit, draws.median() * x + 1)
    np.testing.assert_allclose(result.eval_uncertainty(), draws.std() * abs(x), rtol=0.05)
    low, high = np.percentile(draws**3, [15.87, 84.13])
    assert result.params["cube"].stderr == pytest.approx((high - low) / 2)
    least = model.fit(data, params, x=X)
    least.eval_uncertainty()
    np.testing.assert_allclose(result.dely_predicted, least.dely_predicted, rtol=0.1)
    assert (result.aic, result.rsquared) == pytest.approx((least.aic, least.rsquared), abs=0.1)
    assert params["slope"].value == 1
    assert "leapfit" in result.fit_report()
    lmfit.model.save_modelresult(result, tmp_path / "fit.sav")
    assert lmfit.model.load_modelresult(tmp_path / "fit.sav").message == result.message
    np.testing.assert_array_equal(sample(model, params, data, **options).chain, result.chain)


def residuals(params, x, *, y, error=0.3):
    return (params["double"] / 2 * x + params["level"] - y) / error


def bounded():
    return lmfit.create_params(slope={"value": 3, "min": 2}, level=0, double={"expr": "2 * slope"})


def test_a_residual_function_keeps_its_bounds_and_expressions():
    result = sample(residuals, bounded(), args=(X,), kws={"y": Y}, is_weighted=True, **QUICK)
    best, sd = X @ Y / (X @ X), 0.3 / np.sqrt(X @ X)
    slope = stats.truncnorm((2 - best) / sd, np.inf, best, sd)
    assert result.success
    assert_moments(
        result.chain.swapaxes(0, 1), [slope.mean(), Y.mean()], [slope.std(), 0.3 / 21**0.5]
    )
    assert result.params["double"].value == 2 * result.flatchain["slope"].median()
    assert result.chisqr == pytest.approx(np.sum(residuals(result.params, X, y=Y) ** 2))


def test_an_unfinished_run_and_implausible_weights_both_warn():
    model, weights = lmfit.models.LinearModel(), np.full(21, 100.0)
    with pytest.warns(leapfit.LeapfitWarning) as caught:
        result = sample(
            model,
            model.make_params(),
            Y,
            x=X,
            weights=weights,
            **QUICK | {"max_evals": 400, "ess": 1e4},
        )
    band = result.eval_uncertainty(sigma=0.6827)
    np.testing.assert_allclose(result.dely_predicted, np.hypot(band, 0.01), rtol=0.05)
    assert not result.success
    messages = [str(warning.message) for warning in caught]
    assert result.message in messages
    assert any("is_weighted=False" in message for message in messages)


def test_bad_input_names_its_remedy():
    model = lmfit.models.LinearModel()
    with pytest.raises(leapfit.InputError, match="lacks x"):
        sample(model, model.make_params(), Y)
    with pytest.raises(leapfit.InputError, match="All parameters are fixed"):
        sample(residuals, lmfit.create_params(level={"value": 1, "vary": False}))
    with pytest.raises(leapfit.InputError, match="Return the array of residuals"):
        sample(lambda params: 1.0, bounded())
    with pytest.raises(leapfit.InputError, match="nan_policy='omit'"):
        sample(model, model.make_params(), Y * np.nan, x=X)


def best_gain(monkeypatch, function, data, **options):
    """By least squares, from the residuals that the bridge would sample. Also their number."""
    model = lmfit.Model(function)
    params = model.make_params(gain=1.0)
    simulator = posed(monkeypatch, lambda: sample(model, params, data, **options))["simulator"]
    at_zero, slope = (zero := simulator(np.zeros(1))), simulator(np.ones(1)) - zero
    return -(at_zero @ slope) / (slope @ slope), len(slope)


def line(x, gain):
    return gain * x


def running_sum(x, gain):
    return gain * np.cumsum(x)


GRID = np.arange(1.0, 9.0)
GAP = np.isin(GRID, [2, 5])
SERIES = pd.Series(GRID, list("abcdefgh"))
OMIT = {"nan_policy": "omit"}


@pytest.mark.parametrize(
    ("function", "data", "options", "count"),
    [
        (line, np.ma.array(np.where(GAP, -999, 2 * GRID), mask=GAP), {"x": GRID}, 6),
        (line, 2 * GRID, {"x": np.ma.array(np.where(GAP, 99, GRID), mask=GAP)}, 6),
        (line, 2 * GRID + GAP, {"x": GRID, "weights": np.ma.array(np.ones(8), mask=GAP)}, 6),
        (line, 2 * GRID + GAP, {"x": GRID, "weights": np.where(GAP, np.nan, 1)} | OMIT, 6),
        (line, 2 * GRID + GAP, {"x": GRID, "weights": 1.0 - GAP}, 6),
        (line, 2 * GRID, {"x": np.where(GAP, np.nan, GRID)} | OMIT, 6),
        (line, np.where(GAP, np.nan, 2j * GRID), {"x": 1j * GRID} | OMIT, 12),
        (running_sum, np.where(GAP, np.nan, 2 * GRID.cumsum()), {"x": GRID} | OMIT, 6),
        (line, 2 * SERIES, {"x": SERIES[::-1]}, 8),
        (line, 2 * SERIES + GAP, {"x": GRID, "weights": (0 * SERIES + ~GAP).sort_values()}, 6),
        (lambda x, gain: gain * SERIES[::-1], 2 * SERIES, {"x": GRID}, 8),
    ],
)
def test_each_datum_meets_its_own_output(monkeypatch, function, data, options, count):
    assert best_gain(monkeypatch, function, data, **options) == (pytest.approx(2), count)


def test_a_function_s_noise_level_is_sampled_and_its_masked_residuals_are_skipped(monkeypatch):
    data = np.ma.array(Y, mask=X < 0)
    problem = posed(monkeypatch, lambda: sample(residuals, bounded(), args=(X,), kws={"y": data}))
    assert problem["names"] == ["slope", "level", "__lnsigma"]
    outputs = problem["simulator"](np.array([2.0, 1.0]))
    truth = stats.norm.logpdf((2 * X + 1 - Y)[X >= 0] / 0.3, 0, 0.01).sum()
    assert problem["log_prob"](np.array([2, 1, np.log(0.01)]), outputs) == pytest.approx(truth)


def test_data_are_not_dropped_where_the_model_fails_at_the_guess(monkeypatch):
    def root(params):
        return np.ma.sqrt(GRID - params["start"].value).filled(np.nan)

    params = lmfit.create_params(start=3.5)
    simulator = posed(monkeypatch, lambda: sample(root, params, **OMIT))["simulator"]
    with pytest.raises(leapfit.ModelError, match="Move the guess"):
        simulator(np.zeros(1))


def test_the_bounds_of_an_expression_cut_the_prior(monkeypatch):
    params = bounded()
    params["double"].max = 7

    def start():
        sample(residuals, params, args=(X,), kws={"y": Y})

    log_prior = posed(monkeypatch, start)["log_prior"]
    assert [log_prior(np.array([slope, 0, 0])) for slope in (3.4, 3.6)] == [0, -np.inf]
    params["slope"].value = 4
    with pytest.raises(leapfit.InputError, match="is 8, outside its bounds"):
        start()
