"""How much the function's value varies at one point, and what that means for the run."""

from __future__ import annotations

import numpy as np

from ..core.calls import CHECK
from .rounds import Asking, Context

_HARMLESS, _COSTLY, _HOPELESS = 0.05, 1.5, 3.0  # standard deviations, in nats


def measure_noise(context: Context, x: np.ndarray, repeats: int) -> Asking[float]:
    """The standard deviation of the value at `x`. A steady function costs two calls."""
    values = np.empty(0)
    if not context.problem.noisy:
        values = yield from context.values(np.array([x, x]), CHECK)
        if not abs(values[0] - values[1]) > 1e-6 + 1e-12 * abs(values[0]):
            return 0.0
    values = np.r_[values, (yield from context.values(np.tile(x, (repeats, 1)), CHECK))]
    values = values[np.isfinite(values)]
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0


def too_noisy(noise: float) -> bool:
    return noise > _HOPELESS


def describe_noise(noise: float, declared: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Faults and notes."""
    if not noise and not declared:
        return (), ()
    fact = f"The value of log_prob is noisy, with a standard deviation of {noise:.2g} nats."
    advice = f"About {noise**2:.0f} times the particles or simulations would bring it to 1."
    if too_noisy(noise):
        return (f"{fact} That is too much to sample: chains stick at lucky values. {advice}",), ()
    if not declared and noise > _HARMLESS:
        return (
            f"{fact} You did not declare that. The draws are exact only if exp(log_prob) is an "
            "unbiased estimate. If it is, pass noisy=True; if not, remove the noise.",
        ), ()
    return (), (f"{fact} That wastes most calls. {advice}" if noise > _COSTLY else fact,)
