import concurrent.futures
import ctypes
import multiprocessing
import os
import threading
import time

import dask
import jax
import numpy as np
import pytest
from distributed import Client, LocalCluster
from runs.cases import (
    Counted,
    assert_same,
    evaluate,
    gaussian,
    is_gone,
    lacks,
    lines,
    note,
    run,
    start_script,
)

import leapfit

SPAWN = multiprocessing.get_context("spawn")  # a child forked after JAX has started hangs


def fails_once(folder, at, action):
    def log_prob(x):
        note(folder / "pids", os.getpid())
        if len(lines(folder / "pids")) == at:
            action()
        return gaussian(x)

    return log_prob


def test_threads_need_nothing_pickled(unbroken):
    lock = threading.Lock()

    def locked(x):
        with lock:
            return gaussian(x)

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert_same(run(locked, pool=pool), unbroken)


def test_any_object_with_map(unbroken):
    class Serial:
        def map(self, function, items):
            return [function(item) for item in items]

    counted = Counted()
    assert_same(run(counted, pool=Serial()), unbroken)
    assert len(counted.points) == unbroken.n_evals


def test_a_process_pool_takes_lambdas_and_keeps_large_arguments(unbroken):
    sent = []

    class Measuring(concurrent.futures.ProcessPoolExecutor):
        def submit(self, function, parcel):
            sent.append(len(multiprocessing.reduction.ForkingPickler.dumps(parcel)))
            return super().submit(function, parcel)

    with Measuring(1, SPAWN) as pool:
        result = run(lambda x, large: gaussian(x), args=(np.zeros(10**5),), pool=pool)
    assert_same(result, unbroken)
    assert sum(size > 10**5 for size in sent) == 1


def test_a_timeout_works_in_the_daemons_of_a_multiprocessing_pool(tmp_path):
    with SPAWN.Pool(1) as pool:
        result = run(fails_once(tmp_path, 50, lambda: time.sleep(600)), pool=pool, timeout=2)
    assert result.converged
    assert [failure.kind for failure in result.failures] == ["timeout"]


def test_a_timeout_on_threads_leaves_no_process(tmp_path):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        result = run(fails_once(tmp_path, 50, lambda: ctypes.string_at(0)), pool=pool, timeout=60)
    assert [failure.kind for failure in result.failures] == ["crash"]
    assert all(map(is_gone, set(lines(tmp_path / "pids"))))


def test_a_broken_pool_loses_no_call(tmp_path, store, unbroken):
    with (
        concurrent.futures.ProcessPoolExecutor(1, SPAWN) as pool,
        pytest.raises(leapfit.ModelError, match=r"BrokenProcessPool.*timeout=") as caught,
    ):
        run(fails_once(tmp_path, 50, lambda: os._exit(1)), pool=pool, store=store)
    assert caught.value.result.n_evals == leapfit.load(store).n_evals == 49
    assert_same(run(store=store), unbroken)


def test_dask(unbroken):
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        result = run(lambda x: (gaussian(x), os.getpid()), pool=client)
        guarded = run(pool=client.get_executor(), timeout=60, max_evals=5)
    assert_same(result, unbroken)
    assert len(set(result.calls()["blob"]) - {os.getpid()}) == 2
    assert guarded.n_evals > 0
    assert not guarded.failures


def test_a_dead_dask_worker_s_other_calls_are_not_blamed(tmp_path):
    def crashes_at_one(x):
        note(tmp_path / "begun", x[0])
        while len(lines(tmp_path / "begun")) < 3:  # so all three are on the worker when it dies
            time.sleep(0.01)
        if x[0] == 1:
            os._exit(3)
        time.sleep(1)
        return x[0]

    with dask.config.set({"distributed.scheduler.allowed-failures": 0}):
        cluster = LocalCluster(
            n_workers=1, threads_per_worker=3, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )
    with cluster, Client(cluster) as client:
        answers = evaluate(crashes_at_one, 4, timeout=None, pool=client)
    np.testing.assert_array_equal([answer.value for answer in answers], [0, np.nan, 2, 3])
    assert answers[1].failure.kind == "crash"


@pytest.mark.parametrize("context", [None, SPAWN], ids=["threads", "processes"])
def test_jax_keeps_the_caller_s_64_bits_in_a_pool(context):
    executors = concurrent.futures
    pool = executors.ProcessPoolExecutor(1, context) if context else executors.ThreadPoolExecutor(1)
    with pool, jax.enable_x64(True):
        third = jax.numpy.array(1 / 3)
        answers = evaluate(lambda x: float(third + x[0]), 2, timeout=None, pool=pool)
    assert [answer.value for answer in answers] == [1 / 3, 1 / 3 + 1]


@pytest.fixture
def mpiexec(mpi_library, tmp_path, monkeypatch):
    if lacks("mpiexec"):
        pytest.skip("needs mpiexec")
    for name, value in {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_btl": "^tcp",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    }.items():
        monkeypatch.setenv(name, value)

    def launch(source, ranks):
        process = start_script(tmp_path, source, launcher=["mpiexec", "-n", str(ranks)])
        try:
            errors = process.communicate(timeout=300)[1]
        finally:
            process.terminate()
        assert process.returncode == 0, errors

    return launch


def test_mpi(mpiexec, tmp_path, unbroken):
    source = """
        from mpi4py import MPI
        from mpi4py.futures import MPICommExecutor

        def log_prob(x):
            from mpi4py import MPI
            return gaussian(x), MPI.COMM_WORLD.rank

        with MPICommExecutor() as pool:
            if pool is not None:
                run(log_prob, pool=pool, store="run.db")
    """
    mpiexec(source, 3)
    result = leapfit.load(tmp_path / "run.db")
    assert_same(result, unbroken)
    assert set(result.calls()["blob"]) == {1, 2}


def test_under_mpiexec_a_model_may_start_mpi_itself(mpiexec, tmp_path):
    (tmp_path / "solver.py").write_text(
        "from mpi4py import MPI\nif MPI.COMM_WORLD.rank == 0: print(MPI.COMM_WORLD.size)\n"
    )
    source = """
        from mpi4py import MPI

        def size(x):
            from mpi4py import MPI
            return MPI.COMM_WORLD.size

        if MPI.COMM_WORLD.rank == 0:
            solver = [sys.executable, Path("solver.py")]
            for model, timeout in [
                (size, 60),
                (leapfit.Command(solver), None),
                (leapfit.Command(["mpiexec", "-n", "3", *solver]), 60),
            ]:
                (answer,) = evaluate(model, 1, timeout=timeout)
                note("sizes", answer.failure or answer.value)
    """
    mpiexec(source, 2)
    assert lines(tmp_path / "sizes") == ["1.0", "1.0", "3.0"]
