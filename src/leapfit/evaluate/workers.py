"""Calls shared among local workers. Each takes the next as soon as it is free."""

from __future__ import annotations

import contextlib
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait

from ..core.errors import ModelError
from ..core.records import Answer, Request
from .blackbox import CallFailed, interpret, share
from .processes import allow_for_shutdown, describe_exit
from .worker import READY, STARTED, Worker

# The model's own children can hold a dead worker's pipe open, so silence is checked this often.
_PULSE_SECONDS = 1.0
_SECONDS_TO_EXIT = 2.0


@dataclass
class _Slot:
    worker: Worker = field(default_factory=Worker)
    ready: bool = False
    job: Sequence[Request] = ()
    began: float = math.inf  # of the job


class Workers:
    def __init__(self, packed: bytes, count: int, timeout: float | None, vectorize: bool) -> None:
        self._packed, self._count, self._vectorize = packed, count, vectorize
        self._timeout = timeout or math.inf
        self._slots: list[_Slot] = []
        self._jobs: deque[Sequence[Request]] = deque()
        self._answers: list[Answer] = []

    def answers(self, requests: Sequence[Request]) -> Iterator[list[Answer]]:
        self._jobs += share(requests, self._count if self._vectorize else len(requests))
        self._recruit(min(len(self._jobs), self._count))
        self._hand_out()
        while self._jobs or any(slot.job for slot in self._slots):
            try:
                self._listen()
            except ModelError:
                yield self._answers
                raise
            self._hand_out()
            # The first calls come one or two at a time, so the other workers can start behind them.
            if any(slot.ready for slot in self._slots):
                self._recruit(self._count)
            if self._answers:
                answers, self._answers = self._answers, []
                yield answers
                if not self._jobs:
                    return

    def answer_all(self, requests: Sequence[Request]) -> list[Answer]:
        answers = [answer for some in self.answers(requests) for answer in some]
        while len(answers) < len(requests):
            answers += (answer for some in self.answers([]) for answer in some)
        return answers

    def close(self) -> None:
        idle = [slot.worker for slot in self._slots if slot.ready and not slot.job]
        try:
            # Left to exit by itself, a model can flush its files and hand back its licence.
            for worker in idle:
                worker.line.close()
            deadline = time.monotonic() + _SECONDS_TO_EXIT
            for worker in idle:
                worker.process.join(max(deadline - time.monotonic(), 0))
        finally:
            while self._slots:
                self._slots.pop().worker.kill()

    def _recruit(self, count: int) -> None:
        while len(self._slots) < count:
            self._slots.append(_Slot())

    def _hand_out(self) -> None:
        for slot in self._slots:
            if self._jobs and slot.ready and not slot.job:
                with contextlib.suppress(ConnectionError):  # it died idle, and will be replaced
                    slot.worker.line.send(self._jobs[0])
                    slot.job, slot.began = self._jobs.popleft(), time.monotonic()

    def _listen(self) -> None:
        """Wait for a message, a death or a deadline, and deal with all that has happened."""
        deadline = min(slot.began for slot in self._slots) + self._timeout
        patience = min(deadline - time.monotonic(), _PULSE_SECONDS)
        spoke = wait([slot.worker.line for slot in self._slots], max(patience, 0))
        now = time.monotonic()
        for slot in list(self._slots):
            if slot.worker.line in spoke:
                self._hear(slot)
            elif not slot.worker.process.is_alive():
                self._bury(slot)
            elif now - slot.began >= self._timeout and not slot.worker.line.poll():
                message = f"The call took longer than the timeout of {self._timeout:g} s"
                self._replace(slot, "timeout", message)

    def _hear(self, slot: _Slot) -> None:
        try:
            message = slot.worker.line.recv()
            if message == STARTED:
                slot.worker.line.send_bytes(self._packed)
        except (EOFError, OSError):
            self._bury(slot)
            return
        if isinstance(message, ModelError):
            raise message
        slot.ready |= message == READY
        if isinstance(message, list):
            self._answers += message
            slot.job, slot.began = (), math.inf

    def _bury(self, slot: _Slot) -> None:
        process = slot.worker.process
        process.join(_SECONDS_TO_EXIT)
        status = process.exitcode
        allow_for_shutdown(status or 0)
        ending = "stopped answering" if status is None else describe_exit(status)
        if not slot.ready:
            raise ModelError(
                f"A worker {ending} before its first call. Check that log_prob can be loaded in "
                f"a fresh process, and that there is memory for each worker.\n{slot.worker.stack()}"
            )
        self._replace(slot, "crash", f"The worker {ending}")

    def _replace(self, slot: _Slot, kind: str, message: str) -> None:
        if len(slot.job) == 1:
            failure = CallFailed(kind, message, slot.worker.stack())
            self._answers.append(interpret(slot.job[0], failure, time.monotonic() - slot.began))
        else:  # one bad point must not condemn the others
            self._jobs.extendleft([request] for request in slot.job)
        slot.worker.kill()
        self._slots.remove(slot)
        self._slots.append(_Slot())
