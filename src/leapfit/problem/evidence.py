"""What is known of the prior's normalisation, without which evidences cannot be compared."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.space import Space

UNKNOWN = "unknown"
NORMALISED = "normalised"  # the density as given is the likelihood times a normalised prior
UNIFORM = "uniform"  # it is the likelihood alone, and the prior is uniform over the bounds


def parse_prior_is(prior_is: Any, space: Space, has_log_prior: bool) -> str:
    if prior_is is None:
        return UNKNOWN
    if not isinstance(prior_is, str) or prior_is not in (NORMALISED, "normalized", UNIFORM):
        raise InputError(
            f"The prior is said to be {prior_is!r}. Say 'uniform', if the model gives only the "
            "likelihood and the prior is flat within the bounds; or 'normalised', if the density "
            "includes a prior that integrates to 1 within them."
        )
    if prior_is != UNIFORM:
        return NORMALISED
    for i in np.flatnonzero(~np.isfinite(space.high - space.low)):
        raise InputError(
            f"The prior is said to be uniform, but the bounds of {space.names[i]} are not finite, "
            "so it cannot be normalised. Give finite bounds, or a normalised prior."
        )
    if has_log_prior:
        raise InputError(
            "The prior is said to be uniform, but there is a log_prior. Leave that out; or make "
            "it integrate to 1 within the bounds, and say that the prior is 'normalised'."
        )
    return UNIFORM


def normalised_evidence(log_integral: float, prior_is: str, space: Space) -> float:
    """The log marginal likelihood, from the integral of the density as given. NaN if unknown."""
    if prior_is == UNIFORM:
        return log_integral - float(np.log((space.high - space.low)[~space.fixed]).sum())
    return log_integral if prior_is == NORMALISED else math.nan
