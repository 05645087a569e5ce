"""Opening a store without changing a byte of it, whatever its writer and its disk are doing."""

from __future__ import annotations

import contextlib
import shutil
import sqlite3
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import tenacity

from .database import Damaged, code_of, connect, explained, is_lock_error, journal_of

T = TypeVar("T")

_PATIENCE_SECONDS = 1  # a disk without locks may answer "busy" for ever
_TRIES = 20


def read_only(path: Path, read: Callable[[sqlite3.Connection], T]) -> T:
    """What `read` makes of the store. It must raise `Damaged` for what fails its checks."""
    # Where locks are local to a node, nothing keeps a writer out, and a read may be torn.
    written = _, was_in_use = _written(path)

    def may_be_torn(error: BaseException) -> bool:
        return isinstance(error, Damaged) and (was_in_use or _written(path) != written)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_be_torn),
        stop=tenacity.stop_after_attempt(_TRIES),
        wait=tenacity.wait_random(0, 0.2),
        reraise=True,
    )
    return retrying(_read_once, path, read)


def _written(path: Path) -> tuple[int, bool]:
    """It changes when a run begins to write."""
    return path.stat().st_mtime_ns, journal_of(path).exists()


def _read_once(path: Path, read: Callable[[sqlite3.Connection], T]) -> T:
    with explained(path):
        try:
            with contextlib.closing(connect(path, "ro", _PATIENCE_SECONDS)) as connection:
                return read(connection)
        except sqlite3.OperationalError as error:
            is_half_written = code_of(error) == sqlite3.SQLITE_READONLY_ROLLBACK
            if not (is_half_written or is_lock_error(error)):
                raise
        # The writer may be dead, or alive on another node. So its write is undone in a copy.
        with tempfile.TemporaryDirectory(prefix="leapfit-") as folder:
            copy = shutil.copyfile(path, Path(folder) / "copy.db")
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(journal_of(path), journal_of(copy))
            with contextlib.closing(connect(copy, "rw", _PATIENCE_SECONDS)) as connection:
                return read(connection)
