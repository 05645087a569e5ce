"""The README and docs/, followed as a reader would. docs/code-map.md says which blocks are run."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from matplotlib import pyplot

import leapfit
from leapfit.cli.app import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    return [token for token in tokens(page) if token.type == "fence"]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def page_name(page):
    return page.name


@pytest.fixture
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)
    pyplot.close("all")


@pytest.mark.usefixtures("_empty_folder")
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=page_name)
def test_the_examples_run(page):
    variables = {"__name__": "__main__"}
    if (prelude := Path(__file__).parent / "preludes" / f"{page.stem}.py").exists():
        variables["__file__"] = str(prelude)
        exec(prelude.read_text(), variables)
    for block in blocks(page):
        if name := re.match(r"# ([\w-]+\.\w+)\n", block.content):
            Path(name[1]).write_text(block.content, encoding="utf-8")
        elif block.info == "python":
            # Padded, so that a traceback gives the line in the page.
            exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), variables)
        elif block.info == "sh":
            for line in re.findall(r"^leapfit (.*)", block.content.replace("\\\n", ""), re.M):
                assert main(shlex.split(line, comments=True)) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    spans = (span for token in tokens(page) for span in token.children or ())
    for link in (span.attrs["href"] for span in spans if span.type == "link_open"):
        if "://" not in link:
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_the_reference_has_every_public_name():
    listed = set(re.findall(r"`(\w+)[`(]", (ROOT / "docs" / "reference.md").read_text()))
    members = {*dir(leapfit.Result), *dir(leapfit.Density)}
    assert {*leapfit.__all__, *(name for name in members if name[0] != "_")} <= listed
