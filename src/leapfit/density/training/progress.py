"""The line that shows how a fit is going."""

from __future__ import annotations

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


class FitProgress(Progress):
    def __init__(self, stages: int, shown: bool) -> None:
        columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
        score = TextColumn("{task.fields[score]}")
        super().__init__(
            *columns, score, console=Console(stderr=True, quiet=not shown), disable=not shown
        )
        self._task, self._begun = self.add_task("Fitting", total=stages, score=""), 0
        self.offset = 0.0  # from a score in working coordinates to one in the user's units

    def stage(self, description: str) -> None:
        self.update(self._task, description=description, completed=self._begun)
        self._begun += 1

    def watch(self, score: float) -> float:
        self.update(self._task, score=f"held-out log-likelihood {score + self.offset:.3f}")
        return score
