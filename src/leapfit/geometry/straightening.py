"""A map that straightens a bent ridge.

Coordinates are put in an order, and from each is taken its regression on a few monomials of the
earlier ones. That is a triangular transport map (Parno and Marzouk, 2018) with a unit diagonal.
Only the first coordinate, which runs along the ridge, may also have a long tail drawn in.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

MOST_COORDINATES = 20  # the candidate monomials grow as their square
LEAST_GAIN = 0.1  # nats a point that new coordinates must gain: a network must then learn again
_UNINVOLVED = 0.7  # a coordinate that keeps this share of its spread is not explained by others
_DEGREE, _MOST_TERMS, _KNOTS = 4, 12, 12
_MOST_ROWS, _ORDERS_TRIED = 500, 8
_REIN = 2.5  # times the range of the data: the monomials level off beyond it


@dataclass(frozen=True, eq=False)
class Straightening:
    """Each coordinate in `order` gives two variables: itself and its residual, standardised.

    A monomial is a row of indices into the variables, of which number 0 is the constant 1. The
    last variables are hinges in the first coordinate, whose powers make a spline along the ridge.
    """

    order: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    residual_scale: np.ndarray
    limits: np.ndarray  # of the two variables of each coordinate
    knots: np.ndarray
    linear: np.ndarray  # on the earlier residuals
    monomials: tuple[np.ndarray, ...]
    coefficients: tuple[np.ndarray, ...]
    gain: float  # nats a point over the best linear map, by leave-one-out
    tail: tuple[float, float] | None = None  # centre and scale of the first one's arcsinh

    @classmethod
    def fit(
        cls, v: np.ndarray, order: np.ndarray, rng: np.random.Generator, reorder: bool = True
    ) -> Straightening | None:
        """Of the columns `order` of `v`, in that order or a better one. None if straight."""
        v = np.unique(v, axis=0)
        if not 2 <= len(order) <= MOST_COORDINATES or len(v) < 4 * len(order) + 16:
            return None
        if not (v[:, order].std(0) > 0).all():
            return None
        many = v[rng.permutation(len(v))[: 4 * _MOST_ROWS]]
        v = many[:_MOST_ROWS]  # enough to choose the order
        best = _fit_in_order(v, order)
        moves = rng.permutation(2 * len(order))[: _ORDERS_TRIED * reorder]
        for place, to_front in zip(*np.divmod(moves, 2), strict=True):
            rest = np.delete(best.order, place)
            tried = np.insert(rest, 0 if to_front else len(rest), best.order[place])
            if not np.array_equal(tried, best.order):
                best = max(best, _fit_in_order(v, tried), key=lambda each: each.gain)
        if best.gain > 0 and len(many) > len(v):
            best = _fit_in_order(many, best.order)
        return best if best.gain > 0 else None

    @property
    def terms(self) -> int:
        return sum(len(each) - 1 for each in self.monomials)

    def led_by_ridge(self, v: np.ndarray) -> Straightening:
        """The same map, with the coordinate that curves the others most in first place.

        The gain hardly depends on the order, but the first is taken to run along the ridge.
        """
        size = len(self.order)
        owners = np.r_[size, np.repeat(np.arange(size), 2), np.zeros(_KNOTS, dtype=int)]
        bends = np.zeros(size + 1)  # how much each coordinate bends the others
        for monomials, coefficients in zip(self.monomials, self.coefficients, strict=True):
            np.add.at(bends, owners[monomials], np.abs(coefficients)[:, None])
        lead = int(bends[:size].argmax())
        if not lead or self.residual_scale[lead] < _UNINVOLVED:
            return self
        rows = np.unique(v, axis=0)
        rows = rows[:: math.ceil(len(rows) / (4 * _MOST_ROWS))]
        led = _fit_in_order(rows, np.r_[self.order[lead], np.delete(self.order, lead)])
        return led if led.gain > self.gain - LEAST_GAIN else self

    def shortened(self, v: np.ndarray) -> Straightening:
        """With the `tail` that makes the points most Gaussian, or else the bulk is but a slab."""
        t = (v[:, self.order[0]] - self.centre[0]) / self.scale[0]

        def likelihood(tail: tuple[float, float]) -> float:
            gaps = (t - tail[0]) / tail[1]
            return -np.log(tail[1] * np.arcsinh(gaps).std()) - np.log1p(gaps**2).mean() / 2

        centres = np.quantile(t, [0.02, 0.2, 0.5, 0.8, 0.98]).tolist()
        tail = max(itertools.product(centres, (0.05, 0.15, 0.5)), key=likelihood)
        return replace(self, tail=tail) if likelihood(tail) > 1.5 * LEAST_GAIN else self

    def straighten(self, v: np.ndarray) -> np.ndarray:
        u = self._map(v, forward=True)
        if self.tail:
            centre, width = self.scale[0] * np.array(self.tail)
            u[..., self.order[0]] = width * np.arcsinh((u[..., self.order[0]] - centre) / width)
        return u

    def bend(self, u: np.ndarray) -> np.ndarray:
        if self.tail:
            u, (centre, width) = np.array(u, dtype=float), self.scale[0] * np.array(self.tail)
            along = (u[..., self.order[0]] / width).clip(-50, 50)
            u[..., self.order[0]] = centre + width * np.sinh(along)
        return self._map(u, forward=False)

    def log_jacobian(self, v: np.ndarray) -> np.ndarray:
        """log |dv/du|."""
        if not self.tail:
            return np.zeros(v.shape[:-1])
        t = (v[..., self.order[0]] - self.centre[0]) / self.scale[0]
        return np.log1p(((t - self.tail[0]) / self.tail[1]) ** 2) / 2

    def _map(self, points: np.ndarray, forward: bool) -> np.ndarray:
        rows = np.array(points, dtype=float).reshape(-1, points.shape[-1])
        variables = np.ones((1 + 2 * len(self.order) + _KNOTS, len(rows)))
        residuals = np.zeros((len(self.order), len(rows)))
        for i, column in enumerate(self.order):
            expected = self.linear[i] @ residuals
            expected += self.coefficients[i] @ variables[self.monomials[i]].prod(1)
            if forward:
                z = (rows[:, column] - self.centre[i]) / self.scale[i]
                residual = z - expected
                rows[:, column] = self.scale[i] * residual
            else:
                residual = rows[:, column] / self.scale[i]
                z = residual + expected
                rows[:, column] = self.centre[i] + self.scale[i] * z
            residuals[i] = residual / self.residual_scale[i]
            variables[2 * i + 1 : 2 * i + 3] = _level_off(
                np.array([z, residuals[i]]), self.limits[i]
            )
            if i == 0:
                variables[-_KNOTS:] = _hinges(variables[1], self.knots)
        return rows.reshape(points.shape)


def _hinges(t: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Each is zero but on the outer side of its knot."""
    return np.maximum((t - knots[:, None]) * np.sign(knots)[:, None], 0)


def _level_off(pair: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The identity within the limits, so that a parabola stays exactly one."""
    limits = limits[:, None]
    inside = np.clip(pair, -limits, limits)
    return inside + 0.2 * limits * np.tanh((pair - inside) / (0.2 * limits))


def _fit_in_order(v: np.ndarray, order: np.ndarray) -> Straightening:
    count, size = len(v), len(order)
    centre, scale = v[:, order].mean(0), v[:, order].std(0)
    standard = ((v[:, order] - centre) / scale).T
    variables, residuals = np.ones((1 + 2 * size + _KNOTS, count)), np.zeros((size, count))
    even = np.linspace(0, 1, _KNOTS + 2)[1:-1]
    knots = (np.quantile(standard[0], even) + standard[0].min() + even * np.ptp(standard[0])) / 2
    variables[-_KNOTS:] = _hinges(standard[0], knots)
    linear, residual_scale = np.zeros((size, size)), np.ones(size)
    offered, columns = np.zeros((0, _DEGREE), dtype=int), np.zeros((0, count))
    monomials, coefficients, terms = [], [], 0
    for i, z in enumerate(standard):
        always = np.vstack([residuals[:i], variables[:1]])
        chosen = _select(z, always, columns)
        design = np.vstack([always, columns[chosen]])
        solution = np.linalg.lstsq(design.T, z)[0]
        linear[i, :i], terms = solution[:i], terms + len(chosen)
        kept = np.vstack([np.zeros((1, _DEGREE), dtype=int), offered[chosen]])
        monomials.append(kept[:, : max(1, np.count_nonzero(kept, axis=1).max())])
        coefficients.append(solution[i:])
        residual = z - solution @ design
        residual_scale[i] = max(residual.std(), 1e-12)
        residuals[i] = residual / residual_scale[i]
        variables[2 * i + 1], variables[2 * i + 2] = z, residuals[i]
        if i < size - 1:
            new = _monomials_of(i, size)
            offered, columns = (
                np.vstack([offered, new]),
                np.vstack([columns, variables[new].prod(1)]),
            )
    limits = _REIN * np.abs(variables[1:-_KNOTS]).max(1).reshape(size, 2) + 1e-12
    straight = np.log(np.abs(np.diag(np.linalg.qr(standard.T, mode="r"))) / math.sqrt(count)).sum()
    gain = float(straight - np.log(residual_scale).sum() - 4 * terms / count) if terms else 0.0
    return Straightening(
        order, centre, scale, residual_scale, limits, knots, linear, tuple(monomials),
        tuple(coefficients), gain,
    )  # fmt: skip


def _monomials_of(i: int, size: int) -> np.ndarray:
    """Those that coordinate `i` brings. The first is the likeliest to run along the ridge."""
    own, residual = 2 * i + 1, 2 * i + 2
    factors = [[residual] * power for power in range(2, 1 + (_DEGREE if i == 0 else 3))]
    factors += [[residual, earlier] for earlier in range(2, residual, 2)]
    if i == 0:
        factors += [[1 + 2 * size + k] * power for k in range(_KNOTS) for power in (2, 3)]
    else:
        factors += [[residual, 2, 2], [own, own], [own] * 3]
    if i and size <= MOST_COORDINATES // 2:
        factors += [[own, earlier] for earlier in range(1, own, 2)]
    return np.array([each + [0] * (_DEGREE - len(each)) for each in factors])


def _select(target: np.ndarray, always: np.ndarray, columns: np.ndarray) -> list[int]:
    """Forward selection. Leave-one-out error decides, so that no term serves one outlier."""
    if not len(columns):
        return []
    basis = np.linalg.qr(always.T)[0]
    left, leverage = target - basis @ (target @ basis), np.sum(basis**2, axis=1)
    negligible = 1e-16 * np.sum(columns**2, axis=1)
    columns = columns - (columns @ basis) @ basis.T
    error = np.sum((left / (1 - leverage)) ** 2)
    worthwhile = math.exp(-2 * (math.log(len(columns)) + 3) / len(target))
    chosen: list[int] = []
    while len(chosen) < _MOST_TERMS:
        norms = np.einsum("ij,ij->i", columns, columns)
        best = int(np.argmax(np.where(norms > negligible, (columns @ left) ** 2 / norms, 0)))
        unit = columns[best] / np.sqrt(norms[best])
        left, leverage = left - (left @ unit) * unit, leverage + unit**2
        before, error = error, np.sum((left / (1 - leverage)) ** 2)
        if not error < worthwhile * before:
            break
        chosen.append(best)
        columns -= np.outer(columns @ unit, unit)
    return chosen
