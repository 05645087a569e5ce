"""The [data] and the [likelihood] of a TOML file: what a simulator's outputs are compared with."""

from __future__ import annotations

import contextlib
import functools
import io
import operator
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import likelihoods
from ..core.errors import InputError
from .keys import DATA, LIKELIHOOD, checked
from .python_model import load_function
from .reading import find, folded, listed
from .remedies import as_keys

# Each with the key that it needs, and then those that it may have. `relative` may stand for `sd`.
_KINDS: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {
    "normal": (likelihoods.Normal, ("sd", "relative", "correlation", "below", "above")),
    "lognormal": (likelihoods.LogNormal, ("sd", "correlation", "below", "above")),
    "student_t": (likelihoods.StudentT, ("sd", "df")),
    "poisson": (likelihoods.Poisson, ()),
    "negative_binomial": (likelihoods.NegativeBinomial, ("dispersion",)),
    "learned": (likelihoods.Learned, ()),
}
_SPELLINGS = {"gaussian": "normal"} | {kind.replace("_", ""): kind for kind in _KINDS}


def read_likelihood(
    top: dict[str, Any], model_columns: Any, parameters: Sequence[str], folder: Path
) -> Callable[..., Any]:
    """`model_columns` are the names that the model gives its outputs, if it says."""
    if "likelihood" not in top:
        raise InputError(
            "It has [data], but no [likelihood] to compare the model's outputs with them. Add one, "
            'with kind = "normal" and an sd, say.'
        )
    written = top["likelihood"] if isinstance(top["likelihood"], list) else [top["likelihood"]]
    entries = [checked(each, LIKELIHOOD, "[likelihood]") for each in written or [{}]]
    if any("function" in entry for entry in entries):
        if sum(map(len, entries)) > 1 or "data" in top:
            raise InputError(
                "A [likelihood] that is a function reads its own data. Leave out [data], and the "
                "other keys of [likelihood]."
            )
        return load_function(entries[0]["function"], folder)
    kinds = list(map(_kind, entries))
    source = checked(top.get("data", {}), DATA, "[data]")
    if "file" not in source:
        raise InputError('There are no data to compare with. Add [data], with file = "data.csv".')
    table = _DataTable(folder / Path(source["file"]).expanduser(), source)
    data, terms = table.measured(source.get("columns", model_columns)), []
    shares = _shares([entry.pop("keys", None) for entry in entries], data)
    for likelihood, own, entry in zip(kinds, shares, entries, strict=True):
        levels = {key: _level(key, value, parameters, table) for key, value in entry.items()}
        terms.append(likelihood(own, **levels))
    return functools.reduce(operator.add, terms)


def _kind(entry: dict[str, Any]) -> Callable[..., Any]:
    """Takes `kind` out of the entry, and checks that the other keys suit it."""
    if "kind" not in entry:
        raise InputError(f"[likelihood] has no kind. Choose from: {listed(_KINDS)}.")
    written = entry.pop("kind")
    written = _SPELLINGS.get(folded(written).replace("_", ""), written)
    likelihood, keys = _KINDS[kind := list(_KINDS)[find(written, list(_KINDS), "likelihood")]]
    for key in entry.keys() - {*keys, "keys"}:
        raise InputError(f"In [likelihood], {key} does not go with {kind}. Leave it out.")
    if keys and not entry.keys() & {keys[0], "relative"}:
        raise InputError(
            f"The {kind} likelihood needs {keys[0]}. Give a number, or the name of a parameter or "
            "of a column of the data."
        )
    return likelihood


def _shares(chosen: list[Any], data: Any) -> list[Any]:
    """The data of each [[likelihood]], from its `keys`."""
    if chosen == [None]:
        return [data]
    if None in chosen or not hasattr(data, "keys"):
        raise InputError(
            'Each [[likelihood]] must say which outputs it is for, as in keys = ["flow"], and '
            '[data] must name them, as in columns = {flow = "Q", level = "H"}.'
        )
    known = list(data.keys())
    keys = [
        [known[find(str(key), known, "key of the data")] for key in np.atleast_1d(each)]
        for each in chosen
    ]
    for key in (key for key in known if not any(key in each for each in keys)):
        raise InputError(
            f"No [[likelihood]] has {key!r} in its keys. Add it, or leave it out of [data]."
        )
    return [{key: data[key] for key in each} for each in keys]


class _DataTable:
    def __init__(self, path: Path, source: dict[str, Any]) -> None:
        self.path = path
        self._options = {key: source[key] for key in source.keys() & {"sheet", "decimal", "header"}}
        self._said: set[str] = set()

    def measured(self, columns: Any) -> Any:
        """A vector; a table, for a list of columns; or a dict of those."""
        if isinstance(columns, dict):
            return {key: self.measured(each) for key, each in columns.items()}
        names = [] if columns is None else columns if isinstance(columns, list) else [columns]
        if not all(isinstance(name, str) for name in names):
            raise InputError(
                f"In [data], columns holds {columns!r}. Give names in quotes. Columns with no "
                'header are called "x0", "x1" and so on.'
            )
        frame = self._read(names)
        if not names and frame.shape[1] > 1:
            raise InputError(
                f"{self.path} has the columns {listed(frame.columns)}. Say which of them the model "
                f'gives, in its order: columns = ["{frame.columns[-1]}"] under [data], say.'
            )
        if isinstance(columns, list) and names:
            return frame.set_axis(names, axis=1)
        return frame.iloc[:, 0].to_numpy()

    def _read(self, names: list[str]) -> Any:
        from .tables.read import Choice, read_table  # pandas is slow to import

        quoted = ",".join('"' + name.replace('"', '""') + '"' for name in names)
        choice = Choice(self.path, quoted or None, **self._options)
        try:
            with contextlib.redirect_stderr(io.StringIO()) as notes:
                return read_table(choice, names, model_texts=()).frame()
        except InputError as error:
            raise InputError(as_keys(str(error), "under [data]")) from None
        finally:
            for note in notes.getvalue().splitlines():
                if "--weights" not in note and note not in self._said:
                    print(as_keys(note, "under [data]"), file=sys.stderr)
                    self._said.add(note)


def _level(key: str, value: Any, parameters: Sequence[str], table: _DataTable) -> Any:
    """A name is that of a parameter, or else of a column."""
    if isinstance(value, dict):
        return {name: _level(key, each, parameters, table) for name, each in value.items()}
    if isinstance(value, list):
        levels = [_level(key, each, parameters, table) for each in value]
        if not any(isinstance(level, np.ndarray) for level in levels):
            return levels
        return np.column_stack(np.broadcast_arrays(*(np.array(each, object) for each in levels)))
    if type(value) in (int, float):
        return float(value)
    if not isinstance(value, str):
        raise InputError(f"In [likelihood], {key} holds {value!r}. Give a number, or a name.")
    if value in parameters:
        return value
    try:
        return table.measured(value)
    except InputError as error:
        raise InputError(
            f"In [likelihood], {key} is {value!r}, which is none of the parameters "
            f"({listed(parameters)}), nor a column of numbers. {error}"
        ) from None
