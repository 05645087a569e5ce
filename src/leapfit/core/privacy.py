"""Text that is fit to be passed on, in a store, a report or an export."""

from __future__ import annotations

import contextlib
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from .records import Failure

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+.-]*://[^\s'\"<>]*[^\s'\"<>.,:;)]", re.IGNORECASE)
_QUERY = re.compile(r"(?<=\w)\?[\w.-]+=[^\s'\"]*")
_QUOTED_PATH = re.compile(r"""(?<=(['"]))(?:/|[A-Za-z]:\\)(?:(?!\1).)*[/\\](?:(?!\1).)*(?=\1)""")
_PATH = re.compile(r"(?<![\w./)\]}~*])(?:/+[^\s/'\":,;()\[\]]+){2,}|\b[A-Za-z]:\\[^\s'\":,;]+")
_INSTALLED = re.compile(r".*[/\\](?:site|dist)-packages[/\\]")


def shareable(text: str) -> str:
    """Without addresses, which may hold tokens, and with absolute paths cut to their ends."""
    text = _QUERY.sub("", _ADDRESS.sub("<address>", text))
    for folder, name in _known_folders():  # by name, since these may have spaces in them
        text = re.sub(rf"(?<![\w./]){re.escape(folder)}(?![\w-])", name, text)
    text = _QUOTED_PATH.sub(_last_part, text)
    return _PATH.sub(_last_part, text)


def shareable_failure(failure: Failure) -> Failure:
    return replace(
        failure, message=shareable(failure.message), traceback=shareable(failure.traceback)
    )


def _known_folders() -> list[tuple[str, str]]:
    """Each with a stand-in that is then cut like any path. The longest comes first."""
    folders = {}
    for find, name in (Path.cwd, "/_/."), (tempfile.gettempdir, "/_/tmp"), (Path.home, "/_/~"):
        with contextlib.suppress(OSError, RuntimeError):  # it was removed, or there is none
            if len((folder := Path(find())).parts) > 1:
                folders[str(folder)] = name
    return sorted(folders.items(), key=lambda pair: -len(pair[0]))


def _last_part(path: re.Match[str]) -> str:
    """A library's file keeps its place in the library."""
    if installed := _INSTALLED.match(path[0]):
        return f".../{path[0][installed.end() :]}"
    return ".../" + re.split(r"[/\\]", path[0].rstrip("/\\"))[-1]
