"""What the default sampler says of its own state."""

from __future__ import annotations

import math

import numpy as np

from ..core.records import Report
from .epochs import VAST_GROWTH
from .evidence import log_evidence
from .noise import describe_noise, too_noisy
from .rounds import Context
from .state import State

_ENDLESS_GROWTH = 1e7


def report(state: State, context: Context) -> Report:
    problem = context.problem
    draws = np.hstack([Report.empty(problem.chains).draws, *(e.draws for e in state.epochs)])
    improper = _spreading(state, context) + _piling(state, context)
    suspected = () if improper else _still_spreading(state, context)
    noise_faults, noise_notes = describe_noise(state.noise, problem.noisy)
    evidence, error = log_evidence(state.epochs, context.calls)
    return Report(
        draws,
        acceptance=float(np.mean(np.diff(draws) != 0)) if draws.shape[1] > 1 else math.nan,
        doubts=suspected + _coverage_doubts(state),
        faults=improper + noise_faults + state.faults,
        notes=noise_notes + _mode_notes(state, context, draws) + state.notes,
        hopeless=bool(improper) or too_noisy(state.noise),
        log_evidence=evidence,
        log_evidence_error=error,
    )


def _coverage_doubts(state: State) -> tuple[str, ...]:
    if state.coverage.gap:
        return (
            "Calls outside the draws found mass that the surrogate lacks, so the draws are too "
            "narrow. If more calls do not mend this, check that the posterior is proper.",
        )
    if state.drifting and state.keeping:
        return ("The posterior may still be growing: no refit has yet left its extent unchanged.",)
    if not state.coverage.passed and state.keeping:
        return ("Too few calls have checked for mass outside the draws.",)
    return ()


def _spreading(state: State, context: Context) -> tuple[str, ...]:
    if not (names := _names_past(_ENDLESS_GROWTH, state, context)):
        return ()
    return (
        f"The posterior seems improper: it spreads without end in {names}. "
        "Give finite bounds, or a proper prior.",
    )


def _still_spreading(state: State, context: Context) -> tuple[str, ...]:
    """The budget may end before an improper posterior has spread far enough to be sure of."""
    names = _names_past(VAST_GROWTH, state, context)
    if not names or not (state.coverage.gap or state.drifting):
        return ()
    return (
        f"The posterior may be improper: it has spread over {VAST_GROWTH}-fold in {names}, and "
        "has not settled. Give finite bounds or a proper prior, or raise max_evals.",
    )


def _names_past(factor: float, state: State, context: Context) -> str:
    space = context.problem.space
    return ", ".join(space.names[i] for i in np.flatnonzero(state.spread_past(factor, space))[:5])


def _piling(state: State, context: Context) -> tuple[str, ...]:
    """Mass so close to a bound that floating point cannot hold it apart."""
    space, calls, warp = context.problem.space, context.calls, state.guide.surrogate.warp
    if len(state.qualities) < 4 or state.qualities[-1] < 0.5:
        return ()
    x = calls.points[state.heads]
    piled = np.sum(np.minimum(x - warp.low, warp.high - x) < 1e-13 * np.abs(x) + 1e-100, axis=0)
    if piled.max() < max(2, len(x) / 6):
        return ()
    return (
        f"The posterior seems improper: {space.names[piled.argmax()]} piles up against a bound, "
        "closer than floating point can tell. Move the bound in a little, or use a proper prior.",
    )


def _mode_notes(state: State, context: Context, draws: np.ndarray) -> tuple[str, ...]:
    surrogate = state.guide.surrogate
    if len(surrogate.modes) == 1:
        return ()
    note = f"Found {len(surrogate.modes)} modes"
    if draws.size:
        owner = surrogate.mode_energies(surrogate.warp.free(context.calls.points[draws.ravel()]))
        shares = np.bincount(owner.argmin(0), minlength=len(owner)) / draws.size
        note += ", with weights " + ", ".join(f"{share:.3f}" for share in np.sort(shares)[::-1])
    if context.problem.multimodal:
        return (f"{note}.",)
    return (f"{note}. There may be more: multimodal=True searches the bounds for them.",)
