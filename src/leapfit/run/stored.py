"""A run that writes itself to a store, and takes up where the store leaves off.

The method's state is saved at the start of each round. To resume, that round is run again, with
the stored calls for answers.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..core.calls import Calls
from ..core.energy import Energy
from ..core.errors import LeapfitWarning, ModelError
from ..core.problem import Problem
from ..core.records import Answer, Limits, Request
from ..evaluate.evaluator import Evaluator
from ..results.result import Result
from ..results.verdict import Verdict, judge
from ..store.codec import fields_of
from ..store.saved import Progress, Saved
from ..store.writer import Store
from .checkpoint import Checkpoint, describe_surrogate, stored_energy
from .run import Run
from .same_problem import check_function, check_prior


class _Diverged(Exception):
    """The round does not ask for what it asked for before."""


class StoredRun(Run):
    stored = True

    def __init__(
        self,
        store: Store,
        problem: Problem,
        limits: Limits,
        log_prior: Any = None,
        surrogate: Any = None,
        warm_start: Result | None = None,
    ) -> None:
        super().__init__(problem, limits, log_prior, surrogate, warm_start)
        self._store, self._surrogate = store, describe_surrogate(surrogate)
        self._checkpoint: Checkpoint | None = None
        self._settled = 0  # the rows before the current round
        self._unreplayed: set[int] = set()
        self._unsent: list[Request] = []
        if saved := store.saved:
            self.calls, self.report = saved.calls, saved.progress.report
            self.verdict = Verdict(**saved.progress.verdict)

    def prepare(self, evaluator: Evaluator) -> None:
        """Begin the store; or check that it is of this very run, and catch up with it."""
        if (saved := self._store.saved) is None:
            self._save()
            return
        self.widest = None
        self.done = saved.progress.done and saved.progress.limits == self.limits
        checkpoint = Checkpoint.read(saved.checkpoint, self._surrogate, self._store.path, self.done)
        check_prior(saved.calls, self._prior, self._store.path)
        if not self.problem.noisy:
            check_function(saved.calls, evaluator, self._store.path)
        if checkpoint:
            self._resume(saved, checkpoint)

    def ask(self) -> list[Request]:
        was_done, requests, self._unsent = self.done, self._unsent, []
        requests += super().ask()
        if self.done and not was_done:
            self._save()
        return requests

    def tell(self, *answers: Answer) -> None:
        try:
            super().tell(*answers)
        finally:  # nothing is made of them until the next `ask`
            self._store.add(self.calls, [a.id for a in answers if a.id not in self.pending])

    def _energy(self) -> Callable[[], Energy | None]:
        if self._checkpoint is None and (saved := self._store.saved):  # it was done already
            return partial(stored_energy, saved.checkpoint, self.problem)
        return super()._energy()

    def _end_round(self) -> None:
        if self._unreplayed:
            raise _Diverged
        super()._end_round()
        self._settled, self._checkpoint = len(self.calls), None
        self._save()

    def _save(self, renumbered: bool = False) -> None:
        self._checkpoint = self._checkpoint or Checkpoint.of(
            self._surrogate, self.state, self.rounds, self._outlook, self._watched_from
        )
        verdict = fields_of(self.verdict)
        progress = Progress(self._settled, self.report, verdict, self.limits, self.done)
        self._store.save(self.problem, progress, self._checkpoint.text(), self.calls, renumbered)

    def _resume(self, saved: Saved, checkpoint: Checkpoint) -> None:
        self._settled, self.rounds = saved.progress.settled, checkpoint.rounds
        self.state, self._watched_from = checkpoint.state(), checkpoint.watched_from
        self.calls = saved.calls.take(np.arange(self._settled))
        if self.limits.ess != saved.progress.limits.ess:
            self.verdict = judge(self.problem.space, self.calls, self.report, self.limits.ess)
        self._unreplayed = set(np.flatnonzero(saved.calls.rows["called"]).tolist())
        self._unreplayed -= set(range(self._settled))
        self.done = self._is_over()
        if self._unreplayed:
            self._checkpoint = checkpoint
            self._begin_round(checkpoint.outlook)
            if not self._replay(saved.calls):
                self._set_round_aside(saved.calls, checkpoint)
                return
            if self._unreplayed:  # the limits were lowered, so the round is for a later run
                self.calls = saved.calls
        else:
            self._begin_round()
        self._save()

    def _replay(self, stored: Calls) -> bool:
        """Answer the round from the store, and say whether it went as it did before."""
        rounds, slack = self.rounds, _slack(stored.points[sorted(self._unreplayed)])
        try:
            while requests := super().ask():
                for request in requests:
                    if request.id not in self._unreplayed:
                        self._unsent.append(request)
                        continue
                    id, row = request.id, stored.rows[request.id]
                    if not np.all(np.abs(request.point - row["point"]) <= slack):
                        return False
                    self._unreplayed.remove(id)
                    blob, failure = stored.blobs.get(id), stored.failures.get(id)
                    super().tell(Answer(id, row["log_prob"], blob, failure))
                    self.calls.rows[id] = row
        except (_Diverged, ModelError):
            # The stored failures stopped the last run, and the model may have been mended since.
            if self.rounds > rounds:
                raise
            return False
        return self.done or not self._unreplayed

    def _set_round_aside(self, stored: Calls, checkpoint: Checkpoint) -> None:
        """Keep the round's calls, to learn from, and begin a new round after them."""
        kept = stored.rows["called"] | (np.arange(len(stored)) < self._settled)
        self.calls, count = stored.take(np.flatnonzero(kept)), kept.sum() - self._settled
        self._settled = self._watched_from = len(self.calls)
        self.state, self.rounds, self._checkpoint = checkpoint.state(), self.rounds + 1, None
        self._unreplayed, self._unsent = set(), []
        self.done = self._is_over()
        self._begin_round()
        self._save(renumbered=True)
        if np.isfinite(stored.values()).any():  # or else the run never got past x0
            warnings.warn(
                f"The last round in {self._store.path} cannot be finished as it began: the "
                f"machine or the versions differ, or the model was failing. Its {count:,} calls "
                "are kept, and a new round follows. The draws are as exact as ever.",
                LeapfitWarning,
                stacklevel=6,
            )


def _slack(points: np.ndarray) -> np.ndarray:
    """How far rounding on another machine may move a point: nothing beside their spread."""
    return 1e-7 * np.median(np.abs(points - np.median(points, axis=0)), axis=0)
