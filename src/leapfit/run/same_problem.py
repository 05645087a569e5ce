"""Whether a store is of the problem now posed."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..core.calls import Calls
from ..core.errors import FileError, LeapfitWarning, ModelError
from ..core.prior import Prior
from ..core.problem import Problem
from ..core.records import Answer, Limits, Request
from ..evaluate.blackbox import BlackBox
from ..store.writer import Store
from .run import Model

_TRIES = 3  # a model that fails now and then may fail its check too
_RECENT, _PRIOR_CHECKS = 21, 50
_DESCRIPTION = ("labels", "derived", "prior_is")


def stored_problem(store: Store, problem: Problem, model: Model, seeded: bool) -> Problem:
    """The problem to go on with: it has the stored seed and, if they worked, the stored guesses."""
    if store.saved is None:
        return problem
    stored = dataclasses.replace(store.saved.problem, **_description(problem))
    for (name, then), now in zip(
        _traits(stored.as_posed).items(), _traits(problem.as_posed).values(), strict=True
    ):
        if then != now and (seeded or name != "seed"):
            if isinstance(then, dict) and isinstance(now, dict):  # name the first that differs
                key = next(key for key in then if then[key] != now[key])
                name, then, now = f"{name} {key}", then[key], now[key]
            raise FileError(
                f"{store.path} holds a run of another problem: it has {name} = {then!r}, and this "
                f"one has {now!r}. Pose the problem as before, or give a new path."
            )
    if _coordinates(stored) != _coordinates(problem):
        raise _other_prior(store.path)
    if not np.isfinite(store.saved.calls.values()).any():
        return dataclasses.replace(stored, guesses=problem.guesses)
    alike = stored.guesses.shape == problem.guesses.shape
    if not (alike and np.allclose(stored.guesses, problem.guesses, rtol=1e-12, atol=0)):
        if model.prior:  # another prior gives other guesses, and is then the thing to name
            log_prior = model.log_prior and BlackBox(model.log_prior, name="log_prior")
            check_prior(store.saved.calls, model.prior, log_prior, store.path)
        warnings.warn(
            f"The run in {store.path} began at another x0, and goes on from where it is. To start "
            "afresh from this x0, give a new path.",
            LeapfitWarning,
            stacklevel=3,
        )
    return stored


def keep_description(store: Store, problem: Problem, limits: Limits) -> None:
    """A run that was over already writes nothing, so its new labels are written here."""
    saved = store.saved
    was_over = saved and saved.progress.done and saved.progress.limits == limits
    if saved and was_over and _description(saved.problem) != _description(problem):
        store.save(problem, saved.progress, saved.checkpoint or "", saved.calls)


def check_function(calls: Calls, repeat: Callable[[Request], Answer], path: Path) -> None:
    """Repeat one stored call, outside the budget."""
    ids = np.flatnonzero(calls.rows["called"] & np.isfinite(calls.values()))[-_RECENT:]
    # A middling value: the mode hides changes of scale, and the far tails magnify rounding.
    ids = ids[np.argsort(calls.values(ids))][len(ids) // 2 :][:_TRIES]
    if not len(ids):
        return
    for id in np.resize(ids, _TRIES).tolist():
        answer = repeat(request := _request(calls, id))
        if (failure := answer.failure) is None:
            _compare("log_prob", request, calls.rows["log_prob"][id], answer.value, path)
            return
    assert failure is not None
    raise ModelError(
        f"log_prob failed {_TRIES} times at points where {path} has its values. Mend it, and run "
        f"the same command again.\n\n{failure.traceback or failure.message}"
    )


def check_prior(calls: Calls, prior: Prior | None, log_prior: BlackBox | None, path: Path) -> None:
    ids, posed = np.flatnonzero(calls.rows["called"]), calls.as_posed()
    ids = ids[:: len(ids) // _PRIOR_CHECKS + 1]
    values = np.zeros(len(ids))
    if prior and len(ids):
        (x, log_jacobian, values), then = prior.locate(calls.points[ids]), posed.points[ids]
        values = values - log_jacobian
        if not np.all(np.abs(x - then) <= 1e-12 * np.abs(then) + 1e-7 * np.ptp(then, axis=0)):
            raise _other_prior(path)
    for id, value in zip(ids.tolist(), values.tolist(), strict=True):
        request = _request(posed, id)
        value += log_prior.answer(request).value if log_prior else 0.0
        if prior and not log_prior and not _is_same(posed.rows["log_prior"][id], value):
            raise _other_prior(path)
        _compare(
            "The prior" if prior else "log_prior", request, posed.rows["log_prior"][id], value, path
        )


def _other_prior(path: Path) -> FileError:
    return FileError(
        f"{path} holds a run with another prior. Give it as before; or give a new path, perhaps "
        "with warm_start=leapfit.load of this one."
    )


def _description(problem: Problem) -> dict[str, Any]:
    return {name: getattr(problem, name) for name in _DESCRIPTION}


def _traits(problem: Problem) -> dict[str, object]:
    space = problem.space
    bounds = zip(space.low.tolist(), space.high.tolist(), strict=True)
    return {
        "number of parameters": space.dim,
        "the name at index": dict(enumerate(space.names)),
        "the bounds of": dict(zip(space.names, bounds, strict=True)),
        "periodic": np.flatnonzero(space.periodic).tolist(),
        "slow": problem.slow and list(problem.slow),
        "noisy": problem.noisy,
        "multimodal": problem.multimodal,
        "chains": problem.chains,
        "seed": problem.seed,
    }


def _coordinates(problem: Problem) -> object:
    own = problem.coordinates
    return own and (own.is_cube, own.scales, own.space.periodic.tolist())


def _request(calls: Calls, id: int) -> Request:
    return Request(id, calls.points[id].copy(), int(calls.rows["seed"][id]))


def _is_same(then: float, now: float) -> bool:
    # Another machine may round differently, and so small a change moves no posterior.
    return math.isclose(then, now, rel_tol=1e-12, abs_tol=1e-5)


def _compare(name: str, request: Request, then: float, now: float, path: Path) -> None:
    if not _is_same(then, now):
        point = np.array2string(request.point, threshold=20, separator=", ")
        raise FileError(
            f"{name} no longer gives the values in {path}: at {point} it gave {float(then)!r}, and "
            f"now gives {now!r}. If the model or its data changed, give a new path, perhaps with "
            "warm_start=leapfit.load of this one. If it is random, start anew with noisy=True."
        )
