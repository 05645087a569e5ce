"""Sphinx's settings for `make docs`. The source is the repository, so links work in both."""

import re
import shutil
from pathlib import Path

import leapfit

project, release = "leapfit", leapfit.__version__
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md"]

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4
default_role = "literal"  # docstrings mark code with single backticks, as Markdown does
autodoc_default_options = {  # scikit-learn adds the two that are left out
    "members": True,
    "exclude-members": "set_fit_request, set_score_request",
}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_rtype = False
maximum_signature_line_length = 200

html_theme = "furo"
html_title = f"leapfit {release}"
html_copy_source = html_show_copyright = False


def add_contents(app, name, source):
    """The README's table of the manual is the site's navigation: one section for each row."""
    if name == root_doc:
        table = source[0].partition("## Manual")[2]
        for caption, cell in re.findall(r"^\| (.+?) \| (\[.*) \|$", table, re.MULTILINE):
            pages = (f"{text} <{page}>" for text, page in re.findall(r"\[(.+?)\]\((.+?)\)", cell))
            lines = ["```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```"]
            source[0] += "\n" + "\n".join(lines) + "\n"


def add_index(app, error):
    if not error:
        shutil.copy(Path(app.outdir) / f"{root_doc}.html", Path(app.outdir) / "index.html")


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
