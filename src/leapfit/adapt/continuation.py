"""True calls along the ridges whose ends keep failing their checks."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.calls import EXPLORE, RIDGE
from ..core.settings import SETTINGS
from .modes import answered
from .newton import Search, T
from .ridges import DRAWS, MOST_STEPS, Ridge, follow, slice_cost
from .rounds import Asking, Batch, Context, together
from .state import WarmUp
from .tail_checks import Ends, can_follow_truly

_MOST_RIDGES, _FEWEST_STEPS = 4, 8


def follow_stubborn_ends(state: WarmUp, ends: Ends, context: Context) -> Asking[WarmUp]:
    """The trial passes after all, if this proves the last ends and the surrogate has their mass."""
    proposal, trial, calls = state.proposal, state.trial, context.calls
    geometry, stubborn = proposal.geometry, _stubborn(state, ends)
    if not len(stubborn) or not trial or not can_follow_truly(context, state.findings.noise):
        return state
    energies = geometry.energies(calls.points, context.values(slice(None)))
    dense = np.flatnonzero((energies < proposal.relevance.top) & (calls.rows["phase"] != RIDGE))
    owners = geometry.owners(geometry.unconstrain(calls.points[dense]))
    chosen = [each for each in ends.distinct(stubborn) if each[1] in owners][:_MOST_RIDGES]
    budget = min(context.calls_left // 3, 4 * calls.n_evals)
    if not chosen or budget < _FEWEST_STEPS * len(chosen) * slice_cost(geometry.space.dim):
        return state

    tried = calls.points[trial.ids]
    errors = proposal.log_weights(tried, context.values(trial.ids), proposal.plain)
    confirmed = tried[np.abs(errors) < SETTINGS.confirming_error]
    trusted = len(confirmed) > len(tried) / 2 and len(geometry.whitenings) == 1

    def truly(end: int, k: int, j: int, sign: int) -> Asking[Ridge]:
        """In the user's units, with few draws, and only the top of its `end`."""
        frame, own = ends.frame(end), dense[owners == k]
        frame = frame if frame.straightening else frame.unbent(calls.points[own])
        edge = np.quantile(sign * frame.unconstrain(confirmed)[:, j], 0.95) if trusted else -np.inf

        def without_calls(rows: np.ndarray) -> np.ndarray | None:
            nonlocal budget
            if np.max(sign * rows[:, j]) < edge:  # as far as the trial confirmed the surrogate
                points = frame.constrain(rows)
                return proposal.surrogate.log_density(points) + frame.log_jacobian(points)
            budget -= len(rows)
            return np.full(len(rows), -np.inf) if budget < 0 else None

        u = frame.unconstrain(calls.points[own])
        search = follow(frame, u, energies[own], j, sign, MOST_STEPS, context.rng)
        ridge = yield from answered(_sparing(search, without_calls), context, frame, RIDGE)
        draws = ridge.draws[:: math.ceil(DRAWS / (2 * u.shape[1]))]
        return Ridge(*map(frame.constrain, (draws, ridge.end[:1], ridge.crest)))

    ridges = yield from together([truly(*each) for each in chosen])
    record = state.ends._replace(failures=0 * state.ends.failures)
    # These are what the next surrogate learns the ridges from.
    points = np.vstack([part for ridge in ridges for part in ridge])
    if not 0 < len(points := points[np.isfinite(points).all(1)]) < context.calls_left:
        return replace(state, ends=record)
    ids = (yield Batch(points, EXPLORE)).tolist()
    findings = state.findings._replace(on_ridges=(*state.findings.on_ridges, *ids))
    state = replace(state, findings=findings, ends=record)
    # Off a thread, the next surrogate can be expected to pass the ends' own checks.
    lacking = lacks_ridges(state, context, strays=0)
    if lacking and geometry.transform.thread is None:
        return replace(state, trial=trial._replace(passed=False))

    tips = ends.tips([*(each[0] for each in chosen), *ends.open(record)], SETTINGS.same_ridge)
    for (tip, k, _, _), ridge in zip(chosen, ridges, strict=True):
        reached, known = ends.positions(ridge.end), ends.positions(calls.points[dense[owners == k]])
        alike = [end for end in tips if tips[end] == tip]
        record = record.proving(np.intersect1d(alike, _ended(reached[:, 0], known, tip)), reached)
    passed = not (trial.gap or len(ends.open(record)) or lacking)
    return replace(state, ends=record, trial=trial._replace(passed=passed))


def lacks_ridges(state: WarmUp, context: Context, strays: float = SETTINGS.ridge_strays) -> bool:
    """Whether the surrogate underrates more than that share of the true ridges' dense points."""
    proposal, ids = state.proposal, np.array(state.findings.on_ridges, dtype=int)
    x, values = context.calls.points[ids], context.values(ids)
    dense = proposal.geometry.energies(x, values) < proposal.relevance.top + SETTINGS.fringe
    if not dense.any():
        return False
    errors = proposal.log_weights(x[dense], values[dense], proposal.plain)
    return bool(np.mean(errors > SETTINGS.underrated) > strays)


def _stubborn(state: WarmUp, ends: Ends) -> np.ndarray:
    """Rounds gain little on a thread, so less patience is due there."""
    thread = state.proposal.geometry.transform.thread is not None
    failing = state.ends.failures >= SETTINGS.stubborn_end / (2.5 if thread else 1)
    stubborn = np.intersect1d(np.flatnonzero(failing), ends.open(state.ends))
    return ends.along_thread(stubborn) if thread else stubborn


def _ended(reached: np.ndarray, known: np.ndarray, tip: int) -> np.ndarray:
    """The ends that are proven by the position `reached` in each, along the ridge of `tip`.

    `known` holds the positions of the dense calls before that.
    """
    middle, usual, furthest = np.quantile(known, [0.5, 0.9, 1], axis=1)
    outermost = reached - middle > SETTINGS.side_branch * (furthest - middle)
    strides = (reached - middle) / (usual - middle)
    return np.flatnonzero(
        outermost & outermost[tip] & (strides <= SETTINGS.turned_ridge * strides[tip])
    )


def _sparing(search: Search[T], known: Callable[[np.ndarray], np.ndarray | None]) -> Search[T]:
    """The same search, less the batches whose values are `known`."""
    values = None
    while True:
        try:
            rows = search.send(values)  # type: ignore[arg-type]
        except StopIteration as end:
            return end.value
        if (values := known(rows)) is None:
            values = yield rows
