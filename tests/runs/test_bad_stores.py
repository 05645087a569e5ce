"""Each gets a clear error, and the file stays as it was."""

import contextlib
import resource
import sqlite3
import threading

import numpy as np
import pytest
from runs.cases import Counted, assert_same, gaussian, run

import leapfit
from leapfit.store.database import FORMAT


@contextlib.contextmanager
def refused(path, message, error=leapfit.FileError):
    before, neighbours = path.read_bytes(), set(path.parent.iterdir())
    with pytest.raises(error, match=message):
        yield
    assert path.read_bytes() == before
    assert set(path.parent.iterdir()) == neighbours


def refused_by_all(path, message):
    with refused(path, message):
        run(store=path)
    with refused(path, message):
        leapfit.load(path)


def execute(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x0": [0, 0, 0]}, "number of parameters = 2, and this one has 3"),
        ({"bounds": [(None, None), (-5, 5)]}, r"bounds of x1 = \(-inf, inf\), .* \(-5.0, 5.0\)"),
        ({"names": ["x0", "mass"]}, "'x1', and this one has 'mass'"),
        ({"chains": 4}, "chains = 16"),
        ({"noisy": True}, "noisy = False"),
        ({"seed": 2}, "seed = 1"),
        ({"surrogate": "kernel-lite"}, "surrogate=None, not 'kernel-lite'"),
        ({"log_prob": lambda x: 1.001 * gaussian(x)}, "log_prob no longer gives the values"),
        ({"log_prob": lambda x: -np.inf}, "log_prob no longer gives the values"),
        ({"log_prior": lambda x: -abs(x[0])}, "log_prior no longer gives the values"),
    ],
)
def test_another_problem(finished, change, message):
    with refused(finished, message):
        run(store=finished, ess=1000, **change)


def test_a_function_that_fails_its_check(finished, unbroken):
    with refused(finished, "(?s)failed 3 times.*ZeroDivisionError", leapfit.ModelError):
        run(lambda x: 1 / 0, store=finished)
    once = Counted(lambda x: gaussian(x) if len(once.points) > 1 else np.nan)
    assert_same(run(once, store=finished), unbroken)


def test_a_second_writer(store, unbroken, tmp_path):
    def intrude():
        (tmp_path / "link.db").symlink_to(store)
        for path in store, tmp_path / "link.db":
            with refused(store, "Another run is writing"):
                run(store=path)
        intruded.append(True)

    intruded = []
    assert_same(run(Counted(at=50, action=intrude), store=store), unbroken)
    assert intruded


def test_a_second_writer_that_the_lock_did_not_stop(store):
    def intrude():
        store.with_name("run.db-lock").unlink()
        run(store=store)

    with pytest.raises(leapfit.FileError, match="Another run is writing"):
        run(Counted(at=50, action=intrude), store=store)
    assert leapfit.load(store).converged


@pytest.mark.parametrize("content", [b"x", b"a,b\n1,2\n" * 500])
def test_a_file_that_is_no_database(store, content):
    store.write_bytes(content)
    with refused(store, "is not a leapfit store"):
        run(store=store)
    with refused(store, "run.db"):
        leapfit.load(store)


def test_another_program_s_database(store):
    execute(store, "CREATE TABLE calls (number)")
    refused_by_all(store, "is not a leapfit store")


def test_a_newer_store(finished):
    execute(finished, f"PRAGMA user_version = {FORMAT + 1}")
    refused_by_all(finished, f"format {FORMAT + 1}.*Upgrade leapfit")


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM calls WHERE id = 20",
        "UPDATE calls SET log_prob = log_prob + 1e-9 WHERE id = 20",
        "UPDATE calls SET point = 'text' WHERE id = 20",
        "UPDATE documents SET body = replace(body, '16', '17') WHERE name = 'problem'",
        "DELETE FROM documents WHERE name = 'progress'",
        "DROP TABLE calls",
    ],
)
def test_damaged_values(finished, statement):
    execute(finished, statement)
    refused_by_all(finished, "is damaged")


def test_damaged_bytes(finished, unbroken):
    whole = finished.read_bytes()
    at = whole.index(unbroken.draws[0, -1].tobytes())
    page = at // 4096 * 4096
    for broken in (
        whole[: len(whole) // 2],
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :],
        whole[:page] + bytes(4096) + whole[page + 4096 :],
    ):
        finished.write_bytes(broken)
        refused_by_all(finished, "is damaged")


def test_a_full_disk(store):
    def bulky(x):
        return gaussian(x), np.zeros(4000)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 * 10**6, limits[1]))
    try:
        with pytest.raises(leapfit.FileError, match=r"is full.*Free some space") as caught:
            run(bulky, store=store)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert leapfit.load(store).n_evals >= caught.value.result.n_evals - 1 > 20
    assert_same(run(bulky, store=store), run(bulky))


def test_paths_that_cannot_be_used(tmp_path):
    for path in tmp_path, tmp_path / "no" / "run.db":
        with pytest.raises(leapfit.FileError, match="cannot be opened"):
            run(store=path)
        with pytest.raises(leapfit.FileError, match=r"is a folder|does not exist"):
            leapfit.load(path)
    with pytest.raises(leapfit.InputError, match="store is True"):
        run(store=True)
    with pytest.raises(leapfit.InputError, match="surrogate is"):
        run(store=tmp_path / "run.db", surrogate="none such")
    assert not list(tmp_path.iterdir())


def test_a_blob_that_would_need_pickle(store):
    with pytest.raises(leapfit.ModelError, match="a lock cannot be stored"):
        run(lambda x: (0.0, threading.Lock()), store=store)


def test_odd_text_stays_text(tmp_path):
    def complains(x):
        raise ValueError("'); DROP TABLE calls; -- \udcff\0")

    path, names = tmp_path / "a run?mode=ro#%41.db", ["'; --", "log_prob"]
    result = run(complains, names=names, store=path, max_evals=1)
    assert list(tmp_path.iterdir()) == [path]
    loaded = leapfit.load(path)
    assert loaded.failures[0].message == result.failures[0].message
    assert list(loaded.calls())[:3] == [*names, "log_prob_"]
