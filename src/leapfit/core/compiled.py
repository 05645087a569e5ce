"""`jax.jit`, set to compile quickly. In a short run or fit, compiling takes most of the time."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax


def quick_jit(jit: Any = jax.jit, **settings: Any) -> Callable[[Any], Callable[..., Any]]:
    """A decorator, for functions that are never called from inside another compiled one."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        # Finding the options starts JAX's backend, so it waits for the first call.
        compiled = functools.cache(lambda: jit(function, **settings, **_options()))
        return functools.wraps(function)(lambda *args: compiled()(*args))

    return decorate


@contextlib.contextmanager
def on_cpu_in_double() -> Iterator[None]:
    """For a surrogate's code. It gains nothing from a GPU, whose memory the model may need."""
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield


@functools.cache
def _options() -> dict[str, Any]:
    # XLA's older CPU emitters compile in about two thirds of the time, and run as fast.
    options: dict[str, Any] = {"compiler_options": {"xla_cpu_use_fusion_emitters": False}}
    try:
        jax.jit(lambda: 0, **options).lower().compile()
    except jax.errors.JaxRuntimeError:  # a release without that option
        return {}
    return options
