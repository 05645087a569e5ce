"""The local optimiser for a plain function: BFGS, with differences along its own axes.

The axes are a square root of the inverse Hessian, so a step along each spans the same fraction of a
standard deviation, and sees past small jumps, rounding and noise. Most gradients take one call an
axis. Where a step fails, they take two, which also measures the curvature along each axis afresh.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...core.calls import CLIMB
from ...geometry.modes import Mode
from ..context import PENALTY, Asking, Climb, Context

_LINE = np.array([0.3, 1.0, 2.5])
_FIRST_PASSES, _LATER_PASSES, _MOST_ITERATIONS = 16, 2, 400
_TOLERANCE = 25.0  # how far a measured second difference may be from the wanted one
_FORWARD = 0.02  # of a central step: the unknown curvature biases a forward difference
_MOST_WIDENING = 100.0  # of the covariance, in one update
_SMALL_GAIN = 0.3  # nats. Warm-up makes up so small a climb at no extra cost


class _Differences(NamedTuple):
    """What was measured along the columns of `steps`."""

    steps: np.ndarray
    ahead: np.ndarray  # the change in value at +step
    behind: np.ndarray  # and at -step
    blocked: np.ndarray  # +1 or -1 where a wall is in that direction, else 0
    endless: np.ndarray  # no step was long enough to find any curvature


class _Climber:
    """The state of one fit. Its covariance is `root @ root.T`."""

    def __init__(self, context: Context, climb: Climb) -> None:
        self.context, self.climb, self.spent = context, climb, 0
        x = context.calls.points[climb.start]
        self.u = climb.transform.unconstrain(x)
        self.value = float(context.calls.values(climb.start) + climb.transform.log_jacobian(x))
        self.value -= climb.bias(self.u)
        self.root, self.endless = np.diag(climb.scale / 5), np.zeros(len(x), dtype=bool)
        self.gradient = np.zeros(len(x))
        self.widening = math.inf  # of any axis, by the last differences: they confirm only a little

    @property
    def drop(self) -> float:
        """The second difference to look for: half a standard deviation, or clear of the noise."""
        return max(0.25, 16 * self.climb.noise, 1e-10 * abs(self.value))

    @property
    def mode(self) -> Mode:
        return Mode(self.u, self.root, self.value, self.endless)

    def changes(self, moves: np.ndarray) -> Asking[np.ndarray]:
        """Of the log-density. A failed call counts as a wall."""
        self.spent += len(moves)
        x = self.climb.transform.constrain(self.u + moves)
        values = (yield from self.context.evaluate(x, CLIMB)) + self.climb.transform.log_jacobian(x)
        return np.where(
            np.isnan(values), -np.inf, values - self.climb.bias(self.u + moves) - self.value
        )

    def settle(self, repeats: int) -> Asking[None]:
        """The best of several noisy values is too high, so it is measured again."""
        again = yield from self.changes(np.zeros((repeats, len(self.u))))
        self.value += float(np.median(again[np.isfinite(again)])) if np.isfinite(again).any() else 0

    def forward(self) -> Asking[bool]:
        """The gradient alone. False if a wall was in the way."""
        length = _FORWARD * math.sqrt(self.drop)
        slope = (yield from self.changes(length * self.root.T)) / length + length / 2
        if works := bool(np.isfinite(slope).all()):
            self.gradient = slope @ _inverse(self.root)
        return works

    def central(self, passes: int, with_hessian: bool) -> Asking[None]:
        """The gradient, and the curvature along each axis or between all of them."""
        earlier = _inverse(self.root)
        found = yield from self._differences(self.root * math.sqrt(self.drop), passes)
        slope, curvature = (found.ahead - found.behind) / 2, -(found.ahead + found.behind)
        shape = (
            np.diag(np.clip(np.abs(curvature) / self.drop, 1 / 16, 1e4) ** -0.5) / self.drop**0.5
        )
        if with_hessian:
            side = np.where(found.blocked > 0, -1.0, 1.0)
            single, moves = np.where(side > 0, found.ahead, found.behind), (found.steps * side).T
            i, j = np.triu_indices(len(slope), 1)
            cross = single[i] + single[j] - (yield from self.changes(moves[i] + moves[j]))
            hessian = np.diag(curvature)
            hessian[i, j] = hessian[j, i] = (
                np.where(np.isfinite(cross), cross, 0) * side[i] * side[j]
            )
            values, axes = np.linalg.eigh(shape @ hessian @ shape)
            # At a saddle the Hessian says little of the way ahead.
            shape = (
                shape @ axes / np.clip(np.abs(values), 0.02 if values[0] < 0 else 1e-3, 1e8) ** 0.5
            )
        self.gradient = np.where(slope * found.blocked > 0, 0, slope) @ _inverse(found.steps)
        self.root = found.steps @ shape
        self.widening = float(np.linalg.norm(earlier @ self.root, 2))
        if passes == _FIRST_PASSES:
            self.endless = found.endless

    def advance(self) -> Asking[tuple[np.ndarray, float]]:
        """Search along Newton's step. Gives the move that was made, and its gain."""
        direction = self.root @ (self.gradient @ self.root)
        # A step far past all that has been seen would only find a plateau.
        lengths = _LINE / max(np.abs(direction / self.climb.scale).max() / 4, 1)
        move, gain = 0 * direction, 0.0
        for _ in range(4):
            moves = (
                self.climb.transform.curbed(self.u, self.u + lengths[:, None] * direction) - self.u
            )
            gains = yield from self.changes(moves)
            if gains.max() > gain:
                move, gain = moves[gains.argmax()], float(gains.max())
                if gains.argmax() < len(gains) - 1 or lengths[-1] < _LINE[1] / 8:
                    break
                lengths = lengths[-1] * np.array([2.5, 8, 40])
            elif gain:
                break
            else:
                lengths = lengths[0] * np.array([0.02, 0.1, 0.35])
        self.u, self.value = self.u + move, self.value + gain
        return move, gain

    def update(self, move: np.ndarray, earlier: np.ndarray) -> None:
        """Self-scaling BFGS (Al-Baali, 1998), from a move and the gradient before it."""
        s, y = _inverse(self.root) @ move, (earlier - self.gradient) @ self.root
        if s @ y > max(1e-5 * max(s @ s, y @ y * 1e-3), 16 * self.climb.noise):
            # BFGS is slow to widen axes that are all too short, as they are after a steep start.
            k = math.sqrt(np.clip((s @ y) / (y @ y), 1, _MOST_WIDENING))
            change = s / math.sqrt((s @ s) * (s @ y)) - k * y / (s @ y)
            self.root = k * self.root + np.outer(move, change)

    def _differences(self, steps: np.ndarray, passes: int) -> Asking[_Differences]:
        """Stretch each column of `steps` until its second difference is about `drop`."""
        dim, drop = len(steps), self.drop
        limit = 1 / np.max(np.abs(steps) / (self.context.problem.space.period[:, None] / 8), axis=0)
        stretch, measured = np.minimum(1.0, limit), np.ones(dim)
        too_short, too_long = np.zeros(dim), np.full(dim, np.inf)
        (ahead, behind, blocked), todo = np.zeros((3, dim)), np.arange(dim)
        for done in range(passes):
            measured[todo] = stretch[todo]
            found = yield from self._both_ways((steps[:, todo] * stretch[todo]).T)
            ahead[todo], behind[todo], blocked[todo] = found
            # With its back to a wall, a density can fall off with no curvature at all.
            size = np.maximum(np.abs(ahead + behind), blocked * (ahead - behind) / 2)
            size = np.where(np.isfinite(ahead + behind), size, np.inf)
            # Noise passes for curvature unless the step is long enough to rise well above it.
            short = (size < max(drop / _TOLERANCE, 7 * self.climb.noise)) & (measured < limit)
            long = size > drop * _TOLERANCE
            too_short = np.where(short, measured, too_short)
            too_long = np.where(long, measured, too_long)
            if not len(todo := np.flatnonzero((short | long) & (too_long > 2 * too_short))):
                break
            boldest = 10.0 ** min(done + 2, 8)
            stretch = measured * np.clip(np.sqrt(drop / size), 1 / boldest, boldest)
            stretch = np.where(np.isfinite(size), stretch, measured * 10 / boldest)
            inside = (stretch > 1.3 * too_short) & (stretch < too_long / 1.3)
            bracketed = (too_short > 0) & np.isfinite(too_long)
            stretch = np.where(bracketed & ~inside, np.sqrt(too_short * too_long), stretch)
            stretch = np.minimum(stretch, limit)
        lost = ~np.isfinite(ahead + behind)
        ahead[lost] = behind[lost] = -drop / 2
        measured[lost] = np.where(too_short > 0, too_short, measured / 10)[lost]
        return _Differences(steps * measured, ahead, behind, blocked, short & np.isinf(too_long))

    def _both_ways(self, moves: np.ndarray) -> Asking[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """At a wall, a second step goes away from it, and that parabola is continued through it."""
        changes = yield from self.changes(np.vstack([moves, -moves]))
        ahead, behind = np.split(
            np.where(changes < -1e4 * PENALTY * self.drop, -np.inf, changes), 2
        )
        blocked = np.isfinite(behind) * 1.0 - np.isfinite(ahead)
        if (walled := np.flatnonzero(blocked)).size:
            side = blocked[walled]
            near = np.where(side > 0, behind[walled], ahead[walled])
            far = yield from self.changes(-2 * side[:, None] * moves[walled])
            ahead[walled] = np.where(side > 0, far - 3 * near, near)
            behind[walled] = np.where(side > 0, near, far - 3 * near)
        return ahead, behind, blocked


def quasi_newton(context: Context, climb: Climb) -> Asking[Mode | None]:
    """Climb to the middle of a mode, and measure its scales. None if `climb.stop` ends the fit.

    The mode is the point with most mass on the way, not the highest: the highest point of a funnel
    is far down its neck.
    """
    climber, dim, noise = _Climber(context, climb), len(climb.scale), climb.noise
    if noise:
        yield from climber.settle(4)
    yield from climber.central(_FIRST_PASSES, with_hessian=False)
    best, small, pairs = climber.mode, max(_SMALL_GAIN, 2 * noise), dim * (dim - 1) // 2
    history, period = [climber.value], dim // 2 + 2
    has_stalled, worse = 0, 0
    for iteration in range(1, _MOST_ITERATIONS):
        if climber.endless.any() or climber.spent + 2 * dim > climb.budget:
            break
        earlier, move, gain = climber.gradient, 0 * climber.u, 0.0
        if np.sum((earlier @ climber.root) ** 2) > small / 2:
            move, gain = yield from climber.advance()
        if noise and gain:
            yield from climber.settle(1)
        history.append(climber.value)
        progress = climber.value - history[max(iteration - period, 0)]
        if iteration % period == 0 and (yield from climb.stop(climber.u, climber.value, progress)):
            return None
        if has_stalled and gain < small and (climber.widening < 2.5 or has_stalled > 2):
            break
        if climb.is_high(climber.value) and climber.value < history[max(iteration - 3, 0)] + 1:
            break
        stalled = climber.value < history[max(iteration - 3, 0)] + small or gain < small / 10
        has_stalled = (has_stalled + 1) * (stalled or (has_stalled > 0 and gain < small))
        is_due = has_stalled > 0 or iteration % (2 * period) == period
        if is_due or noise or not (yield from climber.forward()):
            affordable = 0 < pairs < climb.budget - climber.spent and noise < 0.1
            yield from climber.central(_LATER_PASSES, is_due and affordable)
            # Only axes that the differences have borne out give a mass to compare.
            if climber.widening < 2.5:
                worse = (worse + 1) * (
                    climber.mode.log_mass < best.log_mass - 2 and best.value > history[0]
                )
                best = best if worse else climber.mode
        if worse > 2:
            break
        if not is_due:
            climber.update(move, earlier)
    return best if worse else climber.mode


def _inverse(axes: np.ndarray) -> np.ndarray:
    """Parameters may differ in scale by 1e60, so rows are balanced first."""
    spread = np.linalg.norm(axes, axis=1)
    return np.linalg.pinv(np.nan_to_num(axes / spread[:, None]), 1e-15) / spread
