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
from .tail_checks import SAME_TIP, Ends, Record, can_follow_truly

_FAR = 0.9  # of the way to the furthest dense call
_TURNED = 1.25  # times as far out in another parameter
_MOST_RIDGES, _FEWEST_STEPS, _STRAYS = 4, 8, 0.05


def follow_stubborn_ends(state: WarmUp, ends: Ends, context: Context) -> Asking[WarmUp]:
    proposal, trial, calls = state.proposal, state.trial, context.calls
    geometry, dim = proposal.geometry, context.problem.space.dim
    # Rounds gain little on a thread, so less patience is due.
    patience = SETTINGS.stubborn_end / (1 if geometry.transform.thread is None else 2.5)
    stubborn = np.intersect1d(
        np.flatnonzero(state.ends.failures >= patience), ends.open(state.ends)
    )
    if geometry.transform.thread is not None:
        stubborn = ends.along_thread(stubborn)
    if not len(stubborn) or not trial or not can_follow_truly(context, state.findings.noise):
        return state
    energies = geometry.energies(calls.points, context.values(slice(None)))
    dense = (energies < proposal.relevance.top) & (calls.rows["phase"] != RIDGE)
    x, energies = calls.points[dense], energies[dense]
    owners = geometry.owners(geometry.unconstrain(x))
    chosen = [each for each in ends.distinct(stubborn) if each[1] in owners][:_MOST_RIDGES]
    budget = min(context.calls_left // 3, 4 * calls.n_evals)
    if not chosen or budget < _FEWEST_STEPS * len(chosen) * slice_cost(dim):
        return state

    tried = calls.points[trial.ids]
    errors = proposal.log_weights(tried, context.values(trial.ids), proposal.plain)
    confirmed = tried[np.abs(errors) < 0.5]
    trusted = len(confirmed) > len(tried) / 2 and len(geometry.whitenings) == 1

    def truly(end: int, k: int, j: int, sign: int) -> Asking[Ridge]:
        frame = ends.frame(end)
        frame = frame if frame.straightening else frame.unbent(x[owners == k])
        edge = np.quantile(sign * frame.unconstrain(confirmed)[:, j], 0.95) if trusted else -np.inf

        def without_calls(rows: np.ndarray) -> np.ndarray | None:
            nonlocal budget
            if np.max(sign * rows[:, j]) < edge:  # as far as the trial confirmed the surrogate
                points = frame.constrain(rows)
                return proposal.surrogate.log_density(points) + frame.log_jacobian(points)
            budget -= len(rows)
            return np.full(len(rows), -np.inf) if budget < 0 else None

        u = frame.unconstrain(x[owners == k])
        search = follow(u, energies[owners == k], j, sign, MOST_STEPS, context.rng, frame)
        ridge = yield from answered(_sparing(search, without_calls), context, frame, RIDGE)
        draws = ridge.draws[:: math.ceil(DRAWS / (dim - 1))]
        return Ridge(*map(frame.constrain, (draws, ridge.end[:1], ridge.crest)))

    ridges = yield from together([truly(*each) for each in chosen])
    # These are what the next surrogate learns the ridges from.
    crests = np.vstack([ridge.crest for ridge in ridges])
    points = np.vstack([crests, *(np.vstack([ridge.draws, ridge.end]) for ridge in ridges)])
    if not 0 < len(points := points[np.isfinite(points).all(1)]) < context.calls_left:
        return replace(state, ends=state.ends._replace(failures=0 * state.ends.failures))
    ids = yield Batch(points, EXPLORE)
    findings = state.findings._replace(
        crests=(*state.findings.crests, *ids[: len(crests)].tolist())
    )

    # A true ridge that was seen to end proves every end that it is the tip of.
    positions, evidence, failures = map(np.copy, state.ends)
    tips = ends.tips([*(each[0] for each in chosen), *ends.open(state.ends)], SAME_TIP)
    for (tip, k, _, _), ridge in zip(chosen, ridges, strict=True):
        reached = ends.positions(ridge.end)[:, 0]
        middle, usual, furthest = np.quantile(ends.positions(x[owners == k]), [0.5, 0.9, 1], axis=1)
        outermost = reached - middle > _FAR * (furthest - middle)  # not a side branch
        # A ridge that turns towards another parameter only seems to end.
        strides = (reached - middle) / (usual - middle)
        proven = outermost & outermost[tip] & (strides <= _TURNED * strides[tip])
        for end in (end for end in tips if tips[end] == tip and proven[end]):
            positions[end], evidence[end] = reached[end], SETTINGS.end_evidence
    state = replace(state, findings=findings, ends=Record(positions, evidence, 0 * failures))
    passed = not (trial.gap or len(ends.open(state.ends)) or lacks_crests(state, context))
    return replace(state, trial=trial._replace(passed=passed))


def lacks_crests(state: WarmUp, context: Context) -> bool:
    """Whether the surrogate underrates more than a stray few of the true ridges' dense points."""
    proposal, ids = state.proposal, np.array(state.findings.crests, dtype=int)
    x, values = context.calls.points[ids], context.values(ids)
    if not (dense := proposal.geometry.energies(x, values) < proposal.relevance.top).any():
        return False
    errors = proposal.log_weights(x[dense], values[dense], proposal.plain)
    return bool(np.mean(errors > SETTINGS.underrated) > _STRAYS)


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
