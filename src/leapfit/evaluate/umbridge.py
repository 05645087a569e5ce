"""A model behind a UM-Bridge server.

The protocol is spoken here because the `umbridge` client cannot read a log-density of -inf.
"""

from __future__ import annotations

import base64
import copy
import functools
import json
import math
import re
import urllib.error
import urllib.parse
import urllib.request
import warnings
import weakref
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any, Self

import numpy as np
import tenacity
from numpy.typing import ArrayLike

from ..core.errors import InputError, LeapfitWarning, ModelError
from .blackbox import CallFailed, one_point

# The Python server writes inf and nan as Python prints them, which is not JSON.
_STRING_OR_BARE_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|\b(inf|nan)\b')
_JSON_WORDS = {"inf": "Infinity", "nan": "NaN"}
_LOWEST = -1e300  # stands for -inf, for servers that cannot write that

_PAUSES = 0.25, 0.5, 1, 2, 4, 8, 16  # in seconds, between the tries of one request
_GATEWAY_ERRORS = (502, 503, 504)  # a proxy's words for a server that it cannot reach
_MOST_LOST = 2  # requests in a row, after which the server is not waited for
_SHORTEST_SECRET = 5  # characters. To hide a shorter part of an address would garble messages

# Those in this process. A worker tells from them that its calls may have to queue.
clients: weakref.WeakSet[UMBridge] = weakref.WeakSet()


class _Unanswered(Exception):
    """The request may succeed if it is sent again."""


class _Address:
    """A server's URL. A token may be in its user, path or query, so only the host is ever shown."""

    def __init__(self, url: str) -> None:
        try:
            self._parts = parts = urllib.parse.urlsplit(url)
            is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except (ValueError, AttributeError):
            is_usable = False
        if not is_usable:
            raise InputError("The address is no HTTP URL. Give one like 'http://localhost:4242'.")

    def __str__(self) -> str:
        return f"{self._parts.scheme}://{self._parts.netloc.rpartition('@')[2]}"

    def request(self, route: str, body: dict[str, Any] | None) -> urllib.request.Request:
        parts = self._parts
        request = urllib.request.Request(
            f"{self}{parts.path.rstrip('/')}/{route}{parts.query and '?'}{parts.query}",
            None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        if parts.username is not None:  # a redirect may lead to another host
            request.add_unredirected_header("Authorization", f"Basic {self._credentials()}")
        return request

    def hidden_in(self, text: str) -> str:
        """A server's complaint may quote the request."""
        parts = self._parts
        pairs = [pair.rpartition("=")[2] for pair in parts.query.split("&")]
        pieces = [parts.username or "", parts.password or "", *parts.path.split("/"), *pairs]
        pieces += [*map(urllib.parse.unquote, pieces), self._credentials()]
        for piece in sorted(pieces, key=len, reverse=True):
            if len(piece) >= _SHORTEST_SECRET:
                text = text.replace(piece, "***")
        return text

    def _credentials(self) -> str:
        user = f"{self._parts.username or ''}:{self._parts.password or ''}"
        return base64.b64encode(urllib.parse.unquote_to_bytes(user)).decode()


class UMBridge:
    """A UM-Bridge model as `log_prob` or `simulator`. The server is first contacted when called.

    The parameters fill the model's inputs in order. As `log_prob`, its first output is the
    log-density, and any others are kept as blobs. As `simulator`, it gives `outputs(x)`.

    >>> leapfit.sample(leapfit.UMBridge("http://localhost:4242", "posterior"), x0, workers=8)

    Args:
        url: The server's address. A user and password in it are sent as basic authentication, and
            a query with each request. Messages show only its host and port.
        name: The model. May be left out if the server has only one.
        config: Sent with each call.
    """

    def __init__(
        self, url: str, name: str | None = None, *, config: Mapping[str, Any] | None = None
    ) -> None:
        self._address, self._name, self._config = _Address(url), name, dict(config or {})
        try:
            json.dumps(self._config, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"config is not JSON: {error}. Use plain numbers and lists.") from None
        self._lost, self._is_simulator = 0, False
        clients.add(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        clients.add(self)

    def __call__(self, x: ArrayLike) -> Any:
        if self._is_simulator:
            return self.outputs(x)
        outputs = self._evaluate(x)
        first, *blobs = (np.array(output, dtype=float) for output in outputs)  # null becomes NaN
        if first.size != 1:
            raise ModelError(
                f"The first output of the model {self._model[0]['name']!r} has {first.size} "
                "numbers. Name a model that gives the log-density, or pass this one as simulator=."
            )
        if outputs[0] == [None]:
            raise CallFailed(
                "nan",
                f"{self._address} gave null, which the C++ server writes for NaN, +inf and -inf "
                "alike, so the call counts as failed. For a density of zero, have it return "
                f"{_LOWEST:g}, or rule such points out with bounds or log_prior.",
            )
        value = -math.inf if first.item() <= _LOWEST else first.item()
        return (value, *blobs) if blobs else value

    def __repr__(self) -> str:
        return f"leapfit.UMBridge({str(self._address)!r}, {self._name!r})"

    def outputs(self, x: ArrayLike) -> np.ndarray | dict[str, np.ndarray]:
        """The model's output at `x`; for several, a dict of `output_0`, `output_1` and so on."""
        arrays = [np.array(output, dtype=float) for output in self._evaluate(x)]
        return arrays[0] if len(arrays) == 1 else {f"output_{i}": a for i, a in enumerate(arrays)}

    def _for_run(self, names: tuple[str, ...], simulator: bool) -> Self:
        """A copy for one role in a run. The protocol has no use for the names."""
        model = copy.copy(self)
        model._is_simulator = simulator
        return model

    def _evaluate(self, x: ArrayLike) -> list[list[float | None]]:
        point, (model, sizes) = one_point(x, "UMBridge"), self._model
        if len(point) != sum(sizes):
            raise ModelError(
                f"The model {model['name']!r} takes {sum(sizes)} parameters, and was given "
                f"{len(point)}. Give x0 one value for each."
            )
        inputs = [part.tolist() for part in np.split(np.array(point), np.cumsum(sizes)[:-1])]
        return self._send("Evaluate", model | {"input": inputs})["output"]

    @functools.cached_property
    def _model(self) -> tuple[dict[str, Any], list[int]]:
        """What identifies the model in a request, and the sizes of its inputs."""
        names = self._send("Info")["models"]
        name = names[0] if self._name is None and len(names) == 1 else self._name
        if name not in names:
            raise ModelError(
                f"{self._address} has the models {names}. Give one of them as the name."
            )
        model = {"name": name, "config": self._config}
        return model, self._send("InputSizes", model)["inputSizes"]

    def _send(self, route: str, body: dict[str, Any] | None = None) -> Any:
        request = self._address.request(route, body)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Unanswered),
            stop=tenacity.stop_after_attempt(1 if self._lost >= _MOST_LOST else 1 + len(_PAUSES)),
            wait=tenacity.wait_chain(*map(tenacity.wait_fixed, _PAUSES)),
            before_sleep=self._warn_of_retry,
            reraise=True,
        )
        lost, self._lost = self._lost, 0
        try:
            text = retrying(self._fetch, request)
        except _Unanswered as error:
            self._lost = lost + 1
            message = f"{self._address} did not answer: {error}. Check that the server is running."
            raise CallFailed("crash", message) from None
        try:
            reply = json.loads(
                _STRING_OR_BARE_WORD.sub(lambda m: _JSON_WORDS.get(m[1], m[0]), text)
            )
        except ValueError:
            reply = None
        if not isinstance(reply, dict) or "error" in reply:
            text = self._address.hidden_in(text)
            raise CallFailed("exception", f"{self._address}/{route} answered {text!r:.300}")
        return reply

    def _fetch(self, request: urllib.request.Request) -> str:
        try:
            with urllib.request.urlopen(request) as response:
                return response.read().decode(errors="replace")
        except urllib.error.HTTPError as error:
            with error:
                said = self._address.hidden_in(error.read(2_000).decode(errors="replace").strip())
            if error.code in _GATEWAY_ERRORS:
                raise _Unanswered(f"{error.code} {said}") from None
            raise CallFailed(
                "exception", f"{self._address} answered {error.code}: {said}"
            ) from None
        except (OSError, HTTPException) as error:
            raise _Unanswered(self._address.hidden_in(str(error))) from None

    def _warn_of_retry(self, state: tenacity.RetryCallState) -> None:
        if state.attempt_number == 1:
            message = f"{self._address} does not answer. Trying again, for {sum(_PAUSES):.0f} s."
            warnings.warn(message, LeapfitWarning, stacklevel=1)
