"""A run: rounds of a sampling method, with the books kept and the verdict between them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.calls import SEARCH, Calls
from ..core.energy import Energy
from ..core.errors import InputError, ModelError
from ..core.problem import Problem
from ..core.records import Answer, Limits, Request
from ..evaluate.blackbox import BlackBox
from ..evaluate.evaluator import Evaluator
from ..results.result import Result
from ..results.verdict import judge
from ..sampler.methods import choose_method
from ..sampler.rounds import Context, Round
from ..sampler.start import describe_failure
from .ending import conclude

_RECENT_CALLS, _FEWEST_CALLS, _MOST_FAILING = 200, 40, 0.9
# Points that log_prior rules out cost no call, so the budget alone would not end such a run.
_MOST_POINTS_PER_CALL = 50


class Outlook(NamedTuple):
    """The numbers in a round's `Context`."""

    calls_left: int
    ess: float
    ess_wanted: float


class Run:
    stored = False

    def __init__(
        self,
        problem: Problem,
        limits: Limits,
        log_prior: Callable[[np.ndarray], float] | None = None,
        surrogate: Any = None,
        warm_start: Result | None = None,
    ) -> None:
        self.problem, self.limits = problem, limits
        self._prior = None if log_prior is None else BlackBox(log_prior, name="log_prior")
        self._method = choose_method(problem, surrogate, _earlier(problem, warm_start))
        self.calls = Calls(problem.space.dim)
        self.state = self._method.begin(problem)
        self.report = self.state.report
        self.verdict = judge(problem.space, self.calls, self.report, limits.ess)
        self.rounds = 0
        self.done = False
        self.widest: int | None = 0  # the most points in flight at once, if known
        self._streak = 0  # of failed calls in this round
        self._watched_from = 0  # failures in earlier rows are no reason to stop
        self._begin_round()

    def prepare(self, evaluator: Evaluator) -> None:
        """Whatever must be done before the first `ask`."""

    def ask(self) -> list[Request]:
        """The points that can be evaluated now and have not been given out yet."""
        requests: list[Request] = []
        while not self.done:
            if not self._unanswered:
                self._advance()
            elif fresh := self._round.ask():
                screened = (self._screen(int(self._ids[slot]), point) for slot, point in fresh)
                requests += [request for request in screened if request]
            else:
                break
        if self.widest is not None:
            self.widest = max(self.widest, len(self.pending))
        return requests

    def tell(self, *answers: Answer) -> None:
        for answer in answers:
            del self.pending[answer.id]
            self._settle(answer, called=True)
            self._streak = self._streak + 1 if answer.failure else 0
        # A batch can take hours, which a model that has broken down should not be given.
        if answers and self._streak >= _RECENT_CALLS:
            last = answers[-1].id
            if self.calls.rows["phase"][last] != SEARCH:
                raise self._always_failing(self._streak, self._streak, last)

    def result(self, interrupted: bool = False) -> Result:
        space, calls, limits = self.problem.space, self.calls, self.limits
        return conclude(
            space, calls, self.report, self.verdict, limits, self.done, self._energy(), interrupted
        )

    def _energy(self) -> Callable[[], Energy | None]:
        return partial(self._method.energy, self.state, self.problem)

    def _begin_round(self, outlook: Outlook | None = None) -> None:
        seed = np.random.SeedSequence(self.problem.seed, spawn_key=(self.rounds,))
        calls_left = self.limits.max_evals - self.calls.n_evals
        self._outlook = outlook or Outlook(calls_left, self.verdict.ess, self.limits.ess)
        context = Context(self.problem, self.calls, np.random.default_rng(seed), *self._outlook)
        self._round = Round(self._method, self.state, context)
        self.pending: dict[int, Request] = {}
        self._ids = np.empty(0, dtype=int)  # of the current demand
        self._unanswered = 0
        self._streak = 0

    def _advance(self) -> None:
        """Go on to the next demand, or to the next round."""
        if self._round.demand:
            self._check_failures()
        self._round.advance(self._ids if self._round.demand else None)
        demand, budget = self._round.demand, self.limits.max_evals
        if demand is None:
            self._end_round()
        elif self.calls.n_evals + demand.size > budget:
            self.done = True
        else:
            self._ids, self._unanswered = self.calls.reserve(demand.size, demand.phase), demand.size

    def _end_round(self) -> None:
        previous, self.state = self.state, self._round.state
        self.rounds += 1
        if (report := self.state.report) is not previous.report:
            verdict = judge(self.problem.space, self.calls, report, self.limits.ess)
            self.report, self.verdict = report, verdict
        self.done = self._is_over()
        self._begin_round()

    def _is_over(self) -> bool:
        return (
            self.report.hopeless
            or (self.verdict.settled and math.isfinite(self.limits.ess))
            or self.calls.n_evals >= self.limits.max_evals
            or len(self.calls) > _MOST_POINTS_PER_CALL * self.limits.max_evals
        )

    def _screen(self, id: int, point: np.ndarray) -> Request | None:
        """Make a request, unless the bounds or the prior answer it for free."""
        space = self.problem.space
        # An odd multiplier gives every call its own seed, small enough for any language.
        request = Request(id, space.wrap(point), (self.problem.seed + id) * 1_103_515_245 % 2**31)
        prior = Answer(id, 0.0 if space.contains(request.point) else -math.inf)
        if self._prior and prior.value == 0:
            prior = self._prior.answer(request)
        if math.isfinite(prior.value):
            self.calls.place(id, request.point, prior.value, request.seed)
            self.pending[id] = request
            return request._replace(point=request.point.copy())
        self.calls.place(id, request.point, 0.0)
        self._settle(prior._replace(blob=None), called=False)
        return None

    def _settle(self, answer: Answer, called: bool) -> None:
        assert self._round.demand is not None
        self.calls.record(answer, called)
        self._unanswered -= 1
        self._round.demand.tell(answer.id - int(self._ids[0]), float(self.calls.values(answer.id)))

    def _check_failures(self) -> None:
        # A search of the whole box may fail nearly everywhere with nothing amiss.
        recent = np.arange(
            max(self._watched_from, len(self.calls) - _RECENT_CALLS), len(self.calls)
        )
        recent = recent[self.calls.rows["phase"][recent] != SEARCH]
        failed = recent[np.isnan(self.calls.values(recent))]
        if len(recent) >= _FEWEST_CALLS and len(failed) >= _MOST_FAILING * len(recent):
            raise self._always_failing(len(failed), len(recent), failed[-1])

    def _always_failing(self, failed: int, recent: int, example: int) -> ModelError:
        return ModelError(
            f"The function nearly always fails: {failed} of its last {recent} calls did. "
            "Mend the cause, or return -inf where the model has no solution. "
            + describe_failure(self.calls.failures[example])
        )


def _earlier(problem: Problem, result: Result | None) -> Any:
    """What a method may borrow from an earlier run."""
    if result is None:
        return None
    if not isinstance(result, Result):
        raise InputError(
            f"warm_start is of type {type(result).__name__}. Pass the result of an earlier run, "
            "or leapfit.load of its store."
        )
    if result.draws.shape[-1] != problem.space.dim:
        raise InputError(
            f"warm_start has {result.draws.shape[-1]} parameters, and x0 has "
            f"{problem.space.dim}. Use a run of the same model, or leave warm_start out."
        )
    return result._calls, result._report
