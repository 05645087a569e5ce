"""Writing a file whole or not at all, in the format that its suffix names."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...core.errors import FileError, InputError
from ...core.files import check_replaceable
from ..record import RunRecord
from . import tables
from .ours import is_export

SUFFIXES = (*tables.SUFFIXES, ".nc", ".txt")


def export(run: RunRecord, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    suffix, target = check_suffix(Path(path), SUFFIXES), Path(path).expanduser()
    check_replaceable(target, "an export of draws", is_export, overwrite)
    if suffix == ".txt":
        from . import getdist

        getdist.refuse_if_merged(target)
        for companion in map(target.with_suffix, getdist.COMPANIONS):
            # These have no mark of their own, and are ours if the chain beside them is.
            check_replaceable(
                companion, "part of an export", lambda _: is_export(target), overwrite
            )
    with replacing(path) as draft:
        if suffix == ".nc":
            from .labelled import write_netcdf

            write_netcdf(run, draft)
        elif suffix == ".txt":
            getdist.write_getdist(run, draft)
        else:
            tables.write_table(tables.marked_draws_table(run), draft)


def check_suffix(path: Path, allowed: Sequence[str]) -> str:
    if (suffix := path.suffix.lower()) not in allowed:
        raise InputError(
            f"The name {path} gives no format that can be written here. "
            f"End it with one of: {', '.join(allowed)}."
        )
    return suffix


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A place to write. What is put there, or beside it, replaces the old files only at the end."""
    target = Path(path).expanduser()
    try:
        with tempfile.TemporaryDirectory(prefix=".leapfit-", dir=target.parent) as folder:
            yield Path(folder) / target.name
            for file in Path(folder).iterdir():
                file.replace(target.with_name(file.name))
    except OSError as error:
        raise FileError(
            f"Cannot write {target}: {error.strerror or error}. Give a file in a folder that "
            "exists and that you can write to."
        ) from error
