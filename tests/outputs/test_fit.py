"""Replicates, leaving one out and the check of the fit, on a regression with exact draws."""

import arviz
import numpy as np
import pytest
from outputs.cases import HOSTILE, linear_result, make_result, regression_draws
from scipy import stats

from leapfit import InputError
from leapfit.likelihoods import Normal
from leapfit.results import outputs

BASIS = np.vander(np.linspace(0, 1, 60), 3)
TRUTH = BASIS @ [2.0, 3, 0.2]
LAGS = np.abs(np.subtract.outer(np.arange(60), np.arange(60)))


def noise(rng, rho=0.0):
    return np.linalg.cholesky(rho**LAGS) @ rng.normal(size=60)


def fitted(data, rng, sd=1.0, rho=0.0, count=200):
    x = regression_draws(data, BASIS, sd**2 * rho**LAGS, count, rng)
    return linear_result(Normal(data, sd, correlation=rho or None), BASIS, x)


def fitted_freely(data, rng):
    """Under a prior that is flat in the log of the noise level."""
    best, (squares,) = np.linalg.lstsq(BASIS, data)[:2]
    sd = np.sqrt(squares / rng.chisquare(57, (200, 1)))
    x = best + sd * (regression_draws(data, BASIS, np.eye(60), 200, rng) - best)
    return linear_result(Normal(data, "x[3]"), BASIS, np.c_[x, sd])


def test_a_right_model_covers_fresh_data_and_is_seldom_blamed():
    rng, held, bare, blamed = np.random.default_rng(0), [], [], 0
    for i in range(100):
        data = TRUTH + noise(rng)
        result, fresh = (fitted_freely if i % 2 else fitted)(data, rng), TRUTH + noise(rng)
        for shares, draws in (held, result.replicates(i)), (bare, result.outputs):
            low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
            shares.append(np.mean((low < fresh) & (fresh < high)))
        blamed += bool(result.check_fit())
    assert 0.85 < np.mean(held) < 0.95
    assert np.mean(bare) < 0.5
    assert blamed <= 10


@pytest.mark.parametrize(
    ("code", "remedy", "make", "fit"),
    [
        ("correlated", "correlation=", lambda rng: noise(rng, 0.6), fitted_freely),
        ("large", "sd=", lambda rng: 2 * noise(rng), fitted),
        ("small", "sd=", lambda rng: noise(rng) / 2, fitted),
        ("outliers", "StudentT", lambda rng: noise(rng) + 8 * (LAGS[20] == 9), fitted_freely),
        ("growing", "relative=", lambda rng: TRUTH * noise(rng) / 9, fitted_freely),
    ],
)  # fmt: skip
def test_each_fault_is_found_nine_times_in_ten(code, remedy, make, fit):
    rng = np.random.default_rng(1)
    found = [each for _ in range(30) for each in fit(TRUTH + make(rng), rng).check_fit()]
    assert sum(each.code == code and remedy in each.message for each in found) >= 27
    assert sum(each.code != code for each in found) <= 6


def test_the_summary_keeps_the_fit_apart_from_convergence():
    rng = np.random.default_rng(2)
    data = TRUTH + noise(rng, 0.8)
    wrong, mended = fitted(data, rng), fitted(data, rng, rho=0.8)
    assert wrong.converged
    for text in wrong.summary(), wrong._repr_html_():
        assert "Check of the fit: FAILED" in text
        assert "the residuals are correlated" in text
    assert "Check of the fit: passed" in mended.summary()


@pytest.mark.parametrize("rho", [0, 0.6])
def test_loo_agrees_with_leaving_each_point_out(rho, tmp_path):
    rng = np.random.default_rng(3)
    data = np.where(LAGS[30] == 5, np.nan, TRUTH + noise(rng, rho))
    seen, result = ~np.isnan(data), fitted(data, rng, rho=rho, count=2000)
    # The data's joint density, under a prior that is as good as flat.
    precision = np.linalg.inv((rho**LAGS + 1e6 * BASIS @ BASIS.T)[np.ix_(seen, seen)])
    diagonal = precision.diagonal()
    exact = stats.norm.logpdf(precision @ data[seen] / diagonal, scale=diagonal**-0.5)
    result.export(tmp_path / "run.nc")
    for tree in result.to_arviz(), arviz.from_netcdf(tmp_path / "run.nc"):
        loo = arviz.loo(tree, pointwise=True)
        found = loo.loo_i if hasattr(loo, "loo_i") else loo.elpd_i
        np.testing.assert_allclose(found, exact, atol=0.05)
    assert np.abs(result.log_likelihood.mean((0, 1))[seen] - exact).max() > 0.05
    np.testing.assert_array_equal(np.isnan(result.log_likelihood[0, 0]), ~seen)


def test_replicates_fill_gaps_follow_the_seed_and_may_stay_on_disk(monkeypatch):
    result = fitted(np.where(LAGS[0] > 50, np.nan, TRUTH), np.random.default_rng(4), rho=0.6)
    new = result.replicates(1)
    errors = (new - result.outputs).reshape(-1, 60)[:, 50:]
    assert np.mean(errors[:, 1:] * errors[:, :-1]) == pytest.approx(0.6, abs=0.15)
    assert (new != result.replicates(2)).all()
    np.testing.assert_array_equal(
        result.to_arviz()["posterior_predictive"]["outputs"], result.replicates(0)
    )
    monkeypatch.setattr(outputs, "MOST_IN_MEMORY", 10)
    np.testing.assert_array_equal(result.replicates(1)[2, 5:8, ::7], new[2, 5:8, ::7])


def test_the_band_of_new_data_has_the_noise_in_it():
    above, _ = fitted(TRUTH, np.random.default_rng(5), sd=0.5).plot_predictions().axes
    (band,) = (each for each in above.collections if each.get_label() == "new data, 95%")
    x, y = band.get_paths()[0].vertices.T
    leverages = np.diag(BASIS @ np.linalg.pinv(BASIS))[x.astype(int)]
    z = np.abs(y - TRUTH[x.astype(int)]) / (0.5 * np.sqrt(1 + leverages))
    assert z.mean() == pytest.approx(1.96, abs=0.05)


def test_a_likelihood_of_one_s_own_has_no_replicates():
    result = make_result(HOSTILE[:2], simulator=lambda x: x)
    assert result.log_likelihood is None
    assert "posterior_predictive" not in result.to_arviz()
    for method in result.replicates, result.check_fit:
        with pytest.raises(InputError, match=r"leapfit\.likelihoods"):
            method()
