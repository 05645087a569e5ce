"""The loop of a run, and the ways out of it."""

from __future__ import annotations

import contextlib
import math
import signal
import warnings

from ..core.errors import LeapfitError, LeapfitWarning
from ..evaluate.evaluator import Evaluator, InProcess
from ..results.progress import Display
from ..results.result import Result
from .naming import check_names
from .run import Run
from .signals import Stop


def drive(run: Run, evaluator: Evaluator, progress: bool, deadline: float = math.inf) -> Result:
    """Whatever ends the run, what it has gathered goes back to the user."""
    stop, posed, longest = Stop(deadline), run.problem.as_posed, 0.0
    try:
        with stop, Display(run.limits, progress) as display, contextlib.closing(evaluator):
            names_fit = check_names(posed, run.calls)  # before a store is written to
            run.prepare(evaluator)
            while not run.done:
                stop.unless_time_for(longest)
                for answers in evaluator.answers(run.ask()):
                    with stop.deferred():
                        run.tell(*answers)
                    names_fit = names_fit or check_names(posed, run.calls)
                    display.show(run.calls, run.report, run.verdict)
                    if isinstance(evaluator, InProcess):  # compiled code cannot be interrupted
                        longest = max(longest, sum(answer.seconds for answer in answers))
                    stop.unless_time_for(longest)
            display.show(run.calls, run.report, run.verdict)
    except LeapfitError as error:
        error.result = run.result()._described(posed)  # type: ignore[attr-defined]
        if run.report.draws.size:
            error.add_note("The draws and calls so far are in this error's `result` attribute.")
        raise
    if stop.signal is None:
        return run.result(ending=out_of_time(run))._described(posed)
    calls = f"{run.calls.n_evals:,} calls"
    sequel = _sequel(run)
    warnings.warn(f"The run was interrupted after {calls}. {sequel}", LeapfitWarning, stacklevel=3)
    if stop.signal == signal.SIGTERM and run.stored:
        # All is on disk, and the rest of the script must not take the run for finished.
        raise SystemExit(128 + signal.SIGTERM)
    return run.result(interrupted=True)._described(posed, f"The run was stopped. {sequel}")


def out_of_time(run: Run) -> str:
    return f"max_time ended the run first. {_sequel(run)}"


def _sequel(run: Run) -> str:
    return "The same command resumes it." if run.stored else "With store=, it could be resumed."
