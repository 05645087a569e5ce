"""Whether a store is of the problem now posed."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any

import numpy as np

from ..core.errors import FileError, LeapfitWarning
from ..core.records import Limits
from ..problem.problem import Problem
from ..store.writer import Store
from .recheck.cheap import CheapParts, other_prior
from .recheck.stored_calls import StoredCalls
from .run import Model

_DESCRIPTION = ("labels", "derived", "prior_is")


def stored_problem(store: Store, problem: Problem, model: Model, seeded: bool) -> Problem:
    """The problem to go on with: it has the stored seed and, if they worked, the stored guesses."""
    if store.saved is None:
        return problem
    # Whether to search is no part of the posterior, so that may change too.
    stored = dataclasses.replace(
        store.saved.problem, multimodal=problem.multimodal, guessed=problem.guessed,
        **_description(problem),
    )  # fmt: skip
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
        raise other_prior(store.path)
    if not np.isfinite(store.saved.calls.values(store.saved.calls.rows["called"])).any():
        return dataclasses.replace(stored, guesses=problem.guesses)
    alike = stored.guesses.shape == problem.guesses.shape
    if not (alike and np.allclose(stored.guesses, problem.guesses, rtol=1e-12, atol=0)):
        if model.prior:  # another prior gives other guesses, and is then the thing to name
            draws = store.saved.progress.report.draws
            calls = StoredCalls(store.saved.calls, draws, stored.space, store.path)
            CheapParts(stored, model).check_prior(calls)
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
        "chains": problem.chains,
        "seed": problem.seed,
    }


def _coordinates(problem: Problem) -> object:
    own = problem.coordinates
    return own and (own.is_cube, own.scales, own.space.periodic.tolist())
