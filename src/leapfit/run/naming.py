"""Whether the names and labels that were given fit what the model returns."""

from __future__ import annotations

import warnings

import numpy as np

from ..core.calls import Calls
from ..core.errors import InputError, LeapfitWarning
from ..problem.derived import as_record, with_names
from ..problem.problem import Problem


def check_names(problem: Problem, calls: Calls) -> bool:
    """At the first call that worked, so that a slip wastes no run. False if there is none yet."""
    worked = np.flatnonzero(calls.rows["called"] & np.isfinite(calls.values()))
    if not len(worked):
        return False
    blob = calls.blobs.get(int(worked[0]))
    named = with_names(blob, problem.derived)
    if problem.derived and named is None:
        raise InputError(
            f"The derived names are {', '.join(problem.derived)}, but after the run's first "
            f"log-density the model returned {'nothing' if blob is None else f'{blob!r:.80}'}. "
            "Give a name for each value, in order."
        )
    keys = [key for key in as_record(named) or () if isinstance(key, str)]
    for key in keys:
        if key in problem.space.names:
            _warn(
                f"The model returns {key!r}, which is a parameter's name too, so it is shown with "
                "a trailing underscore. Give it another name."
            )
    for name in problem.labels.keys() - set(problem.space.names):
        # The parts of an array, or of a dict in the dict, are labelled as name_0 or name_key.
        if not any(name == key or name.startswith(f"{key}_") for key in keys):
            _warn(f"There is a label for {name!r}, but no quantity of that name. Check the name.")
    return True


def _warn(message: str) -> None:
    warnings.warn(message, LeapfitWarning, stacklevel=5)
