"""The manual's examples run, its links lead somewhere, and it leaves out no option."""

import importlib.metadata
import inspect
import re
import shutil
import sys
import tomllib

import pytest
import typer
from manual.pages import PAGES, PRINTED, ROOT, follow, links, tokens
from matplotlib import pyplot

import leapfit
from leapfit.cli import keys
from leapfit.cli.app import app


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


def named_in(page):
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", page.read_text()))))


def test_every_command_and_option_is_documented():
    named = named_in(ROOT / "docs" / "command.md")
    for name, command in typer.main.get_command(app).commands.items():
        assert name in named
        for option in (one for one in command.params if one.opts[0].startswith("-")):
            assert option.help, option.opts
            assert named & {*option.opts}, option.opts
            assert named >= {*option.secondary_opts}, option.secondary_opts


@pytest.mark.parametrize(
    "table", ["TOP", "PARAMETER", "DERIVED", "MODEL", "DATA", "LIKELIHOOD", "RUN"]
)
def test_every_key_of_the_problem_file_is_documented(table):
    assert getattr(keys, table).keys() - named_in(ROOT / "docs" / "problem-file.md") == set()


def public_callables():
    """Functions, classes, and the methods of the classes at the top of the package."""
    for module in leapfit, leapfit.likelihoods, leapfit.objectives, leapfit.bijections:
        for name in module.__all__:
            found = getattr(module, name)
            if callable(found) and not (inspect.isclass(found) and issubclass(found, Exception)):
                yield name, found
            if inspect.isclass(found) and module is leapfit:
                for member, method in inspect.getmembers(found, inspect.isroutine):
                    is_ours = (getattr(method, "__module__", None) or "").startswith("leapfit")
                    if is_ours and member[0] != "_":
                        yield f"{name}.{member}", method


def test_every_public_name_documents_its_arguments():
    made_by_leapfit, missing = {"Result", "Density", "Failure", "Request"}, {}
    for name, found in public_callables():
        text = inspect.getdoc(found)
        assert text, name
        arguments = {one for one in inspect.signature(found).parameters if one != "self"}
        if name not in made_by_leapfit and (left := arguments - {*re.findall(r"\w+", text)}):
            missing[name] = left
    assert missing == {}


def test_the_version_is_the_installed_one_and_the_changelog_has_it():
    assert leapfit.__version__ == importlib.metadata.version("leapfit")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
