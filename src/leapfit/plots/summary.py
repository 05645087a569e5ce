"""Draws in words and a table, as text or HTML."""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..core.space import Space


class Summary(str):
    """Text that shows unquoted at a prompt."""

    def __repr__(self) -> str:
        return str(self)


class Digest(NamedTuple):
    """What a summary says, ready to be set as text or as HTML."""

    headline: str
    reasons: Sequence[str]
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]  # each begins with a name
    notes: Sequence[str]
    fit: str = ""  # the headline of the check of the fit, if there is one
    misfits: Sequence[str] = ()

    def text(self) -> Summary:
        lines = [self.headline, *map(_bullet, self.reasons)]
        if self.fit:
            lines += [self.fit, *map(_bullet, self.misfits)]
        if self.rows:
            lines += ["", _table(self.headings, self.rows), ""]
        return Summary("\n".join([*lines, *map(_bullet, self.notes)]).rstrip())

    def html(self) -> str:
        return render("plots/summary.html", digest=self, compact=True)


def render(template: str, **values: Any) -> str:
    """One of the package's HTML templates. Everything that is put into it is escaped."""
    import jinja2  # slow to import

    loader, strict = jinja2.PackageLoader("leapfit", "."), jinja2.StrictUndefined
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=strict, trim_blocks=True, lstrip_blocks=True
    )
    return templates.get_template(template).render(values)


def describe(space: Space, draws: np.ndarray) -> dict[str, np.ndarray]:
    """Periodic parameters are summarised round their circular mean."""
    centre = space.centre(draws)
    offsets = space.offset(draws, centre)
    low, median, high = space.wrap(centre + np.quantile(offsets, [0.05, 0.5, 0.95], axis=0))
    return {"mean": centre, "sd": offsets.std(0), "5%": low, "50%": median, "95%": high}


def format_rows(names: Sequence[str], columns: dict[str, np.ndarray]) -> list[list[str]]:
    """Each parameter's figures, with digits enough to resolve its spread."""
    formats = {"sd": ".3g", "ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".3f"}
    formats |= {key: ".2g" for key in columns if key.startswith("mcse")}
    rows = []
    for i, name in enumerate(names):
        mean, sd = abs(columns["mean"][i]), columns["sd"][i]
        digits = 3 + (int(np.clip(math.log10(mean / sd), 0, 13)) if mean > 0 and sd > 0 else 0)
        cells = (_figure(each[i], formats.get(key, f".{digits}g")) for key, each in columns.items())
        rows.append([name, *cells])
    return rows


def _figure(value: float, form: str) -> str:
    """2960 reads better than 2.96e+03."""
    text = format(value, form)
    return f"{float(text):.0f}" if "e+" in text and abs(value) < 1e6 else text


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for heading in headings:
        table.add_column(heading, justify="right")
    for name, *cells in rows:
        table.add_row(Text(name), *cells)
    text = io.StringIO()
    Console(file=text, width=400, color_system=None, force_jupyter=False).print(table)
    return text.getvalue().rstrip().replace("─", "-")


def _bullet(sentence: str) -> str:
    return textwrap.fill(sentence, 100, initial_indent="- ", subsequent_indent="  ")
