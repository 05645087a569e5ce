"""Relative, correlated and censored noise, and sums: against SciPy, and on simulated data."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import leapfit
from leapfit.likelihoods import LogNormal, NegativeBinomial, Normal, Poisson, StudentT
from leapfit.likelihoods._kept import describe, rebuild
from leapfit.store import codec

pytestmark = pytest.mark.filterwarnings("error")

MEAN = np.linspace(1, 5, 9)
DATA = np.array([np.nan, 1.2, 2.4, np.nan, np.nan, 3.1, 4.6, 4.4, 5.5])
SEEN = ~np.isnan(DATA)
LAGS = np.abs(np.subtract.outer(np.arange(9), np.arange(9)))
NAMES = ("a", "b")


def joint(data, mean, covariance):
    seen = ~np.isnan(data)
    return stats.multivariate_normal.logpdf(data[seen], mean[seen], covariance[np.ix_(seen, seen)])


@pytest.mark.parametrize("rho", [-0.7, 0, 0.9])
@pytest.mark.parametrize(("sd", "share"), [(0.3, None), (None, 0.2), (0.3, 0.2), (0.0, 0.2)])
def test_relative_and_correlated_noise_across_gaps(rho, sd, share):
    sizes = np.hypot(sd or 0, (share or 0) * MEAN)
    covariance = np.outer(sizes, sizes) * rho**LAGS
    whole = joint(DATA, MEAN, covariance)
    given_others = [
        whole - joint(np.where(np.arange(9) == i, np.nan, DATA), MEAN, covariance)
        for i in np.flatnonzero(SEEN)
    ]
    for likelihood in (
        Normal(DATA, sd, relative=share, correlation=rho),
        Normal(DATA, sd, relative=share and "b", correlation="a", names=NAMES),
        Normal(DATA, sd, relative=share, cov=rho**LAGS),
    ):
        assert likelihood([rho, 0.2], MEAN) == pytest.approx(whole)
        assert likelihood._pointwise([rho, 0.2], MEAN[SEEN]) == pytest.approx(given_others)


def test_correlations_of_uneven_steps_multiply():
    times = np.cumsum(np.random.default_rng(0).uniform(0.1, 1, 9))
    likelihood = LogNormal(DATA, 0.3, correlation=np.exp(-np.diff(times, prepend=0)))
    covariance = 0.09 * np.exp(-np.abs(times - times[:, None]))
    expected = joint(np.log(DATA), np.log(MEAN), covariance) - np.nansum(np.log(DATA))
    assert likelihood([], MEAN) == pytest.approx(expected)


def test_each_series_has_its_own_neighbours():
    other = DATA[::-1] - 1
    expected = joint(DATA, MEAN, 0.5**LAGS) + joint(other, MEAN, 0.5**LAGS)
    both, means = np.c_[DATA, other], np.c_[MEAN, MEAN]
    for data, outputs in (
        (both, means),
        (both.T, means.T),
        (pd.DataFrame(both, columns=["u", "v"]), {"v": MEAN, "u": MEAN}),
        ({"u": DATA, "v": other}, {"v": MEAN, "u": MEAN}),
    ):
        assert Normal(data, 1.0, correlation=0.5)([], outputs) == pytest.approx(expected)


def test_limits_give_the_chance_of_lying_beyond():
    data = DATA.clip(2.4, 4.6)
    for likelihood, truth in (
        (Normal(data, 0.5, below=2.4, above=4.6), stats.norm(MEAN, 0.5)),
        (Normal(data, relative=0.2, below="a", above="b", names=NAMES), stats.norm(MEAN, MEAN / 5)),
        (LogNormal(data, 0.2, below=2.4, above=4.6), stats.lognorm(0.2, scale=MEAN)),
    ):
        terms = np.select(
            [data == 2.4, data == 4.6], [truth.logcdf(data), truth.logsf(data)], truth.logpdf(data)
        )
        assert likelihood([2.4, 4.6], MEAN) == pytest.approx(np.nansum(terms))


@pytest.mark.parametrize(
    ("options", "value"),
    [({"correlation": "a"}, 1), ({"correlation": "a"}, -1.2), ({"relative": "a"}, -0.1),
     ({"below": "a"}, 2.5)],
)  # fmt: skip
def test_an_impossible_parameter_has_no_density(options, value):
    assert Normal(DATA, 1.0, **options, names=NAMES)([value, 0], MEAN) == -np.inf


def autoregression(rho, count, rng):
    z = rng.normal(size=count)
    for i in range(1, count):
        z[i] = rho * z[i - 1] + np.sqrt(1 - rho**2) * z[i]
    return z


@pytest.mark.parametrize("kind", ["relative", "correlation", "limits"])
def test_the_noise_parameters_are_recovered(kind):
    rng, mean = np.random.default_rng(1), np.linspace(0, 10, 2000)
    z = autoregression(0.3 * (kind == "correlation"), 2000, rng)
    z[rng.random(2000) < 0.2] = np.nan
    data, options, outputs = {
        "relative": (mean + np.hypot(1, 0.3 * mean) * z, {"relative": "b"}, lambda x: mean),
        "correlation": (mean + z, {"correlation": "b"}, lambda x: mean),
        "limits": ((0.3 * mean + z).clip(1, 3), {"below": 1, "above": 3}, lambda x: x[1] * mean),
    }[kind]

    def deviance(likelihood, truth):
        """Twice the log of the ratio of the best likelihood to that of the truth."""

        def loss(x):
            return -likelihood(x, outputs(x))

        return 2 * (loss(truth) - optimize.minimize(loss, [2, 0.1], method="Nelder-Mead").fun)

    likelihood = Normal(data, "a", **options, names=NAMES)
    assert (
        deviance(likelihood, [1, 0.3]) < stats.chi2.isf(0.001, 2) < deviance(likelihood, [1, 0.45])
    )


MAKERS = {
    "relative": lambda y: Normal(y, 0.3, relative=0.2),
    "correlation": lambda y: Normal(y, "a", correlation=0.8, names=NAMES),
    "cov": lambda y: Normal(y, cov=0.5**LAGS),
    "limits": lambda y: Normal(y, 1.0, below=2, above=4),
    "LogNormal": lambda y: LogNormal(y, [0.2] * 8 + ["a"], correlation=-0.5, names=NAMES),
    "StudentT": lambda y: StudentT(y, 0.5, 3),
    "Poisson": Poisson,
    "NegativeBinomial": lambda y: NegativeBinomial(y, 2.0),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_replicates_have_normal_scores_and_the_stored_form_is_the_same(make):
    rng, x = np.random.default_rng(0), [0.4, 0]
    first = make(3 + 0 * DATA)
    new = [make(first._replicate(x, MEAN, rng) + 0 * DATA) for _ in range(200)]
    z = np.array([each._scores(x, MEAN[SEEN], rng) for each in new])
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.001
    assert np.abs(np.corrcoef(z.T) - np.eye(6)).max() < 4 / np.sqrt(200)
    wrong = np.array([each._scores(x, 1.5 * MEAN[SEEN], rng) for each in new])
    assert stats.kstest(wrong.ravel(), "norm").pvalue < 0.001

    (record,) = codec.loads(codec.dumps(describe(new[0])))
    assert rebuild(record)(x, MEAN) == new[0](x, MEAN)
    if not getattr(first, "_dependence", None):
        assert new[0]._pointwise(x, MEAN[SEEN]).sum() == pytest.approx(new[0](x, MEAN))


def test_likelihoods_of_different_keys_add_up():
    terms = Normal({"u": DATA}, "a"), Poisson(pd.DataFrame({"v": [3, 1]})), LogNormal({"w": 2}, 1.0)
    outputs = {"u": MEAN, "v": np.array([2.0, 2]), "w": np.array(3.0)}
    expected = (
        np.nansum(stats.norm.logpdf(DATA, MEAN, 0.5))
        + stats.poisson.logpmf([3, 1], 2).sum()
        + stats.lognorm.logpdf(2, 1, scale=3)
    )
    assert sum(terms)._for_run(NAMES)([0.5, 0], outputs) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Normal(DATA, 1, correlation=1), "strictly between -1 and 1"),
        (lambda: Normal(DATA, 1, correlation=-1.5), "correlation holds -1.5"),
        (lambda: Normal(DATA, relative=-0.1), "relative holds -0.1"),
        (lambda: Normal(DATA, 0, relative=0), "both 0"),
        (lambda: Normal(DATA, 1, below=2), "1.2, which is below its detection limit"),
        (lambda: Normal(DATA, 1, above=5), "5.5, which is above its detection limit"),
        (lambda: Normal([1], 1, below=1, above=1), "Make below the smaller"),
        (lambda: Normal(DATA, 1, below=0, correlation=0.5), "do not go together"),
        (lambda: Normal(DATA, cov=np.eye(9), correlation=0.5), "do not go together"),
        (lambda: Normal(DATA, 1) + Poisson({"v": [1]}), "which outputs it is for"),
        (lambda: Normal({"v": [1]}, 1) + Poisson({"v": [1]}), "have data for 'v'"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(leapfit.InputError, match=message):
        make()
