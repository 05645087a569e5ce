"""What a result needs to know of the user's model, as plain values that a store can keep."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..evaluate.comparison import Comparison
from ..likelihoods._kept import describe
from ..problem.prior import Prior
from ..problem.problem import Problem
from ..results.learned import prior_quantiles

_LARGEST_COVARIANCE = 2**24  # numbers. SQLite holds no text of a gigabyte


def statement_of(
    problem: Problem, prior: Prior | None, log_prior: Any, comparison: Comparison | None
) -> dict[str, Any]:
    """The ready likelihood, if any; and the priors' marginals, unless `log_prior` reshapes them."""
    terms = describe(comparison and comparison.function)
    for cov in (term["arguments"].get("cov") for term in terms):
        if (
            sum(map(np.size, cov.values() if isinstance(cov, dict) else [cov]))
            > _LARGEST_COVARIANCE
        ):
            terms = []
    quantiles = prior_quantiles(problem, prior) if log_prior is None else None
    return {"likelihood": terms, "prior_quantiles": quantiles}
