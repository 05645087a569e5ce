"""What the method says of its state: the draws, and every reason to doubt them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..core.records import Report
from .checks.properness import improper, suspicion
from .checks.protocol import GOES_ON, LOST_RIDGE, MISSING_MASS
from .context import Context
from .goal import Goal
from .learn.merging import count_modes, mode_weights
from .start.noise import describe_noise
from .state import Learning, State, Unstarted

_UNCHECKED = (
    "True calls have not yet followed the posterior to its ends, so the draws may be too narrow."
)
_DOUBTS = {
    MISSING_MASS: (
        "Calls outside the draws found mass that the surrogate lacks, so the draws are too narrow."
    ),
    GOES_ON: _UNCHECKED,
    LOST_RIDGE: _UNCHECKED,
}
_LIGHTEST_MODE = 0.001  # of the mass. One below it is not counted


def report(state: State, context: Context, goal: Goal) -> Report:
    empty = Report.empty(context.problem.chains)
    if isinstance(state, Unstarted):
        return replace(empty, faults=state.findings.faults, hopeless=bool(state.findings.faults))
    learning = state if isinstance(state, Learning) else state.learning
    findings, draws = learning.findings, getattr(state, "draws", empty.draws)
    endless, weights = improper(learning, context), _mode_weights(learning, context, draws)
    noise_faults, noise_notes = describe_noise(findings.noise, context)
    search_faults, search_notes = _describe_search(learning, weights, context)
    search_notes += _unsearched(learning, context) * bool(draws.size)
    count = count_modes(weights, context.settings)
    found = Report(
        draws,
        acceptance=float(np.mean(np.diff(draws) != 0)) if draws.shape[1] > 1 else math.nan,
        doubts=()
        if endless
        else _doubts(learning, getattr(state, "checks", ()), draws.size > 0, context),
        faults=endless + noise_faults + search_faults + findings.faults,
        notes=noise_notes + search_notes + findings.notes + learning.proposal.surrogate.notes,
        hopeless=bool(endless) or findings.noise > context.settings.hopeless_noise,
        searched=findings.tally.is_conclusive(count, context.settings)
        and not _unsearched(learning, context),
    )
    return goal.report(found, state, context) if isinstance(state, goal.draws) else found


def _doubts(state: Learning, since: tuple, has_draws: bool, context: Context) -> tuple[str, ...]:
    """From the checks of the last trial, and those made `since`."""
    checks = since + (state.trial.checks if state.trial else ())
    failed = [_DOUBTS[finding.code] for finding in checks if not finding.passed]
    if state.trial and state.trial.complete and not failed:
        return ()
    return suspicion(state, context) + ((*failed, _UNCHECKED)[:1] if has_draws else ())


def _mode_weights(state: Learning, context: Context, draws: np.ndarray) -> np.ndarray:
    """Heaviest first, from the draws; or from the surrogate, while there are none."""
    proposal, geometry = state.proposal, state.proposal.geometry
    u = geometry.unconstrain(context.calls.points[draws.ravel()]) if draws.size else proposal.pool
    weights = mode_weights(proposal, u)
    return weights[weights >= _LIGHTEST_MODE]


def _describe_search(
    state: Learning, weights: np.ndarray, context: Context
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Faults and notes."""
    tally, settings, faults, notes = state.findings.tally, context.settings, [], []
    count = count_modes(weights, settings)
    if len(weights) > 1:
        listed = ", ".join(f"{weight:.3f}" for weight in weights)
        notes.append(f"Found {len(weights)} modes, with weights {listed}.")
    if len(weights) > settings.most_modes:
        faults.append(
            f"There are more than {settings.most_modes} modes, and some may be missing. Break the "
            "model's symmetries (by ordering its components, say), or narrow the bounds."
        )
    elif tally.asked and not tally.is_conclusive(count, settings):
        (notes if tally.is_enough(count, settings) else faults).append(
            f"The search for modes was inconclusive, so some may be missing: of {tally.begun} fits "
            f"from the prior, {tally.agreeing:.0f} reached the posterior. Raise max_evals, or "
            "narrow the bounds."
        )
    return tuple(faults), tuple(notes)


def _unsearched(state: Learning, context: Context) -> tuple[str, ...]:
    problem = context.problem
    only = (
        "Only the region near the guess was looked at, so the draws and the evidence leave out any "
        "other mode"
    )
    if problem.multimodal is False:
        return (f"{only}. Leave out multimodal=False, to search for them.",)
    is_open = np.isnan(context.draw_prior(1, np.random.default_rng(0))[0, problem.costly])
    if problem.multimodal or not is_open.any():
        return ()
    names = ", ".join(problem.space.names[i] for i in problem.costly[is_open][:5])
    return (f"{only} in {names}. To search for them, give finite bounds or a proper prior.",)
