"""Imports run one way, with no circle: also those inside functions or only for type checking."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1] / "src" / "leapfit"
# A folder may import from itself, and from those on later lines.
LAYERS = """
    __main__
    cli bridges
    run
    results
    density
    plots
    evaluate store likelihoods
    method
    objectives
    bijections
    surrogates
    mcmc
    geometry
    problem
    core
"""
DEPTH = {name: i for i, line in enumerate(LAYERS.splitlines()) for name in line.split()}


def imports(root):
    """For each module of a package, those of the package that it imports."""
    paths = {path.relative_to(root).with_suffix("").parts: path for path in root.rglob("*.py")}
    graph = {}
    for parts, path in paths.items():
        targets = []
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                targets += [tuple(alias.name.split(".")) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                start = (root.name, *parts[: -node.level]) if node.level else ()
                start += tuple(node.module.split(".")) if node.module else ()
                targets += [(*start, alias.name) for alias in node.names]
        inside = (target[1:] for target in targets if target[0] == root.name)
        graph[".".join(parts)] = {".".join(_module(target, paths)) for target in inside}
    return graph


def _module(target, paths):
    """The module that a dotted name is, or is defined in."""
    options = target, (*target, "__init__"), target[:-1], (*target[:-1], "__init__")
    return next(option for option in options if option in paths)


def upward(graph):
    def allowed(source, target):
        here, there = source.split(".")[0], target.split(".")[0]
        return here == there or DEPTH[here] < DEPTH.get(there, -1)

    return [(a, b) for a, targets in graph.items() for b in sorted(targets) if not allowed(a, b)]


@pytest.fixture(scope="module")
def graph():
    return imports(ROOT)


def test_imports_run_downward(graph):
    assert upward(graph) == []


def test_no_modules_import_each_other(graph):
    TopologicalSorter(graph).prepare()


def test_hidden_imports_are_seen(tmp_path):
    root = tmp_path / "leapfit"
    for name, text in {
        "core/a.py": "def f():\n    from leapfit.plots.b import g",
        "plots/b.py": "if TYPE_CHECKING:\n    from ..core import a",
    }.items():
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text(text)
    assert upward(imports(root)) == [("core.a", "plots.b")]
    with pytest.raises(CycleError):
        TopologicalSorter(imports(root)).prepare()
