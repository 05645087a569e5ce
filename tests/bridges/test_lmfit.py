import lmfit
import numpy as np
import pytest
from bridges.known import QUICK, assert_moments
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
    result = sample(residuals, bounded(), args=(X,), kws={"y": Y}, **QUICK)
    best, sd = X @ Y / (X @ X), 0.3 / np.sqrt(X @ X)
    slope = stats.truncnorm((2 - best) / sd, np.inf, best, sd)
    assert result.success
    assert_moments(
        result.chain.swapaxes(0, 1), [slope.mean(), Y.mean()], [slope.std(), 0.3 / 21**0.5]
    )
    assert result.params["double"].value == 2 * result.flatchain["slope"].median()
    assert result.chisqr == pytest.approx(np.sum(residuals(result.params, X, y=Y) ** 2))


def test_an_unfinished_run_and_implausible_errors_both_warn():
    with pytest.warns(leapfit.LeapfitWarning) as caught:
        result = sample(
            residuals, bounded(), args=(X,), kws={"y": Y, "error": 0.03}, max_evals=250, **QUICK
        )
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
