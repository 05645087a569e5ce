"""From the `workers`, `pool` and `timeout` arguments to a way of making calls."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from ..core.errors import InputError
from ..core.records import Answer, Request
from ..problem.problem import whole_number
from . import jax_settings
from .blackbox import BlackBox
from .parcels import Host
from .pools import ExecutorPool, MapPool
from .shipping import pack
from .workers import Workers

_ASSUMED_POOL_SIZE = 32


class Evaluator(Protocol):
    def answers(self, requests: Sequence[Request]) -> Iterator[list[Answer]]:
        """Take on `requests`, and give answers as they come, until there is room for more."""

    def close(self) -> None:
        """Drop the calls in flight, and end every process that was started."""


class InProcess:
    def __init__(self, box: BlackBox) -> None:
        self._box = box

    def answers(self, requests: Sequence[Request]) -> Iterator[list[Answer]]:
        for job in [requests] if self._box.vectorize else ([request] for request in requests):
            yield list(self._box.answers(job))

    def close(self) -> None:
        pass


def choose_evaluator(
    box: BlackBox, workers: int, pool: Any, timeout: float | None, noisy: bool
) -> Evaluator:
    workers, timeout = whole_number("workers", workers, least=1), _parse_timeout(timeout)
    jax = jax_settings.current()
    if pool is None:
        if workers == 1 and timeout is None:
            return InProcess(box)
        return Workers(pack(box, noisy), jax, workers, timeout, box.vectorize)
    host = Host(box, timeout, jax, noisy)
    size = workers if workers > 1 else _ASSUMED_POOL_SIZE
    if hasattr(pool, "get_executor"):  # Dask's client, which would run equal jobs only once
        pool = pool.get_executor(pure=False)
    if hasattr(pool, "submit"):
        return ExecutorPool(pool, host, size)
    if hasattr(pool, "map"):
        return MapPool(pool, host, size)
    raise InputError(
        f"pool is of type {type(pool).__name__}, which has neither submit nor map. Pass an "
        "executor, a Dask client or a pool; or, for processes on this machine, workers=N."
    )


def _parse_timeout(timeout: Any) -> float | None:
    if timeout is None or timeout == math.inf:
        return None
    if not isinstance(timeout, numbers.Real) or not float(timeout) > 0:
        raise InputError(f"timeout is {timeout!r}. Give the seconds that one call may take.")
    return float(timeout)
