"""Draws for GetDist, in memory and as its text files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import FileError
from ...plots.canvas import is_formula
from ...problem.labels import split_maths
from ..record import RunRecord
from ..summary import caveat
from .variables import variables

COMPANIONS = (".paramnames", ".ranges")


class _Chains(NamedTuple):
    names: list[str]  # with a star after a derived one, which is GetDist's mark
    labels: list[str]
    ranges: dict[str, list[Any]]
    values: np.ndarray  # (chains, draws, names)


def for_getdist(run: RunRecord) -> Any:
    try:
        from getdist import MCSamples
    except ImportError as error:
        message = "to_getdist needs GetDist. Install it with: pip install getdist"
        raise ImportError(message) from error
    names, labels, ranges, values = _chains(run)
    return MCSamples(
        samples=list(values), loglikes=list(-run.log_prob), names=names, labels=labels,
        ranges=ranges, ignore_rows=0, label=caveat(run) or None,
    )  # fmt: skip


def write_getdist(run: RunRecord, path: Path) -> None:
    names, labels, ranges, values = _chains(run)
    minus_log = -run.log_prob.ravel()
    rows = np.column_stack([np.ones_like(minus_log), minus_log, values.reshape(len(minus_log), -1)])
    header = " ".join(["weight", "minuslogpost", *(name.rstrip("*") for name in names)])
    if caveat(run):
        marks = ["APPROXIMATE draws, from a surrogate of the model"] * (not run.report.exact)
        marks += ["NOT CONVERGED"] * (not run.verdict.converged)
        facts = ", ".join(f"{name}={value}" for name, value in run.marks.items())
        header = f"{'; '.join(marks)}: {facts}\n{header}"
    np.savetxt(path, rows, "%.17g", header=header, encoding="utf-8")
    listings = zip(names, labels, strict=True), ([name, *ends] for name, ends in ranges.items())
    for suffix, lines in zip(COMPANIONS, listings, strict=True):
        text = "".join(" ".join(map(str, words)) + "\n" for words in lines)
        path.with_suffix(suffix).write_text(text, encoding="utf-8")


def refuse_if_merged(path: Path) -> None:
    """GetDist reads root.txt, root_1.txt and root_2.txt as one run; or root.1.txt and so on."""
    others = sorted(file.name for file in path.parent.glob("*.txt") if file.name != path.name)
    for root in dict.fromkeys([path.stem, re.sub(r"[._][0-9]+$", "", path.stem)]):
        for ending in r"(_[0-9]+)?\.txt", r"\.[0-9]+\.txt":
            is_chain = re.compile(re.escape(root) + ending).fullmatch
            if is_chain(path.name) and (group := list(filter(is_chain, others))):
                raise FileError(
                    f"Asked for {root!r}, GetDist would merge {path.name} with {', '.join(group)} "
                    f"as chains of one run. End each run's name with a letter, as in {root}_b.txt, "
                    "or give it a folder of its own."
                )


def _chains(run: RunRecord) -> _Chains:
    parameters, _, blobs, titles = variables(run, _name, flat=True)
    # GetDist has no place for text, and one NaN spoils its covariances.
    derived = {
        name: values
        for name, values in blobs.items()
        if values.dtype.kind in "biuf" and np.isfinite(values).all()
    }
    # A blob that has a parameter's name must not get its label too.
    titles |= {name: name for name in derived if titles[name] in run.names}
    space, ranges = run.space, {}
    for name, low, high, wraps in zip(
        parameters, space.low.tolist(), space.high.tolist(), space.periodic, strict=True
    ):
        if np.isfinite([low, high]).any():
            ends = [end if np.isfinite(end) else "N" for end in (low, high)]
            ranges[name] = [*ends, "periodic"] if wraps else ends
    return _Chains(
        [*parameters, *(f"{name}*" for name in derived)],
        [_label(titles[name], run.labels) for name in (*parameters, *derived)],
        ranges,
        np.stack([*parameters.values(), *derived.values()], axis=-1, dtype=float),
    )


def _name(name: str) -> str:
    """GetDist takes spaces, * and ? for separators and patterns."""
    if is_formula(name):
        name = re.sub(r"[$\\{}]", "", name)
    return re.sub(r"[\s*?$\\#]", "_", name) or "_"


def _label(name: str, labels: dict[str, str]) -> str:
    """LaTeX without its dollars. In a .paramnames file, # begins a comment and ! is a backslash."""
    if name in labels:
        parts = split_maths(labels[name])
        pieces = (
            re.sub(r"\\?[#!]", " ", part) if i % 2 else _upright(part)
            for i, part in enumerate(parts)
            if part
        )
        return " ".join(pieces)
    if is_formula(name) and not set(name) & set("#!\n\r"):
        return name[1:-1]
    return _upright(name)


def _upright(text: str) -> str:
    plain = re.sub(r"[\s\\^~#!&\"`]", " ", text)
    return r"\mathrm{" + re.sub(r"([_${}% ])", r"\\\1", plain or " ") + "}"
