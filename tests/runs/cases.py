"""One small problem for all these tests, so that JAX compiles once."""

import itertools
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import psutil

import leapfit
from leapfit.core.records import Request
from leapfit.evaluate.blackbox import BlackBox
from leapfit.evaluate.evaluator import choose_evaluator

X0 = [0.3, -0.2]
SETTINGS = {"ess": 100, "seed": 1, "progress": False}


def gaussian(x):
    return -0.5 * float(x[0] ** 2 + (x[1] - x[0]) ** 2)


def run(log_prob=gaussian, x0=X0, **settings):
    return leapfit.sample(log_prob, x0, **SETTINGS | settings)


def evaluate(function, count, workers=1, timeout=60, pool=None, **options):
    """The answers at the points [0], [1], ..., with no sampler."""
    evaluator = choose_evaluator(BlackBox(function, **options), workers, pool, timeout, False)
    requests, answers = [Request(i, np.array([float(i)]), i) for i in range(count)], []
    try:
        while len(answers) < count:
            answers += (answer for some in evaluator.answers(requests) for answer in some)
            requests = []
        return sorted(answers, key=lambda answer: answer.id)
    finally:
        evaluator.close()


def lacks(program):
    return not shutil.which(program)


def assert_same(result, expected):
    assert expected.draws.size
    np.testing.assert_array_equal(result.draws, expected.draws)
    np.testing.assert_array_equal(result.log_prob, expected.log_prob)
    assert (result.n_evals, result.converged) == (expected.n_evals, expected.converged)


class Counted:
    """Keeps the points that it is called at, and does `action` in place of call number `at`."""

    def __init__(self, function=gaussian, at=None, action=None):
        self.function, self.at, self.action, self.points = function, at, action, []

    def __call__(self, x):
        if len(self.points) == self.at:
            self.action()
        self.points.append(tuple(x))
        return self.function(x)

    def beyond(self, result):
        """The points after those that repeated the result's calls, to check its store."""
        return list(itertools.dropwhile(set(points(result)).__contains__, self.points))


def points(result):
    return list(map(tuple, result.calls()[list(result.names)].to_numpy()))


def press_ctrl_c():
    raise KeyboardInterrupt


def interrupted(*args, **settings):
    """The result so far of a run that Ctrl-C must end."""
    try:
        run(*args, **settings)
    except KeyboardInterrupt as interruption:
        return interruption.result
    raise AssertionError("The run was not interrupted.")


def start_script(folder, source, launcher=()):
    """Run `source` in a fresh process and session, with the names of this module in scope."""
    script = folder / "script.py"
    script.write_text("from runs.cases import *\n" + textwrap.dedent(source))
    paths = str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")
    return subprocess.Popen(
        [*launcher, sys.executable, script],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def note(path, text):
    with Path(path).open("a") as file:
        file.write(f"{text}\n")
