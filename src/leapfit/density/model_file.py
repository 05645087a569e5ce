"""A fitted density on disk: arrays in a safetensors file, and their arrangement as JSON."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ..core.errors import FileError
from ..surrogates.kernel.energies import FiniteEnergy, LiteEnergy
from .dates import Dates
from .energies.autoregressive import Autoregressive, Conditionals
from .energies.coordinates import Coordinates
from .energies.correction import Average, Layers, Network, Ramped, Whitened
from .energies.discrete import Levels, Rounded, Spiked
from .energies.fitted import FittedEnergy, Floor, Section, Tilt
from .energies.grouped import Centring, Extended, Known, Logistic
from .energies.mixture import Blend, Mixture
from .energies.rules import Lookup, Order, Rules
from .energies.table import TableEnergy

FORMAT, VERSION = "leapfit-density", 3

# The only classes that a file can name. Their names and fields are part of the format.
_KINDS = {
    kind.__name__: kind
    for kind in (
        Autoregressive, Average, Blend, Centring, Conditionals, Coordinates, Dates, Extended,
        FiniteEnergy, FittedEnergy, Floor, Known, Layers, Levels, LiteEnergy, Logistic, Lookup,
        Mixture, Network, Order, Ramped, Rounded, Rules, Section, Spiked, TableEnergy, Tilt,
        Whitened,
    )
}  # fmt: skip


def write(path: str | os.PathLike[str], contents: dict[str, Any]) -> None:
    arrays: dict[str, np.ndarray] = {}
    layout = json.dumps(_encode(contents, "model", arrays))
    metadata = {"format": FORMAT, "version": str(VERSION), "layout": layout}
    data = safetensors.numpy.save(arrays, metadata | {"sha256": _digest(layout, arrays)})
    path = Path(path)
    partial = path.parent / f".leapfit-{uuid.uuid4().hex}"  # a failed save spares the old file
    try:
        partial.write_bytes(data)
        partial.replace(path)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise FileError(
            f"Cannot write {path}: {error.strerror}. Give a file in a folder that you can write to."
        ) from error


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    if not Path(path).is_file():
        raise FileError(f"There is no file at {path}. Give the path that the model was saved to.")
    damaged = f"{path} is damaged, or is not a leapfit model or store. Copy it, or make it, again."
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise FileError(damaged)
            if (version := int(metadata["version"])) > VERSION:
                raise FileError(
                    f"{path} has model format {version}, and this leapfit reads up to {VERSION}. "
                    "Upgrade leapfit."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["sha256"] != _digest(metadata["layout"], arrays):
            raise FileError(damaged)
        contents = _decode(json.loads(metadata["layout"]), arrays)
        if version == 1:  # every column was continuous
            energy = contents["energy"]
            contents |= {
                "energy": TableEnergy.plain(energy),
                "categories": {},
                "_size": energy.size,
            }
        return contents
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error}. Check its permissions.") from error
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FileError(damaged) from error


def is_model(path: Path) -> bool:
    """Of any version. It raises for a file that is not safetensors."""
    with safetensors.safe_open(path, framework="numpy") as file:
        return (file.metadata() or {}).get("format") == FORMAT


def _digest(layout: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(layout.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name] = np.array(value, order="C")
        return {"array": name}
    if isinstance(value, tuple):
        return [_encode(item, f"{name}.{i}", arrays) for i, item in enumerate(value)]
    kind = "dict"
    if dataclasses.is_dataclass(value):
        kind = type(value).__name__
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        fields = {key: _encode(item, f"{name}.{key}", arrays) for key, item in value.items()}
        return {"kind": kind, "fields": fields}
    return value


def _decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, list):
        return tuple(_decode(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    fields = {key: _decode(item, arrays) for key, item in node["fields"].items()}
    return fields if node["kind"] == "dict" else _KINDS[node["kind"]](**fields)
