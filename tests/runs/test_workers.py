import ctypes
import functools
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import jax
import numpy as np
import pytest
import threadpoolctl
from runs.cases import (
    X0,
    assert_same,
    evaluate,
    gaussian,
    is_gone,
    lines,
    note,
    run,
    start_script,
    wait_for,
)

import leapfit
from leapfit.evaluate import workers
from leapfit.evaluate.blackbox import BlackBox
from leapfit.evaluate.shipping import pack, unpack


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


def test_a_worker_is_light_and_gets_its_arguments_once(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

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


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState, random.Random])
def test_the_workers_of_a_noisy_model_do_not_repeat_each_other(kind):
    rng = kind(0)
    box = BlackBox(lambda x: rng.random())
    for noisy, distinct in (True, 2), (False, 1):
        packed = pack(box, noisy)
        assert len({unpack(packed).function(0) for _ in range(2)}) == distinct


@pytest.mark.parametrize(
    "settings", [{"workers": 0}, {"workers": 1.5}, {"timeout": 0}, {"timeout": "1m"}, {"pool": 4}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(leapfit.InputError, match=f"^{next(iter(settings))} is"):
        leapfit.sample(gaussian, X0, **settings)


def test_jax_computes_in_a_worker_as_the_caller_has_set_it():
    def model(x, third):
        return float(jax.numpy.sin(third + x[0])), float(jax.random.normal(jax.random.key(0)))

    with jax.enable_x64(True), jax.default_prng_impl("rbg"):
        args = (jax.numpy.array(1 / 3),)
        (here,), (there,) = (evaluate(model, 1, timeout=t, args=args) for t in (None, 60))
    assert there.value == pytest.approx(np.sin(1 / 3), abs=1e-15)
    assert (there.value, there.blob) == (here.value, here.blob)


def test_64_bits_do_not_load_jax_for_a_model_without_it():
    with jax.enable_x64(True):
        assert evaluate(lambda x: (0.0, "jax" in sys.modules), 1)[0].blob is False


@pytest.mark.parametrize(
    ("given", "seen"),
    [
        ({}, (1, 1, 1)),
        ({"OMP_NUM_THREADS": "3"}, (3, 3, 3)),
        ({"MKL_NUM_THREADS": "5"}, (1, 1, 5)),
    ],
)
def test_the_user_s_numbers_of_threads_are_kept(monkeypatch, given, seen):
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
        monkeypatch.delenv(name, raising=False)
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    script = "echo 0 $OMP_NUM_THREADS $OPENBLAS_NUM_THREADS $MKL_NUM_THREADS"
    assert evaluate(leapfit.Command(["sh", "-c", script]), 1)[0].blob == seen


CACHING_SCRIPT = """
    import functools

    @functools.lru_cache(maxsize=500)
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    class Model:
        @functools.cached_property
        def half(self):
            return 0.5

        @functools.cache
        def twice(self, n):
            return 2 * n

        def __call__(self, x):
            return self.twice(fibonacci(70)) + self.half, fibonacci.cache_info().maxsize

    (answer,) = evaluate(Model(), 1)
    assert (answer.value, answer.blob) == (2 * 190392490709135 + 0.5, 500), answer
"""


def test_a_script_s_cached_functions_reach_a_worker(tmp_path):
    script = start_script(tmp_path, CACHING_SCRIPT)
    assert (script.communicate(timeout=120)[1], script.returncode) == ("", 0)


def test_a_cached_function_in_a_closure_reaches_a_worker():
    square = functools.cache(lambda n: n * n)
    assert [answer.value for answer in evaluate(lambda x: square(x[0]), 3)] == [0, 1, 4]


def test_a_worker_that_never_loads_is_given_up(monkeypatch):
    class Stuck:
        def __reduce__(self):
            return time.sleep, (600,)

    monkeypatch.setattr(workers, "_SECONDS_TO_START", 1)
    with pytest.raises(leapfit.ModelError, match=r"did not load log_prob within 2 s.*longer"):
        evaluate(gaussian, 1, timeout=2, args=(Stuck(),))
