"""`leapfit.compare`: Bayes factors between models of the same data."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from ..core.errors import InputError
from ..problem.evidence import UNKNOWN, normalised_evidence, parse_prior_is
from .record import RunRecord
from .several import Runs, by_name

if TYPE_CHECKING:
    import pandas as pd


def compare(*runs: Runs, prior_is: str | None = None) -> pd.DataFrame:
    """The Bayes factor of each run's model over the first, with its standard error.

    The models must be of the same data, and their likelihoods must keep the constants in which
    they differ. A run that is not converged, is approximate, has no evidence, or whose prior is not
    known to be normalised, is refused.

    Args:
        runs: Two or more results, a list of them, or a dict that names them.
        prior_is: As in `leapfit.sample`, for the runs that did not say.

    Returns:
        A row for each run: `log_evidence` under its normalised prior, `log_bayes_factor` and
        `bayes_factor`, each with an `_error`; `probability`, if the models were equally likely
        beforehand; and `prior_is`.
    """
    import pandas as pd  # slow to import

    named = by_name(runs)
    if len(named) < 2:
        raise InputError("There is only one run. A comparison needs two or more.")
    priors, logs = [], np.zeros(len(named))
    for i, (name, run) in enumerate(named.items()):
        try:
            _check_trusted(run)
            priors.append(_prior(run, prior_is))
        except InputError as error:
            raise InputError(f"{name} cannot be compared. {error}") from None
        logs[i] = normalised_evidence(run.report.log_evidence, priors[-1], run.space)
    _check_same_data(named)
    errors = np.array([run.report.log_evidence_error for run in named.values()])
    gap_errors = np.r_[0, np.hypot(errors[1:], errors[0])]
    with np.errstate(over="ignore"):
        factors = np.exp(logs - logs[0])
    columns = {
        "log_evidence": logs,
        "log_evidence_error": errors,
        "log_bayes_factor": logs - logs[0],
        "log_bayes_factor_error": gap_errors,
        "bayes_factor": factors,
        "bayes_factor_error": factors * gap_errors,
        "probability": softmax(logs),
        "prior_is": priors,
    }
    return pd.DataFrame(columns, pd.Index(list(named), name="run"))


def _check_trusted(run: RunRecord) -> None:
    if not run.verdict.converged:
        raise InputError(" ".join(["It is NOT converged:", *run.reasons]))
    if run.report.learned:
        raise InputError("Its likelihood is learned only up to a factor, so it has no evidence.")
    if not run.report.exact:
        raise InputError(
            "It is approximate: its draws are the surrogate's, and not the model's. Run it again "
            "without approximate=True."
        )
    if not math.isfinite(run.report.log_evidence + run.report.log_evidence_error):
        raise InputError(
            "It has no estimate of the evidence. Run it with the default surrogate; or, if it had "
            "that, ask for more effective draws."
        )


def _check_same_data(runs: dict[str, RunRecord]) -> None:
    """Of the runs with a ready likelihood, however each has arranged them."""
    values = {}
    for name, run in runs.items():
        if (data := run.calls.data) is not None:
            parts = data.values() if isinstance(data, dict) else [data]
            flat = np.concatenate([np.ravel(part) for part in parts])
            values[name] = np.sort(flat[~np.isnan(flat)])
    for (first, then), (name, now) in itertools.pairwise(values.items()):
        if then.shape != now.shape or not np.allclose(then, now, rtol=1e-6, atol=0):
            raise InputError(
                f"{name} cannot be compared. It is of other data than {first}, and a Bayes factor "
                "needs the same. Fit each model to the same data, in the same units."
            )


def _prior(run: RunRecord, stated: str | None) -> str:
    if run.prior_is != UNKNOWN:
        return run.prior_is
    if stated is None:
        raise InputError(
            "Its prior is not known to be normalised, and a Bayes factor would be off by the "
            "missing constant. If the model gives only the likelihood, and the prior is flat "
            "within the bounds, add prior_is='uniform'. If the density includes a prior that "
            "integrates to 1, add prior_is='normalised'."
        )
    rows = run.calls.rows
    # A log_prior shows in its values, or in the points within the bounds that it ruled out.
    ruled_out = ~rows["called"] & (rows["log_prob"] == -np.inf) & run.space.contains(rows["point"])
    return parse_prior_is(stated, run.space, bool(rows["log_prior"].any() or ruled_out.any()))
