"""Ctrl-C and SIGTERM: stop at once, but never between finishing a call and keeping it."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

_DEFAULTS: dict[signal.Signals, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


class Stop:
    """A block that either signal leaves quietly. The user's own handlers stay in place."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._deferring = False
        self._taken: list[signal.Signals] = []

    def __enter__(self) -> Stop:
        if threading.current_thread() is threading.main_thread():
            self._taken = [s for s, default in _DEFAULTS.items() if signal.getsignal(s) is default]
        for number in self._taken:
            signal.signal(number, self._handle)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> bool:
        for number in self._taken:
            signal.signal(number, _DEFAULTS[number])
        if isinstance(error, KeyboardInterrupt):
            self.signal = self.signal or signal.SIGINT
        # Libraries that are interrupted raise all sorts of things.
        return self.signal is not None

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
        if self.signal:
            raise KeyboardInterrupt

    def _handle(self, number: int, frame: Any) -> None:
        first, self.signal = self.signal is None, number
        if not (first and self._deferring):
            raise KeyboardInterrupt
