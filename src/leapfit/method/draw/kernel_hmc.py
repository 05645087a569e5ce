"""Kernel HMC (Strathmann, Sejdinovic, Livingstone, Szabó and Gretton, 2015, arXiv:1506.02564).

The chains take the published move: leapfrog on an energy that is score-matched to their own draws,
judged by the true Hamiltonian. That energy is flat far from the draws, so it cannot say where the
posterior ends. The surrogate that warm-up has learned and checked says that.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from ...core.calls import EXPLORE, SAMPLING, START
from ...core.records import Report
from ...surrogates.kernel.kernels import Kernels
from ...surrogates.kernel.settings import KernelSettings
from ..context import Asking, Context
from ..learn.proposal import Proposal
from ..state import Learning, Sampling
from .chains import Moved, take_path

_FIRST_CALLS = 256  # of the chains' own warm-up, whose rounds then grow
_TAIL = 0.03


@dataclass(frozen=True, eq=False)
class KernelHMC:
    kernels: Kernels

    @classmethod
    def begin(
        cls, settings: KernelSettings, state: Learning, current: np.ndarray, context: Context
    ) -> Asking[Sampling]:
        """The chains learn their kernels. Their last round of that is their burn-in."""
        geometry, calls, rng = state.proposal.geometry, context.calls, context.rng
        kernels = Kernels.begin(settings, geometry, geometry.constrain(state.proposal.pool), rng)
        guesses = np.flatnonzero(np.isfinite(calls.values()) & (calls.rows["phase"] == START))
        if settings.samples is not None and len(guesses):
            current = np.resize(guesses, len(current))
        none = history = np.empty((len(current), 0), dtype=int)
        while True:
            steps = max(8, _FIRST_CALLS // len(current), 3 * history.shape[1] // 4)
            if not (steps := min(steps, context.calls_left // (4 * len(current)))):
                break
            draws, _, current = yield from _take_steps(kernels, current, steps, EXPLORE, context)
            history = np.hstack([history, draws])
            if kernels.ready or steps < 2:
                break
            kernels = kernels.fitted(
                geometry.space, calls.points[history], state.findings.noise, rng
            )
        return Sampling(state, cls(kernels), current, none, none)

    def advance(self, state: Sampling, length: int, context: Context) -> Asking[Moved]:
        return _take_steps(self.kernels, state.current, length, SAMPLING, context)

    def report(self, found: Report, state: Sampling, context: Context) -> Report:
        """A path goes wherever the surrogate has mass, but these chains may not."""
        proposal, calls = state.learning.proposal, context.calls
        if not state.draws.size:
            return found
        pool, draws = proposal.geometry.constrain(proposal.pool), calls.points[state.draws.ravel()]
        # The surrogate leaks past walls, where no call has had a value.
        seen = calls.points[np.isfinite(calls.values())]
        pool = pool[((pool >= seen.min(0)) & (pool <= seen.max(0))).all(1)]
        for sign in (1, -1) if len(pool) else ():
            counts = np.sum(sign * draws > np.quantile(sign * pool, 1 - _TAIL, axis=0), axis=0)
            expected = _TAIL * len(draws)
            for i in np.flatnonzero(
                (counts < expected / 3) & (stats.poisson.cdf(counts, expected) < 0.01)
            ):
                doubt = (
                    f"The chains seldom reach a tail of {context.problem.space.names[i]} in which "
                    "calls have found mass. Try the default surrogate."
                )
                return replace(found, doubts=(*found.doubts, doubt))
        return found

    def log_density(self, proposal: Proposal) -> Callable[[np.ndarray], np.ndarray]:
        return self.kernels.log_density


def _take_steps(
    kernels: Kernels, current: np.ndarray, count: int, phase: str, context: Context
) -> Asking[Moved]:
    """Metropolis-Hastings: paths of one new point, one after another."""
    move, steps = kernels.move(context.problem.space, context.rng), []
    for _ in range(count):
        steps.append(moved := (yield from take_path(context, current, move, 1, phase)))
        current = moved.current
    draws, proposals, _ = zip(*steps, strict=True)
    return Moved(np.hstack(draws), np.hstack(proposals), current)
