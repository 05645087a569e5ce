"""The checks of a store in their order, and what becomes of the store after them."""

from __future__ import annotations

import contextlib
import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...core.calls import Calls
from ...core.errors import FileError, LeapfitWarning
from ...core.records import Answer, Report
from ...evaluate.blackbox import BlackBox
from ...evaluate.evaluator import Evaluator
from ...problem.problem import Problem
from ...results.failures import locate_failures
from ...results.verdict import judge
from ...store.codec import fields_of
from ...store.saved import Saved
from ...store.writer import Store
from ..learned import is_learned
from ..run import Model
from .cheap import CheapParts
from .fingerprint import fingerprint
from .guesses import check_guesses
from .mending import find_mends
from .noisy import check_noisy, check_random
from .repeats import Repeater, check_repeats
from .spread import middling, spread
from .stored_calls import StoredCalls


class Given(NamedTuple):
    """What the user has given this time, and the stored problem lacks."""

    guesses: np.ndarray
    box: BlackBox | None = None  # the slow function, unless the user makes the calls


class Recheck:
    """Keeps a store from answering for a model other than the one that is given.

    The checks raise `FileError` if the model has changed, and then leave the file as it was.
    """

    def __init__(self, store: Store, problem: Problem, model: Model, given: Given) -> None:
        self._guesses = given.guesses
        self._store, self._problem, self._comparison = store, problem, model.comparison
        self._is_learned = is_learned(model.comparison and model.comparison.function)
        self._cheap = CheapParts(problem, model)
        # Taken before any call, which may change the model's state. With noise, the cheap half
        # may be random too, and cannot be compared at the stored outputs.
        noisy_half = model.comparison if problem.noisy else None
        self._fingerprint = given.box and fingerprint(given.box, noisy_half)
        self._renewed: list[Answer] = []  # in place of stored ones, with the same effect on draws
        self._outdated: list[int] = []  # failures that the draws and the surrogate have avoided
        self._surveyed = -1  # the rows at the last survey

    def without_calls(self) -> None:
        """Check the cheap parts, and renew the derived values that they return."""
        if (saved := self._store.saved) is None or (stored := self._stored(saved)) is None:
            return
        if self._is_learned:  # its value at a call does not depend on the data
            self._cheap.check_data(stored)
        for answer in self._cheap.check_prior(stored) + self._cheap.check_comparison(stored):
            if answer.id in saved.calls.failures and answer.value > -math.inf:
                self._outdated.append(answer.id)
            else:
                self._renewed.append(answer)
        if (survey := saved.model.get("survey")) and not self._outdated:
            self._cheap.check_survey(stored, survey)
        _put(saved.calls, self._renewed)

    def with_calls(self, evaluator: Evaluator | None) -> bool:
        """Check the slow function, and bring the store up to date.

        Return whether the model was mended. The store then holds only calls, to go on from.
        """
        saved = self._store.saved
        assert saved is not None
        same_code = self._fingerprint is not None and self._fingerprint == saved.model.get("code")
        if (stored := self._stored(saved)) is None:
            if (
                evaluator and not same_code
            ):  # nothing worked, and what was ruled out may now be allowed
                self._outdated = np.flatnonzero(np.isneginf(saved.calls.values())).tolist()
        elif evaluator:
            self._repeat(saved, stored, evaluator, same_code)
        if self._outdated:
            self._start_again(saved)
        elif self._renewed:
            progress = saved.progress
            settled = saved.calls.take(np.arange(progress.settled))
            verdict = judge(self._problem.space, settled, progress.report, progress.limits.ess)
            progress = replace(progress, verdict=fields_of(verdict))
            self._store.rewrite(replace(saved, progress=progress))
        if evaluator and self._fingerprint and not same_code and (saved := self._store.saved):
            with contextlib.suppress(FileError):  # a finished store may be read-only
                self._store.describe_model(saved.model | {"code": self._fingerprint})
        return bool(self._outdated)

    def to_keep(self, calls: Calls, report: Report, settled: int, done: bool) -> Any:
        """What the store should hold for the next check. None if it has been told enough."""
        if settled <= 1.5 * self._surveyed and not done:
            return None
        stored = self._view(calls, report)
        self._surveyed = settled
        return {"code": self._fingerprint, "survey": stored and self._cheap.survey(stored, settled)}

    def _repeat(
        self, saved: Saved, stored: StoredCalls, evaluator: Evaluator, same_code: bool
    ) -> None:
        posed, report = self._problem.as_posed, saved.progress.report
        repeater = Repeater(stored, evaluator, posed.costly, self._comparison)
        if self._is_learned:
            check_random(repeater, same_code)
        elif self._problem.noisy:
            check_noisy(repeater, same_code)
        else:
            first = middling(stored)  # alone, since one call shows most changes
            check_repeats(repeater, [first], same_code)
            if not same_code:
                check_repeats(repeater, [id for id in spread(stored) if id != first], same_code)
        if report.draws.size and not (report.searched or saved.problem.multimodal):
            check_guesses(repeater, self._cheap, self._problem.guesses, self._guesses)
        blamed = bool(locate_failures(posed.space, saved.calls.as_posed()))
        mends = find_mends(repeater, same_code, bool(report.exact and report.draws.size), blamed)
        _put(saved.calls, mends.walls)
        self._renewed += mends.walls
        self._outdated += mends.outdated

    def _start_again(self, saved: Saved) -> None:
        """Keep the calls that hold, and drop the draws and the method's state."""
        called = np.flatnonzero(saved.calls.rows["called"])
        calls = saved.calls.take(np.setdiff1d(called, self._outdated))
        limits, report = saved.progress.limits, Report.empty(self._problem.chains)
        verdict = fields_of(judge(self._problem.space, calls, report, limits.ess))
        progress = replace(
            saved.progress, settled=len(calls), report=report, verdict=verdict, done=False
        )
        self._store.rewrite(
            replace(saved, calls=calls, progress=progress, checkpoint=None, model={})
        )
        if np.isfinite(calls.values()).any():
            warnings.warn(
                f"The model now works where it failed in {self._store.path}. Those failures, and "
                f"any draws that avoided them, are dropped. The run goes on from its other "
                f"{calls.n_evals:,} calls.",
                LeapfitWarning,
                stacklevel=6,
            )

    def _stored(self, saved: Saved) -> StoredCalls | None:
        return self._view(saved.calls, saved.progress.report)

    def _view(self, calls: Calls, report: Report) -> StoredCalls | None:
        """None until a call has worked."""
        if not np.isfinite(calls.values()[calls.rows["called"]]).any():
            return None
        return StoredCalls(calls, report.draws, self._problem.space, self._store.path)


def _put(calls: Calls, answers: list[Answer]) -> None:
    """Replace stored answers. Each row keeps its time, and counts as one call."""
    for answer in answers:
        calls.rows["log_prob"][answer.id] = answer.value
        calls.failures.pop(answer.id, None)
        calls.blobs.pop(answer.id, None)
        if answer.blob is not None:
            calls.blobs[answer.id] = answer.blob
        if calls.outputs and answer.outputs is not None and answer.id not in calls.outputs:
            calls.outputs.add(answer.id, calls.outputs.layout.flatten(answer.outputs))
