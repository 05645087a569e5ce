"""From continuous rows to a normalised energy, stage by stage."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...bijections import Bijection
from ...core.space import Space
from ..energies.fitted import FittedEnergy
from .base import fit_base
from .coordinates import choose_coordinates, mapped
from .normaliser import normalised
from .progress import FitProgress
from .sample import Sample
from .tilt import Tilting, fit_tilt
from .values import Values, fit_to_values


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


def fit_continuous(
    sample: Sample,
    space: Space,
    settings: Settings,
    rng: np.random.Generator,
    values: Values | None = None,
) -> Fit:
    progress, objective, bijection, effort, base_only = settings
    _keep_freed_memory()
    with FitProgress(stages=4, shown=progress) as line:
        line.stage("Choosing coordinates")
        coordinates, turn = choose_coordinates(sample, space, rng)
        held = sample.held_out()
        line.offset = held.mean(coordinates.forward(held.rows)[1])
        sample = mapped(sample, coordinates, np.float32)
        line.stage("Fitting the base")
        base = fit_base(sample, turn, effort, line.watch, rng)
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
    return Fit(energy, trial, error, float(tilt.gain), history)


def _keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc keeps smaller ones for reuse.

    Otherwise each step of EM gets its arrays from the system anew, which can double its time.
    """
    np.empty(30_000_000, np.uint8)
