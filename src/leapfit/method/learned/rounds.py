"""The rounds of a run with a learned likelihood.

    from the prior -> around the posterior so far, again and again -> fresh ones to check -> draws

The whole budget is spent, since each simulation makes the answer better. A larger one takes a
finished run back to the second stage.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import spatial

from ...core.calls import CHECK, EMULATED, EXPLORE, REUSED, SEARCH
from ...core.errors import InputError, ModelError
from ...core.problem import DEFAULT_ESS
from ...core.records import Report
from ...surrogates.outputs.process import Scales
from ..context import Asking, Batch, Context, Earlier
from .base import Simulations
from .checks import FEWEST_FRESH, Evidence, check, disagreement, unsettled
from .likelihood import Likelihood, fewest_simulations
from .posterior import Proposal, find_particles, walk
from .randomness import TRIAL_CALLS, try_simulator

_PRIOR_SHARE, _ROUND_SHARE, _CHECK_SHARE = 0.2, 0.08, 0.15  # of the budget
_SMALLEST_ROUND, _LARGEST_CHECK = 50, 500
_MOST_EXTENSIONS = 3  # each doubles the draws


@dataclass(frozen=True, eq=False)
class Simulating:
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
    observed: np.ndarray
    select: Callable[[Any], np.ndarray]  # from a call's outputs, those that go with `observed`
    earlier: Earlier | None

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
        found = replace(Report.empty(context.problem.chains), learned=True)
        if state.draws is None:
            return state, found
        doubts, faults, notes = state.evidence
        return state, replace(
            found,
            draws=state.draws,
            doubts=doubts,
            faults=faults,
            notes=notes,
            exact=False,
            searched=True,
        )

    @staticmethod
    def can_improve(calls_left: int) -> bool:
        """Whether there are calls enough to check a new likelihood."""
        return calls_left >= 2 * FEWEST_FRESH

    def _begin(self, context: Context) -> Asking[Simulating]:
        calls, space = context.calls, context.problem.space
        prior = find_particles(lambda x: np.zeros(len(x)), None, context)
        proposal = Proposal.around(prior, context, widening=1.0)
        if context.calls_left >= TRIAL_CALLS:
            yield from try_simulator(
                proposal.draw(TRIAL_CALLS, context), partial(self._read, context), context
            )
        self._borrow(context)
        needed = fewest_simulations(space.dim)
        wanted = int(_PRIOR_SHARE * context.budget) - len(self._rows(context))
        while wanted > 0 or self._worked(context) < needed:
            if context.calls_left <= 0:
                raise ModelError(
                    f"Only {self._worked(context)} of {calls.n_evals:,} simulations worked, and "
                    f"{needed} are needed to begin. Narrow the prior to where the simulator works, "
                    "or raise max_evals."
                )
            count = min(max(wanted, _SMALLEST_ROUND // 2), context.calls_left)
            yield Batch(proposal.draw(count, context), SEARCH)
            wanted = 0
        return self._fitted(None, proposal, False, context)

    def _explore(self, state: Simulating, context: Context) -> Asking[Simulating]:
        spare = context.calls_left - _check_size(context)
        size = max(int(_ROUND_SHARE * context.budget), _SMALLEST_ROUND)
        is_last = spare < 1.5 * size
        proposal = Proposal.around(state.particles, context)
        yield Batch(proposal.draw(spare if is_last else size, context), EXPLORE)
        return self._fitted(state.likelihood, proposal, is_last, context)

    def _conclude(self, state: Simulating, context: Context) -> Asking[Simulating]:
        """Check the likelihood on fresh simulations, then learn from those too, and draw."""
        proposal = Proposal.around(state.particles, context)
        if not state.thorough:
            return self._fitted(state.likelihood, proposal, True, context)
        x = proposal.draw(max(context.calls_left, 0), context)
        outputs = self._read(context, (yield Batch(x, CHECK)))
        doubts, faults, notes = check(
            state.likelihood, proposal, x, outputs, self.observed, context
        )
        final = self._fitted(state.likelihood, proposal, True, context)
        doubts += unsettled(state.particles, final.particles, context)
        doubts += disagreement(final.likelihood, final.particles, self.observed, context)
        wanted = context.ess_wanted if math.isfinite(context.ess_wanted) else DEFAULT_ESS
        draws = self._draw(final, max(math.ceil(2 * wanted / context.problem.chains), 32), context)
        notes += self._describe(final, context)
        return replace(final, evidence=Evidence(doubts, faults, notes), draws=draws)

    def _draw_more(self, state: Simulating, context: Context) -> Simulating:
        assert state.draws is not None
        is_short = context.ess < context.ess_wanted < math.inf or not state.evidence.doubts
        if not is_short or state.extensions >= _MOST_EXTENSIONS:
            return state
        draws = np.hstack([state.draws, self._draw(state, state.draws.shape[1], context)])
        return replace(state, draws=draws, extensions=state.extensions + 1)

    def _fitted(
        self, earlier: Likelihood | None, proposal: Proposal, thorough: bool, context: Context
    ) -> Simulating:
        """To every simulation so far. The base alone is enough to place the next round."""
        ids = context.rng.permutation(self._rows(context))
        x = context.calls.points[ids]
        runs = Simulations(x, self._read(context, ids), proposal.remoteness(x, context.rng))
        corrected = thorough and context.settings.correction
        likelihood = Likelihood.fit(
            runs, self.observed, _scales(context), earlier, thorough, corrected, context.rng
        )
        particles = find_particles(partial(likelihood, outputs=self.observed), proposal, context)
        return Simulating(likelihood, particles, thorough)

    def _draw(self, state: Simulating, length: int, context: Context) -> np.ndarray:
        """The ids of new rows. Each has the outputs of the simulation that is nearest to it."""
        calls, log_likelihood = context.calls, partial(state.likelihood, outputs=self.observed)
        x = walk(log_likelihood, state.particles, length, context).reshape(
            -1, calls.points.shape[1]
        )
        ids = calls.add(x, log_likelihood(x) + context.log_prior(x), EMULATED)
        known = self._rows(context)
        known = known[np.isfinite(calls.values(known))]
        inputs = state.likelihood.base.inputs
        nearest = known[spatial.KDTree(inputs(calls.points[known])).query(inputs(x))[1]]
        assert calls.outputs is not None
        calls.outputs.share(ids, nearest)
        return ids.reshape(context.problem.chains, -1)

    def _describe(self, state: Simulating, context: Context) -> tuple[str, ...]:
        likelihood, notes = state.likelihood, []
        if likelihood.base.summaries.axes is not None:
            notes.append(
                f"The {len(self.observed):,} outputs were reduced to their principal components "
                f"({likelihood.base.summaries.axes.shape[1]}) and the size of the rest. Summaries "
                "of your own may keep more of what they say."
            )
        if math.isfinite(likelihood.usual_odds):
            chance = np.exp(likelihood.log_survival(likelihood.base.forecast(state.particles)))
            fates = ["fail"] * (self._worked(context) < len(self._rows(context)))
            fates += ["end quite unlike the data"] * bool(likelihood.divide)
            notes.append(
                f"At the draws, about {1 - chance.mean():.0%} of simulations {' or '.join(fates)}. "
                "The likelihood allows for that, so it favours parameters where fewer do."
            )
        if (reused := np.sum(context.calls.rows["phase"] == REUSED)) > 0:
            notes.append(f"{reused:,} simulations of warm_start were used too.")
        return tuple(notes)

    def _borrow(self, context: Context) -> None:
        """Add the simulations of a warm start. They hold for any data, and any prior."""
        calls = context.calls
        if self.earlier is None or np.any(calls.rows["phase"] == REUSED):
            return
        old = self.earlier.calls
        if not (old.outputs and calls.outputs) or old.outputs.layout != calls.outputs.layout:
            raise InputError(
                f"warm_start holds {old.outputs.layout if old.outputs else 'no outputs'}, and the "
                f"simulator gives {calls.outputs and calls.outputs.layout}. Use a run of the same "
                "simulator, or leave warm_start out."
            )
        is_simulated = old.rows["called"] | (old.rows["phase"] == REUSED)
        ids = np.flatnonzero(is_simulated & np.isfinite(old.points).all(1))
        outputs = old.outputs.read(ids)
        worked = [
            np.isfinite(self.select(old.outputs.layout.unflatten(row))).all() for row in outputs
        ]
        values = np.where(worked, context.log_prior(old.points[ids]), np.nan)
        calls.add(old.points[ids], values, REUSED, outputs)

    def _rows(self, context: Context) -> np.ndarray:
        """The ids of all simulations, failed ones too."""
        rows = context.calls.rows
        return np.flatnonzero(rows["called"] | (rows["phase"] == REUSED))

    def _worked(self, context: Context) -> int:
        return int(np.sum(~np.isnan(context.calls.values(self._rows(context)))))

    def _read(self, context: Context, ids: np.ndarray) -> np.ndarray:
        """The outputs that go with the data, with a row for each id. NaN for a failure."""
        calls, rows = context.calls, np.full((len(ids), len(self.observed)), np.nan)
        for i in np.flatnonzero(~np.isnan(calls.values(ids))):
            assert calls.outputs is not None
            rows[i] = self.select(calls.outputs.layout.unflatten(calls.outputs.read(ids[i])))
        return rows


def _check_size(context: Context) -> int:
    return int(np.clip(_CHECK_SHARE * context.budget, 2 * FEWEST_FRESH, _LARGEST_CHECK))


def _scales(context: Context) -> Scales:
    space = context.problem.space
    centre = np.median(context.draw_prior(256, np.random.default_rng(0)), axis=0)
    room = np.where(space.periodic, np.inf, centre - space.low)
    return Scales(centre, room, space.period, context.problem.resolution > 0, np.ones(space.dim))
