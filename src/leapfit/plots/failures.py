"""Where and when calls failed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from ..core.calls import Calls
from ..core.errors import InputError
from .canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    RED,
    Names,
    choose,
    is_narrow,
    label,
    set_ticks,
    sized,
    span,
    thinned,
    tick_words,
)

_STYLES = {
    "exception": (RED, "x"), "nan": (BLUE, "+"), "inf": (GREEN, "1"),
    "timeout": (ORANGE, "2"), "crash": (PINK, "*"),
}  # fmt: skip
_DOTS = 5000


def failed_calls(
    figure: Figure,
    calls: Calls,
    known: Sequence[str],
    names: Names,
    labels: Sequence[str],
    size: float | None,
) -> None:
    failed = np.array(sorted(calls.failures), dtype=int)
    worked = np.setdiff1d(np.flatnonzero(calls.rows["called"]), failed)
    shown = choose(known, names, _contrast(calls.points[failed], calls.points[worked]), 2)
    if len(shown) > 2:
        raise InputError(f"names lists {len(shown)} parameters. Give one or two.")
    number = np.cumsum(calls.rows["called"])
    places = np.column_stack([calls.points[:, shown], number])[:, :2]

    narrow = is_narrow(size)
    with sized(figure, size, 10, 14 if narrow else 4.4):
        where, when = (
            figure.subplots(2, 1, height_ratios=[3, 2])
            if narrow
            else figure.subplots(1, 2, width_ratios=[3, 2])
        )
        dots = thinned(places[worked], _DOTS)
        where.plot(
            *dots.T, ".", color=GREY, markersize=2, alpha=0.4, label=f"{len(worked):,} worked"
        )
        kinds = np.array([calls.failures[id].kind for id in failed.tolist()], dtype=str)
        for kind in np.unique(kinds).tolist():
            ids, (colour, marker) = failed[kinds == kind], _STYLES[kind]
            dots = thinned(places[ids], _DOTS)
            where.plot(*dots.T, marker, color=colour, markersize=5, label=f"{len(ids):,} {kind}")
            counts = np.r_[0 : len(ids) + 1, len(ids)]
            when.step(np.r_[0, number[ids], calls.n_evals], counts, where="post", color=colour)
        views = (where.xaxis, where.set_xlim), (where.yaxis, where.set_ylim)
        for i, (axis, set_limits) in zip(shown, views, strict=False):
            label(axis, labels[i])
            if ends := [span(calls.points[ids, i]) for ids in (worked, failed) if len(ids)]:
                low, high = np.min(ends), np.max(ends)
                set_limits(low - 0.03 * (high - low), high + 0.03 * (high - low))
                set_ticks(axis, tick_words(low, high))
        if len(shown) == 1:
            where.set_ylabel("call")
        when.set(xlabel="calls", ylabel="failed calls", xlim=(0, max(calls.n_evals, 1)))
        when.set_ylim(bottom=0)
        when.locator_params(integer=True, nbins=5)
        if not len(failed):
            when.set_axis_off()
            when.text(0.5, 0.5, "No call failed.", ha="center", transform=when.transAxes)
        figure.legend(
            loc="outside upper left",
            ncols=2 if narrow else 6 if (size or 10) > 9 else 3,
            frameon=False,
            markerscale=1.5,
        )


def _contrast(failed: np.ndarray, worked: np.ndarray) -> np.ndarray:
    """How differently the two sets are spread along each parameter."""
    if not len(failed) or not len(worked):
        return np.zeros(failed.shape[1])
    with np.errstate(all="ignore"):
        return stats.ks_2samp(failed, thinned(worked, _DOTS), method="asymp").statistic
