"""The loop of a run, and the ways out of it."""

from __future__ import annotations

import contextlib
import math
import signal
import warnings
from typing import Any

from ..core.errors import LeapfitError, LeapfitWarning, NotConvergedWarning
from ..evaluate.evaluator import Evaluator, InProcess
from ..results.progress import Display
from ..results.result import Result
from .naming import check_names
from .run import Run
from .signals import Stop


def drive(run: Run, evaluator: Evaluator, progress: bool, deadline: float = math.inf) -> Result:
    """Whatever ends the run, what it has gathered goes back: returned, or on the exception."""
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
    if stop.signal is not None:
        raise _interruption(run, stop.signal)
    return run.result(ending=out_of_time(run))._described(posed)


def warn_unless_converged(result: Result) -> None:
    """For a public function to call, just before it returns the result."""
    if not result.converged:
        message = f"The run has NOT converged after {result.n_evals:,} calls."
        warnings.warn(" ".join([message, *result.reasons]), NotConvergedWarning, stacklevel=3)


def _interruption(run: Run, number: int) -> BaseException:
    """What ends the program, as the signal asked, with the result so far as its `result`.

    If that were returned, a loop over runs would take it for whole and begin the next.
    """
    sequel = _sequel(run)
    message = f"The run was interrupted after {run.calls.n_evals:,} calls. {sequel}"
    warnings.warn(message, LeapfitWarning, stacklevel=4)
    end: Any = SystemExit(128 + number) if number == signal.SIGTERM else KeyboardInterrupt()
    result = run.result(interrupted=True)
    end.result = result._described(run.problem.as_posed, f"The run was stopped. {sequel}")
    end.add_note(
        "The draws and calls so far are in this exception's `result` attribute. At a prompt or in "
        "a notebook, that is sys.last_value.result."
    )
    return end


def out_of_time(run: Run) -> str:
    return f"max_time ended the run first. {_sequel(run)}"


def _sequel(run: Run) -> str:
    return "The same command resumes it." if run.stored else "With store=, it could be resumed."
