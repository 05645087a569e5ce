"""From the command line to the arguments of `leapfit.sample`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.space import Space
from ..problem.by_name import ordered_bounds
from ..problem.labels import parse_labels
from ..problem.posing import parameter_names
from .console import results_only, say
from .problem_file import read_problem_file
from .python_model import load_function, split_address
from .reading import find, parse_bounds, split_list, split_pairs
from .written_priors import parse_prior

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
    priors: Sequence[str] | None = None,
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
    space = _space(settings, bool(bounds or priors), source)
    if bounds or "prior_transform" not in settings:
        pairs = dict(enumerate(zip(space.low, space.high, strict=True)))
        written = ordered_bounds(settings.get("bounds"), space.names)
        if isinstance(written, list) and len(written) == space.dim:  # `fixed = 3` stays an int
            pairs |= {int(i): written[i] for i in np.flatnonzero(space.fixed)}
        settings["bounds"] = list((pairs | parse_bounds(bounds, space.names)).values())
    for name, text in split_pairs(priors, "--prior", "'mass=lognorm(0.5, scale=2)'"):
        name = space.names[find(name, space.names, "parameter")]
        settings["priors"] = settings.get("priors", {}) | {name: parse_prior(name, text)}
    if (stated := settings.get("priors")) is not None:
        for name in stated.keys() - set(space.names):
            raise InputError(f"{name} has a prior, and is not among --names. Leave those out.")
        # The others are flat within their bounds.
        settings["priors"] = {name: stated.get(name) or (None, None) for name in space.names}
    if periodic:
        already = np.array(settings.get("periodic", []), dtype=object, ndmin=1).tolist()
        settings["periodic"] = already + [find(name, space.names, "parameter") for name in periodic]
    if labels:
        before = parse_labels(settings.get("labels"), space.names, settings.get("derived", ()))
        settings["labels"] = before | dict(split_pairs(labels, "--label", "'k=$k_e$ [1/h]'"))
    return settings


def _space(settings: dict[str, Any], has_options: bool, source: str) -> Space:
    """Before the options are applied. Names that the bounds or the guess give are set."""
    x0, bounds, names = map(settings.get, ("x0", "bounds", "names"))
    if (
        x0 is None
        and bounds is None
        and "prior_transform" not in settings
        and not (has_options and names is not None)
    ):
        raise InputError(
            f"There is no guess to start from. Add --x0 1.5,2 with a value for each parameter, or "
            f"set x0 = [1.5, 2] in {split_address(source)[0]}; or give --names, and a --prior or "
            "--bounds for each."
        )
    found = parameter_names(x0, None, bounds, names, is_cube=False)
    if names is None and found != Space.parse(len(found)).names:
        settings["names"] = list(found)
    return Space.parse(len(found), ordered_bounds(bounds, found), names=found, may_fix=True)


def _from_python(address: str, given: dict[str, Any]) -> dict[str, Any]:
    function, (source, _) = load_function(address, Path()), split_address(address)
    found = {name: getattr(function.module, name, None) for name in _VARIABLES if name not in given}
    found = {name: value for name, value in found.items() if value is not None}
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
