"""What a result gets from its run: why that stopped, and its surrogate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.calls import Calls
from ..core.free import FreeCoordinates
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
    ending: str | None = None,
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
        ending = ending or "The run has not finished."
    if not report.draws.size:
        # What the method doubts in mid-warm-up is no news, and nothing can be said of the draws.
        moot = [doubt for doubt in report.doubts if not done or "the draws" in doubt]
        verdict = replace(verdict, doubts=tuple(d for d in verdict.doubts if d not in moot))
    return Result(space, calls, report, verdict, ending, interrupted, surrogate)


def in_user_units(
    surrogate: Callable[[], Any], coordinates: FreeCoordinates | None
) -> Callable[[], Any]:
    """Both give a log-density, or None. Nothing leads back from the user's units to a cube."""
    if coordinates is None:
        return surrogate

    def found() -> Any:
        if coordinates.is_cube or (log_q := surrogate()) is None:
            return None

        def log_density(x: np.ndarray) -> np.ndarray:
            z, values = coordinates.inward(x, between=True), np.full(len(x), -np.inf)
            if (inside := coordinates.space.contains(coordinates.space.wrap(z))).any():
                values[inside] = log_q(z[inside]) - coordinates.log_jacobian(z[inside])
            return values

        return log_density

    return found
