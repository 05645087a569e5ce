"""The trained part of a fit: networks or kernels, pooled with the base."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...bijections import Bijection
from ...core.errors import InputError, LeapfitWarning, TrainingError
from ...surrogates.kernel.finite import fit_finite
from ...surrogates.kernel.lite import fit_lite
from ..energies.correction import Average, Whitened
from ..energies.fitted import Tilt
from .base import Base
from .frames import whitener
from .loop import Training
from .networks import (
    CORRECTING,
    FOURIER,
    LOSSES,
    SMOOTH,
    Design,
    Task,
    fit_networks,
    polish_network,
)
from .polish import Watch
from .pooling import Candidate, Judge
from .sample import Sample

KERNELS: dict[str, Callable[..., Any]] = {"kernel-lite": fit_lite, "kernel-finite": fit_finite}
CONFINEMENT = 0.5  # the precision of the Gaussian factor on a kernel energy, in whitened units
_CORRECTIONS = 3  # are averaged: their errors partly cancel
_WORTH_AVERAGING = 0.05  # nats; averaging adds only a part of the gain, for three times the time
_FEWEST_ROWS = 500  # with fewer, networks take most of the time, and gain only on a wide table
_WIDE_TABLE = 10  # continuous columns; it needs a fifth as many rows
_FEW_COMPONENTS = 4  # a shape that so few can fit has no edge or ridge for a network to find


class Tilting(NamedTuple):
    trial: Tilt | None  # has not seen the held-out rows
    final: Tilt | None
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
    base: Base,
    objective: str,
    bijection: Bijection | None,
    effort: float,
    watch: Watch,
    rng: np.random.Generator,
) -> Tilting:
    asked = objective != "bce" or bijection is not None or effort > 1
    designs = _designs(sample, base, asked, effort)
    is_discrete = len(sample.levels) == len(sample.rows.T)
    if not designs or (is_discrete and objective in KERNELS):
        return Tilting(None, None, 0.0, {})
    task = Task(sample.training(), turn, base.trial, objective, bijection, effort)
    judge = Judge(base.trial, sample.held_out(), rng)
    if objective in KERNELS:
        gain, tilt, _ = judge.pool([_fit_kernel(objective, task.training, turn, rng)])
        return Tilting(tilt, tilt, gain, {})
    found: list[tuple[Design, Training, Candidate]] = []
    for design in designs:
        try:
            found.append((design, *_fit_design(design, task, judge, watch, rng)))
        except TrainingError as error:
            message = f"The {design.name} is left out of the fit. {error}"
            warnings.warn(message, LeapfitWarning, stacklevel=4)
    if not found:
        raise TrainingError(
            f"Training by {objective!r} diverged for every network. "
            "Use the default objective and bijections, or drop extreme rows."
        )
    gain, trial, kept = judge.pool([candidate for _, _, candidate in found])
    final = trial
    if trial is not None:
        trained = tuple(
            polish_network(design, run, sample, task, rng) if one.stands_alone else one.energy
            for design, run, one in (found[i] for i in kept)
        )
        final = judge.centred(replace(trial, trained=trained))
    return Tilting(trial, final, gain, {design.name: run for design, run, _ in found})


def _designs(sample: Sample, base: Base, asked: bool, effort: float) -> list[Design]:
    """The networks to try. Unless the user has `asked` for more, only those that may pay."""
    dim, designs = sample.rows.shape[1], []
    is_wide = dim - len(sample.levels) >= _WIDE_TABLE and effort >= 1
    if sample.size < _FEWEST_ROWS / (5 if is_wide else 1) and not asked:
        return []
    if sample.levels:  # a shift cannot weigh one level against another
        return [CORRECTING] if dim > 1 else []
    # In few columns a shift lands near other rows, and a network alone can rival the base.
    if dim <= 4 and (asked or base.components > _FEW_COMPONENTS):
        designs += [SMOOTH, FOURIER]
    # In the plane the mixtures follow the training rows too closely to leave anything to correct.
    if dim > 2:
        designs.append(CORRECTING)
    return designs


def _fit_design(
    design: Design, task: Task, judge: Judge, watch: Watch, rng: np.random.Generator
) -> tuple[Training, Candidate]:
    """The first run, and the energy. A correction that helps much is averaged with others."""
    runs = fit_networks(design, task, judge, watch, rng)
    first = next(runs)
    candidate = first.energy.candidate()
    if design.stands_alone or task.effort * judge.pool([candidate])[0] < _WORTH_AVERAGING:
        return first, candidate
    more = itertools.islice(runs, math.ceil(task.effort**0.5 * _CORRECTIONS) - 1)
    members = tuple(run.energy.candidate().energy for run in (first, *more))
    return first, Candidate(Average(members), stands_alone=False)


def _fit_kernel(
    objective: str, training: Sample, turn: np.ndarray, rng: np.random.Generator
) -> Candidate:
    part = training.at_most(50_000, rng)
    lines = part.rows[:, len(turn) :]
    white, order = whitener(lines, part.weights), np.argsort(part.folds, kind="stable")
    rows, weights = lines[order] @ white.T, part.weights[order] / part.weights.mean()
    energy, _ = KERNELS[objective](rows, rng, weights=weights, confinement=CONFINEMENT)
    white = np.hstack([np.zeros((len(white), 2 * len(turn))), white])  # it ignores any codes
    return Candidate(Whitened(turn, white, energy), stands_alone=True)
