"""From the priors alone: modes that no guess points to, and mass that a surrogate could miss."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sampler.truth import assert_evidence, normal, sample, z_score
from scipy import special, stats

import leapfit
from leapfit.core.settings import Settings, using
from leapfit.likelihoods import Normal

TIMES = np.sort(np.random.default_rng(0).uniform(0, 6, 25))
WAVE = np.sin(2.3 * TIMES) + 0.2 * np.random.default_rng(1).normal(size=25)


def assert_share(inside, expected):
    assert abs(z_score(inside, expected)) < 4 < abs(z_score(inside, 1.5 * expected))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("guess", [None, [9.6]])
def test_a_frequency_among_its_side_lobes(seed, guess):
    def log_prob(x):
        return normal((WAVE - np.sin(x[0] * TIMES)) / 0.2)

    result = sample(log_prob, guess, priors={"rate": (0.1, 12)}, seed=seed, ess=100)
    grid = np.linspace(0.1, 12, 20_000)
    mean = special.softmax([log_prob([each]) for each in grid]) @ grid
    assert result.converged
    assert mean == pytest.approx(2.3, abs=0.05)
    assert abs(z_score(result.draws[..., 0], mean)) < 4


def test_staying_near_a_guess_is_said_in_the_summary_and_the_evidence():
    def log_prob(x):
        return np.logaddexp(normal(x - 30), normal(x + 30))

    near = sample(log_prob, [30.0], bounds=[(-50, 50)], multimodal=False, ess=100)
    no_box = sample(log_prob, [30.0], ess=100)
    searched = sample(log_prob, [30.0], bounds=[(-50, 50)], ess=100)
    for result, is_whole in (near, False), (no_box, False), (searched, True):
        text = " ".join(result.summary().split())
        assert ("Only the region near the guess" in text) != is_whole
        assert ("only the modes that were found" in text) != is_whole
        assert_evidence(result, math.log(2 * math.pi) / 2 + is_whole * math.log(2))


def test_eight_equal_modes_in_a_cube():
    def log_prob(x):
        return normal((np.abs(x) - 3) / 0.3)

    result = sample(log_prob, None, prior_transform=lambda u: 12 * u - 6, names=list("abc"))
    assert result.converged
    assert "Found 8 modes" in result.summary()
    assert_evidence(result, 3 * math.log(2 * 0.3 * math.sqrt(2 * math.pi) / 12))


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5], [0, 3, 1, 4, 2, 5]])
def test_components_that_trade_places_are_found_by_one_fit(order):
    times, sizes_and_rates = np.geomspace(0.02, 20, 30), np.argsort(order)

    def light(x):
        sizes, rates = x[sizes_and_rates].reshape(2, 3)
        return np.log(np.exp(-np.outer(times, rates)) @ sizes)

    def orders_met(settings):
        bounds = np.repeat([(0.1, 9), (0.05, 20)], 3, axis=0)[order]
        with using(replace(settings, agreeing_fits=0, scattered_draws=0)):
            sampler = leapfit.Sampler(truth, bounds=bounds, log_prob=likelihood, seed=0)
        while not hasattr(sampler._run.state, "proposal"):
            for request in sampler.ask():
                sampler.tell(request.id, light(request.point))
                if likelihood(request.point, light(request.point)) > 0:
                    yield tuple(request.point[sizes_and_rates[3:]].argsort())

    truth = np.array([1, 2, 3, 0.1, 1, 10])[order]
    likelihood = Normal(light(truth), sd=0.01)
    assert len({*orders_met(Settings())}) == 6
    assert len({*orders_met(Settings(exchanges=False))}) == 1


def squared(x):
    return np.array([x[0] ** 2, x[1]])


def mirrored(form, datum, low=-5, **options):
    likelihood, priors = Normal([datum, 1.0], sd=0.1), {"a": (low, 5), "b": (-5, 5)}
    if form == "simulator":
        return sample(likelihood, None, priors=priors, simulator=squared, **options)
    return sample(lambda x: likelihood(x, squared(x)), None, priors=priors, **options)


@pytest.mark.parametrize("form", ["simulator", "function"])
def test_a_warm_start_keeps_both_modes_and_finds_one_that_the_prior_now_allows(form):
    both, one = mirrored(form, 4.0, ess=200), mirrored(form, 4.0, low=0, ess=200)
    for earlier, search in (both, None), (both, False), (one, None):
        result = mirrored(form, 4.05, warm_start=earlier, multimodal=search, ess=300)
        assert result.converged
        assert_share(result.draws[..., 0] > 0, 0.5)
        assert (np.diff(result.draws[..., 0] > 0).sum(1) > 0).all()  # every chain jumps


@pytest.mark.parametrize(("dim", "approximate"), [(2, False), (6, False), (6, True)])
def test_a_wide_half_under_a_narrow_peak(dim, approximate):
    def log_prob(x):
        return np.logaddexp(normal(x), normal(x / 5) - dim * math.log(5))

    result = sample(
        log_prob,
        np.ones(dim),
        approximate=approximate,
        ess=300,
        max_evals=1_500 if approximate else 14_000,
    )
    edge = 5 * dim
    outside = (stats.chi2.sf(edge, dim) + stats.chi2.sf(edge / 25, dim)) / 2
    assert result.converged or approximate
    if result.converged:
        assert_share(np.sum(result.draws**2, axis=-1) > edge, outside)


@pytest.mark.parametrize("edge", [0.0, -2.2])
def test_approximate_draws_at_a_wall_do_not_converge(edge):
    def log_prob(x):
        return normal(x) if x[0] > edge else -np.inf

    result = sample(log_prob, [1.0, 1.0], approximate=True, ess=100)
    assert not result.converged
    assert "some draws may be impossible" in " ".join(result.reasons)


def test_the_outer_tails_of_an_approximate_enzyme_fit():
    """NIST's MGH09. In the truth, `a` and `sd` have closed forms, and the rest are weighted."""
    table = json.loads((Path(__file__).parents[2] / "benchmarks/data/nist.json").read_text())
    t, y = np.array(table["MGH09"]["x"]), np.array(table["MGH09"]["y"])

    def shape(b, c, d):
        return (t * t + t * b) / (t * t + t * c + d)

    priors = {"a": (0, 1)} | dict.fromkeys("bcd", (0, 5)) | {"sd": stats.loguniform(1e-3, 0.1)}
    rough = sample(
        Normal(y, sd="sd"), None, simulator=lambda x: x[0] * shape(*x[1:]), priors=priors,
        slow=list("abcd"), approximate=True, ess=600,
    )  # fmt: skip
    assert rough.converged

    rng = np.random.default_rng(0)
    roots = rng.random((3, 1_000_000, 1))  # most of the mass is near zero
    curves = shape(*5 * roots**2)
    norms = np.linalg.norm(curves, axis=1)
    squares = y @ y - (curves @ y / norms) ** 2
    sd = np.sqrt(squares / rng.chisquare(len(y) - 1, len(norms)))
    a = rng.normal(curves @ y / norms**2, sd / norms)
    weights = roots.prod(0)[:, 0] * squares ** ((1 - len(y)) / 2) / norms
    weights *= (a > 0) & (a < 1) & (sd > 1e-3) & (sd < 0.1)
    truth, worth = np.c_[a, 5 * roots[..., 0].T ** 2, sd], weights.sum() ** 2 / (weights @ weights)
    low, high = np.quantile(truth, [0.025, 0.975], axis=0, weights=weights, method="inverted_cdf")
    shares = np.array([(rough.draws < low).mean((0, 1)), (rough.draws > high).mean((0, 1))])
    assert worth > 2_000
    assert np.abs(shares - 0.025).max() < 3.5 * math.sqrt(0.025 * (1 / worth + 1 / rough.ess))


def test_a_search_that_the_budget_cuts_short_denies_convergence():
    def log_prob(x):
        return normal(x) + 8 * np.cos(4 * x).sum()

    result = sample(log_prob, None, bounds=[(-20, 20)] * 4, max_evals=1_500, ess=50)
    assert not result.converged
    assert "search for modes was inconclusive" in " ".join(result.reasons)


@pytest.mark.parametrize("budget", [900, 8_000])
def test_two_modes_converge_only_once_a_narrow_third_has_been_looked_for(budget):
    def log_prob(x):
        return np.logaddexp(normal(x - 4), normal(x + 4))

    with using(Settings(agreeing_fits=4, scattered_draws=250)):
        result = sample(log_prob, [4, 4], bounds=[(-10, 10)] * 2, ess=50, max_evals=budget)
    assert "Found 2 modes" in result.summary()
    assert result.converged == (budget > 900)
    assert result.converged or "inconclusive" in " ".join(result.reasons)


def test_calls_that_the_draws_do_not_need_finish_an_inconclusive_search():
    def log_prob(x):
        return normal((WAVE - np.sin(x[0] * TIMES)) / 0.2)

    with using(Settings(search_share=0.02)):
        result = sample(log_prob, None, priors={"rate": (1, 4)}, ess=100, max_evals=4_000)
    stages = result.calls()["stage"].to_numpy()
    first, last = np.flatnonzero(stages == "explore")[0], np.flatnonzero(stages == "climb")[-1]
    assert result.converged
    assert first < 200 < last


def test_a_stored_run_near_a_guess_goes_on_to_search(tmp_path):
    def log_prob(x):
        return np.logaddexp(normal(x - 30), normal(x + 30))

    options = {"bounds": [(-50, 50)], "store": tmp_path / "run.db", "ess": 200}
    near = sample(log_prob, [30.0], multimodal=False, **options)
    whole = sample(log_prob, [30.0], **options)
    assert (near.draws > 0).all()
    assert whole.converged
    assert_share(whole.draws[..., 0] > 0, 0.5)
    assert len(leapfit.load(options["store"]).calls()) == whole.n_evals > near.n_evals
