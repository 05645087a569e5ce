"""Measurements kept on disk, so that a benchmark can resume; and the tables made from them.

A measurement is filed under a digest of leapfit's source and of the script that made it, so no
table can take a figure from other code. Only what does not run leapfit's method is kept for good.
"""

import hashlib
import inspect
import json
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import leapfit

ROOT = Path(__file__).parents[1]
OUTPUT, DOCS = ROOT / "bench-output", ROOT / "docs"


@cache
def _folder(script):
    files = [*sorted(Path(leapfit.__file__).parent.rglob("*.py")), Path(script)]
    return OUTPUT / hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]


def _key(function, arguments):
    return f"{function.__name__}/{'_'.join(map(str, arguments))}".replace(" ", "-")


def _run(function, arguments, fresh_process):
    print(function.__name__, *arguments, flush=True)
    if fresh_process:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            found = pool.submit(function, *arguments).result()
    else:
        found = function(*arguments)
    return json.dumps(found, default=lambda array: array.tolist())


def _write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.with_suffix(".part").write_text(text)
    file.with_suffix(".part").replace(file)


def measure(function, *arguments, fresh_process=False):
    """`function(*arguments)`, unless this code has given it. A fresh process pays for compiling."""
    file = _folder(inspect.getfile(function)) / f"{_key(function, arguments)}.json"
    if not file.exists():
        _write(file, _run(function, arguments, fresh_process))
    return json.loads(file.read_text())


def keep(function, *arguments, fresh_process=False):
    """The same for a peer's run or a truth, which is kept in `measured.json` beside the script.

    Delete a problem's lines from that file when the problem changes.
    """
    file = Path(inspect.getfile(function)).with_name("measured.json")
    kept = json.loads(file.read_text()) if file.exists() else {}
    if (key := _key(function, arguments)) not in kept:
        kept[key] = json.loads(_run(function, arguments, fresh_process))
        lines = (json.dumps({k: kept[k]}, separators=(",", ":"))[1:-1] for k in sorted(kept))
        _write(file, "{\n" + ",\n".join(lines) + "\n}\n")
    return kept[key]


def publish(page, name, header, rows):
    """Print a table, and put it under the line `<!-- name -->` if the page has one."""
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    table = "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"
    print(table)
    file, marker = DOCS / page, f"<!-- {name} -->\n"
    before, found, after = file.read_text(encoding="utf-8").partition(marker)
    if found:
        rest = re.sub(r"\A\n?(\|.*\n)*\n?", "", after)
        file.write_text(f"{before}{marker}\n{table}" + (rest and "\n" + rest), encoding="utf-8")


def save(figure, name):
    """Into the manual if a page shows the picture, and otherwise beside the measurements."""
    pages = (page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    folder = DOCS / "figures" if any(f"figures/{name}.png" in page for page in pages) else OUTPUT
    folder.mkdir(exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=80)
