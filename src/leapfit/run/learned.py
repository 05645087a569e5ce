"""What `likelihoods.Learned` changes in posing a run."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import InputError
from ..core.records import Limits
from ..likelihoods._learned import Learned
from ..method.learned.bank import Bank
from ..problem.prior import Prior
from ..problem.problem import Problem, parse_limits, whole_number
from .earlier import earlier_run

if TYPE_CHECKING:
    from ..method.learned.rounds import Learner

_LEAST, _LEAST_EACH, _USUAL, _USUAL_EACH = 150, 25, 1_000, 250  # simulations; and for a parameter


def is_learned(log_prob: Any) -> bool:
    return isinstance(log_prob, Learned)


def limits_for(
    log_prob: Any, problem: Problem, ess: float, max_evals: float | None, approximate: bool
) -> Limits:
    """Those of any run. With a learned likelihood the draws are approximate, and need a budget."""
    if not is_learned(log_prob):
        return parse_limits(problem, ess, max_evals, approximate)
    dim = problem.space.dim
    least, usual = _LEAST + _LEAST_EACH * dim, max(_USUAL, _USUAL_EACH * dim)
    budget = usual if max_evals is None else whole_number("max_evals", max_evals, least=1)
    if budget < least:
        raise InputError(
            f"max_evals is {budget:,}, which is too few simulations to learn and check a "
            f"likelihood of {dim} parameter{'s' * (dim > 1)}. Give at least {least:,}, and expect "
            f"to need {usual:,}; or fix some of the parameters."
        )
    return parse_limits(problem, ess, budget)._replace(approximate=True)


def learner_for(
    likelihood: Any, problem: Problem, prior: Prior | None, draws: np.ndarray, surrogate: Any,
    warm_start: Any,
) -> Learner:  # fmt: skip
    """`draws` are of the prior, with NaN where that is improper."""
    if names := [problem.space.names[i] for i in np.flatnonzero(np.isnan(draws).any(0))]:
        raise InputError(
            f"Learned begins with simulations at draws of the prior, and {', '.join(names[:5])} "
            f"{'has' if len(names) == 1 else 'have'} no proper prior to draw from. Give a "
            "distribution in priors=, or finite bounds."
        )
    if surrogate is not None:
        raise InputError("Learned makes its own model of the simulator. Leave surrogate out.")
    from ..method.learned.rounds import Learner  # needs JAX

    # Only a noisy log_prob makes earlier outputs useless.
    earlier = earlier_run(replace(problem, noisy=False), prior, warm_start)
    if earlier and not earlier.slow:
        raise InputError(
            "warm_start holds no simulator's outputs, and Learned can use nothing else. Give an "
            "earlier run of the same simulator, or leave warm_start out."
        )
    return Learner(Bank(likelihood._observed, likelihood._data.select, earlier))
