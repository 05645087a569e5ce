"""What a store holds, and reading it."""

from __future__ import annotations

import contextlib
import sqlite3
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.calls import Calls
from ..core.errors import FileError
from ..core.free import FreeCoordinates
from ..core.outputs import Layout
from ..core.records import Limits, Report
from ..core.space import Space
from ..problem.problem import Problem
from . import codec
from .database import damaged, holds_run
from .reader import read_only
from .rows import from_output_rows, from_rows
from .schema import document


@dataclass(frozen=True, eq=False)
class Progress:
    """A run as of the end of its last whole round. Every later release must read this."""

    settled: int  # the rows that those rounds made
    report: Report
    verdict: dict[str, Any]
    limits: Limits
    done: bool


@dataclass(frozen=True, eq=False)
class Saved:
    problem: Problem
    progress: Progress
    calls: Calls  # those of the unfinished round too, with blank rows for the unanswered
    checkpoint: str | None  # the method's state, of use only to the version that wrote it
    model: dict[str, Any]  # to tell if that has changed. Empty if the writer kept nothing
    renumberings: int  # how often the ids of unanswered requests have passed to other points


def describe_problem(problem: Problem) -> str:
    fields = document("problem", problem) | {"space": document("space", problem.space)}
    del fields["coordinates"]
    if own := problem.coordinates:
        spaces = {"posed": document("space", own.posed), "space": document("space", own.space)}
        fields["coordinates"] = document("coordinates", own) | spaces
    return codec.dumps(fields)


def describe_progress(progress: Progress) -> str:
    plain = {kind: document(kind, getattr(progress, kind)) for kind in ("report", "limits")}
    return codec.dumps(document("progress", progress) | plain)


def read(path: Path) -> Saved:
    saved = read_only(path, lambda connection: read_from(connection, path, to_resume=False))
    if saved is None:
        raise FileError(f"{path} is empty. If a run has just begun to write it, try again.")
    return saved


def read_from(connection: sqlite3.Connection, path: Path, to_resume: bool) -> Saved | None:
    """None for an empty file."""
    with connection:  # one snapshot, held no longer than needed: the writer waits for it
        connection.execute("BEGIN")
        if not holds_run(connection, path):
            return None
        if to_resume and (fault := connection.execute("PRAGMA quick_check(1)").fetchone()) != (
            "ok",
        ):
            raise damaged(path, " ".join(fault[0].split()))
        documents = connection.execute("SELECT * FROM documents").fetchall()
        rows = connection.execute("SELECT * FROM calls ORDER BY id").fetchall()
        with _checked(path):
            bodies = {
                name: body for name, body, sum_ in documents if zlib.crc32(body.encode()) == sum_
            }
            outputs = None
            if "layout" in bodies:  # a row at a time, since they may not fit in memory
                layout = Layout(**codec.loads(bodies["layout"]))
                outputs = from_output_rows(connection.execute("SELECT * FROM outputs"), layout)
    with _checked(path):
        # The calls and draws can be read without the checkpoint.
        for name, *_ in documents:
            if name not in bodies and (to_resume or name != "checkpoint"):
                raise ValueError(f"its {name} fails its checksum")
        problem, progress = _problem(bodies["problem"]), _progress(bodies["progress"])
        calls = from_rows(rows, problem.space.dim, progress.settled, problem.coordinates)
        calls.data = codec.loads(bodies["data"]) if "data" in bodies else None
        calls.statement = codec.loads(bodies["statement"]) if "statement" in bodies else {}
        model = codec.loads(bodies["model"]) if "model" in bodies else {}
        renumberings = int(bodies.get("renumberings", 0))
    calls.outputs = outputs
    return Saved(problem, progress, calls, bodies.get("checkpoint"), model, renumberings)


@contextlib.contextmanager
def _checked(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise damaged(path, f"{error} is missing") from None
    except (ValueError, TypeError, AttributeError, struct.error) as error:
        raise damaged(path, error) from None


def _problem(body: str) -> Problem:
    fields = codec.loads(body)
    if own := fields.get("coordinates"):
        spaces = {"posed": Space(**own["posed"]), "space": Space(**own["space"])}
        fields["coordinates"] = FreeCoordinates(**own | spaces)
    return Problem(**fields | {"space": Space(**fields["space"])})


def _progress(body: str) -> Progress:
    fields = codec.loads(body)
    records = {"report": Report(**fields["report"]), "limits": Limits(**fields["limits"])}
    return Progress(**fields | records)
