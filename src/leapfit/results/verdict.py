"""Whether the draws can be trusted, and if not, why."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..core.calls import Calls
from ..core.records import Report, ess_of_repeats
from ..core.space import Space
from ..problem.problem import DEFAULT_ESS
from .failures import locate_failures

_FEWEST_DRAWS = 16  # in each chain: the halves of shorter ones have no usable autocorrelation


@dataclass(frozen=True, eq=False)
class Verdict:
    r_hat: np.ndarray  # one for each parameter, as are the next two. NaN for a fixed one
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    doubts: tuple[str, ...]  # more calls may lift these
    faults: tuple[str, ...]  # and will not lift these

    @property
    def ess(self) -> float:
        """The effective draws of the worst parameter, bulk or tail."""
        return float(np.nan_to_num(np.fmin.reduce(np.minimum(self.ess_bulk, self.ess_tail))))

    @property
    def settled(self) -> bool:
        """More calls would not change the verdict."""
        return not self.doubts

    @property
    def converged(self) -> bool:
        return not self.doubts and not self.faults


def judge(space: Space, calls: Calls, report: Report, ess_wanted: float) -> Verdict:
    chains, length = report.draws.shape
    calls = calls.source or calls
    space = calls.coordinates.posed if calls.coordinates else space
    if length < _FEWEST_DRAWS:
        blank = np.full(space.dim, np.nan)
        doubt = "There are too few draws to judge." if length else "Warm-up has not finished."
        return Verdict(blank, blank, blank, (*report.doubts, doubt), report.faults)

    r_hat, bulk, tail = _diagnose_parameters(space, calls, report.draws)
    wanted = ess_wanted if math.isfinite(ess_wanted) else DEFAULT_ESS
    doubts = []
    for part, ess in (("bulk", bulk), ("tails", tail)):
        if ess[i := np.nanargmin(ess)] < wanted:
            doubts.append(
                f"{space.names[i]} has {ess[i]:,.0f} effective draws in its {part}, "
                f"short of {wanted:,.0f}."
            )
    # In equilibrium, R-hat squared exceeds 1 by up to (half-chains / ESS), so the usual limit of
    # 1.01, meant for four chains, would ask many chains for more draws than the user wants.
    limit = np.clip(math.sqrt(1 + 2 * chains / wanted), 1.01, 1.05)
    if r_hat[i := np.nanargmax(r_hat)] > limit:
        doubts.append(
            f"The chains disagree about {space.names[i]}: R-hat is {r_hat[i]:.3f}, "
            f"above {limit:.3f}."
        )
    faults = report.faults + locate_failures(space, calls.as_posed())
    return Verdict(r_hat, bulk, tail, (*report.doubts, *doubts), faults)


def _diagnose_parameters(space: Space, calls: Calls, ids: np.ndarray) -> np.ndarray:
    """The worse of each parameter's figures and its coordinate's, if that is another thing."""

    def of(space: Space, draws: np.ndarray) -> np.ndarray:
        centre = space.centre(draws.reshape(-1, space.dim))
        return np.array(diagnose(space.offset(draws, centre), ids))

    if (coordinates := calls.coordinates) is None:
        return of(space, calls.points[ids])
    free, figures = coordinates.free, np.full((3, space.dim), np.nan)
    inner, posed = of(coordinates.space, calls.points[ids]), of(space, calls.rows["posed"][ids])
    # A whole number may rightly never change, or have no tails. Its coordinate must still move.
    posed = np.where(np.isfinite(posed) & (posed > 0), posed, np.nan)[:, free]
    figures[:, free] = np.vstack([np.fmax(inner, posed)[0], np.fmin(inner, posed)[1:]])
    return figures


def diagnose(draws: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """R-hat, and bulk and tail ESS. Draws with the same id are one point, repeated."""
    r_hat, bulk, tail = _diagnose(draws)
    # Short chains can show less autocorrelation than their repeated draws prove.
    most = ess_of_repeats(ids)
    return r_hat, np.minimum(bulk, most), np.minimum(tail, most)


def _diagnose(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rank-normalised R-hat, and bulk and tail ESS. A parameter that never moved fails all."""
    from arviz_stats.base import array_stats  # slow to import, and not needed in warm-up

    series = np.moveaxis(draws, -1, 0)
    spread = np.ptp(series, axis=(1, 2))
    moved = spread > 0
    # arviz-stats takes a range under 1e-15 for a constant, whatever the units.
    series = series / np.where(moved, spread, 1)[:, None, None]
    with np.errstate(all="ignore"):
        r_hat = array_stats.rhat(series)
        bulk = array_stats.ess(series, method="bulk")
        tail = array_stats.ess(series, method="tail", prob=(0.05, 0.95))
    return (
        np.where(moved & ~np.isnan(r_hat), r_hat, np.inf),
        np.where(moved, np.nan_to_num(bulk), 0),
        np.where(moved, np.nan_to_num(tail), 0),
    )
