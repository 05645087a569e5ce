"""Why a run stopped, as part of its result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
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
        if not limits.approximate and limits.max_evals < limits.ess + 1_000:
            ending += (
                " Or pass approximate=True, for the surrogate's draws: with the same store, that "
                "takes only the few calls that measure its error."
            )
    else:
        ending = "The run has not finished."
    if not report.draws.size:
        # What the method doubts in mid-warm-up is no news, and nothing can be said of the draws.
        moot = [doubt for doubt in report.doubts if not done or "the draws" in doubt]
        verdict = replace(verdict, doubts=tuple(d for d in verdict.doubts if d not in moot))
    return Result(space, calls, report, verdict, ending, interrupted, surrogate)
