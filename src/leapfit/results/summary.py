"""What the summary of a run says."""

from __future__ import annotations

import math

import numpy as np

from ..plots.summary import Digest, describe, format_rows
from .record import RunRecord


def digest(run: RunRecord) -> Digest:
    columns, notes = statistics(run) if run.draws.size else {}, run.notes
    evidence, error = run.report.log_evidence, run.report.log_evidence_error
    if math.isfinite(evidence):
        notes = (f"Log evidence: {evidence:.3f} +/- {error:.3f}", *notes)
    rows = format_rows(run.names, columns) if columns else []
    return Digest(_headline(run), run.reasons, list(columns), rows, notes)


def statistics(run: RunRecord) -> dict[str, np.ndarray]:
    verdict = run.verdict
    diagnostics = {name: getattr(verdict, name) for name in ("ess_bulk", "ess_tail", "r_hat")}
    return describe(run.space, run.draws.reshape(-1, len(run.names))) | diagnostics


def _headline(run: RunRecord) -> str:
    verdict = "Converged" if run.verdict.converged else "NOT converged"
    if not run.draws.size:
        return f"{verdict}: no draws from {run.n_evals:,} calls."
    return (
        f"{verdict}: {run.verdict.ess:,.0f} effective draws from {run.n_evals:,} calls "
        f"(acceptance {run.report.acceptance:.2f})."
    )
