"""Why a run stopped, as part of its result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..core.calls import Calls
from ..core.records import Limits, Report
from ..core.space import Space
from ..results.result import Result
from ..results.verdict import Verdict


def conclude(
    space: Space,
    calls: Calls,
    report: Report,
    verdict: Verdict,
    limits: Limits,
    done: bool,
    surrogate: Callable[[], Any],
    interrupted: bool = False,
) -> Result:
    if interrupted:
        ending = "The run was interrupted."
    elif done:
        ending = f"The budget of {limits.max_evals:,} calls ended first. Raise max_evals."
    else:
        ending = "The run has not finished."
    return Result(space, calls, report, verdict, ending, interrupted, surrogate)
