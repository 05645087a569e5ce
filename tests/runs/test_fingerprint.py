"""What a model's fingerprint must notice, and what it must not."""

import functools
import importlib.util
import subprocess
import sys
import textwrap

import pytest

import leapfit
from leapfit.run.recheck.fingerprint import fingerprint

MODEL = """
    import dataclasses, functools, os
    import numpy as np
    import pandas as pd
    from scipy import stats
    import helpers

    TABLE, PRIOR = pd.DataFrame({"y": [1.0, 2.0]}), stats.norm(0, 3)

    @dataclasses.dataclass
    class Solver:
        steps: int = 10

        @property
        def size(self):
            return 1 / self.steps

    @functools.cache
    def grid(count=5):
        return np.arange(count)

    def log_prob(x, solver=Solver()):  # a comment
        if os.environ.get("LEAPFIT_TEST_LIMIT") in {"low", "lower"}:
            x = x + np.loadtxt("limits.txt")
        return helpers.misfit(x, TABLE) + PRIOR.logpdf(x[0]) + solver.size * grid().sum()
"""
HELPERS = "def misfit(x, table):\n    return -(x[0] - table.y.sum()) ** 2\n"


@pytest.fixture
def of_model(tmp_path, monkeypatch):
    def load(old="", new=""):
        texts = {"helpers.py": HELPERS, "model.py": textwrap.dedent(MODEL), "limits.txt": "0.25"}
        assert any(old in text for text in texts.values())
        for name, text in texts.items():
            (tmp_path / name).write_text(text.replace(old, new))
        for name in "helpers", "model":
            spec = importlib.util.spec_from_file_location(name, tmp_path / f"{name}.py")
            monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
            spec.loader.exec_module(module)
        return fingerprint(module.log_prob)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return load


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x[0]) + solver", "x[1]) + solver"),
        ("[1.0, 2.0]", "[1.0, 2.5]"),
        ("norm(0, 3)", "norm(0, 4)"),
        ("int = 10", "int = 20"),
        ("1 / self", "2 / self"),
        ("count=5", "count=6"),
        ("** 2", "** 4"),
        ("0.25", "0.5"),
    ],
)
def test_code_values_and_files_count(of_model, old, new):
    assert None is not of_model() != of_model(old, new) is not None


def test_the_environment_counts(of_model, monkeypatch):
    before = of_model()
    monkeypatch.setenv("LEAPFIT_TEST_LIMIT", "low")
    assert of_model() != before


def test_comments_and_processes_do_not_count(of_model):
    code = f"import model, {fingerprint.__module__} as f; print(f.fingerprint(model.log_prob))"
    expected = of_model("# a comment", "\n\n    # another")
    assert expected == of_model() is not None
    printed = [subprocess.check_output([sys.executable, "-c", code], text=True) for _ in "ab"]
    assert printed[0] == printed[1] != "None\n"


def test_a_program_counts_with_its_files(tmp_path):
    files = {
        "bin/run.sh": f"#!/bin/sh\n{tmp_path}/solver.sh\n",
        "solver.sh": "echo 1",
        "inputs/mesh/nodes.txt": "1 2",
        "model.in.tpl": "{a}",
        "far.dat": "3",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def of_program():
        command = leapfit.Command(
            [tmp_path / "bin/run.sh", tmp_path / "far.dat"],
            files=[tmp_path / "inputs"],
            template=tmp_path / "model.in.tpl",
        )
        return fingerprint(functools.partial(command))

    seen = {of_program(), of_program()}
    assert len(seen) == 1
    for name, text in files.items():
        (tmp_path / name).write_text(text + " ")
        seen.add(of_program())
    assert len(seen - {None}) == 1 + len(files)


def test_what_cannot_be_seen_has_none():
    assert fingerprint(leapfit.UMBridge("http://localhost:4242")) is None
    assert fingerprint(lambda x: float(subprocess.check_output(["./model"]))) is None
