"""A job for the user's pool, in a form that any pool can send."""

from __future__ import annotations

import functools
import threading
import uuid
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.records import Answer, Request
from . import jax_settings
from .blackbox import BlackBox
from .shipping import pack, pack_answers, unpack
from .workers import Workers

_SMALL_BYTES = 50_000  # a black box this small goes with every job
_MOST_VISITORS = 4  # black boxes that a pool's process keeps between jobs


class Host:
    """A black box in the process that calls it. `jax` holds the user's settings of JAX."""

    def __init__(
        self, box: BlackBox, timeout: float | None, jax: dict[str, Any], noisy: bool = False
    ) -> None:
        self.box, self.timeout, self.jax, self._noisy = box, timeout, jax, noisy
        self.key = uuid.uuid4().hex
        self._guards: list[Workers] = []
        self._idle_guards: deque[Workers] = deque()
        self._closed = False

    @functools.cached_property
    def packed(self) -> bytes:
        with jax_settings.applied(self.jax):
            return pack(self.box, self._noisy)

    def answer(self, requests: Sequence[Request], isolated: bool = False) -> list[Answer]:
        """An `isolated` job may crash without harm to this process."""
        if self._closed:  # `map` has no way to cancel what is queued
            return []
        with jax_settings.applied(self.jax):
            if self.timeout is None and not isolated:
                return list(self.box.answers(requests))
            # No pool can end a single call, so it is made in a process that we can end.
            try:
                guard = self._idle_guards.pop()
            except IndexError:
                guard = Workers(self.packed, self.jax, 1, self.timeout, self.box.vectorize)
                self._guards.append(guard)
            answers = guard.answer_all(requests)
        self._idle_guards.append(guard)
        return answers

    def close(self) -> None:
        self._closed = True
        while self._guards:
            self._guards.pop().close()


class Parcel:
    """A pool of threads opens this as it is. A pool that pickles it delivers a `_Shipped`."""

    def __init__(self, host: Host, requests: Sequence[Request], laden: bool = False) -> None:
        self.host, self.requests, self.laden, self.isolated = host, requests, laden, False

    def open(self) -> list[Answer] | bytes | None:
        return self.host.answer(self.requests, self.isolated)

    def __reduce__(self) -> tuple[Any, ...]:
        host = self.host
        packed = host.packed if self.laden or len(host.packed) < _SMALL_BYTES else None
        return _Shipped, (host.key, packed, host.timeout, host.jax, self.requests, self.isolated)


_visitors: dict[str, Host] = {}
_visitors_lock = threading.Lock()


@dataclass(eq=False, repr=False)
class _Shipped:
    key: str
    packed: bytes | None
    timeout: float | None
    jax: dict[str, Any]
    requests: Sequence[Request]
    isolated: bool

    def open(self) -> bytes | None:
        """The answers; or None, to ask for the parcel again with the black box in it."""
        with jax_settings.applied(self.jax):
            with _visitors_lock:
                if (host := _visitors.get(self.key)) is None:
                    if self.packed is None:
                        return None
                    host = _visitors[self.key] = Host(unpack(self.packed), self.timeout, self.jax)
                    if len(_visitors) > _MOST_VISITORS:
                        del _visitors[next(iter(_visitors))]
            return pack_answers(host.answer(self.requests, self.isolated))


def open_parcel(parcel: Parcel) -> tuple[int, list[Answer] | bytes | None]:
    """What the pool runs. The id says which parcel the outcome is of."""
    return parcel.requests[0].id, parcel.open()
