"""The simulations of a run, and those of its warm start, as a table beside the data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import spatial

from ...core.calls import REUSED, Calls
from ...core.errors import InputError
from ..context import Context, Earlier
from ..start.design import columns_for


class Bank(NamedTuple):
    observed: np.ndarray
    select: Callable[[Any], np.ndarray]  # from a call's outputs, those that go with `observed`
    earlier: Earlier | None

    def read(self, calls: Calls, ids: np.ndarray) -> np.ndarray:
        """The outputs that go with the data, with a row for each id. NaN for a failure."""
        rows = np.full((len(ids), len(self.observed)), np.nan)
        for i in np.flatnonzero(~np.isnan(calls.values(ids))):
            assert calls.outputs is not None
            rows[i] = self.select(calls.outputs.layout.unflatten(calls.outputs.read(ids[i])))
        return rows

    def borrow(self, context: Context) -> None:
        """Add the simulations of a warm start, once. They hold for any data, and any prior."""
        calls = context.calls
        if not (self.earlier and calls.outputs) or np.any(calls.rows["phase"] == REUSED):
            return
        old, layout = self.earlier.calls, calls.outputs.layout
        assert old.outputs is not None
        ids = simulated(old)
        ids = ids[np.isfinite(old.points[ids]).all(1)]
        ids = ids[np.isfinite(context.log_prior(old.points[ids]))]
        outputs = old.outputs.read(ids)[:, columns_for(old.outputs.layout, layout)]
        is_whole = [np.isfinite(self.select(layout.unflatten(row))).all() for row in outputs]
        if not any(is_whole):
            raise InputError(
                "No simulation of warm_start lies within the prior and has an output for each "
                "datum. Use runs of the same simulator, or leave warm_start out."
            )
        values = np.where(is_whole, context.log_prior(old.points[ids]), np.nan)
        calls.add(old.points[ids], values, REUSED, outputs)


def simulated(calls: Calls) -> np.ndarray:
    """The ids of all simulations, failed ones too."""
    return np.flatnonzero(calls.rows["called"] | (calls.rows["phase"] == REUSED))


def worked(calls: Calls) -> np.ndarray:
    ids = simulated(calls)
    return ids[~np.isnan(calls.values(ids))]


def lend_outputs(calls: Calls, ids: np.ndarray, place: Any) -> None:
    """Give each row the outputs of the simulation whose `place` is nearest."""
    known = worked(calls)
    nearest = spatial.KDTree(place(calls.points[known])).query(place(calls.points[ids]))[1]
    assert calls.outputs is not None
    calls.outputs.share(ids, known[nearest])
