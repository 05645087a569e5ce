"""The SQLite file behind a store: its tables, its locks, and what can go wrong with it."""

from __future__ import annotations

import contextlib
import sqlite3
import uuid
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import FileError

FORMAT = 2
APPLICATION_ID = 0x4C454150  # "LEAP"

TABLES = (
    "CREATE TABLE documents (name TEXT PRIMARY KEY, body TEXT NOT NULL, checksum INTEGER NOT NULL)",
    """CREATE TABLE calls (
        id INTEGER PRIMARY KEY, point BLOB NOT NULL, log_prob REAL, log_prior REAL NOT NULL,
        seconds REAL NOT NULL, finished REAL NOT NULL, stage TEXT NOT NULL, called INTEGER NOT NULL,
        seed INTEGER NOT NULL, failure TEXT, details TEXT, blob TEXT, checksum INTEGER NOT NULL
    )""",
)
# Format 2 adds this, and nothing else. A store of format 1 gets it when it is first written to.
OUTPUTS_TABLE = """CREATE TABLE outputs (
    id INTEGER PRIMARY KEY, numbers BLOB NOT NULL, checksum INTEGER NOT NULL
)"""

_PATIENCE_SECONDS = 120
_LOCK_FAULTS = {
    sqlite3.SQLITE_IOERR_LOCK, sqlite3.SQLITE_IOERR_RDLOCK, sqlite3.SQLITE_IOERR_UNLOCK,
    sqlite3.SQLITE_IOERR_CHECKRESERVEDLOCK,
}  # fmt: skip


class NotSQLite(FileError):
    """The file is something else altogether."""


class Damaged(FileError):
    """What was read fails its checks."""


def connect(path: Path, mode: str, patience: float = _PATIENCE_SECONDS) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, timeout=patience, isolation_level=None, uri=True)


def journal_of(path: Path) -> Path:
    """It exists while a run goes on, and after one was killed."""
    return Path(f"{path.resolve()}-journal")


def code_of(error: sqlite3.Error) -> int:
    """Python's own errors, as for text that is not UTF-8, have no code."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)


def is_lock_error(error: sqlite3.Error) -> bool:
    """Another holds the lock, or the disk has none. SQLite reports ENOLCK as the first."""
    return code_of(error) in (sqlite3.SQLITE_BUSY, *_LOCK_FAULTS)


def format_of(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def holds_run(connection: sqlite3.Connection, path: Path) -> bool:
    """True for a store that this version reads, and False for an empty file."""
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    version = format_of(connection)
    (pages,) = connection.execute("PRAGMA page_count").fetchone()
    if not pages and path.stat().st_size != 1:  # SQLite takes a single byte for nothing
        return False
    if application != APPLICATION_ID:
        raise FileError(f"{path} is not a leapfit store. Give the path of one, or a new path.")
    if version > FORMAT:
        raise FileError(
            f"{path} is a store of format {version}, from a newer leapfit. This one reads up to "
            f"format {FORMAT}. Upgrade leapfit."
        )
    return True


def damaged(path: Path, cause: object) -> Damaged:
    return Damaged(
        f"The store {path} is damaged ({cause}). Restore it from a copy, or use a new path. If it "
        "was copied, or read from another machine, while its run went on, do that again."
    )


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that give the cause and the remedy."""
    try:
        yield
    except sqlite3.Error as error:
        if code_of(error) in _LOCK_FAULTS:
            raise _no_locks(path) from None
        match code_of(error) & 0xFF:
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
        if not _can_lock(lock_path):
            raise _no_locks(path)
        if (lock := _take_lock(lock_path)) is None:
            raise second_writer(path)
    try:
        yield
    finally:
        lock.close()  # first, since Windows removes no file that is open
        with contextlib.suppress(OSError):
            lock_path.unlink()


def _take_lock(path: Path) -> sqlite3.Connection | None:
    lock = connect(path, "rwc", patience=0)
    try:
        lock.execute("PRAGMA journal_mode = MEMORY")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        lock.close()
        if is_lock_error(error):
            return None
        raise
    return lock


def _can_lock(beside: Path) -> bool:
    """Tried on a file that no other run knows, so that a refusal is the disk's."""
    trial = beside.with_name(f".leapfit-{uuid.uuid4().hex}")
    try:
        if lock := _take_lock(trial):
            lock.close()
        return lock is not None
    finally:
        with contextlib.suppress(OSError):
            trial.unlink()


def _no_locks(path: Path) -> FileError:
    return FileError(
        f"The file system that holds {path} has no working file locks, which a run needs. Keep "
        "the store on another disk, or have this one mounted with locks: on Lustre, with the "
        "option flock; on NFS, with the lock service running."
    )
