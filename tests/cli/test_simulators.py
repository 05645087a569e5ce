"""A TOML file that names a simulator, a table of data and a likelihood."""

import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from leapfit.cli.problem import read_problem
from leapfit.cli.remedies import in_command_terms

EXAMPLE = Path(__file__).parents[2] / "examples" / "fortran_river"
TOML = """
[model]
function = "line.py:line"
kwargs = { count = 4 }
slow = ["slope"]

[data]
file = "data.csv"
columns = "weight"

[likelihood]
kind = "normal"
sd = "error"

[[parameters]]
name = "slope"
guess = 1

[[parameters]]
name = "noise"
guess = 1
bounds = [0, 5]
"""
LINE = """
import numpy as np

def line(x, count):
    return x[0] * np.arange(1, count + 1)

def misfit(x, outputs):
    return -abs(outputs).sum()
"""
DATA = "day,weight,error\n1,2.5,0.5\n2,,\n3,6.5,1.5\n4,8,1\n"
OUTPUTS, PRESENT = np.array([2.0, 4, 6, 8]), [0, 2, 3]


@pytest.fixture
def job(leapfit):
    def write(toml=TOML, data=DATA):
        Path("job").mkdir(exist_ok=True)
        for name, text in {"line.py": LINE, "fit.toml": toml, "data.csv": data}.items():
            Path("job", name).write_bytes(text.encode())
        return "job/fit.toml"

    return write


def pose(source):
    return read_problem(source, None, None, (), ())


def river_moments(table):
    """Of the three rates and loads, from the closed form, with the noise levels integrated out."""
    grid = np.meshgrid(
        np.linspace(0.29, 0.39, 50), np.linspace(0.57, 0.79, 50), np.linspace(17, 22, 50)
    )
    decay, air, load = (axis.reshape(-1, 1) for axis in grid)
    t = table["day"].to_numpy()
    bod = load * np.exp(-decay * t)
    deficit = decay / (air - decay) * (bod - load * np.exp(-air * t)) + np.exp(-air * t)
    weights = 1.0
    for name, curve in ("bod", bod), ("oxygen", 9.1 - deficit):
        squares = np.nansum((curve - table[name].to_numpy()) ** 2, axis=1)
        weights = weights * squares ** (-(table[name].count() - 1) / 2)
    points = np.hstack([decay, air, load])
    mean = np.average(points, 0, weights)
    return mean, np.sqrt(np.average((points - mean) ** 2, 0, weights))


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
def test_the_fortran_example_gives_its_posterior_with_no_python(leapfit):
    shutil.copytree(EXAMPLE, "river")
    subprocess.run(["gfortran", "river/river.f", "-o", "river/river"], check=True)
    table = pd.read_csv("river/measured.csv")
    mean, sd = river_moments(table)
    other_mean, _ = river_moments(table.assign(oxygen=table["oxygen"] + 0.2))

    rough = leapfit("sample river/river.toml --near --approximate --ess 300 --json").json
    exact = leapfit("sample river/river.toml --near --ess 300 --json").json
    assert (rough["exact"], exact["exact"]) == (False, True)
    assert rough["n_evals"] < 300
    for run in rough, exact:
        assert run["converged"]
        found = pd.DataFrame(run["parameters"][:3])
        error = sd / np.sqrt(found["ess_bulk"])
        assert np.all(abs(found["mean"] - mean) < 4 * error)
        assert np.all(abs(found["sd"] - sd) < 4 * error)
        assert np.any(abs(found["mean"] - other_mean) > 4 * error)

    assert leapfit("plot river/river.db --kind predictions --names oxygen -o fit.png").status == 0
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")

    options = "--near --approximate --ess 100 --warm-start river/river.db --store again.db --json"
    again = leapfit(f"sample river/river.toml {options}").json
    assert again["converged"]
    assert again["n_evals"] < rough["n_evals"]


@pytest.mark.parametrize(
    "data",
    [
        DATA,
        "\ufeff" + DATA.replace("\n", "\r\n"),
        "Growth\n\nDay;Weight;Error\n1;2,5;0,5\n2;n/a;\n3;6,5;1,5\n4;8;1\n;;\n",
        "# day weight error\n1 2.5D+00 0.5\n2 NaN NaN\n3 6.5 1.5\n4 8 1\n",
    ],
)
def test_a_table_as_it_is_really_saved(job, capfd, data):
    problem = pose(job(data=data))
    expected = stats.norm(OUTPUTS[PRESENT], [0.5, 1.5, 1]).logpdf([2.5, 6.5, 8]).sum()
    assert problem["log_prob"]([2, 1], OUTPUTS) == pytest.approx(expected)
    assert "--weights" not in capfd.readouterr().err


def test_a_python_simulator_takes_its_kwargs_to_a_worker(job):
    problem = pose(job())
    assert problem["slow"] == ["slope"]
    assert "kwargs" not in problem
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(problem["simulator"]))([2]), OUTPUTS)


@pytest.mark.parametrize(
    ("likelihood", "truth"),
    [
        ('kind = "Gaussian"\nsd = 2', lambda mean: stats.norm(mean, 2)),
        ('kind = "Student-t"\nsd = "noise"\ndf = 3', lambda mean: stats.t(3, mean, 0.7)),
        ('kind = "log normal"\nsd = "noise"', lambda mean: stats.lognorm(0.7, scale=mean)),
    ],
)
def test_each_kind_of_likelihood(job, likelihood, truth):
    log_prob = pose(job(TOML.replace('kind = "normal"\nsd = "error"', likelihood)))["log_prob"]
    value = log_prob._for_run(("slope", "noise"))([2, 0.7], OUTPUTS)
    assert value == pytest.approx(truth(OUTPUTS[PRESENT]).logpdf([2.5, 6.5, 8]).sum())


def test_a_likelihood_of_one_s_own(job):
    start, end = TOML.index("[data]"), TOML.index("[[parameters]]")
    own = f'{TOML[:start]}[likelihood]\nfunction = "line.py:misfit"\n{TOML[end:]}'
    assert pose(job(own))["log_prob"]([2, 1], OUTPUTS) == -20


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"normal"', '"nromal"', "Did you mean 'normal'?"),
        ('sd = "error"', "", "needs sd"),
        ('"normal"', '"poisson"', "sd does not go with poisson"),
        ('"error"', '"noize"', "none of the parameters (slope, noise)"),
        ('"weight"', '"wieght"', "Did you mean 'weight'?"),
        ('columns = "weight"', "", "Say which of them the model gives"),
        ("data.csv", "gone.csv", "gone.csv does not exist"),
        ('[likelihood]\nkind = "normal"\nsd = "error"', "", "no [likelihood]"),
        ('[data]\nfile = "data.csv"\ncolumns = "weight"', "", "Add [data]"),
        ('["slope"]', '["slop"]', "Did you mean 'slope'?"),
        ("function =", "simulator =", "if the file has a [likelihood]"),
        ("count = 4", "count = 5", "has the shape (5,), and data has (4,)"),
    ],
)
def test_a_slip(refused, job, old, new, message):
    assert message in refused(f"sample {job(TOML.replace(old, new))} --quiet")


def test_a_slip_in_the_table_has_a_remedy_in_the_file_s_terms(refused, job):
    message = refused(f"sample {job(data=DATA.replace('6.5', '6.5kg'))}")
    assert "line 4, column weight" in message
    assert "--" not in message
    grouped = "day;weight;error\n1;2.500;1\n2;4.000;1\n3;6.500;1\n4;8.000;1\n"
    assert 'decimal = "," under [data]' in refused(f"sample {job(data=grouped)}")


def test_remedies_are_in_the_terms_of_the_command(refused, leapfit):
    Path("model.py").write_text("def residuals(x):\n    return [x[0], x[0] - 1]\n")
    assert "with [data] and a [likelihood]" in refused("sample model.py:residuals --x0 1")
    said = in_command_terms("Or pass approximate=True. Leave approximate out, for exact draws.")
    assert said == "Or add --approximate. Use --exact, for exact draws."


SUMMED = """
[data]
file = "data.csv"
columns = { heavy = "weight", days = "day" }

[[likelihood]]
keys = "heavy"
kind = "normal"
relative = 0.1
correlation = "noise"

[[likelihood]]
keys = ["days"]
kind = "normal"
sd = 2
below = 1
"""


def test_several_likelihoods_are_summed(job, refused):
    toml = TOML[: TOML.index("[data]")] + SUMMED + TOML[TOML.index("[[parameters]]") :]
    log_prob = pose(job(toml))["log_prob"]._for_run(("slope", "noise"))
    mean, lags = OUTPUTS[PRESENT], np.abs(np.subtract.outer(PRESENT, PRESENT))
    expected = (
        stats.multivariate_normal.logpdf(
            [2.5, 6.5, 8], mean, np.outer(mean, mean) * 0.7**lags / 100
        )
        + stats.norm.logcdf(1, 2, 2)
        + stats.norm.logpdf([2, 3, 4], OUTPUTS[1:], 2).sum()
    )
    assert log_prob([2, 0.7], {"heavy": OUTPUTS, "days": OUTPUTS}) == pytest.approx(expected)
    assert "which outputs it is for" in refused(f"sample {job(toml.replace('keys = ', '# '))}")
    assert "detection limit" in refused(f"sample {job(toml.replace('below = 1', 'below = 2'))}")


def test_from_a_table_of_runs_to_replicates_and_the_emulator(job, leapfit, refused):
    source, slopes = (
        job(TOML.replace('"error"', "0.05")),
        np.random.default_rng(0).uniform(0.5, 4, 30),
    )
    runs = pd.DataFrame(np.outer(slopes, [1, 2, 3, 4]), columns=["y1", "y2", "y3", "y4"])
    table = runs.assign(Slope=slopes, status="ok")
    table.to_csv("runs.csv", sep=";", decimal=",", index_label="Run")
    runs.iloc[:, :3].assign(slope=slopes).to_csv("short.csv")
    np.savetxt("points.txt", slopes)
    np.save("answers.npy", runs.to_numpy())
    command = f"sample {source} --approximate --ess 100 --seed 1 --json --quiet --warm-start"
    assert "the columns y1, y2, y3, and" in refused(f"{command} short.csv")
    assert "a column named after each parameter" in refused(f"{command} answers.npy")
    for files in "points.txt --warm-start answers.npy --store two.db", "runs.csv":
        run = leapfit(f"{command} {files}").json
        assert "30 runs of warm_start were reused" in " ".join(run["notes"])
    assert [each["code"] for each in run["fit"]] == ["large"]
    assert [each["learned"] for each in run["parameters"]] == [None, pytest.approx(0, abs=0.1)]

    new = pd.DataFrame(leapfit("export job/fit.db --replicates --seed 1 --json").json["table"])
    assert new["outputs_0"].std() == pytest.approx(0.05 * np.sqrt(1 + 1 / 26), rel=0.2)
    found = pd.DataFrame(leapfit("emulate job/fit.db runs.csv --json").json["table"])
    np.testing.assert_allclose(found["outputs_3"], 4 * slopes, atol=1e-3)
    assert found["outputs_3_error"].max() < 1e-2
