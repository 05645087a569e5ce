"""The facts of a run, which its summary, exports, pictures and report are made from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..core.calls import Calls
from ..core.records import Failure, Report
from ..core.space import Space
from .verdict import Verdict


class RunRecord(NamedTuple):
    space: Space
    calls: Calls  # may grow, if the run goes on
    n_evals: int
    failures: list[Failure]
    report: Report
    verdict: Verdict
    draws: np.ndarray  # (chains, draws, d)
    log_prob: np.ndarray  # (chains, draws)
    reasons: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self.space.names
