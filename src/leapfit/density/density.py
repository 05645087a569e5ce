"""What `leapfit.fit` returns."""

from __future__ import annotations

import operator
import os
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ..core.errors import InputError
from . import model_file as _model_file
from .energies.batched import Batched
from .energies.fitted import FittedEnergy
from .table import read_points
from .views import DensityViews


@dataclass(frozen=True, eq=False, repr=False)
class Density(DensityViews):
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

    @cached_property
    def _batched(self) -> Batched:
        return Batched(self.energy)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        names = ", ".join(self.names[:6]) + (", ..." if len(self.names) > 6 else "")
        return f"<Density of {names}; log_pdf normalised to {self.normaliser_error:.1g}>"
