"""Measurements kept on disk, so that a benchmark can resume; and the tables made from them."""

import json
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
OUTPUT, DOCS = ROOT / "bench-output", ROOT / "docs"
# Hours of the peers' runs, which no change to leapfit can outdate. Delete it to run them again.
SHIPPED = ROOT / "benchmarks" / "peers" / "measured.json"


def _key(function, arguments):
    return f"{function.__name__}/{'_'.join(map(str, arguments))}".replace(" ", "-")


def _file(function, arguments):
    return OUTPUT / f"{_key(function, arguments)}.json"


@cache
def _shipped():
    return json.loads(SHIPPED.read_text()) if SHIPPED.exists() else {}


def ship(measurements):
    """Keep measurements, each a function and its arguments, with the repository."""
    found = {_key(function, rest): recall(function, *rest) for function, *rest in measurements}
    lines = (
        f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}"
        for key, value in found.items()
        if value is not None
    )
    SHIPPED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def recall(function, *arguments):
    """What `function(*arguments)` gave, or None if it has not been measured."""
    file = _file(function, arguments)
    if file.exists():
        return json.loads(file.read_text())
    return _shipped().get(_key(function, arguments))


def measure(function, *arguments, fresh_process=False):
    """`function(*arguments)`, run only if it is not on disk. A fresh process pays for compiling."""
    if (known := recall(function, *arguments)) is not None:
        return known
    print(function.__name__, *arguments, flush=True)
    if fresh_process:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            found = pool.submit(function, *arguments).result()
    else:
        found = function(*arguments)
    file = _file(function, arguments)
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".part")
    draft.write_text(json.dumps(found, default=lambda array: array.tolist()))
    draft.replace(file)
    return recall(function, *arguments)


def publish(page, name, header, rows):
    """Print a table, and put it under the line `<!-- name -->` in a page, or else at the end."""
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    table = "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"
    print(table)
    file, marker = DOCS / page, f"<!-- {name} -->\n\n"
    before, found, after = file.read_text(encoding="utf-8").partition(marker)
    before += "" if found else "\n"
    rest = re.sub(r"\A(\|.*\n)*\n?", "", after)
    file.write_text(before + marker + table + (rest and "\n" + rest), encoding="utf-8")


def save(figure, name):
    (DOCS / "figures").mkdir(exist_ok=True)
    figure.savefig(DOCS / "figures" / f"{name}.png", dpi=80)
