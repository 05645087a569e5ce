"""The facts of a run, which its summary, exports, pictures and report are made from."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..core.calls import Calls
from ..core.records import Failure, Report
from ..core.space import Space
from ..problem.evidence import UNKNOWN
from .verdict import Verdict


class Column(NamedTuple):
    """One derived quantity."""

    name: str
    draws: np.ndarray  # (chains, draws)
    best: float  # at the best call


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
    best: int | None  # the id of the call with the highest density
    labels: dict[str, str]
    blob_names: tuple[str, ...] = ()
    prior_is: str = UNKNOWN
    added: tuple[Column, ...] = ()  # derived after the run
    has_field: bool = False  # the method took some of the parameters for a Gaussian field

    @property
    def names(self) -> tuple[str, ...]:
        return self.space.names

    @property
    def is_from_cube(self) -> bool:
        """With `prior_transform`, whose density is unknown, and so is not in `log_prob`."""
        source = self.calls.source
        return bool(source is not None and source.coordinates and source.coordinates.is_cube)

    @property
    def has_blobs(self) -> bool:
        """At the draws. No call was made at an approximate one."""
        return bool(self.calls.blobs) and self.report.exact

    @property
    def marks(self) -> dict[str, Any]:
        """How far the draws can be trusted, for the metadata of whatever is made from them."""
        facts: dict[str, Any] = {"converged": self.verdict.converged, "exact": self.report.exact}
        if not self.report.exact and math.isfinite(self.report.surrogate_error):
            facts["surrogate_error"] = float(self.report.surrogate_error)
        return facts
