"""Calls as rows of the `calls` and `outputs` tables.

SQLite notices damage to its own structure but not to the values in it, so each row has a checksum.
"""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core.calls import Calls
from ..core.errors import ModelError
from ..core.free import FreeCoordinates
from ..core.outputs import Layout, Outputs
from ..core.privacy import shareable_failure
from ..core.records import Failure
from . import codec

Row = tuple[Any, ...]

_NUMBERS = struct.Struct("<q4d2q")


def to_row(calls: Calls, id: int) -> Row:
    call, failure = calls.rows[id], calls.failures.get(id)
    failure = failure and shareable_failure(failure)
    try:
        blob = codec.dumps(calls.blobs[id]) if id in calls.blobs else None
    except TypeError as error:
        raise ModelError(
            f"log_prob returned a blob that the store cannot hold: {error}. Return numbers, text "
            "or arrays, or tuples, lists and dicts of them."
        ) from None
    # SQLite has no NaN, and drops the sign of a zero.
    value, *numbers = (
        float(call[n]) + 0.0 for n in ("log_prob", "log_prior", "seconds", "finished")
    )
    point = call["point"]
    if calls.coordinates:  # so that draws can be read without the user's priors
        point = np.hstack([point, call["posed"], call["log_jacobian"]])
    row = (
        id, point.astype("<f8").tobytes(), None if math.isnan(value) else value, *numbers,
        str(call["phase"]), int(call["called"]), int(call["seed"]), failure and failure.kind,
        failure and codec.dumps([failure.message, failure.traceback]), blob,
    )  # fmt: skip
    return *row, _checksum(row)


def from_rows(
    rows: list[Row], dim: int, settled: int, coordinates: FreeCoordinates | None = None
) -> Calls:
    """`rows` are in order of id. Past the first `settled`, those not yet answered are missing."""
    for row in rows:
        if _checksum(row) != row[12]:
            raise ValueError(f"call {row[0]} fails its checksum")
    if settled and (len(rows) < settled or rows[settled - 1][0] != settled - 1):
        raise ValueError("calls are missing")
    calls = Calls(dim, coordinates)
    if not rows:
        return calls
    ids = np.array([row[0] for row in rows])
    calls.reserve(int(ids[-1]) + 1, phase="")
    points = np.frombuffer(b"".join(row[1] for row in rows), "<f8").reshape(len(rows), -1)
    if coordinates:
        calls.rows["posed"][ids], calls.rows["log_jacobian"][ids] = points[:, dim:-1], points[:, -1]
    calls.points[ids] = points[:, :dim] if coordinates else points
    posed = calls.rows["posed"] if coordinates else calls.points
    columns = "log_prob", "log_prior", "seconds", "finished", "phase", "called", "seed"
    for i, name in enumerate(columns, start=2):
        calls.rows[name][ids] = np.array([row[i] for row in rows], calls.rows.dtype[name])
    calls.n_evals = int(calls.rows["called"].sum())
    calls.blobs = {row[0]: codec.loads(row[11]) for row in rows if row[11]}
    calls.failures = {
        row[0]: Failure(posed[row[0]].copy(), row[9], *codec.loads(row[10]))
        for row in rows
        if row[9]
    }
    return calls


def to_output_row(outputs: Outputs, id: int) -> Row:
    numbers = outputs.read(id).astype("<f8").tobytes()
    return id, numbers, zlib.crc32(numbers, id)


def from_output_rows(rows: Iterable[Row], layout: Layout) -> Outputs:
    outputs = Outputs(layout)
    for id, numbers, checksum in rows:
        if zlib.crc32(numbers, id) != checksum or len(numbers) != 8 * layout.size:
            raise ValueError(f"the outputs of call {id} fail their checksum")
        outputs.add(id, np.frombuffer(numbers, "<f8"))
    return outputs


def _checksum(row: Row) -> int:
    id, point, value, prior, seconds, finished, stage, called, seed, kind, details, blob = row[:12]
    value = math.inf if value is None else value
    numbers = _NUMBERS.pack(id, value, prior, seconds, finished, called, seed)
    return zlib.crc32(numbers + point + f"{stage}{kind or ''}{details or ''}{blob or ''}".encode())
