"""Two models whose posteriors and evidences are known, with the command alone."""

import math
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from leapfit import load
from leapfit.cli.app import main

# The likelihood of one datum, 1, that is `shift` plus noise; and of another, 3, that is `mass`.
MODEL = """
def shifted(x):
    return -0.5 * ((x[0] - 3) ** 2 + (x[1] - 1) ** 2), 2 * x[0], x[0] ** 2


def plain(x):
    return shifted([x[0], 0])
"""
PLAIN = """
[model]
function = "model.py:plain"
prior_is = "uniform"

[run]
ess = 200
seed = 1

[[parameters]]
name = "mass"
label = '$m_1$ [kg]'
guess = 2
bounds = [-5, 15]

[[derived]]
name = "twice"
label = '$2m$'

[[derived]]
name = "square"
"""
SHIFTED = (
    "sample model.py:shifted --store shifted.db --names mass,shift --x0 2,0 --ess 200 --seed 2 "
    "--bounds mass=-5:15 --bounds shift=-8:8"
)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    (folder / "model.py").write_text(MODEL)
    (folder / "plain.toml").write_text(PLAIN)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "path", list(sys.path))
        assert main(["sample", "plain.toml"]) == main(SHIFTED.split()) == 0
    return folder


@pytest.fixture(autouse=True)
def _stores(leapfit, made):
    shutil.copytree(made, ".", dirs_exist_ok=True)


def test_the_bayes_factor_matches_its_closed_form(leapfit, refused):
    assert "add --prior-is uniform" in refused("compare plain.db shifted.db")
    line = "compare plain.db shifted.db --prior-is uniform"
    plain, shifted = leapfit(f"{line} --json").json["runs"]
    truth = math.log(math.sqrt(2 * math.pi) / 16) + 0.5
    error = shifted["log_bayes_factor_error"]
    assert abs(shifted["log_bayes_factor"] - truth) < 4 * error < 0.5
    as_given = load("shifted.db").log_evidence - load("plain.db").log_evidence
    assert abs(as_given - truth) > 4 * error
    facts = leapfit("summary plain.db --json").json
    assert facts["normalised_log_evidence"] == plain["log_evidence"]
    assert facts["log_evidence"] == pytest.approx(plain["log_evidence"] + math.log(20))
    said = leapfit(line).out.partition("of plain.db over shifted.db is ")[2]
    assert float(said.split()[0]) == pytest.approx(1 / shifted["bayes_factor"], rel=error)


def test_intervals_of_named_outputs_match_their_closed_forms(leapfit):
    facts = leapfit("summary plain.db --json --interval 0.8 --derive 'less=mass-3'").json
    assert [row["name"] for row in facts["derived"]] == ["twice", "square", "less"]
    laws = stats.norm(3), stats.norm(6, 2), stats.ncx2(1, 9), stats.norm()
    for row, law in zip(facts["table"], laws, strict=True):
        for end, truth in zip(["low", "high"], law.interval(0.8), strict=True):
            assert abs(row[end] - truth) < 4 * row[f"mcse_{end}"]
    assert "80% equal-tailed intervals" in leapfit("summary plain.db --interval 0.8").out


def test_labels_and_names_reach_every_output(leapfit):
    latex = leapfit("summary plain.db --latex --hdi --label 'square=$m^2$'").out
    assert latex == f"{load('plain.db').relabel({'square': '$m^2$'}).to_latex(hdi=True)}\n"
    assert "$m_1$ [kg] & $" in latex
    assert leapfit("export plain.db -o g.txt").status == 0
    assert Path("g.paramnames").read_text().splitlines()[1] == "twice* 2m"
    assert leapfit("export plain.db --calls -o c.csv").status == 0
    calls = pd.read_csv("c.csv")
    np.testing.assert_allclose(calls["twice"], 2 * calls["mass"])


def test_a_finished_store_takes_new_labels_and_names(leapfit, refused):
    before = load("shifted.db")
    assert "Give a name for each value" in refused(f"{SHIFTED} --derived p")
    assert leapfit(f"{SHIFTED} --derived p,q --label 'q=$Q$' --prior-is uniform").status == 0
    after = load("shifted.db")
    assert (after.labels, after.prior_is, after.n_evals) == (
        {"q": "$Q$"},
        "uniform",
        before.n_evals,
    )
    np.testing.assert_array_equal(after.derived["p"], 2 * before.draws[..., 0])
    assert not before.derived


def test_plot_writes_any_picture(leapfit):
    options = "--size 3.4 --legend A --legend B --truth mass=3 --levels 0.5,0.9 --colors k,C1"
    assert leapfit(f"plot plain.db shifted.db -o c.pdf {options} --json").json["converged"]
    pdf = Path("c.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 244.8 " in pdf
    assert b"/Type3" not in pdf
    for kind in "traces", "ess", "surrogate", "gradients", "failures":
        assert leapfit(f"plot shifted.db --kind {kind} --size 3.4 -o {kind}.svg").status == 0
        assert 'width="244.8pt"' in Path(f"{kind}.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plot plain.db -o c.doc", ".pdf, .png"),
        ("plot plain.db -o c.pdf --kind trace", "Did you mean 'traces'?"),
        ("plot plain.db -o c.pdf --kind ess --truth mass=3", "--truth does not go with"),
        ("plot plain.db shifted.db -o c.pdf --kind ess", "Give one store"),
        ("plot plain.db shifted.db -o c.pdf --legend A", "Give one for each"),
        ("plot plain.db -o c.pdf --truth mass", "not NAME=VALUE"),
        ("plot plain.db -o c.pdf --label 'mass=$m'", "broken mathematics"),
        ("summary plain.db --derive mass=twice", "'mass' is a parameter's too"),
        ("compare plain.db ./plain.db", "given twice"),
    ],
)
def test_a_slip_names_its_cause(refused, line, message):
    assert message in refused(line)
    assert not Path("c.pdf").exists()


def test_a_run_stopped_by_sigterm_in_warm_up_says_how_to_go_on(leapfit, refused):
    Path("stop.py").write_text(
        "import itertools, signal\n"
        "count = itertools.count()\n"
        "def f(x):\n"
        "    if next(count) == 30:\n"
        "        signal.raise_signal(signal.SIGTERM)\n"
        "    return -x @ x\n"
    )
    assert leapfit("sample stop.py:f --x0 1,1").status == 143
    summary = " ".join(leapfit("summary stop.db").out.split())
    assert "was stopped" in summary
    assert "run the same command again" in summary
    assert "the draws" not in summary
    assert "stop.db cannot be compared. It is NOT converged" in refused("compare plain.db stop.db")


def test_remedies_are_in_the_terms_of_the_command(leapfit, refused):
    Path("sim.sh").write_text("echo 0")
    Path("sim.toml").write_text(
        PLAIN.replace('function = "model.py:plain"', 'command = "sh sim.sh"')
    )
    message = refused("sample sim.toml")
    assert "Add files = ['sim.sh'] under [model]" in message
    assert "Command" not in message
    assert "Raise --max-evals" in leapfit("sample plain.toml --store short.db --max-evals 5").out
