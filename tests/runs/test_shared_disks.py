"""Stores on disks whose locks are missing, or local to a node."""

import contextlib
import errno
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from runs.cases import assert_same

import leapfit
from leapfit.store.database import Damaged, journal_of
from leapfit.store.reader import read_only
from leapfit.store.writer import open_store


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    path, source = tmp_path_factory.mktemp("c") / "odd.so", Path(__file__).with_name("odd_locks.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, source, "-ldl"], check=True)
    return path


@pytest.fixture
def start(library, tmp_path):
    def start(source, error=0):
        odd = {"LD_PRELOAD": str(library), "ODD_FOLDER": str(tmp_path), "ODD_ERRNO": str(error)}
        command, pipe = [sys.executable, "-c", source], subprocess.PIPE
        return subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | odd, stdin=pipe, stdout=pipe, text=True
        )

    return start


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@contextlib.contextmanager
def half_written(path):
    """A writer whose locks nobody sees, with changes that have reached the file."""
    with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)) as writer:
        writer.execute("PRAGMA cache_size = 1")
        writer.execute("BEGIN")
        writer.execute("CREATE TABLE more AS SELECT zeroblob(100000)")
        yield writer


def test_a_reader_undoes_no_write_of_another_node(finished, unbroken, tmp_path):
    (link := tmp_path / "link.db").symlink_to(finished)
    with half_written(finished) as writer:
        writer.execute("UPDATE calls SET log_prob = 7")
        before = contents(tmp_path)
        assert_same(leapfit.load(finished), unbroken)
        assert_same(leapfit.load(link), unbroken)
        assert contents(tmp_path) == before
        writer.commit()
        assert writer.execute("SELECT DISTINCT log_prob FROM calls").fetchall() == [(7,)]


def test_a_first_write_that_is_half_done_reads_as_empty(store):
    with half_written(store), pytest.raises(leapfit.FileError, match="is empty"):
        leapfit.load(store)


WRITER = """
import sys, time
from leapfit.core.records import Answer
from leapfit.store.writer import open_store

with open_store("run.db") as store:
    print(flush=True)
    calls = store.saved.calls
    for id in calls.reserve(300, "sampling").tolist():
        calls.place(id, [id, id], 0.0)
        calls.record(Answer(id, -1.0, "x" * 3000))
        store.add(calls, [id])
        time.sleep(0.005)
"""


def test_reading_again_and_again_from_another_node(start, finished, unbroken):
    counts = []
    with start(WRITER) as writer:
        writer.stdout.readline()
        while writer.poll() is None:
            counts.append(leapfit.load(finished).n_evals)
    assert writer.returncode == 0
    assert min(counts) >= unbroken.n_evals
    assert leapfit.load(finished).n_evals == unbroken.n_evals + 300


def test_a_read_that_a_run_s_first_write_tears_is_made_again(finished):
    reads = []

    def torn_once(connection):
        reads.append(journal_of(finished).touch())
        if len(reads) == 1:
            raise Damaged("torn")
        return len(reads)

    assert read_only(finished, torn_once) == 2


@pytest.mark.parametrize("error", [errno.ENOSYS, errno.ENOLCK])
def test_without_locks_a_run_is_refused_and_a_store_is_read(start, finished, unbroken, error):
    source = """
import leapfit
from leapfit.store.writer import open_store

print(leapfit.load("run.db").n_evals)
for name in "run.db", "new.db":
    try:
        with open_store(name):
            pass
    except leapfit.FileError as error:
        print(error)
"""
    before = contents(finished.parent)
    count, old, new = start(source, error).communicate()[0].splitlines()
    assert int(count) == unbroken.n_evals
    for message in old, new:
        assert "has no working file locks" in message
        assert "another disk" in message
    assert contents(finished.parent) == before


def test_a_commit_is_flushed_past_the_drive_s_cache(store):
    with open_store(store) as opened:
        assert opened._connection.execute("PRAGMA fullfsync").fetchone() == (1,)
