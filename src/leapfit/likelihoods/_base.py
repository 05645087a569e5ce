"""What the likelihoods share: the call, and the names of the parameters."""

from __future__ import annotations

import abc
import copy
import math
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError, LeapfitWarning
from ._data import Data
from ._level import Level


class Likelihood(abc.ABC):
    """A normalised `log_prob(x, outputs)`."""

    def __init__(self, data: Any, names: Sequence[str] | None = None, **levels: Any) -> None:
        self._data = Data(data)
        self._observed = self._data.observed
        self._levels = {name: Level(name, each, self._data) for name, each in levels.items()}
        self._names: tuple[str, ...] | None = None
        self._size: int | None = None  # of the last x, which has been checked
        if names is not None:
            self._learn((names,) if isinstance(names, str) else tuple(map(str, names)))

    @property
    def data(self) -> np.ndarray | dict[Any, np.ndarray]:
        """An array or a dict of arrays, with NaN where a datum is missing."""
        arrays = {key: part.values for key, part in self._data.parts.items()}
        return arrays if self._data.is_dict else arrays[None]

    def __call__(self, x: ArrayLike, outputs: Any) -> float:
        if (size := len(x) if hasattr(x, "__len__") else 0) != self._size:  # type: ignore[arg-type]
            self._check_size(size)
        predicted = self._data.select(outputs)
        with np.errstate(all="ignore"):
            value = self._log_density(x, predicted)
        if math.isfinite(value):
            return float(value)
        return math.nan if np.isnan(predicted).any() else -math.inf

    def __repr__(self) -> str:
        return f"<leapfit.likelihoods.{type(self).__name__} of {len(self._observed)} data>"

    @abc.abstractmethod
    def _log_density(self, x: Any, predicted: np.ndarray) -> float:
        """Anything that is not finite, if a parameter or a prediction is impossible."""

    def _for_run(self, names: tuple[str, ...]) -> Self:
        """A copy that finds its parameters among those of a run."""
        likelihood = copy.copy(self)
        if (own := self._names) is None or set(self._labels()) <= set(names):
            likelihood._learn(names)
        if own is not None and self._labels():
            shared = set(self._labels()) & set(own) & set(names)
            if len(own) != len(names) or any(own.index(n) != names.index(n) for n in shared):
                raise InputError(
                    f"The likelihood has the names {list(own)}, and the run has {list(names)}. "
                    "Leave names= out of the likelihood."
                )
        return likelihood

    def _in_order(self, outputs: Any, axes: Any) -> Any:
        """Plain outputs, which had these labels, with their rows in the order of the data's."""
        return self._data.in_order(outputs, axes)

    def _learn(self, names: tuple[str, ...]) -> None:
        self._names, self._size = names, None
        self._levels = {name: level.with_names(names) for name, level in self._levels.items()}

    def _labels(self) -> list[str]:
        return [label for level in self._levels.values() for label in level.labels]

    def _check_size(self, size: int) -> None:
        if self._names is not None:
            if self._labels() and size != len(self._names):
                raise InputError(
                    f"The likelihood has {len(self._names)} names, and x has {size} parameters. "
                    "Name them all, and pass the whole of x."
                )
        elif (sd := self._levels.get("sd")) and (wholes := sd.whole_numbers) and min(wholes) < size:
            n = min(wholes)
            warnings.warn(
                f"sd={n} is read as a noise level of {n}. Write sd={n}.0 if that is meant, or "
                f"sd='x[{n}]' for the parameter with that index.",
                LeapfitWarning,
                stacklevel=3,
            )
        self._size = size

    def _require(self, holds: np.ndarray, what: str, remedy: str) -> None:
        if not holds.all():
            raise InputError(
                f"{type(self).__name__} takes {what}, and the data hold "
                f"{float(self._observed[~holds][0])!r}. {remedy}"
            )
