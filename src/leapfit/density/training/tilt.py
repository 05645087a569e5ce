"""The trained part of a fit: networks or kernels, pooled with the base."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...bijections import Bijection
from ...core.errors import InputError, LeapfitWarning, TrainingError
from ...surrogates.kernel.finite import fit_finite
from ...surrogates.kernel.lite import fit_lite
from ..energies.correction import Whitened
from ..energies.fitted import Tilt
from ..energies.mixture import Tractable
from .frames import whitener
from .loop import Training
from .networks import LOSSES, Design, designs, fit_network, polish_network
from .polish import Watch
from .pooling import Candidate, Judge
from .sample import Sample

KERNELS: dict[str, Callable[..., Any]] = {"kernel-lite": fit_lite, "kernel-finite": fit_finite}
CONFINEMENT = 0.5  # the precision of the Gaussian factor on a kernel energy, in whitened units
_FEWEST_TO_CORRECT = 500  # rows: with fewer, a correction takes most of the time and gains nothing


class Tilting(NamedTuple):
    tilt: Tilt | None
    gain: float
    runs: dict[str, Training]


def check_objective(objective: str, bijection: Bijection | None, has_angles: bool) -> None:
    if not isinstance(objective, str) or objective not in LOSSES | KERNELS:
        raise InputError(
            f"objective is {objective!r}. Choose one of {', '.join(LOSSES | KERNELS)}, "
            "or give your own to leapfit.train."
        )
    if bijection is not None and not (isinstance(bijection, Bijection) and "bce" in objective):
        raise InputError(
            f"bijection is {type(bijection).__name__}, and objective is {objective!r}. "
            "Give a family from leapfit.bijections, with a BCE objective."
        )
    if has_angles and (objective in KERNELS or bijection is not None):
        raise InputError(
            "Kernel objectives and chosen bijections do not wrap round periodic columns. "
            "Leave objective and bijection at their defaults."
        )


def fit_tilt(
    sample: Sample,
    turn: np.ndarray,
    base: Tractable,
    objective: str,
    bijection: Bijection | None,
    watch: Watch,
    rng: np.random.Generator,
) -> Tilting:
    few = sample.size < _FEWEST_TO_CORRECT and objective == "bce" and bijection is None
    tried = [one for one in designs(sample.rows.shape[1]) if one.stands_alone or not few]
    if not tried:
        return Tilting(None, 0.0, {})
    training, held = sample.training(), sample.held_out()
    judge = Judge(base, held, rng)
    if objective in KERNELS:
        gain, tilt, _ = judge.pool([_fit_kernel(objective, training, turn, rng)])
        return Tilting(tilt, gain, {})
    runs: list[tuple[Design, Training]] = []
    for design in tried:
        try:
            run = fit_network(design, training, turn, base, objective, bijection, judge, watch, rng)
            runs.append((design, run))
        except TrainingError as error:
            message = f"The {design.name} is left out of the fit. {error}"
            warnings.warn(message, LeapfitWarning, stacklevel=3)
    if not runs:
        raise TrainingError(
            f"Training by {objective!r} diverged for every network. "
            "Use the default objective and bijections, or drop extreme rows."
        )
    gain, tilt, kept = judge.pool([run.energy.candidate() for _, run in runs])
    if tilt is not None:
        trained = [polish_network(*runs[i], sample, objective, rng) for i in kept]
        tilt = judge.centred(replace(tilt, trained=tuple(trained)))
    return Tilting(tilt, gain, {design.name: run for design, run in runs})


def _fit_kernel(
    objective: str, training: Sample, turn: np.ndarray, rng: np.random.Generator
) -> Candidate:
    part = training.at_most(50_000, rng)
    white, order = whitener(part.rows, part.weights), np.argsort(part.folds, kind="stable")
    rows, weights = part.rows[order] @ white.T, part.weights[order] / part.weights.mean()
    energy, _ = KERNELS[objective](rows, rng, weights=weights, confinement=CONFINEMENT)
    return Candidate(Whitened(turn, white, energy), stands_alone=True)
