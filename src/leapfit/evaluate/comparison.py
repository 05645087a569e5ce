"""The cheap half of a model in two parts: `log_prob(x, outputs)`. It runs in this process."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.axes import Misordered, Traced
from ..core.errors import InputError, ModelError
from ..core.outputs import Layout
from ..core.records import Answer, Failure, Request
from .blackbox import BlackBox, CallFailed, interpret


class Comparison:
    def __init__(
        self,
        log_prob: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        log_prior: Callable[[np.ndarray], float] | None = None,
        data: Any = None,
    ) -> None:
        """`data` are those of a ready likelihood, to be kept with the run."""
        box = BlackBox(log_prob, args, kwargs)
        self.function, self._args, self._kwargs = log_prob, box.args, box.kwargs
        self._takes_rng = BlackBox(log_prob, (None, *box.args), kwargs).takes_rng
        self._log_prior, self.data = log_prior, data
        self.layout: Layout | None = None  # known from the first outputs on
        self._has_traced = False
        _check_signature(log_prob, box.args, box.kwargs)

    def answer(self, request: Request, simulated: Answer) -> tuple[Answer, ModelError | None]:
        """Of a true call, whose `request` holds all parameters; and an error that ends the run."""

        def failed(failure: Failure, outputs: Any = None) -> Answer:
            failure = dataclasses.replace(failure, point=request.point)
            return Answer(request.id, math.nan, None, failure, simulated.seconds, outputs)

        if simulated.failure:
            return failed(simulated.failure), None
        outputs = simulated.outputs
        if isinstance(outputs, np.ndarray) and outputs.size == 1 and not np.isfinite(outputs).any():
            # A lone NaN is a common way to give up. It stands for all the outputs.
            if self.layout is None:
                return failed(
                    Failure(request.point, "nan", f"The simulator returned {outputs}")
                ), None
            outputs = self.layout.unflatten(np.full(self.layout.size, outputs.item()))
        if simulated.axes:
            try:
                outputs = self._in_order(request, outputs, simulated.axes)
            except ModelError as error:
                return failed(Failure(request.point, "exception", str(error))), error
        layout = Layout.of(outputs)
        if layout != (self.layout or layout):
            message = f"The simulator returned {layout}, after {self.layout} in earlier calls."
            remedy = "Return the same shapes and keys every time, with NaN for a missing number."
            return failed(Failure(request.point, "exception", message)), ModelError(
                f"{message} {remedy}"
            )
        self.layout, flat = layout, layout.flatten(outputs)
        box = BlackBox(self.function, (layout.unflatten(flat.copy()), *self._args), self._kwargs)
        outcome, _ = box.call(request.point.copy(), request.seed)
        try:
            is_ours = isinstance(outcome, ModelError | InputError)  # from a ready likelihood
            if is_ours and not isinstance(outcome, CallFailed):
                raise ModelError(str(outcome))
            answer = interpret(request, outcome, simulated.seconds)
        except ModelError as error:
            return failed(Failure(request.point, "exception", str(error)), outputs), error
        if answer.failure and answer.failure.kind == "nan" and np.isnan(flat).any():
            return failed(
                Failure(request.point, "nan", "The simulator returned NaN"), outputs
            ), None
        return answer._replace(outputs=outputs), None

    def _in_order(self, request: Request, outputs: Any, axes: Any) -> Any:
        """Outputs that had these labels, in the order of a ready likelihood's data."""
        if hasattr(self.function, "_in_order"):
            return self.function._in_order(outputs, axes)
        if not self._has_traced:  # the user's own function may hand them on to a ready one
            traced: Any = (
                {key: Traced.of(part.copy(), axes.get(key)) for key, part in outputs.items()}
                if isinstance(outputs, Mapping)
                else Traced.of(outputs.copy(), axes)
            )
            box = BlackBox(self.function, (traced, *self._args), self._kwargs)
            if isinstance(error := box.call(request.point.copy(), request.seed)[0], Misordered):
                raise error
            self._has_traced = True
        return outputs

    def __call__(self, x: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The log-posterior of each row, given flat outputs from elsewhere. NaN on failure."""
        assert self.layout is not None
        function, args, kwargs = self.function, self._args, self._kwargs
        unflatten, values = self.layout.unflatten, np.full(len(x), np.nan)
        for i, (point, flat) in enumerate(zip(x.copy(), outputs.copy(), strict=True)):
            if self._takes_rng:  # a surrogate must be one fixed function
                kwargs = kwargs | {"rng": np.random.default_rng(0)}
            try:
                values[i] = _number(self._log_prior(point.copy())) if self._log_prior else 0.0
                if values[i] > -math.inf:
                    values[i] += _number(function(point, unflatten(flat), *args, **kwargs))
            except Exception:
                values[i] = math.nan
        return values


def _number(value: Any) -> float:
    if isinstance(value, float):
        return value
    return float(np.asarray(value[0] if isinstance(value, tuple) else value).item())


def _check_signature(log_prob: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> None:
    try:
        signature = inspect.signature(log_prob)
    except (TypeError, ValueError):  # a compiled function has none
        return
    try:
        signature.bind_partial(None, None, *args, **kwargs)
    except TypeError:
        raise InputError(
            f"With a simulator, log_prob is called as log_prob(x, outputs), but it takes "
            f"{signature}. Let it compare the outputs with your data, or use a ready one from "
            "leapfit.likelihoods. If it runs the model itself, leave simulator out."
        ) from None
