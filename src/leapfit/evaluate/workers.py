"""Calls shared among local workers. Each takes the next as soon as it is free."""

from __future__ import annotations

import contextlib
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Any

from ..core.errors import ModelError
from ..core.records import Answer, Request
from .blackbox import CallFailed, interpret, share
from .processes import allow_for_shutdown, describe_exit
from .worker import READY, READY_WITH_SERVER, STARTED, Worker

# The model's own children can hold a dead worker's pipe open, so silence is checked this often.
_PULSE_SECONDS = 1.0
_SECONDS_TO_EXIT = 2.0
_SECONDS_TO_START = 600.0  # or the timeout, if that is longer
_QUEUEING = (
    ". A UM-Bridge server may take one call at a time, and goes on with a call that was ended, so "
    "others wait behind it. Raise timeout, or lower workers to what the server runs at once"
)


@dataclass
class _Slot:
    worker: Worker = field(default_factory=Worker)
    ready: bool = False
    job: Sequence[Request] = ()
    began: float = field(default_factory=time.monotonic)  # its start or its job; inf while idle
    ahead: int = 0  # the calls that may be before this one in a server's queue


class Workers:
    def __init__(
        self, packed: bytes, jax: dict[str, Any], count: int, timeout: float | None, vectorize: bool
    ) -> None:
        self._packed, self._jax, self._count, self._vectorize = packed, jax, count, vectorize
        self._calls_server = False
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
                    slot.ahead = self._count - 1 if self._calls_server else 0

    def _listen(self) -> None:
        """Wait for a message, a death or a deadline, and deal with all that has happened."""
        deadline = min(slot.began + self._allowance(slot) for slot in self._slots)
        patience = min(deadline - time.monotonic(), _PULSE_SECONDS)
        spoke = wait([slot.worker.line for slot in self._slots], max(patience, 0))
        now = time.monotonic()
        for slot in list(self._slots):
            if slot.worker.line in spoke:
                self._hear(slot)
            elif not slot.worker.process.is_alive():
                self._bury(slot)
            elif now - slot.began >= self._allowance(slot) and not slot.worker.line.poll():
                self._time_out(slot)

    def _allowance(self, slot: _Slot) -> float:
        if slot.ready:
            return self._timeout
        return max(_SECONDS_TO_START, self._timeout if self._timeout < math.inf else 0)

    def _time_out(self, slot: _Slot) -> None:
        if not slot.ready:
            raise ModelError(
                f"A worker did not load log_prob within {self._allowance(slot):g} s. Check that it "
                "can be loaded in a fresh process, with no wait for input, a lock or other MPI "
                f"ranks. If it does need longer, pass a longer timeout.\n{slot.worker.stack()}"
            )
        message = f"The call took longer than the timeout of {self._timeout:g} s"
        self._replace(slot, "timeout", message + (_QUEUEING if self._calls_server else ""))

    def _hear(self, slot: _Slot) -> None:
        try:
            message = slot.worker.line.recv()
            if message == STARTED:
                slot.worker.line.send(self._jax)
                slot.worker.line.send_bytes(self._packed)
                slot.began = time.monotonic()  # it may have waited for us
        except (EOFError, OSError):
            self._bury(slot)
            return
        if isinstance(message, ModelError):
            raise message
        if message in (READY, READY_WITH_SERVER):
            slot.ready, slot.began = True, math.inf
            self._calls_server = message == READY_WITH_SERVER
        if isinstance(message, list):
            self._answers += message
            slot.job, slot.began = (), math.inf
            self._move_queue_up()

    def _move_queue_up(self) -> None:
        """A call that has been waiting for a server may begin only now, and so does its timeout."""
        for slot in self._slots:
            if slot.job and slot.ahead:
                slot.began, slot.ahead = time.monotonic(), slot.ahead - 1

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
