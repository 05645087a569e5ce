"""A run: the method's rounds, with the books kept and the verdict between them."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl

from ..core import settings
from ..core.calls import SEARCH, Calls
from ..core.errors import ModelError
from ..core.records import Answer, Limits, Report, Request
from ..evaluate.blackbox import BlackBox
from ..evaluate.comparison import Comparison
from ..evaluate.evaluator import Evaluator
from ..method.choice import choose_goal, choose_parts
from ..method.context import Asking, Batch, Context
from ..method.goal import Goal
from ..method.plan import run_round
from ..method.report import report
from ..method.start.guesses import describe_failure
from ..method.state import Findings, State, Unstarted
from ..problem.prior import Prior
from ..problem.problem import Problem
from ..results.result import Result
from ..results.verdict import judge
from .earlier import earlier_run
from .ending import conclude, in_user_units
from .learned import is_learned, learner_for
from .parts import InCoordinates
from .statement import statement_of

_RECENT_CALLS, _FEWEST_CALLS, _MOST_FAILING = 200, 40, 0.9
# Points that log_prior rules out cost no call, so the budget alone would not end such a run.
_MOST_POINTS_PER_CALL = 50


class Model(NamedTuple):
    """What the user brings, besides the problem and the slow function."""

    log_prior: Callable[[np.ndarray], float] | None = None
    comparison: Comparison | None = None  # if the slow function is a simulator
    surrogate: Any = None
    warm_start: Any = None  # a result, or the points and answers of runs made elsewhere
    prior: Prior | None = None  # if the problem has coordinates of its own
    faults: Callable[[np.ndarray], tuple[str, ...]] | None = None  # of draws in the user's units


class Outlook(NamedTuple):
    """What a round is told of the limits and the progress."""

    budget: int
    ess: float
    ess_wanted: float
    approximate: bool


class Run:
    stored = False

    def __init__(self, problem: Problem, limits: Limits, model: Model) -> None:
        self.problem, self.limits, self._comparison = problem, limits, model.comparison
        self._log_prior = (
            None if model.log_prior is None else BlackBox(model.log_prior, name="log_prior")
        )
        self._prior, self._costly = model.prior, problem.as_posed.costly
        self._faults = model.faults
        compare: Any = model.comparison  # as the method sees it
        if model.comparison and model.prior:
            compare = InCoordinates(model.comparison, model.prior)
        self._learner, earlier = None, None
        if model.comparison and is_learned(likelihood := model.comparison.function):
            draws = self._draw_prior(2, np.random.default_rng(0))
            self._learner = learner_for(
                likelihood, problem, model.prior, draws, model.surrogate, model.warm_start
            )
        else:
            earlier = earlier_run(problem, model.prior, model.warm_start)
        self._parts = choose_parts(problem, model.surrogate, compare, earlier, model.prior)
        self._goal = functools.partial(choose_goal, model.surrogate)
        self._settings = settings.current()
        self.calls = Calls(problem.space.dim, problem.coordinates)
        self.calls.data = model.comparison and model.comparison.data
        self.calls.statement = statement_of(problem, model.prior, model.log_prior, model.comparison)
        self.state: State = Unstarted(Findings())
        self.report = (self._learner.empty_report if self._learner else Report.empty)(
            problem.chains
        )
        self.verdict = judge(problem.space, self.calls, self.report, limits.ess)
        self.rounds = 0
        self.done = False
        self.widest: int | None = 0  # the most points in flight at once, if known
        self._watched_from = 0  # failures in earlier rows are no reason to stop
        # An odd multiplier gives every call its own seed. Drawn afresh, it keeps two runs apart.
        self._seeding = (np.random.SeedSequence(problem.seed).generate_state(2) | 1).tolist()
        self._begin_round()

    def prepare(self, evaluator: Evaluator | None) -> None:
        """Whatever must be done before the first `ask`."""

    def ask(self) -> list[Request]:
        """The points that can be evaluated now and have not been given out yet."""
        requests: list[Request] = []
        while not self.done and not self.pending:
            requests = self._advance()
        if self.widest is not None:
            self.widest = max(self.widest, len(self.pending))
        return requests

    def tell(self, *answers: Answer) -> None:
        errors = []
        for answer in answers:
            answer, error = self._compared(self.pending[answer.id], answer)
            self._record(answer)
            errors += [error] if error else []
        if errors:
            raise errors[0]
        if answers:
            self._check_streak(answers[-1].id)

    def result(self, interrupted: bool = False, ending: str | None = None) -> Result:
        space, calls = self.problem.as_posed.space, self.calls.as_posed()
        log_q = in_user_units(self._log_q(), self.problem.coordinates)
        return conclude(
            space, calls, self.report, self.verdict, self.limits, self.done, log_q, interrupted,
            ending,
        )  # fmt: skip

    def _log_q(self) -> Callable[[], Any]:
        state = self.state
        return lambda: state.log_density

    def _begin_round(self, outlook: Outlook | None = None) -> None:
        problem, limits = self.problem, self.limits
        rng = np.random.default_rng(np.random.SeedSequence(problem.seed, spawn_key=(self.rounds,)))
        self._outlook = outlook or Outlook(
            limits.max_evals, self.verdict.ess, limits.ess, limits.approximate
        )
        budget, ess, ess_wanted, approximate = self._outlook
        context = Context(
            problem, self._settings, self._parts, self.calls, rng, self._log_priors,
            self._draw_prior, budget, ess, ess_wanted,
        )  # fmt: skip
        if self._learner:
            self._round = _learned(
                self._learner.run_round(self.state, context), self.calls, self._prior
            )
        else:
            self._round = _reported(self.state, context, self._goal(approximate), self._prior)
        self.pending: dict[int, Request] = {}  # each with all the user's parameters
        self._ids: Any = None  # of the latest batch
        self._streak = 0  # of failed calls in this round

    def _advance(self) -> list[Request]:
        """Go on to the next batch, or to the next round."""
        if self._ids is not None:
            self._check_failures()
        try:
            # The method's matrices are small, and spinning threads would take the model's cores.
            with _blas().limit(limits=1), np.errstate(all="ignore"):
                batch: Batch = self._round.send(self._ids)
        except StopIteration as end:
            self._end_round(*end.value)
            return []
        if self.calls.n_evals + len(batch.points) > max(self.limits.max_evals, self.calls.n_evals):
            self.done = True
            return []
        self._ids = self.calls.reserve(len(batch.points), batch.phase)
        screened = map(self._screen, self._ids.tolist(), *self._locate(self._ids, batch.points))
        return [self._outgoing(request) for request in screened if request]

    def _end_round(self, state: State, found: Report) -> None:
        if self._faults:
            faults = self._faults(self.calls.as_posed().points[found.draws])
            found = dataclasses.replace(found, faults=found.faults + faults)
        stalled, self.state, self.report = state is self.state, state, found
        self.verdict = judge(self.problem.space, self.calls, found, self.limits.ess)
        self.rounds += 1
        self.done = stalled or self._is_over()
        self._begin_round()

    def _is_over(self) -> bool:
        limits = self.limits
        if self.report.hopeless:
            return True
        if self._learner and self._learner.can_improve(limits.max_evals - self.calls.n_evals):
            return False
        if not self.report.exact and not limits.approximate:
            return False
        if self.verdict.settled and (math.isfinite(limits.ess) or not self.report.exact):
            return True
        # Approximate draws can be made when no call is left.
        spent = self.calls.n_evals >= limits.max_evals and not limits.approximate
        ruled_out = np.sum(np.isneginf(self.calls.values()) & ~self.calls.rows["called"])
        return bool(spent or ruled_out > _MOST_POINTS_PER_CALL * limits.max_evals)

    def _locate(self, ids: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """The points within their periods; as the user has them; and their log-priors."""
        points = self.problem.space.wrap(points)
        if not self._prior:
            return points, points.copy(), np.where(self.problem.space.contains(points), 0, -np.inf)
        posed, log_jacobian, log_prior = self._prior.locate(points, strict=True)
        self.calls.rows["posed"][ids], self.calls.rows["log_jacobian"][ids] = posed, log_jacobian
        return points, posed, log_prior

    def _screen(
        self, id: int, point: np.ndarray, posed: np.ndarray, log_prior: float
    ) -> Request | None:
        """Make a request, unless the bounds or the prior answer it for free."""
        offset, multiplier = self._seeding
        seed = (offset + id * multiplier) % 2**31  # small enough for any language
        request, prior = Request(id, posed, seed), Answer(id, log_prior)
        if self._log_prior and log_prior > -math.inf:
            prior = self._log_prior.answer(request)
            prior = prior._replace(value=prior.value + log_prior)
        if math.isfinite(prior.value):
            self.calls.place(id, point, prior.value, seed)
            self.pending[id] = request
            return request
        self.calls.place(id, point, 0.0)
        self.calls.record(prior._replace(blob=None), called=False)
        return None

    def _outgoing(self, request: Request) -> Request:
        return request._replace(point=request.point[self._costly])

    def _compared(self, request: Request, answer: Answer) -> tuple[Answer, ModelError | None]:
        return self._comparison.answer(request, answer) if self._comparison else (answer, None)

    def _record(self, answer: Answer) -> None:
        del self.pending[answer.id]
        self.calls.record(answer)
        self._streak = self._streak + 1 if answer.failure else 0

    def _log_priors(self, x: np.ndarray) -> np.ndarray:
        values = np.zeros(len(x))
        if self._prior:
            x, _, values = self._prior.locate(x)
        if self._log_prior:
            for i in np.flatnonzero(values > -math.inf):
                values[i] += self._log_prior.answer(Request(0, x[i], 0)).value
        return values

    def _draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self._prior:
            return self._prior.draw(count, rng)
        space = self.problem.space
        width = np.where(np.isfinite(space.high - space.low), space.high - space.low, np.nan)
        return space.low + width * rng.random((count, space.dim))

    def _check_streak(self, last: int) -> None:
        """A batch can take hours, which a model that has broken down should not be given."""
        if self._streak >= _RECENT_CALLS and self.calls.rows["phase"][last] != SEARCH:
            raise self._always_failing(self._streak, self._streak, last)

    def _check_failures(self) -> None:
        # A search of the whole box may fail nearly everywhere with nothing amiss.
        recent = np.arange(
            max(self._watched_from, len(self.calls) - _RECENT_CALLS), len(self.calls)
        )
        recent = recent[self.calls.rows["phase"][recent] != SEARCH]
        failed = [id for id in recent.tolist() if id in self.calls.failures]
        if len(recent) >= _FEWEST_CALLS and len(failed) >= _MOST_FAILING * len(recent):
            raise self._always_failing(len(failed), len(recent), failed[-1])

    def _always_failing(self, failed: int, recent: int, example: int) -> ModelError:
        return ModelError(
            f"The function nearly always fails: {failed} of its last {recent} calls did. "
            "Mend the cause, or return -inf where the model has no solution. "
            + describe_failure(self.calls.failures[example])
        )


def _reported(
    state: State, context: Context, goal: Goal, prior: Prior | None
) -> Asking[tuple[State, Report]]:
    state = yield from run_round(state, context, goal)
    _locate_added(context.calls, prior)
    return state, report(state, context, goal)


def _learned(
    round: Asking[tuple[Any, Report]], calls: Calls, prior: Prior | None
) -> Asking[tuple[State, Report]]:
    outcome = yield from round
    _locate_added(calls, prior)
    return outcome


def _locate_added(calls: Calls, prior: Prior | None) -> None:
    """Give the user's point to each row that the method added by itself."""
    if prior:
        rows = calls.rows
        ids = np.flatnonzero(np.isnan(rows["log_jacobian"]))
        rows["posed"][ids], rows["log_jacobian"][ids], _ = prior.locate(rows["point"][ids])


@functools.cache
def _blas() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")
