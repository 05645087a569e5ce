"""The commands that take runs towards a paper: pictures and comparisons."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..results.compare import compare as compare_runs
from ..results.exports.files import replacing
from .console import print_json, say
from .files import announce, check_output
from .reading import find, split_list, split_pairs
from .stores import Edits, load_runs

_SUFFIXES = (".pdf", ".png", ".svg", ".jpg", ".jpeg", ".tif", ".tiff")
_TAKES_NAMES = ("corner", "traces", "gradients", "failures", "predictions")
_KINDS = (*_TAKES_NAMES, "ess", "surrogate")


def plot(
    stores: Sequence[Path],
    edits: Edits,
    kind: str,
    options: dict[str, Any],
    output: Path,
    force: bool,
    json: bool,
) -> None:
    """`options` holds those that were given, as they were typed."""
    check_output(output, force, stores, _SUFFIXES)
    kind = _KINDS[find(kind, _KINDS, "kind of picture")]
    if kind != "corner":
        for option in options.keys() - {"size", *["names"] * (kind in _TAKES_NAMES)}:
            raise InputError(f"--{option} does not go with --kind {kind}. Leave it out.")
        if len(stores) > 1:
            raise InputError(f"Only the corner plot overlays runs. Give one store for {kind}.")
    legend = options.pop("legend", None)
    runs = load_runs(stores, edits)
    settings = {name: _READERS.get(name, lambda x: x)(value) for name, value in options.items()}
    if "truth" in settings:
        settings["truths"] = settings.pop("truth")
    if kind == "predictions" and "names" in settings:
        settings["keys"] = settings.pop("names")
    os.environ["MPLBACKEND"] = "agg"  # a file needs no screen
    from matplotlib import pyplot

    from ..results.overlay import plot_corner

    first = next(iter(runs.values()))
    if kind == "corner" and (len(runs) > 1 or legend):
        figure = plot_corner(_titled(runs, legend), **settings)
    else:
        figure = getattr(first, f"plot_{kind}")(**settings)
    try:
        with replacing(output) as draft:
            figure.savefig(draft)
    finally:
        pyplot.close(figure)
    announce(output, json, converged=all(run.converged for run in runs.values()))
    if len(runs) == 1 and not first.converged:
        say(f"warning: These draws are NOT converged. For the reasons: leapfit summary {stores[0]}")


def compare(stores: Sequence[Path], prior_is: str | None, json: bool) -> None:
    table = compare_runs(load_runs(stores, Edits()), prior_is=prior_is)
    if json:
        print_json({"runs": table.reset_index().to_dict("records")})
        return
    shown = table[[]].rename_axis(None)
    for heading in "log evidence", "log Bayes factor":
        column = heading.lower().replace(" ", "_")
        pairs = zip(table[column], table[f"{column}_error"], strict=True)
        shown[heading] = [
            f"{value:.3f} +/- {error:.3f}" if error else f"{value:g}" for value, error in pairs
        ]
    shown["probability"] = table["probability"].map("{:.3g}".format)
    shown["prior"] = table["prior_is"]
    print(shown.to_string(col_space=12), end="\n\n")
    first = table.index[0]
    for name, row in table.iloc[1:].iterrows():
        gap, error = row["log_bayes_factor"], row["log_bayes_factor_error"]
        better, worse = (name, first) if gap > 0 else (first, name)
        print(f"The Bayes factor of {better} over {worse} is {_factor(abs(gap), error)}.")


def _factor(log: float, error: float) -> str:
    if log > math.log(1e4) or not 0 < error < 0.3:  # then it is far from symmetric, or overflows
        return f"10^({log / math.log(10):.2f} +/- {error / math.log(10):.2f})"
    factor = math.exp(log)
    places = max(1 - math.floor(math.log10(factor * error)), 0)
    return f"{factor:.{places}f} +/- {factor * error:.{places}f}"


def _titled(runs: dict[str, Any], legend: Sequence[str] | None) -> dict[str, Any]:
    if not legend:
        return runs
    if len(legend) != len(runs) or len(set(legend)) < len(runs):
        raise InputError(
            f"There are {len(set(legend))} different --legend for {len(runs)} stores. Give one for "
            "each, in their order."
        )
    return dict(zip(legend, runs.values(), strict=True))


def _number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} has {text!r}, which is no number. Write, say, 0.95.") from None


_READERS: dict[str, Any] = {
    "names": split_list,
    "colors": split_list,
    "levels": lambda text: [_number(word, "--levels") for word in split_list(text)],
    "interval": lambda share: share or None,
    "truth": lambda entries: {
        name: _number(value, "--truth") for name, value in split_pairs(entries, "--truth", "k=0.3")
    },
}
