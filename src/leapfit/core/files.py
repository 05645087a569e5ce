"""Which files may be replaced by what leapfit writes."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from .errors import FileError

_SQLITE, _APPLICATION = b"SQLite format 3\0", b"LEAP"
_APPLICATION_AT = 68  # in SQLite's header
_BESIDE_A_STORE = ("-journal", "-lock")


def is_store(path: Path) -> bool:
    """By its first bytes, so that a damaged or a newer store counts too."""
    try:
        header = first_bytes(path, 100) if path.is_file() else b""
    except OSError:
        return False
    return header.startswith(_SQLITE) and header[_APPLICATION_AT:].startswith(_APPLICATION)


def first_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def refuse_store(path: Path) -> None:
    """A store holds calls that may have taken weeks, so no option replaces one."""
    stores = [path, *(Path(str(path).removesuffix(ending)) for ending in _BESIDE_A_STORE)]
    if any(map(is_store, stores)):
        raise FileError(
            f"{path} holds the calls of a run, and is never replaced. Give another name, or delete "
            "that store first."
        )


def check_replaceable(
    path: Path, kind: str, is_ours: Callable[[Path], bool], overwrite: bool
) -> None:
    """Raise unless the file is missing, empty, or one of this `kind` that leapfit wrote.

    With `overwrite`, any file will do but a store.
    """
    refuse_store(path)
    if overwrite or not path.is_file() or not path.stat().st_size:
        return
    try:
        if is_ours(path):
            return
    except Exception:  # each format's reader has its own errors for a file of another
        pass
    raise FileError(
        f"{path} exists, and is not {kind} that leapfit wrote. Give another name, or replace it "
        "with overwrite=True."
    )
