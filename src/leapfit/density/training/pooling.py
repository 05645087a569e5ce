"""How far to trust trained energies over the base, by the likelihood of held-out rows.

The normaliser of each trial comes from one fixed set of draws from the base.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.energy import Energy
from ..energies.batched import energies
from ..energies.fitted import Tilt
from ..energies.mixture import Tractable
from .sample import Sample

CAPS = (1.5, 2.5, 3.5, 4.5)


class Candidate(NamedTuple):
    energy: Energy
    stands_alone: bool  # a whole energy, or else a term to add to the base's


class Judge:
    def __init__(self, base: Tractable, held: Sample, rng: np.random.Generator) -> None:
        self._held, self._count = held, len(held.rows)
        draws = base.draw(rng, int(np.clip(20 * held.size, 2000, 30_000)))
        self._points = np.vstack([held.rows, draws]).astype(np.float32)
        self._base = -base.log_pdf(self._points)
        self.base_score = -held.mean(self._base[: self._count])
        self.tolerance = 2 / held.size  # a smaller difference in score is luck

    def score(self, candidate: Candidate) -> float:
        """The held-out log-likelihood with the best of a few shares, none of them zero."""
        values = self._values([candidate.energy])
        trials = (self._gain([candidate], values, [share]) for share in (0.15, 0.4, 0.7, 1))
        return self.base_score + max(gain for gain, _ in trials)

    def pool(self, candidates: list[Candidate]) -> tuple[float, Tilt | None, list[int]]:
        """The gain over the base, the tilt that gives it, and the candidates that it keeps."""
        values = self._values(one.energy for one in candidates)
        alone = np.array([one.stands_alone for one in candidates])

        def merit(shares: tuple[float, ...]) -> float:
            # Among near equals, an average is safer than the winner on a few held-out rows.
            prior = 5 * np.sum((np.array(shares) - 0.3) ** 2) / self._held.size
            return self._gain(candidates, values, shares)[0] - prior

        grid = itertools.product(np.arange(11) / 10, repeat=len(candidates))
        shares = np.array(max((one for one in grid if alone @ one < 1.01), key=merit))
        gain, tilt = self._capped(candidates, values, shares)
        # On few rows, a small gain is what choosing gives by luck.
        if gain <= max(1e-6, 6 / self._held.size - 0.006):
            return 0.0, None, []
        kept = np.flatnonzero(shares).tolist()
        return (
            gain,
            replace(tilt, trained=tuple(tilt.trained[i] for i in kept), shares=shares[kept]),
            kept,
        )

    def whole(self, candidate: Candidate) -> tuple[float, Tilt]:
        """The gain and the tilt, with the candidate's full share."""
        return self._capped([candidate], self._values([candidate.energy]), np.ones(1))

    def centred(self, tilt: Tilt) -> Tilt:
        """With a factor of about 1 on average. Most objectives leave the constant free."""
        return self._offset(tilt, self._values(tilt.trained))

    def _values(self, trained: Iterable[Energy]) -> np.ndarray:
        values = np.array([energies(energy, self._points) for energy in trained])
        return np.nan_to_num(values, nan=1e30, posinf=1e30, neginf=-1e30)

    def _capped(
        self, candidates: list[Candidate], values: np.ndarray, shares: np.ndarray
    ) -> tuple[float, Tilt]:
        """With the lowest cap that costs next to nothing: a low cap makes drawing quick."""
        trials = [self._gain(candidates, values, shares, cap) for cap in CAPS]
        best = max(gain for gain, _ in trials)
        return next(trial for trial in trials if trial[0] > best - 0.0005 - 0.01 * abs(best))

    def _gain(
        self, candidates: list[Candidate], values: np.ndarray, shares: object, cap: float = CAPS[-1]
    ) -> tuple[float, Tilt]:
        weights = np.asarray(shares, dtype=float)
        base_share = np.asarray(weights @ [one.stands_alone for one in candidates])
        trained = tuple(one.energy for one in candidates)
        tilt = self._offset(
            Tilt(trained, weights, base_share, np.zeros(()), np.asarray(cap)), values
        )
        logs = tilt.log_factor(values, self._base)
        # The floor under the final density limits what one row can lose.
        on_held = np.maximum(logs[: self._count], -20)
        return self._held.mean(on_held) - np.log(np.exp(logs[self._count :]).mean()), tilt

    def _offset(self, tilt: Tilt, values: np.ndarray) -> Tilt:
        free = (tilt.base_share * self._base - tilt.shares @ values)[self._count :]
        top = np.quantile(free, 0.995)
        offset = -top - np.log(np.exp(np.minimum(free - top, 0)).mean())
        return replace(tilt, offset=np.asarray(offset))
