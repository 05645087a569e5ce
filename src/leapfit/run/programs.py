"""What a run tells a `Command` about its parameters, and asks it about the draws."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..core.free import WHOLE
from ..evaluate.command import Command
from ..problem.by_name import ordered_bounds
from ..problem.problem import Problem


def with_whole_numbers(function: Any, problem: Problem, priors: Any, bounds: Any) -> Any:
    """A `Command` that knows which parameters to write as `3`, and which as `3.0`."""
    if not isinstance(function, Command):
        return function
    names, own = problem.as_posed.space.names, problem.coordinates
    if own is None:
        return function._with_reals(names)
    if own.is_cube:  # its transform may round any of them
        return function._with_reals(())
    whole = {names[i] for i, scale in zip(own.free, own.scales, strict=True) if scale == WHOLE}
    pairs = ordered_bounds(bounds, names)
    for i in np.flatnonzero(own.posed.fixed):
        written = [priors.get(names[i])] if isinstance(priors, Mapping) else []
        written += (
            [pairs[i]] if isinstance(pairs, list | tuple) and len(pairs) == len(names) else []
        )
        if any(map(_fixes_at_an_integer, written)):
            whole.add(names[i])
    return function._with_reals([name for name in names if name not in whole])


def rounding_check(function: Any, problem: Problem) -> Callable[..., tuple[str, ...]] | None:
    """From draws in the user's units to the faults of a template that rounds too much for them."""
    if not isinstance(function, Command):
        return None
    return functools.partial(function._rounding_faults, problem.as_posed.space.names)


def _fixes_at_an_integer(entry: Any) -> bool:
    ends = entry if isinstance(entry, list | tuple | np.ndarray) and np.ndim(entry) else [entry]
    return all(isinstance(end, numbers.Integral) for end in ends) and len(set(ends)) == 1
