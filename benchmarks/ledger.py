"""Measurements kept on disk, so that a benchmark can resume; and the tables made from them."""

import inspect
import json
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
OUTPUT, DOCS = ROOT / "bench-output", ROOT / "docs"


def _key(function, arguments):
    return f"{function.__name__}/{'_'.join(map(str, arguments))}".replace(" ", "-")


def _file(function, arguments):
    return OUTPUT / f"{_key(function, arguments)}.json"


def _shipped_file(function):
    return Path(inspect.getfile(function)).with_name("measured.json")


@cache
def _shipped(file):
    return json.loads(file.read_text()) if file.exists() else {}


def ship(measurements):
    """Keep measurements that take hours with the repository, beside the code that made them.

    Each is a function and its arguments. Delete the file to measure them again.
    """
    for function, *rest in measurements:
        kept = _shipped(file := _shipped_file(function))
        if (value := recall(function, *rest)) not in (None, kept.get(key := _key(function, rest))):
            kept[key] = value
            lines = (json.dumps({k: kept[k]}, separators=(",", ":"))[1:-1] for k in sorted(kept))
            file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def recall(function, *arguments):
    """What `function(*arguments)` gave, or None if it has not been measured."""
    file = _file(function, arguments)
    if file.exists():
        return json.loads(file.read_text())
    return _shipped(_shipped_file(function)).get(_key(function, arguments))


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
