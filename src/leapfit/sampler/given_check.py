"""Signs that an energy keeps the chains out of part of the posterior.

All chains share the energy, so they agree with each other and R-hat shows nothing. What shows it
is a plausible point at which the true density is far above the surrogate's.
"""

from __future__ import annotations

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from ..core.compiled import quick_jit
from ..core.energy import Energy
from .rounds import Context
from .walk_frame import Frame

_EXCESS = 3.0  # nats above the usual log(p / q): the surrogate's moves then hardly come or go
_MARGIN = 2.0  # nats below the lowest hundredth of the draws, for a point to count as plausible
_BLOCK = 256


def edge_calls(dim: int) -> int:
    return int(np.clip(8 * dim, 48, 400))


def blind_spot(
    context: Context,
    frame: Frame,
    energy: Energy,
    draws: np.ndarray,
    tried: np.ndarray,
    noise: float,
) -> int | None:
    """The plausible call among `tried` that `energy`, of free coordinates, most underrates.

    None if it underrates none by much.
    """

    def measure(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = context.calls.points[ids]
        values = context.calls.values(ids) + frame.warp.log_jacobian(x)
        log_weights = values + _energies(energy, frame.warp.free(x))
        return values, np.where(np.isfinite(log_weights), log_weights, np.inf)

    tried = tried[np.isfinite(context.calls.values(tried))]
    if not len(tried):
        return None
    usual_values, usual_weights = measure(draws.ravel()[:: 1 + draws.size // 2_000])
    values, log_weights = measure(tried)
    log_weights[values < np.quantile(usual_values, 0.01) - _MARGIN] = -np.inf
    worst = log_weights.argmax()
    fine = log_weights[worst] < np.median(usual_weights) + _EXCESS + 3 * noise
    return None if fine else int(tried[worst])


def _energies(energy: Energy, points: np.ndarray) -> np.ndarray:
    blocks = np.resize(points, (-(-len(points) // _BLOCK), _BLOCK, points.shape[1]))
    return np.concatenate([_block(energy, block) for block in blocks])[: len(points)]


@quick_jit(eqx.filter_jit)
def _block(energy: Energy, points: Array) -> Array:
    return jax.vmap(energy)(points)
