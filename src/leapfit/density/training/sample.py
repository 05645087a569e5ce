"""Weighted rows, and how they are split into those that train and those that judge."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..energies.codes import Sizes

FOLDS = 10
WIDE = 100  # columns; past this every matrix is costly, and searches are cut short


class Sample(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    folds: np.ndarray  # for each row, a number below FOLDS
    levels: Sizes = ()  # of the codes, where the rows are in the working coordinates

    @property
    def size(self) -> float:
        """The number of equally weighted rows that these are worth."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    def mean(self, values: np.ndarray) -> float:
        return float(self.weights @ values / self.weights.sum())

    def take(self, which: np.ndarray) -> Sample:
        return Sample(self.rows[which], self.weights[which], self.folds[which], self.levels)

    def at_most(self, count: int, rng: np.random.Generator) -> Sample:
        """About `count` rows: heavy ones for certain, light ones by chance and made heavier."""
        if len(self.rows) <= count:
            return self
        least = self.weights.sum() / count
        kept = self.take(rng.random(len(self.rows)) * least < self.weights)
        return kept._replace(weights=np.maximum(kept.weights, least))

    def held_out(self) -> Sample:
        """The rows that judge networks: the same at every call."""
        return self.take(self.folds < self._width).at_most(10_000, np.random.default_rng(0))

    def training(self) -> Sample:
        return self.take(self.is_training)

    @property
    def is_training(self) -> np.ndarray:
        return self.folds >= self._width

    def splits(self) -> Iterator[tuple[Sample, Sample]]:
        """Disjoint held-out parts with their complements, until enough rows have been held out."""
        enough = 2000 if self.rows.shape[1] <= 3 else 1000  # more columns, clearer differences
        for first in range(0, FOLDS, self._width):
            held = self.folds // self._width == first // self._width
            if held.any() and not held.all():
                yield self.take(~held), self.take(held)
            if (first + self._width) / FOLDS * self.size >= enough - 1 or self.rows.shape[1] > WIDE:
                return

    @property
    def _width(self) -> int:
        return 2 if self.size < 5000 else 1


class Discrete(NamedTuple):
    """Which columns of a sample stand for discrete ones, before it is in working coordinates."""

    sizes: np.ndarray  # the number of levels of a code, and zero for another column
    gates: dict[int, int]  # lines that are in use only at one level of the code before them

    def is_unused(self, rows: np.ndarray) -> np.ndarray:
        is_unused = np.zeros(rows.shape, bool)
        for line, level in self.gates.items():
            is_unused[:, line] = np.abs(rows[:, line - 1] - level - 0.5) > 0.5
        return is_unused


def assign_folds(rows: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Neighbours share a fold, or the held-out rows of a chain would echo the training rows."""
    ends = rows[:: max(1, len(rows) // 1000)]
    is_sorted = ((np.diff(ends, axis=0) >= 0).all(0) | (np.diff(ends, axis=0) <= 0).all(0)).any()
    # A block of a sorted table is a slice of the space, and holding it out leaves a hole.
    order = rng.permutation(len(rows)) if is_sorted else np.arange(len(rows))
    share = (np.cumsum(weights[order]) - weights[order]) / weights.sum()
    blocks = np.unique((share * 20 * FOLDS).astype(int), return_inverse=True)[1]
    labels = rng.permuted(np.tile(np.arange(FOLDS), (21, 1)), axis=1).ravel()
    folds = np.empty(len(rows), dtype=np.int8)
    folds[order] = labels[blocks]
    return folds
