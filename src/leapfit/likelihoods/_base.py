"""What the likelihoods share: the call, the names of the parameters, and adding them up."""

from __future__ import annotations

import abc
import copy
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError, LeapfitWarning
from ._data import Data
from ._level import POSITIVE, Level, Range


class Likelihood(abc.ABC):
    """A normalised `log_prob(x, outputs)`. Those of different keys of a dict can be added."""

    def __init__(
        self,
        data: Any,
        names: Sequence[str] | None = None,
        ranges: Mapping[str, Range] | None = None,
        **levels: Any,
    ) -> None:
        """The `levels` must be positive, unless they have `ranges` of their own."""
        self._data = Data(data)
        self._observed = self._data.observed
        self._levels = {
            name: Level(name, each, self._data, (ranges or {}).get(name, POSITIVE))
            for name, each in levels.items()
        }
        self._names: tuple[str, ...] | None = None
        self._size: int | None = None  # of the last x, which has been checked
        if names is not None:
            self._learn((names,) if isinstance(names, str) else tuple(map(str, names)))

    @property
    def data(self) -> np.ndarray | dict[Any, np.ndarray]:
        """An array or a dict of arrays, with NaN where a datum is missing."""
        arrays = {key: part.values for key, part in self._data.parts.items()}
        return arrays if self._data.is_dict else arrays[None]

    @abc.abstractmethod
    def __call__(self, x: ArrayLike, outputs: Any) -> float:
        """The log-likelihood of the data, given all the parameters and a simulator's outputs."""

    def __add__(self, other: Any) -> Likelihood:
        if isinstance(other, Likelihood):
            return Sum([*self._terms(), *other._terms()])
        return self if isinstance(other, int) and other == 0 else NotImplemented  # as `sum` begins

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"<leapfit.likelihoods.{type(self).__name__} of {len(self._observed)} data>"

    def _terms(self) -> list[Likelihood]:
        return [self]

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


class Family(Likelihood):
    """A distribution of the data about the outputs, which can also be drawn from and checked.

    `predicted` has an entry for each observed datum, but for `_replicate`.
    """

    # What would mend each fault that the check of the fit can find. "large" is the default.
    _REMEDIES: ClassVar[dict[str, str]]

    def __call__(self, x: ArrayLike, outputs: Any) -> float:
        if (size := len(x) if hasattr(x, "__len__") else 0) != self._size:  # type: ignore[arg-type]
            self._check_size(size)
        predicted = self._data.select(outputs)
        with np.errstate(all="ignore"):
            value = self._log_density(x, predicted)
        if math.isfinite(value):
            return float(value)
        return math.nan if np.isnan(predicted).any() else -math.inf

    @abc.abstractmethod
    def _log_density(self, x: Any, predicted: np.ndarray) -> float:
        """Anything that is not finite, if a parameter or a prediction is impossible."""

    @abc.abstractmethod
    def _pointwise(self, x: Any, predicted: np.ndarray) -> np.ndarray:
        """The log-density of each datum given all the others, as leaving one out needs."""

    @abc.abstractmethod
    def _scores(self, x: Any, predicted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Residuals that are independent and standard normal if the model is right.

        Those of counts and of censored data are randomised (Dunn and Smyth, 1996).
        """

    @abc.abstractmethod
    def _replicate(self, x: Any, predicted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New data for every place, gaps included. NaN where the noise is not known."""

    def _arguments(self) -> dict[str, Any]:
        """Plain values that make this likelihood again, with its `data`."""
        levels = {name: level.as_kept(self._data) for name, level in self._levels.items()}
        return levels | ({"names": self._names} if self._labels() else {})

    def _remedy(self, fault: str) -> str:
        return self._REMEDIES.get(fault) or self._REMEDIES["large"]


class Sum(Likelihood):
    """Independent likelihoods, each of its own keys of a dict of outputs."""

    def __init__(self, terms: list[Likelihood]) -> None:
        data: dict[Any, np.ndarray] = {}
        for term in terms:
            if not isinstance(term, Family):
                raise InputError(f"{type(term).__name__} cannot be added to another. Use it alone.")
            if not isinstance(own := term._data.as_kept(), dict):
                raise InputError(
                    "A likelihood in a sum must say which outputs it is for. Give its data as a "
                    'dict, as in Normal({"flux": flux}, sd=0.1) + Poisson({"hits": hits}).'
                )
            for key in own.keys() & data.keys():
                raise InputError(
                    f"Two likelihoods of the sum have data for {key!r}. Give each key one. For "
                    "repeated measurements, have the simulator return that output under two keys."
                )
            data |= own
        super().__init__(data)
        self._summands = terms

    def __call__(self, x: ArrayLike, outputs: Any) -> float:
        return sum(term(x, outputs) for term in self._summands)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self._summands))

    def _terms(self) -> list[Likelihood]:
        return self._summands

    def _for_run(self, names: tuple[str, ...]) -> Self:
        total = copy.copy(self)
        total._summands = [term._for_run(names) for term in self._summands]
        return total

    def _in_order(self, outputs: Any, axes: Any) -> Any:
        for term in self._summands:
            outputs = term._in_order(outputs, axes)
        return outputs
