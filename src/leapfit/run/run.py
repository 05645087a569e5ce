"""A run: the method's rounds, with the books kept and the verdict between them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl

from ..adapt.driver import run_round
from ..adapt.reporting import report
from ..adapt.rounds import Asking, Batch, Context, Earlier
from ..adapt.starts import describe_failure
from ..adapt.state import Findings, State, Unstarted, surrogate_of
from ..core.calls import SEARCH, Calls
from ..core.errors import InputError, ModelError
from ..core.problem import Problem
from ..core.records import Answer, Limits, Report, Request
from ..evaluate.blackbox import BlackBox
from ..evaluate.comparison import Comparison
from ..evaluate.evaluator import Evaluator
from ..results.result import Result
from ..results.verdict import judge
from ..surrogates.choice import choose_kind
from .ending import conclude

_RECENT_CALLS, _FEWEST_CALLS, _MOST_FAILING = 200, 40, 0.9
# Points that log_prior rules out cost no call, so the budget alone would not end such a run.
_MOST_POINTS_PER_CALL = 50


class Model(NamedTuple):
    """What the user brings, besides the problem and the slow function."""

    log_prior: Callable[[np.ndarray], float] | None = None
    comparison: Comparison | None = None  # if the slow function is a simulator
    surrogate: Any = None
    warm_start: Result | None = None


class Outlook(NamedTuple):
    """The numbers in a round's `Context`."""

    budget: int
    ess: float
    ess_wanted: float
    approximate: bool


class Run:
    stored = False

    def __init__(self, problem: Problem, limits: Limits, model: Model) -> None:
        self.problem, self.limits, self._comparison = problem, limits, model.comparison
        self._prior = (
            None if model.log_prior is None else BlackBox(model.log_prior, name="log_prior")
        )
        self._earlier = _earlier(problem, model.warm_start)
        self._kind = choose_kind(problem, model.surrogate, model.comparison, bool(self._earlier))
        self.calls = Calls(problem.space.dim)
        self.calls.data = model.comparison and model.comparison.data
        self.state: State = Unstarted(Findings())
        self.report = Report.empty(problem.chains)
        self.verdict = judge(problem.space, self.calls, self.report, limits.ess)
        self.rounds = 0
        self.done = False
        self.widest: int | None = 0  # the most points in flight at once, if known
        self._watched_from = 0  # failures in earlier rows are no reason to stop
        # An odd multiplier gives every call its own seed. Drawn afresh, it keeps two runs apart.
        self._seeding = (np.random.SeedSequence(problem.seed).generate_state(2) | 1).tolist()
        self._begin_round()

    def prepare(self, evaluator: Evaluator) -> None:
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

    def result(self, interrupted: bool = False) -> Result:
        space, calls, limits = self.problem.space, self.calls, self.limits
        return conclude(
            space, calls, self.report, self.verdict, limits, self.done, self._log_q(), interrupted
        )

    def _log_q(self) -> Callable[[], Any]:
        surrogate = surrogate_of(self.state)
        return lambda: surrogate and surrogate.log_density

    def _begin_round(self, outlook: Outlook | None = None) -> None:
        problem, limits = self.problem, self.limits
        rng = np.random.default_rng(np.random.SeedSequence(problem.seed, spawn_key=(self.rounds,)))
        self._outlook = outlook or Outlook(
            limits.max_evals, self.verdict.ess, limits.ess, limits.approximate
        )
        comparison = None if problem.noisy else self._comparison
        context = Context(
            problem, self.calls, rng, self._kind, self._log_priors, comparison, self._earlier,
            *self._outlook,
        )  # fmt: skip
        self._round = _reported(self.state, context)
        self.pending: dict[int, Request] = {}  # each with all its parameters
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
        screened = map(self._screen, self._ids.tolist(), batch.points)
        return [self._outgoing(request) for request in screened if request]

    def _end_round(self, state: State, found: Report) -> None:
        stalled, self.state, self.report = state is self.state, state, found
        self.verdict = judge(self.problem.space, self.calls, found, self.limits.ess)
        self.rounds += 1
        self.done = stalled or self._is_over()
        self._begin_round()

    def _is_over(self) -> bool:
        limits = self.limits
        if self.report.hopeless:
            return True
        if not self.report.exact and not limits.approximate:
            return False
        if self.verdict.settled and (math.isfinite(limits.ess) or not self.report.exact):
            return True
        # Approximate draws can be made when no call is left.
        spent = self.calls.n_evals >= limits.max_evals and not limits.approximate
        ruled_out = np.sum(np.isneginf(self.calls.values()) & ~self.calls.rows["called"])
        return bool(spent or ruled_out > _MOST_POINTS_PER_CALL * limits.max_evals)

    def _screen(self, id: int, point: np.ndarray) -> Request | None:
        """Make a request, unless the bounds or the prior answer it for free."""
        space, (offset, multiplier) = self.problem.space, self._seeding
        seed = (offset + id * multiplier) % 2**31  # small enough for any language
        request = Request(id, space.wrap(point), seed)
        prior = Answer(id, 0.0 if space.contains(request.point) else -math.inf)
        if self._prior and prior.value == 0:
            prior = self._prior.answer(request)
        if math.isfinite(prior.value):
            self.calls.place(id, request.point, prior.value, request.seed)
            self.pending[id] = request
            return request
        self.calls.place(id, request.point, 0.0)
        self.calls.record(prior._replace(blob=None), called=False)
        return None

    def _outgoing(self, request: Request) -> Request:
        return request._replace(point=request.point[self.problem.costly])

    def _compared(self, request: Request, answer: Answer) -> tuple[Answer, ModelError | None]:
        return self._comparison.answer(request, answer) if self._comparison else (answer, None)

    def _record(self, answer: Answer) -> None:
        del self.pending[answer.id]
        self.calls.record(answer)
        self._streak = self._streak + 1 if answer.failure else 0

    def _log_priors(self, x: np.ndarray) -> np.ndarray:
        prior = self._prior
        return np.array([prior.answer(Request(0, row, 0)).value if prior else 0.0 for row in x])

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


def _reported(state: State, context: Context) -> Asking[tuple[State, Report]]:
    state = yield from run_round(state, context)
    return state, report(state, context)


@functools.cache
def _blas() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _earlier(problem: Problem, result: Result | None) -> Earlier | None:
    if result is None:
        return None
    if not isinstance(result, Result):
        raise InputError(
            f"warm_start is of type {type(result).__name__}. Pass the result of an earlier run, "
            "or leapfit.load of its store."
        )
    slow = result._slow if result._calls.outputs and not problem.noisy else None
    if slow and problem.slow:  # only the simulator's parameters need be the same
        then, now, kind = len(slow), len(problem.slow), "slow parameters"
    else:
        then, now, kind = result.draws.shape[-1], problem.space.dim, "parameters"
    if then != now:
        raise InputError(
            f"warm_start has {then} {kind}, and x0 has {now}. Use a run of the same model, or "
            "leave warm_start out."
        )
    return Earlier(result.names, slow, result._calls, result._report)
