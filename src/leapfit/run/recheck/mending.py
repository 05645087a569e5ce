"""Whether a model that failed in some region has been mended.

The draws avoid such a region, so they are stale once it has values. Failures at random leave the
draws exact, and work on a second try with nothing mended: they must not cost the draws.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.calls import SAMPLING
from ...core.records import Answer
from ...results.failures import cause_of, chance_of_cluster
from .repeats import Repeater
from .spread import far_apart
from .stored_calls import StoredCalls

_TRIED, _MOST_CAUSES = 4, 4  # failures of each cause, and causes
_FALSE_ALARM = 3e-3  # one costs new draws, and no call is lost
_ADJACENT = np.arange(-3, 4)


class Mends(NamedTuple):
    walls: list[Answer]  # failures that now give -inf. They were rejected, and still would be
    outdated: list[int]  # the ids of failures in a region that now has values


def find_mends(repeater: Repeater, same_code: bool, has_exact_draws: bool, blamed: bool) -> Mends:
    """`blamed` says that the verdict found failures clustered inside the posterior."""
    stored, mends = repeater.stored, Mends([], [])
    if same_code and not blamed:
        return mends
    for ids in _by_cause(stored):
        if has_exact_draws and not _is_clustered(stored, ids):
            continue
        inner = stored.nearest(ids)[: max(len(ids) // 2, _TRIED)]
        answers = repeater.once(far_apart(inner, stored.whitened[inner], _TRIED))
        working = [each for each in answers if not each.failure]
        if not working or (same_code and len(working) < len(answers)):
            continue
        if all(each.value == -np.inf for each in working):
            others = np.setdiff1d(ids, [each.id for each in answers]).tolist()
            working += [each for each in repeater.once(others) if not each.failure]
        if all(each.value == -np.inf for each in working):
            mends.walls.extend(working)
        else:
            mends.outdated.extend(ids.tolist())
    return mends


def _by_cause(stored: StoredCalls) -> Iterator[np.ndarray]:
    """The ids of the failed calls of each common cause, and then all the others."""
    groups = defaultdict(list)
    for id, failure in stored.calls.failures.items():
        if stored.calls.rows["called"][id]:
            groups[cause_of(failure)].append(id)
    ranked = sorted(groups.values(), key=len, reverse=True)
    common = [ids for ids in ranked[:_MOST_CAUSES] if len(ids) >= _TRIED]
    rare = [id for ids in ranked[len(common) :] for id in ids]
    return (np.sort(ids) for ids in [*common, rare] if ids)


def _is_clustered(stored: StoredCalls, ids: np.ndarray) -> bool:
    """Among the chains' proposals, or among the calls that were made just before and after.

    Against all calls, an outage would pass for a cluster, since each stage has its own spread.
    """
    calls, answered = stored.calls, np.union1d(stored.worked, stored.walls)
    proposals = np.flatnonzero(calls.rows["phase"] == SAMPLING)
    for among in proposals, np.unique(ids[:, None] + _ADJACENT):
        rows = np.intersect1d(among, np.union1d(ids, answered))
        failed = np.isin(rows, ids)
        if 1 < failed.sum() < len(rows) - 1:
            offsets = stored.space.offset(
                calls.points[rows], stored.space.centre(calls.points[rows])
            )
            if chance_of_cluster(offsets, failed) < _FALSE_ALARM:
                return True
    return False
