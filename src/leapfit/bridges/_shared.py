"""What every bridge does: find its host, pass on the options, run, and tell the verdict."""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import InputError, LeapfitWarning, ModelError

if TYPE_CHECKING:
    from ..results.result import Result

GUESSES = 8  # drawn where the host has a distribution in place of a guess
# The arguments of `sample` that pose the problem, which is the host's part.
_POSING = {
    "log_prob", "x0", "simulator", "slow", "log_prior", "priors", "prior_transform", "bounds",
    "periodic", "names", "derived", "args", "kwargs", "vectorize",
}  # fmt: skip
_TURN = threading.RLock()


@contextlib.contextmanager
def needs(host: str) -> Iterator[None]:
    """Around the imports of a host."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != host:
            raise
        raise ImportError(
            f"This bridge needs {host}, which is not installed. Install leapfit with its extra "
            f"[{host}], or run: pip install {host}"
        ) from error


def run_options() -> dict[str, Any]:
    """The other arguments of `sample`, with their defaults."""
    from ..run.sample import sample  # loads JAX, which a worker does without

    parameters = inspect.signature(sample).parameters
    return {name: each.default for name, each in parameters.items() if name not in _POSING}


def check_options(options: Mapping[str, Any], also: Collection[str] = ()) -> None:
    known = sorted({*run_options(), *also})
    for name in (name for name in options if name not in known):
        if name in _POSING:
            raise InputError(f"{name} comes from the framework's own problem. Leave it out.")
        raise InputError(f"There is no option {name!r}. Choose from: {', '.join(known)}.")


def guess_seed(seed: Any) -> int:
    """Guesses repeat even without a seed, so that a resumed run has the x0 of its store."""
    return abs(int(seed)) % 2**32 if isinstance(seed, numbers.Integral) else 0


def run(log_prob: Callable[..., Any], x0: Any, **options: Any) -> Result:
    """`sample`, with a warning unless it has converged: a host would print no verdict."""
    from ..run.sample import sample

    if not np.size(x0):
        raise InputError("All parameters are fixed. Let at least one of them vary.")
    if options.get("simulator"):
        options["simulator"] = functools.partial(_in_turn, options["simulator"])
    else:
        log_prob = functools.partial(_in_turn, log_prob)
    result = sample(log_prob, x0, **options)
    if not result.draws.size:
        error = ModelError(f"The run ended with no draws. {' '.join(result.reasons)}")
        error.result = result  # type: ignore[attr-defined]
        raise error
    if not result.converged:
        warnings.warn(verdict(result), LeapfitWarning, stacklevel=3)
    return result


def verdict(result: Result) -> str:
    kind = "effective draws" if result.exact else "effective draws of the surrogate"
    count = f"{result.ess:,.0f} {kind} from {result.n_evals:,} calls."
    state = "has converged" if result.converged else "has NOT converged"
    return " ".join([f"leapfit {state}: {count}", *result.reasons])


def flat(draws: np.ndarray) -> np.ndarray:
    """Chain after chain."""
    return draws.reshape(-1, *draws.shape[2:])


def _in_turn(function: Callable[[np.ndarray], Any], x: np.ndarray) -> Any:
    # Hosts keep a call's parameters as state, so the threads of a pool would mix them up.
    with _TURN:
        return function(x)
