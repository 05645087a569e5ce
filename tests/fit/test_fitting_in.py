"""With scikit-learn, and with the sampler."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import leapfit

ROWS = np.random.default_rng(0).normal(3, 2, (400, 1))


@pytest.fixture(scope="module")
def prior():
    return leapfit.fit(ROWS, seed=0, progress=False)


def test_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), leapfit.DensityEstimator(random_state=0))
    with pytest.raises(NotFittedError):
        pipeline[-1].score(ROWS)
    grid = {"densityestimator__bounds": [None, [(-50, 50)]]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(ROWS)
    assert search.best_score_ == pytest.approx(-stats.norm.entropy(), abs=4 * (0.5 / 400) ** 0.5)
    assert search.score_samples(ROWS).mean() == pytest.approx(search.score(ROWS))
    assert search.best_estimator_[-1].sample(5000, 0).std() == pytest.approx(1, abs=0.1)


def test_the_same_seed_gives_the_same_model(prior):
    estimator = leapfit.DensityEstimator(random_state=0).fit(ROWS)
    np.testing.assert_array_equal(estimator.score_samples(ROWS), prior.log_pdf(ROWS))
    assert estimator.score([[1], [4], [9]], sample_weight=[1, 3, 0]) == pytest.approx(
        prior.log_pdf([[1], [4], [4], [4]]).mean()
    )


def test_without_scikit_learn_all_other_names_are_there():
    source = """
import pydoc, sys
sys.modules["sklearn"] = None
import leapfit
from leapfit import *
assert sample.__doc__.splitlines()[0] in pydoc.render_doc(leapfit)
leapfit.DensityEstimator
"""
    errors = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True).stderr
    assert errors.endswith("DensityEstimator needs scikit-learn: install leapfit[sklearn].\n")


def test_a_short_run_warns_and_its_density_is_still_near_the_truth():
    truth = stats.gamma(3)
    result = leapfit.sample(
        lambda x: truth.logpdf(x[0]), [2.0], bounds=[(0, None)], names=["rate"], max_evals=500,
        ess=5000, seed=0, progress=False,
    )  # fmt: skip
    with pytest.warns(leapfit.LeapfitWarning, match="not converged"):
        model = result.density(effort=0.2, progress=False)
    assert (model.names, model.log_pdf(-0.1)) == (("rate",), -np.inf)
    points = truth.ppf((np.arange(2000) + 0.5) / 2000)
    assert np.mean(truth.logpdf(points) - model.log_pdf(points)) < 0.02


@pytest.mark.parametrize("role", ["prior in workers", "surrogate"])
def test_with_the_sampler(prior, role):
    def log_prob(x):
        return prior.log_pdf(x) - 0.5 * (x[0] / 2) ** 2

    settings = {"surrogate": prior} if role == "surrogate" else {"workers": 2}
    draws = leapfit.sample(log_prob, [1.0], ess=400, seed=0, progress=False, **settings).draws
    grid = np.linspace(-10, 12, 2000)
    weights = np.exp(prior.log_pdf(grid) - 0.5 * (grid / 2) ** 2)
    assert draws.mean() == pytest.approx(
        np.average(grid, weights=weights), abs=4 * draws.std() / 20
    )
