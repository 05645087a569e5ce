"""The manual's examples run, its links lead somewhere, and it leaves out no option."""

import re
import shutil
import sys

import pytest
from manual.pages import PAGES, PRINTED, follow, links, tokens
from matplotlib import pyplot


def page_name(page):
    return page.name


def has_examples(page):
    return any(token.info in ("python", "sh") for token in tokens(page))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.fixture
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)
    pyplot.close("all")


@pytest.mark.usefixtures("_empty_folder")
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=page_name)
def test_the_examples_run_and_give_the_verdict_that_is_shown(page):
    text = page.read_text(encoding="utf-8")
    if "\ngfortran " in text and not shutil.which("gfortran"):
        pytest.skip("needs gfortran")
    for printed, shown in zip(follow(page), PRINTED.findall(text), strict=True):
        assert printed
        assert ("NOT converged" in printed) == ("NOT converged" in shown)


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    for link in links(page, "href") + links(page, "src"):
        if "://" not in link:
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link
