"""Follows a page of the manual as a reader would. CONTRIBUTING.md says which blocks are run.

As a command, it also writes what the examples printed, and their pictures, into the pages:

    python tests/manual/pages.py [PAGE ...]
"""

import contextlib
import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from markdown_it import MarkdownIt

from leapfit.cli.app import main

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("[RC]*.md")), *sorted((ROOT / "docs").glob("*.md"))]
PRINTED = re.compile(r"(?<=<!-- printed -->\n\n```text\n).*?^```", re.DOTALL | re.MULTILINE)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page, attribute):
    """The targets of the page's links ("href") or pictures ("src")."""
    spans = (span for token in tokens(page) for span in token.children or ())
    return [span.attrs[attribute] for span in spans if attribute in span.attrs]


def follow(page):
    """Run the page in the current folder. Gives the output for each `<!-- printed -->` in it."""
    variables, printed, latest = {"__name__": "__main__"}, [], ""
    for token in tokens(page):
        if token.type == "html_block" and token.content.strip() == "<!-- printed -->":
            printed.append(latest)
        elif token.type == "fence":
            with contextlib.redirect_stdout(io.StringIO()) as output:
                _run_block(token, page, variables)
            latest = output.getvalue()
    return printed


def _run_block(block, page, variables):
    if name := re.match(r"# ([\w-]+\.\w+)\n", block.content):
        Path(name[1]).write_text(block.content, encoding="utf-8")
    elif block.info == "python":
        # Padded, so that a traceback gives the line in the page.
        exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), variables)
    elif block.info == "sh":
        for line in block.content.replace("\\\n", "").splitlines():
            match shlex.split(line, comments=True):
                case ["leapfit", *arguments]:
                    assert main(arguments) == 0, line
                case ["gfortran", *_] as command:
                    subprocess.run(command, check=True)
                case ["cd", folder] if folder.startswith("examples/"):
                    shutil.copytree(ROOT / folder, ".", dirs_exist_ok=True)


def refresh(page):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.path.insert(0, folder)
        printed = iter(follow(page))
        for picture in map(Path, links(page, "src")):
            if Path(picture.name).exists():
                shutil.copy(picture.name, page.parent / picture)
    text = PRINTED.sub(lambda _: next(printed) + "```", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    shown = [page for page in PAGES if PRINTED.search(page.read_text(encoding="utf-8"))]
    for page in [Path(name).resolve() for name in sys.argv[1:]] or shown:
        refresh(page)
