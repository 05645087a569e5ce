"""Keeping a mode's coordinates centred and white as more of it is found."""

from __future__ import annotations

import numpy as np

from ..core.space import Space
from ..surrogates.values.squares import Frame, Mode, inputs
from .warp import Warp


def make_frame(space: Space, centre: np.ndarray, root: np.ndarray) -> Frame:
    angles = np.flatnonzero(space.periodic)
    # Parameters may differ in scale by 1e60, so rows are balanced before any elimination.
    spread = np.linalg.norm(root, axis=1)
    shape = root / spread[:, None]
    log_volume = np.linalg.slogdet(shape)[1] + np.log(spread).sum()
    whiten = np.linalg.inv(shape) / spread
    return Frame(centre, root, whiten, np.array(log_volume), angles, space.period[angles])


def moved_frame(space: Space, frame: Frame, u: np.ndarray, afresh: bool) -> Frame:
    """Towards the mean and covariance of the rows `u`, as far as their number warrants."""
    if len(u) < space.dim + 4:
        return frame
    centre = np.where(space.periodic, space.centre(u), u.mean(0))
    z = space.offset(u, centre) @ frame.whiten.T
    _, spreads, axes = np.linalg.svd(z / np.sqrt(len(z)), full_matrices=False)
    spreads = np.maximum(spreads, 1e-6 * spreads.max()) ** (
        1 if afresh else len(u) / (len(u) + 2 * space.dim)
    )
    if not spreads.min() > 0:
        return frame
    return make_frame(space, centre, frame.root @ (axes.T * spreads) @ axes)


def draw(frame: Frame, count: int, rng: np.random.Generator) -> np.ndarray:
    return frame.centre + rng.normal(size=(count, len(frame.centre))) @ frame.root.T


def rebase(mode: Mode, old: Warp, frame: Frame, new: Warp, rng: np.random.Generator) -> Mode:
    """The same energy on the inputs of another frame: exactly so, unless the warp changes too."""
    width = len(mode.base)
    u = draw(frame, 2 * width + 100, rng)
    x = new.bounded(u)
    if new is not old:
        u, x = u[new.interior(x)], x[new.interior(x)]
    before = inputs(mode.frame, u if new is old else old.free(x), np)
    after = np.column_stack([inputs(frame, u, np), np.ones(len(u))])
    lift = np.vstack([np.linalg.lstsq(after, before)[0].T, np.eye(width + 1)[-1]])

    weights = mode.weights
    base = mode.base @ lift
    weights = weights._replace(
        hidden=weights.hidden @ lift,
        shear=weights.shear @ lift,
        gates=weights.gates @ _padded(lift, weights.gates.shape[1]),
        head=weights.head @ _padded(lift, len(weights.head)),
    )
    wall = mode.wall and mode.wall._replace(hidden=mode.wall.hidden @ lift)
    return mode._replace(frame=frame, base=base, weights=weights, wall=wall)


def _padded(lift: np.ndarray, size: int) -> np.ndarray:
    padded = np.eye(size)
    padded[: len(lift), : len(lift)] = lift
    return padded
