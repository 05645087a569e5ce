"""Whole numbers, categories, empty cells and anomalies."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.datasets import anes96

import leapfit

SITES = {"north": (0.5, 0.0), "=south": (0.3, 4.0), "east": (0.2, 2.0)}  # the share, and the mean


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    shares, means = np.transpose(list(SITES.values()))
    sites = rng.choice(3, 480, p=shares)
    table = pd.DataFrame({"site": np.array(list(SITES))[sites], "height": rng.normal(means[sites])})
    table["children"] = rng.binomial(3, 0.2 + 0.1 * means[sites])
    table.loc[:9, "height"], table.loc[10:12, "site"] = np.nan, None
    return leapfit.fit(table, drop_missing=True, seed=0, progress=False)


def test_no_synthetic_voter_is_impossible():
    table = anes96.load_pandas().data
    draws = leapfit.fit(table, seed=0, progress=False).sample(20_000, seed=0)
    draws = pd.DataFrame(draws, columns=table.columns)
    assert (draws.age % 1 == 0).all()
    assert draws.age.between(table.age.min(), table.age.max()).all()
    np.testing.assert_allclose(draws.logpopul, np.log(draws.popul + 0.1))
    for name in table.columns.drop("age"):
        assert set(draws[name]) <= set(table[name])
        shares, own = (one[name].value_counts(normalize=True) for one in (table, draws))
        assert (
            (own.reindex(shares.index, fill_value=0) - shares).abs()
            < 3 * np.sqrt(shares / len(table))
        ).all()
    errors = draws.corr("spearman") - table.corr("spearman")
    assert np.abs(errors).max(axis=None) < 3 / len(table) ** 0.5


def test_probabilities_of_discrete_columns_sum_to_one_and_match_the_draws(survey):
    heights, draws = np.linspace(-8, 12, 201), survey.sample(40_000, seed=0)
    cells = list(itertools.product(SITES, range(4)))
    rows = pd.DataFrame([(s, h, c) for s, c in cells for h in heights], columns=survey.names)
    masses = np.exp(survey.log_pdf(rows)).reshape(len(cells), -1).sum(1) / 10
    assert masses.sum() == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(
        draws.value_counts(["site", "children"])[cells] / 40_000, masses, atol=0.008
    )
    truth = [SITES[s][0] * stats.binom.pmf(c, 3, 0.2 + 0.1 * SITES[s][1]) for s, c in cells]
    assert (np.abs(masses - truth) < 4 * np.sqrt(np.divide(truth, 467))).all()


def test_text_is_a_category_everywhere(survey, tmp_path):
    assert survey.categories == {"site": ("=south", "east", "north")}
    given = survey.conditional({"site": "=south"}).sample(2000, seed=0)
    assert given.mean(0) == pytest.approx([4, 1.8], abs=4 / 140**0.5)
    holed = pd.DataFrame({"site": [None, "", "north"], "height": [4.5, -1, np.nan], "children": 1})
    filled = survey.impute(holed)
    assert filled.site.tolist() == ["=south", "north", "north"]
    assert filled.height[2] == pytest.approx(0, abs=0.4)
    survey.save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        leapfit.load(tmp_path / "model").sample(9, 0), survey.sample(9, 0)
    )
    assert "site: north" in survey._repr_html_()
    with jax.enable_x64(True):
        energy = float(jax.jit(lambda x: survey.energy(x))(np.array([2, 0.5, 1])))
    assert -energy == pytest.approx(survey.log_pdf({"site": "north", "height": 0.5, "children": 1}))
    with pytest.raises(leapfit.InputError, match="Choose from: =south, east, north"):
        survey.conditional({"site": "west"})


def test_a_value_never_seen_is_rare_but_not_impossible(survey):
    rows = pd.DataFrame({"site": ["north", "west", "north"], "height": 0.0, "children": [1, 1, 4]})
    assert np.isfinite(survey.log_pdf(rows)).all()
    usual, *rare = survey.tail_probability(rows)
    assert usual > 0.5 > 0.02 > max(rare)


def test_many_whole_numbers_keep_their_step_range_and_period():
    rng = np.random.default_rng(0)
    rows = np.c_[50 * rng.poisson(400, 400), np.round(rng.vonmises(0, 3, 400) * 180 / np.pi) % 360]
    model = leapfit.fit(rows, [(None, None), (0, 360)], [1], seed=0, progress=False)
    draws = model.sample(5000, seed=0)
    assert not (draws % [50, 1]).any()
    assert ((draws >= rows.min(0)) & (draws <= rows.max(0))).all()
    assert stats.ks_2samp(draws, rows).statistic.max() < 1.5 / 400**0.5


def test_tail_probabilities_are_calibrated_where_training_scores_are_not():
    """On short, wide tables, whose fits flatter their own rows."""
    rng, flagged, naive = np.random.default_rng(0), [], []
    for seed in range(6):
        mixing = rng.normal(size=(16, 16))
        rows, fresh = (rng.normal(size=(count, 16)) @ mixing for count in (150, 500))
        model = leapfit.fit(rows, seed=seed, progress=False, effort=0.3)
        flagged.append(np.mean(model.tail_probability(fresh) < 0.2))
        naive.append(np.mean(model.log_pdf(fresh) < np.quantile(model.log_pdf(rows), 0.2)))
    error = (0.2 * 0.8 / (6 * 30)) ** 0.5  # 30 rows are held out of each
    assert np.mean(flagged) == pytest.approx(0.2, abs=3 * error)
    assert np.mean(naive) > 0.2 + 3 * error
