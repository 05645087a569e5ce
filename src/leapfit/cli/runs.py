"""The commands that make and read runs."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..results.exports import files, tables
from ..results.result import Result
from ..results.summary import statistics
from ..run.load import load
from .console import INTERRUPTED, NOT_CONVERGED, print_json, results_only, say
from .densities import by_parameter, show_density
from .files import announce, check_output, deliver


def sample(settings: dict[str, Any], json: bool, quiet: bool) -> None:
    store = settings["store"]
    if "warm_start" in settings:
        settings["warm_start"] = _load_run(settings["warm_start"])
    if not quiet:
        say(f"resuming {store}" if store.is_file() else f"keeping every call in {store}")
    from ..run.sample import sample  # loads JAX, which reading a store does not

    with results_only():
        result = sample(**settings, progress=not quiet)
    _show_run(result, store, json)


def summary(file: Path, json: bool) -> None:
    if isinstance(loaded := load(file), Result):
        _show_run(loaded, file, json)
    else:
        show_density(loaded, json)


def export(store: Path, output: Path | None, calls: bool, force: bool, json: bool) -> None:
    check_output(output, force, [store], tables.SUFFIXES if calls else files.SUFFIXES)
    if output and output.suffix.lower() == ".txt":
        from ..results.exports.getdist import COMPANIONS

        for suffix in COMPANIONS:
            check_output(output.with_suffix(suffix), force, [store])
    result = _load_run(store)
    if calls or output is None:
        table = tables.calls_table(result._record) if calls else result.to_dataframe()
        deliver(table, output, json, converged=result.converged)
    else:
        result.export(output)
        announce(output, json, converged=result.converged)
    if not calls and not result.converged:
        say(f"warning: These draws are NOT converged. For the reasons: leapfit summary {store}")


def report(store: Path, output: Path | None, force: bool, json: bool) -> None:
    from ..results.report import SUFFIXES

    result = _load_run(store)
    output = output or store.with_suffix(".html")
    check_output(output, force, [store], SUFFIXES)
    result.report(output, title=store.name)
    announce(output, json, converged=result.converged)


def _load_run(store: Path) -> Result:
    if not isinstance(result := load(store), Result):
        raise InputError(f"{store} is a fitted density. Give the store of a `leapfit sample`.")
    return result


def _show_run(result: Result, store: Path, json: bool) -> None:
    if json:
        print_json(_facts(result) | {"store": str(store)})
    else:
        print(result.summary(), flush=True)
        if result.failures:
            say(f"to list the failed calls with all others: leapfit export {store} --calls")
    if not result.converged:
        raise SystemExit(INTERRUPTED if result.interrupted else NOT_CONVERGED)


def _facts(result: Result) -> dict[str, Any]:
    return {
        "converged": result.converged,
        "reasons": result.reasons,
        "notes": result._record.notes,
        "n_evals": result.n_evals,
        "ess": result.ess,
        "acceptance": result.acceptance,
        "log_evidence": result.log_evidence,
        "log_evidence_error": result.log_evidence_error,
        "failures": dict(Counter(failure.kind for failure in result.failures)),
        "parameters": by_parameter(
            result.names, statistics(result._record) if result.draws.size else {}
        ),
    }
