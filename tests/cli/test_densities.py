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
def test_a_table_with_categories_and_gaps(leapfit, refused, suffix):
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
    assert "--drop-missing" in refused(f"fit pets{suffix} -o model")
    assert leapfit(f"fit pets{suffix} -o model --drop-missing --seed 0 --json").json["rows"] == 298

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
