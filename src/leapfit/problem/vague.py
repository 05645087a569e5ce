"""Where to start under a prior so vague that floats cannot hold its quantiles.

Half of `invgamma(0.001, scale=0.001)` lies beyond 1e298. Its density is sound, so it can be
sampled, but its own draws are of no use to a model.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

_EXTREME = 1e100  # the cube of this is still a float
_DIGITS = 1e-9  # nearer to an end than this share of its size, x is too coarse
_LOG_REACH = 7  # to either side of the peak: about three decades


@np.errstate(all="ignore")
def usable_part(
    prior: Any, low: float, high: float, quantiles: np.ndarray
) -> tuple[float, float] | None:
    """The ends of the part around its peak; or None, if floats hold these extreme quantiles."""
    gaps = np.minimum(quantiles - low, high - quantiles)
    if ((abs(quantiles) < _EXTREME) & (gaps > 1 / _EXTREME)).all():
        return None
    # On a scale that has no ends: a logit, a logarithm or an asinh.
    t = np.linspace(-1, 1, 2001) * math.log(_EXTREME)
    if math.isfinite(high - low):
        x = low + (high - low) * special.expit(t)
        log_slope = special.log_expit(t) + special.log_expit(-t)
    elif math.isfinite(low) or math.isfinite(high):
        x, log_slope = low + np.exp(t) if math.isfinite(low) else high - np.exp(t), t
    else:
        x, log_slope = np.sinh(t), np.logaddexp(t, -t)
    heights = prior.logpdf(x) + log_slope
    is_usable = np.isfinite(heights) & (np.minimum(x - low, high - x) > _DIGITS * abs(x))
    peak = t[np.where(is_usable, heights, -np.inf).argmax()]
    part = x[is_usable & (abs(t - peak) <= _LOG_REACH)]
    return (float(part.min()), float(part.max())) if len(part) else None
