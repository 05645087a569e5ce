"""What the summary of a run says."""

from __future__ import annotations

import math

import numpy as np

from ..core.evidence import NORMALISED, UNIFORM, normalised_evidence
from ..plots.summary import Digest, describe, format_rows
from .quantities import Quantities, quantities
from .record import RunRecord


def digest(run: RunRecord) -> Digest:
    notes = (*_evidence(run), *run.notes)
    if not run.draws.size:
        return Digest(_headline(run), run.reasons, [], [], notes)
    found = quantities(run)
    columns = statistics(found)
    rows = format_rows(found.space.names, columns)
    return Digest(_headline(run), run.reasons, list(columns), rows, (*notes, *_derived(found)))


def statistics(found: Quantities) -> dict[str, np.ndarray]:
    diagnostics = {name: getattr(found, name) for name in ("ess_bulk", "ess_tail", "r_hat")}
    return describe(found.space, np.where(found.finite, found.rows, math.nan)) | diagnostics


def caveat(run: RunRecord) -> str:
    """What a table or a picture must admit about its draws, if anything."""
    words = ["NOT converged"] * (not run.verdict.converged) + ["approximate"] * (
        not run.report.exact
    )
    return " and ".join(words)


def _headline(run: RunRecord) -> str:
    verdict = "Converged" if run.verdict.converged else "NOT converged"
    if not run.draws.size:
        return f"{verdict}: no draws from {run.n_evals:,} calls."
    draws = f"{run.verdict.ess:,.0f} effective draws"
    if not run.report.exact:
        error = run.report.surrogate_error
        size = f"is {error:.2g} nats" if math.isfinite(error) else "has not been measured"
        return (
            f"{verdict}, but APPROXIMATE: {draws} of the surrogate, from {run.n_evals:,} calls. "
            f"Its error {size}."
        )
    return (
        f"{verdict}: {draws} from {run.n_evals:,} calls (acceptance {run.report.acceptance:.2f})."
    )


def _evidence(run: RunRecord) -> list[str]:
    evidence, error = run.report.log_evidence, run.report.log_evidence_error
    if not math.isfinite(evidence):
        return []
    if run.prior_is == UNIFORM:
        usual = normalised_evidence(evidence, UNIFORM, run.space)
        prior = f" with no prior, and {usual:.3f} with the normalised uniform prior of the bounds"
    elif run.prior_is == NORMALISED:
        prior = ", with a normalised prior"
    else:
        prior = ". The prior is not known to be normalised, so this gives no Bayes factor"
    approximate = "" if run.report.exact else " It is approximate, as the draws are."
    return [f"Log evidence: {evidence:.3f} +/- {error:.3f}{prior}.{approximate}"]


def _derived(found: Quantities) -> list[str]:
    names, gaps = found.space.names, (~np.isfinite(found.rows)).sum(0)
    listed = ", ".join(names[found.n_parameters :])
    return [f"Derived: {listed}."] * bool(listed) + [
        f"{names[i]} is missing or not finite at {gaps[i]:,} of {len(found.rows):,} draws, so it "
        "has no statistics."
        for i in np.flatnonzero(gaps)
    ]
