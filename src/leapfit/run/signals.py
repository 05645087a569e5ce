"""Ctrl-C, SIGTERM and `max_time`: stop at once, but never between a call's end and keeping it."""

from __future__ import annotations

import contextlib
import math
import numbers
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

from ..core.errors import InputError

_DEFAULTS: dict[signal.Signals, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}
_ALARM = getattr(signal, "SIGALRM", None)  # which Windows lacks
# The time left for ending the workers and making the result.
_SPARE_SHARE, _MOST_SPARE_SECONDS = 0.05, 30


def parse_deadline(max_time: Any) -> float:
    """When to stop, on the clock of `time.monotonic`."""
    if max_time is None:
        return math.inf
    is_number = isinstance(max_time, numbers.Real) and not isinstance(max_time, bool)
    if not is_number or not float(max_time) > 0:
        raise InputError(f"max_time is {max_time!r}. Give the seconds that the run may take.")
    seconds = float(max_time)
    return time.monotonic() + seconds - min(_SPARE_SHARE * seconds, _MOST_SPARE_SECONDS)


class Stop:
    """A block that a signal or the deadline leaves quietly. The user's own handlers stay."""

    def __init__(self, deadline: float = math.inf) -> None:
        self.signal: int | None = None
        self.out_of_time = False
        self._deadline, self._has_alarm = deadline, False
        self._deferring = False
        self._taken: list[signal.Signals] = []

    def __enter__(self) -> Stop:
        if threading.current_thread() is threading.main_thread():
            self._taken = [s for s, default in _DEFAULTS.items() if signal.getsignal(s) is default]
            self._set_alarm()
        for number in self._taken:
            signal.signal(number, self._handle)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> bool:
        self._deferring = True
        if self._has_alarm:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
        for number in self._taken:
            signal.signal(number, _DEFAULTS[number])
        if isinstance(error, KeyboardInterrupt) and not self.out_of_time:
            self.signal = self.signal or signal.SIGINT
        # Libraries that are interrupted raise all sorts of things.
        return self.signal is not None or self.out_of_time

    def unless_time_for(self, seconds: float) -> None:
        """Leave the block, if so long a wait would pass the deadline."""
        if time.monotonic() + seconds >= self._deadline:
            self.out_of_time = True
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """Finish this block, unless a second signal insists."""
        # A model with a bare `except` swallows the interrupt, and its answer is then worthless.
        self._check()
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
        self._check()

    def _check(self) -> None:
        if self.signal or self.out_of_time:
            raise KeyboardInterrupt

    def _set_alarm(self) -> None:
        left = self._deadline - time.monotonic()
        # A timer overflows past some years.
        if _ALARM and 0 < left < 1e8 and signal.getsignal(_ALARM) is signal.SIG_DFL:
            self._has_alarm = True
            signal.signal(_ALARM, self._ring)
            signal.setitimer(signal.ITIMER_REAL, max(left, 0.01))

    def _ring(self, number: int, frame: Any) -> None:
        if not self.out_of_time:
            self.out_of_time = True
            if not self._deferring:
                raise KeyboardInterrupt

    def _handle(self, number: int, frame: Any) -> None:
        first, self.signal = self.signal is None, number
        if not (first and self._deferring):
            raise KeyboardInterrupt
