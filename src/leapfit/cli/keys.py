"""The keys of a TOML file, and what each may hold."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..core.errors import InputError
from .reading import find


class Kind(NamedTuple):
    types: tuple[type, ...]
    words: str


_TEXT, _FLAG = Kind((str,), "text in quotes"), Kind((bool,), "true or false")
NUMBER, _WHOLE = Kind((int, float), "a number, without quotes"), Kind((int,), "a whole number")
_TABLE, _LIST = Kind((dict,), "a table"), Kind((list,), "a list in square brackets")
_TEXTS = Kind((str, dict), "text in quotes, or a table of such")
_COLUMNS = Kind((str, int, list, dict), "a column, a list of them, or a table")
_LEVEL = Kind((int, float, str, list, dict), "a number, a name in quotes, or a table of such")

TOP = {
    "model": _TABLE,
    "data": _TABLE,
    "likelihood": Kind((dict, list), "a table, or a [[likelihood]] for each term"),
    "run": _TABLE,
    "parameters": Kind((list,), "a [[parameters]] for each"),
    "derived": Kind((list,), "a [[derived]] for each"),
}
PARAMETER = {
    "name": _TEXT, "guess": NUMBER, "bounds": _LIST, "period": NUMBER, "label": _TEXT,
    "prior": Kind((str,), 'a distribution in quotes, such as "norm(0, 1)"'),
    "fixed": Kind((int, float), "the number to fix it at"),
}  # fmt: skip
DERIVED = {"name": _TEXT, "label": _TEXT}
RUN = {
    "store": _TEXT, "ess": NUMBER, "max_evals": NUMBER, "workers": _WHOLE, "timeout": NUMBER,
    "chains": _WHOLE, "seed": _WHOLE, "noisy": _FLAG, "multimodal": _FLAG, "surrogate": _TEXT,
    "approximate": _FLAG, "max_time": NUMBER,
    "warm_start": Kind((str, list, dict), "a file's name in quotes, or a list of two"),
}  # fmt: skip
MODELS = {
    "function": {"function": _TEXT, "vectorize": _FLAG, "kwargs": _TABLE},
    "command": {
        "command": Kind((str, list), "text in quotes, or a list"), "files": _LIST,
        "template": _TEXTS, "output": _TEXTS, "after": _TEXTS, "until": _TEXTS, "columns": _COLUMNS,
        "shape": Kind((int, list, dict), "a list of whole numbers, such as [-1, 7]"),
    },
    "url": {"url": _TEXT, "name": _TEXT, "config": _TABLE},
}  # fmt: skip
ANY_MODEL = {"log_prior": _TEXT, "prior_transform": _TEXT, "prior_is": _TEXT, "slow": _LIST}
MODEL = {key: kind for keys in MODELS.values() for key, kind in keys.items()} | ANY_MODEL
FILE = {"file": _TEXT, "sheet": _TEXT, "decimal": _TEXT, "header": _WHOLE}
DATA = FILE | {"columns": Kind((str, list, dict), "a name in quotes, a list, or a table")}
LIKELIHOOD = {
    "kind": _TEXT, "function": _TEXT, "keys": Kind((str, list), "a name in quotes, or a list"),
    "sd": _LEVEL, "relative": _LEVEL, "correlation": _LEVEL, "below": _LEVEL, "above": _LEVEL,
    "df": _LEVEL, "dispersion": _LEVEL,
}  # fmt: skip

_HOMES = {
    "[run]": RUN, "[model]": MODEL, "[[parameters]]": PARAMETER, "[data]": DATA,
    "[likelihood]": LIKELIHOOD,
}  # fmt: skip
_ELSEWHERE = {
    "simulator": "A [model] is a simulator if the file has a [likelihood]. Name it as function.",
    "data": "The data have a table of their own: [data], with file = '...'.",
    "likelihood": "The likelihood has a table of its own: [likelihood], with kind = 'normal'.",
}


def checked(table: Any, kinds: dict[str, Kind], place: str) -> dict[str, Any]:
    """The table with its keys as they are spelt in `kinds`."""
    if not isinstance(table, dict):
        raise InputError(f"{place} is {table!r}. Give a table with the keys {', '.join(kinds)}.")
    entries = {}
    for written, value in table.items():
        try:
            key = list(kinds)[find(written, list(kinds), "key")]
        except InputError as error:
            home = next((name for name, keys in _HOMES.items() if written in keys), None)
            hint = f"The key {written!r} belongs under {home}." if home else error
            raise InputError(f"In {place}: {_ELSEWHERE.get(written, hint)}") from None
        if key in entries:
            raise InputError(f"In {place}, {key} is given twice. Keep one.")
        if type(value) not in kinds[key].types:
            raise InputError(f"In {place}, {key} is {value!r:.60}. Give {kinds[key].words}.")
        entries[key] = value
    return entries
