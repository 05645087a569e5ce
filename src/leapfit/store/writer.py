"""Writing a store. Each write is one transaction, and is on the disk when it returns."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.calls import Calls
from ..core.errors import InputError
from ..core.outputs import Layout
from ..problem.problem import Problem
from . import codec
from .database import (
    APPLICATION_ID,
    FORMAT,
    OUTPUTS_TABLE,
    TABLES,
    connect,
    explained,
    format_of,
    second_writer,
    sole_writer,
)
from .rows import to_output_row, to_row
from .saved import Progress, Saved, describe_problem, describe_progress, read_from
from .schema import document


@contextlib.contextmanager
def open_store(path: str | os.PathLike[str]) -> Iterator[Store]:
    """The file is not changed until the first write."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"store is {path!r}. Give the path of a file, such as 'run.db'.")
    file = Path(path).expanduser().absolute()
    with sole_writer(file):
        existed = file.exists()
        with explained(file):
            connection = connect(file, "rwc")
        try:
            with (
                contextlib.closing(connection),
                contextlib.closing(Store(file, connection)) as store,
            ):
                yield store
        finally:
            if not existed and file.is_file() and not file.stat().st_size:
                file.unlink()


class Store:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._connection = path, connection
        with explained(path):
            self._version = self._data_version()
            self.saved = read_from(connection, path, to_resume=True)
            # A write-ahead log would be faster, but does not work on a cluster's shared disk.
            connection.execute("PRAGMA journal_mode = PERSIST")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # macOS's fsync stops at the drive's cache
        self._settled = self.saved.progress.settled if self.saved else 0
        outputs = self.saved.calls.outputs if self.saved else None
        self._layout = outputs.layout if outputs else None
        self.renumberings = self.saved.renumberings if self.saved else 0
        self._data: object = None  # as last written
        self._statement: object = None  # likewise

    def add(self, calls: Calls, ids: Sequence[int]) -> None:
        with self._transaction():
            self._insert(calls, ids)
        self._layout = _layout_of(calls)

    def save(
        self,
        problem: Problem,
        progress: Progress,
        checkpoint: str,
        calls: Calls,
        renumbered: bool = False,
        model: dict[str, Any] | None = None,
    ) -> None:
        """Record the start of a round. `renumbered` means that the last one's rows have moved."""
        documents = {
            "problem": describe_problem(problem),
            "progress": describe_progress(progress),
            "checkpoint": checkpoint,
        }
        if model is not None:
            documents["model"] = codec.dumps(model)
        if calls.data is not self._data:
            documents["data"] = codec.dumps(calls.data)
        if calls.statement is not self._statement:
            documents["statement"] = codec.dumps(calls.statement)
        ids = np.arange(self._settled, progress.settled)
        with self._transaction():
            if renumbered:
                self._connection.execute("DELETE FROM calls WHERE id >= ?", [self._settled])
                self._connection.execute("DELETE FROM outputs WHERE id >= ?", [self._settled])
                self._count_renumbering()
            else:  # only the rows that cost no call have waited until now
                ids = ids[~calls.rows["called"][ids]]
            self._insert(calls, ids.tolist())
            self._write(documents)
        self._settled, self._data, self._layout = progress.settled, calls.data, _layout_of(calls)
        self._statement = calls.statement

    def describe_model(self, model: dict[str, Any]) -> None:
        with self._transaction():
            self._write({"model": codec.dumps(model)})

    def rewrite(self, saved: Saved) -> None:
        """Replace all the rows and the progress at once, for a model that has been mended."""
        calls, settled = saved.calls, saved.progress.settled
        kept = calls.rows["called"] | (np.arange(len(calls)) < settled)
        documents = {
            "progress": describe_progress(saved.progress),
            "model": codec.dumps(saved.model),
        }
        with self._transaction():
            self._connection.execute("DELETE FROM calls")
            self._connection.execute("DELETE FROM outputs")
            if saved.checkpoint is None:
                self._connection.execute("DELETE FROM documents WHERE name = 'checkpoint'")
                self._count_renumbering()
            self._insert(calls, np.flatnonzero(kept).tolist())
            self._write(documents)
        self.saved, self._settled, self._layout = saved, settled, _layout_of(calls)

    def close(self) -> None:
        with contextlib.suppress(sqlite3.Error):
            self._connection.execute("PRAGMA journal_mode = DELETE")  # leave a single file

    def _count_renumbering(self) -> None:
        self.renumberings += 1
        self._write({"renumberings": str(self.renumberings)})

    def _bring_up_to_date(self) -> None:
        """An empty file counts as format 0."""
        if (version := format_of(self._connection)) == FORMAT:
            return
        self._connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        self._connection.execute(f"PRAGMA user_version = {FORMAT}")
        for table in (*TABLES * (version < 1), OUTPUTS_TABLE):
            self._connection.execute(table)

    def _insert(self, calls: Calls, ids: Sequence[int]) -> None:
        rows = (to_row(calls, id) for id in ids)
        self._connection.executemany("INSERT INTO calls VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)", rows)
        if (layout := _layout_of(calls)) != self._layout:  # the first, or a mended simulator's
            self._connection.execute("DELETE FROM outputs")
            self._connection.execute("DELETE FROM documents WHERE name = 'layout'")
            self._write({"layout": codec.dumps(document("layout", layout))} if layout else {})
        if outputs := calls.outputs:
            rows = (to_output_row(outputs, id) for id in ids if id in outputs)
            self._connection.executemany("INSERT INTO outputs VALUES (?, ?, ?)", rows)

    def _write(self, documents: dict[str, str]) -> None:
        self._connection.executemany(
            "REPLACE INTO documents VALUES (?, ?, ?)",
            [(name, body, zlib.crc32(body.encode())) for name, body in documents.items()],
        )

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        with explained(self.path), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            # Some shared disks keep locks to each machine, so the lock alone is not proof.
            if self._data_version() != self._version:
                raise second_writer(self.path)
            self._bring_up_to_date()
            yield

    def _data_version(self) -> int:
        """Changes whenever another connection writes."""
        return self._connection.execute("PRAGMA data_version").fetchone()[0]


def _layout_of(calls: Calls) -> Layout | None:
    return calls.outputs.layout if calls.outputs else None
