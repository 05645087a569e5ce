"""Where the parameters live: bounds, periods and names."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import InputError


@dataclass(frozen=True, eq=False)
class Space:
    low: np.ndarray
    high: np.ndarray
    periodic: np.ndarray  # one flag for each parameter
    names: tuple[str, ...]

    @classmethod
    def parse(
        cls,
        dim: int,
        bounds: Any = None,
        periodic: Sequence[int | str] | None = None,
        names: Sequence[str] | None = None,
        may_fix: bool = False,
    ) -> Space:
        """Check the user's description of `dim` parameters. Equal bounds need `may_fix`."""
        labels = _parse_names(dim, names)
        low, high = _parse_bounds(labels, bounds, may_fix)
        wraps = _parse_periodic(labels, periodic)
        for i in np.flatnonzero(wraps & ~(np.isfinite(low) & np.isfinite(high))):
            raise InputError(
                f"{labels[i]} is periodic, but its bounds are not finite. "
                "Give one period as its bounds, such as (0, 2 * pi)."
            )
        return cls(low, high, wraps & (low < high), labels)

    @property
    def dim(self) -> int:
        return len(self.low)

    @property
    def fixed(self) -> np.ndarray:
        """A flag for each parameter. The method never sees one that is fixed."""
        return self.low == self.high

    @property
    def period(self) -> np.ndarray:
        """The period of each parameter: infinite where it does not wrap."""
        period = np.full(self.dim, np.inf)
        period[self.periodic] = self.high[self.periodic] - self.low[self.periodic]
        return period

    def ends(self, columns: np.ndarray) -> np.ndarray:
        """Unit rows up each of these parameters, and then down each. A circle has no ends."""
        axes = np.eye(self.dim)[columns[~self.periodic[columns]]]
        return np.vstack([axes, -axes])

    def wrap(self, x: np.ndarray) -> np.ndarray:
        """Bring periodic parameters into their bounds. Values inside are kept to the last bit."""
        x, wraps = np.array(x, dtype=float), self.periodic
        if not wraps.any():
            return x
        angles, low, high = x[..., wraps], self.low[wraps], self.high[wraps]
        with np.errstate(invalid="ignore"):
            wrapped = np.minimum(low + (angles - low) % (high - low), high)
        x[..., wraps] = np.where((angles >= low) & (angles <= high), angles, wrapped)
        return x

    def offset(self, x: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """`x - origin`, the short way round in periodic parameters."""
        gap = np.subtract(x, origin)
        if not self.periodic.any():
            return gap
        period = self.period[self.periodic]
        gap[..., self.periodic] -= period * np.round(gap[..., self.periodic] / period)
        return gap

    def centre(self, x: np.ndarray) -> np.ndarray:
        """The mean of rows, taken round the circle in periodic parameters."""
        centre, turn = x.mean(0), 2 * np.pi / self.period[self.periodic]
        phase = np.exp(1j * turn * x[:, self.periodic]).mean(0)
        centre[self.periodic] = np.angle(phase) / turn
        return self.wrap(centre)

    def contains(self, x: np.ndarray) -> np.ndarray:
        """Whether each point is finite and within the bounds, ends included."""
        return ((x >= self.low) & (x <= self.high) & np.isfinite(x)).all(-1)


def _parse_names(dim: int, names: Sequence[str] | None) -> tuple[str, ...]:
    if names is None:
        return tuple(f"x{i}" for i in range(dim))
    labels = (names,) if isinstance(names, str) else tuple(str(name) for name in names)
    if len(labels) != dim:
        raise InputError(f"There are {len(labels)} names for {dim} parameters. Give one for each.")
    for name, count in Counter(labels).items():
        if count > 1:
            raise InputError(f"The name {name!r} is used twice. Give each parameter its own.")
    return labels


def _parse_bounds(
    names: tuple[str, ...], bounds: Any, may_fix: bool
) -> tuple[np.ndarray, np.ndarray]:
    dim = len(names)
    remedy = "Give one (low, high) pair for each parameter, with inf or None for an open end."
    if hasattr(bounds, "lb"):  # scipy.optimize.Bounds
        bounds = np.broadcast_to(np.transpose([bounds.lb, bounds.ub]), (dim, 2))
    pairs = np.array([(None, None)] * dim if bounds is None else bounds, dtype=object, ndmin=2)
    if pairs.shape != (dim, 2):
        raise InputError(f"bounds has shape {pairs.shape}, not ({dim}, 2). {remedy}")
    is_open = np.vectorize(lambda end: end is None)(pairs)
    try:
        low, high = np.where(is_open, [-np.inf, np.inf], pairs).astype(float).T
    except (TypeError, ValueError) as error:
        raise InputError(f"bounds holds something that is not a number. {remedy}") from error
    for i in np.flatnonzero(~(low < high) & ~(may_fix & (low == high) & np.isfinite(low))):
        pair = f"The bounds of {names[i]}, ({low[i]:g}, {high[i]:g}),"
        if low[i] > high[i]:
            raise InputError(f"{pair} are reversed. Put the lower one first.")
        if low[i] == high[i]:
            raise InputError(f"{pair} are equal. Widen them, or leave a fixed parameter out.")
        raise InputError(f"{pair} hold NaN. {remedy}")
    return low, high


def _parse_periodic(names: tuple[str, ...], periodic: Sequence[int | str] | None) -> np.ndarray:
    wraps = np.zeros(len(names), dtype=bool)
    for entry in [] if periodic is None else np.array(periodic, dtype=object, ndmin=1):
        try:
            if isinstance(entry, bool | np.bool_):
                raise TypeError
            wraps[names.index(entry) if isinstance(entry, str) else operator.index(entry)] = True
        except (TypeError, ValueError, IndexError):
            raise InputError(
                f"periodic holds {entry!r}, which is no parameter. "
                f"List the names or the indices (0 to {len(names) - 1}) of those that wrap round."
            ) from None
    return wraps
