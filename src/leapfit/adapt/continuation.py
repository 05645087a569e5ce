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
from .ridges import DRAWS, MOST_STEPS, Ridge, follow, step_cost
from .rounds import Asking, Batch, Context, together
from .state import WarmUp
from .tail_checks import Ends, Record, can_follow_truly

_MOST_RIDGES, _FEWEST_STEPS = 4, 8


def follow_stubborn_ends(state: WarmUp, ends: Ends, context: Context) -> Asking[WarmUp]:
    proposal, trial, calls = state.proposal, state.trial, context.calls
    geometry, dim = proposal.geometry, context.problem.space.dim
    # Rounds gain little on a thread, so less patience is due.
    patience = SETTINGS.stubborn_end / (1 if geometry.transform.thread is None else 2.5)
    stubborn = np.intersect1d(
        np.flatnonzero(state.ends.failures >= patience), ends.open(state.ends)
    )
    if not len(stubborn) or not trial or not can_follow_truly(context, state.findings.noise):
        return state
    transform = replace(geometry.transform, straightening=None)
    energies = geometry.energies(calls.points, context.values(slice(None)))
    dense = (energies < proposal.relevance.top) & (calls.rows["phase"] != RIDGE)
    x, energies = calls.points[dense], energies[dense]
    u, owners = transform.unconstrain(x), geometry.owners(geometry.unconstrain(x))
    chosen = [each for each in ends.distinct(stubborn) if each[1] in owners][:_MOST_RIDGES]
    affordable = min(context.calls_left // 3, 6 * calls.n_evals) // step_cost(dim)
    if not chosen or (steps := min(affordable // len(chosen), MOST_STEPS)) < _FEWEST_STEPS:
        return state

    tried = calls.points[trial.ids]
    errors = proposal.log_weights(tried, context.values(trial.ids), proposal.plain)
    confirmed = transform.unconstrain(tried[np.abs(errors) < 0.5])

    def truly(k: int, j: int, sign: int) -> Asking[Ridge]:
        def known(rows: np.ndarray) -> np.ndarray | None:
            """The surrogate answers as far out as its trial confirmed it."""
            if len(confirmed) < len(tried) / 2 or len(geometry.whitenings) > 1:
                return None
            if np.max(sign * rows[:, j]) > np.quantile(sign * confirmed[:, j], 0.95):
                return None
            return geometry.zero - proposal.surrogate.energy(geometry.transform.straight(rows))

        search = follow(u[owners == k], energies[owners == k], j, sign, steps, context.rng)
        return answered(_sparing(search, known), context, transform, RIDGE)

    ridges = yield from together([truly(*each[1:]) for each in chosen])
    # These are what the next surrogate learns the ridges from.
    every = math.ceil(DRAWS / (dim - 1))
    draws = np.vstack([part for r in ridges for part in (r.draws[::every], r.crest, r.end[:1])])
    if 0 < len(draws := draws[np.isfinite(draws).all(1)]) < context.calls_left:
        yield Batch(transform.constrain(draws), EXPLORE)

    # A true ridge that was seen to end proves it, if the surrogate has the mass up to there.
    positions, evidence, failures = map(np.copy, state.ends)
    for (end, k, j, sign), ridge in zip(chosen, ridges, strict=True):
        outermost = sign * ridge.end[0, j] > np.max(sign * u[owners == k, j])  # not a side branch
        if outermost and len(crest := transform.constrain(ridge.crest)):
            heights = ridge.heights - transform.log_jacobian(crest)
            if proposal.log_weights(crest, heights, proposal.plain).max() < SETTINGS.underrated:
                positions[end] = ends.positions(transform.constrain(ridge.end[:1]))[end, 0]
                evidence[end] = SETTINGS.end_evidence
    record = Record(positions, evidence, 0 * failures)
    passed = not trial.gap and not len(ends.open(record))
    return replace(state, ends=record, trial=trial._replace(passed=passed))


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
