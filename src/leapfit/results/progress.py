"""The progress line of a run."""

from __future__ import annotations

import math

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ..core.calls import Calls
from ..core.records import Limits, Report
from .verdict import Verdict


class Display:
    def __init__(self, limits: Limits, enabled: bool) -> None:
        self._limits, self._enabled = limits, enabled
        self._console = Console(stderr=True)
        self._bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(bar_width=16),
            TimeElapsedColumn(),
            console=self._console,
            redirect_stdout=False,
            disable=not (enabled and (self._console.is_terminal or self._console.is_jupyter)),
        )
        self._task = self._bar.add_task("starting", total=1)
        self._logged: Verdict | None = None

    def __enter__(self) -> Display:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show(self, calls: Calls, report: Report, verdict: Verdict) -> None:
        if not self._enabled or (self._bar.disable and verdict is self._logged):
            return
        parts = [f"{calls.n_evals:,} calls"]
        if not report.exact:
            parts += ["approximate draws"]
        elif report.draws.size:
            parts += [f"acceptance {report.acceptance:.2f}", f"{verdict.ess:,.0f} effective draws"]
        else:
            parts += ["warming up"]
        if calls.failures:
            parts += [f"{len(calls.failures):,} failed"]
        line = ", ".join(parts)
        if self._bar.disable:  # a log file gets a line for each round
            self._logged = verdict
            self._console.print(f"leapfit: {line}", highlight=False, soft_wrap=True)
            return
        ess, budget, _ = self._limits
        share = max(calls.n_evals / budget, verdict.ess / ess if math.isfinite(ess) else 0)
        self._bar.update(self._task, description=line, completed=min(share, 0.999))
