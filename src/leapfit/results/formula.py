"""Arithmetic on named arrays, from text such as `log(2) / k`. The text is parsed, and never run."""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.errors import InputError

_OPERATORS: dict[type, Any] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.USub: np.negative, ast.UAdd: np.positive,
}  # fmt: skip
_FUNCTIONS = {
    function.__name__: function
    for function in (
        np.sqrt, np.exp, np.log, np.log10, np.log2, np.sin, np.cos, np.tan, np.arcsin, np.arccos,
        np.arctan, np.arctan2, np.sinh, np.cosh, np.tanh, np.hypot, np.minimum, np.maximum,
    )
} | {"abs": np.abs}  # fmt: skip
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*|`[^`]+`")


def evaluate(formula: str, known: Mapping[str, np.ndarray]) -> np.ndarray:
    values, words = {"pi": np.float64(np.pi), **known}, []

    def stand_in(match: re.Match[str]) -> str:
        """Python could not parse a parameter called `lambda`, or `the angle`."""
        words.append(match[0].strip("`"))
        return f"_{len(words) - 1}"

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return np.float64(number)
            case ast.Name(id=name):
                return _look_up(words[int(name[1:])], values, formula)
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
                function = _FUNCTIONS.get(words[int(name[1:])])
                if function and function.nin == len(args):
                    return function(*map(value, args))
        raise SyntaxError

    text = _NAME.sub(stand_in, formula).replace("^", "**").strip()
    try:
        if "#" in text:  # Python would drop the rest as a comment
            raise SyntaxError
        with np.errstate(all="ignore"):
            return value(ast.parse(text, mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, ValueError, OverflowError, RecursionError):
        raise InputError(
            f"The formula {formula!r} cannot be read. Use names, numbers, pi, + - * / ^, brackets "
            f"and the functions {', '.join(_FUNCTIONS)}."
        ) from None


def _look_up(name: str, values: Mapping[str, Any], formula: str) -> Any:
    if name not in values:
        nearest = difflib.get_close_matches(name, values, 1, cutoff=0)[0]
        raise InputError(
            f"The formula {formula!r} uses {name!r}, which the run does not have. The nearest "
            f"name is {nearest!r}. A name with spaces or signs goes between backquotes."
        )
    return values[name]
