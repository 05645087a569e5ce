"""Where the chains have been: when warm-up ends, and how long the next round is."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.calls import Calls
from ..core.records import Report
from .rounds import Context
from .walk_frame import Frame

_GROWTH = 1.5  # of one warm-up round over the last
_WARM_UP_SHARE = 0.4  # of the budget, at most
_AGREEMENT = 1.15  # the R-hat at which warm-up may end


@dataclass(frozen=True, eq=False)
class History:
    ids: np.ndarray  # (chains, n): the last column is where the chains are now
    warm_up_rounds: int = 0
    first_kept: int | None = None  # a column; None during warm-up
    passes_owed: int = 1  # of the check that chains can move at the edge of their draws
    stuck_at: int | None = None  # the call at which that check last failed

    @property
    def warming_up(self) -> bool:
        return self.first_kept is None

    @property
    def kept(self) -> np.ndarray:
        return self.ids[:, self.ids.shape[1] if self.first_kept is None else self.first_kept :]

    @property
    def typical(self) -> np.ndarray:
        """The draws to learn from: all but the first half of warm-up."""
        return self.ids[:, (self.first_kept or self.ids.shape[1]) // 2 :]

    def extended(self, draws: np.ndarray) -> History:
        rounds = self.warm_up_rounds + self.warming_up
        return replace(self, ids=np.hstack([self.ids, draws]), warm_up_rounds=rounds)

    def next_steps(self, context: Context, first_round: int, reserve: int = 0) -> int:
        """Steps for each chain, with `reserve` calls kept back. `first_round` is in calls."""
        chains, kept = self.kept.shape
        spare = context.calls_left - reserve
        affordable = (spare if spare >= chains else context.calls_left) // chains
        if self.warming_up:
            wanted = max(8, first_round / chains) * _GROWTH**self.warm_up_rounds
            affordable = context.calls_left // chains // 4
        elif not kept:  # no sampler does much better than one effective draw a step
            wanted = np.clip(context.ess_wanted / chains, 16, 4 * self.ids.shape[1])
        elif context.ess < context.ess_wanted:
            lacking = 1.05 * context.ess_wanted / max(context.ess, 1) - 1
            wanted = max(4, kept * np.clip(lacking, 0.1, 1))
        else:
            wanted = kept / 3
        return max(1, min(math.ceil(wanted), affordable))

    def settled(self, context: Context, frame: Frame, least_rounds: int) -> History:
        """End warm-up if the chains agree, or if it has had its share of the budget."""
        calls = context.calls
        if self.warm_up_rounds < least_rounds:
            return self
        if calls.n_evals < _WARM_UP_SHARE / (1 - _WARM_UP_SHARE) * context.calls_left:
            z = frame.whiten(calls.points[self.typical], context.problem.space)
            if not _agree(np.dstack([z, calls.values(self.typical)])):
                return self
        return replace(self, first_kept=self.ids.shape[1])

    def report(
        self, calls: Calls, doubts: tuple[str, ...] = (), notes: tuple[str, ...] = ()
    ) -> Report:
        if self.passes_owed and self.stuck_at is not None:
            doubts += (
                f"Chains can hardly move at {describe(calls.points[self.stuck_at])}, on the edge "
                "of the draws, so they may miss what lies beyond. Try the default surrogate.",
            )
        elif self.passes_owed and not self.warming_up:
            doubts += ("Too few calls were left to check the edge of the draws.",)
        judged = self.kept if self.kept.shape[1] > 1 else self.typical
        moved = np.diff(judged) != 0
        acceptance = float(moved.mean()) if moved.size else math.nan
        return Report(self.kept, acceptance, doubts=doubts, notes=notes)


def describe(point: np.ndarray) -> str:
    return np.array2string(point, precision=4, threshold=12, separator=", ")


def _agree(series: np.ndarray) -> bool:
    """Split R-hat on (chains, n, quantities)."""
    half = series.shape[1] // 2
    if half < 4:
        return False
    halves = np.concatenate([series[:, :half], series[:, -half:]])
    total, within = halves.var((0, 1), ddof=1), halves.var(1, ddof=1).mean(0)
    return bool((total <= _AGREEMENT**2 * within).all())
