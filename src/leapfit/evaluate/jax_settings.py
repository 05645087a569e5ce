"""The caller's settings of JAX, for a model in another thread or process. JAX is not imported."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

# Those that change a model's values, with their defaults. Each is a flag, a variable and a context.
_DEFAULTS = {
    "enable_x64": False,
    "default_matmul_precision": None,
    "default_prng_impl": "threefry2x32",
    "threefry_partitionable": True,
}


def current() -> dict[str, Any]:
    """Only what was changed, so that a pool keeps what its own initializer has set."""
    if (jax := sys.modules.get("jax")) is None:
        return {}
    values = {name: getattr(jax.config, f"jax_{name}", usual) for name, usual in _DEFAULTS.items()}
    return {name: value for name, value in values.items() if value != _DEFAULTS[name]}


@contextlib.contextmanager
def applied(settings: dict[str, Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, value in settings.items():
            if (context := getattr(sys.modules.get("jax"), name, None)) is not None:
                stack.enter_context(context(value))
            else:  # JAX reads this if the model imports it
                os.environ[f"JAX_{name.upper()}"] = str(value)
        yield
