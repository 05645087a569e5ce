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
