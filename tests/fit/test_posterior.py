"""The density of a run, from draws and calls whose truth is known."""

import numpy as np
import pytest
from scipy import stats

import leapfit
from leapfit.core.space import Space
from leapfit.density.posterior import posterior_density

from .conftest import without_networks

SPACE = Space.parse(
    6,
    [(None, None), (None, None), (0, None), (0, 360), (None, None), (None, None)],
    [3],
    ["along", "across", "rate", "phase", "fixed", "edge"],
)
FREE = [0, 1, 2, 3, 5]
FAILS_PAST = 1.0  # in `edge`


def draw(rng, count, width=1.0):
    """A banana, a positive rate, an angle across its seam, a fixed number and a plain one."""
    along, across, rate, edge = width * rng.normal(size=(4, count))
    phase = np.degrees(rng.vonmises(along / 2, 4 / width**2)) % 360
    bent = along**2 + 0.3 * across
    return np.column_stack([along, bent, np.exp(rate / 2), phase, np.full(count, 7.0), edge])


def log_pdf(x):
    along, bent, rate, phase, _, edge = x.T
    logs = stats.norm.logpdf([along, edge]).sum(0) + stats.norm.logpdf(bent, along**2, 0.3)
    logs += stats.vonmises.logpdf(np.radians(phase), 4, along / 2) + np.log(np.pi / 180)
    return logs + stats.lognorm.logpdf(rate, 0.5) - stats.norm.logcdf(FAILS_PAST)


def exact(rng, count):
    rows = draw(rng, count)
    return rows[rows[:, 5] < FAILS_PAST]


def fitted(value):
    """With a huge constant, failed calls, a call at a wall, a wild one and one out of bounds."""
    rng = np.random.default_rng(0)
    draws, points = exact(rng, 1000), draw(rng, 1500, 1.3)
    at_points = np.where(points[:, 5] < FAILS_PAST, value(points), np.nan)
    points[:3, 2], at_points[:3] = [50, 1e200, -1], [-np.inf, -1e300, 0]
    return posterior_density(
        SPACE, draws, value(draws) - 1e9, points, at_points - 1e9, effort=0.5, progress=False
    )


def divergences(model):
    """Of the model, and of what the draws alone gave it."""
    fresh = exact(np.random.default_rng(1), 10_000)
    models = model, without_networks(model)
    return [np.mean(log_pdf(fresh) - one.log_pdf(fresh[:, FREE])) for one in models]


def test_true_values_halve_the_divergence_and_failed_places_stay_empty(tmp_path):
    model = fitted(log_pdf)
    assert model.names == ("along", "across", "rate", "phase", "edge")
    with_values, without = divergences(model)
    assert 0 < with_values < without / 2
    # The values alone would go on smoothly past the edge, where a sixth of that Gaussian lies.
    draws = model.sample(2000, seed=0)
    assert np.mean(draws[:, 4] > FAILS_PAST) < stats.norm.sf(FAILS_PAST) / 4
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        leapfit.load(tmp_path / "model").log_pdf(draws), model.log_pdf(draws)
    )


def test_values_that_contradict_the_draws_are_overruled():
    with_values, without = divergences(fitted(lambda x: log_pdf(x) + 2 * x[:, 0]))
    assert with_values < without + 0.02  # to follow them would cost 2 nats


def test_whole_numbers_stay_whole():
    counts = np.random.default_rng(0).poisson(2, (400, 1)).astype(float)
    values = stats.poisson.logpmf(counts[:, 0], 2)
    model = posterior_density(Space.parse(1), counts, values, counts, values, progress=False)
    assert set(model.sample(1000, seed=0).flat) <= set(counts.flat)
    np.testing.assert_allclose(np.exp(model.log_pdf([0, 1])), stats.poisson.pmf([0, 1], 2), 0.3)


@pytest.mark.parametrize(("count", "message"), [(0, "no two different"), (10, "let it go on")])
def test_too_few_draws_are_refused(count, message):
    draws = draw(np.random.default_rng(0), count)
    with pytest.raises(leapfit.InputError, match=message):
        posterior_density(SPACE, draws, log_pdf(draws), draws, log_pdf(draws))
