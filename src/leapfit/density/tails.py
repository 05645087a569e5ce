"""How unusual a log-density is, by its rank among rows that the model had not seen."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .energies.discrete import Levels
from .energies.table import TableEnergy
from .training.sample import Sample


def calibration(trial: TableEnergy, sample: Sample) -> np.ndarray:
    """The held-out rows' log-densities in rising order, and the chance of a lower one than each.

    `trial` was fitted without those rows. A fresh row is as likely to take any rank among them.
    """
    held, is_training = sample.held_out(), sample.is_training
    kinds = tuple(
        replace(
            kind, values=np.where(np.isin(kind.values, column[is_training]), kind.values, np.inf)
        )
        if isinstance(kind, Levels)
        else kind
        for kind, column in zip(trial.kinds, sample.rows.T, strict=True)
    )
    scores = replace(trial, kinds=kinds).log_pdf(held.rows, trial.continuous.log_pdf)
    order = np.argsort(scores)
    ranks = np.cumsum(held.weights[order]) / held.weights.sum()
    return np.array([scores[order], ranks * held.size / (held.size + 1)])


def tail_probabilities(curve: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Below the lowest held-out row they fall exponentially, so that rows can still be ranked."""
    known, chances = curve
    lowest = known[: max(5, len(known) // 10)]
    below = np.minimum(scores - known[0], 0) / max(np.mean(lowest[-1] - lowest), 1e-9)
    return np.interp(scores, known, chances, right=1) * np.exp(below)
