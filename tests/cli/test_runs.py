import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from leapfit import load
from leapfit.cli.app import main

MODEL = """
import os

x0, names = [0.3, -0.2], ["a", "=b"]
print("importing")


def log_prob(x):
    os.write(1, b"noise")
    if int(abs(x[0]) * 1e6) % 50 == 7:
        raise ValueError("=no")
    return -0.5 * ((x[0] - 1) ** 2 + (x[1] / 2) ** 2), {"total": x.sum()}
"""
SAMPLE = "sample model.py:log_prob --ess 200 --seed 1"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (folder / "model.py").write_text(MODEL)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "path", list(sys.path))
        assert main(SAMPLE.split()) == 0
    return folder


@pytest.fixture
def result(leapfit, made):
    for name in "model.py", "model.db":
        shutil.copy(made / name, name)
    return load("model.db")


def test_the_summary_gives_the_posterior(leapfit, result):
    assert leapfit("summary model.db")[:2] == (0, f"{result.summary()}\n")
    facts = leapfit("summary model.db --json").json
    a, b = facts["parameters"]
    assert (facts["converged"], facts["n_evals"], b["name"]) == (True, result.n_evals, "=b")
    assert (a["mean"], b["sd"]) == pytest.approx((1, 2), abs=0.35)


def test_a_small_budget_is_not_converged_and_the_same_command_goes_on(leapfit, result):
    line = f"{SAMPLE} --store short.db --json"
    first = leapfit(f"{line} --max-evals 30")
    assert (first.status, first.json["converged"], first.json["log_evidence"]) == (3, False, None)
    assert leapfit("summary short.db").status == 3
    assert leapfit("report short.db").status == 0
    early = load("short.db").calls()
    second = leapfit(f"{line} --workers 2 --timeout 600")
    assert (second.status, second.json["converged"]) == (0, True)
    assert "resuming short.db" in second.err
    assert "noise" in second.err
    assert len(early) == first.json["n_evals"]
    assert set(early["a"]) < set(load("short.db").calls()["a"])


def test_a_store_can_be_read_while_its_run_goes_on(leapfit, result):
    Path("peek.py").write_text(
        "from leapfit.cli.app import main\n"
        "calls, statuses = [], []\n"
        "def f(x):\n"
        "    calls.append(x)\n"
        "    if len(calls) == 10:\n"
        "        lines = 'summary peek.db', 'export peek.db --calls -o c.csv', 'report peek.db'\n"
        "        print([main(line.split()) for line in lines])\n"
        "        raise KeyboardInterrupt\n"
        "    return -x @ x\n"
    )
    status, _, err = leapfit("sample peek.py:f --x0 1,1")
    assert status == 130
    assert "[3, 0, 0]" in err
    assert len(pd.read_csv("c.csv")) == 9
    assert "The run has not finished." in Path("peek.html").read_text()


def test_export_prints_or_writes_the_draws(leapfit, result):
    printed = leapfit("export model.db").out
    table = pd.read_csv(io.StringIO(printed), converters={"a": float, "'=b": float})
    np.testing.assert_array_equal(table[["a", "'=b"]], result.draws.reshape(-1, 2))
    facts = leapfit("export model.db -o d.csv --json").json
    assert facts == {"converged": True, "exact": True, "output": "d.csv"}
    assert Path("d.csv").read_text() == printed
    assert leapfit("export model.db --json").json["table"]["a"] == table["a"].tolist()


def test_export_gives_every_call(leapfit, result):
    assert leapfit("export model.db --calls -o calls.parquet").status == 0
    table = pd.read_parquet("calls.parquet")
    assert len(table) == result.n_evals
    assert table["failure"].count() == len(result.failures) > 0
    worked = table[table["failure"].isna()]
    np.testing.assert_array_equal(worked["total"], worked["a"] + worked["=b"])
    printed = leapfit("export model.db --calls --json").json["table"]
    assert printed["call"] == table["call"].tolist()


@pytest.mark.parametrize(
    ("line", "taken"),
    [
        ("export model.db -o d.nc", "d.nc"),
        ("export model.db -o d.txt", "d.ranges"),
        ("report model.db", "model.html"),
    ],
)
def test_nothing_is_replaced_without_force(leapfit, refused, result, line, taken):
    Path(taken).write_text("mine")
    assert "--force" in refused(line)
    assert Path(taken).read_text() == "mine"
    assert leapfit(f"{line} --force").status == 0
    assert Path(taken).read_bytes() != b"mine"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("summary gone.db", "does not exist"),
        ("export model.db -o model.db --force", "is an input"),
        ("export model.db -o d.xyz", ".csv, .tsv, .parquet, .nc, .txt"),
        ("export model.db -o gone/d.csv", "does not exist"),
        ("draw model.db", "is a run's store"),
        (f"{SAMPLE} --names p,q", "another problem"),
    ],
)
def test_the_wrong_file_is_refused_and_the_store_kept(refused, result, line, message):
    before = Path("model.db").read_bytes()
    assert message in refused(line)
    assert Path("model.db").read_bytes() == before


def test_help_loads_nothing_heavy_and_bad_usage_has_its_own_status(leapfit):
    command = [sys.executable, "-X", "importtime", "-m", "leapfit", "sample", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--workers" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"numpy", "jax", "pandas", "matplotlib"}
    assert leapfit("summary --jsn").status == 2
