"""The files that commands read and write."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import FileError
from ..core.files import refuse_store
from ..results.exports import tables
from ..results.exports.files import check_suffix, replacing
from .console import print_json, say

if TYPE_CHECKING:
    import pandas as pd


def check_output(
    path: Path | None, force: bool, inputs: Sequence[Path], suffixes: Sequence[str] = ()
) -> None:
    """Before any work is done, so that none is wasted."""
    if path is None:
        return
    if path.is_dir():
        raise FileError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise FileError(f"{path} is an input of this command. Give the output another name.")
    if suffixes:
        check_suffix(path, suffixes)
    refuse_store(path)
    if path.exists() and not force:
        raise FileError(f"{path} exists. Give another name with -o, or replace it with --force.")
    if not path.parent.is_dir():
        raise FileError(f"The folder {path.parent} does not exist. Make it, or give another.")
    if not os.access(path.parent, os.W_OK):
        raise FileError(f"The folder {path.parent} cannot be written to. Give another.")


def deliver(table: pd.DataFrame, path: Path | None, json: bool, **facts: Any) -> None:
    """A table goes to a file if one is named, and else to standard output."""
    if path is not None:
        with replacing(path) as draft:
            tables.write_table(table, draft)
        announce(path, json, **facts)
    elif json:
        cells = table.astype(dict.fromkeys(table.select_dtypes("datetimetz").columns, str))
        print_json(facts | {"table": cells.to_dict("list")})
    else:
        tables.write_text(table, sys.stdout)
        sys.stdout.flush()


def announce(path: Path, json: bool, **facts: Any) -> None:
    if json:
        print_json(facts | {"output": str(path)})
    else:
        say(f"wrote {path}")
