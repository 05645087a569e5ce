"""What `leapfit.sample` returns."""

from __future__ import annotations

import copy
import dataclasses
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.calls import Calls
from ..core.errors import InputError, NotConvergedWarning
from ..core.records import Failure, Report
from ..core.space import Space
from ..plots.summary import Summary
from ..problem.labels import Labels, parse_labels
from ..problem.problem import Problem
from .derive import Derivation, derive
from .failures import count_failures
from .latex import latex_table
from .misfit import Misfit, misfits
from .outputs import at_draws
from .quantities import derived
from .record import RunRecord
from .replicates import log_likelihood, replicates, required_terms, terms_of
from .summary import digest
from .table import DEFAULT_INTERVAL, Interval, table
from .verdict import Verdict

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

    from ..density.density import Density
    from ..plots.canvas import Names
    from ..plots.surrogate import LogDensity
    from .emulation import Emulation


class Result:
    """Draws from a posterior, with the verdict on them.

    Attributes:
        draws: (chains, draws, d), equally weighted, warm-up removed, in the user's units.
        log_prob: (chains, draws): `log_prob` plus `log_prior` and `priors` at each draw.
        blobs: (chains, draws, ...): what else the function returned, or None. Approximate draws
            have none, since the function was not called there.
        names: The names of the parameters.
        n_evals: Every call made, warm-up included.
        acceptance: How often a chain moved from one draw to the next.
        ess: The effective draws of the worst parameter, bulk or tail.
        converged: Whether the draws can be trusted.
        reasons: Why not, in plain words. Empty when converged.
        interrupted: Whether Ctrl-C or SIGTERM ended the run.
        failures: The calls that raised, returned NaN or +inf, timed out or crashed.
        log_evidence: The log of the integral of the density as given. NaN if not estimated.
        log_evidence_error: Its standard error.
        exact: False if the draws are the surrogate's.
        surrogate_error: The standard deviation of its log-density's error, in nats, if measured.
    """

    def __init__(
        self,
        space: Space,
        calls: Calls,
        report: Report,
        verdict: Verdict,
        ending: str,
        interrupted: bool = False,
        surrogate: Callable[[], LogDensity | None] | None = None,
    ) -> None:
        """`ending` says why the run stopped, for when doubts remain.

        `surrogate` gives its log-density in the user's units, and is called only when needed.
        """
        self._surrogate = surrogate
        self._calls, self._report = calls, report
        self._slow: tuple[int, ...] | None = None  # the parameters of its simulator
        self.draws: np.ndarray = calls.points[report.draws]
        self.log_prob: np.ndarray = calls.values(report.draws)
        self.blobs = _gather(calls.blobs, report.draws) if report.exact else None
        self.names = space.names
        self.n_evals = calls.n_evals
        self.acceptance = report.acceptance
        self.ess = verdict.ess
        self.converged = verdict.converged
        self.reasons = verdict.faults
        if verdict.doubts and not report.hopeless:
            self.reasons += (*verdict.doubts, ending)
        self.interrupted = interrupted
        self.failures: list[Failure] = [calls.failures[id] for id in sorted(calls.failures)]
        self.log_evidence = report.log_evidence
        self.log_evidence_error = report.log_evidence_error
        self.exact, self.surrogate_error = report.exact, report.surrogate_error
        notes = report.notes + ((count_failures(calls),) if calls.failures else ())
        self._record = RunRecord(
            space, calls, self.n_evals, self.failures, report, verdict, self.draws, self.log_prob,
            self.reasons, notes, _best_call(calls, report), labels={},
        )  # fmt: skip

    def _described(self, problem: Problem, *notes: str) -> Result:
        """With the problem's labels, its derived names, and what it says of the prior."""
        self._slow = problem.slow
        return self._with(
            labels=problem.labels, blob_names=problem.derived, prior_is=problem.prior_is,
            notes=(*notes, *self._record.notes), has_field=bool(problem.field),
        )  # fmt: skip

    def _with(self, **changes: Any) -> Result:
        other = copy.copy(self)
        other._surrogate, other._record = self._surrogate, self._record._replace(**changes)
        del other._log_q  # which a copy sets to None
        return other

    @cached_property
    def outputs(self) -> Any:
        """The simulator's outputs at each draw, (chains, draws, ...), or a dict of such arrays.

        None without a simulator. Those of approximate draws are emulated. Past 128 MB they stay on
        disk: indexing then reads a part, and `np.asarray` all.
        """
        return at_draws(self._record)

    def replicates(self, seed: int | np.random.Generator | None = None) -> Any:
        """New data at each draw: the outputs, with the noise of the run's ready likelihood.

        Args:
            seed: The same seed gives the same replicates.

        Returns:
            (chains, draws, ...), laid out as `outputs` is, less the keys that have no data. Gaps
            in the data are filled too, where their noise is known. It is NaN elsewhere.
        """
        terms = required_terms(self._record, "replicates")
        return replicates(self._record, terms, seed).at_draws()

    @cached_property
    def log_likelihood(self) -> Any:
        """Of each datum at each draw, laid out as `replicates` are, with NaN in the gaps.

        With `correlation` or `cov` it is that of each datum given all the others, as leaving one
        out needs. It is None without a ready likelihood.
        """
        terms = terms_of(self._record)
        return log_likelihood(self._record, terms).at_draws() if terms else None

    def check_fit(self) -> list[Misfit]:
        """The ways in which the residuals are not like the noise of the run's ready likelihood.

        Returns:
            A record for each finding, with its `code`, the `data` that it is about, a `value`, and
            the `message` that the summary shows. The list is empty if the fit is good.
        """
        return misfits(self._record, required_terms(self._record, "check of the fit"))

    def emulate(self, points: Any) -> tuple[Any, Any]:
        """The simulator's outputs at any points, for no call. The first use takes a few seconds.

        Args:
            points: One row of the simulator's parameters, or an array of such rows, or of whole
                draws; or a DataFrame or a dict, matched by name.

        Returns:
            The outputs and their standard errors, each laid out as one call's outputs are, after
            the axes of `points`. The errors grow with the distance from the run's calls, and are
            infinite beyond a bound.
        """
        return self._emulation(points)

    @cached_property
    def _emulation(self) -> Emulation:
        from .emulation import Emulation  # slow to import

        return Emulation(self._record, self._slow)

    @property
    def labels(self) -> dict[str, str]:
        """The labels that were given, by name."""
        return dict(self._record.labels)

    @property
    def derived(self) -> dict[str, np.ndarray]:
        """Each derived quantity by its name, with shape (chains, draws)."""
        return {column.name: column.draws.copy() for column in derived(self._record)}

    @property
    def prior_is(self) -> str:
        """Whether the prior is "normalised", "uniform" over the bounds, or "unknown"."""
        return self._record.prior_is

    def derive(self, name: str, function: Derivation, label: str | None = None) -> Result:
        """A copy with one more derived quantity. The model is not called.

        Args:
            name: Of the quantity.
            function: Takes the vector of parameters; or a formula, such as "log(2) / k".
            label: For pictures, LaTeX and GetDist.
        """
        column = derive(self._record, name, function)
        labels = self._record.labels | parse_labels({name: label}, ())
        return self._with(added=(*self._record.added, column), labels=labels)

    def relabel(self, labels: Labels) -> Result:
        """A copy with other labels.

        Args:
            labels: A dict by name, or one for each parameter.
        """
        known = [*self.names, *self.derived]
        parsed = parse_labels(labels, self.names, known[len(self.names) :])
        for name in (name for name in parsed if name not in known):
            raise InputError(f"There is no {name!r} to label. Choose from: {', '.join(known)}.")
        return self._with(labels=self._record.labels | parsed)

    def table(self, interval: float = DEFAULT_INTERVAL, *, hdi: bool = False) -> pd.DataFrame:
        """A row for each parameter and derived quantity, indexed by its name.

        Args:
            interval: The share of the draws that lies between `low` and `high`.
            hdi: Give the shortest interval, and not the one with equal tails.

        Returns:
            The columns `mean`, `sd`, `median`, `low` and `high`; the Monte Carlo error of these
            five, as `mcse_mean` and so on; `best`, at the call with the highest density;
            `ess_bulk`, `ess_tail`, `r_hat`, `derived` and `label`; and `learned`, the divergence
            of the marginal from its prior in bits, which is NaN where the prior is not known.
        """
        return table(self._record, Interval.parse(interval, hdi))

    def to_latex(self, interval: float = DEFAULT_INTERVAL, *, hdi: bool = False) -> str:
        """A `tabular` of medians and intervals, each rounded to its uncertainty.

        Args:
            interval: The share of the draws that each interval holds.
            hdi: Give the shortest interval, and not the one with equal tails.
        """
        return Summary(latex_table(self._record, Interval.parse(interval, hdi)))

    def summary(self) -> Summary:
        """The verdict and its reasons, the check of the fit, and a table, as text."""
        return digest(self._record).text()

    def calls(self) -> pd.DataFrame:
        """Every call of the function, warm-up included, as a table indexed by `call`.

        After a column for each parameter come `log_prob` (NaN for a failure), `log_prior`,
        `stage`, `seconds`, `finished` (UTC), `failure` (its kind) and `message`, and `blob` if
        there are any. One whose name a parameter has taken gets a trailing underscore.
        """
        return self._calls.table(self.names)

    def density(
        self, *, effort: float = 1.0, seed: int | None = 0, progress: bool = True
    ) -> Density:
        """The posterior as a normalised density, fitted to the draws and to every call's value.

        Args:
            effort: More buys a closer fit with time, as in `leapfit.fit`.
            seed: The same seed gives the same density.
            progress: Show progress on standard error.
        """
        from ..density.posterior import posterior_density  # loads JAX

        self._warn_unless_converged()
        # The values of a run from a cube lack the prior, so only its draws can be fitted.
        # Likewise with a learned likelihood, which the values of the calls lack.
        gap = np.nan if self._record.is_from_cube or self._report.learned else 0.0
        density = posterior_density(
            self._record.space, self.draws, self.log_prob + gap, self._calls.points,
            self._calls.values() + gap, effort=effort, seed=seed, progress=progress,
        )  # fmt: skip
        return dataclasses.replace(density, converged=self.converged, exact=self.exact)

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each draw: `chain`, `draw`, the parameters, `log_prob`, then the blobs."""
        from .exports.tables import draws_table

        self._warn_unless_converged()
        return draws_table(self._record)

    def to_xarray(self) -> xr.Dataset:
        """The parameters, `log_prob` and the blobs, over `chain` and `draw`."""
        from .exports.labelled import dataset

        self._warn_unless_converged()
        return dataset(self._record)

    def to_arviz(self) -> Any:
        """An `InferenceData` for ArviZ 0.x, or a `DataTree` for 1.x, whichever is installed."""
        from .exports.labelled import for_arviz

        self._warn_unless_converged()
        return for_arviz(self._record)

    def to_getdist(self) -> Any:
        """A `getdist.MCSamples`, with bounds and periods, and blobs as derived parameters."""
        from .exports.getdist import for_getdist

        self._warn_unless_converged()
        return for_getdist(self._record)

    def export(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the draws as .csv, .tsv, .parquet, .nc (netCDF) or .txt (GetDist).

        The file says if they are unconverged or approximate.

        Args:
            path: Its suffix picks the format. An earlier export is replaced.
            overwrite: Replace any other file too, but never a store.
        """
        from .exports.files import export

        export(self._record, path, overwrite)
        self._warn_unless_converged()

    def report(
        self,
        path: str | os.PathLike[str],
        title: str = "leapfit report",
        *,
        data: Any = None,
        x: Any = None,
        overwrite: bool = False,
    ) -> None:
        """Write one .html file with the verdict, the table, the pictures and the failures.

        Args:
            path: The file to write. An earlier report is replaced.
            title: The heading of the page.
            data: As in `plot_predictions`.
            x: As in `plot_predictions`.
            overwrite: Replace any other file too, but never a store.
        """
        from .report import write_report

        write_report(self._record, self._log_q, path, title, data, x, overwrite)

    def plot_corner(
        self,
        names: Names = None,
        *,
        truths: Mapping[str, float] | ArrayLike | None = None,
        interval: float | None = DEFAULT_INTERVAL,
        hdi: bool = False,
        levels: Sequence[float] | None = None,
        colors: Any = None,
        size: float | None = None,
    ) -> Figure:
        """The marginal of each quantity, and the contours of each pair.

        Args:
            names: The quantities to show, by name or index. By default, up to 30.
            truths: Values to mark: a dict by name, or one for each parameter.
            interval: The share of the draws in the bar over each marginal. None leaves it out.
            hdi: Show the shortest interval, and not the one with equal tails.
            levels: The shares of the draws that the contours hold. By default, 0.68 and 0.95.
            colors: A Matplotlib colour.
            size: The width in inches.
        """
        from ..plots.canvas import draw  # Matplotlib is slow to import
        from .corner import Choices, corner

        choices = Choices(names, truths, interval, hdi, levels, colors, size)
        return draw(corner, {"draws": self._record}, choices)

    def plot_predictions(
        self,
        keys: Sequence[Any] | None = None,
        *,
        data: Any = None,
        x: Any = None,
        size: float | None = None,
    ) -> Figure:
        """Bands of the simulator's outputs over the data, with the residuals.

        The blue bands hold 68% and 95% of the outputs, and leave out the noise of measurement. With
        a ready likelihood, an orange band holds 95% of the `replicates`, and so of the data.

        Args:
            keys: Which arrays of a dict of outputs to show. By default, up to 12 curves.
            data: Shaped like the outputs. By default, those of the run's ready likelihood.
            x: The times or places of a curve's points, or a dict of them by key.
            size: The width in inches.
        """
        from ..plots import canvas  # Matplotlib is slow to import
        from .predictions import predictions

        return canvas.draw(predictions, self._record, keys, data, x, canvas.check_size(size))

    def plot_field(
        self, name: str | None = None, *, shape: Any = None, size: float | None = None
    ) -> Figure:
        """A field's mean, its standard deviation and one draw: as maps, or along a line.

        Args:
            name: What the names of its cells share, such as "k". By default, the first field.
            shape: Its rows and columns, or its length. By default, those that the numbers in its
                names give, as in k_3_7; or else those that the correlations of its draws suggest.
            size: The width in inches.
        """
        return self._draw("field", size, name, shape)

    def plot_traces(self, names: Names = None, *, size: float | None = None) -> Figure:
        """Each chain against the number of its draw.

        Args:
            names: The quantities to show, by name or index. By default, up to 30.
            size: The width in inches.
        """
        return self._draw("traces", size, names)

    def plot_ess(self, *, size: float | None = None) -> Figure:
        """Effective draws against calls.

        Args:
            size: The width in inches.
        """
        return self._draw("effective_draws", size)

    def plot_surrogate(self, *, size: float | None = None) -> Figure:
        """The surrogate's values against the true ones.

        Args:
            size: The width in inches.
        """
        return self._draw("against_truth", size, self._log_q)

    def plot_gradients(self, names: Names = None, *, size: float | None = None) -> Figure:
        """The surrogate's gradient field in two parameters, with leapfrog trajectories on it.

        Args:
            names: The two parameters, by name or index.
            size: The width in inches.
        """
        return self._draw("gradient_field", size, self._log_q, names)

    def plot_failures(self, names: Names = None, *, size: float | None = None) -> Figure:
        """Where calls failed, in one or two parameters, and when.

        Args:
            names: Those parameters, by name or index.
            size: The width in inches.
        """
        return self._draw("failures", size, names)

    def _warn_unless_converged(self) -> None:
        if not self.converged and self.draws.size:
            message = "The run has not converged, so what is made of its draws may be wrong."
            warnings.warn(" ".join([message, *self.reasons]), NotConvergedWarning, stacklevel=3)

    def _draw(self, picture: str, size: float | None, *args: Any) -> Figure:
        from ..plots import canvas  # Matplotlib is slow to import
        from . import pictures

        return canvas.draw(getattr(pictures, picture), self._record, *args, canvas.check_size(size))

    @cached_property
    def _log_q(self) -> LogDensity | None:
        return self._surrogate() if self._surrogate else None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy goes without the surrogate, which may hold on to the whole run."""
        state = vars(self) | {"_surrogate": None, "_log_q": None}
        for name in "outputs", "log_likelihood", "_emulation":  # the calls give them again
            state.pop(name, None)
        return state

    def _repr_html_(self) -> str:
        return digest(self._record).html()

    def __repr__(self) -> str:
        verdict = "converged" if self.converged else "not converged"
        draws = f"{'APPROXIMATE ' * (not self.exact)}draws {self.draws.shape}"
        return f"<leapfit.Result: {draws} from {self.n_evals:,} calls, {verdict}>"


def _best_call(calls: Calls, report: Report) -> int | None:
    ids = np.flatnonzero(calls.rows["called"] & np.isfinite(calls.values()))
    if report.learned:  # only the draws have a likelihood
        ids = report.draws.ravel()
    return int(ids[calls.values(ids).argmax()]) if len(ids) else None


def _gather(blobs: dict[int, Any], ids: np.ndarray) -> np.ndarray | None:
    """Blobs as an array of numbers if they stack, and of objects if not."""
    if not blobs:
        return None
    kept = np.fromiter((blobs.get(id) for id in ids.flat), dtype=object, count=ids.size)
    try:
        stacked = np.array(kept.tolist())
    except ValueError:  # ragged
        return kept.reshape(ids.shape)
    if stacked.dtype.kind not in "biufc":
        return kept.reshape(ids.shape)
    return stacked.reshape(*ids.shape, *stacked.shape[1:])
