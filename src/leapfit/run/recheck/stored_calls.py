"""A store's calls as the checks see them, and how close a new answer must come to an old one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...core.calls import Calls
from ...core.errors import FileError
from ...core.records import Answer, Request
from ...core.space import Space
from ...store import codec

VALUE, OUTPUTS = "log_prob", "the simulator's output"
Parts = dict[str, np.ndarray]  # all that a call returned, by a name for messages
REMEDY = (
    "If the model or its data changed, give a new path, perhaps with warm_start=leapfit.load of "
    "this one."
)

_ROUNDING = 1e-5  # nats. Another machine may round differently, and so little moves no posterior
_NEGLIGIBLE = 50.0  # nats below the posterior, where a lower density changes no draw
_PENALTY = 1e4  # nats below the best. A value so low is a code's way to say -inf
_SHARE_OF_SPREAD = 1e-3  # of a derived value or an output, over the posterior
_TYPICAL_CALLS = 9


class StoredCalls:
    """For a store with at least one finite value.

    Attributes:
        worked, walls: The ids of the calls with a finite value, and of those with a zero density.
        bulk: The ids of rows that are typical of the posterior, as far as it is known.
    """

    def __init__(self, calls: Calls, draws: np.ndarray, space: Space, path: Path) -> None:
        self.calls, self.space, self.path = calls, space, path
        self.points = calls.as_posed().points  # in the user's units
        self.values, called = calls.values(), calls.rows["called"]
        self.best = self.values[called & np.isfinite(self.values)].max()
        self.worked = np.flatnonzero(called & (self.values > self.best - _PENALTY))
        self.walls = np.flatnonzero(called & (self.values <= self.best - _PENALTY))
        self.bulk = np.intersect1d(draws, self.worked)
        if len(self.bulk) < 2:  # warm-up has not finished, or the draws are the surrogate's
            values = self.values[self.worked]
            self.bulk = self.worked[values >= min(np.median(values), self.best - space.dim - 3)]
        self.floor = self.values[self.bulk].min() - _NEGLIGIBLE

    @cached_property
    def whitened(self) -> np.ndarray:
        """Every row on the principal axes of the bulk, in units of its spread."""
        points = self.calls.points
        offsets = self.space.offset(points, self.space.centre(points[self.bulk]))
        spread = offsets[self.bulk].std(0)
        offsets = offsets / np.where(spread > 0, spread, 1)
        if len(self.bulk) <= 2 * self.space.dim:
            return offsets
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(offsets[self.bulk].T)))
        return offsets @ axes / np.sqrt(np.maximum(variances, 1e-12))

    def nearest(self, ids: np.ndarray, to: int | None = None) -> np.ndarray:
        """The `ids` in order of their distance from a row, or from the centre of the bulk."""
        offsets = self.whitened[ids] - (0 if to is None else self.whitened[to])
        return ids[np.argsort(np.linalg.norm(offsets, axis=1))]

    def request(self, id: int) -> Request:
        return Request(id, self.points[id].copy(), int(self.calls.rows["seed"][id]))

    @np.errstate(invalid="ignore")
    def agree(self, then: Any, now: Any) -> Any:
        """Whether two log-posteriors give the same draws. The far tails magnify rounding."""
        depth = np.abs(self.best - then)
        close = np.abs(now - then) <= _ROUNDING + 1e-12 * np.abs(then) + 1e-6 * depth
        still_negligible = (then < self.floor) & (now <= then + 1e-3 * depth)
        both_walls = np.maximum(then, now) <= self.best - _PENALTY
        return (np.isfinite(then) & (close | still_negligible)) | both_walls

    def differences(self, answer: Answer) -> list[str]:
        """The parts in which an answer differs from the stored one, the log-density first."""
        id = answer.id
        total = answer.value + self.calls.rows["log_prior"][id]
        names = [] if self.agree(self.values[id], total) else [VALUE]
        if min(self.values[id], total) < self.floor:  # no draw will carry the rest
            return names
        then, now = parts_of(self.calls.answer(id)), parts_of(answer)
        return names + [
            name
            for name in then | now
            if name != VALUE and not self._is_close(name, then.get(name), now.get(name))
        ]

    def stale(self, name: str, answer: Answer) -> FileError:
        """The error for an answer that differs in the part `name`."""
        then, now = (parts_of(each).get(name) for each in (self.calls.answer(answer.id), answer))
        if then is not None and now is not None and then.shape == now.shape:
            is_numeric = then.dtype.kind in "fc" and now.dtype.kind in "fc"
            worst = np.argmax(np.nan_to_num(abs(then - now)) if is_numeric else then != now)
            then, now = then.flat[worst], now.flat[worst]
        subject = name if name == VALUE else f"For {name}, the model"
        return self.changed(subject, answer.id, then, now)

    def changed(self, subject: str, id: int, then: Any, now: Any) -> FileError:
        then, now = ("nothing" if each is None else _short(each) for each in (then, now))
        return FileError(
            f"{subject} no longer gives the values in {self.path}: at {_short(self.points[id])} it "
            f"gave {then}, and now gives {now}. {REMEDY}"
        )

    def _is_close(self, name: str, then: np.ndarray | None, now: np.ndarray | None) -> bool:
        if then is None or now is None or then.shape != now.shape:
            return False
        if not (is_number(then) and is_number(now)):
            return bool(np.array_equal(then, now))
        others = [each[name] for each in self._typical if name in each]
        others = [each for each in others if is_number(each) and each.shape == then.shape] or [then]
        with np.errstate(invalid="ignore"):
            spread = np.nan_to_num(np.ptp(np.array(others) + 0.0, axis=0), posinf=0)
        # With no spread to go by, allow for single precision.
        relative = np.where(spread > 0, 1e-9, 1e-6)
        allowed = _SHARE_OF_SPREAD * spread
        return bool(np.isclose(now + 0.0, then + 0.0, relative, allowed, equal_nan=True).all())

    @cached_property
    def _typical(self) -> list[Parts]:
        ids = self.nearest(self.bulk)[: len(self.bulk) // 2 + 1]
        ids = ids[:: len(ids) // _TYPICAL_CALLS + 1]
        return [parts_of(self.calls.answer(id)) for id in ids.tolist()]


def parts_of(answer: Answer) -> Parts:
    try:
        blob = codec.loads(codec.dumps(answer.blob))  # as a store would give it back
    except TypeError:
        blob = type(answer.blob).__name__
    leaves = [*_leaves(OUTPUTS, answer.outputs), *_leaves("the derived value", blob)]
    return {VALUE: np.asarray(answer.value, float), **dict(leaves)}


def is_number(part: np.ndarray) -> bool:
    return part.dtype.kind in "biufc"


def _leaves(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.names:
        value = {key: value[key] for key in value.dtype.names}  # type: ignore[index]
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, Mapping | list | tuple):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(f"{name} {key!r}", each)
    elif value is not None:
        yield name, np.ma.filled(value, 0)


def _short(value: Any) -> str:
    if np.ndim(value) == 0:
        return f"{np.asarray(value).item()!r:.80}"
    return np.array2string(value, threshold=20, separator=", ")
