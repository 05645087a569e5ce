"""A positive setting of a likelihood, such as its noise level: fixed, or taken from `x`."""

from __future__ import annotations

import copy
import math
import re
from typing import Any

import numpy as np

from ..core.errors import InputError
from ._data import Data, as_floats

Values = float | np.ndarray

# An index is text, because sd=2 is a noise level of two.
_INDEX = re.compile(r"x\[(-?\d+)\]")


class Level:
    """Has one value for all the observed data, or one for each."""

    def __init__(self, name: str, setting: Any, data: Data) -> None:
        parts = data.for_each_part(setting, name)
        entries = np.concatenate([part.spread(each, name) for part, each in parts])
        is_named = np.array([isinstance(entry, str) for entry in entries])
        numbers = as_floats(entries[~is_named], name)
        if len(bad := numbers[~((numbers > 0) & (numbers < math.inf))]):
            raise InputError(
                f"{name} holds {bad[0]:g} where there is a datum. Give positive numbers, a "
                f"parameter's name, or its index as in {name}='x[0]'."
            )
        self.name, self._count = name, len(entries)
        self.whole_numbers = [each for _, each in parts if isinstance(each, int | np.integer)]
        # The distinct parameters and then the distinct numbers, and which of them each datum has.
        self._which = np.empty(len(entries), dtype=np.intp)
        labels, self._which[is_named] = np.unique(
            entries[is_named].astype(str), return_inverse=True
        )
        self._numbers, places = np.unique(numbers, return_inverse=True)
        self._which[~is_named] = len(labels) + places
        self._uses = np.bincount(self._which).astype(float)
        self.labels: list[str] = labels.tolist()
        self._locate([_written_index(label) for label in self.labels])
        self.fixed: tuple[Values, float] | None = None
        if not self.labels:
            values = float(numbers[0]) if len(self._numbers) == 1 else numbers
            self.fixed = values, float(np.log(numbers).sum())

    def at(self, x: Any) -> tuple[Values, float]:
        """The values, and the sum of their logs over the data, which is finite if they can be."""
        if self.fixed:
            return self.fixed
        if self._indices is None:
            label = next(label for label in self.labels if _written_index(label) is None)
            raise InputError(
                f"{self.name}={label!r} names a parameter, but inside a function of your own the "
                f"likelihood is not told the names. Pass an index, as in {self.name}='x[2]', or "
                "pass names= to the likelihood."
            )
        try:
            if len(self._uses) == 1:
                value = float(x[self._indices[0]])
                return value, self._count * math.log(value) if value > 0 else math.nan
            distinct = np.concatenate((np.asarray(x).take(self._indices), self._numbers))
        except IndexError:
            raise self._beyond(len(x)) from None
        return distinct.take(self._which), np.log(distinct).dot(self._uses)

    def with_names(self, names: tuple[str, ...]) -> Level:
        indices = []
        for label in self.labels:
            index = names.index(label) if label in names else _written_index(label)
            if index is None:
                raise InputError(
                    f"{self.name}={label!r} is not a parameter. Give one of {list(names)}, or add "
                    "it to the parameters."
                )
            if not -len(names) <= index < len(names):
                raise self._beyond(len(names))
            indices.append(index)
        level = copy.copy(self)
        level._locate(indices)
        return level

    def _locate(self, indices: list[Any]) -> None:
        self._indices = None if None in indices else np.array(indices, dtype=np.intp)

    def _beyond(self, size: int) -> InputError:
        return InputError(
            f"{self.name} is taken from {', '.join(self.labels)}, and x has {size} parameters. "
            "Count from 0, and pass the whole of x."
        )


def _written_index(label: str) -> int | None:
    return int(match[1]) if (match := _INDEX.fullmatch(label)) else None
