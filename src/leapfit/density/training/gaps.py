"""Fitting rows with empty cells, by stochastic EM (Celeux and Diebolt, 1985).

Each sweep draws the empty cells given the rest of their rows, and refits a mixture to the filled
table. That tends to the fit of greatest likelihood to the cells that are there, which is right
even where other cells of a row decide whether one is empty (missing at random).
"""

from __future__ import annotations

import numpy as np
from scipy.special import i0e

from ..energies.codes import choose, draw_codes, slots
from ..energies.mixture import Mixture, in_chunks
from .em import Rows, refine, start
from .mixtures import EM_STEPS, climb, component_budget
from .sample import Sample

_SWEEPS, _MOST_ROWS = 15, 10_000


def borrowed(sample: Sample, gaps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows, with the cells `gaps` taken from other rows: right for one column at a time."""
    rows = sample.rows.copy()
    for i in np.flatnonzero(gaps.any(0)):
        cells, weights = rows[~gaps[:, i], i], sample.weights[~gaps[:, i]]
        rows[gaps[:, i], i] = rng.choice(cells, gaps[:, i].sum(), p=weights / weights.sum())
    return rows


def filled(sample: Sample, gaps: np.ndarray, turn: np.ndarray, rng: np.random.Generator) -> Sample:
    """With the cells `gaps`, which hold a first guess, drawn given the rest of their rows."""
    numbered = sample._replace(rows=np.arange(len(gaps))).at_most(_MOST_ROWS, rng)
    part, holes = numbered._replace(rows=sample.rows[numbered.rows]), gaps[numbered.rows]
    # Small mixtures come first: a large one would spend components on the errors of the guess.
    for most in 1, 6, min(48, component_budget(gaps.shape[1])):
        rungs = climb(part, turn, most, rng, retune=False)
        components, prior = max(rungs, key=lambda rung: rung.score)[:2]
        rows = Rows(part, turn)
        mixture = refine(start(rows, components, prior, rng), rows, prior, EM_STEPS)
        for _ in range(_SWEEPS):
            part = part._replace(rows=redrawn(mixture, part.rows, holes, rng))
            mixture = refine(mixture, Rows(part, turn), prior, 2)
    return sample._replace(rows=redrawn(mixture, sample.rows, gaps, rng))


def redrawn(
    mixture: Mixture, rows: np.ndarray, gaps: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The rows, with the cells `gaps` drawn exactly from the mixture given the others."""
    rows, counts = rows.copy(), gaps[:, len(mixture.turn) :].sum(1)
    # Rows that lack as many lines have matrices of one shape, whichever lines they lack.
    for count in np.unique(counts[gaps.any(1)]):
        (which,) = np.nonzero(gaps.any(1) & (counts == count))
        size = 1 + 10**6 // (mixture.means.size + len(mixture.weights) * count**2)
        rows[which] = in_chunks(lambda at: _draw(mixture, rows[at], gaps[at], rng), which, size)
    return rows


def _draw(
    mixture: Mixture, rows: np.ndarray, gaps: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Arrays run over components, then rows."""
    angles, codes, every = len(mixture.turn), len(mixture.levels), np.arange(len(rows))
    lines = rows.shape[1] - angles
    offsets = np.where(gaps, 0, rows - mixture.means[:, None])
    lacking = np.nonzero(gaps[:, angles:])[1].reshape(len(rows), -1)
    precisions = mixture.whiteners.mT @ mixture.whiteners
    pulls = offsets[..., angles:] @ precisions
    roots = np.linalg.cholesky(precisions[:, lacking[..., None], lacking[:, None]])
    white = np.linalg.solve(roots, pulls[:, every[:, None], lacking, None])[..., 0]
    squares = np.maximum((pulls * offsets[..., angles:]).sum(2) - (white**2).sum(2), 0)

    dof = mixture.dof[0] + lines - lacking.shape[1]  # one fit's components have the same tails
    logs = -0.5 * dof * np.log1p(squares / mixture.dof[0])
    logs += np.log(np.diagonal(mixture.whiteners, axis1=1, axis2=2)).sum(1, keepdims=True)
    logs += np.log(mixture.weights)[:, None] - np.log(np.diagonal(roots, axis1=2, axis2=3)).sum(2)
    strengths = mixture.concentrations[:, None]
    around = strengths * (np.cos(mixture.turn * offsets[..., :angles]) - 1) - np.log(i0e(strengths))
    if mixture.log_odds is not None:
        around[..., :codes] = mixture.log_odds[:, slots(rows, mixture.levels)]
    logs += (around * ~gaps[:, :angles]).sum(2)
    own = choose(np.exp(logs - logs.max(0)).T, rng)

    drawn = mixture.means[own]
    drawn[:, :angles] += rng.vonmises(0, mixture.concentrations[own]) / mixture.turn
    if mixture.log_odds is not None:
        drawn[:, :codes] = draw_codes(mixture.log_odds[own], mixture.levels, rng)
    scales = np.sqrt((mixture.dof[0] + squares[own, every]) / rng.chisquare(dof, len(rows)))
    noise = scales[:, None] * rng.normal(size=lacking.shape) - white[own, every]
    steps = np.linalg.solve(roots[own, every].mT, noise[..., None])[..., 0]
    drawn[every[:, None], angles + lacking] += steps
    return np.where(gaps, drawn, rows)
