"""A Cobaya model as functions for workers to call: whole, or cut between theory and likelihood."""

from __future__ import annotations

import contextlib
import functools
import json
import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

import cloudpickle
import numpy as np
from cobaya import mpi
from cobaya.conventions import get_chi2_name
from cobaya.model import Model, get_model

from ..core.errors import InputError, ModelError
from ..evaluate.blackbox import CallFailed

_BOOKKEEPING = ("params", "dependency_params")  # what Cobaya itself puts in a theory's state
_TRIES = 3  # points at which to look for a value that a worker must repeat


class _Portable:
    """A worker gets a copy of the model, and shows that the copy gives what the original does."""

    model: Model
    _expected: tuple[np.ndarray, float] | None = None

    def prepare_for_workers(self, guess: np.ndarray) -> None:
        """Spend a call on the value to repeat. It is beside the guess, which may be too special."""
        for far in self.model.prior.sample(_TRIES, ignore_external=True, random_state=0):
            x = guess + 0.1 * (far - guess)
            if math.isfinite(value := _total(self.model, x)):
                self._expected = x, value
                return

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": _packed(self.model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        mpi.set_mpi_disabled()
        vars(self).update(state, model=_unpacked(state["model"], logging.WARNING))
        if self._expected:
            x, expected = self._expected
            if not math.isclose(found := _total(self.model, x), expected, abs_tol=1e-3):
                raise ModelError(
                    f"At {x} a worker's copy of the Cobaya model gives the log-likelihood "
                    f"{found:g}, and the model itself {expected:g}. Make your changes in its "
                    "input, and not to the Model or to a module after loading; or leave out "
                    "workers, pool and timeout. If the likelihood is random, say noisy: True."
                )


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
            with _failing_openly(self.model):
                theory.check_cache_and_compute(own, [inputs[name] for name in more], True)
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
        model = _unpacked(_packed(self.model), logging.root.level)
        return functools.partial(_given_outputs, model)


def _packed(model: Model) -> tuple[bytes | None, Any]:
    """The model itself, with any edits, if it pickles. Theory codes often do not."""
    try:
        return cloudpickle.dumps(model), model.info()
    except Exception:
        return None, model.info()


def _unpacked(packed: tuple[bytes | None, Any], level: int) -> Model:
    pickled, info = packed
    with contextlib.suppress(Exception):
        if pickled:
            return cloudpickle.loads(pickled)
    return get_model(info, debug=level)


@contextlib.contextmanager
def _failing_openly(model: Model) -> Iterator[None]:
    """Cobaya takes a component that raises or gives up for zero density. Here the call fails."""
    before = [(component, component.stop_at_error) for component in model.components]
    for component, _ in before:
        component.stop_at_error = True
        component.check_cache_and_compute = functools.partial(_compute, component)
    try:
        yield
    finally:
        for component, stops in before:
            component.stop_at_error = stops
            del component.check_cache_and_compute


def _compute(component: Any, /, *args: Any, **kwargs: Any) -> bool:
    if not type(component).check_cache_and_compute(component, *args, **kwargs):
        raise CallFailed("exception", f"The calculation of {component.get_name()} returned False")
    return True


def _total(model: Model, x: np.ndarray) -> float:
    """The log-likelihood, computed afresh. NaN if that fails, or if the prior rules `x` out."""
    with contextlib.suppress(Exception), _failing_openly(model):
        if model.logprior(x) > -math.inf:
            return float(model.loglikes(x, return_derived=False, cached=False).sum())
    return math.nan


def _log_likelihood(model: Model, x: np.ndarray, cached: bool) -> Any:
    """With the other columns of the point's row in a chain file."""
    with _failing_openly(model):
        each, derived = model.loglikes(x, as_dict=True, cached=cached)
    total = float(sum(each.values()))
    if not math.isfinite(total):
        return total
    return total, derived | {get_chi2_name(name): -2 * value for name, value in each.items()}


def _given_outputs(model: Model, x: np.ndarray, outputs: Mapping[str, np.ndarray]) -> Any:
    if all(np.isnan(array).all() for array in outputs.values()):
        return math.nan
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
        if isinstance(key, dict):  # an array of integers or flags, which may serve as an index
            array, key = np.rint(array).astype(key["type"]), parents.pop()
        if owner == name:
            parent = functools.reduce(lambda tree, each: tree.setdefault(each, {}), parents, state)
            parent[key] = array[()]


def _is_real(value: Any) -> bool:
    """A subclass of an array, such as a masked one, would lose what it adds."""
    is_plain = type(value) is np.ndarray or isinstance(value, np.generic | float | int)
    return is_plain and np.asarray(value).dtype.kind in "fiub"


def _arrays(tree: Any, path: tuple[str, ...]) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(tree, Mapping) and all(isinstance(key, str) for key in tree):
        for key, branch in tree.items():
            yield from _arrays(branch, (*path, key))
    elif _is_real(tree):
        dtype = np.asarray(tree).dtype
        kept = [] if dtype.kind == "f" else [{"type": dtype.name}]
        yield json.dumps([*path, *kept]), np.asarray(tree, dtype=float)
    else:
        raise ModelError(
            f"fast_slow needs real numbers, arrays and dicts of them by name, but the state of "
            f"{path[0]} holds a {type(tree).__name__} as {'.'.join(path[1:])}. Leave fast_slow out."
        )
