import io
import shutil
from pathlib import Path

import getdist
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

from leapfit import load
from leapfit.cli.app import main
from leapfit.cli.tables.burn_in import find_burn_in

TRUTH = stats.multivariate_normal([10, 0], [[4, 0], [0, 1]])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Rows from a wider density, which only their weights bring back to the truth."""
    folder, wide = tmp_path_factory.mktemp("fit"), stats.multivariate_normal([10, 0], [9, 2])
    rows = wide.rvs(1500, random_state=0)
    table = pd.DataFrame(rows, columns=["mass", "=z"])
    table = table.assign(site="north", w=TRUTH.pdf(rows) / wide.pdf(rows))
    table.to_csv(folder / "rows.csv", sep=";", decimal=",", index=False)
    options = ["--columns", "mass,=z", "--weights", "w", "--bounds", "mass=-20:", "--seed", "0"]
    options += ["--effort", "1.1"]  # which asks for networks, though the base would do
    assert main(["fit", str(folder / "rows.csv"), "-o", str(folder / "model"), *options]) == 0
    return folder


@pytest.fixture
def density(leapfit, made):
    shutil.copytree(made, ".", dirs_exist_ok=True)
    return load("model")


def test_score_matches_columns_by_name_and_gives_the_true_density(leapfit, density):
    Path("new.tsv").write_text("=Z\tnote\tMass\n0.5\tx\t11\n-1\ty\t9\n0\tz\t-30\n")
    status, out, err = leapfit("score model new.tsv")
    values = pd.read_csv(io.StringIO(out))["log_pdf"]
    assert status == 0
    assert values[:2].tolist() == pytest.approx(TRUTH.logpdf([[11, 0.5], [9, -1]]), abs=0.2)
    assert values[2] == -np.inf
    assert "outside the model's bounds" in err
    assert leapfit("score model new.tsv --json").json["table"]["log_pdf"][2] is None


def test_a_footnote_and_an_empty_row_do_not_enter_the_mean_score(leapfit, density):
    Path("new.csv").write_text("mass,=z,site\n11,0.5,x\n,,y\n9,-1,z\nMeasured in May\n")
    facts = leapfit("score model new.csv --json").json
    first, empty, last = facts["table"]["log_pdf"]
    assert empty is None
    assert facts["mean_log_pdf"] == pytest.approx((first + last) / 2)


def test_the_weighted_mean_score_is_minus_the_entropy(leapfit, density):
    facts = leapfit("score model rows.csv --weights w -o scores.csv --json").json
    assert facts["mean_log_pdf"] == pytest.approx(-TRUTH.entropy(), abs=0.1)
    assert len(pd.read_csv(facts["output"])) == 1500


def test_draws_can_be_scored_again(leapfit, density):
    assert leapfit("draw model -n 50 --seed 3 -o draws.csv").status == 0
    scores = leapfit("score model draws.csv --json").json["table"]["log_pdf"]
    assert scores == density.log_pdf(density.sample(50, seed=3)).tolist()


def test_a_density_has_a_table(leapfit, density):
    mass, z = leapfit("summary model --json").json["parameters"]
    assert (mass["mean"], mass["sd"], z["sd"]) == pytest.approx((10, 2, 1), abs=0.2)
    assert f"<td>{z['sd']:.3g}</td>" in density._repr_html_()


def test_pictures_show_the_weighted_data_and_the_training(density):
    table = pd.read_csv("rows.csv", sep=";", decimal=",")
    marginal = density.plot_corner(table, weights=table["w"]).axes[0]
    for steps in marginal.patches:
        heights, edges, _ = steps.get_data()
        assert np.cumsum(heights) / len(heights) == pytest.approx(
            stats.norm(10, 2).cdf(edges[1:]), abs=0.05
        )
    curve = density.plot_training().axes[-1].lines[0]
    np.testing.assert_array_equal(curve.get_ydata(), list(density.history.values())[-1]["score"])
    pyplot.close("all")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit rows.csv -o model", "--force"),
        ("fit rows.csv -o rows.csv --force", "is an input"),
        ("fit rows.csv -o new", "--columns mass,=z,w"),
        ("fit rows.csv -o new --columns mass --bounds mass=10:", "outside its bounds"),
        ("fit rows.csv -o new --columns mass --periodic mass", "one period"),
        ("fit rows.csv -o new --columns mass --objective bse", "bce"),
        ("score model rows.csv --columns mass", "The model has 2 columns"),
        ("draw model --given mas=1", "Did you mean 'mass'"),
        ("draw model --given mass", "is not NAME=VALUE"),
        ("draw model --given mass=heavy", "has no number"),
        ("draw model --given mass=-30", "outside its bounds"),
        ("draw model --given mass=40", "too far out"),
        ("draw model --given mass=9 --given =z=0", "none is left"),
        ("draw model --given mass=9 --columns mass", "--given fixes mass"),
        ("report model", "is a fitted density"),
    ],
)
def test_slips(refused, density, line, message):
    assert message in refused(line)
    assert not Path("new").exists()


def test_a_chain_that_getdist_wrote_is_fitted_within_its_bounds(leapfit):
    a = np.random.default_rng(0).exponential(2, 600)
    chain = getdist.MCSamples(
        samples=np.c_[a, 2 * a], weights=np.exp(-a / 2), loglikes=a, names=["a", "s*"],
        ranges={"a": [0, None]},
    )  # fmt: skip
    chain.saveAsText("./run", chain_index=0)
    assert leapfit("fit run_1.txt -o model --seed 0").status == 0
    density = load("model")
    assert list(density.names) == ["a"]
    assert density.log_pdf([-0.01]) == -np.inf
    assert density.sample(4000, seed=0).mean() == pytest.approx(1, abs=0.15)


def test_the_header_can_be_pointed_out(leapfit, refused, density):
    Path("new.csv").write_text("1960,1980\n11,0.5\n9,-1\n")
    assert "--header 1" in refused("score model new.csv")
    scores = leapfit("score model new.csv --header 1 --columns 1960,1980 --json").json["table"]
    assert scores["log_pdf"] == density.log_pdf([[11, 0.5], [9, -1]]).tolist()


def test_score_keeps_labels_and_uses_the_cells_that_a_row_has(leapfit, density):
    Path("new.csv").write_text("id,mass,=z,note,log_pdf\n007,11,,=1+1,-1.5\n008,30,0,,2\n")
    status, out, err = leapfit("score model new.csv --tail-probability")
    header, first, second = (line.split(",") for line in out.splitlines())
    assert (status, header) == (0, ["id", "note", "log_pdf_", "log_pdf", "tail_probability"])
    assert first[:3] == ["007", "'=1+1", "-1.5"]
    assert float(first[3]) == pytest.approx(stats.norm.logpdf(11, 10, 2), abs=0.15)
    assert float(first[4]) > 0.3 > 0.01 > float(second[4])
    assert "1 rows have empty cells" in err


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_a_table_with_categories_and_gaps(leapfit, suffix):
    rng = np.random.default_rng(0)
    is_cat = rng.random(300) < 0.3
    table = pd.DataFrame(
        {"kind": np.where(is_cat, "=cat", "big dog"), "legs": 4 - (rng.random(300) < 0.2)}
    )
    table["kg"] = np.where(is_cat, 4, 30) * rng.lognormal(0, 0.1, 300)
    table.loc[20, "kg"] = table.loc[21, "kind"] = None
    table.loc[20:21, "legs"], table.loc[20, "kind"], table.loc[21, "kg"] = 4, "=cat", 31.0
    if suffix == ".xlsx":  # or the workbook would hold formulas
        table["kind"] = table["kind"].replace("=cat", "'=cat")
    writer = {".csv": table.to_csv, ".xlsx": table.to_excel, ".parquet": table.to_parquet}[suffix]
    writer(f"pets{suffix}", index=False)
    options, count = ("--drop-missing", 298) if suffix == ".xlsx" else ("", 300)
    assert leapfit(f"fit pets{suffix} -o model {options} --seed 0 --json").json["rows"] == count

    draws = leapfit("draw model -n 2000 --seed 0 --json").json["table"]
    assert set(draws["kind"]) == {"=cat", "big dog"}
    assert {repr(legs) for legs in draws["legs"]} == {"3", "4"}
    filled = leapfit(f"impute model pets{suffix} --json").json
    assert (filled["filled"], list(filled["table"])) == (2, ["kind", "legs", "kg"])
    assert filled["table"]["kind"][20:22] == ["=cat", "big dog"]
    assert filled["table"]["kg"][20:22] == [pytest.approx(4, abs=0.3), 31]
    if suffix == ".csv":
        cats = leapfit("draw model --given kind==cat --columns kg --seed 0 --json").json["table"]
        assert list(cats) == ["kg"]
        assert np.median(cats["kg"]) == pytest.approx(4, abs=0.2)


def metropolis(start, steps, seed):
    """On a Gaussian with a correlation of -0.9, as Cobaya writes it: a row for each point."""
    rng, precision = np.random.default_rng(seed), np.linalg.inv([[1, -0.9], [-0.9, 1]])
    rows = [[1, start @ precision @ start / 2, *start]]
    for step, luck in zip(rng.normal(0, 0.6, (steps, 2)), rng.exponential(size=steps), strict=True):
        point = rows[-1][2:] + step
        if (value := point @ precision @ point / 2) < rows[-1][1] + luck:
            rows.append([0, value, *point])
        rows[-1][0] += 1
    return np.array(rows)


def test_the_burn_in_of_a_chain_is_left_out_after_the_suggested_command(leapfit, refused):
    chain = metropolis(np.array([15.0, 15]), 5000, 0)
    assert np.cov(chain[:, 2:].T, aweights=chain[:, 0])[0, 1] > 0
    np.savetxt("run.1.txt", np.c_[chain, 2 * chain[:, 1]], header="weight minuslogpost a b chi2")
    advice = refused("fit run.1.txt -o model").partition("perhaps with ")[2]
    done = leapfit(f"fit run.1.txt -o model --seed 0 --json {advice}")
    assert f"leaving out {done.json['burn_in']} of" in done.err
    assert "as burn-in, since minuslogpost" in done.err
    settled = chain[len(chain) // 4 :]
    truth = np.cov(settled[:, 2:].T, aweights=settled[:, 0])
    draws = load("model").sample(20_000, seed=0)
    assert np.corrcoef(draws.T)[0, 1] == pytest.approx(truth[0, 1] / truth[0, 0], abs=0.05)


@pytest.mark.parametrize("form", ["joined", "labelled", "in turns"])
def test_each_chain_in_a_file_loses_its_own_burn_in(form):
    chains = [metropolis(np.full(2, far), 5000, k)[:1500] for k, far in enumerate([8.0, -30, 15])]
    table = np.stack(chains, 1 if form == "in turns" else 0).reshape(-1, 4)
    columns = {"log_prob": -table[:, 1]}
    if form == "labelled":
        columns["chain"] = np.repeat([0, 1, 2], 1500)
    is_early = find_burn_in(columns, table[:, 0])[1]
    # In two dimensions, minus the log-density is a standard exponential.
    assert table[~is_early, 1].max() < np.log(100 * len(table)) < 100 < table[:, 1].max()
    assert is_early.mean() < 0.15


def test_rows_that_are_no_burn_in_are_kept():
    rng, settled = np.random.default_rng(0), metropolis(np.array([0.5, -1]), 5000, 0)
    nested = np.sort(-rng.exponential(200, 3000))
    for values, weights in (
        (-settled[:, 1], settled[:, 0]),
        (stats.cauchy.logpdf(rng.standard_cauchy(20_000)), np.ones(20_000)),
        (nested, np.exp(nested)),
    ):
        assert not find_burn_in({"logpost": values}, weights)[1].any()


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_dates_go_in_and_come_out(leapfit, suffix):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(300, size=150), "D")
    table = pd.DataFrame({"day": days, "rain": days.day_of_year / 100 + rng.normal(0, 0.1, 150)})
    table.loc[5, ["day", "rain"]], spelling = [pd.NaT, 1.0], "%d.%m.%Y"
    if suffix == ".csv":
        table.to_csv("t.csv", index=False, date_format=spelling)
    else:
        table.to_parquet("t.parquet")
        spelling = "ISO8601"
    assert "taking day as dates" in leapfit(f"fit t{suffix} -o model --seed 0").err
    drawn = pd.to_datetime(leapfit("draw model --json").json["table"]["day"], format=spelling)
    assert days.min() <= drawn.min() < drawn.max() <= days.max()
    filled = leapfit(f"impute model t{suffix} --json").json["table"]["day"][5]
    assert pd.to_datetime(filled, format=spelling).day_of_year == pytest.approx(100, abs=10)
    rain = leapfit("draw model --given day=2021-07-19 --seed 0 --json").json["table"]["rain"]
    assert np.median(rain) == pytest.approx(2, abs=0.1)
