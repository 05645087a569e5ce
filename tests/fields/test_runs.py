"""A whole run on a field, against quadrature; and what is made of its draws."""

import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot
from scipy import special, stats

import leapfit

CELLS = np.indices((6, 10)).reshape(2, -1).T
PRIOR = np.exp(-np.linalg.norm(CELLS[:, None] - CELLS, axis=-1) / 4)
# Two averages of the field, each measured six times through a curve, with a gain.
AVERAGES = np.array([CELLS[:, 1] < 3, CELLS[:, 1] > 6]) / 18
DATA = np.array([[1.9, 1.4, 1.6, 1.8, 1.5, 1.3], [0.7, 0.4, 0.9, 0.8, 0.5, 0.9]])
GAIN, NOISE = stats.lognorm(0.2), stats.uniform(0.1, 0.4)
NAMES = tuple(f"k{i}" for i in range(60))


def simulate(x):
    return np.repeat(x[60] * np.exp(AVERAGES @ x[:60])[:, None], 6, axis=1)


def run(**options):
    priors = {NAMES: stats.multivariate_normal(None, PRIOR), "gain": GAIN, "noise": NOISE}
    return leapfit.sample(
        leapfit.likelihoods.Normal(DATA, sd="noise"), simulator=simulate, priors=priors,
        slow=[*NAMES, "gain"], ess=100, seed=0, progress=False, **options,
    )  # fmt: skip


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    store = tmp_path_factory.mktemp("field") / "run.db"
    return run(approximate=True, max_evals=400, store=store), run(store=store), store


@pytest.fixture(scope="module")
def truth():
    """The mean and spread of each parameter, and the evidence, by importance sampling."""
    rng, covariance = np.random.default_rng(0), AVERAGES @ PRIOR @ AVERAGES.T
    averages = rng.multivariate_normal([0, 0], covariance, 1_000_000)
    gain, noise = (each.rvs(len(averages), random_state=rng) for each in (GAIN, NOISE))
    misses = DATA.mean(1) - gain[:, None] * np.exp(averages)
    squares = 6 * np.sum(misses**2 + DATA.var(1), axis=1)
    logs = -squares / (2 * noise**2) - 12 * np.log(noise * np.sqrt(2 * np.pi))
    weights, rows = special.softmax(logs), np.c_[averages, gain, noise]
    mean, spread = weights @ rows, np.cov(rows.T, aweights=weights)
    lift = np.linalg.solve(covariance, AVERAGES @ PRIOR).T
    cells = np.diag(PRIOR + lift @ (spread[:2, :2] - covariance) @ lift.T)
    sd = np.sqrt(np.r_[cells, np.diag(spread)[2:]])
    return np.r_[lift @ mean[:2], mean[2:]], sd, special.logsumexp(logs) - np.log(len(logs))


def test_an_approximate_run_goes_on_to_exact_draws(runs, truth):
    (quick, result, _), (mean, sd, evidence) = runs, truth
    assert not quick.exact
    assert quick.n_evals <= 400
    assert np.isfinite(quick.surrogate_error)
    assert result.exact
    assert result.converged
    assert result.n_evals < 2_000
    draws, error = result.draws.reshape(-1, 62), 1 / np.sqrt(result.ess)
    assert np.abs((draws.mean(0) - mean) / sd).max() < 4 * error
    assert np.abs(draws.std(0) / sd - 1).max() < 3 * error
    assert (
        np.abs(np.r_[np.zeros(60), GAIN.mean(), NOISE.mean()] - mean).max() > 4 * error * sd.min()
    )
    assert result.log_evidence == pytest.approx(evidence, abs=4 * result.log_evidence_error + 0.03)


def test_the_summary_has_one_row_for_the_field(runs):
    text = leapfit.load(runs[2]).summary()
    assert "k (average of 60)" in text
    assert "gain" in text
    assert len(text.splitlines()) < 25


def test_labelled_exports_have_one_variable_and_tables_every_cell(runs, tmp_path):
    result = runs[1]
    result.export(tmp_path / "draws.nc")
    with xr.open_dataset(tmp_path / "draws.nc", group="posterior", engine="h5netcdf") as saved:
        assert list(saved) == ["k", "gain", "noise"]
        np.testing.assert_array_equal(saved["k"], result.draws[..., :60])
    assert set(NAMES) < set(result.to_dataframe())


def test_the_picture_finds_the_grid(runs):
    result = runs[1]
    (image,) = result.plot_field().axes[0].images
    np.testing.assert_allclose(image.get_array(), result.draws.mean((0, 1))[:60].reshape(6, 10))
    assert not result.plot_field(shape=60).axes[0].images
    with pytest.raises(leapfit.InputError, match="has 60 cells"):
        result.plot_field(shape=(7, 9))
    pyplot.close("all")
