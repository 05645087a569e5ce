import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import numpy as np
import pytest
import threadpoolctl
from runs.cases import X0, assert_same, gaussian, is_gone, lines, note, run, wait_for

import leapfit
from leapfit.core.records import Request
from leapfit.evaluate.blackbox import BlackBox
from leapfit.evaluate.evaluator import choose_evaluator


def evaluate(function, count, workers=1, timeout=60, **options):
    """The answers at the points [0], [1], ..., with no sampler."""
    evaluator = choose_evaluator(BlackBox(function, **options), workers, None, timeout, False)
    try:
        requests = [Request(i, np.array([float(i)]), i) for i in range(count)]
        return sorted(evaluator.answer_all(requests), key=lambda answer: answer.id)
    finally:
        evaluator.close()


@pytest.mark.parametrize("settings", [{"workers": 3}, {"timeout": 60}])
def test_workers_change_no_draw(unbroken, settings):
    def uneven(x):
        time.sleep(hash(x[0]) % 3 / 1000)
        return gaussian(x)

    assert_same(run(uneven, **settings), unbroken)


def test_vectorised_calls_are_shared_out(unbroken):
    result = run(lambda rows: [(gaussian(x), len(rows)) for x in rows], vectorize=True, workers=2)
    assert_same(result, unbroken)
    assert result.blobs.min() > 1


def test_chains_that_go_at_their_own_pace_and_workers_to_spare():
    settings = {"surrogate": leapfit.KernelFinite(size=20), "chains": 2, "max_evals": 150}
    with pytest.warns(leapfit.LeapfitWarning, match="Not all 3 workers can be used"):
        shared = run(workers=3, **settings)
    alone = run(**settings)
    assert "sampling" in set(alone.calls()["stage"])
    np.testing.assert_array_equal(shared.calls()[["x0", "x1"]], alone.calls()[["x0", "x1"]])


def test_a_slow_call_holds_up_no_other(tmp_path):
    def first_waits_for_the_rest(x):
        while x[0] == 0 and len(lines(tmp_path / "done")) < 9:
            time.sleep(0.01)
        note(tmp_path / "done", x[0])
        return 0.0

    assert not any(answer.failure for answer in evaluate(first_waits_for_the_rest, 10, workers=2))


def test_a_worker_is_light_and_gets_its_arguments_once(tmp_path):
    class Large:
        def __setstate__(self, state):
            with (tmp_path / "arrivals").open("a") as file:
                file.write("arrived\n")

    def inspect(x, large):
        threads = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        return 0.0, "jax" in sys.modules, threads

    large = Large()
    large.data = np.zeros(10**6)
    answers = evaluate(inspect, 5, args=(large,))
    assert [answer.blob for answer in answers] == [(False, {1})] * 5
    assert len(lines(tmp_path / "arrivals")) == 1


def test_each_kind_of_failure_is_counted(tmp_path):
    planned = {40: "exception", 50: "nan", 60: "timeout", 70: "crash", 80: "crash", 90: "nan"}

    def troubled(x):
        note(tmp_path / "calls", x)
        match planned.get(len(lines(tmp_path / "calls"))):
            case "exception":
                raise ValueError("stiff")
            case "nan":
                return np.nan
            case "timeout":
                time.sleep(600)
            case "crash":
                ctypes.string_at(0)
        return gaussian(x)

    result = run(troubled, timeout=3)
    assert result.converged
    assert result.n_evals == len(lines(tmp_path / "calls"))
    assert Counter(failure.kind for failure in result.failures) == Counter(planned.values())
    by_kind = {failure.kind: failure for failure in result.failures}
    assert "Segmentation fault" in by_kind["crash"].message
    assert "timeout of 3 s" in by_kind["timeout"].message
    for kind in "exception", "timeout", "crash":
        assert "in troubled" in by_kind[kind].traceback


def test_a_timeout_ends_children_and_code_that_holds_the_gil(tmp_path):
    def hangs(x):
        note(tmp_path / "pids", os.getpid())
        note(tmp_path / "pids", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
        ctypes.PyDLL(None).sleep(600)
        ctypes.PyDLL(None).sleep(600)

    (answer,) = evaluate(hangs, 1, timeout=2)
    assert answer.failure.kind == "timeout"
    pids = lines(tmp_path / "pids")
    assert len(pids) == 2
    wait_for(lambda: all(map(is_gone, pids)), 10)


def test_a_crash_is_seen_while_a_child_holds_the_pipe():
    def forks_and_exits(x):
        if not os.fork():
            time.sleep(600)
        os._exit(3)

    (answer,) = evaluate(forks_and_exits, 1)
    assert (answer.failure.kind, answer.failure.message) == (
        "crash",
        "The worker exited with status 3",
    )


def test_one_crash_does_not_condemn_a_vectorised_batch():
    def crashes_at_two(rows):
        if 2 in rows:
            os.kill(os.getpid(), signal.SIGKILL)
        return rows[:, 0]

    answers = evaluate(crashes_at_two, 4, vectorize=True)
    np.testing.assert_array_equal([answer.value for answer in answers], [0, 1, np.nan, 3])


def test_what_cannot_reach_a_worker_is_explained():
    lock = threading.Lock()
    with pytest.raises(leapfit.InputError, match="cannot be sent to another process"):
        run(lambda x: lock.locked(), workers=2)

    class Unloadable:
        def __reduce__(self):
            return __import__, ("a_module_that_is_not_there",)

    with pytest.raises(leapfit.ModelError, match=r"(?s)could not load.*a_module_that_is_not_there"):
        run(args=(Unloadable(),), timeout=60)
    with pytest.raises(leapfit.ModelError, match="cannot be sent back"):
        run(lambda x: (0.0, threading.Lock()), timeout=60)


def test_a_wrong_shape_in_a_worker_stops_the_run():
    with pytest.raises(leapfit.ModelError, match=r"shape \(2,\)"):
        run(lambda x: x, timeout=60)


def test_a_generator_that_would_be_cloned_is_pointed_out():
    rng = np.random.default_rng(0)
    with pytest.warns(leapfit.LeapfitWarning, match="argument named rng"):
        run(lambda x: rng.normal(), noisy=True, timeout=60, max_evals=1)


@pytest.mark.parametrize(
    "settings", [{"workers": 0}, {"workers": 1.5}, {"timeout": 0}, {"timeout": "1m"}, {"pool": 4}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(leapfit.InputError, match=f"^{next(iter(settings))} is"):
        leapfit.sample(gaussian, X0, **settings)
