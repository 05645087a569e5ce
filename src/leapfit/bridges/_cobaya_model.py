"""A Cobaya model as functions for workers to call: whole, or cut between theory and likelihood."""

from __future__ import annotations

import functools
import json
import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.conventions import get_chi2_name
from cobaya.model import Model, get_model

from ..core.errors import InputError, ModelError

_BOOKKEEPING = ("params", "dependency_params")  # what Cobaya itself puts in a theory's state


class _Portable:
    """Theory codes seldom pickle, so a worker builds its own model from the input."""

    model: Model

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": self.model.info()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        mpi.set_mpi_disabled()
        vars(self).update(state, model=get_model(state["model"], debug=logging.WARNING))


class WholeModel(_Portable):
    def __init__(self, model: Model) -> None:
        self.model = model

    def __call__(self, x: np.ndarray) -> Any:
        return _log_likelihood(self.model, x, cached=True)


class Theories(_Portable):
    """The simulator. Its outputs are the arrays in each theory's state, by their path there."""

    def __init__(self, model: Model, guess: np.ndarray) -> None:
        self.model, self._guess = model, guess
        inputs = {
            name for theory, more in _theories(model) for name in (*theory.input_params, *more)
        }
        feeds = model.parameterization.sampled_input_dependence()
        self.slow = [
            i for i, name in enumerate(model.prior.params) if inputs & {name, *feeds[name]}
        ]
        if not self.slow:
            raise InputError(
                "fast_slow needs a theory that depends on a sampled parameter. Move the slow part "
                "of the likelihood into a Theory, or leave fast_slow out."
            )

    def __call__(self, slow: np.ndarray) -> Any:
        x = self._guess.copy()
        x[self.slow] = slow
        inputs, states = self.model.parameterization.to_input(x), {}
        self.model.provider.set_current_input_params(inputs)
        for theory, more in _theories(self.model):
            own = {name: inputs[name] for name in theory.input_params}
            if not theory.check_cache_and_compute(own, [inputs[name] for name in more], True):
                return math.nan
            state = theory.current_state
            states[theory.get_name()] = {
                key: state[key] for key in state if key not in _BOOKKEEPING
            }
        return dict(_arrays(states, ()))

    def check(self, x: np.ndarray, log_posterior: float) -> None:
        """One whole call shows whether the theories' states were all that passed between them."""
        if not math.isclose(whole := self.model.logpost(x), log_posterior, abs_tol=1e-3):
            raise ModelError(
                f"With fast_slow the log-posterior at {x} is {log_posterior:g}, and without it "
                f"{whole:g}. Keep each theory's results in its state, or leave fast_slow out."
            )

    def likelihoods(self) -> Any:
        """`log_prob(x, outputs)`, on a second model whose theories only hand the outputs on."""
        model = get_model(self.model.info(), debug=logging.root.level)
        return functools.partial(_given_outputs, model)


def _log_likelihood(model: Model, x: np.ndarray, cached: bool) -> Any:
    """With the other columns of the point's row in a chain file."""
    each, derived = model.loglikes(x, as_dict=True, cached=cached)
    total = float(sum(each.values()))
    if not math.isfinite(total):
        return total
    return total, derived | {get_chi2_name(name): -2 * value for name, value in each.items()}


def _given_outputs(model: Model, x: np.ndarray, outputs: Mapping[str, np.ndarray]) -> Any:
    if all(np.isnan(array).all() for array in outputs.values()):
        return -math.inf  # as Cobaya takes a theory that gives up
    for name, theory in model.theory.items():
        theory.calculate = functools.partial(_replay, outputs, name)
    return _log_likelihood(model, x, cached=False)


def _theories(model: Model) -> list[tuple[Any, Any]]:
    """In the order of their calls, each with the inputs that reach it indirectly."""
    components = zip(model._component_order.items(), model._params_of_dependencies, strict=True)
    return [(component, more) for (component, likelihood), more in components if likelihood is None]


def _replay(
    outputs: Mapping[str, np.ndarray], name: str, state: dict, /, *_: Any, **__: Any
) -> None:
    for path, array in outputs.items():
        owner, *parents, key = json.loads(path)
        if owner == name:
            parent = functools.reduce(lambda tree, each: tree.setdefault(each, {}), parents, state)
            parent[key] = array[()]


def _arrays(tree: Any, path: tuple[str, ...]) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(tree, Mapping) and all(isinstance(key, str) for key in tree):
        for key, branch in tree.items():
            yield from _arrays(branch, (*path, key))
    elif isinstance(tree, np.ndarray | np.generic | float | int) and np.isrealobj(tree):
        yield json.dumps(path), np.asarray(tree, dtype=float)
    else:
        raise ModelError(
            f"fast_slow needs real numbers, arrays and dicts of them by name, but the state of "
            f"{path[0]} holds a {type(tree).__name__} as {'.'.join(path[1:])}. Leave fast_slow out."
        )
