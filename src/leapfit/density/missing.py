"""Rows with empty cells: these are integrated out, or filled in, by importance sampling."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from ..core.errors import LeapfitWarning
from .energies.discrete import Spiked
from .energies.fitted import FAR
from .energies.mixture import Mixture
from .energies.table import TableEnergy
from .split import Split

_BATCH, _MOST_BATCHES = 512, 16
_WANTED_ESS, _FEWEST_ESS = 400, 10  # the first leaves an error of at most 0.05 nat


class Completions(NamedTuple):
    """Ways to complete one row."""

    log_pdf: float  # of the cells that it has
    points: np.ndarray  # continuous
    shares: np.ndarray


def completions(
    energy: TableEnergy, mixture: Mixture, rows: np.ndarray, rng: np.random.Generator | None = None
) -> Iterator[tuple[int, Completions]]:
    """For each row with a NaN. Without `rng`, a row's answer is always the same."""
    gaps, rough = np.isnan(rows), []
    holed = np.flatnonzero(gaps.any(1))
    patterns, which = np.unique(gaps[holed], axis=0, return_inverse=True)
    for k, pattern in enumerate(patterns):
        split = Split(energy, mixture, ~pattern)
        for i in holed[which == k].tolist():
            found = _complete(energy, split, rows[i], rng or np.random.default_rng(0))
            rough += [i] * bool(found.shares @ found.shares > 1 / _FEWEST_ESS)
            yield i, found
    if rough:
        warnings.warn(
            f"The empty cells of {len(rough):,} rows, such as row {min(rough)}, could be "
            "integrated only roughly: they are many, or the other cells are far from the fitted "
            "rows. For columns that are often empty, use a marginal density without them.",
            LeapfitWarning,
            stacklevel=3,
        )


def _complete(
    energy: TableEnergy, split: Split, row: np.ndarray, rng: np.random.Generator
) -> Completions:
    given, log_weights = split.cell(row)
    if not np.isfinite(log_weights).any():  # outside the bounds
        return Completions(-np.inf, np.empty((0, len(split.order))), np.empty(0))
    proposal, places = split.proposal(given.mean(0).clip(-FAR, FAR)), np.arange(_BATCH) % len(given)
    points, logs = np.empty((0, len(split.order))), np.empty(0)
    for _ in range(_MOST_BATCHES):
        free = proposal.draw(rng, _BATCH)
        z = np.hstack([free, given[places]])[:, split.order]
        more = energy.continuous.working_log_pdf(z) + log_weights[places] - proposal.log_pdf(free)
        with np.errstate(over="ignore", invalid="ignore"):
            more[~split.free.contains(split.free.inverse(free))] = -1e300
            points = np.vstack([points, energy.continuous.coordinates.inverse(z)])
            if energy.rules is not None:
                rows = np.where(np.isnan(row), energy.rows(points[-_BATCH:]), row)
                more += energy.rules.log_factor(rows)
        shares = softmax(logs := np.r_[logs, more])
        if shares @ shares < 1 / _WANTED_ESS:
            break
    log_pdf = 0.0 if split.is_free.all() else logsumexp(logs) - np.log(len(logs))
    return Completions(log_pdf, points, shares)


def drawn(
    energy: TableEnergy, row: np.ndarray, found: Completions, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The row, `count` times, with its empty cells drawn given the others."""
    rows = energy.rows(rng.choice(found.points, count, p=found.shares))
    return np.where(np.isnan(row), rows, row)


def guessed(
    energy: TableEnergy, row: np.ndarray, found: Completions, texts: Collection[int]
) -> np.ndarray:
    """The row with medians in its empty cells; for text the mode, and for an angle the mean."""
    points, space = found.points, energy.continuous.coordinates.space()
    guess = np.quantile(points, 0.5, 0, weights=found.shares, method="inverted_cdf")
    turns = 2 * np.pi / space.period[space.periodic]
    guess[space.periodic] = np.angle(found.shares @ np.exp(1j * turns * points[:, space.periodic]))
    guess[space.periodic] /= turns
    rows = energy.rows(points)
    for i in texts:
        codes, source = rows[:, i].astype(int), energy.sources[i]
        guess[source] = points[
            (codes == np.bincount(codes, found.shares).argmax()).argmax(), source
        ]
    guess = energy.rows(space.wrap(guess)[None])[0]
    medians = np.quantile(rows, 0.5, 0, weights=found.shares, method="inverted_cdf")
    guess = np.where([isinstance(kind, Spiked) for kind in energy.kinds], medians, guess)
    guess, rows = np.where(np.isnan(row), guess, row), np.where(np.isnan(row), rows, row)
    # Cells that are each likely may break a rule together.
    if energy.rules is not None and energy.rules.is_broken(guess[None])[0]:
        misses = (np.abs(rows - guess) / (np.ptp(rows, axis=0) + 1e-300)).sum(1)
        is_fit = ~energy.rules.is_broken(rows) & (found.shares > 0.1 / len(rows))
        return rows[is_fit][misses[is_fit].argmin()] if is_fit.any() else guess
    return guess
