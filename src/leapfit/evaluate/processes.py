"""Ending other processes, and saying how they ended."""

from __future__ import annotations

import contextlib
import signal
import time

import psutil

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_WINDOWS_CTRL_C = 0xC000013A
_GRACE_SECONDS = 1.0


def kill_family(pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        head = psutil.Process(pid)
        for process in *head.children(recursive=True), head:
            with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                process.kill()


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def allow_for_shutdown(status: int) -> None:
    """Pause if a process ended as it would when the whole job is told to stop.

    A scheduler signals a job's processes one by one. The pause lets the sampler's own signal
    arrive first, so that the stopped call is not stored as the model's failure.
    """
    if -status in _STOP_SIGNALS or status - 128 in _STOP_SIGNALS or status == _WINDOWS_CTRL_C:
        time.sleep(_GRACE_SECONDS)
