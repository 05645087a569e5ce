"""Repeating stored calls of the slow function, and comparing all that they return."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ...core.errors import FileError, ModelError
from ...core.outputs import Layout
from ...core.records import Answer, Request
from ...evaluate.comparison import Comparison
from ...evaluate.evaluator import Evaluator
from .stored_calls import REMEDY, VALUE, StoredCalls, is_number, parts_of

_FEWEST_TRIES, _MOST_TRIES, _FALSE_ALARM = 3, 20, 1e-5
_JITTER_TRIES, _JITTER_FACTOR = 2, 100
_MOST_JITTER = 0.25  # nats. More than this is noise, which has to be declared


class Repeater:
    """Makes calls outside the budget. They are not stored."""

    def __init__(
        self,
        stored: StoredCalls,
        evaluator: Evaluator,
        costly: np.ndarray,
        comparison: Comparison | None,
    ) -> None:
        self.stored, self._evaluator = stored, evaluator
        self._costly, self._comparison = costly, comparison

    def once(self, ids: Sequence[int], seeds: Iterable[int] | None = None) -> list[Answer]:
        """An answer for each id, in order. By default each call gets the seed that it had."""
        requests = [self.stored.request(id) for id in ids]
        if seeds is not None:
            requests = [r._replace(seed=seed) for r, seed in zip(requests, seeds, strict=True)]
        return self.answer(requests)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """In order. The points hold all the user's parameters, and the ids may recur."""
        unsent = [r._replace(id=i, point=r.point[self._costly]) for i, r in enumerate(requests)]
        answers: dict[int, Answer] = {}
        while len(answers) < len(requests):
            answers |= {each.id: each for some in self._evaluator.answers(unsent) for each in some}
            unsent = []
        found = [answers[i]._replace(id=request.id) for i, request in enumerate(requests)]
        if comparison := self._comparison:
            for i, request in enumerate(requests):
                outputs = found[i].outputs
                found[i], error = comparison.answer(request, found[i])
                if error and Layout.of(outputs) != comparison.layout:
                    raise FileError(
                        f"The simulator no longer gives the outputs in {self.stored.path}: it gave "
                        f"{comparison.layout}, and now gives {Layout.of(outputs)}. {REMEDY}"
                    )
        return found

    def until_they_work(self, ids: Sequence[int]) -> list[Answer]:
        """A model that fails now and then may fail its check too, so it is tried again.

        A failure where the density was negligible is no change, and is left out.
        """
        stored, calls = self.stored, self.stored.calls
        rate = max(len(calls.failures) / calls.n_evals, _FALSE_ALARM)
        tries = min(max(math.ceil(math.log(_FALSE_ALARM, rate)), _FEWEST_TRIES), _MOST_TRIES)
        answers = []
        for answer in self.once(ids):
            if answer.failure and stored.values[answer.id] < stored.floor:
                continue
            for _ in range(tries - 1):
                if answer.failure:
                    (answer,) = self.once([answer.id])
            if failure := answer.failure:
                raise ModelError(
                    f"The model failed {tries} times at a point where {stored.path} has its value. "
                    f"Mend it, and run the same command again. {REMEDY}\n\n"
                    f"{failure.traceback or failure.message}"
                )
            answers.append(answer)
        return answers


def check_repeats(repeater: Repeater, ids: Sequence[int], same_code: bool) -> None:
    """Raise unless the model gives again what it gave at these calls."""
    stored, erratic = repeater.stored, set[str]()
    for answer in repeater.until_they_work(ids):
        names = [name for name in stored.differences(answer) if name not in erratic]
        if same_code:  # text and whole numbers may then tell of the process, as its id does
            parts = parts_of(answer)
            names = [n for n in names if n not in parts or parts[n].dtype.kind in "fc"]
        if not names:
            continue
        again = repeater.until_they_work([answer.id] * _JITTER_TRIES)
        for name in names:
            if _is_erratic(name, answer, again):
                erratic.add(name)
            elif not _is_jitter(name, stored.calls.answer(answer.id), answer, again):
                error = stored.stale(name, answer)
                if name == VALUE and any(each.value != answer.value for each in again):
                    raise FileError(f"{error} It is random, so start anew with noisy=True.")
                raise error


def _is_erratic(name: str, answer: Answer, again: Sequence[Answer]) -> bool:
    """Whether a part varies while the log-density does not, as the time of a call does."""
    first = parts_of(answer).get(name)
    return all(each.value == answer.value for each in again) and any(
        not _are_equal(first, other) for other in (parts_of(each).get(name) for each in again)
    )


def _are_equal(first: np.ndarray | None, other: np.ndarray | None) -> bool:
    if first is None or other is None:
        return first is other
    return np.array_equal(first, other, equal_nan=is_number(first) and is_number(other))


def _is_jitter(name: str, then: Answer, now: Answer, again: Sequence[Answer]) -> bool:
    """Whether a part differs only as it does from call to call, as in a threaded solver."""
    parts = [parts_of(each).get(name) for each in (then, now, *again)]
    numbers = [part + 0.0 for part in parts if part is not None and is_number(part)]
    if len(numbers) < len(parts) or len({part.shape for part in numbers}) > 1:
        return False
    with np.errstate(invalid="ignore"):
        change, *jitters = (np.abs(part - numbers[1]).max() for part in numbers)
    is_small = name != VALUE or change <= _MOST_JITTER
    return bool(is_small and change <= _JITTER_FACTOR * max(jitters))
