"""What `leapfit.fit` returns."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..core.files import check_replaceable
from ..core.space import Space
from ..plots.summary import Digest, describe, format_rows
from . import derived, missing
from . import model_file as _model_file
from .dates import Dates
from .energies.batched import Batched
from .energies.discrete import Levels, Spiked
from .energies.fitted import FittedEnergy
from .energies.mixture import Mixture
from .energies.table import TableEnergy
from .kinds import with_stand_ins
from .rules import ruled
from .split import nearest_mixture
from .table import Forms, find_columns, read_points, read_weights, refuse
from .tails import tail_probabilities

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Seed = int | np.random.Generator | None
_SUMMARY_DRAWS, _PICTURE_DRAWS, _FILLINGS = 10_000, 20_000, 32
_WORTH_COMPILING = 50_000  # rows; NumPy scores fewer before the base could be compiled


@dataclass(frozen=True, eq=False, repr=False)
class Density:
    """A normalised density, in the units of the rows that it was fitted to.

    Attributes:
        energy: minus `log_pdf` at one point, in JAX. A text is its index in `categories`, and
            a date a count from 1970.
        names: the columns, in the order that arrays use.
        normaliser_error: the standard error of `log_pdf` that comes from its normaliser.
        gain: what the objective added to the base, in nats for each held-out row.
        history: for each network, arrays of "step", "loss" and held-out log-likelihood, "score".
        categories: for each column of text, its texts.
        converged, exact: false if it is the density of a run that was not.
    """

    energy: TableEnergy
    names: tuple[str, ...]
    normaliser_error: float
    gain: float
    converged: bool = field(default=True, kw_only=True)
    exact: bool = field(default=True, kw_only=True)
    history: dict[str, dict[str, np.ndarray]]
    _match_names: bool
    categories: dict[str, tuple[str, ...]]
    _size: float  # of the table behind it
    _calibration: np.ndarray | None = None
    _dates: dict[str, Dates] = field(default_factory=dict)

    @property
    def rules(self) -> tuple[str, ...]:
        """What every fitted row obeys, and so every draw, such as "leave > arrive"."""
        rules = self.energy.rules
        return () if rules is None else tuple(rule.text(rules.names) for rule in rules.members)

    def log_pdf(self, rows: Any) -> Any:
        """The log-density of each row, or a float for one point; `-inf` outside the bounds.

        For text, a column of few values or a point mass, it holds the value's probability. A value
        that was never seen is rare, not impossible. For a date it is per day; or per weekday, or
        per month, if all fitted dates are weekdays or firsts of a month.

        Empty cells are integrated out, to about 0.05 nat. Rows with different cells empty
        therefore have scores in different units: compare them by `tail_probability`.

        Args:
            rows: One point, or a table. A DataFrame is matched by column name, if the model was
                fitted to one. For a model of one column, a vector is so many rows.
        """
        points, single = self._read(rows)
        values = self._scores(points)
        if np.isnan(points).any():
            for i, found in missing.completions(self.energy, self._mixture, points):
                values[i] = found.log_pdf
        return float(values[0]) if single else values

    def grad_log_pdf(self, rows: Any) -> np.ndarray:
        """The gradient of `log_pdf` at `rows`, in the order of `names`; 0 outside the bounds."""
        (points, single), space = self._read(rows), self._space
        refuse(np.isnan(points), points, self.names, "Drop such rows, or fill them in with impute.")
        inside = space.contains(space.wrap(points))[:, None]
        gradients = np.where(inside, -self._batched.gradients(points), 0)
        return gradients[0] if single else gradients

    def tail_probability(self, rows: Any) -> Any:
        """The chance that a fresh, ordinary row has a lower density than each of `rows`.

        It is calibrated on the rows that were held out from the fit. Of 400 rows that is 80, so
        5% is then good to about 2.5 points. Below the lowest held-out score it ranks rows, but is
        not calibrated. For a row with empty cells it is the mean over ways to fill them.
        """
        if (curve := self._calibration) is None:
            raise InputError(
                "This density holds no scores of held-out rows: it is a marginal, a conditional, "
                "or from an older file. Fit the rows and columns that you need with leapfit.fit."
            )
        points, single = self._read(rows)
        chances = tail_probabilities(curve, self._scores(points))
        if np.isnan(points).any():
            for i, found in missing.completions(self.energy, self._mixture, points):
                if found.log_pdf > -np.inf:
                    rng = np.random.default_rng(0)
                    filled = missing.drawn(self.energy, points[i], found, _FILLINGS, rng)
                    chances[i] = tail_probabilities(curve, self._scores(filled)).mean()
        return float(chances[0]) if single else chances

    def sample(self, n: int, seed: Seed = None) -> Any:
        """`n` independent draws, of shape `(n, len(names))`; a DataFrame with text or dates.

        Args:
            n: The number of draws.
            seed: Fixes the random numbers.
        """
        if not hasattr(n, "__index__") or n < 0:
            raise InputError(f"n is {n!r}. Give a whole number of draws.")
        draws = self._draw(operator.index(n), seed)
        return self._frame(draws) if self._forms else draws

    def impute(self, rows: Any, *, random: bool = False, seed: Seed = None) -> Any:
        """A copy of the rows, with each empty cell filled in from the row's other cells.

        Args:
            rows: One point, or a table. A DataFrame keeps its index and its other columns.
            random: Draw each cell, so that the filled table keeps its spread. By default a cell
                gets its median, the likeliest text, or an angle's circular mean.
            seed: Fixes those draws.
        """
        (points, single), space = self._read(rows), self._space
        rng, gaps = np.random.default_rng(seed) if random else None, np.isnan(points)
        wrapped, filled = space.wrap(points), points.copy()
        outside = ((wrapped < space.low) | (wrapped > space.high) | np.isinf(points)) & gaps.any(1)[
            :, None
        ]
        refuse(outside, points, self.names, "That is outside its bounds. Mend it, or empty it too.")
        for i, found in missing.completions(self.energy, self._mixture, points, rng):
            if rng is None:
                filled[i] = missing.guessed(self.energy, points[i], found, self._texts)
            else:
                filled[i] = missing.drawn(self.energy, points[i], found, 1, rng)[0]
        if not (isinstance(rows, pd.DataFrame) or self._forms):
            return filled.reshape(np.shape(rows)) if np.size(rows) == filled.size else filled[0]
        if isinstance(rows, pd.DataFrame):
            table = rows.copy()
        else:
            cells = [rows[name] for name in self.names] if hasattr(rows, "keys") else rows
            table = pd.DataFrame(
                np.array(cells, dtype=object).reshape(points.shape), columns=self.names
            )
        heads, new = list(map(str, table.columns)), self._frame(np.nan_to_num(filled))
        for i in np.flatnonzero(gaps.any(0)).tolist():
            place = heads.index(self.names[i]) if self._match_names else i
            cells = np.where(
                gaps[:, i], new.iloc[:, i].to_numpy(object), table.iloc[:, place].to_numpy(object)
            )
            table.isetitem(place, pd.Series(cells, table.index).infer_objects())
        return table.iloc[0] if single else table.infer_objects()

    def marginal(
        self, names: Sequence[str | int], *, seed: Seed = 0, progress: bool = True
    ) -> Density:
        """The density of some columns on their own.

        It is exact for a bare mixture with no rules. Otherwise it is a second fit, to 10,000 to
        50,000 of this density's draws, whose error `normaliser_error` does not include.

        Args:
            names: The columns to keep, by name or index, in the order wanted.
            seed: Fixes the second fit.
            progress: Show its progress on standard error.
        """
        columns = find_columns(names, self.names)
        if not columns:
            raise InputError("names is empty, so no column is left. List those to keep.")
        rng, row = np.random.default_rng(seed), np.full(len(self.names), np.nan)
        found = self.energy.continuous, self.normaliser_error
        if {self.energy.sources[i] for i in columns} != set(self.energy.sources):
            found = derived.marginal(self.energy, columns, rng, progress)
        return self._over(columns, *found, row, rng)

    def conditional(self, given: Mapping[Any, Any], *, seed: Seed = 0) -> Density:
        """The density of the other columns, given the values of some.

        It is the joint density at those values, normalised by importance sampling. A condition is
        refused if it breaks a bound or a rule, if less than one fitted row would be as unusual,
        or if over a tenth of its mass is out of the sampler's reach.

        Args:
            given: A value for each of some columns, by name or index.
            seed: Fixes the importance sampling.
        """
        if not hasattr(given, "items"):
            raise InputError(
                f"given is {given!r}. Give a dict, such as {{{self.names[0]!r}: 1.5}}."
            )
        given = dict(given.items())
        fixed = dict(zip(find_columns(list(given), self.names), given.values(), strict=True))
        row, sources = self._condition(fixed), self.energy.sources
        columns = [
            i for i, source in enumerate(sources) if source not in {sources[j] for j in fixed}
        ]
        if not columns:
            raise InputError("The condition fixes every column, so none is left. Use log_pdf.")
        if not fixed:
            return self
        rng = np.random.default_rng(seed)
        found = derived.conditional(self.energy, self._mixture, row, self._size, rng)
        return self._over(columns, *found, row, rng)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a safetensors file, which `leapfit.load` reads.

        Args:
            path: Where to write. An earlier density there is replaced, and a store never is.
            overwrite: Replace a file of any other kind too.
        """
        check_replaceable(Path(path), "a density", _model_file.is_model, overwrite)
        _model_file.write(path, self.__getstate__())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Density:
        """Read the density that was saved at `path`."""
        return cls(**_model_file.read(path))

    def plot_corner(
        self, rows: Any = None, names: Sequence[str | int] | None = None, *, weights: Any = None
    ) -> Figure:
        """A corner plot of the density's marginals and pairs.

        Args:
            rows: A table to show beside it.
            names: The columns to show. By default all, up to 30.
            weights: One for each of `rows`.
        """
        from ..plots import canvas, density

        table = None
        if rows is not None:
            points = self._read(rows)[0]
            is_complete = ~np.isnan(points).any(1)
            table = points[is_complete], read_weights(weights, len(points))[is_complete]
        draws = self._draw(_PICTURE_DRAWS, 0)
        return canvas.draw(density.corner, self._space, draws, table, names)

    def plot_training(self) -> Figure:
        """The training loss and the held-out log-likelihood of each network."""
        from ..plots import canvas, density

        return canvas.draw(density.training, self.history)

    def _repr_html_(self) -> str:
        return digest(self).html()

    def _read(self, rows: Any) -> tuple[np.ndarray, bool]:
        return read_points(rows, self.names, self._match_names, self._forms)

    def _scores(self, points: np.ndarray) -> np.ndarray:
        return self.energy.log_pdf(points, self._continuous_scores)

    def _continuous_scores(self, rows: np.ndarray) -> np.ndarray:
        # A lone point is most often a sampler's, with thousands to follow.
        if 1 < len(rows) < _WORTH_COMPILING:
            return self.energy.continuous.log_pdf(rows, double=True)
        return -self._continuous.values(rows)

    def _draw(self, count: int, seed: Seed) -> np.ndarray:
        return self.energy.draw(np.random.default_rng(seed), count)

    def _frame(self, values: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame(values, columns=self.names)
        for name, texts in self.categories.items():
            table[name] = np.array(texts, dtype=object)[table[name].to_numpy(int)]
        for name, form in self._dates.items():
            table[name] = form.cells(table[name].to_numpy())
        return table

    def _condition(self, fixed: dict[int, Any]) -> np.ndarray:
        """A row with these values, and NaN for the others."""
        cells, space = np.full(len(self.names), np.nan, dtype=object), self._space
        for i, value in fixed.items():
            cells[i] = value
        row = space.wrap(read_points(cells[None], self.names, False, self._forms)[0][0])
        for i, value in fixed.items():
            kind, said = self.energy.kinds[i], f"The condition {self.names[i]} = {value!r}"
            if not np.isfinite(row[i]):
                raise InputError(f"{said} is empty or infinite. Give a value, or leave it out.")
            if not space.low[i] <= row[i] <= space.high[i]:
                raise InputError(
                    f"{said} is outside its bounds, ({space.low[i]:g}, {space.high[i]:g}). "
                    "Give a value within them."
                )
            if isinstance(kind, Levels) and not np.isclose(row[i], kind.values, 1e-6, 0).any():
                known = self._texts.get(i) or self._shown(i, np.sort(kind.values))
                raise InputError(
                    f"{said} is in none of the fitted rows. Choose from: {', '.join(known[:30])}."
                )
            for j, twin in enumerate(self.energy.kinds):
                is_twin = j not in fixed and self.energy.sources[j] == self.energy.sources[i]
                if is_twin and isinstance(kind, Levels) and isinstance(twin, Levels):
                    row[j] = twin.values[kind.nearest(row[[i]])[0]]
        return row

    def _shown(self, column: int, values: np.ndarray) -> list[str]:
        form = self._dates.get(self.names[column])
        return (
            [f"{x:g}" for x in values] if form is None else form.cells(values).astype(str).tolist()
        )

    def _over(
        self,
        columns: list[int],
        continuous: FittedEnergy,
        error: float,
        given: np.ndarray,
        rng: np.random.Generator,
    ) -> Density:
        names, rules = tuple(self.names[i] for i in columns), self.energy.rules
        rules = None if rules is None else rules.over(columns, given)
        energy = self.energy.over(columns, continuous)
        kinds = with_stand_ins(energy.kinds, energy.sources, continuous.coordinates)
        energy, more = ruled(replace(energy, kinds=kinds), rules, rng)
        return replace(
            self, energy=energy, names=names, normaliser_error=float(np.hypot(error, more)),
            _dates={name: form for name, form in self._dates.items() if name in names},
            categories={name: texts for name, texts in self.categories.items() if name in names},
            gain=0.0, history={}, _calibration=None,
        )  # fmt: skip

    @cached_property
    def _texts(self) -> dict[int, tuple[str, ...]]:
        return {self.names.index(name): texts for name, texts in self.categories.items()}

    @cached_property
    def _forms(self) -> Forms:
        return {**self._texts, **{self.names.index(name): x for name, x in self._dates.items()}}

    @cached_property
    def _space(self) -> Space:
        return self.energy.space(self.names)

    @cached_property
    def _mixture(self) -> Mixture:
        return nearest_mixture(self.energy.continuous)

    @cached_property
    def _batched(self) -> Batched:
        return Batched(self.energy)

    @cached_property
    def _continuous(self) -> Batched:
        return Batched(self.energy.continuous)

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def __repr__(self) -> str:
        names = ", ".join(self.names[:6]) + (", ..." if len(self.names) > 6 else "")
        names += self._caveat
        return f"<Density of {names}; log_pdf normalised to {self.normaliser_error:.1g}>"

    @property
    def _caveat(self) -> str:
        marks = ["NOT converged"] * (not self.converged) + ["APPROXIMATE"] * (not self.exact)
        return f", from a run that is {' and '.join(marks)}" if marks else ""


def digest(density: Density) -> Digest:
    draws = density._draw(_SUMMARY_DRAWS, 0)
    columns = describe(density._space, draws)
    rows = [
        row for i, row in enumerate(format_rows(density.names, columns)) if i not in density._forms
    ]
    notes = []
    for i, texts in density._texts.items():
        shares = pd.Series(draws[:, i].astype(int)).value_counts(normalize=True)
        parts = [f"{texts[code]} {share:.0%}" for code, share in shares.head(10).items()]
        notes.append(f"{density.names[i]}: {', '.join(parts + ['...'] * (len(texts) > 10))}")
    for i, (name, kind) in enumerate(zip(density.names, density.energy.kinds, strict=True)):
        if name in density._dates:
            levels = np.quantile(draws[:, i], [0, 0.5, 1], method="nearest")
            first, median, last = density._shown(i, levels)
            notes.append(f"{name}: from {first} to {last}, with a median of {median}")
        if isinstance(kind, Spiked):
            points = kind.values[~np.isnan(kind.values)]
            pairs = zip(density._shown(i, points), (draws[:, [i]] == points).mean(0), strict=True)
            parts = [f"{share:.1%} at exactly {x}" for x, share in pairs]
            notes.append(f"{name}: {', '.join(parts)}")
    if density.rules:
        notes.append(f"In every row: {'; '.join(density.rules)}.")
    error = f"{density.normaliser_error:.1g}"
    headline = f"A density{density._caveat}. The normaliser's standard error is {error}."
    notes.append(f"The table is from {_SUMMARY_DRAWS:,} draws.")
    return Digest(headline, (), list(columns), rows, notes)


def statistics(density: Density) -> dict[str, np.ndarray]:
    """NaN for a column of text or dates."""
    columns = describe(density._space, density._draw(_SUMMARY_DRAWS, 0))
    is_text = [i in density._forms for i in range(len(density.names))]
    return {heading: np.where(is_text, np.nan, values) for heading, values in columns.items()}
