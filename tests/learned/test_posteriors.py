"""The draws against known posteriors, and the checks against planted faults."""

import numpy as np
import pytest
from learned.cases import DATA, NOISE, gaussian, is_near, rows, run
from scipy import stats

from leapfit import NotConvergedWarning
from leapfit.core.settings import Settings
from leapfit.method.learned.curvature import Curvature
from leapfit.method.learned.outcomes import Divide
from leapfit.method.learned.summaries import Summaries


def test_failures_count_against_their_parameters():
    def failing(x, rng):
        if rng.random() > stats.norm.cdf(x[0], DATA[0], NOISE / 4):
            raise RuntimeError("stiff")
        return gaussian(x, rng)

    result, skewed = run(failing, max_evals=400), stats.skewnorm(4, DATA[0], NOISE)
    assert result.converged, result.reasons
    assert is_near(result, [skewed.mean(), DATA[1]], np.array([skewed.std(), NOISE]), 150)
    assert not is_near(result, DATA, NOISE, 150)
    assert "of simulations fail." in result.summary()


@pytest.mark.filterwarnings("ignore::leapfit.NotConvergedWarning")
def test_bce_finds_a_ring_that_the_base_cannot():
    def ring(x, rng):
        angle = rng.uniform(0, 2 * np.pi)
        return x + rng.normal(1, 0.1) * np.array([np.cos(angle), np.sin(angle)])

    def on_ring(result):  # the truth has 0.997
        return np.mean(np.abs(np.linalg.norm(rows(result) - DATA, axis=1) - 1) < 0.3)

    assert on_ring(run(ring, using=Settings(), max_evals=300)) > 0.85
    assert on_ring(run(ring)) < 0.6


@pytest.mark.parametrize(
    ("shift", "factor", "finding"),
    [(NOISE, 1, "posterior of a is too high"), (0, 2.5, "predicts fresh simulations badly")],
)
def test_fresh_simulations_expose_a_wrong_likelihood(shift, factor, finding):
    calls = []

    def changing(x, rng):
        calls.append(x)
        is_fresh = len(calls) > 140
        return (
            rng.normal(x + np.array([shift, 0]), factor * NOISE) if is_fresh else gaussian(x, rng)
        )

    with pytest.warns(NotConvergedWarning, match=finding):
        run(changing)


def test_data_that_no_simulation_comes_near():
    with pytest.warns(
        NotConvergedWarning, match="near the data: datum 2 is 1e.06.*widen the prior"
    ):
        result = run(data=[1.0, 1e6], priors={"a": stats.norm(), "b": stats.norm()})
    assert np.abs(result.calls()["b"]).max() < 8  # the data did not drag calls out of the prior


def centred(values):
    return values - values.mean(0)


def test_each_output_gets_the_scale_on_which_its_noise_is_gaussian():
    z = np.random.default_rng(0).normal(size=(2000, 3))
    outputs = np.c_[z[:, 0], (4 + z[:, 1]) ** 2, np.exp(5 * z[:, 2]), np.full(len(z), 7.5)]
    summaries = Summaries.fit(outputs, np.ones(len(z)), centred)
    assert summaries.powers[:3].tolist() == [1, 0.5, 0]
    assert np.isfinite(summaries(outputs)).all()


def test_long_outputs_keep_their_level_and_their_noise():
    rng = np.random.default_rng(0)
    level, log_noise = rng.normal(size=(2, 400))
    outputs = rng.normal(3 * level[:, None], np.exp(log_noise / 3)[:, None], (400, 300))

    def residuals(values):
        return centred(values) - np.outer(level, level @ centred(values)) / (level @ level)

    values = Summaries.fit(outputs, np.ones(400), residuals)(outputs)[0]
    assert values.shape[1] <= 3
    assert abs(np.corrcoef(values[:, 0], level)[0, 1]) > 0.99
    assert np.corrcoef(values[:, -1], log_noise)[0, 1] > 0.98


def test_extinctions_are_set_apart_and_one_cloud_is_not():
    rng = np.random.default_rng(0)
    spreads, weights = rng.random(300) < 0.7, np.ones(300)
    outputs = rng.poisson(np.where(spreads[:, None], [20, 200, 50], 0.3)).astype(float)
    observed = outputs[spreads][0]
    assert (Divide.find(outputs, weights, observed, 30)(outputs) == spreads).all()
    assert Divide.find(outputs[spreads], weights[spreads], observed, 30) is None


def test_extinctions_are_set_apart_from_outbreaks_of_every_size():
    rng = np.random.default_rng(0)
    sizes = rng.normal(9, 3, 600).clip(3.5) ** 2 * (rng.random(600) < 0.7)
    outputs = rng.poisson(np.outer(sizes, [1, 4, 2]) + 0.1).astype(float)
    divide = Divide.find(outputs, np.ones(600), np.array([80.0, 320, 160]), 30)
    assert (divide(outputs) == (sizes > 0)).all()


def test_curved_noise_is_straightened_and_gaussian_noise_is_left():
    z, weights = np.random.default_rng(0).normal(size=(500, 3)) * [3, 2, 0.1], np.ones(500)
    curved = z + np.outer(z[:, 0] ** 2 / 20, [0, 0, 1])
    assert Curvature.fit(curved, 0 * z, weights, centred)(curved)[:, 2].std() < 0.15
    assert Curvature.fit(z, 0 * z, weights, centred) is None
