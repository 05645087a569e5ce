"""A setting of a likelihood, such as its noise level: fixed, or taken from `x`."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ._data import Data, as_floats

Values = float | np.ndarray

# An index is text, because sd=2 is a noise level of two.
_INDEX = re.compile(r"x\[(-?\d+)\]")


class Range(NamedTuple):
    """The numbers that a setting may hold."""

    allows: Callable[[np.ndarray], np.ndarray]
    words: str


POSITIVE = Range(lambda values: (values > 0) & (values < math.inf), "positive numbers")
NOT_NEGATIVE = Range(lambda values: (values >= 0) & (values < math.inf), "numbers from 0 up")
CORRELATION = Range(lambda values: np.abs(values) < 1, "numbers strictly between -1 and 1")
ANY = Range(lambda values: np.ones(len(values), bool), "numbers")


class Level:
    """Has one value for all the data, or one for each."""

    def __init__(self, name: str, setting: Any, data: Data, allowed: Range = POSITIVE) -> None:
        parts = data.for_each_part(setting, name)
        entries = np.concatenate([part.spread(each, name) for part, each in parts])
        named = {entry for entry in entries[data.present] if isinstance(entry, str)}
        self.name, self.labels = name, sorted(map(str, named))
        is_gap = np.bincount(data.present, minlength=data.size) == 0
        # Where there is no datum a setting may hold anything, and only replicates make use of it.
        entries[is_gap] = [
            each if isinstance(each, Real) or str(each) in named else math.nan
            for each in entries[is_gap]
        ]
        is_named = np.array([isinstance(entry, str) for entry in entries])
        numbers = as_floats(entries[~is_named], name)
        if len(bad := numbers[~allowed.allows(numbers) & ~is_gap[~is_named]]):
            raise InputError(
                f"{name} holds {bad[0]:g} where there is a datum. Give {allowed.words}, a "
                f"parameter's name, or its index as in {name}='x[0]'."
            )
        numbers[~allowed.allows(numbers)] = math.nan
        self.whole_numbers = [each for _, each in parts if isinstance(each, int | np.integer)]
        # The distinct parameters and then the distinct numbers, and which of them each place has.
        self._numbers, places = np.unique(numbers, return_inverse=True)
        self._which_anywhere = np.empty(data.size, dtype=np.intp)
        self._which_anywhere[is_named] = np.searchsorted(self.labels, entries[is_named].astype(str))
        self._which_anywhere[~is_named] = len(self.labels) + places
        self.which = self._which_anywhere[data.present]
        self._is_uniform = not np.ptp(self.which)
        self._locate([_written_index(label) for label in self.labels])
        self.fixed: tuple[Values, float] | None = None
        if not self.labels:
            with np.errstate(all="ignore"):
                self.fixed = self.at(())

    def at(self, x: Any) -> tuple[Values, float]:
        """The values, and the sum of their logs over the data, which is finite if they can be."""
        if self.fixed:
            return self.fixed
        if isinstance(values := self.values(x), float):
            return values, len(self.which) * math.log(values) if values > 0 else math.nan
        return values, float(np.log(values).sum())

    def values(self, x: Any, gaps: bool = False) -> Values:
        """For the observed data; or with `gaps`, for every place, with NaN where there is none."""
        if self._indices is None:
            label = next(label for label in self.labels if _written_index(label) is None)
            raise InputError(
                f"{self.name}={label!r} names a parameter, but inside a function of your own the "
                f"likelihood is not told the names. Pass an index, as in {self.name}='x[2]', or "
                "pass names= to the likelihood."
            )
        try:
            if self._is_uniform and not gaps:
                return float(x[self._indices[0]] if self.labels else self._numbers[self.which[0]])
            distinct = np.concatenate((np.asarray(x).take(self._indices), self._numbers))
        except IndexError:
            raise self._beyond(len(x)) from None
        return distinct.take(self._which_anywhere if gaps else self.which)

    def numbers(self) -> np.ndarray:
        """For each observed datum, with NaN where it is a parameter."""
        return np.r_[np.full(len(self.labels), math.nan), self._numbers][self.which]

    def as_kept(self, data: Data) -> Any:
        """A setting of plain values that gives this level again."""
        distinct = np.array(
            [*self.labels, *self._numbers.tolist()], object if self.labels else float
        )
        settings = {
            key: distinct.item(which.flat[0])
            if which.size and not np.ptp(which)
            else distinct[which]
            for key, which in data.split(self._which_anywhere).items()
        }
        return settings if data.is_dict else settings[None]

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
