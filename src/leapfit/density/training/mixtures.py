"""An average of mixtures, with their sizes and priors chosen by cross-validation."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..energies.mixture import Mixture
from .em import Prior, Rows, expect, refine, start
from .sample import WIDE, Sample

SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
TAILS = (2.0, 3.0, 5.0, 8.0, 15.0, 40.0, 1000.0)
MEMBERS = 12
EM_STEPS = 50


class Rung(NamedTuple):
    components: int
    prior: Prior
    held_out: np.ndarray  # the log-density of each held-out row
    weights: np.ndarray
    score: float


def climb(
    sample: Sample, turn: np.ndarray, most: int, rng: np.random.Generator, retune: bool = True
) -> list[Rung]:
    """Ever larger mixtures, until they no longer predict held-out rows better.

    The prior is tuned for one component, and with `retune` again for each size.
    """
    is_wide = sample.rows.shape[1] > WIDE
    splits = [(Rows(train, turn), Rows(held, turn)) for train, held in sample.splits()]
    weights = np.concatenate([held.weights for _, held in sample.splits()])

    def judged(mixtures: list[Mixture], prior: Prior, steps: int) -> tuple[Rung, list[Mixture]]:
        pairs = list(zip(mixtures, splits, strict=True))
        mixtures = [refine(mixture, train, prior, steps) for mixture, (train, _) in pairs]
        logs = [expect(one, held)[0] for one, (_, held) in zip(mixtures, splits, strict=True)]
        held_out = np.concatenate(logs)
        score = weights @ held_out / weights.sum()
        return Rung(len(mixtures[0].weights), prior, held_out, weights, score), mixtures

    rungs: list[Rung] = []
    prior = Prior()
    for components in SIZES:
        if components > max(1, min(most, sample.size / 10)):
            break
        starts = [start(train, components, prior, rng) for train, _ in splits]
        rung, mixtures = judged(starts, prior, 4 if is_wide else EM_STEPS // 2)
        for _ in range(8 if components == 1 else 2 * retune):
            trials = [
                judged(mixtures, other, 1 if is_wide else 2)
                for other in (prior, *_neighbours(prior, sample))
            ]
            rung, mixtures = max(trials, key=lambda trial: trial[0].score)
            if rung.prior == prior:
                break
            prior = rung.prior
        rungs.append(rung)
        patience = 1 if is_wide else 2 if components > 8 else 3
        if np.argmax([rung.score for rung in rungs]) < len(rungs) - patience:
            break
    return rungs


def _neighbours(prior: Prior, sample: Sample) -> Iterator[Prior]:
    here = TAILS.index(prior.dof)
    for step in (-1, 1):
        if sample.levels and 0.05 < (pull := prior.to_shares * 4.0**step) < 1e3:
            yield prior._replace(to_shares=pull)
        if len(sample.levels) == sample.rows.shape[1]:
            continue
        if 0 <= here + step < len(TAILS):
            yield prior._replace(dof=TAILS[here + step])
        if 0.05 < (pull := prior.to_pooled * 4.0**step) < 1e4:
            yield prior._replace(to_pooled=pull)
        if 1e-9 < (pull := prior.to_diagonal * 8.0**step) < 1e5:
            yield prior._replace(to_diagonal=pull)


def stacking_weights(log_densities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The blend of models (the first axis) that best predicts held-out rows (the second)."""
    densities = np.exp(np.maximum(log_densities - log_densities.max(0), -60))
    blend = np.full(len(densities), 1 / len(densities))
    for _ in range(200):
        blend *= densities @ (weights / (blend @ densities)) / weights.sum()
    return blend


def component_budget(dim: int) -> int:
    """What keeps scoring fast."""
    return max(8, 2400 // (dim + 4))


def fit_members(
    train: Sample, turn: np.ndarray, rungs: list[Rung], effort: float, rng: np.random.Generator
) -> list[tuple[Mixture, Prior]]:
    """Fresh mixtures, of each size as many as its stacking weight. Their errors partly cancel."""
    blend = stacking_weights(np.array([rung.held_out for rung in rungs]), rungs[0].weights)
    typical = blend @ [rung.components for rung in rungs]
    count = int(np.clip(component_budget(train.rows.shape[1]) // typical, 1, MEMBERS))
    count = 1 if typical < 1.05 else math.ceil(effort * count)  # one component has only one fit
    rows, members = Rows(train, turn), []
    for i in np.searchsorted(np.cumsum(blend), (np.arange(count) + 0.5) / count):
        components, prior = rungs[i][:2]
        members.append((refine(start(rows, components, prior, rng), rows, prior, EM_STEPS), prior))
    return members


def pooled(mixtures: list[Mixture]) -> Mixture:
    """The average of mixtures, as one."""
    first, shared = mixtures[0], ("turn", "levels")
    names = [name for name, x in vars(first).items() if name not in shared and x is not None]
    joined: Any = {name: np.concatenate([getattr(one, name) for one in mixtures]) for name in names}
    joined["weights"] /= len(mixtures)
    return replace(first, **joined)
