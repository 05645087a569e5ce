"""`leapfit.load`: a run's store, or a saved density."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import FileError
from ..results.result import Result
from ..results.verdict import Verdict
from ..store.database import NotSQLite
from ..store.saved import Saved, read
from .ending import conclude, in_user_units

if TYPE_CHECKING:
    from ..density.density import Density

# A store cannot tell: a run that is killed has no chance to say so.
_UNFINISHED = (
    "The run was stopped, unless it is still going on. No call is lost: to resume it, run the "
    "same command again."
)


def load(path: str | os.PathLike[str]) -> Result | Density:
    """Read a run's store, also while the run goes on; or a density that `Density.save` wrote.

    Args:
        path: The file. It is only read.

    Returns:
        For a store, a `Result` with every call so far, and the draws as of the last whole round.
        It needs neither the model nor the data. For a saved density, the `Density`.
    """
    file = Path(path).expanduser()
    if not file.is_file():
        state = "is a folder" if file.is_dir() else "does not exist"
        raise FileError(f"{file} {state}. Give the path of a run's store or of a saved density.")
    try:
        saved = read(file)
    except NotSQLite:
        pass
    else:
        return _result(saved)
    from ..density.density import Density  # needs JAX, which a store does not

    return Density.load(file)


def _result(saved: Saved) -> Result:
    def log_q() -> Any:
        from .checkpoint import stored_log_q  # may need JAX

        return stored_log_q(saved.checkpoint, {})

    progress, posed, calls = saved.progress, saved.problem.as_posed, saved.calls.as_posed()
    surrogate = in_user_units(log_q, saved.problem.coordinates)
    report, verdict = progress.report, Verdict(**progress.verdict)
    result = conclude(
        posed.space, calls, report, verdict, progress.limits, progress.done, surrogate
    )
    return result._described(posed, *[_UNFINISHED] * (not progress.done))
