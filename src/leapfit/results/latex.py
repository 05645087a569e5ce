"""The table of a run as LaTeX that needs no package."""

from __future__ import annotations

import math
import re
import unicodedata

from ..plots.rounding import with_interval
from ..problem.labels import Label, split_maths
from .record import RunRecord
from .summary import caveat
from .table import Interval, estimates, tabulated

_ESCAPES = {sign: f"\\{sign}" for sign in "#$%&_{}"} | {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
}  # fmt: skip
# pdfLaTeX stops at a Greek letter that is typed as such.
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {letter: _GREEK[letter.lower()].title() for letter in "ΓΔΘΛΞΠΣΥΦΨΩ"}


def latex_table(run: RunRecord, interval: Interval) -> str:
    found = tabulated(run)
    lines = [r"\begin{tabular}{lc}", r"\hline"]
    lines += [rf"Quantity & Median and {as_text(str(interval))} \\"]
    for i, row in enumerate(estimates(found, interval).itertuples()):
        lines += [r"\hline"] * (i in (0, found.n_parameters))
        is_finite = math.isfinite(row.median)
        cell = f"${with_interval(row.median, row.low, row.high)}$" if is_finite else "not finite"
        if found.space.fixed[i]:
            cell = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", f"${row.median:.10g}$ (fixed)")
        name = as_latex(found.labels[i])
        # After the end of a row, a bracket or a star would be read as its option.
        guard = "{}" if name.lstrip().startswith(("[", "*")) else ""
        lines.append(rf"{guard}{name} & {cell} \\")
    lines.append(r"\hline")
    if warning := caveat(run):
        lines.append(rf"\multicolumn{{2}}{{l}}{{These draws are {warning}.}} \\")
    return "\n".join([*lines, r"\end{tabular}"])


def as_latex(label: str) -> str:
    """Only a label's mathematics is passed on. All else is text, whatever signs it holds."""
    parts = split_maths(label) if isinstance(label, Label) else [label]
    return "".join(f"${_maths(part)}$" if i % 2 else as_text(part) for i, part in enumerate(parts))


def as_text(text: str) -> str:
    spaced = re.sub(r"[\s\x00-\x1f\x7f]", " ", text)
    signs = (f"$\\{_GREEK[c]}$" if c in _GREEK else _ESCAPES.get(c, c) for c in spaced)
    return re.sub(r"-(?=-)", "-{}", "".join(signs))


def _maths(maths: str) -> str:
    r"""Matplotlib has checked the commands, but for those in a \text, which it shows as typed."""
    parts = re.split(r"\\text\s*\{([^}]*)\}", maths)
    for i, part in enumerate(parts):
        if i % 2:
            parts[i] = rf"\textrm{{{as_text(part)}}}"
        else:
            escaped = re.sub(r"\\.|([#%&])", lambda m: "\\" + m[1] if m[1] else m[0], part)
            parts[i] = "".join(f"\\{_GREEK[c]} " if c in _GREEK else c for c in escaped)
    return "".join(parts)
