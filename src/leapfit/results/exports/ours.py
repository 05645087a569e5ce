"""Telling an earlier export, which may be replaced, from a file of the user's."""

from __future__ import annotations

import csv
from pathlib import Path

from ...core.files import first_bytes

_HEAD_BYTES = 2**20


def is_export(path: Path) -> bool:
    """Whether leapfit wrote these draws, in the format that the suffix names. It may raise."""
    match path.suffix.lower():
        case ".nc":
            import h5netcdf

            with h5netcdf.File(path, "r") as file:
                return file["posterior"].attrs["inference_library"] == "leapfit"
        case ".parquet":
            from pyarrow import parquet

            return _are_draws(parquet.read_schema(path).names)
        case ".txt":  # other samplers pad their headings, or write none
            return any(line.startswith("# weight minuslogpost ") for line in _head(path)[:2])
        case suffix:
            separator = "\t" if suffix == ".tsv" else ","
            return _are_draws(next(csv.reader(_head(path), delimiter=separator)))


def _are_draws(headings: list[str]) -> bool:
    return headings[:2] == ["chain", "draw"] and "log_prob" in headings[3:]


def _head(path: Path) -> list[str]:
    return first_bytes(path, _HEAD_BYTES).decode(errors="replace").split("\n")
