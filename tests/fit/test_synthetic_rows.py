"""Groups, point masses, rules, dates and gaps, against the table's own statistics."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leapfit
from leapfit.density.training import tilt

DRAWS = 20_000


def fitted(table, in_full=False, count=DRAWS):
    """Most of these need only a quick base, which saves compiling."""
    with pytest.MonkeyPatch.context() as patch:
        if not in_full:
            patch.setattr(tilt, "_FEWEST_ROWS", np.inf)
        model = leapfit.fit(table, seed=0, progress=False, effort=1 if in_full else 0.4)
    draws = pd.DataFrame(model.sample(count, seed=0), columns=model.names)
    return SimpleNamespace(table=table, model=model, draws=draws)


def is_like(drawn, own):
    """Whether draws are as close to the table's cells as a fresh sample of the truth would be."""
    return stats.ks_2samp(drawn, own, method="asymp").pvalue > 0.01


def share_is_like(drawn, own):
    return abs(drawn.mean() - own.mean()) < 2 * own.std() / len(own) ** 0.5


@pytest.fixture(scope="module")
def claims():
    """Mostly zeros with a long tail, which depend on a group and on a risk."""
    rng = np.random.default_rng(0)
    is_van, risk = rng.random(2000) < 0.3, rng.normal(size=2000)
    paid = (rng.random(2000) < 0.08 + 0.2 * is_van) * rng.lognormal(5 + risk, 0.8)
    return fitted(
        pd.DataFrame({"kind": np.where(is_van, "van", "car"), "risk": risk, "paid": paid})
    )


@pytest.fixture(scope="module")
def stays():
    """Dates in an order, as text and as timestamps."""
    rng = np.random.default_rng(0)
    arrive = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(90, size=1500), "D")
    leave = arrive + pd.to_timedelta(rng.geometric(0.15, 1500), "D")
    return fitted(pd.DataFrame({"arrive": arrive.strftime("%d/%m/%Y"), "leave": leave}))


def test_each_group_has_its_own_distribution():
    rng = np.random.default_rng(0)
    kind = rng.choice(["oak", "ash", "yew"], 3000, p=[0.6, 0.3, 0.1])
    girth = rng.normal(np.where(kind == "yew", 5, 3), np.where(kind == "ash", 0.3, 1))
    table = pd.DataFrame({"kind": kind, "nests": rng.poisson(2, 3000), "girth": girth})
    # So many draws, that their own error is a small part of the table's.
    draws = fitted(table, in_full=True, count=200_000).draws
    for name, own in table.groupby("kind"):
        drawn = draws[draws.kind == name]
        assert share_is_like(draws.kind == name, table.kind == name)
        assert drawn.girth.mean() == pytest.approx(own.girth.mean(), abs=2 * own.girth.sem())
        assert is_like(drawn.girth, own.girth)
        assert is_like(drawn.nests, own.nests)
        assert not is_like(draws.girth, own.girth)


def test_many_groups_keep_their_means_and_a_function_of_them_is_kept():
    rng = np.random.default_rng(0)
    town, means = rng.integers(24, size=1500), rng.normal(0, 2, (24, 2))
    table = pd.DataFrame(rng.normal(means[town]), columns=["x", "y"])
    case = fitted(table.assign(town=town.astype(str), region=(town % 5).astype(str)))
    own, drawn = (one.groupby("town")[["x", "y"]] for one in (case.table, case.draws))
    assert (((drawn.mean() - own.mean()) / own.sem()) ** 2).mean(axis=None) < 1
    assert (case.draws.town.astype(int) % 5 != case.draws.region.astype(int)).sum() < DRAWS / 1000


def test_zeros_are_a_point_mass_and_the_tail_keeps_its_ties(claims):
    table, draws = claims.table, claims.draws
    assert draws.paid.min() == 0
    for name, own in table.groupby("kind"):
        assert share_is_like(draws.paid[draws.kind == name] == 0, own.paid == 0)
        assert not share_is_like(draws.paid == 0, own.paid == 0)
    own, drawn = (one[one.paid > 0] for one in (table, draws))
    assert is_like(drawn.paid, own.paid)
    assert is_like(np.log(drawn.paid) - drawn.risk, np.log(own.paid) - own.risk)
    assert not is_like(np.log(drawn.paid) - drawn.risk.values[::-1], np.log(own.paid) - own.risk)
    assert "% at exactly 0" in claims.model._repr_html_()


@pytest.mark.parametrize("written", [0.5, 0])
def test_a_detection_limit_is_a_point_mass_however_it_is_written(written):
    level = np.random.default_rng(0).lognormal(size=1000)
    case = fitted(pd.DataFrame({"level": np.where(level < 0.5, written, level)}))
    drawn, own = case.draws.level, case.table.level
    assert share_is_like(drawn == written, own == written)
    assert is_like(drawn[drawn != written], own[own != written])
    assert drawn[drawn != written].min() > 0.49
    assert -np.inf < case.model.log_pdf([-1.0])[0] < np.log(1 / 1000)


def test_whole_numbers_with_a_heap_sum_to_one():
    rng = np.random.default_rng(0)
    hours = np.where(rng.random(600) < 0.4, 40, rng.normal(40, 9, 600).round())
    case, grid = fitted(pd.DataFrame({"hours": hours})), np.arange(-20.0, 100)
    masses = np.exp(case.model.log_pdf(grid))
    assert masses.sum() == pytest.approx(1, abs=0.003)
    assert share_is_like(case.draws.hours == 40, case.table.hours == 40)
    np.testing.assert_allclose([(case.draws.hours == x).mean() for x in grid], masses, atol=0.01)


PAID = np.geomspace(0.01, 1e6, 60)


def masses(model, rows, names):
    """Of `paid` at zero and elsewhere, for each of the rows."""
    grid = pd.DataFrame([(*row, x) for row in rows for x in (0, *PAID)], columns=names)
    heights = np.exp(model.log_pdf(grid)).reshape(len(rows), -1)
    return heights[:, 0], np.trapezoid(heights[:, 1:] * PAID, np.log(PAID))


def test_a_point_mass_sums_and_integrates_to_one_in_every_derived_density(claims):
    model, risks = claims.model, np.linspace(-6, 6, 41)
    zero, rest = masses(model, list(itertools.product(["car", "van"], risks)), model.names)
    assert 0.3 * (zero + rest).sum() == pytest.approx(1, abs=0.005)
    assert 0.3 * zero.sum() == pytest.approx((claims.draws.paid == 0).mean(), abs=0.01)

    given, place = model.conditional({"kind": "van", "risk": 0.0}), 41 + 20
    (own_zero,), (own_rest,) = masses(given, [()], ["paid"])
    assert own_zero + own_rest == pytest.approx(1, abs=0.005 + 4 * given.normaliser_error)
    assert own_zero == pytest.approx(zero[place] / (zero + rest)[place], abs=0.02)
    assert model.log_pdf(["van", 0.0, None]) == pytest.approx(np.log(zero + rest)[place], abs=0.1)

    unpaid = model.conditional({"paid": 0}).sample(DRAWS, seed=0)
    assert (unpaid.kind == "van").mean() == pytest.approx(zero[41:].sum() / zero.sum(), abs=0.015)
    (own_zero,), (own_rest,) = masses(model.marginal(["paid"], progress=False), [()], ["paid"])
    assert (own_zero, own_rest) == pytest.approx((0.3 * zero.sum(), 0.3 * rest.sum()), abs=0.01)


@pytest.mark.usefixtures("_unoptimised")
def test_a_point_mass_is_imputed_ranked_compiled_and_saved(claims, tmp_path):
    model, holed = claims.model, claims.table[:150].assign(paid=np.nan)
    assert (model.impute(holed[:5]).paid == 0).all()
    filled = model.impute(holed, random=True, seed=0)
    assert (filled.paid == 0).mean() == pytest.approx(0.86, abs=3 * (0.86 * 0.14 / 150) ** 0.5)
    chances = model.tail_probability(claims.draws[:2000])
    assert np.mean(chances < 0.2) == pytest.approx(0.2, abs=3 * (0.2 * 0.8 / 400) ** 0.5)
    rows = np.array([[1, 0.5, 0], [0, 0.5, 200]])
    with jax.enable_x64(True):
        energies = np.asarray(jax.jit(jax.vmap(lambda x: model.energy(x)))(rows))
    named = [["van", 0.5, 0], ["car", 0.5, 200]]
    np.testing.assert_allclose(-energies, model.log_pdf(named), 1e-9)
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(leapfit.load(tmp_path / "model").sample(9, 0), model.sample(9, 0))


def nights(table):
    return (table.leave - pd.to_datetime(table.arrive, format="%d/%m/%Y")).dt.days


def test_no_draw_leaves_before_it_arrives(stays):
    assert stays.model.rules == ("leave > arrive",)
    assert nights(stays.draws).min() == 1
    assert is_like(nights(stays.draws), nights(stays.table))
    assert share_is_like(nights(stays.draws) == 1, nights(stays.table) == 1)
    lawless = replace(stays.model, energy=replace(stays.model.energy, rules=None))
    drawn = nights(lawless.sample(DRAWS, seed=0))
    assert (drawn < 1).mean() > 0.01
    assert not is_like(drawn[drawn > 0], nights(stays.table))  # rejection alone is not enough


def test_dates_with_a_rule_sum_to_one_and_keep_it_everywhere(stays, tmp_path):
    model, days = stays.model, pd.date_range("2020-12-01", "2021-06-30")
    grid = pd.DataFrame(itertools.product(days, days), columns=model.names)
    masses = np.exp(model.log_pdf(grid))
    assert masses.sum() == pytest.approx(1, abs=0.02)
    one_night = masses[(grid.leave - grid.arrive).dt.days == 1].sum()
    assert one_night == pytest.approx((nights(stays.draws) == 1).mean(), abs=0.015)
    given = model.conditional({"arrive": "15/02/2021"})
    assert given.sample(2000, seed=0).leave.min() == pd.Timestamp("2021-02-16")
    assert np.exp(given.log_pdf(days.to_frame(name="leave"))).sum() == pytest.approx(1, abs=0.02)
    filled = model.impute(stays.table[:50].assign(arrive=None), random=True, seed=0)
    assert nights(filled).min() > 0
    broken, usual = model.tail_probability(
        [["15/02/2021", "2021-02-14"], ["15/02/2021", "2021-02-17"]]
    )
    assert broken < 0.05 < usual
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(leapfit.load(tmp_path / "model").sample(9, 0), model.sample(9, 0))


def test_every_cell_of_a_table_with_gaps_is_used():
    """`y` is mostly empty where `x` is high, so the complete rows mislead."""
    rng = np.random.default_rng(0)
    x, is_big = rng.normal(size=1500), rng.random(1500) < 0.3
    whole = pd.DataFrame({"x": x, "y": rng.normal(x + is_big, 0.5), "z": rng.normal(x**2, 0.3)})
    whole["size"] = np.where(is_big, "big", "small")
    chances = np.c_[0 * x, 0.7 * (x > 0), 0 * x + 0.3, 0 * x + 0.2]
    table = whole.mask(rng.random(whole.shape) < chances)
    draws = fitted(table).draws
    for statistic in (
        lambda one: one.y,
        lambda one: one.y - one.x - (one["size"] == "big"),
        lambda one: one.z - one.x**2,
    ):
        assert is_like(statistic(draws), statistic(whole[: len(table.dropna())]))
    assert not is_like(table.dropna().y, whole.y)
    assert draws.y.mean() == pytest.approx(whole.y.mean(), abs=3 * whole.y.sem())
