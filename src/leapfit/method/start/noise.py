"""How much the function's value varies at one point, and what that means for the run."""

from __future__ import annotations

import numpy as np

from ...core.calls import START
from ..context import Asking, Batch, Context

_KEEP_IT_RANDOM = (
    "Do not fix the random seed of a model that is meant to be random: the intervals would then be "
    "far too narrow."
)
_LEARN_IT = "pass leapfit.likelihoods.Learned(data) as log_prob, and the model as simulator="
RANDOM_SIMULATOR = (
    f"The simulator gave different outputs for the same parameters. To learn its likelihood from "
    f"its calls, {_LEARN_IT}. Or, if exp(log_prob) is an unbiased estimate of the likelihood, pass "
    f"noisy=True. {_KEEP_IT_RANDOM}"
)
_COSTLY_NOISE = 1.5  # nats. From here on, a better estimator saves more calls than it costs


def is_noisy(context: Context, id: int) -> Asking[tuple[bool, bool]]:
    """From one repeat of a call: whether its value varies, and whether its outputs plainly do."""
    if context.problem.noisy:
        return True, False
    calls = context.calls
    (again,) = yield Batch(calls.points[[id]], START)
    first, second = calls.values([id, again])
    varies = bool(abs(first - second) > 1e-6 + 1e-12 * abs(first))
    if not varies or calls.outputs is None or abs(first - second) < context.settings.harmless_noise:
        return varies, False
    one, other = np.nan_to_num(calls.outputs.read([id, again]))
    return True, bool(np.linalg.norm(one - other) > 1e-5 * np.linalg.norm(one))


def measure_noise(context: Context, x: np.ndarray, repeats: int) -> Asking[float]:
    """The standard deviation of the value at `x`."""
    values = context.calls.values((yield Batch(np.tile(x, (repeats, 1)), START)))
    values = values[np.isfinite(values)]
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0


def describe_noise(noise: float, context: Context) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Faults and notes."""
    declared = context.problem.noisy
    if not noise and not declared:
        return (), ()
    fact = f"The value of log_prob is noisy, with a standard deviation of {noise:.2g} nats."
    if not noise:
        fact = (
            "log_prob was declared noisy, but its finite values at one point were all the same. If "
            f"it accepts or rejects a simulation, as in ABC, far fewer calls will do: {_LEARN_IT}."
        )
    advice = f"About {noise**2:.0f} times the particles or simulations would bring it to 1."
    if noise > context.settings.hopeless_noise:
        return (f"{fact} That is too much to sample: chains stick at lucky values. {advice}",), ()
    if not declared and noise > context.settings.harmless_noise:
        return (
            f"{fact} You did not declare that. The draws are exact only if exp(log_prob) is an "
            "unbiased estimate. If it is, pass noisy=True. If it compares a random simulation "
            f"with data, {_LEARN_IT}. {_KEEP_IT_RANDOM}",
        ), ()
    return (), (f"{fact} That wastes most calls. {advice}" if noise > _COSTLY_NOISE else fact,)
