"""The TOML file that poses a problem. Paths in it are relative to the file."""

from __future__ import annotations

import contextlib
import math
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..evaluate.command import Command
from ..evaluate.umbridge import UMBridge
from . import keys
from .keys import checked
from .measurements import read_likelihood
from .python_model import load_function
from .reading import find, folded, reading
from .written_priors import parse_prior


def read_problem_file(path: Path) -> dict[str, Any]:
    """Arguments for `leapfit.sample`, but `warm_start` names files, and `priors` may lack some."""
    with reading(path):
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"This is not valid TOML: {error}. Text goes in straight quotes, with / in paths; "
                "numbers look like 0.5, 1e-3 or inf; true and false are in lower case. A "
                "label with a backslash goes in single quotes."
            ) from None
        top = checked(document, keys.TOP, "the top of the file")
        if not top.get("model") or not top.get("parameters"):
            raise InputError("It needs a [model], and a [[parameters]] for each parameter.")
        run = {"store": f"{path.stem}.db"} | checked(top.get("run", {}), keys.RUN, "[run]")
        run["store"] = path.parent / Path(run["store"]).expanduser()
        if "warm_start" in run:
            run["warm_start"] = _sources(run["warm_start"], path.parent)
        in_cube = "prior_transform" in checked(top["model"], keys.MODEL, "[model]")
        quantities = _parameters(top["parameters"], in_cube) | _naming(top)
        return run | quantities | _model(top, quantities["names"], path.parent)


def _sources(written: Any, folder: Path) -> list[dict[str, Any]]:
    """Each is a file's name, or a table that says how to read it too."""
    sources = []
    for each in (written if isinstance(written, list) else [written]) or [{}]:
        source = checked({"file": each} if isinstance(each, str) else each, keys.FILE, "warm_start")
        if "file" not in source:
            raise InputError('warm_start names no file. Write, say, warm_start = "runs.csv".')
        sources.append(source | {"file": folder / Path(source["file"]).expanduser()})
    return sources


def _parameters(tables: list[Any], in_cube: bool) -> dict[str, Any]:
    names, guesses, priors, bounds, periodic = [], {}, {}, [], []
    for i, table in enumerate(tables):
        entry = checked(table, keys.PARAMETER, f"parameter {i + 1}")
        if not (name := entry.get("name", "").strip()):
            raise InputError(f"Parameter {i + 1} has no name. Give each one.")
        names.append(name)
        bounds.append(ends := _bounds(entry))
        periodic += [i] * ("period" in entry)
        for key in entry.keys() & {"prior", "fixed", "bounds"} if in_cube else ():
            raise InputError(f"{name} has {key}, which prior_transform decides. Leave it out.")
        if "fixed" in entry:  # its other keys may stay, for when it is set free again
            if not math.isfinite(entry["fixed"]):
                raise InputError(f"{name} is fixed at {entry['fixed']}. Give a finite number.")
            guesses[name], bounds[-1] = entry["fixed"], [entry["fixed"]] * 2
        elif "guess" in entry:
            guesses[name] = entry["guess"]
        elif not (in_cube or "prior" in entry or math.isfinite(ends[1] - ends[0])):
            raise InputError(
                f"Parameter {i + 1} has no guess. Give it one, or a prior, or finite bounds."
            )
        if "prior" in entry:
            priors[name] = None if "fixed" in entry else parse_prior(name, entry["prior"])
    found: dict[str, Any] = {"names": names, "periodic": periodic}
    if not in_cube:
        found["bounds"] = bounds
    if all(name in guesses for name in names):
        found["x0"] = [guesses[name] for name in names]
    elif any("guess" in map(folded, table) for table in tables):
        found["x0"] = guesses
    return found | ({"priors": priors} if priors else {})


def _naming(top: dict[str, Any]) -> dict[str, Any]:
    """The names of the model's other outputs, and all labels."""
    derived = [checked(table, keys.DERIVED, "[[derived]]") for table in top.get("derived", [])]
    if not all(entry.get("name", "").strip() for entry in derived):
        raise InputError("A [[derived]] has no name. Give each one, in the model's order.")
    entries = [checked(table, keys.PARAMETER, "[[parameters]]") for table in top["parameters"]]
    labels = {e["name"].strip(): e["label"] for e in [*entries, *derived] if "label" in e}
    found = {"derived": [entry["name"].strip() for entry in derived], "labels": labels}
    return {key: value for key, value in found.items() if value}


def _bounds(entry: dict[str, Any]) -> list[float]:
    name, period = entry["name"], entry.get("period")
    if period is not None and not 0 < period < math.inf:
        raise InputError(f"The period of {name} is {period}. Give a positive number.")
    ends = entry.get("bounds", [-math.inf, math.inf] if period is None else [0, period])
    if len(ends) != 2 or any(type(end) not in keys.NUMBER.types for end in ends):
        raise InputError(f"The bounds of {name} are {ends}. Give two numbers, such as [0, inf].")
    if period is not None and not math.isclose(ends[1] - ends[0], period, rel_tol=1e-4):
        raise InputError(
            f"The bounds of {name} are {ends[1] - ends[0]:g} apart, and its period is {period:g}. "
            "Make them span one period, or leave them out."
        )
    return ends


def _model(top: dict[str, Any], names: Sequence[str], folder: Path) -> dict[str, Any]:
    entry = checked(top["model"], keys.MODEL, "[model]")
    settings: dict[str, Any] = {}
    if len(kinds := [kind for kind in keys.MODELS if kind in entry]) != 1:
        raise InputError(f"[model] needs exactly one of {', '.join(keys.MODELS)}.")
    kind = kinds[0]
    for key in entry.keys() - {*keys.MODELS[kind], *keys.ANY_MODEL}:
        raise InputError(f"In [model], {key} does not go with {kind}. Leave it out.")
    for key in entry.keys() & {"log_prior", "prior_transform"}:
        settings[key] = load_function(entry.pop(key), folder)
    for key in entry.keys() & {"prior_is", "slow", "vectorize", "kwargs"}:
        settings[key] = entry.pop(key)
    model = _callable(kind, entry.pop(kind), entry, folder)
    if not top.keys() & {"likelihood", "data"}:
        if "slow" in settings:
            raise InputError("slow is for a simulator. Add a [likelihood], or leave slow out.")
        return settings | {"log_prob": model}

    if "kwargs" in settings:  # `sample` would give them to the likelihood
        model.keywords.update(settings.pop("kwargs"))
    if "slow" in settings:
        settings["slow"] = [names[find(str(name), names, "parameter")] for name in settings["slow"]]
    elif "template" in entry:
        settings["slow"] = model._placed(names) or None
    likelihood = read_likelihood(top, _output_names(entry), names, folder)
    return settings | {"simulator": model, "log_prob": likelihood}


def _callable(kind: str, target: Any, options: dict[str, Any], folder: Path) -> Any:
    if kind == "function":
        return load_function(target, folder)
    if kind == "url":
        return UMBridge(target.strip(), **options)
    with contextlib.chdir(folder):
        options["files"] = [str(file) for file in options.get("files", [])]
        return Command(target, **options)


def _output_names(options: dict[str, Any]) -> Any:
    """The columns of the data, if they are named as the program's outputs are."""
    for key in "output", "after", "until", "columns", "shape":
        if isinstance(options.get(key), dict):
            return {name: name for name in options[key]}
    columns = options.get("columns")
    listed = columns if isinstance(columns, list) else [columns]
    return columns if all(isinstance(name, str) for name in listed) else None
