"""Pictures of a run's surrogate: against the true values, and as a field of force."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure

from ..core.errors import InputError
from ..core.space import Space
from .canvas import (
    BLUE,
    GREY,
    RED,
    Names,
    choose,
    correlations,
    is_narrow,
    label,
    set_ticks,
    sized,
    span,
    thinned,
    tick_words,
    unwrapped,
)

_DOTS, _DEPTH = 2000, 10  # of each kind; nats below the lowest draw
_GRID, _ARROW_EVERY, _TRAJECTORIES = 61, 3, 4
_STEPS, _FIRST_STEP, _HALVINGS, _TOLERANCE = 20, 0.12, 10, 0.3
_DIFFERENCE = 1e-3  # of the draws' spread: wide enough for a surrogate in single precision

LogDensity = Callable[[np.ndarray], np.ndarray]  # of each row, in the user's units


def against_truth(
    figure: Figure,
    log_q: LogDensity,
    points: np.ndarray,
    true: np.ndarray,
    draws: np.ndarray,
    size: float | None,
    name: str = "draws",
) -> None:
    """`true` is the log-density at each of `points`, and `draws` indexes those that were kept."""
    kept, near = thinned(draws, _DOTS), np.flatnonzero(true > true[draws].min() - _DEPTH)
    others = thinned(np.setdiff1d(near, draws), _DOTS)
    ids, is_draw = np.r_[kept, others], np.arange(len(kept) + len(others)) < len(kept)
    true = true[ids] - true[draws].max()
    errors = log_q(points[ids]) - true
    usable = np.isfinite(errors)
    if not usable[is_draw].any():
        raise InputError("The surrogate is not finite at any draw. Give one that covers them.")
    true, errors, is_draw = true[usable], errors[usable], is_draw[usable]
    errors -= np.median(errors[is_draw])  # a surrogate is known only up to a constant

    narrow = is_narrow(size)
    with sized(figure, size, 10, 14 if narrow else 4.4) as font:
        left, right = (
            figure.subplots(2, 1, height_ratios=[5, 3]) if narrow else figure.subplots(1, 2)
        )
        for part, colour, title in (~is_draw, GREY, "other calls"), (is_draw, BLUE, name):
            dots = true[part], (true + errors)[part]
            left.plot(*dots, ".", color=colour, markersize=0.3 * font, alpha=0.5, label=title)
        left.axline((0, 0), slope=1, color=RED, linewidth=0.8, label="equal")
        low, high = span(np.r_[true, (true + errors)[is_draw]])
        ends = low - 0.05 * (high - low), high + 0.05 * (high - low)
        left.set(xlim=ends, ylim=ends, xlabel="true log density, from the best draw")
        left.set_ylabel("surrogate's log density")
        left.legend(loc="upper left", frameon=False, markerscale=3)
        right.hist(errors[is_draw], 40, range=span(errors[is_draw]), color=BLUE, alpha=0.6)
        right.set(xlabel=f"surrogate minus true, at the {name}", yticks=[])
        right.locator_params("x", nbins=5)
        right.set_title(f"standard deviation {errors[is_draw].std():.2g}", fontsize=font)


def gradient_field(
    figure: Figure,
    log_q: LogDensity,
    space: Space,
    draws: np.ndarray,
    names: Names,
    labels: Sequence[str],
    size: float | None,
) -> None:
    rows = unwrapped(space, draws)
    pair = _pair(space.names, rows, names)
    origin, basis = _plane(rows, pair)
    root = basis[pair]

    def plane(places: np.ndarray) -> np.ndarray:
        return log_q(space.wrap(origin + places @ basis.T))

    def on_plane(points: np.ndarray) -> np.ndarray:
        return np.linalg.solve(root, (points - origin[pair]).T).T

    low, high = np.transpose([span(rows[:, i]) for i in pair])
    low, high = low - 0.2 * (high - low), high + 0.2 * (high - low)
    x, y = np.meshgrid(*np.linspace(low, high, _GRID).T)
    points = np.tile(origin, (x.size, 1))
    points[:, pair] = np.column_stack([x.ravel(), y.ravel()])
    inside = space.contains(space.wrap(points))
    values, gradients = _field(plane, on_plane(points[:, pair]))
    heights = np.ma.masked_invalid(np.where(inside, values, np.nan)).reshape(x.shape)
    # Uphill as the picture shows it, with both axes the same length.
    uphill = np.linalg.solve(root.T, gradients.T).T * (high - low)
    with np.errstate(all="ignore"):
        uphill /= np.linalg.norm(uphill, axis=1, keepdims=True)
    u, v = np.where(inside, uphill.T, np.nan).reshape(2, *x.shape)
    rng = np.random.default_rng(0)
    starts = on_plane(rng.choice(rows[:, pair], _TRAJECTORIES))
    paths = origin[pair] + _trajectories(plane, starts, rng.normal(size=starts.shape)) @ root.T

    with sized(figure, size, 7.5, 6.6) as font:
        axes = figure.add_subplot(box_aspect=1)
        levels = [-32, -16, -8, -4, -2, -1, 0]
        shades = ["#f3f8fc", "#e3eef7", "#cde1f0", "#b0d0e8", "#8fbcdd", "#6aa6d2"]
        filled = axes.contourf(x, y, heights - heights.max(), levels, colors=shades)
        figure.colorbar(filled, label="surrogate's log density, from its peak", shrink=0.7)
        some = (slice(1, None, _ARROW_EVERY),) * 2
        axes.quiver(
            x[some], y[some], u[some], v[some], color=GREY, pivot="mid", scale=32, width=0.003
        )
        dots = thinned(rows[:, pair], _DOTS // 2)
        axes.plot(*dots.T, ".", color="black", markersize=0.15 * font, alpha=0.4, label="draws")
        lines = axes.plot(*paths.T, ".-", color=RED, markersize=0.3 * font, linewidth=0.1 * font)
        lines[0].set_label("leapfrog steps")
        axes.plot(
            *paths[:, 0].T, "o", color=RED, markersize=0.6 * font, mfc="white", label="their starts"
        )
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        set_ticks(axes.xaxis, tick_words(low[0], high[0]))
        set_ticks(axes.yaxis, tick_words(low[1], high[1]))
        label(axes.xaxis, labels[pair[0]])
        label(axes.yaxis, labels[pair[1]])
        figure.legend(loc="outside upper center", ncols=3, frameon=False)


def _field(log_q: LogDensity, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value at each row, and the gradient by central differences."""
    offsets = _DIFFERENCE * np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
    values = log_q((rows[:, None] + offsets).reshape(-1, 2)).reshape(-1, 5)
    with np.errstate(invalid="ignore"):
        return values[:, 0], (values[:, 1:3] - values[:, 3:]) / (2 * _DIFFERENCE)


def _trajectories(log_q: LogDensity, starts: np.ndarray, momenta: np.ndarray) -> np.ndarray:
    """(starts, steps + 1, 2), by leapfrog steps short enough for most to keep their energy."""
    for step in _FIRST_STEP / 2.0 ** np.arange(_HALVINGS):
        path, last, (first, gradient) = [starts], momenta, _field(log_q, starts)
        with np.errstate(all="ignore"):
            for _ in range(_STEPS):
                last = last + step / 2 * gradient
                path.append(path[-1] + step * last)
                value, gradient = _field(log_q, path[-1])
                last = last + step / 2 * gradient
            errors = first - value + (last**2 - momenta**2).sum(1) / 2
        if (np.abs(errors) < _TOLERANCE).mean() > 0.6:
            break
    return np.stack(path, axis=1)


def _pair(known: Sequence[str], rows: np.ndarray, names: Names) -> list[int]:
    if len(known) < 2:
        raise InputError("A gradient field needs two parameters. For one, use plot_surrogate.")
    sizes = np.triu(1 + correlations(rows), 1)
    most_related = [int(i) for i in np.unravel_index(sizes.argmax(), sizes.shape)]
    pair = choose(known, most_related if names is None else names, sizes[0], 2)
    if len(pair) != 2 or pair[0] == pair[1]:
        raise InputError(f"names is {names!r}. Give two different parameters.")
    if np.linalg.matrix_rank(_standardised(rows[:, pair])[0]) < 2:
        raise InputError("The draws have too few distinct values for a field. Let the run go on.")
    return pair


def _plane(rows: np.ndarray, pair: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Through a central draw, with the other parameters following their regression on the pair.

    For a Gaussian this shows the pair's marginal, where a plain slice would be too narrow. The
    draws have unit covariance in the plane's coordinates.
    """
    z, scale = _standardised(rows)
    white = np.linalg.qr(z[:, pair])[0] * np.sqrt(len(z))
    return rows[(z**2).sum(1).argmin()], scale[:, None] * (z.T @ white) / len(z)


def _standardised(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = np.where(np.ptp(rows, axis=0) > 0, rows.std(0), 1)
    return (rows - rows.mean(0)) / scale, scale
