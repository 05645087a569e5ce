"""The goal of approximate draws: chains on the surrogate itself, which cost no call."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ...core.calls import EMULATED
from ...core.records import Report
from ...core.settings import MEASURING_CALLS
from ...problem.problem import DEFAULT_ESS
from ..context import Asking, Context
from ..learn.proposal import Proposal
from ..learn.round import is_good_enough, is_over, refitted
from ..state import Approximation, Learning, State, Trial
from .evidence import log_evidence, log_normaliser

_MOST_EXTENSIONS = 3  # each doubles the draws
_BURN_IN, _BLOCK, _LANES = 2, 64, 256
_REMEDY = "Leave approximate out, for exact draws."
_STUCK = 1 / math.e  # the correlation between the ends of a walk of one autocorrelation time
_UNMIXED = f"The walk on the surrogate does not mix, so the draws may be far off. {_REMEDY}"


@dataclass(frozen=True)
class Approximate:
    draws, is_exact = Approximation, False

    def search_share(self, context: Context) -> float:
        """The search gets the share that exact draws would have had, too."""
        share = context.settings.search_share / context.settings.warm_up_share
        return min(share, 1 - _last_round(context) / max(context.calls_left, 1))

    def round_size(self, state: Learning, context: Context) -> int:
        """No surrogate learns from the last round, so that is left only the calls that it needs."""
        least = min(state.proposal.surrogate.least_round, 4 * len(context.problem.costly) + 8)
        size = max(least, int(context.settings.round_growth * state.spent))
        spare = context.calls_left - _last_round(context)
        if spare < least / 2:  # with fewer routine checks, if that leaves room for the tips
            size = max(MEASURING_CALLS // 2 + min(spare, 2 * spare), 2)
            return min(size, context.calls_left)
        return spare if spare < 1.5 * size else size

    def is_met(self, state: Learning, trial: Trial, context: Context) -> bool:
        limit = context.settings.approximate_error
        # A few draws may all miss the far side of a wall by luck.
        leak = trial.blocked + len(_walls(state.proposal, context)) / len(trial.ids)
        return trial.error < max(limit, 1.3 * state.findings.noise) and leak < limit**2 / 2

    def spare_calls(self, state: Learning, context: Context) -> float:
        return context.calls_left - _last_round(context) + MEASURING_CALLS // 4

    def begin(self, state: Learning, context: Context) -> Asking[State | None]:
        """From the very surrogate whose error was measured. If none was, from the best there is."""
        yield from ()
        if state.trial is None:
            if context.calls_left >= MEASURING_CALLS:
                return None
            state = refitted(state, context, self)
        proposal, chains = state.proposal, context.problem.chains
        proposal = proposal.retuned(proposal.plain, context.settings, context.rng)
        state = replace(state, proposal=proposal)
        # The few draws that measure the error seldom meet a poor patch. This is asked last, since
        # walkers reach a thin corner only in the long walk before drawing.
        is_patchy = proposal.is_patchy(6 * context.settings.approximate_error, context.settings)
        if is_patchy and context.calls_left > _last_round(context):
            return replace(state, trial=None, stale=True)
        wanted = context.ess_wanted if math.isfinite(context.ess_wanted) else DEFAULT_ESS
        draws, memory = _draw(proposal, max(math.ceil(2 * wanted / chains), 32), context)
        normaliser = log_normaliser(proposal, proposal.plain, context.rng)
        return Approximation(state, draws, normaliser, memory)

    def advance(self, state: Approximation, context: Context) -> Asking[State]:
        yield from ()
        if not is_over(state.learning, context, self):
            return state.learning
        short = context.ess < context.ess_wanted or is_good_enough(state.learning, context, self)
        if not short or state.memory > _STUCK or state.extensions >= _MOST_EXTENSIONS:
            return state
        more, _ = _draw(state.learning.proposal, state.draws.shape[1], context)
        return replace(state, draws=np.hstack([state.draws, more]), extensions=state.extensions + 1)

    def report(self, found: Report, state: Approximation, context: Context) -> Report:
        trial, proposal, settings = state.learning.trial, state.learning.proposal, context.settings
        found = replace(found, exact=False, acceptance=math.nan)
        if trial is None or len(trial.ids) < MEASURING_CALLS:
            doubt = "Too few calls were left to measure the surrogate's error."
            return replace(found, doubts=(doubt, *found.doubts))
        x, noise = context.calls.points[trial.ids], state.learning.findings.noise
        log_weights = proposal.log_weights(x, context.values(trial.ids), proposal.plain)
        evidence, error = log_evidence(state.normaliser, log_weights[:, None])
        found = replace(
            found, surrogate_error=trial.error, log_evidence=evidence,
            log_evidence_error=math.hypot(error, trial.error),
            faults=_walls(proposal, context) + (_UNMIXED,) * (state.memory > _STUCK) + found.faults,
        )  # fmt: skip
        if trial.error < settings.approximate_error:
            return found
        fact = (
            f"The surrogate's error is {trial.error:.2g} nats, and must be under "
            f"{settings.approximate_error:g}."
        )
        if noise > settings.harmless_noise and trial.error < 1.3 * noise:
            fault = f"{fact} The model's noise hides the rest. {_REMEDY}"
            return replace(found, faults=(fault, *found.faults))
        doubt = f"{fact} More calls lower it, unless the model's values are jumpy. {_REMEDY}"
        return replace(found, doubts=(doubt, *found.doubts))


def _last_round(context: Context) -> int:
    """The calls of the draws that measure the error, of the tips, and of a few other checks."""
    return 5 * MEASURING_CALLS // 4 + 2 * context.settings.tip_calls * context.problem.directions


def _walls(proposal: Proposal, context: Context) -> tuple[str, ...]:
    """No surrogate knows exactly where a wall is, and no call rejects a draw behind it."""
    calls, geometry = context.calls, proposal.geometry
    x = calls.points[calls.rows["called"] & ~np.isfinite(context.values(slice(None)))]
    u = geometry.unconstrain(x[geometry.transform.interior(x)])
    if not len(u) or not (
        count := np.sum(
            proposal.surrogate.energy(u) < proposal.relevance.top + proposal.relevance.fade
        )
    ):
        return ()
    return (
        f"The model failed, or gave -inf, at {count:,} calls inside the posterior, so some draws "
        f"may be impossible. Give such a limit as a bound or in log_prior. Or: {_REMEDY}",
    )


def _draw(proposal: Proposal, length: int, context: Context) -> tuple[np.ndarray, float]:
    """The ids of new rows, and the walkers' memory of their starts.

    Many walkers are cheaper than few, so each chain is several in a row. R-hat then cannot see
    walkers that stay where they are.
    """
    geometry, chains, trail = proposal.geometry, context.problem.chains, []
    pieces = max(_LANES // chains, 1)
    x = geometry.constrain(context.rng.permutation(proposal.pool))
    allowed = x[np.isfinite(context.log_prior(x))]
    x = starts = np.resize(allowed if len(allowed) else x, (chains * pieces, x.shape[1]))
    for _ in range(_BURN_IN + math.ceil(length / pieces)):
        y = geometry.constrain(
            proposal.transition(geometry.unconstrain(x), proposal.plain, context.rng)
        )
        trail.append(x := np.where(np.isfinite(context.log_prior(y))[:, None], y, x))
    rows, ids = np.stack(trail[_BURN_IN:], axis=1).reshape(-1, x.shape[1]), []
    for block in np.array_split(rows, math.ceil(len(rows) / _BLOCK)):  # outputs may be long
        values, outputs = proposal.surrogate.log_density(block), proposal.surrogate.outputs(block)
        ids.append(context.calls.add(block, values, EMULATED, outputs))
    first, last = ((each - each.mean(0)) / (each.std(0) + 1e-300) for each in (starts, x))
    return np.concatenate(ids).reshape(chains, -1), float(np.mean(first * last, axis=0).max())
