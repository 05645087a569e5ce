"""A run that writes itself to a store, and takes up where the store leaves off.

The method's state is saved at the start of each round. To resume, that round is run again, with
the stored calls for answers.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..core.calls import Calls
from ..core.errors import LeapfitWarning, ModelError
from ..core.records import Answer, Limits, Request
from ..evaluate.evaluator import Evaluator
from ..method.state import Findings, State, Unstarted
from ..problem.problem import Problem
from ..results.verdict import Verdict, judge
from ..store.saved import Progress, Saved
from ..store.schema import document
from ..store.writer import Store
from .checkpoint import Checkpoint, check_surrogate, describe_surrogate, stored_log_q
from .recheck.recheck import Given, Recheck
from .run import Model, Run


class _Diverged(Exception):
    """The round does not ask for what it asked for before."""


class StoredRun(Run):
    stored = True

    def __init__(
        self, store: Store, problem: Problem, limits: Limits, model: Model, given: Given
    ) -> None:
        self._recheck = Recheck(store, problem, model, given)
        super().__init__(problem, limits, model)
        self._store, self._surrogate = store, describe_surrogate(model.surrogate)
        self._brought = self._parts.brought
        self._checkpoint: Checkpoint | None = None
        self._settled = 0  # the rows before the current round
        self._unreplayed: set[int] = set()
        self._unsent: list[Request] = []
        if saved := store.saved:
            if self._comparison and saved.calls.outputs and np.isfinite(saved.calls.values()).any():
                self._comparison.layout = saved.calls.outputs.layout
            check_surrogate(saved.checkpoint, self._surrogate, store.path)
            self._recheck.without_calls()
            self._take_up(saved)
            # An error, a signal or the clock may end the run before `prepare` has passed them.
            doubt = "The stored calls have not been confirmed for this model."
            self.verdict = replace(self.verdict, doubts=(*self.verdict.doubts, doubt))

    def prepare(self, evaluator: Evaluator | None) -> None:
        """Begin the store; or check that it is of this very run, and catch up with it."""
        if self._store.saved is None:
            self._save()
            return
        mended = self._recheck.with_calls(evaluator)
        self._take_up(saved := self._store.saved)
        self.widest = None
        if (
            saved.problem.multimodal is False is self.report.searched
            and self.problem.multimodal is not False
        ):
            self.report = replace(self.report, doubts=("The prior has yet to be searched.",))
            self.verdict = replace(self.verdict, doubts=self.report.doubts)
            self._warm_up_again(saved)
            return
        self.done = saved.progress.done and saved.progress.limits == self.limits
        if self.done:
            return
        self._settled = saved.progress.settled
        if self.limits.ess != saved.progress.limits.ess:
            settled = saved.calls.take(np.arange(self._settled))
            self.verdict = judge(self.problem.space, settled, self.report, self.limits.ess)
        if checkpoint := Checkpoint.read(saved.checkpoint, self._brought):
            self._resume(saved, checkpoint)
        elif self._is_over():
            self.done = True
        else:
            self._warm_up_again(saved)
            if not mended:
                self._warn(
                    f"{self._store.path} was written by another version of leapfit. The run goes "
                    f"on from its {saved.calls.n_evals:,} calls, after a short warm-up on them.",
                    stacklevel=5,
                )

    def ask(self) -> list[Request]:
        was_done, unsent, self._unsent = self.done, self._unsent, []
        requests = [request for request in unsent if request.id in self.pending]
        requests += super().ask()
        if self.done and not was_done:
            self._save()
        return requests

    def ask_early(self) -> None:
        """So that what an earlier process gave out can be answered before the next `ask`."""
        self._unsent = self.ask()

    def tell(self, *answers: Answer) -> None:
        try:
            super().tell(*answers)
        finally:  # nothing is made of them until the next `ask`
            self._store.add(self.calls, [a.id for a in answers if a.id not in self.pending])

    def _log_q(self) -> Callable[[], Any]:
        if self._checkpoint is None and (saved := self._store.saved):  # it was done already
            return partial(stored_log_q, saved.checkpoint, self._brought)
        return super()._log_q()

    def _take_up(self, saved: Saved) -> None:
        saved.calls.data, saved.calls.statement = self.calls.data, self.calls.statement
        self.calls, self.report = saved.calls, saved.progress.report
        self.verdict = Verdict(**saved.progress.verdict)

    def _end_round(self, *outcome: Any) -> None:
        if self._unreplayed:
            raise _Diverged
        super()._end_round(*outcome)
        self._settled, self._checkpoint = len(self.calls), None
        self._save()

    def _save(self, renumbered: bool = False) -> None:
        self._checkpoint = self._checkpoint or Checkpoint(
            self._surrogate, Checkpoint.pack(self.state, self._brought), self.rounds,
            self._outlook, self._watched_from,
        )  # fmt: skip
        verdict = document("verdict", self.verdict)
        progress = Progress(self._settled, self.report, verdict, self.limits, self.done)
        model = self._recheck.to_keep(self.calls, self.report, self._settled, self.done)
        text = self._checkpoint.text()
        self._store.save(self.problem, progress, text, self.calls, renumbered, model)

    def _resume(self, saved: Saved, checkpoint: Checkpoint) -> None:
        self.state, self.rounds = checkpoint.state(self._brought), checkpoint.rounds
        self._watched_from = checkpoint.watched_from
        self.calls = saved.calls.take(np.arange(self._settled))
        self._unreplayed = set(np.flatnonzero(saved.calls.rows["called"]).tolist())
        self._unreplayed -= set(range(self._settled))
        self.done = self._is_over()
        if not self._unreplayed:
            self._begin_round()
        elif checkpoint.outlook.approximate != self.limits.approximate and not self.done:
            self._set_round_aside(saved.calls, self.state)  # it would spend calls to another end
            return
        else:
            self._checkpoint = checkpoint
            self._begin_round(checkpoint.outlook)
            if not self._replay(saved.calls):
                count = saved.calls.n_evals - int(saved.calls.rows["called"][: self._settled].sum())
                self._set_round_aside(saved.calls, checkpoint.state(self._brought))
                self._warn(
                    f"The last round in {self._store.path} cannot be finished as it began: the "
                    f"machine or the versions differ, or the model was failing. Its {count:,} "
                    "calls are kept, and a new round follows. The draws are as exact as ever."
                )
                return
            if self._unreplayed:  # the limits were lowered, so the round is for a later run
                self.calls = saved.calls
        self._save()

    def _replay(self, stored: Calls) -> bool:
        """Answer the round from the store, and say whether it went as it did before."""
        rounds, slack = self.rounds, _slack(stored.points[sorted(self._unreplayed)])
        try:
            while requests := super().ask():
                for request in requests:
                    if (id := request.id) not in self._unreplayed:
                        self._unsent.append(request)
                        continue
                    if not np.all(np.abs(self.calls.points[id] - stored.points[id]) <= slack):
                        return False
                    self._unreplayed.remove(id)
                    self._record(stored.answer(id))
                    self.calls.rows[id] = stored.rows[id]
                    self._check_streak(id)
        except (_Diverged, ModelError):
            # The stored failures stopped the last run, and the model may have been mended since.
            if self.rounds > rounds:
                raise
            return False
        return self.done or not self._unreplayed

    def _warm_up_again(self, saved: Saved) -> None:
        """From the stored calls alone. The stored draws are dropped, but point out the modes."""
        draws = self.report.draws[:, -1] if self.report.draws.size and self.report.exact else None
        self.rounds = len(saved.calls)  # past every round so far, and so past its random numbers
        self._set_round_aside(saved.calls, Unstarted(Findings(inherited=draws)))

    def _set_round_aside(self, stored: Calls, state: State) -> None:
        """Keep the round's calls, to learn from, and begin a new round after them."""
        kept = stored.rows["called"] | (np.arange(len(stored)) < self._settled)
        self.calls = stored.take(np.flatnonzero(kept))
        if not np.isfinite(self.calls.values()).any():  # a mended model may have other outputs
            self.calls.outputs = None
        self._settled = self._watched_from = len(self.calls)
        self.state, self.rounds, self._checkpoint = state, self.rounds + 1, None
        self._unreplayed, self._unsent = set(), []
        self.done = self._is_over()
        self._begin_round()
        self._save(renumbered=True)

    def _warn(self, message: str, stacklevel: int = 6) -> None:
        if np.isfinite(self.calls.values()).any():  # or else the run never got past x0
            warnings.warn(message, LeapfitWarning, stacklevel=stacklevel)


def _slack(points: np.ndarray) -> np.ndarray:
    """How far rounding on another machine may move a point: nothing beside their spread."""
    return 1e-7 * np.median(np.abs(points - np.median(points, axis=0)), axis=0)
