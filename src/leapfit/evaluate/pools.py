"""Calls on the user's own pool: an executor, a Dask client, or anything with `map`."""

from __future__ import annotations

import contextlib
import pickle
import queue
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from ..core.errors import LeapfitError, ModelError
from ..core.records import Answer, Request
from .blackbox import CallFailed, interpret, share
from .parcels import Host, Parcel, open_parcel

_JOBS_PER_WORKER = 8  # in one `map`: with more the workers idle less, and a kill loses more


class _Pool:
    def __init__(self, pool: Any, host: Host, size: int) -> None:
        self._pool, self._host, self._size = pool, host, size
        self._unsent: deque[Parcel] = deque()

    def close(self) -> None:
        """The pool is the user's, and stays open."""
        self._host.close()

    def _wrap(self, requests: Sequence[Request]) -> None:
        jobs = share(requests, self._size if self._host.box.vectorize else len(requests))
        self._unsent += (Parcel(self._host, job) for job in jobs)

    def _read(self, parcel: Parcel, outcome: list[Answer] | bytes | None) -> list[Answer]:
        if outcome is None:
            self._unsent.append(Parcel(self._host, parcel.requests, laden=True))
            return []
        return pickle.loads(outcome) if isinstance(outcome, bytes) else outcome


class ExecutorPool(_Pool):
    def __init__(self, pool: Any, host: Host, size: int) -> None:
        super().__init__(pool, host, size)
        self._sent: dict[Future, Parcel] = {}
        self._isolating = False  # once a worker has died, the model cannot kill another
        self._finished: queue.SimpleQueue[Future] = queue.SimpleQueue()

    def answers(self, requests: Sequence[Request]) -> Iterator[list[Answer]]:
        self._wrap(requests)
        answers: list[Answer] = []
        while not answers and (self._unsent or self._sent):
            try:
                with _blame_pool():
                    self._send()
                    answers += self._collect(self._finished.get())
                    while not self._finished.empty():
                        answers += self._collect(self._finished.get())
            except LeapfitError:
                yield answers
                raise
        yield answers

    def close(self) -> None:
        for future in self._sent:
            future.cancel()
        super().close()

    def _send(self) -> None:
        """A long batch takes a while to send, and finished calls must not wait for all of it."""
        if self._isolating and not all(parcel.isolated for parcel in self._sent.values()):
            return  # one of those could take an isolated job down with it
        enough = len(self._sent) + self._size
        while self._unsent and (len(self._sent) < enough or self._finished.empty()):
            self._unsent[0].isolated = self._isolating
            future = self._pool.submit(open_parcel, self._unsent[0])
            self._sent[future] = self._unsent.popleft()
            future.add_done_callback(self._finished.put)

    def _collect(self, future: Future) -> list[Answer]:
        parcel, error = self._sent.pop(future), future.exception()
        # Of all pools, only Dask outlives a crash. It blames every job that the worker held.
        if type(error).__name__ != "KilledWorker":
            return self._read(parcel, future.result()[1])
        if not parcel.isolated:
            self._isolating = True
            self._unsent.append(Parcel(self._host, parcel.requests))
            return []
        return [interpret(request, CallFailed("crash", str(error))) for request in parcel.requests]


class MapPool(_Pool):
    def answers(self, requests: Sequence[Request]) -> Iterator[list[Answer]]:
        self._wrap(requests)
        # multiprocessing's pools can give each outcome as it comes.
        streams = hasattr(self._pool, "imap_unordered")
        spread = self._pool.imap_unordered if streams else self._pool.map
        while self._unsent:
            count = min(len(self._unsent), _JOBS_PER_WORKER * self._size)
            sent = {p.requests[0].id: p for p in (self._unsent.popleft() for _ in range(count))}
            with _blame_pool():
                for id, outcome in spread(open_parcel, list(sent.values())):
                    yield self._read(sent.pop(id), outcome)
                if sent:
                    raise ValueError(f"its map gave no result for {len(sent)} of {count} items")


@contextlib.contextmanager
def _blame_pool() -> Iterator[None]:
    """The model's own exceptions come back as answers, so any other is the pool's."""
    try:
        yield
    except LeapfitError:
        raise
    except Exception as error:
        raise ModelError(
            f"The pool failed with {type(error).__name__}: {error}. Check that it is open, and "
            "that its workers have leapfit installed. If the model crashed it, pass timeout=, "
            "which makes each call in a process of its own."
        ) from error
