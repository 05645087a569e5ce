"""`Result.emulate`: the simulator's outputs at points where it was not called."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..problem.named_rows import rows_of
from ..surrogates.outputs.standalone import Standalone
from .record import RunRecord

_BLOCK = 2**22  # numbers


class Emulation:
    """Made from the run's calls, so it needs neither the model nor the method's state."""

    @np.errstate(all="ignore")
    def __init__(self, run: RunRecord, slow: Sequence[int] | None) -> None:
        if (table := run.calls.outputs) is None or slow is None:
            raise InputError(
                "The run has no outputs to emulate, since it had no simulator. Pass your model as "
                "simulator=, with a log_prob(x, outputs) that compares its outputs with the data."
            )
        if run.report.learned:
            raise InputError(
                "The simulator is random, so it has no one output to emulate. result.outputs holds "
                "the simulations that are nearest to the draws."
            )
        self._space, self._slow, self._layout = run.space, list(slow), table.layout
        free = np.array([i for i in slow if not run.space.fixed[i]])
        ids, typical = _training_rows(run, free, Standalone.most_rows(table.layout.size))
        x, outputs = run.calls.points[ids], table.read(ids)
        self._emulator = Standalone.fit(run.space, free, x, outputs, typical)

    @np.errstate(all="ignore")
    def __call__(self, points: Any) -> tuple[Any, Any]:
        space, given = self._space, rows_of(points, self._space, self._slow, "The points")
        if not np.isfinite(given).all():
            raise InputError("The points hold NaN or an infinity. Give finite numbers.")
        x = np.zeros((math.prod(given.shape[:-1]), space.dim))
        x[:, self._slow] = given.reshape(len(x), len(self._slow))
        x = space.wrap(x)
        inside = x.clip(space.low, space.high)
        found = np.empty((2, len(x), self._layout.size))
        for first in range(0, len(x), step := max(_BLOCK // max(self._layout.size, 1000), 1)):
            rows = slice(first, first + step)
            found[:, rows] = self._emulator.predict(inside[rows])
        # No call lies beyond a bound, and the model may not even be defined there.
        found[1, (x != inside)[:, self._slow].any(1)] = math.inf
        outputs, errors = map(
            self._layout.unflatten, found.reshape(2, *given.shape[:-1], found.shape[-1])
        )
        return outputs, errors


def _training_rows(run: RunRecord, free: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Ids in random order, and which are typical of the posterior. The others are far apart."""
    calls, rng = run.calls, np.random.default_rng(0)
    assert calls.outputs is not None
    ids = np.intersect1d(calls.measured, calls.outputs.ids)
    ids = ids[np.isfinite(calls.values(ids))]
    ids = ids[np.argsort(-calls.values(ids), kind="stable")]
    ids = ids[np.sort(np.unique(calls.points[ids][:, free], axis=0, return_index=True)[1])]
    if len(ids) < (least := min(2 * len(free) + 8, most)):
        raise InputError(
            f"The run has {len(ids):,} calls that worked, and an emulator needs {least:,}. Let it "
            "go on, or raise max_evals."
        )
    lowest = np.quantile(run.log_prob, 0.01) if run.draws.size else math.inf
    count = max(int(np.sum(calls.values(ids) >= lowest)), least)
    chosen = rng.permutation(count)[: max(most // 2, most - len(ids) + count)].tolist()
    z = run.space.offset(calls.points[ids], run.space.centre(calls.points[ids[:count]]))[:, free]
    z = np.arcsinh(z / (z[:count].std(0) + 1e-300))
    gaps = np.full(len(z), math.inf)
    for k in range(min(most, len(ids))):
        if k == len(chosen):
            chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.sum((z - z[chosen[k]]) ** 2, axis=1))
    rows = rng.permutation(np.unique(chosen))
    return ids[rows], rows < count
