"""Fits that are made once learning has shown what the first search could not."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...geometry.modes import Mode, Whitening
from ...geometry.transform import Transform
from ..context import Asking, Context
from ..goal import Goal
from ..learn.merging import count_modes, mode_weights
from ..learn.proposal import Proposal
from ..state import Findings, Learning
from .search import Search

_OUTDONE = "The first fit ended in a minor mode, so the run began again at a far better one."


def look_further(
    state: Learning, goal: Goal, context: Context
) -> Asking[tuple[Findings, Transform, list[Mode]]]:
    """Gives all modes, if there are new ones.

    A far call that the surrogate underrates may be the foot of another mode, so a fit starts there.
    """
    proposal, findings, calls = state.proposal, state.findings, context.calls
    transform = replace(proposal.geometry.transform, straightening=None)
    best = int(np.nanargmax(context.values(slice(None))))
    suspects = _suspects(state, best, context)
    count, spare = _further_search(state, goal, context)
    if not (len(suspects) or count):
        return findings, transform, []

    known = _known_modes(proposal, transform)
    budget = spare if count else max(spare, context.calls_left / 8)
    search = Search(context, transform, findings.noise, budget, known, findings.tally)
    guessed = search.tally.guessed
    yield from search.run(suspects, count, calls.points[best])
    findings = findings._replace(tally=search.tally._replace(guessed=guessed))
    old, new = [], []
    for mode in search.worthy:
        x = transform.constrain(mode.centre[None])
        (excess,) = proposal.log_weights(x, mode.value - transform.log_jacobian(x), proposal.plain)
        if any(mode is each for each in known):
            old.append(mode)
        elif excess > 2 * context.settings.underrated:
            new.append(mode)
    if not new:
        return findings._replace(fruitless=findings.fruitless + len(suspects)), transform, []
    notes = findings.notes + (_OUTDONE,) * (not old and _OUTDONE not in findings.notes)
    return findings._replace(notes=notes), transform, old + new


def _further_search(state: Learning, goal: Goal, context: Context) -> tuple[int, float]:
    """How many modes the prior must be searched for, or 0; and the calls that it may take.

    The more modes there prove to be, the more fits it takes to meet them all. A search that is
    still inconclusive gets all the calls that the draws will not need.
    """
    tally, settings = state.findings.tally, context.settings
    spare = goal.spare_calls(state, context)
    count = count_modes(mode_weights(state.proposal, state.proposal.pool), settings)
    if tally.is_enough(count, settings):
        spare = min(goal.search_share(context) * context.budget - tally.spent, spare)
    is_due = tally.asked and spare > 0 and bool(state.trial and state.trial.passed)
    is_wanted = tally.wants_more(count, settings) or tally.wants_scatter(count)
    return count if is_due and is_wanted else 0, spare


def _suspects(state: Learning, best: int, context: Context) -> np.ndarray:
    """The id of a call to fit from, if any: the `best` of all, or one that a check points out."""
    proposal, trial, settings, ids = state.proposal, state.trial, context.settings, np.array([best])
    tries = settings.outlier_fits - state.findings.fruitless
    x, values = context.calls.points[ids], context.calls.values(ids)
    if proposal.log_weights(x, values, proposal.plain)[0] > settings.worthless_mode:
        return ids[: tries + settings.outlier_fits > 0]
    checks = trial.checks if trial and tries > 0 else ()
    found = [each.suspect for each in checks if each.suspect is not None]
    # While the surrogate fails nearby too, it is underrated everywhere, and that points to no mode.
    is_settled = state.outrun > 1 or bool(trial and trial.error < settings.approximate_error)
    is_alone = is_settled and all(each.passed or each.suspect is not None for each in checks)
    return np.array(found[: bool(trial and trial.complete) or is_alone], dtype=int)


def _known_modes(proposal: Proposal, transform: Transform) -> list[Mode]:
    """The Gaussian of each mode's draws, in the coordinates of `transform`."""
    geometry, space = proposal.geometry, proposal.geometry.space
    x, owners = geometry.constrain(proposal.pool), geometry.owners(proposal.pool)
    heights = proposal.log_density(x, proposal.plain) + transform.log_jacobian(x)
    modes = []
    for k in np.unique(owners):
        u, whitening = transform.unconstrain(x[owners == k]), geometry.whitenings[k]
        straightened = geometry.transform.straightening
        whitening = Whitening.fit(space, u) if straightened else whitening.moved(space, u)
        height = float(heights[owners == k].mean() + space.dim / 2)
        modes.append(Mode(whitening.centre, whitening.root, height))
    return modes
