"""Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import contextlib
import json
import math
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from ..core.errors import LeapfitError, LeapfitWarning
from .remedies import in_command_terms

FAILED, NOT_CONVERGED, INTERRUPTED = 1, 3, 130


def say(message: str) -> None:
    print(f"leapfit: {in_command_terms(message)}", file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(_plain(value), allow_nan=False, default=str))  # as for a date


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Errors and warnings that are meant for the user come as a message, with no traceback."""
    with warnings.catch_warnings():
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
            if issubclass(category, LeapfitWarning):
                say(f"warning: {message}")
            else:
                usual(message, category, *place)

        warnings.showwarning = show  # type: ignore[assignment]
        warnings.simplefilter("default", LeapfitWarning)
        try:
            yield
        except (LeapfitError, OSError, MemoryError) as error:
            say(f"error: {str(error).rstrip() or 'There is not enough memory.'}")
            raise SystemExit(FAILED) from None


@contextlib.contextmanager
def results_only() -> Iterator[None]:
    """What the user's model prints goes to standard error, from workers and compiled code too."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
