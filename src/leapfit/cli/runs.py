"""The commands that make and read runs."""

from __future__ import annotations

import time
import warnings
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, NotConvergedWarning
from ..core.space import Space
from ..plots.summary import Digest, Summary, format_rows
from ..problem.evidence import normalised_evidence
from ..results.exports import files, tables
from ..results.learned import learned, lessons
from ..results.misfit import misfits
from ..results.quantities import quantities
from ..results.replicates import terms_of
from ..results.result import Result
from ..results.summary import statistics
from ..run.load import load
from .console import INTERRUPTED, NOT_CONVERGED, print_json, results_only, say
from .densities import by_parameter, show_density
from .files import announce, check_output, deliver
from .reading import reading
from .remedies import in_command_terms
from .stores import Edits, edited, load_run

if TYPE_CHECKING:
    import pandas as pd


def sample(settings: dict[str, Any], began: float, json: bool, quiet: bool) -> None:
    """`began` is when the command did, by `time.monotonic`."""
    store = settings["store"]
    if "warm_start" in settings:
        settings["warm_start"] = _warm_start(settings)
    if not quiet:
        say(f"resuming {store}" if store.is_file() else f"keeping every call in {store}")
    from ..run.sample import sample  # loads JAX, which reading a store does not

    if settings.get("max_time", 0) > 0:  # importing the model may have taken minutes
        settings["max_time"] = max(settings["max_time"] - (time.monotonic() - began), 1e-9)
    with results_only():
        warnings.simplefilter("ignore", NotConvergedWarning)  # the summary begins with that
        try:
            result = sample(**settings, progress=not quiet)
        except KeyboardInterrupt as interruption:
            if not hasattr(interruption, "result"):
                raise
            result = interruption.result
    _show_run(result, store, json, {})


def _warm_start(settings: dict[str, Any]) -> Any:
    """An earlier run from its store, or the points and answers of runs made elsewhere."""
    sources = settings["warm_start"]
    if len(sources) == 1 and not _is_table(sources[0]["file"]):
        return load_run(sources[0]["file"])
    from .designs import read_design  # pandas is slow to import

    names = settings.get("names") or Space.parse(len(settings["bounds"])).names
    return read_design(sources, names, "simulator" in settings)


def _is_table(path: Path) -> bool:
    with reading(path), path.open("rb") as file:
        is_store = file.read(6) == b"SQLite"
    return not is_store and path.suffix.lower() not in (".db", ".safetensors")


def emulate(store: Path, choice: Any, output: Path | None, force: bool, json: bool) -> None:
    from .designs import read_points  # pandas is slow to import

    check_output(output, force, [store, choice.path], tables.SUFFIXES)
    result = load_run(store)
    outputs, errors = result.emulate(read_points(choice, result.names))
    deliver(tables.emulated_table(outputs, errors), output, json)


def summary(file: Path, edits: Edits, intervals: dict[str, Any], latex: bool, json: bool) -> None:
    """`intervals` holds the arguments of `Result.table` that were given."""
    if not isinstance(loaded := load(file), Result):
        if latex or intervals or any(edits):
            raise InputError(f"{file} is a fitted density, whose summary takes only --json.")
        show_density(loaded, json)
        return
    if latex and json:
        raise InputError("--latex and --json do not go together. Choose one.")
    (result,) = edited([loaded], edits)
    if not latex:
        _show_run(result, file, json, intervals)
        return
    print(result.to_latex(**intervals), flush=True)
    if not result.converged:
        say(f"warning: These draws are NOT converged. For the reasons: leapfit summary {file}")
        raise SystemExit(NOT_CONVERGED)


def export(
    store: Path, edits: Edits, output: Path | None, calls: bool, force: bool, json: bool
) -> None:
    check_output(output, force, [store], tables.SUFFIXES if calls else files.SUFFIXES)
    if output and output.suffix.lower() == ".txt":
        from ..results.exports.getdist import COMPANIONS

        for suffix in COMPANIONS:
            check_output(output.with_suffix(suffix), force, [store])
    if calls and edits.formulas:
        raise InputError("--derive is for draws, and does not go with --calls. Leave it out.")
    result = load_run(store, edits)
    if calls or output is None:
        table = (
            tables.calls_table(result._record)
            if calls
            else tables.marked_draws_table(result._record)
        )
        deliver(table, output, json, converged=result.converged, exact=result.exact)
    else:
        files.export(result._record, output, force)
        announce(output, json, converged=result.converged, exact=result.exact)
    if not calls and not result.exact:
        say(f"warning: These draws are APPROXIMATE. For their error: leapfit summary {store}")
    if not calls and not result.converged:
        say(f"warning: These draws are NOT converged. For the reasons: leapfit summary {store}")


def export_replicates(
    store: Path, seed: int | None, output: Path | None, force: bool, json: bool
) -> None:
    check_output(output, force, [store], tables.SUFFIXES)
    result = load_run(store)
    table = tables.replicates_table(result._record, result.replicates(seed))
    deliver(table, output, json, converged=result.converged, exact=result.exact)


def report(store: Path, edits: Edits, output: Path | None, force: bool, json: bool) -> None:
    from ..results.report import SUFFIXES

    result = load_run(store, edits)
    output = output or store.with_suffix(".html")
    check_output(output, force, [store], SUFFIXES)
    result.report(output, title=store.name, overwrite=force)
    announce(output, json, converged=result.converged, exact=result.exact)


def _show_run(result: Result, store: Path, json: bool, intervals: dict[str, Any]) -> None:
    table = result.table(**intervals) if intervals and result.draws.size else None
    if json:
        rows = {} if table is None else {"table": table.reset_index().to_dict("records")}
        print_json(_facts(result) | {"store": str(store)} | rows)
    else:
        print(in_command_terms(result.summary()), flush=True)
        if table is not None:
            print(f"\n{_intervals(table, **intervals)}", flush=True)
        if result.failures:
            say(f"to list the failed calls with all others: leapfit export {store} --calls")
    if result.interrupted or not result.converged:
        raise SystemExit(INTERRUPTED if result.interrupted else NOT_CONVERGED)


def _intervals(table: pd.DataFrame, interval: float = 0.68, hdi: bool = False) -> Summary:
    headline = f"{100 * interval:.6g}% {'highest-density' if hdi else 'equal-tailed'} intervals:"
    headings = ["median", "low", "high", "best", "mcse_median", "mcse_low", "mcse_high"]
    columns = {name: table[name].to_numpy() for name in ["mean", "sd", *headings]}
    rows = [[name, *cells] for name, _, _, *cells in format_rows(list(table.index), columns)]
    return Digest(headline, (), headings, rows, ()).text()


def _facts(result: Result) -> dict[str, Any]:
    record, count = result._record, len(result.names)
    rows = by_parameter(result.names, {})
    if result.draws.size:
        found = quantities(record)
        rows = by_parameter(found.space.names, statistics(found))
        for row, bits in zip(rows, learned(record).tolist(), strict=False):
            row["learned"] = bits
    fit = misfits(record, terms) if (terms := terms_of(record)) else None
    return {
        "converged": result.converged,
        "exact": result.exact,
        "surrogate_error": result.surrogate_error,
        "reasons": list(map(in_command_terms, result.reasons)),
        "notes": list(map(in_command_terms, [*lessons(record), *record.notes])),
        "n_evals": result.n_evals,
        "ess": result.ess,
        "acceptance": result.acceptance,
        "log_evidence": result.log_evidence,
        "log_evidence_error": result.log_evidence_error,
        "prior_is": result.prior_is,
        "normalised_log_evidence": normalised_evidence(
            result.log_evidence, result.prior_is, record.space
        ),
        "fit": fit and [each._asdict() for each in fit],
        "failures": dict(Counter(failure.kind for failure in result.failures)),
        "parameters": rows[:count],
        "derived": rows[count:],
        "labels": result.labels,
    }
