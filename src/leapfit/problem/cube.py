"""The `prior_transform` argument: a function from the unit cube, as nested samplers take it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from ..core.errors import InputError, LeapfitError, ModelError
from ..core.free import LINEAR, PROBIT, FreeCoordinates
from ..core.space import Space
from .prior import Prior

_EDGE = 1e-9  # nearer than this to a face of the cube, a transform may overflow
_PROBES, _BASES = 128, 6
_GRID = special.ndtr(np.linspace(-8, 8, 1_601))
_POLISHES, _TOLERANCE = 12, 1e-10


class CubeTransform:
    """The user's function, for rows."""

    def __init__(self, function: Any, names: Sequence[str], vectorize: bool) -> None:
        if not callable(function):
            raise InputError(
                f"prior_transform is of type {type(function).__name__}. Pass a function that "
                "takes a point of the unit cube, and returns the parameters."
            )
        self._function: Callable[[np.ndarray], Any] = function
        self._names, self._takes_rows = names, False
        if vectorize:  # one that takes a point might take rows too, and mistake them
            try:
                self._one(np.full(len(names), 0.5), InputError)
            except InputError:
                self._takes_rows = True

    def __call__(self, u: np.ndarray, fault: type[LeapfitError] | None = None) -> np.ndarray:
        """NaN where it fails. With a `fault`, that is raised, but not at the cube's very edge."""
        x = np.full(u.shape, np.nan)
        is_open, is_inner = ((u > 0) & (u < 1)).all(1), (np.minimum(u, 1 - u) >= _EDGE).all(1)
        with np.errstate(all="ignore"):
            for i in np.flatnonzero(is_open).tolist():
                try:
                    x[i] = self._one(u[i], fault or ModelError)
                except LeapfitError:
                    if fault and is_inner[i]:
                        raise
        return x

    def _one(self, u: np.ndarray, fault: type[LeapfitError]) -> np.ndarray:
        def refuse(what: str, remedy: str) -> LeapfitError:
            place = np.array2string(u, threshold=20, separator=", ")
            return fault(f"At {place} in the cube, prior_transform {what}. {remedy}")

        size = f"It gets {len(u)} numbers, one for each of names or x0"
        try:
            raw = self._function(u[None].copy() if self._takes_rows else u.copy())
        except Exception as error:
            raise refuse(f"raised {type(error).__name__}: {error}", f"Mend it. {size}.") from error
        try:
            x = np.array(raw if raw is not None else "", dtype=float).ravel()
        except (TypeError, ValueError):
            raise refuse(f"returned {raw!r:.60}", "Return the parameters as an array.") from None
        if len(x) != len(u):
            raise refuse(f"returned {len(x)} numbers", f"{size}, and must return as many.")
        if not np.isfinite(x).all():
            i = int(np.isfinite(x).argmin())
            what = f"returned {'NaN' if np.isnan(x[i]) else x[i]} for {self._names[i]}"
            raise refuse(what, "Return finite numbers all over the cube.")
        return x


class CubePrior(Prior):
    def __init__(self, coordinates: FreeCoordinates, transform: CubeTransform) -> None:
        super().__init__(coordinates)
        self._transform = transform

    def coordinates_of(self, x: np.ndarray) -> np.ndarray:
        """Found if each parameter rises or falls with its own coordinate, and mostly with that."""
        free, dim = self.coordinates.free, x.shape[1]
        table = self._transform(np.repeat(_GRID[:, None], dim, axis=1))
        grid, table = special.ndtri(_GRID[ok := np.isfinite(table).all(1)]), table[ok]

        def scores(x: np.ndarray) -> np.ndarray:
            found = np.zeros(x.shape)
            for i in free:
                # The middle of a flat stretch stands for a whole number.
                values, places = np.unique(table[:, i], return_inverse=True)
                middles = np.bincount(places, grid) / np.bincount(places)
                found[:, i] = np.interp(x[:, i], values, middles)
            return found

        wanted = scores(x)
        s, lost = wanted.copy(), np.ones(len(x), dtype=bool)
        floor = np.abs(table[len(table) // 2 + 1] - table[len(table) // 2])
        for _ in range(_POLISHES):
            rows = np.flatnonzero(lost)
            reached = self._transform(special.ndtr(s[rows]))
            near = np.abs(reached - x[rows]) <= _TOLERANCE * (np.abs(x[rows]) + floor)
            lost[rows] = ~near[:, free].all(1)
            s[rows] += lost[rows, None] * (wanted[rows] - scores(reached))
        return self.coordinates.inward(np.where(lost[:, None], np.nan, special.ndtr(s)))

    def _to_user(self, z: np.ndarray, strict: bool) -> np.ndarray:
        u, posed = self.coordinates.outward(z), self.coordinates.posed
        x = self._transform(u, ModelError if strict else None)
        beyond = (x < posed.low) | (x > posed.high)
        if strict and (beyond := beyond & (np.minimum(u, 1 - u) >= _EDGE)).any():
            row, i = np.argwhere(beyond)[0]
            raise ModelError(
                f"prior_transform gave {posed.names[i]} = {x[row, i]:g}, though wherever it was "
                f"tried before the run it kept within ({posed.low[i]:g}, {posed.high[i]:g}). Make "
                "it depend on its argument alone, and give a rare case a parameter of its own."
            )
        return x


class Survey:
    """What can be learned of a transform by trying it."""

    def __init__(self, transform: CubeTransform, cube: Space) -> None:
        rng, dim = np.random.default_rng(0), cube.dim
        self._cube, u = cube, rng.uniform(size=(_PROBES, dim))
        x = transform(u, InputError)
        if not np.array_equal(x[:_BASES], transform(u[:_BASES], InputError)):
            raise InputError(
                "prior_transform gives other numbers each time. Draw nothing at random in it: "
                "take all from its argument."
            )
        # moves[i, j]: whether coordinate i moves parameter j.
        self.moves, steps = np.zeros((dim, dim), dtype=bool), [1e-12, 1e-6, 1 - 1e-6, 1 - 1e-12]
        self._is_bounded, lines = np.zeros(dim, dtype=bool), np.zeros((dim, len(steps)))
        for i in range(dim):
            for base, at_base in zip(u[:_BASES], x, strict=False):
                varied = np.tile(base, (len(steps) + 2, 1))
                varied[:, i] = *steps, *rng.uniform(size=2)
                moved = transform(varied, InputError)
                self.moves[i] |= (np.abs(moved - at_base) > 0).any(0)
            lines[i], reach = moved[: len(steps), i], np.ptp(moved[1:3, i])
            self._is_bounded[i] = np.abs(lines[i, [0, 3]] - lines[i, [1, 2]]).max() <= reach / 20
        self._is_fixed = ~self.moves.any(0) & ~self.moves.any(1) & (x == x[0]).all(0)
        # Only where the prior is uniform are the ends known well enough to be called bounds.
        slope = (lines[:, 2] - lines[:, 1]) / (steps[2] - steps[1])
        ends = lines[:, 1] - slope * steps[1], lines[:, 2] + slope * steps[1]
        is_uniform = (np.abs(ends[0] + slope * u - x) < 1e-12 * np.abs(ends).max(0)).all(0)
        is_uniform &= np.abs(slope) > 1e-3 * np.abs(ends).max(0)
        low, high = np.where(self._is_fixed, x[0], [[-np.inf], [np.inf]])
        for i in np.flatnonzero(is_uniform).tolist():
            pair = sorted([float(ends[0][i]), float(ends[1][i])])
            digits = 13 - math.ceil(math.log10(max(map(abs, pair))))
            low[i], high[i] = (round(end, digits) + 0.0 for end in pair)
        self.posed = Space(low, high, cube.periodic & is_uniform, cube.names)

    def check_slow(self, slow: tuple[int, ...]) -> None:
        names, fast = self._cube.names, [i for i in range(self._cube.dim) if i not in slow]
        for i, j in np.argwhere(self.moves[np.ix_(fast, slow)]):
            raise InputError(
                f"In prior_transform, the coordinate of {names[fast[i]]} moves {names[slow[j]]}, "
                f"which the simulator takes. Add {names[fast[i]]} to slow, or leave slow out."
            )

    def coordinates(self, slow: tuple[int, ...] | None, plain: bool) -> FreeCoordinates:
        """A prior with no end gets normal scores, in which a normal one is a straight line."""
        free = np.flatnonzero(~self._is_fixed)
        in_cube = (self._is_bounded | self._cube.periodic | plain)[free]
        low, high = np.where(in_cube, [[0], [1]], [[-np.inf], [np.inf]])
        names = tuple(self._cube.names[i] for i in free)
        scales = tuple(LINEAR if each else PROBIT for each in in_cube)
        space = Space(low, high, self._cube.periodic[free], names)
        return FreeCoordinates(self.posed, slow, space, scales, {}, {}, is_cube=True)
