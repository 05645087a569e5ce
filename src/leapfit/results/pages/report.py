"""A run as one HTML file that needs no network."""

from __future__ import annotations

import base64
import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from matplotlib.figure import Figure

from ...core.errors import LeapfitError
from ...core.records import Failure
from ..exports.files import check_suffix, replacing
from ..plots import draws, failures, surrogate
from ..summary import digest
from .render import render

if TYPE_CHECKING:
    from ..result import Result

SUFFIXES = (".html", ".htm")
_MOST_FAULTS, _PIXELS_AN_INCH, _SHARPNESS = 20, 90, 1.5
_PICTURES: list[tuple[Callable[..., None], str, str]] = [
    (
        partial(draws.corner, most=10),
        "Draws",
        "Each parameter and each pair. Of more than ten, those with the strongest correlations.",
    ),
    (
        draws.traces,
        "Traces",
        "A line for each chain. They should overlap, with no drift and no long flat stretch.",
    ),
    (
        draws.effective_draws,
        "Effective draws",
        "After warm-up the curves should climb steadily. If they level off, chains are stuck.",
    ),
    (
        surrogate.against_truth,
        "Surrogate against true values",
        "The surrogate only proposes, and the true function decides. Its errors cost calls.",
    ),
    (
        surrogate.gradient_field,
        "The surrogate's gradient",
        "Arrows point uphill. Any other parameters follow their regression on these two.",
    ),
]
_FAILURES = (
    failures.failures,
    "Failures",
    "A failed call is rejected. That is harmless unless failures gather in part of the posterior.",
)


class Picture(NamedTuple):
    title: str
    caption: str
    png: str
    width: int


class Fault(NamedTuple):
    calls: int
    first: Failure
    place: str


def write_report(result: Result, path: str | os.PathLike[str], title: str) -> None:
    check_suffix(Path(path), SUFFIXES)  # so that a slip never replaces the store
    faults, seconds = _faults(result), result._calls.rows["seconds"].sum()
    with replacing(path) as draft:
        page = render(
            "report.html",
            title=title,
            converged=result.converged,
            digest=digest(result),
            compact=False,
            pictures=list(_pictures(result)),
            faults=faults[:_MOST_FAULTS],
            unlisted=sum(fault.calls for fault in faults[_MOST_FAULTS:]),
            timing=f"A call took {seconds / result.n_evals:.3g} s on average." if seconds else "",
            version=version("leapfit"),
            written=f"{datetime.now(UTC):%Y-%m-%d at %H:%M} UTC",
        )
        draft.write_text(page, encoding="utf-8", errors="replace")


def _pictures(result: Result) -> Iterator[Picture]:
    for plot, title, caption in _PICTURES + [_FAILURES] * bool(result.failures):
        try:
            plot(figure := Figure(), result)
        except LeapfitError:  # no draws yet, no surrogate, or one parameter
            continue
        figure.savefig(png := io.BytesIO(), format="png", dpi=_SHARPNESS * _PIXELS_AN_INCH)
        width = round(_PIXELS_AN_INCH * figure.get_figwidth())
        yield Picture(title, caption, base64.b64encode(png.getvalue()).decode(), width)


def _faults(result: Result) -> list[Fault]:
    """Failures whose messages differ only in their numbers, commonest first."""
    groups = defaultdict(list)
    for failure in result.failures:
        groups[failure.kind, re.sub(r"[-+]?\d[\d.e+-]*", "", failure.message)].append(failure)
    faults = []
    for first, *others in sorted(groups.values(), key=len, reverse=True):
        pairs = zip(result.names, first.point.tolist(), strict=True)
        faults.append(Fault(1 + len(others), first, ", ".join(f"{n} = {x!r}" for n, x in pairs)))
    return faults
