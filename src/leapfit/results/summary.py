"""What the summary of a run says."""

from __future__ import annotations

import math

import numpy as np

from ..plots.summary import Digest, describe, format_rows
from ..problem.evidence import NORMALISED, UNIFORM, normalised_evidence
from .fields import grouped_rows
from .learned import lessons
from .misfit import verdict_on_fit
from .quantities import Quantities, quantities
from .record import RunRecord

_LARGEST_EXPLAINED_ERROR = 0.6  # nats. The bounds in the summary are of first order in it


def digest(run: RunRecord) -> Digest:
    notes = (*_approximation(run), *_evidence(run), *run.notes)
    if not run.draws.size:
        return Digest(_headline(run), run.reasons, [], [], notes)
    found = quantities(run)
    columns = statistics(found)
    rows, fixed = format_rows(found.space.names, columns), found.space.fixed
    rows, fields = grouped_rows(run, {i: r for i, r in enumerate(rows) if not fixed[i]}, columns)
    if fixed.any():
        values = (f"{run.names[i]} = {run.space.low[i]:.10g}" for i in np.flatnonzero(fixed))
        notes += (f"Fixed: {', '.join(values)}.",)
    notes = (*fields, *lessons(run), *notes, *_derived(found))
    return Digest(_headline(run), run.reasons, list(columns), rows, notes, *verdict_on_fit(run))


def statistics(found: Quantities) -> dict[str, np.ndarray]:
    diagnostics = {name: getattr(found, name) for name in ("ess_bulk", "ess_tail", "r_hat")}
    figures = describe(found.space, np.where(found.finite, found.rows, math.nan))
    for name, values in figures.items():  # free of rounding
        values[found.space.fixed] = 0 if name == "sd" else found.space.low[found.space.fixed]
    return figures | diagnostics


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
    if run.report.learned:
        return (
            f"{verdict}, but APPROXIMATE: {draws} under a likelihood that was learned from "
            f"{run.n_evals:,} simulations."
        )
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


def _approximation(run: RunRecord) -> list[str]:
    if run.report.exact or run.report.learned or not run.draws.size:
        return []
    meaning = _meaning(run.report.surrogate_error, run.verdict.converged)
    notes = [
        f"The draws come from a surrogate of the model, not from the model. {meaning} For exact "
        "draws, run it again without approximate=True: with the same store, every call is reused."
    ]
    return notes + [
        "What log_prob returns beside its value is left out, since the model was not called at "
        "these draws. result.derive adds a function of the parameters."
    ] * bool(run.calls.blobs)


def _meaning(error: float, converged: bool) -> str:
    if math.isnan(error):
        return "No true call has measured its error, so the intervals may be wrong by any amount."
    if error > _LARGEST_EXPLAINED_ERROR:
        return "Its error is so large that the intervals are a rough guide at best."
    # A mean moves most if the error is linear in it, and a share if the error steps at its ends.
    step = error / math.sqrt(0.68 * 0.32)
    low, high = (68 / (0.68 + 0.32 * math.exp(each)) for each in (step, -step))
    return (
        f"An error of {error:.2g} nats moves a mean by at most about {error:.2g} standard "
        f"deviations, and a 68% interval holds about {math.floor(low)}% to {math.ceil(high)}% of "
        "the true posterior. Monte Carlo error comes on top."
    ) + " That holds only once the reasons above are gone." * (not converged)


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
    partial = " It counts only the modes that were found." * (run.report.searched is False)
    return [f"Log evidence: {evidence:.3f} +/- {error:.3f}{prior}.{approximate}{partial}"]


def _derived(found: Quantities) -> list[str]:
    names, gaps = found.space.names, (~np.isfinite(found.rows)).sum(0)
    listed = ", ".join(names[found.n_parameters :])
    return [f"Derived: {listed}."] * bool(listed) + [
        f"{names[i]} is missing or not finite at {gaps[i]:,} of {len(found.rows):,} draws, so it "
        "has no statistics."
        for i in np.flatnonzero(gaps)
    ]
