import contextlib
import itertools
import os
import signal
from collections import Counter

import numpy as np
import psutil
import pytest
from runs.cases import (
    Counted,
    assert_same,
    gaussian,
    interrupted,
    is_gone,
    lines,
    run,
    start_script,
    wait_for,
)

import leapfit

# Each call is noted when it begins. Those past the limit hang in C, with a child.
SCRIPT = """
    import ctypes

    def log_prob(x):
        note("begun", x.tolist())
        if len(lines(Path("begun"))) > {limit}:
            note("hung", subprocess.Popen(["sleep", "600"]).pid)
            ctypes.PyDLL(None).sleep(600)
        time.sleep(0.005)
        return gaussian(x)

    for store in "run.db", "next.db":
        run(log_prob, workers=2, store=store)
        note("returned", store)
"""


@contextlib.contextmanager
def running(folder, limit, until):
    """A script that has reached `until`. All its processes must be gone after the block."""
    process = start_script(folder, SCRIPT.format(limit=limit))
    try:
        wait_for(lambda: until() or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()
        family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
        yield process
        process.wait(60)
        wait_for(lambda: all(map(is_gone, family)), 30)
    finally:
        process.kill()
        process.stderr.close()


def test_kills_lose_nothing_and_leave_no_orphans(tmp_path, store, unbroken):
    with running(tmp_path, 2, lambda: lines(tmp_path / "hung")) as process:
        process.kill()
    stored, begun = leapfit.load(store).calls(), len(lines(tmp_path / "begun"))
    assert len(stored) >= 1

    with running(tmp_path, 10**6, lambda: len(lines(tmp_path / "begun")) > 100) as process:
        process.kill()
    made = Counter(map(str, stored[["x0", "x1"]].to_numpy().tolist()))
    again = lines(tmp_path / "begun")[begun:]
    again = list(itertools.dropwhile(made.__contains__, again))  # the first are the check
    made += Counter(again)
    assert made <= Counter(map(str, unbroken.calls()[["x0", "x1"]].to_numpy().tolist()))
    # Each worker has a call in flight, and may have one on its way to the disk.
    n_stored = (killed := leapfit.load(store)).n_evals
    assert n_stored >= len(stored) + len(again) - 2 * 2

    assert_same(run(counted := Counted(), store=store), unbroken)
    assert len(counted.beyond(killed)) == unbroken.n_evals - n_stored


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 143)]
)
def test_a_signal_to_the_whole_job_stops_a_loop_of_runs(tmp_path, store, number, status):
    with running(tmp_path, 3, lambda: len(lines(tmp_path / "hung")) == 2) as process:
        if number == signal.SIGTERM:  # as a scheduler does, and in the worst order
            for child in psutil.Process(process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.send_signal(number)
        os.killpg(process.pid, number)
        errors = process.stderr.read()
    assert (process.returncode, lines(tmp_path / "returned")) == (status, [])
    assert not (tmp_path / "next.db").exists()
    assert "The same command resumes it" in errors
    # Python shows where Ctrl-C ended the script. The workers end in silence.
    assert errors.count("Traceback") == (number == signal.SIGINT)
    result = leapfit.load(store)
    assert result.n_evals >= 2
    assert not result.failures
    assert not list(tmp_path.glob("run.db-*"))


@pytest.mark.parametrize(
    ("number", "end"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_without_a_store_the_draws_so_far_come_back(unbroken, number, end):
    handler, at = signal.getsignal(number), 3 * unbroken.n_evals
    with (
        pytest.warns(leapfit.LeapfitWarning, match="interrupted after"),
        pytest.raises(end) as caught,
    ):
        run(Counted(at=at, action=lambda: signal.raise_signal(number)), ess=10**4)
    result = caught.value.result
    assert result.interrupted
    assert (result.n_evals, result.converged) == (at, False)
    assert result.draws.size
    assert result.reasons[-1] == "The run was interrupted."
    assert signal.getsignal(number) is handler


def test_a_model_that_swallows_ctrl_c_is_not_believed():
    def careless(x):
        try:
            signal.raise_signal(signal.SIGINT)
        except BaseException:
            return -np.inf
        return gaussian(x)

    with pytest.warns(leapfit.LeapfitWarning, match="after 0 calls"):
        assert interrupted(careless).interrupted
