"""A prior that is written as text, such as `lognorm(0.5, scale=2)`. It is parsed, and never run."""

from __future__ import annotations

import ast
import math
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..results.formula import evaluate
from .reading import find

_EXAMPLE = "Write one of SciPy's distributions with its arguments, such as lognorm(0.5, scale=2)."


def parse_prior(name: str, text: str) -> Any:
    try:
        return _distribution(text.strip().replace("\N{MINUS SIGN}", "-"))
    except InputError as error:
        raise InputError(f"The prior of {name} is {text!r:.80}. {error}") from None


def _distribution(text: str) -> Any:
    from scipy import stats  # slow to import

    try:
        call = ast.parse(text, mode="eval").body
        written = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(_EXAMPLE) from None
    written = written.removeprefix("scipy.").removeprefix("stats.")
    if not isinstance(call, ast.Call) or not written.isidentifier():
        raise InputError(_EXAMPLE)
    kinds = stats.rv_continuous, stats.rv_discrete
    known = [key for key, value in vars(stats).items() if isinstance(value, kinds)]
    family = getattr(stats, known[find(written, known, "distribution")])
    args = list(map(_number, call.args))
    kwargs = {str(keyword.arg): _number(keyword.value) for keyword in call.keywords}
    if family is stats.uniform and len(args) == 2 and args[0]:
        raise InputError(
            f"SciPy reads that as from {args[0]:g} to {sum(args):g}. Give bounds in its place, "
            "which are a uniform prior; or write loc= and scale=."
        )
    _refuse_bare_loc(family, args, kwargs)
    try:
        return family(*args, **kwargs)
    except TypeError:
        last = ["loc=0", "scale=1"][: 1 + isinstance(family, stats.rv_continuous)]
        taken = ", ".join(filter(None, [family.shapes, *last]))
        raise InputError(f"Give it the arguments {family.name}({taken}).") from None


def _refuse_bare_loc(family: Any, args: list[float], kwargs: dict[str, float]) -> None:
    """After its shapes SciPy takes a shift, where other libraries take a scale or a rate."""
    count = family.numargs
    if not count < len(args) <= count + 2 or family.name == "norm":
        return
    has_scale = len(args) > count + 1 or "scale" in kwargs
    is_centred = math.isinf(family.a) and math.isinf(family.b) and family.name != "truncnorm"
    if has_scale and (is_centred or args[count] == 0):
        return
    shapes = [f"{each:g}" for each in args[:count]]
    shifted, scaled = (
        f"{family.name}({', '.join([*shapes, f'{key}={args[count]:g}'])})"
        for key in ("loc", "scale")
    )
    if has_scale or hasattr(family, "pmf"):
        remedy = "If that is meant, write loc= before it, and scale= before any scale."
    else:
        remedy = f"Write {scaled} for a scale, which is one over a rate; or {shifted} for a shift."
    raise InputError(f"SciPy takes {args[count]:g} there for loc, which shifts it. {remedy}")


def _number(node: ast.expr) -> float:
    try:
        return float(evaluate(ast.unparse(node), {"inf": np.array(np.inf)}))
    except (InputError, RecursionError):
        raise InputError(
            "Its arguments must be numbers, or arithmetic such as exp(2) or pi / 4."
        ) from None
