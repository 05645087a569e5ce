"""A fit from a call that lies near the posterior, and yet is hopeless.

Where a thin ridge turns, a surrogate runs straight on, meets hopeless calls, and learns that the
posterior ends there. A fit from such a call falls onto the true ridge. It is pushed away from the
known posterior, so it stays on the far part of that ridge, and does not slide back.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...core.calls import EXPLORE
from ...geometry.modes import Whitening
from ..context import Asking, Batch, Climb, Context
from ..learn.proposal import Proposal
from .protocol import GOES_ON, Finding

_HOPELESS = 10.0  # times the fall of a Gaussian of the surrogate's draws
_PUSH = 3.0  # nats for each factor of e in the squared distance
_DEPTH = 6.0  # nats below the best call, down to which the top of a ridge stands for mass
_LENGTH = 30.0  # standard deviations. An arm may be far longer than the known part is wide


def detour(proposal: Proposal, noise: float, context: Context) -> Asking[Finding]:
    """It fails if the fit meets a dense place that the surrogate underrates."""
    calls, geometry, space = context.calls, proposal.geometry, context.problem.space
    transform, optimiser = replace(geometry.transform, straightening=None), context.parts.optimiser
    gaussian = Whitening.fit(space, transform.unconstrain(geometry.constrain(proposal.pool)))

    def squares(u: np.ndarray) -> np.ndarray:
        return np.sum(gaussian.whiten(u) ** 2, axis=-1)

    def measured(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, values = calls.points[ids], context.values(ids)
        return geometry.energies(x, values), proposal.log_weights(x, values, proposal.plain)

    energies, excess = measured(ids := calls.measured)
    falls = squares(transform.unconstrain(calls.points[ids])) / 2
    is_near = np.isfinite(excess) & (falls < (np.sqrt(space.dim) + 3) ** 2 / 2)
    steepness = np.where(is_near, (energies - energies.min()) / (falls + space.dim), 0)
    if steepness.max() < _HOPELESS or noise > 0.1 or context.calls_left < 2 * optimiser.cost:
        return Finding(GOES_ON, 0.0, 0)
    first, scale = len(calls), _LENGTH * np.linalg.norm(gaussian.root, axis=1)
    climb = Climb(
        transform, ids[steepness.argmax()], scale, lambda u: -_PUSH * np.log1p(squares(u)), noise,
        optimiser.cost / 2,
    )  # fmt: skip
    end = yield from optimiser.run(context, climb)
    met, underrated = measured(np.arange(first, len(calls)))
    underrated -= np.median(excess[energies <= max(proposal.relevance.top, energies.min())])
    size = (
        underrated[met < energies.min() + _DEPTH].max(initial=0) / context.settings.underrated / 2
    )
    if size > 1 and end:  # an optimiser's calls alone teach little of a ridge's width
        u = Whitening.of(space, end.centre, end.root).draw(4 * space.dim + 16, context.rng)
        yield Batch(space.wrap(transform.constrain(u)), EXPLORE)
    return Finding(GOES_ON, float(size), len(calls) - first)
