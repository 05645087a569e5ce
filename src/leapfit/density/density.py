"""What `leapfit.fit` returns."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import InputError
from ..core.space import Space
from ..plots.summary import Digest, describe, format_rows
from . import model_file as _model_file
from .energies.batched import Batched
from .energies.fitted import FittedEnergy
from .table import read_points, read_weights

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUMMARY_DRAWS, _PICTURE_DRAWS = 10_000, 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Density:
    """A normalised density, in the units of the rows that it was fitted to.

    Attributes:
        energy: minus `log_pdf` at one point, as a JAX function.
        names: the columns, in the order that arrays use.
        normaliser_error: the standard error of `log_pdf` that comes from its normaliser.
        gain: what the objective added to the base, in nats for each held-out row.
        history: for each network, arrays of "step", "loss" and held-out log-likelihood, "score".
    """

    energy: FittedEnergy
    names: tuple[str, ...]
    normaliser_error: float
    gain: float
    history: dict[str, dict[str, np.ndarray]]
    _match_names: bool

    def log_pdf(self, rows: Any) -> Any:
        """The log-density of each row, or a float for one point; `-inf` outside the bounds.

        A DataFrame is matched by column name, if the model was fitted to one. For a model of one
        column, a vector is so many rows.
        """
        points, single = read_points(rows, self.names, self._match_names)
        values = -self._batched.values(points)
        return float(values[0]) if single else values

    def grad_log_pdf(self, rows: Any) -> np.ndarray:
        """The gradient of `log_pdf`, with columns in the order of `names`; 0 outside the bounds."""
        points, single = read_points(rows, self.names, self._match_names)
        inside = self.energy.coordinates.contains(points)[:, None]
        gradients = np.where(inside, -self._batched.gradients(points), 0)
        return gradients[0] if single else gradients

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """`n` independent, exact draws, of shape `(n, len(names))`."""
        if not hasattr(n, "__index__") or n < 0:
            raise InputError(f"n is {n!r}. Give a whole number of draws.")
        return self.energy.draw(np.random.default_rng(seed), operator.index(n))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file, which `leapfit.load` reads."""
        _model_file.write(path, self.__getstate__())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Density:
        return cls(**_model_file.read(path))

    def plot_corner(
        self, rows: Any = None, names: Sequence[str | int] | None = None, *, weights: Any = None
    ) -> Figure:
        """Marginals and pairs, of `names` or of up to 30 columns, against `rows` if given."""
        from ..plots import canvas, density

        table = None
        if rows is not None:
            points = read_points(rows, self.names, self._match_names)[0]
            table = points, read_weights(weights, len(points))
        draws = self.sample(_PICTURE_DRAWS, seed=0)
        return canvas.draw(density.corner, space_of(self), draws, table, names)

    def plot_training(self) -> Figure:
        """The training loss and the held-out log-likelihood of each network."""
        from ..plots import canvas, density

        return canvas.draw(density.training, self.history)

    def _repr_html_(self) -> str:
        return digest(self).html()

    @cached_property
    def _batched(self) -> Batched:
        return Batched(self.energy)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        names = ", ".join(self.names[:6]) + (", ..." if len(self.names) > 6 else "")
        return f"<Density of {names}; log_pdf normalised to {self.normaliser_error:.1g}>"


def digest(density: Density) -> Digest:
    columns = statistics(density)
    headline = f"A density. The normaliser's standard error is {density.normaliser_error:.1g}."
    note = f"The table is from {_SUMMARY_DRAWS:,} draws."
    return Digest(headline, (), list(columns), format_rows(density.names, columns), [note])


def statistics(density: Density) -> dict[str, np.ndarray]:
    return describe(space_of(density), density.sample(_SUMMARY_DRAWS, seed=0))


def space_of(density: Density) -> Space:
    """The bounds and periods, in the user's order."""
    coordinates = density.energy.coordinates
    low, high, angles = coordinates.low.copy(), coordinates.high.copy(), len(coordinates.seams)
    low[:angles] = coordinates.seams
    high[:angles] = coordinates.seams + 2 * np.pi * coordinates.unit[:angles]
    back = np.argsort(coordinates.order)
    return Space(low[back], high[back], back < angles, density.names)
