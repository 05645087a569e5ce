"""The SQLite file behind a store: its tables, its locks, and what can go wrong with it."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import FileError

FORMAT = 1
APPLICATION_ID = 0x4C454150  # "LEAP"

TABLES = (
    "CREATE TABLE documents (name TEXT PRIMARY KEY, body TEXT NOT NULL, checksum INTEGER NOT NULL)",
    """CREATE TABLE calls (
        id INTEGER PRIMARY KEY, point BLOB NOT NULL, log_prob REAL, log_prior REAL NOT NULL,
        seconds REAL NOT NULL, finished REAL NOT NULL, stage TEXT NOT NULL, called INTEGER NOT NULL,
        seed INTEGER NOT NULL, failure TEXT, details TEXT, blob TEXT, checksum INTEGER NOT NULL
    )""",
)

_PATIENCE_SECONDS = 120


class NotSQLite(FileError):
    """The file is something else altogether."""


def connect(path: Path, mode: str, patience: float = _PATIENCE_SECONDS) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, timeout=patience, isolation_level=None, uri=True)


def holds_run(connection: sqlite3.Connection, path: Path) -> bool:
    """True for a store that this version reads, and False for an empty file."""
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if not path.stat().st_size:
        return False
    if application != APPLICATION_ID:
        raise FileError(f"{path} is not a leapfit store. Give the path of one, or a new path.")
    if version > FORMAT:
        raise FileError(
            f"{path} is a store of format {version}, from a newer leapfit. This one reads up to "
            f"format {FORMAT}. Upgrade leapfit."
        )
    return True


def damaged(path: Path, cause: object) -> FileError:
    return FileError(
        f"The store {path} is damaged ({cause}). Restore it from a copy, or use a new path. If it "
        "was copied while its run went on, copy it again."
    )


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that give the cause and the remedy."""
    try:
        yield
    except sqlite3.Error as error:
        match getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF:
            case sqlite3.SQLITE_NOTADB:
                raise NotSQLite(
                    f"{path} is not a leapfit store. Give the path of one, or a new path."
                ) from None
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                raise FileError(
                    f"The disk that holds {path} is full, over its quota or failing ({error}). The "
                    "calls stored so far are safe. Free some space, and run the same command again."
                ) from None
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                raise FileError(
                    f"{path} cannot be opened ({error}). Check that it is a file in a folder that "
                    "exists, has room, and may be written to."
                ) from None
            case sqlite3.SQLITE_BUSY:
                raise FileError(
                    f"Another program has kept {path} locked for {_PATIENCE_SECONDS} s. Close that "
                    "program, and run the same command again."
                ) from None
        raise damaged(path, error) from None


def second_writer(path: Path) -> FileError:
    return FileError(
        f"Another run is writing to {path}. Stop that run first, or give this one a store of its "
        "own. leapfit.load can read a store while it is written."
    )


@contextlib.contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Hold a lock that does not bar readers, and that the system lifts if this process dies."""
    lock_path = Path(f"{path.resolve()}-lock")
    with explained(path):
        lock = connect(lock_path, "rwc", patience=0)
    with contextlib.closing(lock):
        with explained(path):
            try:
                lock.execute("PRAGMA journal_mode = MEMORY")
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                    raise second_writer(path) from None
                raise
        try:
            yield
        finally:
            lock_path.unlink(missing_ok=True)
