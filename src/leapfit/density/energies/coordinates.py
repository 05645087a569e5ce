"""The map from the user's units to the coordinates that a density is fitted in.

Each column is mapped alone: bounds are pushed to infinity, long tails are drawn in, and what is
left is standardised. Angles come first, and codes, which stay as they are, first among them. The
formulas serve NumPy and JAX alike, through `xp`.
"""

from __future__ import annotations

import math
from dataclasses import fields
from typing import Any

import equinox as eqx
import jax.scipy.special
import numpy as np
import scipy.special
from jaxtyping import Bool, Float, Int

from ...core.space import Space
from .codes import Sizes

Column = Float[np.ndarray, " d"]


class Coordinates(eqx.Module):
    order: Int[np.ndarray, " d"]  # the user's column behind each of ours
    low: Column  # the bounds, infinite for an angle
    high: Column
    seams: Float[np.ndarray, " a"]  # where the period of each angle starts
    origin: Column  # `(x - origin) / unit` lies on the line, in (0, inf) or in (0, 1)
    unit: Column
    half_open: Bool[np.ndarray, " d"] | None  # None where no column needs the step
    closed: Bool[np.ndarray, " d"] | None
    knee: Column  # `squash((y - knee) / reach, gain)` draws in the tails
    reach: Column
    gain: Column | None
    centre: Column
    spread: Column
    levels: Sizes = eqx.field(static=True, default=())

    def forward(self, x: Any, xp: Any = np) -> tuple[Any, Any]:
        """`z`, and `log |dz/dx|`. Outside the bounds both are meaningless: see `contains`."""
        y, log_slope = self.unbounded(x, xp)
        y = (y - self.knee) / self.reach
        if self.gain is not None:
            y, log_gain = squash(y, self.gain, xp)
            log_slope = log_slope + log_gain
        log_slope = log_slope - xp.log(self.reach) - xp.log(self.spread)
        return (y - self.centre) / self.spread, log_slope.sum(-1)

    def unbounded(self, x: Any, xp: Any = np) -> tuple[Any, Any]:
        """The first step of `forward`, with the log-slope of each column."""
        y = (x[..., self.order] - self.origin) / self.unit
        log_slope, limits = xp.zeros_like(y) - xp.log(xp.abs(self.unit)), xp.finfo(y.dtype)
        if self.half_open is not None:
            # The inverse of softplus: a logarithm near the bound, and a straight line far off.
            inside = xp.maximum(xp.where(self.half_open, y, 1), limits.tiny)
            bend = xp.where(self.half_open, xp.log(-xp.expm1(-inside)), 0)
            y, log_slope = y + bend, log_slope - bend
        if self.closed is not None:
            ndtri = scipy.special.ndtri if xp is np else jax.scipy.special.ndtri
            probit = ndtri(xp.clip(xp.where(self.closed, y, 0.5), limits.tiny, 1 - limits.eps))
            y = xp.where(self.closed, probit, y)
            log_slope += xp.where(self.closed, 0.5 * (probit**2 + math.log(2 * math.pi)), 0)
        return y, log_slope

    def contains(self, x: Any, xp: Any = np) -> Any:
        x = x[..., self.order]
        return ((x >= self.low) & (x <= self.high) & xp.isfinite(x)).all(-1)

    def inverse(self, z: np.ndarray) -> np.ndarray:
        y = self.centre + self.spread * z
        if self.gain is not None:
            y = squash(y, 1 / self.gain)[0]
        y = self.knee + self.reach * y
        if self.half_open is not None:
            y = np.where(self.half_open, np.logaddexp(y, 0), y)
        if self.closed is not None:
            y = np.where(self.closed, scipy.special.ndtr(y), y)
        x, angles = self.origin + self.unit * y, slice(len(self.seams))
        x[..., angles] = self.seams + (x[..., angles] - self.seams) % (
            2 * np.pi * self.unit[angles]
        )
        return x[..., np.argsort(self.order)]

    def take(self, is_kept: np.ndarray) -> Coordinates:
        """The map of some of the user's columns."""
        own = is_kept[self.order]
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        parts["levels"] = np.array(self.levels, int)
        parts = {name: x if x is None else x[own[: len(x)]] for name, x in parts.items()}
        parts |= {"order": parts["order"].argsort().argsort()}
        levels = tuple(parts.pop("levels").tolist())
        return Coordinates(**parts, levels=levels)

    def sizes(self) -> np.ndarray:
        """For each of the user's columns, its number of levels, or zero if it is no code."""
        sizes = np.zeros(len(self.order), int)
        sizes[self.order[: len(self.levels)]] = self.levels
        return sizes

    def space(self) -> Space:
        """The bounds and periods, in the user's order."""
        low, high, angles = self.low.copy(), self.high.copy(), len(self.seams)
        low[:angles], high[:angles] = self.seams, self.seams + 2 * np.pi * self.unit[:angles]
        back = np.argsort(self.order)
        wraps = (back < angles) & (back >= len(self.levels))
        return Space(low[back], high[back], wraps, tuple(f"x{i}" for i in range(len(low))))


def squash(y: Any, gain: Any, xp: Any = np) -> tuple[Any, Any]:
    """`asinh(gain * sinh(y))` and its log-slope; `1 / gain` gives the inverse.

    With a large gain this is a logarithm of `|y|` up to 1 and straight beyond, so that heavy
    tails are drawn in where there are rows, and no draw is sent to infinity where there are none.
    """
    limit = 20 + xp.maximum(-xp.log(gain), 0)  # past this, the slope is 1 to the last bit
    near = xp.clip(y, -limit, limit)
    bent = xp.arcsinh(gain * xp.sinh(near))
    return bent + (y - near), xp.log(gain) + _log_cosh(near, xp) - _log_cosh(bent, xp)


def _log_cosh(y: Any, xp: Any) -> Any:
    return xp.logaddexp(y, -y) - math.log(2)
