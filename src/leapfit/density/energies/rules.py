"""Rules that every fitted row obeys, and so every draw. A NaN breaks no rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Float, Int

from .fitted import Number

ZERO = -1  # in place of a column


class Order(eqx.Module):
    """One column is above another, or never below it. Either may be `ZERO`.

    A smooth density has too few rows next to such an edge, since it spills some past it. `lift`
    puts them back: its numbers are the log-factor at the least gap between the columns, that gap,
    and the further gap over which the log-factor falls by e.
    """

    columns: tuple[int, int] = eqx.field(static=True)  # the lower, and the upper
    is_strict: bool = eqx.field(static=True)
    lift: Float[np.ndarray, " 3"] | None = None

    def gaps(self, rows: Any) -> Any:
        lower, upper = (0 if i == ZERO else rows[:, i] for i in self.columns)
        return upper - lower

    def is_broken(self, rows: Any, xp: Any = np) -> Any:
        return self.gaps(rows) <= 0 if self.is_strict else self.gaps(rows) < 0

    def log_lift(self, rows: Any, xp: Any = np) -> Any:
        assert self.lift is not None
        height, least, reach = self.lift
        return xp.nan_to_num(height * xp.exp(-xp.maximum(self.gaps(rows) - least, 0) / reach))

    def text(self, names: Sequence[str]) -> str:
        lower, upper = ("0" if i == ZERO else names[i] for i in self.columns)
        return f"{upper} {'>' if self.is_strict else '>='} {lower}"


class Lookup(eqx.Module):
    """A column's value, or whether it is at a point mass, is a step function of another column."""

    columns: tuple[int, int] = eqx.field(static=True)  # the argument, and the result
    cuts: Float[np.ndarray, " k-1"]
    results: Float[np.ndarray, " k"]
    point: Number | None

    def is_broken(self, rows: Any, xp: Any = np) -> Any:
        argument, result = (rows[:, i] for i in self.columns)
        found = result if self.point is None else 1.0 * (result == self.point)
        due = xp.asarray(self.results)[xp.searchsorted(self.cuts, argument)]
        return (xp.abs(found - due) > 1e-9 * xp.abs(due)) & ~xp.isnan(argument + result)

    def text(self, names: Sequence[str]) -> str:
        argument, result = (names[i] for i in self.columns)
        if self.point is None:
            return f"{result} is a function of {argument}"
        return f"{argument} decides whether {result} is {float(self.point):g}"


Rule = Order | Lookup


class Rules(eqx.Module):
    """A factor on a density, which leaves rows that break a rule rare, and not impossible."""

    members: tuple[Rule, ...]
    names: tuple[str, ...] = eqx.field(static=True)  # of the fitted table's columns
    given: Float[np.ndarray, " t"]  # a conditional's values in those columns, or else NaN
    places: Int[np.ndarray, " t"]  # of each of those among the density's own, or else -1
    log_rare: Number
    log_normaliser: Number

    def is_broken(self, rows: Any, xp: Any = np) -> Any:
        whole = self._whole(rows, xp)
        return xp.stack([rule.is_broken(whole, xp) for rule in self.members]).any(0)

    def log_lift(self, rows: Any, xp: Any = np) -> Any:
        whole = self._whole(rows, xp)
        return sum((rule.log_lift(whole, xp) for rule in self._lifted()), xp.zeros(len(rows)))

    def most_log_lift(self) -> float:
        return sum(float(rule.lift[0]) for rule in self._lifted())

    def log_factor(self, rows: Any, xp: Any = np) -> Any:
        logs = xp.where(self.is_broken(rows, xp), self.log_rare, self.log_lift(rows, xp))
        return logs - self.log_normaliser

    def _whole(self, rows: Any, xp: Any) -> Any:
        return xp.where(self.places < 0, self.given, rows[:, self.places])

    def _lifted(self) -> list[Any]:
        return [rule for rule in self.members if isinstance(rule, Order) and rule.lift is not None]

    def over(self, columns: Sequence[int], row: np.ndarray) -> Rules | None:
        """For some columns, with the others held as in `row`. It is still to be normalised."""
        new = {old: i for i, old in enumerate(columns)}
        places = np.array([new.get(place, -1) for place in self.places.tolist()])
        given = np.where(self.places < 0, self.given, row[self.places])
        is_known = np.append((places >= 0) | ~np.isnan(given), True)  # and then `ZERO`
        members = tuple(rule for rule in self.members if is_known[list(rule.columns)].all())
        return replace(self, members=members, given=given, places=places) if members else None
