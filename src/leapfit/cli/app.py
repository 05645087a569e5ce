"""The commands, and how each ends."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from . import options as o
from .console import explained
from .options import argument, option

app = typer.Typer(
    help="Exact draws from slow black-box models, and normalised densities from tables.",
    epilog="Exit status: 0 done, 1 failed, 2 bad usage, 3 not converged, 130 or 143 interrupted.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with explained():
            app(arguments, prog_name="leapfit")
    except SystemExit as end:
        return int(end.code or 0)
    return 0


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"leapfit {version('leapfit')}")
        raise typer.Exit


@app.callback()
def _(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


@app.command()
def sample(
    problem: Annotated[str, argument("FILE.py:FUNCTION, MODULE:FUNCTION or FILE.toml.", "PROBLEM")],
    x0: Annotated[str | None, option("The guess.", "1.5,2,...")] = None,
    names: Annotated[str | None, option("The names of the parameters.", "A,B,...")] = None,
    labels: o.Labels = None,
    derived: Annotated[
        str | None, option("Names for the model's other outputs.", "A,B,...")
    ] = None,
    bounds: o.Bounds = None,
    periodic: o.Periodic = None,
    priors: Annotated[
        list[str] | None,
        option("Such as 'k=lognorm(0.5, scale=2)'. May be repeated.", "NAME=PRIOR", "--prior"),
    ] = None,
    prior_is: o.PriorIs = None,
    store: Annotated[Path | None, option("Default: named after PROBLEM, with .db.", "FILE")] = None,
    ess: Annotated[float | None, option("The effective draws wanted. Default: 1000.", "N")] = None,
    max_evals: Annotated[float | None, option("The most calls to make.", "N")] = None,
    max_time: Annotated[float | None, option("Stop in time, to resume later.", "SECONDS")] = None,
    workers: Annotated[int | None, option("The processes that make calls.", "N")] = None,
    timeout: Annotated[float | None, option("End a call that takes longer.", "SECONDS")] = None,
    chains: Annotated[int | None, option("The number of chains.", "N")] = None,
    noisy: Annotated[bool, option("The density is a random estimate.", None, "--noisy")] = False,
    multimodal: Annotated[
        bool | None,
        option(
            "Search for modes at open ends too; or stay near the guess.",
            None,
            "--multimodal/--near",
        ),
    ] = None,
    approximate: Annotated[
        bool | None,
        option("The surrogate's draws, after far fewer calls.", None, "--approximate/--exact"),
    ] = None,
    warm_start: Annotated[
        list[Path] | None,
        option("An earlier run's store, or a table of runs. Twice: points, then answers.", "FILE"),
    ] = None,
    seed: o.Seed = None,
    json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Draw from a posterior, or resume the run in a store.

    The guess, names, bounds and periods come from the TOML file, or from the variables x0, names,
    bounds and periodic beside the function. Options take the place of either.
    """
    began = time.monotonic()
    from .problem import read_problem

    given = {
        "store": store, "ess": ess, "max_evals": max_evals, "workers": workers, "timeout": timeout,
        "chains": chains, "noisy": noisy or None, "multimodal": multimodal, "seed": seed,
        "prior_is": prior_is, "approximate": approximate, "max_time": max_time,
        "warm_start": [{"file": file} for file in warm_start] if warm_start else None,
    }  # fmt: skip
    settings = read_problem(
        problem, x0, names, bounds or [], periodic or [], labels, derived, priors
    )
    from . import runs

    runs.sample(settings | {k: v for k, v in given.items() if v is not None}, began, json, quiet)


@app.command()
def summary(
    file: Annotated[Path, argument("A run's store, or a fitted density.", "FILE")],
    latex: Annotated[bool, option("Print a table for LaTeX.", None, "--latex")] = False,
    interval: Annotated[
        float | None, option("Give intervals that hold this, such as 0.95.", "SHARE")
    ] = None,
    hdi: o.Hdi = False,
    labels: o.Labels = None,
    formulas: o.Formulas = None,
    json: o.Json = False,
) -> None:
    """Print a run's verdict and table."""
    from . import runs
    from .stores import Edits

    asked = {"interval": interval, "hdi": hdi or None}
    intervals = {name: value for name, value in asked.items() if value is not None}
    runs.summary(file, Edits(labels, formulas), intervals, latex, json)


@app.command()
def compare(stores: o.Stores, prior_is: o.PriorIs = None, json: o.Json = False) -> None:
    """Give the Bayes factors between models of the same data."""
    from . import papers

    papers.compare(stores, prior_is, json)


@app.command()
def plot(
    stores: o.Stores,
    output: Annotated[Path, option(".pdf, .png, .svg, .jpg or .tif.", "FILE", *o.OUT)],
    kind: Annotated[
        str,
        option(
            "corner (the default), predictions, traces, ess, surrogate, gradients or failures.",
            "NAME",
        ),
    ] = "corner",
    names: Annotated[str | None, option("The quantities to show.", "A,B,...")] = None,
    size: Annotated[float | None, option("The width. A column is about 3.4.", "INCHES")] = None,
    legend: Annotated[list[str] | None, option("Once for each store.", "TEXT")] = None,
    truth: Annotated[list[str] | None, option("Marks a value. May be repeated.", "NAME=X")] = None,
    interval: Annotated[float | None, option("Default: 0.68. 0 shows none.", "SHARE")] = None,
    hdi: o.Hdi = False,
    levels: Annotated[
        str | None, option("What contours hold. Default: 0.68,0.95.", "A,B,...")
    ] = None,
    colors: Annotated[
        str | None, option("One for each store.", "A,B,...", "--colors", "--colours")
    ] = None,
    labels: o.Labels = None,
    formulas: o.Formulas = None,
    force: o.Force = False,
    json: o.Json = False,
) -> None:
    """Write a picture of a run, or a corner plot of several."""
    from . import papers
    from .stores import Edits

    asked = {
        "names": names, "size": size, "legend": legend or None, "truth": truth or None,
        "interval": interval, "hdi": hdi or None, "levels": levels, "colors": colors,
    }  # fmt: skip
    options = {name: value for name, value in asked.items() if value is not None}
    papers.plot(stores, Edits(labels, formulas), kind, options, output, force, json)


@app.command()
def export(
    store: o.Store,
    output: Annotated[
        Path | None,
        option(".csv, .tsv, .parquet, .nc or .txt (GetDist). Default: print CSV.", "FILE", *o.OUT),
    ] = None,
    calls: Annotated[bool, option("Every call, in place of the draws.", None, "--calls")] = False,
    replicates: Annotated[
        bool, option("New data at each draw, with the likelihood's noise.", None, "--replicates")
    ] = False,
    seed: o.Seed = None,
    labels: o.Labels = None,
    formulas: o.Formulas = None,
    force: o.Force = False,
    json: o.Json = False,
) -> None:
    """Write a run's draws for another program."""
    from . import runs
    from .stores import Edits

    if replicates and (calls or formulas):
        raise typer.BadParameter("--replicates goes with neither --calls nor --derive.")
    if replicates:
        runs.export_replicates(store, seed, output, force, json)
    else:
        runs.export(store, Edits(labels, formulas), output, calls, force, json)


@app.command()
def emulate(
    store: o.Store,
    table: o.Table,
    output: o.TableOutput = None,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    header: o.Header = None,
    force: o.Force = False,
    json: o.Json = False,
) -> None:
    """Give a simulator's outputs, with their errors, at each row of a table. No call is made."""
    from . import runs
    from .tables.read import Choice

    runs.emulate(store, Choice(table, None, None, sheet, decimal, header), output, force, json)


@app.command()
def report(
    store: o.Store,
    output: Annotated[Path | None, option("Default: STORE, with .html.", "FILE", *o.OUT)] = None,
    labels: o.Labels = None,
    formulas: o.Formulas = None,
    force: o.Force = False,
    json: o.Json = False,
) -> None:
    """Write a run as one HTML page, with pictures."""
    from . import runs
    from .stores import Edits

    runs.report(store, Edits(labels, formulas), output, force, json)


@app.command()
def fit(
    table: o.Table,
    output: Annotated[Path, option("Where to save the density.", "MODEL", *o.OUT)],
    columns: o.Columns = None,
    weights: o.Weights = None,
    bounds: o.Bounds = None,
    periodic: o.Periodic = None,
    objective: Annotated[str, option("What trains the energy. Default: bce.", "NAME")] = "bce",
    effort: Annotated[float, option("More buys a closer fit with time. Default: 1.", "X")] = 1.0,
    drop_missing: Annotated[
        bool, option("Leave out rows that have an empty cell.", None, "--drop-missing")
    ] = False,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    header: o.Header = None,
    seed: o.Seed = None,
    force: o.Force = False,
    json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Fit a normalised density to a table."""
    from . import densities
    from .tables.read import Choice

    choice = Choice(table, columns, weights, sheet, decimal, header)
    settings = {
        "objective": objective, "effort": effort, "drop_missing": drop_missing, "seed": seed,
        "progress": not quiet,
    }  # fmt: skip
    densities.fit(choice, bounds or [], periodic or [], settings, output, force, json)


@app.command()
def score(
    model: o.Model,
    table: o.Table,
    output: o.TableOutput = None,
    columns: o.ModelColumns = None,
    weights: Annotated[str | None, option("The column that weighs the mean.", "NAME")] = None,
    tail: Annotated[
        bool, option("Add the chance of a row as unusual.", None, "--tail-probability")
    ] = False,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    header: o.Header = None,
    force: o.Force = False,
    json: o.Json = False,
) -> None:
    """Give the log-density of each row of a table."""
    from . import densities
    from .tables.read import Choice

    choice = Choice(table, columns, weights, sheet, decimal, header)
    densities.score(model, choice, tail, output, force, json)


@app.command()
def impute(
    model: o.Model,
    table: o.Table,
    output: o.TableOutput = None,
    columns: o.ModelColumns = None,
    random: Annotated[
        bool, option("Draw each value. Default: its median.", None, "--random")
    ] = False,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    header: o.Header = None,
    seed: o.Seed = None,
    force: o.Force = False,
    json: o.Json = False,
) -> None:
    """Fill in a table's empty cells, each from the rest of its row."""
    from . import densities
    from .tables.read import Choice

    choice = Choice(table, columns, None, sheet, decimal, header)
    densities.impute(model, choice, {"random": random, "seed": seed}, output, force, json)


@app.command()
def draw(
    model: o.Model,
    n: Annotated[
        int, typer.Option("-n", "--count", help="The number of rows.", metavar="N", min=0)
    ] = 1000,
    given: Annotated[
        list[str] | None,
        option("Draw the other columns, given this. May be repeated.", "NAME=VALUE"),
    ] = None,
    columns: o.Columns = None,
    output: o.TableOutput = None,
    seed: o.Seed = None,
    force: o.Force = False,
    json: o.Json = False,
) -> None:
    """Draw new rows from a density."""
    from . import densities

    densities.draw(model, n, given or [], columns, seed, output, force, json)
