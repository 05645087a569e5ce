"""A model behind a UM-Bridge server.

The protocol is spoken here because the `umbridge` client cannot read a log-density of -inf.
"""

from __future__ import annotations

import functools
import json
import re
import urllib.error
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError, ModelError
from .blackbox import CallFailed, one_point

# The Python server writes inf and nan as Python prints them, which is not JSON.
_STRING_OR_BARE_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|\b(inf|nan)\b')
_JSON_WORDS = {"inf": "Infinity", "nan": "NaN"}


class UMBridge:
    """A UM-Bridge model as `log_prob`. The server is first contacted at the first call.

    The parameters fill the model's inputs in order. Its first output is the log-density, and any
    others are kept as blobs.

    >>> leapfit.sample(leapfit.UMBridge("http://localhost:4242", "posterior"), x0, workers=8)

    Args:
        url: The server's address.
        name: The model. May be left out if the server has only one.
        config: Sent with each call.
    """

    def __init__(
        self, url: str, name: str | None = None, *, config: Mapping[str, Any] | None = None
    ) -> None:
        if not isinstance(url, str) or not url.startswith(("http://", "https://")):
            raise InputError(f"The address is {url!r}. Give one like 'http://localhost:4242'.")
        self._url, self._name, self._config = url.rstrip("/"), name, dict(config or {})
        try:
            json.dumps(self._config, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"config is not JSON: {error}. Use plain numbers and lists.") from None

    def __call__(self, x: ArrayLike) -> float | tuple[Any, ...]:
        point, (model, sizes) = one_point(x, "UMBridge"), self._model
        if len(point) != sum(sizes):
            raise ModelError(
                f"The model {model['name']!r} takes {sum(sizes)} parameters, and was given "
                f"{len(point)}. Give x0 one value for each."
            )
        inputs = [part.tolist() for part in np.split(np.array(point), np.cumsum(sizes)[:-1])]
        outputs = self._send("Evaluate", model | {"input": inputs})["output"]
        first, *blobs = (np.array(output, dtype=float) for output in outputs)  # null becomes NaN
        if first.size != 1:
            raise ModelError(
                f"The first output of the model {model['name']!r} has {first.size} numbers. Name "
                "a model that gives the log-density, or write a log_prob around this one."
            )
        return (first.item(), *blobs) if blobs else first.item()

    def __repr__(self) -> str:
        return f"leapfit.UMBridge({self._url!r}, {self._name!r})"

    @functools.cached_property
    def _model(self) -> tuple[dict[str, Any], list[int]]:
        """What identifies the model in a request, and the sizes of its inputs."""
        names = self._send("Info")["models"]
        name = names[0] if self._name is None and len(names) == 1 else self._name
        if name not in names:
            raise ModelError(f"{self._url} has the models {names}. Give one of them as the name.")
        model = {"name": name, "config": self._config}
        return model, self._send("InputSizes", model)["inputSizes"]

    def _send(self, route: str, body: dict[str, Any] | None = None) -> Any:
        request = urllib.request.Request(
            f"{self._url}/{route}",
            None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        try:
            with urllib.request.urlopen(request) as response:
                text = response.read().decode(errors="replace")
        except urllib.error.HTTPError as error:
            with error:
                said = error.read(2_000).decode(errors="replace").strip()
            raise CallFailed("exception", f"{self._url} answered {error.code}: {said}") from None
        except (OSError, HTTPException) as error:
            message = f"{self._url} did not answer: {error}. Check that the server is running."
            raise CallFailed("crash", message) from None
        try:
            reply = json.loads(
                _STRING_OR_BARE_WORD.sub(lambda m: _JSON_WORDS.get(m[1], m[0]), text)
            )
        except ValueError:
            reply = None
        if not isinstance(reply, dict) or "error" in reply:
            raise CallFailed("exception", f"{self._url}/{route} answered {text!r:.300}")
        return reply
