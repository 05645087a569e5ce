"""From continuous rows to a normalised energy, stage by stage."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...bijections import Bijection
from ...core.space import Space
from ..energies.codes import levels_of
from ..energies.fitted import FittedEnergy
from .base import fit_base
from .coordinates import choose_coordinates, mapped
from .gaps import borrowed, filled
from .normaliser import normalised
from .progress import FitProgress
from .sample import Discrete, Sample
from .tilt import Tilting, fit_tilt
from .values import Values, fit_to_values

_ENOUGH_ROWS = 200  # to choose the coordinates by


class Settings(NamedTuple):
    progress: bool
    objective: str = "bce"
    bijection: Bijection | None = None
    effort: float = 1.0
    base_only: bool = False


class Fit(NamedTuple):
    energy: FittedEnergy
    trial: FittedEnergy  # the same before it saw the held-out rows
    normaliser_error: float
    gain: float
    history: dict[str, dict[str, np.ndarray]]
    points: np.ndarray  # the rows, with their empty cells drawn


def fit_continuous(
    sample: Sample,
    space: Space,
    settings: Settings,
    rng: np.random.Generator,
    values: Values | None = None,
    discrete: Discrete | None = None,
) -> Fit:
    """A NaN is an empty cell, or else a line that its row does not use."""
    progress, objective, bijection, effort, base_only = settings
    discrete = discrete or Discrete(np.zeros(space.dim, int), {})
    _keep_freed_memory()
    with FitProgress(stages=4, shown=progress) as line:
        line.stage("Choosing coordinates")
        points, is_unused = sample.rows, discrete.is_unused(sample.rows)
        gaps = np.isnan(points) & ~is_unused
        if gaps.any() or is_unused.any():
            sample = sample._replace(rows=borrowed(sample, gaps | is_unused, rng))
        is_judge = ~gaps.any(1) if _ENOUGH_ROWS <= (~gaps.any(1)).sum() < len(gaps) else None
        coordinates, turn = choose_coordinates(sample, space, rng, discrete, is_judge)
        held = sample.held_out()
        line.offset = held.mean(coordinates.forward(held.rows)[1])
        sample = mapped(sample, coordinates, np.float32)
        line.stage("Fitting the base")
        if gaps.any():
            sample = filled(sample, (gaps | is_unused)[:, coordinates.order], turn, rng)
            points = np.where(gaps, coordinates.inverse(sample.rows.astype(float)), points)
        places = coordinates.order.argsort().tolist()
        gates = tuple((places[i - 1], level) for i, level in discrete.gates.items())
        for i, (code, level) in enumerate(gates, space.dim - len(gates)):
            is_shut = levels_of(sample.rows, sample.levels)[:, code] != level
            sample.rows[is_shut, i] = rng.normal(size=is_shut.sum())
        base = fit_base(sample, turn, effort, line.watch, rng, gates)
        if base_only:
            tilt = Tilting(None, None, 0.0, {})
        elif values is None:
            line.stage(f"Training by {objective}")
            tilt = fit_tilt(sample, turn, base, objective, bijection, effort, line.watch, rng)
        else:
            line.stage("Training on the true values")
            values = values.mapped(coordinates)
            tilt = fit_to_values(sample, values, turn, base, effort, line.watch, rng)
        line.stage("Normalising")
        # Enough to put the normaliser's error far below what so many rows leave in the fit.
        most = int(np.clip(20 * sample.size, 100_000, 500_000))
        energy, error = normalised(
            coordinates, turn, base.final, tilt.final, sample.size, rng, most
        )
        line.stage("Fitted")

    history = {
        name: run.history | {"score": run.history["score"] + line.offset}
        for name, run in ({"autoregressive base": base.run} | tilt.runs).items()
        if run is not None
    }
    trial = replace(energy, base=base.trial, tilt=tilt.trial)
    return Fit(energy, trial, error, float(tilt.gain), history, points)


def _keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc keeps smaller ones for reuse.

    Otherwise each step of EM gets its arrays from the system anew, which can double its time.
    """
    np.empty(30_000_000, np.uint8)
