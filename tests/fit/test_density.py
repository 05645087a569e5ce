"""A fitted model against the truth, and against quadrature."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from statsmodels.datasets import macrodata

import leapfit

from .conftest import without_networks


def divergence(case):
    fresh = case.draw(np.random.default_rng(1), 5000)
    return np.mean(case.log_pdf(fresh) - case.model.log_pdf(fresh))


def cell_masses(model, first, second):
    """By the midpoint rule, between the given edges."""
    middles = np.meshgrid(
        *((edges[1:] + edges[:-1]) / 2 for edges in (first, second)), indexing="ij"
    )
    heights = np.exp(model.log_pdf(np.stack(middles, -1).reshape(-1, 2))).reshape(middles[0].shape)
    return heights * np.outer(np.diff(first), np.diff(second))


def assert_draws_follow(model, masses, first, second):
    """A chi-squared test on blocks of cells. Its control, a table 6% out in stripes, must fail."""
    draws = model.sample(40_000, seed=0)
    seen = np.histogram2d(*draws.T, [first[::20], second[::20]])[0]
    expected = len(draws) * masses.reshape(len(seen), 20, -1, 20).sum((1, 3))
    full = expected > 20

    def p_value(expected):
        return stats.chi2.sf(((seen - expected)[full] ** 2 / expected[full]).sum(), full.sum())

    assert p_value(expected) > 1e-3
    assert p_value(expected * np.resize([0.94, 1.06], (len(seen), 1))) < 1e-3


def test_bce_improves_on_the_base_at_sharp_edges(modes):
    fresh = modes.draw(np.random.default_rng(1), 5000)
    gains = modes.model.log_pdf(fresh) - without_networks(modes.model).log_pdf(fresh)
    assert gains.mean() > max(0.005, 4 * gains.std() / len(gains) ** 0.5)
    assert modes.model.gain > 0.005
    assert divergence(modes) < 0.05


def test_an_open_density_integrates_to_one_and_its_draws_follow_it(modes):
    edges = [unit * np.linspace(-4, 12, 401) for unit in modes.units]
    masses = cell_masses(modes.model, *edges)
    assert 0 < modes.model.normaliser_error < 0.002
    assert masses.sum() == pytest.approx(1, abs=4 * modes.model.normaliser_error + 3e-4)
    assert_draws_follow(modes.model, masses, *edges)


def test_weights_set_the_share_of_each_mode(modes):
    share = (modes.model.sample(20_000, seed=1)[:, 0] < 3e25).mean()
    assert share == pytest.approx(0.75, abs=4 * (0.75 * 0.25 * (1 / 20_000 + 1 / 4800)) ** 0.5)


def test_bounds_and_periods(cylinder):
    model = cylinder.model
    edges = special.ndtr(np.linspace(-5, 5, 401)), np.linspace(0, 24, 201)
    masses = cell_masses(model, *edges)
    assert masses.sum() == pytest.approx(1, abs=4 * model.normaliser_error + 5e-4)
    assert_draws_follow(model, masses, *edges)
    assert divergence(cylinder) < 0.03
    draws = model.sample(20_000, seed=2)
    assert ((draws >= 0) & (draws <= [1, 24])).all()
    assert (model.log_pdf([[-1e-12, 3], [1.001, 3], [np.inf, 3]]) == -np.inf).all()
    assert np.isfinite(model.log_pdf([[0, 3], [1, 3]])).all()
    np.testing.assert_allclose(model.log_pdf([[0.2, 24], [0.2, -48]]), model.log_pdf([0.2, 0]))


@pytest.mark.usefixtures("_unoptimised")
def test_far_points_are_finite_and_falling(modes):
    for direction in np.random.default_rng(0).normal(size=(10, 2)):
        points = np.geomspace(100, 1e200, 100)[:, None] * direction * modes.units
        values = modes.model.log_pdf(points)
        assert np.isfinite(values).all()
        assert (np.diff(values) < 0).all()
        assert np.isfinite(modes.model.grad_log_pdf(points)).all()


@pytest.mark.usefixtures("_unoptimised")
def test_gradient_and_energy_match_log_pdf(cylinder):
    model, points = cylinder.model, cylinder.draw(np.random.default_rng(3), 20)
    steps = 1e-6 * np.eye(2)
    slopes = [
        (model.log_pdf(points + step) - model.log_pdf(points - step)) / 2e-6 for step in steps
    ]
    np.testing.assert_allclose(model.grad_log_pdf(points), np.transpose(slopes), 1e-4, 1e-5)
    assert isinstance(model.energy, leapfit.Energy)
    for double, tolerance in [(True, 1e-10), (False, 1e-3)]:
        with jax.enable_x64(double):
            energy = float(jax.jit(lambda x: model.energy(x))(points[0]))
        assert -energy == pytest.approx(model.log_pdf(points[0]), abs=tolerance)


@pytest.mark.usefixtures("_unoptimised")
def test_a_row_scores_the_same_alone_as_in_a_table(modes, cylinder):
    """A lone point is scored by compiled code, and a short table in NumPy."""
    for case in modes, cylinder:
        points = case.draw(np.random.default_rng(4), 8)
        points[:4] *= [[-1, 1], [1e3, 1], [1e250, 1], [np.inf, 1]]
        alone = [case.model.log_pdf(point) for point in points]
        np.testing.assert_allclose(case.model.log_pdf(points), alone, 1e-10)


def test_columns_are_matched_by_name(modes):
    model, points = modes.model, modes.draw(np.random.default_rng(2), 5)
    table = pd.DataFrame({"label": "a", "length": points[:, 1], "mass": points[:, 0]})
    np.testing.assert_array_equal(model.log_pdf(table), model.log_pdf(points))
    assert model.log_pdf(table.iloc[0]) == model.log_pdf(points[0])
    assert model.log_pdf(points[:0]).shape == (0,)
    with pytest.raises(leapfit.InputError, match="lacks mass"):
        model.log_pdf(table[["length"]])
    with pytest.raises(leapfit.InputError, match="has 2 columns"):
        model.log_pdf(np.zeros((4, 3)))
    with pytest.raises(leapfit.InputError, match="length, row 1"):
        model.grad_log_pdf([[0, 0], [0, np.nan]])


@pytest.mark.parametrize(
    ("truth", "count", "bounds", "most"),
    [
        (stats.cauchy(), 1000, None, 0.05),
        (stats.lognorm(4), 1000, [(0, None)], 0.02),
        (stats.weibull_max(1, loc=5), 100, [(None, 5)], 0.1),
    ],
)
def test_one_awkward_column(truth, count, bounds, most):
    model = leapfit.fit(truth.rvs(count, random_state=0), bounds, seed=0, progress=False)
    levels = (np.arange(20_000) + 0.5) / 20_000
    gaps = truth.logpdf(truth.ppf(levels)) - model.log_pdf(truth.ppf(levels))
    assert -4 * model.normaliser_error < gaps.mean() < most
    assert stats.kstest(model.sample(5000, seed=0)[:, 0], truth.cdf).statistic < 2 / count**0.5


def test_a_chain_with_repeats_is_not_learned_by_heart(capsys):
    rng, chain = np.random.default_rng(0), [0.0]
    for step, luck in zip(30 * rng.normal(size=8000), rng.exponential(size=8000), strict=True):
        chain.append(chain[-1] + step * (luck > ((chain[-1] + step) ** 2 - chain[-1] ** 2) / 2))
    model, fresh = leapfit.fit(chain, seed=0), rng.normal(size=5000)
    assert np.mean(stats.norm.logpdf(fresh) - model.log_pdf(fresh)) < 10 / len(set(chain))
    assert "held-out log-likelihood" in capsys.readouterr().err


@pytest.mark.filterwarnings("error")
def test_the_values_of_a_discrete_column_keep_their_probabilities():
    counts = np.random.default_rng(0).binomial(3, 0.4, 1000)
    model = leapfit.fit(pd.Series(counts, name="children"), seed=0, progress=False)
    draws = model.sample(20_000, seed=0)
    shares = [(draws == value).mean() for value in range(4)]
    np.testing.assert_allclose(shares, np.bincount(counts) / 1000, atol=0.02)
    np.testing.assert_allclose(np.exp(model.log_pdf(range(4))), shares, atol=0.01)


def test_a_short_table_of_few_columns_is_fitted_by_the_base_alone():
    truth = stats.multivariate_normal(cov=0.5 + 0.5 * np.eye(5), seed=0)
    model, fresh = leapfit.fit(truth.rvs(300), seed=0, progress=False), truth.rvs(5000)
    assert "correcting network" not in model.history
    # The best Gaussian loses about half its 20 parameters over the rows, or 0.033.
    assert 0 < np.mean(truth.logpdf(fresh) - model.log_pdf(fresh)) < 0.12


def test_a_short_table_of_many_columns_gains_from_a_correction():
    """Twelve quarterly series of the US economy, from 142 rows."""
    rows = np.random.default_rng(1).permutation(macrodata.load_pandas().data.values[:, 2:])
    model = leapfit.fit(rows[:142], seed=0, progress=False)
    gains = model.log_pdf(rows[142:]) - without_networks(model).log_pdf(rows[142:])
    assert gains.mean() > gains.std() / len(gains) ** 0.5


def test_the_base_follows_a_funnel_in_six_correlated_columns():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(5, 5))

    def draw(count):
        depth, white = rng.normal(size=(count, 1)), rng.normal(size=(count, 5))
        log_pdf = stats.norm.logpdf(np.hstack([depth, white])).sum(1) - 5 * depth[:, 0] / 2
        rows = np.hstack([np.exp(depth / 2) * white @ mixing, depth])
        return rows, log_pdf - np.linalg.slogdet(mixing)[1]

    model, (fresh, log_pdf) = leapfit.fit(draw(1500)[0], seed=0, progress=False), draw(20_000)
    log_ratios = model.log_pdf(fresh) - log_pdf
    assert -0.15 < log_ratios.mean() < 0
    assert np.exp(log_ratios).mean() == pytest.approx(1, abs=0.04)
    assert abs(stein_discrepancy(model, model.sample(20_000, seed=0))) < 4


def stein_discrepancy(model, draws):
    """In standard errors. Stein's identity ties a density's draws to its gradient."""
    products = (draws * model.grad_log_pdf(draws)).sum(1) + draws.shape[1]
    return products.mean() / products.std() * len(draws) ** 0.5


def test_the_correction_finds_the_edges_that_the_base_misses(shell):
    model, fresh = shell.model, shell.draw(np.random.default_rng(1), 20_000)
    log_ratios = model.log_pdf(fresh) - shell.log_pdf(fresh)
    gains = model.log_pdf(fresh) - without_networks(model).log_pdf(fresh)
    assert gains.mean() > 0.1
    assert model.gain == pytest.approx(gains.mean(), abs=4 * gains.std() / 600**0.5)
    # The mass where the truth has any, by importance sampling and by counting draws.
    draws, bare_draws = (one.sample(10_000, seed=0) for one in (model, without_networks(model)))
    inside, ratios = np.isfinite(shell.log_pdf(draws)), np.exp(log_ratios)
    error = np.hypot(ratios.std() / len(ratios) ** 0.5, inside.std() / len(inside) ** 0.5)
    assert ratios.mean() == pytest.approx(inside.mean(), abs=4 * (error + model.normaliser_error))
    bare = np.isfinite(shell.log_pdf(bare_draws))
    assert ratios.mean() != pytest.approx(bare.mean(), abs=4 * (error + model.normaliser_error))
    assert abs(stein_discrepancy(model, draws)) < 4 < abs(stein_discrepancy(model, bare_draws))


def test_a_conditional_and_an_empty_cell_agree_with_the_joint_density(shell):
    """Here the joint density is a blend, with a correction that matters."""
    model, line = shell.model, np.linspace(-3, 3, 2401)
    joint = model.log_pdf(np.c_[np.tile([0.3, 0.2, -0.3, 0.1], (len(line), 1)), line])
    log_mass = special.logsumexp(joint) + np.log(line[1] - line[0])
    given = model.conditional({0: 0.3, 1: 0.2, 2: -0.3, 3: 0.1})
    errors = (given.log_pdf(line) - joint + log_mass)[joint > joint.max() - 2]
    assert np.abs(np.median(errors)) < 4 * given.normaliser_error < 0.04
    assert model.log_pdf([0.3, 0.2, -0.3, 0.1, np.nan]) == pytest.approx(log_mass, abs=0.15)


@pytest.mark.usefixtures("_unoptimised")
@pytest.mark.parametrize("case", ["modes", "cylinder"])
def test_a_model_survives_saving_and_pickling(case, request, tmp_path):
    model = request.getfixturevalue(case).model
    points = model.sample(20, seed=0)
    values = model.log_pdf(points)
    model.save(tmp_path / "model")
    for copy in leapfit.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.log_pdf(points), values)
        np.testing.assert_array_equal(copy.sample(20, seed=0), points)
        np.testing.assert_equal(copy.history, model.history)
        assert (copy.names, copy.normaliser_error) == (model.names, model.normaliser_error)


@pytest.mark.parametrize("objective", ["nce", "kernel-finite"])
def test_another_objective_improves_on_the_base_and_is_normalised(objective):
    """On a blurred sphere in five columns, which no few ellipsoids can follow."""
    rng = np.random.default_rng(0)
    radii = rng.normal(1, 0.1, (1500, 1))
    rows = radii * stats.uniform_direction(5).rvs(len(radii), random_state=rng)
    model = leapfit.fit(rows[:1000], objective=objective, seed=0, progress=False, effort=0.5)
    bare = without_networks(model)
    gains = model.log_pdf(rows[1000:]) - bare.log_pdf(rows[1000:])
    assert gains.mean() > max(0.05, 4 * gains.std() / len(gains) ** 0.5)
    draws = bare.sample(20_000, seed=0)
    ratios = np.exp(model.log_pdf(draws) - bare.log_pdf(draws))
    error = np.hypot(ratios.std() / len(ratios) ** 0.5, model.normaliser_error)
    assert ratios.mean() == pytest.approx(1, abs=4 * error)
