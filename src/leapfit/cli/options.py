"""The arguments and options that the commands take, with their help."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, show_default=False)


Store = Annotated[Path, argument("A run's store, finished or not.", "STORE")]
Model = Annotated[Path, argument("A density that `leapfit fit` wrote.", "MODEL")]
Table = Annotated[Path, argument("CSV, TSV, a whitespace chain, .npy, .parquet or .xlsx.", "TABLE")]

Json = Annotated[bool, option("Print the result as JSON.", None, "--json")]
Force = Annotated[bool, option("Replace the output file if it exists.", None, "--force")]
Quiet = Annotated[bool, option("Show no progress.", None, "--quiet")]
Seed = Annotated[int | None, typer.Option(help="Fixes the random numbers.", metavar="N", min=0)]

Bounds = Annotated[
    list[str] | None, option("Such as a=0:1 or a=0:inf. May be repeated.", "NAME=LOW:HIGH")
]
Periodic = Annotated[
    list[str] | None, option("Wraps round at its bounds. May be repeated.", "NAME")
]

Stores = Annotated[list[Path], argument("The stores of runs.", "STORE...")]
Labels = Annotated[
    list[str] | None, option("Such as 'k=$k_e$ [1/h]'. May be repeated.", "NAME=TEXT", "--label")
]
Formulas = Annotated[
    list[str] | None,
    option("Such as 'half_life=log(2)/k'. May be repeated.", "NAME=FORMULA", "--derive"),
]
Hdi = Annotated[bool, option("The shortest interval. Default: equal tails.", None, "--hdi")]
PriorIs = Annotated[
    str | None, option("uniform: flat within the bounds; or normalised already.", "KIND")
]

Columns = Annotated[str | None, option("The columns to use. Default: all.", "A,B,...")]
ModelColumns = Annotated[
    str | None, option("The columns, in the model's order. Default: by name.", "A,B,...")
]
Weights = Annotated[str | None, option("The column of weights.", "NAME")]
Sheet = Annotated[str | None, option("The sheet, if a workbook has several tables.", "NAME")]
Decimal = Annotated[str | None, option("The decimal mark, if the table leaves it open.", "[.|,]")]
Header = Annotated[
    int | None, typer.Option(help="The line of the names, or 0 for none.", metavar="LINE", min=0)
]

OUT = ("-o", "--output")
TableOutput = Annotated[
    Path | None, option(".csv, .tsv or .parquet. Default: print CSV.", "FILE", *OUT)
]
