"""The TOML file that poses a problem. Paths in it are relative to the file."""

from __future__ import annotations

import contextlib
import math
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..evaluate.command import Command
from ..evaluate.umbridge import UMBridge
from .python_model import load_function
from .reading import find, reading


class Kind(NamedTuple):
    types: tuple[type, ...]
    words: str


_TEXT, _FLAG = Kind((str,), "text in quotes"), Kind((bool,), "true or false")
_NUMBER, _WHOLE = Kind((int, float), "a number, without quotes"), Kind((int,), "a whole number")
_TABLE, _LIST = Kind((dict,), "a table"), Kind((list,), "a list in square brackets")

_TOP = {
    "model": _TABLE,
    "run": _TABLE,
    "parameters": Kind((list,), "a [[parameters]] for each"),
    "derived": Kind((list,), "a [[derived]] for each"),
}
_PARAMETER = {"name": _TEXT, "guess": _NUMBER, "bounds": _LIST, "period": _NUMBER, "label": _TEXT}
_DERIVED = {"name": _TEXT, "label": _TEXT}
_RUN = {
    "store": _TEXT, "ess": _NUMBER, "max_evals": _NUMBER, "workers": _WHOLE, "timeout": _NUMBER,
    "chains": _WHOLE, "seed": _WHOLE, "noisy": _FLAG, "multimodal": _FLAG, "surrogate": _TEXT,
    "warm_start": _TEXT,
}  # fmt: skip
_MODELS = {
    "function": {"function": _TEXT, "vectorize": _FLAG, "kwargs": _TABLE},
    "command": {"command": Kind((str, list), "text in quotes, or a list"), "files": _LIST},
    "url": {"url": _TEXT, "name": _TEXT, "config": _TABLE},
}
_ANY_MODEL = {"log_prior": _TEXT, "prior_is": _TEXT}
_MODEL = {key: kind for keys in _MODELS.values() for key, kind in keys.items()} | _ANY_MODEL


def read_problem_file(path: Path) -> dict[str, Any]:
    """Arguments for `leapfit.sample`, but that `warm_start` is still a path."""
    with reading(path):
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"This is not valid TOML: {error}. Text goes in straight quotes, with / in paths; "
                "numbers look like 0.5, 1e-3 or inf; true and false are in lower case. A "
                "label with a backslash goes in single quotes."
            ) from None
        top = _checked(document, _TOP, "the top of the file")
        if not top.get("model") or not top.get("parameters"):
            raise InputError("It needs a [model], and a [[parameters]] for each parameter.")
        run = {"store": f"{path.stem}.db"} | _checked(top.get("run", {}), _RUN, "[run]")
        for key in run.keys() & {"store", "warm_start"}:
            run[key] = path.parent / Path(run[key]).expanduser()
        quantities = _parameters(top["parameters"]) | _naming(top)
        return run | quantities | _model(top["model"], path.parent)


def _checked(table: Any, kinds: dict[str, Kind], place: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{place} is {table!r}. Give a table with the keys {', '.join(kinds)}.")
    checked = {}
    for written, value in table.items():
        try:
            key = list(kinds)[find(written, list(kinds), "key")]
        except InputError as error:
            homes = {"[run]": _RUN, "[model]": _MODEL, "[[parameters]]": _PARAMETER}
            home = next((name for name, keys in homes.items() if written in keys), None)
            hint = f"The key {written!r} belongs under {home}." if home else error
            raise InputError(f"In {place}: {hint}") from None
        if key in checked:
            raise InputError(f"In {place}, {key} is given twice. Keep one.")
        if type(value) not in kinds[key].types:
            raise InputError(f"In {place}, {key} is {value!r:.60}. Give {kinds[key].words}.")
        checked[key] = value
    return checked


def _parameters(tables: list[Any]) -> dict[str, Any]:
    names, guesses, bounds, periodic = [], [], [], []
    for i, table in enumerate(tables):
        entry = _checked(table, _PARAMETER, f"parameter {i + 1}")
        for key in "name", "guess":
            if entry.get(key, "") == "":
                raise InputError(f"Parameter {i + 1} has no {key}. Give each a name and a guess.")
        names.append(entry["name"].strip())
        guesses.append(entry["guess"])
        bounds.append(_bounds(entry))
        periodic += [i] * ("period" in entry)
    return {"x0": guesses, "names": names, "bounds": bounds, "periodic": periodic}


def _naming(top: dict[str, Any]) -> dict[str, Any]:
    """The names of the model's other outputs, and all labels."""
    derived = [_checked(table, _DERIVED, "[[derived]]") for table in top.get("derived", [])]
    if not all(entry.get("name", "").strip() for entry in derived):
        raise InputError("A [[derived]] has no name. Give each one, in the model's order.")
    entries = [_checked(table, _PARAMETER, "[[parameters]]") for table in top["parameters"]]
    labels = {e["name"].strip(): e["label"] for e in [*entries, *derived] if "label" in e}
    found = {"derived": [entry["name"].strip() for entry in derived], "labels": labels}
    return {key: value for key, value in found.items() if value}


def _bounds(entry: dict[str, Any]) -> list[float]:
    name, period = entry["name"], entry.get("period")
    if period is not None and not 0 < period < math.inf:
        raise InputError(f"The period of {name} is {period}. Give a positive number.")
    ends = entry.get("bounds", [-math.inf, math.inf] if period is None else [0, period])
    if len(ends) != 2 or any(type(end) not in _NUMBER.types for end in ends):
        raise InputError(f"The bounds of {name} are {ends}. Give two numbers, such as [0, inf].")
    if period is not None and not math.isclose(ends[1] - ends[0], period, rel_tol=1e-4):
        raise InputError(
            f"The bounds of {name} are {ends[1] - ends[0]:g} apart, and its period is {period:g}. "
            "Make them span one period, or leave them out."
        )
    return ends


def _model(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    entry, settings = _checked(table, _MODEL, "[model]"), {}
    if len(kinds := [kind for kind in _MODELS if kind in entry]) != 1:
        raise InputError(f"[model] needs exactly one of {', '.join(_MODELS)}.")
    kind = kinds[0]
    for key in entry.keys() - {*_MODELS[kind], *_ANY_MODEL}:
        raise InputError(f"In [model], {key} does not go with {kind}. Leave it out.")
    if "log_prior" in entry:
        settings["log_prior"] = load_function(entry.pop("log_prior"), folder)
    if "prior_is" in entry:
        settings["prior_is"] = entry.pop("prior_is")
    target = entry.pop(kind)
    if kind == "function":
        return settings | entry | {"log_prob": load_function(target, folder)}
    if kind == "url":
        return settings | {"log_prob": UMBridge(target.strip(), **entry)}
    with contextlib.chdir(folder):
        files = [str(file) for file in entry.get("files", [])]
        return settings | {"log_prob": Command(target, files=files)}
