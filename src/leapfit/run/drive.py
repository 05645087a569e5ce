"""The loop of a run, and the ways out of it."""

from __future__ import annotations

import contextlib
import signal
import warnings

from ..core.errors import LeapfitError, LeapfitWarning
from ..evaluate.evaluator import Evaluator
from ..results.progress import Display
from ..results.result import Result
from .naming import check_names
from .run import Run
from .signals import Stop


def drive(run: Run, evaluator: Evaluator, progress: bool) -> Result:
    """Whatever ends the run, what it has gathered goes back to the user."""
    stop = Stop()
    try:
        with stop, Display(run.limits, progress) as display, contextlib.closing(evaluator):
            names_fit = check_names(run.problem, run.calls)  # before a store is written to
            run.prepare(evaluator)
            while not run.done:
                for answers in evaluator.answers(run.ask()):
                    with stop.deferred():
                        run.tell(*answers)
                    names_fit = names_fit or check_names(run.problem, run.calls)
                    display.show(run.calls, run.report, run.verdict)
            display.show(run.calls, run.report, run.verdict)
    except LeapfitError as error:
        error.result = run.result()._described(run.problem)  # type: ignore[attr-defined]
        if run.report.draws.size:
            error.add_note("The draws and calls so far are in this error's `result` attribute.")
        raise
    if stop.signal is None:
        return run.result()._described(run.problem)
    calls = f"{run.calls.n_evals:,} calls"
    sequel = "The same command resumes it." if run.stored else "With store=, it could be resumed."
    warnings.warn(f"The run was interrupted after {calls}. {sequel}", LeapfitWarning, stacklevel=3)
    if stop.signal == signal.SIGTERM and run.stored:
        # All is on disk, and the rest of the script must not take the run for finished.
        raise SystemExit(128 + signal.SIGTERM)
    return run.result(interrupted=True)._described(run.problem, f"The run was stopped. {sequel}")
