"""From the command line to the arguments of `leapfit.sample`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.labels import parse_labels
from ..core.problem import Problem
from ..core.space import Space
from .console import results_only, say
from .problem_file import read_problem_file
from .python_model import load_function, split_address
from .reading import find, parse_bounds, split_list, split_pairs

# Not log_prior: a script for emcee has one that its log_prob already adds. Nor labels or
# derived, which such a script may well use for something else.
_VARIABLES = ("x0", "names", "bounds", "periodic")


def read_problem(
    source: str,
    x0: str | None,
    names: str | None,
    bounds: Sequence[str],
    periodic: Sequence[str],
    labels: Sequence[str] | None = None,
    derived: str | None = None,
) -> dict[str, Any]:
    given: dict[str, Any] = {}
    if x0 is not None:
        given["x0"] = _numbers(x0)
    if names is not None:
        given["names"] = split_list(names)
    if derived is not None:
        given["derived"] = split_list(derived)
    if ":" not in source and not source.lower().endswith((".toml", ".py")):
        raise InputError(
            f"{source} names no function. Give, say, model.py:log_prob or a .toml file."
        )
    with results_only():
        is_toml = source.lower().endswith(".toml")
        settings = read_problem_file(Path(source)) if is_toml else _from_python(source, given)
    settings |= given
    dim = Problem.parse(settings["x0"]).space.dim
    space = Space.parse(dim, settings.get("bounds"), names=settings.get("names"))
    pairs = dict(enumerate(zip(space.low, space.high, strict=True)))
    settings["bounds"] = list((pairs | parse_bounds(bounds, space.names)).values())
    if periodic:
        already = np.array(settings.get("periodic", []), dtype=object, ndmin=1).tolist()
        settings["periodic"] = already + [find(name, space.names, "parameter") for name in periodic]
    if labels:
        before = parse_labels(settings.get("labels"), space.names, settings.get("derived", ()))
        settings["labels"] = before | dict(split_pairs(labels, "--label", "'k=$k_e$ [1/h]'"))
    return settings


def _from_python(address: str, given: dict[str, Any]) -> dict[str, Any]:
    function, (source, _) = load_function(address, Path()), split_address(address)
    found = {name: getattr(function.module, name, None) for name in _VARIABLES if name not in given}
    found = {name: value for name, value in found.items() if value is not None}
    if "x0" not in found | given:
        raise InputError(
            f"There is no guess to start from. Add --x0 1.5,2 with a value for each parameter, or "
            f"set x0 = [1.5, 2] in {source}."
        )
    if found:
        say(f"taking {', '.join(found)} from {source}")
    return found | {
        "log_prob": function,
        "store": Path(f"{Path(source.removesuffix('.py')).name}.db"),
    }


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in text.strip(" []()").replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--x0 {text} is not a list of numbers. Write, say, 1.5,2,-3.") from None
