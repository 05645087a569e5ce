"""The exact step applied to the calls of a run, and the default way for chains to take it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from ...core.calls import EXPLORE, SAMPLING
from ...core.records import Report, ess_of_repeats
from ...mcmc.exact import Move, exact_step
from ...mcmc.tempering import Tempering
from ..checks.protocol import MISSING_MASS
from ..context import Asking, Batch, Context
from ..learn.proposal import Proposal
from ..state import Learning, Sampling
from .evidence import log_evidence, log_normaliser

_BURN_IN_RESIDUE = 0.1  # the chance that a chain has not yet left its start, when it is over
_MOST_PARTS, _SHORTEST_PART = 4, 9
_SLOWEST = 4.0


class Moved(NamedTuple):
    """Ids, with a row for each chain."""

    draws: np.ndarray
    proposals: np.ndarray
    current: np.ndarray


class Chains(Protocol):
    """A way to move chains. It is frozen, and a store keeps it."""

    def advance(self, state: Sampling, length: int, context: Context) -> Asking[Moved]: ...

    def report(self, found: Report, state: Sampling, context: Context) -> Report: ...

    def log_density(self, proposal: Proposal) -> Callable[[np.ndarray], np.ndarray]:
        """Of what steers them."""


# From the end of learning and a start for each chain, to chains that are burned in.
BeginChains = Callable[[Learning, np.ndarray, Context], Asking[Sampling]]


@dataclass(frozen=True, eq=False)
class Paths:
    """Each chain lays a path by walking on the surrogate, and all its points are called at once."""

    tempering: Tempering
    normaliser: tuple[float, float]  # of the tempered surrogate: its log, and the error

    @classmethod
    def begin(cls, state: Learning, current: np.ndarray, context: Context) -> Asking[Sampling]:
        assert state.trial is not None
        settings, rng, acceptance = context.settings, context.rng, state.trial.acceptance
        tempering = state.proposal.eased(settings.tail_easing)
        proposal = state.proposal.retuned(tempering, settings, rng)
        staying = np.clip(1 - acceptance * math.exp(-(state.findings.noise**2) / 2), 0.01, 0.9)
        length = math.ceil(math.log(_BURN_IN_RESIDUE) / math.log(staying))
        if length := min(length, context.calls_left // (8 * len(current))):
            move = proposal.move(tempering, rng, 1)
            current = (yield from take_path(context, current, move, length, EXPLORE)).current
        normaliser = math.nan, math.nan
        failed = [finding.code for finding in state.trial.checks if not finding.passed]
        if acceptance >= settings.poorest_acceptance and MISSING_MASS not in failed:
            normaliser = log_normaliser(proposal, tempering, rng)
        none = np.empty((len(current), 0), dtype=int)
        state = replace(state, proposal=proposal)
        return Sampling(state, cls(tempering, normaliser), current, none, none)

    def advance(self, state: Sampling, length: int, context: Context) -> Asking[Moved]:
        proposal, trial = state.learning.proposal, state.learning.trial
        acceptance = trial.acceptance if trial else 0.0
        # Balancing pays if walks are cheap and most proposals are kept. It spreads the points out
        # again, so that transitions can be half as long.
        affordable = 2 * context.settings.balancing / proposal.walk.microseconds(proposal.surrogate)
        halvings = next((count for count in (3, 2, 1) if 2**count <= affordable), 0)
        if acceptance < 0.5 or state.learning.findings.noise > 0.3:
            halvings = min(halvings, 1)
        share = (0.5 if halvings > 1 else 1) * _slowness(state, context)
        move = proposal.move(self.tempering, context.rng, share)
        # A long walk is far cheaper for many rows at once, so a path is laid in parts. Each goes on
        # from where a part of the last one ended, which follows the posterior like any draw.
        chains, ends = len(state.current), state.current.reshape(len(state.current), -1)
        # A heavy point would fill a short part, and so go on into the next.
        parts = int(np.clip(length * acceptance**3 / _SHORTEST_PART, 1, _MOST_PARTS))
        parts = 1 if halvings else parts
        starts = ends[:, np.arange(parts) % ends.shape[1]].ravel()
        moved = yield from take_path(context, starts, move, length // parts, SAMPLING, halvings)
        return Moved(*(each.reshape(chains, -1) for each in moved))

    def heaviest(self, state: Sampling, context: Context) -> float:
        """The log of the largest weight p / q of a draw, over the usual."""
        proposed = np.sort(self._log_weights(state.proposals, state, context), None)
        usual = np.logaddexp.reduce(proposed[:-1]) - math.log(len(proposed))
        return float(self._log_weights(np.unique(state.draws), state, context).max() - usual)

    def report(self, found: Report, state: Sampling, context: Context) -> Report:
        log_weights = self._log_weights(state.proposals, state, context)
        evidence, error = log_evidence(self.normaliser, log_weights)
        return replace(found, log_evidence=evidence, log_evidence_error=error)

    def log_density(self, proposal: Proposal) -> Callable[[np.ndarray], np.ndarray]:
        return proposal.surrogate.log_density

    def _log_weights(self, ids: np.ndarray, state: Sampling, context: Context) -> np.ndarray:
        x, values = context.calls.points[ids.ravel()], context.values(ids.ravel())
        return state.learning.proposal.log_weights(x, values, self.tempering).reshape(ids.shape)


def _slowness(state: Sampling, context: Context) -> float:
    """How much longer transitions must be, if the ESS is far below what repeated draws explain.

    The few walkers that tune a walk may all have missed a corner in which it is slow.
    """
    proposal, expected = state.learning.proposal, ess_of_repeats(state.draws)
    most = context.settings.longest_transition / proposal.walk.microseconds(proposal.surrogate)
    return max(min((expected / (1.8 * context.ess + 1)) ** 2, most, _SLOWEST), 1)


def take_path(
    context: Context, current: np.ndarray, move: Move, length: int, phase: str, halvings: int = 0
) -> Asking[Moved]:
    calls, chains = context.calls, np.arange(len(current))
    steps = exact_step(
        calls.points[current], calls.values(current), move, length, context.rng, halvings
    )
    points = next(steps)
    new = (yield Batch(points.reshape(-1, points.shape[-1]), phase)).reshape(len(current), length)
    try:
        steps.send(calls.values(new))
    except StopIteration as end:
        step = end.value
    ids = np.column_stack([current, new])
    return Moved(ids[chains[:, None], step.draws], new, ids[chains, step.following])
