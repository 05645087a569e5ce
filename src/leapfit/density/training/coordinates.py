"""Choosing the map from the user's units: straight, or with skew and heavy tails drawn in."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ...core.space import Space
from ..energies.coordinates import Coordinates
from ..energies.fitted import FAR
from .mixtures import climb
from .sample import WIDE, Discrete, Sample


def choose_coordinates(
    sample: Sample,
    space: Space,
    rng: np.random.Generator,
    discrete: Discrete | None = None,
    is_judge: np.ndarray | None = None,
) -> tuple[Coordinates, np.ndarray]:
    """The coordinates, and the radians in one unit of each angle.

    Lines with a gate come last. `is_judge` marks the rows to choose by.
    """
    extremes = sample.rows.min(0), sample.rows.max(0)
    part = sample if is_judge is None else sample.take(is_judge)
    part = part.at_most(min(5000, max(1000, 200_000 // space.dim)), rng)
    if discrete is None or not discrete.sizes.any():
        return _chosen(part, space, extremes, rng)
    plain = [i for i in np.flatnonzero(discrete.sizes == 0) if i not in discrete.gates]
    rest = np.array([*plain, *discrete.gates], int)
    names = tuple(space.names[i] for i in rest)
    inner = Space(space.low[rest], space.high[rest], space.periodic[rest], names)
    part, extremes = part._replace(rows=part.rows[:, rest]), (extremes[0][rest], extremes[1][rest])
    found = _chosen(part, inner, extremes, rng)[0] if len(rest) else None
    coordinates = _with_codes(found, rest, discrete.sizes)
    return coordinates, coordinates.spread[: len(coordinates.seams)]


def _with_codes(rest: Coordinates | None, columns: np.ndarray, sizes: np.ndarray) -> Coordinates:
    """The map of all columns, from that of the `columns` which are no codes."""
    # A regression is dear for a code of many levels, so those come first, with few regressors.
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    turn, zeros = 2 * np.pi / sizes[order], np.zeros(len(order))
    parts: dict[str, Any] = {
        "low": zeros - np.inf, "high": zeros + np.inf, "seams": zeros, "origin": zeros,
        "unit": 1 / turn, "half_open": zeros > 0, "closed": zeros > 0, "knee": zeros,
        "reach": zeros + 1, "gain": zeros + 1, "centre": zeros, "spread": turn,
    }  # fmt: skip
    if rest is not None:
        for name, own in parts.items():
            parts[name] = None if (more := getattr(rest, name)) is None else np.r_[own, more]
        order = np.r_[order, columns[rest.order]]
    return Coordinates(order, **parts, levels=tuple(sizes[order[: len(turn)]].tolist()))


def _chosen(
    part: Sample, space: Space, extremes: tuple[np.ndarray, np.ndarray], rng: np.random.Generator
) -> tuple[Coordinates, np.ndarray]:
    """Bending a column helps its tails, but bends straight ridges too: held-out rows decide."""
    straight = _standardised(_frame(part, space, extremes, bend=False), part, space)
    bent = _bent(_frame(part, space, extremes, bend=True), part, space, extremes)
    turn = straight.spread[: space.periodic.sum()]
    if bent.gain is None and bent.half_open is None and bent.closed is None:
        return straight, turn

    def score(coordinates: Coordinates) -> float:
        most = 8 if space.dim <= WIDE else 1
        rungs = climb(mapped(part, coordinates), turn, most, rng, retune=False)
        held = [held for _, held in part.splits()]
        slopes = np.concatenate([coordinates.forward(one.rows)[1] for one in held])
        return max(rung.score for rung in rungs) + np.average(slopes, weights=rungs[0].weights)

    return max(straight, _standardised(bent, part, space), key=score), turn


def mapped(sample: Sample, coordinates: Coordinates, dtype: type = float) -> Sample:
    z: np.ndarray = np.empty(sample.rows.shape, dtype)
    step = 1 + 500_000 // z.shape[1]
    for i in range(0, len(z), step):
        z[i : i + step] = np.clip(coordinates.forward(sample.rows[i : i + step])[0], -FAR, FAR)
    return sample._replace(rows=z, levels=coordinates.levels)


def _quantiles(values: np.ndarray, weights: np.ndarray, levels: list[float]) -> np.ndarray:
    return np.quantile(values, levels, axis=0, weights=weights, method="inverted_cdf")


def _frame(
    part: Sample, space: Space, extremes: tuple[np.ndarray, np.ndarray], bend: bool
) -> Coordinates:
    """Only the first step of the map, which deals with bounds and periods."""
    (least, most), wraps = extremes, space.periodic
    low, high = np.where(wraps, -np.inf, space.low), np.where(wraps, np.inf, space.high)
    first, median, third = _quantiles(part.rows, part.weights, [0.1, 0.5, 0.9])
    width = np.where(third > first, third - first, most - least) / 2.5
    # A bound far from every row needs no map: the little mass past it is cut off.
    below, above = least - low < width, high - most < width
    # Each end is moved out a little, so that a row on the bound has a finite density.
    start, stop = low - _margin(part.rows - low, low), high + _margin(high - part.rows, high)
    origin, unit = np.where(below, start, np.where(above, stop, median)), width.copy()
    reach = np.where(below, most - origin, least - origin)
    unit = np.where(below | above, 10 * reach if bend else np.sign(reach) * width / 2, unit)
    unit = np.where(below & above, stop - start, unit)
    phases = np.exp(2j * np.pi * part.rows[:, wraps] / space.period[wraps])
    unit[wraps] = space.period[wraps] / (2 * np.pi)
    origin[wraps] = np.angle(part.weights @ phases) * unit[wraps]
    order, zeros = np.argsort(~wraps, kind="stable"), np.zeros(space.dim)
    half_open, closed = (
        kind[order] if kind.any() else None for kind in (below ^ above, below & above)
    )
    ends = low[order], high[order], space.low[wraps], origin[order], unit[order]
    return Coordinates(order, *ends, half_open, closed, zeros, zeros + 1, None, zeros, zeros + 1)


def _margin(gaps: np.ndarray, bound: np.ndarray) -> np.ndarray:
    nearest = np.where(gaps > 0, gaps, np.inf).min(0)
    return np.where(np.isfinite(bound), np.maximum(0.1 * nearest, 1e-14 * np.abs(bound)), 0)


def _bent(
    frame: Coordinates, part: Sample, space: Space, extremes: tuple[np.ndarray, np.ndarray]
) -> Coordinates:
    """With the squashing that makes each column most nearly Gaussian, where that clearly helps."""
    y, ends = frame.unbounded(part.rows)[0], np.sort(frame.unbounded(np.array(extremes))[0], 0)
    shares, levels = part.weights / part.weights.sum(), [0.1, 0.25, 0.5, 0.75, 0.9]
    inner = _quantiles(y, part.weights, levels)
    width = np.where(inner[-1] > inner[0], inner[-1] - inner[0], ends[1] - ends[0]) / 2.5
    # A knee past the rows must not hang on the very last one, or the next would fall behind it.
    tips = _quantiles(y, part.weights, [0.002, 0.998])
    knees = [*inner, *tips, tips[0] - width / 2, tips[1] + width / 2]
    reach = np.maximum(3 * (ends[1] - ends[0]), width)

    def merit(values: np.ndarray, log_slope: np.ndarray) -> np.ndarray:
        return shares @ log_slope - 0.5 * np.log(shares @ (values - shares @ values) ** 2 + 1e-300)

    best = merit(y, np.zeros_like(y)) + 0.02 + 3 / part.size
    best[: space.periodic.sum()] = np.inf
    knee, gain = np.zeros(space.dim), np.ones(space.dim)
    for trial_knee in knees:
        for sharpness in (0.5, 1.5, 5, 20, 100):
            # Within the rows, `squash` is this to a few percent.
            t = sharpness * (y - trial_knee) / width
            value = merit(np.arcsinh(t), np.log(sharpness / width / np.hypot(1, t)))
            better, best = value > best, np.maximum(value, best)
            knee[better], gain[better] = trial_knee[better], (sharpness * reach / width)[better]
    if (gain == 1).all():
        return frame
    return replace(frame, knee=knee, reach=np.where(gain == 1, 1, reach), gain=gain)


def _standardised(coordinates: Coordinates, part: Sample, space: Space) -> Coordinates:
    y, angles = coordinates.forward(part.rows)[0], space.periodic.sum()
    first, median, third = _quantiles(y, part.weights, [0.1, 0.5, 0.9])
    # Outliers must not set the scale, and nor must a spike.
    limit = 10 * np.where(third > first, third - first, np.inf)
    tame = np.clip(y, median - limit, median + limit)
    centre = np.average(tame, 0, part.weights)
    spread = np.sqrt(np.average((tame - centre) ** 2, 0, part.weights))
    chords = 4 * np.average(np.sin(y[:, :angles] / 2) ** 2, 0, part.weights)
    # Exact in single precision, so that training leaves the period as it is.
    centre[:angles], spread[:angles] = 0, np.minimum(np.sqrt(chords), 1).astype(np.float32)
    return replace(coordinates, centre=centre, spread=np.where(spread > 0, spread, 1))
