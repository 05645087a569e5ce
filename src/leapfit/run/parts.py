"""Fitting the parts of a model to a run: its names, and its coordinates."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..evaluate.command import Command
from ..evaluate.comparison import Comparison
from ..evaluate.umbridge import UMBridge
from ..likelihoods._base import Likelihood
from ..problem.prior import Prior
from ..problem.problem import Problem


def for_run(slow_function: Callable[..., Any], problem: Problem) -> Callable[..., Any]:
    if isinstance(slow_function, Likelihood):
        raise InputError(
            "A ready likelihood compares a simulator's outputs with data. Pass it as log_prob, "
            "and your model as simulator=."
        )
    if not isinstance(slow_function, Command | UMBridge):
        return slow_function
    names = tuple(problem.space.names[i] for i in problem.costly)
    return slow_function._for_run(names, simulator=problem.slow is not None)


def compare_with(
    log_prob: Callable[..., Any],
    problem: Problem,
    log_prior: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
) -> Comparison:
    data = None
    if isinstance(log_prob, Likelihood):
        log_prob, data = log_prob._for_run(problem.space.names), log_prob._data.as_kept()
    return Comparison(log_prob, args, kwargs, log_prior, data)


def is_in_user_units(surrogate: Any) -> bool:
    """Whether the user has brought an energy, or settings that hold points and lengths."""
    return not isinstance(surrogate, str | type | None)


class InCoordinates:
    """A comparison for the method, which asks in its own coordinates."""

    def __init__(self, comparison: Comparison, prior: Prior) -> None:
        self._comparison, self._prior = comparison, prior

    def __call__(self, z: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        x, _, values = self._prior.locate(z)
        allowed = values > -np.inf
        values[allowed] += self._comparison(x[allowed], outputs[allowed])
        return values
