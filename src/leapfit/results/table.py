"""Estimates and credible intervals, with their Monte Carlo errors."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from .learned import learned
from .quantities import Quantities, quantities
from .record import RunRecord

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_INTERVAL = 0.68
_BATCHES, _FEWEST_DRAWS = 16, 16  # the second is in each chain


class Interval(NamedTuple):
    share: float
    hdi: bool

    @classmethod
    def parse(cls, share: Any, hdi: bool) -> Interval:
        return cls(check_share("The interval", share), bool(hdi))

    @property
    def tails(self) -> list[float]:
        return [(1 - self.share) / 2, (1 + self.share) / 2]

    def ends(self, values: np.ndarray) -> np.ndarray:
        if not self.hdi:
            return np.quantile(values, self.tails)
        from arviz_stats.base import array_stats  # slow to import

        return array_stats.hdi(values.ravel(), self.share)

    def __str__(self) -> str:
        return (
            f"{100 * self.share:.6g}% {'highest-density' if self.hdi else 'equal-tailed'} interval"
        )


def check_share(what: str, share: Any) -> float:
    if not isinstance(share, numbers.Real) or not 0 < float(share) < 1:
        raise InputError(f"{what} is {share!r}. Give a share between 0 and 1, such as 0.95.")
    return float(share)


def table(run: RunRecord, interval: Interval) -> pd.DataFrame:
    found = tabulated(run)
    frame = estimates(found, interval)
    places = ["mean", "median", "low", "high"]
    frame[places] = found.space.wrap(frame[places].to_numpy().T).T
    frame.attrs = run.marks
    bits = np.r_[learned(run), np.full(len(frame) - found.n_parameters, math.nan)]
    return frame.assign(
        ess_bulk=found.ess_bulk, ess_tail=found.ess_tail, r_hat=found.r_hat,
        derived=np.arange(len(frame)) >= found.n_parameters, label=list(map(str, found.labels)),
        learned=bits,
    )  # fmt: skip


def tabulated(run: RunRecord) -> Quantities:
    if not run.draws.size:
        raise InputError(
            "The run has no draws to make a table of: its warm-up has not finished. Let it go on, "
            "or raise max_evals."
        )
    return quantities(run)


def estimates(found: Quantities, interval: Interval) -> pd.DataFrame:
    """A periodic parameter is taken round its circular mean, so `low` may lie beyond a bound."""
    import pandas as pd  # slow to import

    space, figures = found.space, ["mean", "sd", "median", "low", "high"]
    rows = np.full((space.dim, 2 * len(figures)), math.nan)
    with np.errstate(invalid="ignore"):
        centre = space.centre(found.rows)
        draws = np.where(space.periodic, centre + space.offset(found.draws, centre), found.draws)
    for i in np.flatnonzero(found.finite):
        values = draws[..., i]
        mean = centre[i] if space.periodic[i] else values.mean()
        ends, errors = interval.ends(values), _errors(values, interval)
        rows[i] = mean, values.std(), np.median(values), *ends, *errors
    rows[space.fixed] = np.outer(space.low[space.fixed], [1, 0, 1, 1, 1] + [0] * len(figures))
    columns = [*figures, *(f"mcse_{figure}" for figure in figures)]
    frame = pd.DataFrame(rows, pd.Index(space.names, name="name"), columns)
    frame.insert(len(figures), "best", found.best)
    return frame


def _errors(values: np.ndarray, interval: Interval) -> np.ndarray:
    """Of the mean, the standard deviation, the median and the two ends."""
    from arviz_stats.base import array_stats  # slow to import

    if values.shape[1] < _FEWEST_DRAWS or not np.ptp(values):
        return np.full(5, math.nan)
    # arviz-stats takes a range under 1e-15 for a constant, whatever the units.
    unit = (values - values.mean()) / np.ptp(values)
    with np.errstate(all="ignore"):
        errors = [array_stats.mcse(unit, method=method) for method in ("mean", "sd", "median")]
        ends = [array_stats.mcse(unit, method="quantile", prob=tail) for tail in interval.tails]
    if interval.hdi:
        # The shortest interval slides from sample to sample: its ends settle only as the cube root
        # of the draws, so a quantile's error would be far too small.
        batches = [interval.ends(batch) for batch in np.array_split(unit.ravel(), _BATCHES)]
        ends = list(np.std(batches, axis=0, ddof=1) / _BATCHES ** (1 / 3))
    return np.ptp(values) * np.array([*errors, *ends])
