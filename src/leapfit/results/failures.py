"""Whether failed calls bias the draws.

If calls fail with probability `f(x)`, the draws follow `p (1 - f)`: harmless only if `f` is flat.
"""

from __future__ import annotations

import re
from collections import Counter

import numpy as np
from scipy import spatial, stats

from ..core.calls import SAMPLING, Calls
from ..core.privacy import shareable
from ..core.records import Failure
from ..core.space import Space

_FALSE_ALARM = 1e-4
_NEGLIGIBLE_SHARE = 0.002
_MOST_NEIGHBOUR_QUERIES = 300


def count_failures(calls: Calls) -> str:
    kinds = Counter(failure.kind for failure in calls.failures.values())
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    first = shareable(calls.failures[min(calls.failures)].message)
    return f"{len(calls.failures):,} calls failed and were rejected ({counts}). The first: {first}"


def locate_failures(space: Space, calls: Calls) -> tuple[str, ...]:
    """A reason to distrust the draws, if failures cluster among the chains' proposals."""
    values = calls.values()
    proposed = (calls.rows["phase"] == SAMPLING) & (values != -np.inf)
    points, failed = calls.points[proposed], np.isnan(values[proposed])
    if failed.all() or failed.sum() <= max(2, _NEGLIGIBLE_SHARE * len(failed)):
        return ()
    offsets = space.offset(points, space.centre(points))
    if chance_of_cluster(offsets, failed) > _FALSE_ALARM:
        return ()
    chances = np.array([_differ(column, failed) for column in offsets.T])
    where = " and ".join(
        "{} is between {:.4g} and {:.4g}".format(
            space.names[i], *np.quantile(points[failed, i], [0.02, 0.98])
        )
        for i in np.argsort(chances)[: np.clip((chances < 0.01).sum(), 1, 3)]
    )
    return (
        f"Failed calls cluster inside the posterior, where {where}, so the draws miss that part. "
        "Mend the model there; or, if the density there is truly zero, return -inf.",
    )


def chance_of_cluster(offsets: np.ndarray, failed: np.ndarray) -> float:
    """The p-value for the rows that `failed` lying among the others at random."""
    along_axes = min(_differ(column, failed) for column in offsets.T) * offsets.shape[1]
    return min(along_axes, _huddle(offsets, failed))


def cause_of(failure: Failure) -> tuple[str, str]:
    """The same for failures whose messages differ only in their numbers."""
    return failure.kind, re.sub(r"[-+]?\d[\d.e+-]*", "", shareable(failure.message))


def _differ(column: np.ndarray, failed: np.ndarray) -> float:
    """The p-value for failures being spread along one parameter like the other calls."""
    return stats.ks_2samp(column[failed], column[~failed], method="asymp").pvalue


def _huddle(offsets: np.ndarray, failed: np.ndarray) -> float:
    """The p-value for failures being each other's nearest neighbours only by chance."""
    scaled = offsets / np.where(offsets.std(0) > 0, offsets.std(0), 1)
    asked = np.flatnonzero(failed)[:_MOST_NEIGHBOUR_QUERIES]
    nearest = spatial.KDTree(scaled).query(scaled[asked], k=2)[1][:, 1]
    # Neighbours are often mutual, so two queries count as one trial.
    return stats.binom.sf(failed[nearest].sum() // 2 - 1, (len(asked) + 1) // 2, failed.mean())
