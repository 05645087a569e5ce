"""The rounds of a run with a learned likelihood.

    from the prior -> around the posterior so far, again and again -> fresh ones to check -> draws

The whole budget is spent, since each simulation makes the answer better. A larger one takes a
finished run back to the second stage.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ...core.calls import CHECK, EMULATED, EXPLORE, REUSED, SEARCH
from ...core.errors import ModelError
from ...core.records import Report
from ...problem.problem import DEFAULT_ESS
from ...surrogates.outputs.scales import Scales
from ..context import Asking, Batch, Context
from .bank import Bank, lend_outputs, simulated, worked
from .base import Simulations
from .checks import FEWEST_FRESH, Evidence, check, disagreement, unsettled
from .likelihood import Likelihood, fewest_simulations
from .posterior import Proposal, find_particles, walk
from .randomness import TRIAL_CALLS, require_variation, try_simulator

_PRIOR_SHARE, _ROUND_SHARE, _CHECK_SHARE = 0.2, 0.08, 0.15  # of the budget
_SMALLEST_ROUND, _SMALLEST_CHECK, _LARGEST_CHECK = 50, 2 * FEWEST_FRESH, 500
_MOST_EXTENSIONS = 3  # each doubles the draws


@dataclass(frozen=True, eq=False)
class Simulating:
    prior: Proposal
    likelihood: Likelihood
    particles: np.ndarray  # rough draws of its posterior
    thorough: bool  # it has been trained in full, so it is ready to be checked
    evidence: Evidence = field(default_factory=Evidence)
    draws: np.ndarray | None = None  # (chains, n) ids, of rows that cost no call
    extensions: int = 0

    @property
    def log_density(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Learner:
    bank: Bank

    def run_round(self, state: Any, context: Context) -> Asking[tuple[Any, Report]]:
        """The next state and its report; or the very same state, if nothing more can be done."""
        if not isinstance(state, Simulating):
            state = yield from self._begin(context)
        elif state.draws is not None and not self.can_improve(context.calls_left):
            state = self._draw_more(state, context)
        elif context.calls_left >= _check_size(context) + _SMALLEST_ROUND / 2:
            state = yield from self._explore(state, context)
        else:
            state = yield from self._conclude(state, context)
        found = self.empty_report(context.problem.chains)
        draws = found.draws if state.draws is None else state.draws
        return state, replace(found, draws=draws, **state.evidence._asdict())

    @staticmethod
    def empty_report(chains: int) -> Report:
        return replace(Report.empty(chains), exact=False, searched=True, learned=True)

    @staticmethod
    def can_improve(calls_left: int) -> bool:
        """Whether there are calls enough to check a new likelihood."""
        return calls_left >= _SMALLEST_CHECK

    def _begin(self, context: Context) -> Asking[Simulating]:
        calls, prior = context.calls, Proposal.of_prior(context)
        if context.calls_left >= TRIAL_CALLS:
            x = prior.draw(TRIAL_CALLS, context)
            yield from try_simulator(x, partial(self.bank.read, calls), context)
        self.bank.borrow(context)
        needed = fewest_simulations(context.problem.space.dim)
        wanted = int(_PRIOR_SHARE * context.budget) - len(simulated(calls))
        while wanted > 0 or len(worked(calls)) < needed:
            if context.calls_left <= 0:
                raise ModelError(
                    f"Only {len(worked(calls))} of {calls.n_evals:,} simulations worked, and "
                    f"{needed} are needed to begin. Narrow the prior to where the simulator works, "
                    "or raise max_evals."
                )
            count = min(max(wanted, _SMALLEST_ROUND // 2), context.calls_left)
            yield Batch(prior.draw(count, context), SEARCH)
            wanted = 0
        require_variation(self.bank.read(calls, worked(calls)))
        return self._fitted(prior, None, prior, False, context)

    def _explore(self, state: Simulating, context: Context) -> Asking[Simulating]:
        spare = context.calls_left - _check_size(context)
        size = max(int(_ROUND_SHARE * context.budget), _SMALLEST_ROUND)
        is_last = spare < 1.5 * size
        proposal = state.prior.moved(state.particles, context)
        yield Batch(proposal.draw(spare if is_last else size, context), EXPLORE)
        return self._fitted(state.prior, state.likelihood, proposal, is_last, context)

    def _conclude(self, state: Simulating, context: Context) -> Asking[Simulating]:
        """Check the likelihood on fresh simulations, then learn from those too, and draw."""
        proposal, observed = state.prior.moved(state.particles, context), self.bank.observed
        if not state.thorough:
            return self._fitted(state.prior, state.likelihood, proposal, True, context)
        x = proposal.draw(max(context.calls_left, 0), context)
        outputs = self.bank.read(context.calls, (yield Batch(x, CHECK)))
        doubts, faults, notes = check(state.likelihood, proposal, x, outputs, observed, context)
        final = self._fitted(state.prior, state.likelihood, proposal, True, context)
        doubts += unsettled(state.particles, final.particles, context)
        doubts += disagreement(final.likelihood, final.particles, observed, context)
        evidence = Evidence(() if faults else doubts, faults, notes + _describe(final, context))
        wanted = context.ess_wanted if math.isfinite(context.ess_wanted) else DEFAULT_ESS
        draws = self._draw(final, max(math.ceil(2 * wanted / context.problem.chains), 32), context)
        return replace(final, evidence=evidence, draws=draws)

    def _draw_more(self, state: Simulating, context: Context) -> Simulating:
        assert state.draws is not None
        is_short = context.ess < context.ess_wanted < math.inf or not state.evidence.doubts
        if not is_short or state.extensions >= _MOST_EXTENSIONS:
            return state
        draws = np.hstack([state.draws, self._draw(state, state.draws.shape[1], context)])
        return replace(state, draws=draws, extensions=state.extensions + 1)

    def _fitted(
        self, prior: Proposal, earlier: Likelihood | None, proposal: Proposal, thorough: bool,
        context: Context,
    ) -> Simulating:  # fmt: skip
        """To every simulation so far. The base alone is enough to place the next round."""
        calls, rng, observed = context.calls, context.rng, self.bank.observed
        ids = rng.permutation(simulated(calls))
        x = calls.points[ids]
        runs = Simulations(x, self.bank.read(calls, ids), proposal.remoteness(x, rng))
        scales = earlier.base.inputs.scales if earlier else _scales(x, context)
        corrected = thorough and context.settings.correction
        likelihood = Likelihood.fit(runs, observed, scales, earlier, thorough, corrected, rng)
        log_likelihood = partial(likelihood, outputs=observed)
        particles = find_particles(log_likelihood, [prior, proposal], context)
        return Simulating(prior, likelihood, particles, thorough)

    def _draw(self, state: Simulating, length: int, context: Context) -> np.ndarray:
        """The ids of new rows, for each chain."""
        log_likelihood = partial(state.likelihood, outputs=self.bank.observed)
        x = walk(log_likelihood, state.prior.transform, state.particles, length, context)
        ids = context.calls.add(x, log_likelihood(x) + context.log_prior(x), EMULATED)
        lend_outputs(context.calls, ids, state.likelihood.base.inputs)
        return ids.reshape(context.problem.chains, -1)


def _describe(state: Simulating, context: Context) -> tuple[str, ...]:
    likelihood, calls, notes = state.likelihood, context.calls, []
    if (axes := likelihood.base.summaries.axes) is not None:
        notes.append(
            f"The {len(axes):,} outputs were reduced to their principal components "
            f"({axes.shape[1]}) and the size of the rest. Summaries of your own may keep more of "
            "what they say."
        )
    if math.isfinite(likelihood.usual_odds):
        chance = np.exp(likelihood.log_survival(likelihood.base.forecast(state.particles)))
        fates = ["fail"] * (len(worked(calls)) < len(simulated(calls)))
        fates += ["end quite unlike the data"] * bool(likelihood.divide)
        notes.append(
            f"At the draws, about {1 - chance.mean():.0%} of simulations {' or '.join(fates)}. "
            "The likelihood allows for that, so it favours parameters where fewer do."
        )
    if reused := np.sum(calls.rows["phase"] == REUSED):
        notes.append(f"{reused:,} simulations of warm_start were used too.")
    return tuple(notes)


def _check_size(context: Context) -> int:
    return int(np.clip(_CHECK_SHARE * context.budget, _SMALLEST_CHECK, _LARGEST_CHECK))


def _scales(x: np.ndarray, context: Context) -> Scales:
    space, centre = context.problem.space, np.median(x, axis=0)
    room = np.where(space.periodic, np.inf, centre - space.low)
    return Scales(centre, room, space.period, context.problem.resolution > 0, np.ones(space.dim))
