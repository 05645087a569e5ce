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
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from ..core.errors import LeapfitError
from ..core.files import check_replaceable
from ..core.privacy import shareable_failure
from ..core.records import Failure
from ..plots.summary import render
from ..plots.surrogate import LogDensity
from . import pictures
from .corner import Choices, corner
from .exports.files import check_suffix, replacing
from .failures import cause_of
from .fields import fields_of
from .predictions import predictions
from .record import RunRecord
from .summary import digest

SUFFIXES = (".html", ".htm")
_MOST_FAULTS, _PIXELS_AN_INCH, _SHARPNESS = 20, 90, 1.5
_Entry = tuple[Callable[..., None], str, str]
_OF_DRAWS: list[_Entry] = [
    (
        lambda figure, run: corner(figure, {"draws": run}, Choices(most=10)),
        "Draws",
        "Each quantity and each pair. Of more than ten, those with the strongest correlations.",
    ),
    (
        pictures.traces,
        "Traces",
        "A line for each chain. They should overlap, with no drift and no long flat stretch.",
    ),
    (
        pictures.effective_draws,
        "Effective draws",
        "After warm-up the curves should climb steadily. If they level off, chains are stuck.",
    ),
]
_OF_SURROGATE: list[_Entry] = [
    (
        pictures.against_truth,
        "Surrogate against true values",
        "The surrogate only proposes, and the true function decides. Its errors cost calls.",
    ),
    (
        pictures.gradient_field,
        "The surrogate's gradient",
        "Arrows point uphill. Any other parameters follow their regression on these two.",
    ),
]
_APPROXIMATE_SURROGATE = (
    "The draws are the surrogate's. It was fitted to most of these calls, so they flatter it: the "
    "error in the verdict was measured on others."
)
_PREDICTIONS = (
    "The blue bands hold the simulator's outputs at the draws. They leave out the noise of "
    "measurement, so data scatter beyond them. A pattern in the residuals means that the model "
    "lacks something."
)
_REPLICATED = " The orange band adds the likelihood's noise, and should hold 19 of 20 data."
_FIELD = "The mean is smoother than any field that fits the data. Make forecasts from the draws."
_EMULATED = " These outputs are emulated."
_SIMULATED = "The bands hold the simulations that are nearest to the draws, with their noise."
_FAILURES = (
    pictures.failures,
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


def write_report(
    run: RunRecord,
    log_q: LogDensity | None,
    path: str | os.PathLike[str],
    title: str,
    data: Any = None,
    x: Any = None,
    overwrite: bool = False,
) -> None:
    check_suffix(Path(path), SUFFIXES)
    check_replaceable(Path(path).expanduser(), "a report", _is_report, overwrite)
    faults, seconds = _faults(run), run.calls.rows["seconds"].sum() / max(run.n_evals, 1)
    with replacing(path) as draft:
        page = render(
            "results/report.html",
            title=title,
            converged=run.verdict.converged,
            exact=run.report.exact,
            digest=digest(run),
            compact=False,
            pictures=[*_predictions(run, data, x), *_pictures(run, log_q)],
            faults=faults[:_MOST_FAULTS],
            unlisted=sum(fault.calls for fault in faults[_MOST_FAULTS:]),
            timing=f"A call took {seconds:.3g} s on average." if seconds else "",
            version=version("leapfit"),
            written=f"{datetime.now(UTC):%Y-%m-%d at %H:%M} UTC",
        )
        draft.write_text(page, encoding="utf-8", errors="replace")


def _is_report(path: Path) -> bool:
    return re.search(rb"<footer>[^<]*Written by leapfit ", path.read_bytes()[-1000:]) is not None


def _pictures(run: RunRecord, log_q: LogDensity | None) -> Iterator[Picture]:
    learned = [
        (partial(plot, log_q=log_q), title, caption) for plot, title, caption in _OF_SURROGATE
    ]
    if not run.report.exact:
        learned[0] = (*learned[0][:2], _APPROXIMATE_SURROGATE)
    fields = [(partial(pictures.field, name=name), name, _FIELD) for name, _ in fields_of(run)]
    for plot, title, caption in fields + _OF_DRAWS + learned + [_FAILURES] * bool(run.failures):
        try:
            plot(figure := Figure(), run)
        except LeapfitError:  # no draws yet, no surrogate, or one parameter
            continue
        yield _picture(figure, title, caption)


def _predictions(run: RunRecord, data: Any, x: Any) -> Iterator[Picture]:
    if run.draws.size and (run.calls.outputs or data is not None or x is not None):
        predictions(figure := Figure(), run, data=data, x=x)
        caption = _PREDICTIONS + _REPLICATED * bool(run.calls.statement.get("likelihood"))
        caption += _EMULATED * (not run.report.exact)
        yield _picture(figure, "Predictions", _SIMULATED if run.report.learned else caption)


def _picture(figure: Figure, title: str, caption: str) -> Picture:
    figure.savefig(png := io.BytesIO(), format="png", dpi=_SHARPNESS * _PIXELS_AN_INCH)
    width = round(_PIXELS_AN_INCH * figure.get_figwidth())
    return Picture(title, caption, base64.b64encode(png.getvalue()).decode(), width)


def _faults(run: RunRecord) -> list[Fault]:
    """Failures whose messages differ only in their numbers, commonest first."""
    groups = defaultdict(list)
    for failure in run.failures:
        groups[cause_of(failure)].append(failure)
    faults = []
    for first, *others in sorted(groups.values(), key=len, reverse=True):
        pairs = zip(run.names, first.point.tolist(), strict=True)
        place = ", ".join(f"{n} = {x!r}" for n, x in pairs)
        faults.append(Fault(1 + len(others), shareable_failure(first), place))
    return faults
