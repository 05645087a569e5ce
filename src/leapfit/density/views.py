"""A fitted density as a table and as pictures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..core.space import Space
from ..results.summary import Digest, describe, format_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .density import Density

_DRAWS = 10_000


class DensityViews:
    """The methods of `Density` that show it."""

    def plot_corner(
        self, rows: Any = None, names: Sequence[str | int] | None = None, *, weights: Any = None
    ) -> Figure:
        """Marginals and pairs, of `names` or of up to 30 columns, against `rows` if given."""
        from ..results.plots import canvas, density

        return canvas.draw(density.corner, self, rows, names, weights)

    def plot_training(self) -> Figure:
        """The training loss and the held-out log-likelihood of each network."""
        from ..results.plots import canvas, density

        return canvas.draw(density.training, self)

    def _repr_html_(self) -> str:
        return digest(cast("Density", self)).html()


def digest(density: Density) -> Digest:
    columns = statistics(density)
    headline = f"A density. The normaliser's standard error is {density.normaliser_error:.1g}."
    note = f"The table is from {_DRAWS:,} draws."
    return Digest(headline, (), list(columns), format_rows(density.names, columns), [note])


def statistics(density: Density) -> dict[str, np.ndarray]:
    return describe(space_of(density), density.sample(_DRAWS, seed=0))


def space_of(density: Density) -> Space:
    """The bounds and periods, in the user's order."""
    coordinates = density.energy.coordinates
    low, high, angles = coordinates.low.copy(), coordinates.high.copy(), len(coordinates.seams)
    low[:angles] = coordinates.seams
    high[:angles] = coordinates.seams + 2 * np.pi * coordinates.unit[:angles]
    back = np.argsort(coordinates.order)
    return Space(low[back], high[back], back < angles, density.names)
