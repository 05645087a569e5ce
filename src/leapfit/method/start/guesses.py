"""From the user's guesses to points where the density is positive."""

from __future__ import annotations

import numpy as np

from ...core.calls import SEARCH, START
from ...core.errors import ModelError
from ...core.records import Failure
from ...core.space import Space
from ..context import PENALTY, Asking, Batch, Context

_TRIES_AT_A_GUESS = 3
_SEARCH_RADII = (1e-3, 0.03, 0.1, 0.3, 1.0, 1.0, 3.0, 10.0)
_SEARCH_BATCH = 24


def find_starts(context: Context) -> Asking[np.ndarray]:
    """The ids of at least one call with a finite value, best first."""
    problem, calls = context.problem, context.calls
    guesses = _off_the_bounds(problem.space, problem.guesses)
    for _ in range(_TRIES_AT_A_GUESS):
        ids = yield Batch(guesses, START)
        if not np.isnan(calls.values(ids)).all():
            break
    else:
        raise ModelError(
            f"The function failed {_TRIES_AT_A_GUESS} times at x0. Mend it, or start where it "
            f"works. {describe_failure(calls.failures[ids[0]])}"
        )
    nothing = yield from _penalty(context, ids)

    def usable(ids: np.ndarray) -> np.ndarray:
        return ids[(calls.rows["log_prob"][ids] > nothing) & np.isfinite(calls.values(ids))]

    for radius in _SEARCH_RADII:
        if len(usable(ids)):
            break
        ids = yield Batch(scatter(context, guesses, radius, _SEARCH_BATCH), SEARCH)
    if not len(ids := usable(ids)):
        value = f"the flat penalty {nothing:g}" if np.isfinite(nothing) else "-inf"
        raise ModelError(
            f"The log-density is {value} at x0, and at {len(_SEARCH_RADII) * _SEARCH_BATCH} points "
            "around it. Give a guess at which log_prob and log_prior both have ordinary values."
        )
    return ids[np.argsort(-calls.values(ids), kind="stable")]


def describe_failure(failure: Failure) -> str:
    point = np.array2string(failure.point, threshold=20, separator=", ")
    return f"At {point}:\n\n{failure.traceback or failure.message}"


def rough_scale(space: Space, x: np.ndarray) -> np.ndarray:
    """A length for each parameter, from nothing but a point and the bounds."""
    width = space.high - space.low
    fallback = np.where(np.isfinite(width), width / 10, 1.0)
    return np.minimum(np.where(x != 0, np.abs(x), fallback), width / 4)


def _penalty(context: Context, ids: np.ndarray) -> Asking[float]:
    """The value of the best guess, if that is a large constant in place of -inf. Or else -inf."""
    raw = np.nan_to_num(context.calls.rows["log_prob"][ids], nan=-np.inf, neginf=-np.inf)
    if not -np.inf < raw.max() < -PENALTY:
        return -np.inf
    near = yield Batch(scatter(context, context.calls.points[[ids[raw.argmax()]]], 1e-3, 2), SEARCH)
    return (
        float(raw.max()) if (context.calls.rows["log_prob"][near] == raw.max()).any() else -np.inf
    )


def _off_the_bounds(space: Space, x: np.ndarray) -> np.ndarray:
    """Densities are often singular on a bound, so a guess that is on one moves a little inside."""
    inwards = ((x == space.low) * 1.0 - (x == space.high)) * ~space.periodic
    return x + 1e-3 * inwards * rough_scale(space, x)


def scatter(context: Context, guesses: np.ndarray, radius: float, count: int) -> np.ndarray:
    """Points within the bounds, at about `radius` times the `rough_scale` from the guesses."""
    space, rng = context.problem.space, context.rng
    centres = rng.choice(guesses, count)
    steps = radius * rough_scale(space, centres) * rng.normal(size=centres.shape)
    # A step past a bound goes a random part of the way there instead.
    room = np.where(steps > 0, space.high, space.low) - centres
    return centres + np.where(np.abs(steps) < np.abs(room), steps, room * rng.random(steps.shape))
