"""The user's function, and what to make of whatever it returns or raises."""

from __future__ import annotations

import inspect
import math
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.axes import axes_of
from ..core.errors import InputError, ModelError
from ..core.outputs import MAX_OUTPUTS
from ..core.records import Answer, Failure, Request


class CallFailed(ModelError):
    """A failure outside Python, where a traceback of ours would tell the user nothing."""

    def __init__(self, kind: str, message: str, details: str = "") -> None:
        super().__init__(kind, message, details)
        self.kind, self.message, self.details = kind, message, details

    def __str__(self) -> str:
        return self.message


SIMULATOR = "The simulator"  # the name of a black box that returns outputs


class BlackBox:
    """A function with its extra arguments, called as emcee would call it."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        vectorize: bool = False,
        name: str = "log_prob",
    ) -> None:
        if not callable(function):
            raise InputError(
                f"{name} is of type {type(function).__name__}, which cannot be called. "
                "Pass the function itself, not its value."
            )
        if not isinstance(args, tuple | list | None):
            raise InputError("args must be a tuple or a list. For one argument, write (data,).")
        self.function, self.args, self.kwargs = function, tuple(args or ()), dict(kwargs or {})
        self.vectorize, self.name = vectorize, name
        self.takes_rng = _has_free_rng(function, self.args, self.kwargs)

    def answers(self, requests: Sequence[Request]) -> Iterator[Answer]:
        """Evaluate here, giving each answer as soon as it is known."""
        if self.vectorize and requests:
            yield from self._together(requests)
        else:
            yield from map(self.answer, requests)

    def answer(self, request: Request) -> Answer:
        if self.vectorize:
            return self._together([request])[0]
        outcome, seconds = self.call(request.point.copy(), request.seed)
        return interpret(request, outcome, seconds, self.name)

    def _together(self, requests: Sequence[Request]) -> list[Answer]:
        count = len(requests)
        outcome, seconds = self.call(np.array([r.point for r in requests]), requests[0].seed)
        if isinstance(outcome, Exception) and count > 1:
            # One bad point must not condemn the others.
            return [self.answer(request) for request in requests]
        split = _split_outputs if self.name == SIMULATOR else _split
        outcomes = [outcome] if isinstance(outcome, Exception) else split(outcome, count)
        return [
            interpret(request, each, seconds / count, self.name)
            for request, each in zip(requests, outcomes, strict=True)
        ]

    def call(self, x: np.ndarray, seed: int) -> tuple[Any, float]:
        extra = {"rng": np.random.default_rng(seed)} if self.takes_rng else {}
        began = time.perf_counter()
        try:
            outcome = self.function(x, *self.args, **self.kwargs, **extra)
        except Exception as error:
            # Drop this frame, so that the traceback is the user's own.
            outcome = error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
        return outcome, time.perf_counter() - began


def interpret(
    request: Request, outcome: Any, seconds: float = 0.0, name: str = "log_prob"
) -> Answer:
    """Read a value, a tuple of a value and blobs, a simulator's outputs, or an exception."""

    def failed(kind: str, message: str, trace: str = "") -> Answer:
        # A message may quote a file name that is not Unicode, which tables cannot hold.
        texts = (text.encode(errors="backslashreplace").decode() for text in (message, trace))
        failure = Failure(request.point, kind, *texts)
        return Answer(request.id, math.nan, None, failure, seconds)

    if isinstance(outcome, CallFailed):
        trace = outcome.details and f"{outcome.message}\n{outcome.details}"
        return failed(outcome.kind, outcome.message, trace)
    if isinstance(outcome, BaseException):
        message = f"{type(outcome).__name__}: {outcome}"
        return failed("exception", message, "".join(traceback.format_exception(outcome)))
    if name == SIMULATOR:
        return Answer(request.id, 0.0, None, None, seconds, _as_outputs(outcome), _axes(outcome))
    raw, *blobs = outcome if isinstance(outcome, tuple) and outcome else (outcome,)
    value = _as_float(raw, name)
    if math.isnan(value):
        return failed("nan", f"{name} returned NaN")
    if value == math.inf:
        return failed("inf", f"{name} returned +inf")
    # Models often reuse their output arrays.
    blobs = [blob.copy() if isinstance(blob, np.ndarray) else blob for blob in blobs]
    blob = tuple(blobs) if len(blobs) > 1 else next(iter(blobs), None)
    return Answer(request.id, value, blob, None, seconds)


def share(requests: Sequence[Request], ways: int) -> list[Sequence[Request]]:
    """At most `ways` jobs of about equal size."""
    return [requests[i::ways] for i in range(min(ways, len(requests)))]


def one_point(x: ArrayLike, caller: str) -> list[float]:
    point = np.array(x, dtype=float, ndmin=1)
    if point.ndim > 1:
        raise InputError(f"A {caller} takes one point at a time. Leave vectorize out.")
    return point.tolist()


def _as_float(raw: Any, name: str) -> float:
    if isinstance(raw, float):
        return float(raw)
    if np.ma.is_masked(raw):
        return math.nan
    value = np.array(raw, dtype=object if isinstance(raw, list) else None)
    if value.size != 1:
        raise ModelError(
            f"{name} returned an array of shape {value.shape}, not one number. If those are "
            "residuals or a model's outputs, pass the function as simulator=, with a log_prob(x, "
            "outputs) that compares them: that takes far fewer calls. To keep other values as "
            "blobs, return a tuple with the log-density first."
        )
    if isinstance(value.item(), bool) or not isinstance(value.item(), int | float | np.floating):
        raise ModelError(
            f"{name} returned {raw!r:.60}, not a real number. "
            "Return the log-density on every path through the function."
        )
    return float(value.item())


def _as_outputs(raw: Any) -> Any:
    """A copy as floats, since models often reuse their arrays."""

    def floats(part: Any) -> np.ndarray:
        try:
            if part is None or isinstance(part, str) or np.iscomplexobj(part):
                raise TypeError
            return (
                np.ma.filled(part.astype(float), np.nan)
                if np.ma.isMA(part)
                else np.array(part, float)
            )
        except (TypeError, ValueError):
            raise ModelError(
                f"The simulator returned {part!r:.60}, which is not an array of real numbers. "
                "Return one array, or a dict of arrays if their shapes differ. Give the real and "
                "imaginary parts of complex numbers apart."
            ) from None

    raw = _by_column(raw)
    outputs = {k: floats(v) for k, v in raw.items()} if isinstance(raw, Mapping) else floats(raw)
    size = sum(part.size for part in (outputs.values() if isinstance(outputs, dict) else [outputs]))
    if not 0 < size <= MAX_OUTPUTS:
        raise ModelError(
            f"The simulator returned {size:,} numbers, and it must be from 1 to {MAX_OUTPUTS:,}. "
            "Return just those that log_prob compares with data, or bin them."
        )
    return outputs


def _axes(raw: Any) -> Any:
    """The labels that `_as_outputs` drops."""
    if not isinstance(parts := _by_column(raw), Mapping):
        return axes_of(raw)
    return {key: axes for key, part in parts.items() if (axes := axes_of(part))} or None


def _by_column(raw: Any) -> Any:
    """As an array, a table would lose its headings, and could meet the data in another order."""
    headings = list(getattr(raw, "columns", ()))
    if any(isinstance(heading, str) for heading in headings) and len(set(headings)) == len(
        headings
    ):
        return {heading: raw[heading] for heading in headings}
    return np.asarray(raw) if headings else raw


def _split_outputs(outcome: Any, count: int) -> list[Any]:
    if not isinstance(outcome := _by_column(outcome), Mapping):
        return _split(list(outcome) if isinstance(outcome, tuple) else outcome, count)
    columns = [_split_outputs(column, count) for column in outcome.values()]
    return [dict(zip(outcome, row, strict=True)) for row in zip(*columns, strict=True)]


def _split(outcome: Any, count: int) -> list[Any]:
    """One outcome for each point: from a sequence of them, or from a tuple of columns."""
    is_columns = isinstance(outcome, tuple) and outcome and not isinstance(outcome[0], tuple)
    columns = outcome if is_columns and np.ndim(outcome[0]) else (outcome,)
    for column in columns:
        length = sum(1 for _ in column) if np.iterable(column) else None
        if length != count:
            got = "one value" if length is None else f"{length} values"
            raise ModelError(
                f"With vectorize=True, the model was given {count} points as rows, and returned "
                f"{got}. Return one for each row, or leave vectorize out."
            )
    return list(columns[0]) if len(columns) == 1 else list(zip(*columns, strict=True))


def _has_free_rng(function: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> bool:
    try:
        signature = inspect.signature(function)
        given = signature.bind_partial(None, *args, **kwargs).arguments
    except (TypeError, ValueError):  # a compiled function has no signature
        return False
    return "rng" in signature.parameters and "rng" not in given
