"""What the method says of its state: the draws, and every reason to doubt them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..core.records import Report
from ..core.settings import SETTINGS
from .evidence import log_evidence
from .noise import describe_noise
from .proposal import gaussian_relevance
from .rounds import Context
from .state import Approximation, Sampling, State, Unstarted, WarmUp
from .tail_checks import Ends

_GAP = (
    "Calls outside the draws found mass that the surrogate lacks, so the draws are too narrow. "
    "If more calls do not mend this, check that the posterior is proper."
)
_UNCHECKED = (
    "True calls have not yet followed the posterior to its ends, so the draws may be too narrow."
)


def report(state: State, context: Context) -> Report:
    empty = Report.empty(context.problem.chains)
    if isinstance(state, Unstarted):
        return replace(empty, faults=state.findings.faults, hopeless=bool(state.findings.faults))
    warm_up = state if isinstance(state, WarmUp) else state.warm_up
    findings = warm_up.findings
    draws = findings.inherited if isinstance(state, WarmUp) else state.draws
    draws = empty.draws if draws is None else draws
    improper, (noise_faults, noise_notes) = (
        _improper(warm_up, context),
        describe_noise(findings.noise, context.problem.noisy),
    )
    found = Report(
        draws,
        acceptance=float(np.mean(np.diff(draws) != 0)) if draws.shape[1] > 1 else math.nan,
        doubts=() if improper else _tail_doubts(warm_up, context, draws.size > 0),
        faults=improper + noise_faults + findings.faults,
        notes=noise_notes
        + _modes(warm_up, context, draws)
        + findings.notes
        + warm_up.proposal.surrogate.notes,
        hopeless=bool(improper) or findings.noise > SETTINGS.hopeless_noise,
    )
    if isinstance(state, Sampling):
        return _of_sampling(found, state, context)
    if isinstance(state, Approximation):
        return _of_approximation(found, state, context)
    if draws.size:
        return replace(found, doubts=(*found.doubts, "The stored draws have yet to be checked."))
    return found


def _of_sampling(found: Report, state: Sampling, context: Context) -> Report:
    proposal, ids, calls = state.warm_up.proposal, state.proposals.ravel(), context.calls
    doubts = found.doubts + (_GAP,) * (state.gap and _GAP not in found.doubts)
    # A path goes wherever the surrogate has mass. Another move may not.
    if state.warm_up.chains.size and state.draws.size:
        column = Ends(proposal, context).neglected(
            calls.points[state.draws.ravel()], state.draws.size
        )
        if column is not None:
            doubts += (
                f"The chains seldom reach a tail of {context.problem.space.names[column]} in which "
                "calls have found mass. Try the default surrogate.",
            )
        return replace(found, doubts=doubts)
    log_weights = proposal.log_weights(calls.points[ids], calls.values(ids), proposal.cool)
    evidence, error = log_evidence(state.normaliser, log_weights.reshape(state.proposals.shape))
    return replace(found, doubts=doubts, log_evidence=evidence, log_evidence_error=error)


def _of_approximation(found: Report, state: Approximation, context: Context) -> Report:
    trial, proposal, noise = (
        state.warm_up.trial,
        state.warm_up.proposal,
        state.warm_up.findings.noise,
    )
    found = replace(found, exact=False, acceptance=math.nan)
    if trial is None or len(trial.ids) < SETTINGS.fewest_trials:
        doubt = "Too few calls were left to measure the surrogate's error."
        return replace(found, doubts=(doubt, *found.doubts))
    log_weights = proposal.log_weights(
        context.calls.points[trial.ids], context.values(trial.ids), proposal.plain
    )
    evidence, error = log_evidence(state.normaliser, log_weights[:, None])
    found = replace(
        found, surrogate_error=trial.error, log_evidence=evidence,
        log_evidence_error=math.hypot(error, trial.error),
    )  # fmt: skip
    if trial.error < SETTINGS.approximate_error:
        return found
    fact = (
        f"The surrogate's error is {trial.error:.2g} nats, and must be under "
        f"{SETTINGS.approximate_error:g}."
    )
    remedy = "Leave approximate out, for exact draws."
    if noise > SETTINGS.harmless_noise and trial.error < 1.3 * noise:
        return replace(
            found, faults=(f"{fact} The model's noise hides the rest. {remedy}", *found.faults)
        )
    if trial.blocked:
        cause = f"The model failed, or gave -inf, at {trial.blocked:.0%} of the surrogate's draws."
    else:
        cause = "If more calls do not lower it, the model is too jumpy or rough to be followed."
    return replace(found, doubts=(f"{fact} {cause} {remedy}", *found.doubts))


def _tail_doubts(state: WarmUp, context: Context, has_draws: bool) -> tuple[str, ...]:
    trial = state.trial
    if trial and trial.passed:
        return ()
    doubts: tuple[str, ...] = ()
    if names := _spread_past(SETTINGS.vast_growth, state, context):
        doubts += (
            f"The posterior may be improper: it has spread over {SETTINGS.vast_growth:g}-fold in "
            f"{names}, and has not settled. Give finite bounds or a proper prior, or raise "
            "max_evals.",
        )
    if has_draws and trial and trial.gap:
        return (*doubts, _GAP)
    return (*doubts, _UNCHECKED) if has_draws else doubts


def _improper(state: WarmUp, context: Context) -> tuple[str, ...]:
    if names := _spread_past(SETTINGS.endless_growth, state, context):
        return (
            f"The posterior seems improper: it spreads without end in {names}. "
            "Give finite bounds, or a proper prior.",
        )
    if state.trial is None or state.trial.acceptance < 0.5:
        return ()
    # Mass so close to a bound that floating point cannot hold it apart.
    x, transform = context.calls.points[state.trial.ids], state.proposal.geometry.transform
    true = state.proposal.geometry.energies(x, context.values(state.trial.ids))
    x = x[true < state.proposal.relevance.reach]
    piled = np.sum(
        np.minimum(x - transform.low, transform.high - x) < 1e-13 * np.abs(x) + 1e-100, 0
    )
    if piled.max() < max(4, len(x) / 6):
        return ()
    return (
        f"The posterior seems improper: {context.problem.space.names[piled.argmax()]} piles up "
        "against a bound, closer than floating point can tell. Move the bound in a little, or use "
        "a proper prior.",
    )


def _spread_past(factor: float, state: WarmUp, context: Context) -> str:
    """The parameters with an open side that have grown by more than `factor`."""
    space, geometry, first = (
        context.problem.space,
        state.proposal.geometry,
        state.findings.first_spread,
    )
    assert first is not None
    # True calls may have followed a ridge further than any surrogate can.
    energies = geometry.energies(context.calls.points, context.values(slice(None)))
    dense = context.calls.points[energies <= gaussian_relevance(energies.min(), space.dim).top]
    spread = geometry.spread(dense)
    if state.trial:  # a surrogate's own draws count only where the truth agrees
        x, values = context.calls.points[state.trial.ids], context.values(state.trial.ids)
        if len(
            x := x[
                state.proposal.log_weights(x, values, state.proposal.plain) > -SETTINGS.unconfirmed
            ]
        ):
            spread = np.fmax(spread, geometry.spread(x))
    grown = (spread > factor * first) & ~np.isfinite(space.high - space.low)
    return ", ".join(space.names[i] for i in np.flatnonzero(grown)[:5])


def _modes(state: WarmUp, context: Context, draws: np.ndarray) -> tuple[str, ...]:
    geometry = state.proposal.geometry
    if (count := len(geometry.whitenings)) == 1:
        return ()
    note = f"Found {count} modes"
    if draws.size:
        owners = geometry.owners(geometry.unconstrain(context.calls.points[draws.ravel()]))
        shares = np.sort(np.bincount(owners, minlength=count) / draws.size)[::-1]
        note += ", with weights " + ", ".join(f"{share:.3f}" for share in shares)
    if context.problem.multimodal:
        return (f"{note}.",)
    return (f"{note}. There may be more: multimodal=True searches the bounds for them.",)
