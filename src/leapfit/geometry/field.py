"""The coordinates of a problem with a Gaussian field, in which the field's prior is standard."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..core.space import Space
from ..problem.gaussian import Gaussian
from .transform import Transform


@dataclass(frozen=True, eq=False)
class FieldTransform:
    """It stands in for a `Transform`. The other parameters are unconstrained, then standardised.

    An angle is cut opposite its centre, so that the walk need not know of periods.
    """

    gaussians: tuple[Gaussian, ...]
    others: np.ndarray  # the indices of the parameters beside the field
    space: Space  # theirs, as are the next three
    unconstraining: Transform
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(
        cls, gaussians: tuple[Gaussian, ...], space: Space, first: Transform, x: np.ndarray
    ) -> FieldTransform:
        """`first` is of all parameters. The points `x` show where the others lie."""
        i = np.setdiff1d(np.arange(space.dim), np.concatenate([g.columns for g in gaussians]))
        own = Space(space.low[i], space.high[i], space.periodic[i], tuple(np.take(space.names, i)))
        part = Transform(first.logarithmic[i], first.low[i], first.high[i], first.bend[i])
        return cls(gaussians, i, own, part, np.zeros(len(i)), np.ones(len(i))).moved(x)

    def moved(self, x: np.ndarray) -> FieldTransform:
        """With the other parameters standardised over the points `x`."""
        v = self.unconstraining.unconstrain(x[:, self.others])
        centre = self.space.centre(v)
        spread = self.space.offset(v, centre).std(0)
        return replace(self, centre=centre, spread=np.where(spread > 0, spread, self.spread))

    def constrain(self, u: np.ndarray) -> np.ndarray:
        x = np.empty_like(u)
        for each in self.gaussians:
            x[:, each.columns] = each.colour(u[:, each.columns])
        x[:, self.others] = self.constrain_others(u[:, self.others])
        return x

    def constrain_others(self, u: np.ndarray) -> np.ndarray:
        """NaN past the cut of an angle."""
        gaps = np.where(np.abs(u * self.spread) <= self.space.period / 2, u * self.spread, np.nan)
        return self.space.wrap(self.unconstraining.constrain(self.centre + gaps))

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        u, v = np.empty_like(x), self.unconstraining.unconstrain(x[:, self.others])
        for each in self.gaussians:
            u[:, each.columns] = each.whiten(x[:, each.columns])
        u[:, self.others] = self.space.offset(v, self.centre) / self.spread
        return u

    def interior(self, x: np.ndarray) -> np.ndarray:
        return self.unconstraining.interior(x[..., self.others])

    def log_jacobian(self, x: np.ndarray) -> np.ndarray:
        """log |dx/du| at the point `x`."""
        constant = sum(each.log_volume for each in self.gaussians) + np.log(self.spread).sum()
        return constant + self.unconstraining.log_jacobian(x[..., self.others])
