"""An emulator made from a table of calls alone, whose errors are measured by leaving calls out.

The run's own emulator need only be right where the posterior is, and in the directions that the
data see. This one is for the outputs themselves, wherever there are calls.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ...core.space import Space
from .encoding import Encoding
from .process import Kernel, Process
from .scales import Scales

_MOST_ROWS, _FEWEST_ROWS, _MOST_NUMBERS = 800, 40, 15_000_000
_NEIGHBOURS, _ITERATIONS = 24, 30
# The misses have heavy tails, and are of calls that the kernel was tuned on.
_MARGIN, _FINEST = 1.7, 1e-5
_FARTHEST = 4.0  # radii of a neighbourhood, beyond which the calls are taken to say nothing
_RESOLUTION = 300.0  # the codes' spread over the typical calls, in the process's units of noise


@dataclass(frozen=True, eq=False)
class Standalone:
    """A Gaussian process of every output, or of its logarithm."""

    slow: np.ndarray  # the parameters that the outputs depend on. Points have them all
    process: Process
    signs: np.ndarray  # of the outputs that enter by their logarithm, and 0 for the others
    mean: np.ndarray  # NaN for an output that no call gave
    misses: np.ndarray  # the squared error of each call when left out, over its stated variance
    variances: np.ndarray  # those
    outputs: np.ndarray  # of the calls
    floor: np.ndarray  # of each output's error: below it, rounding spoils the process's variance

    @staticmethod
    def most_rows(size: int) -> int:
        """The calls that can be afforded, if each has so many outputs."""
        return int(np.clip(_MOST_NUMBERS // size, _FEWEST_ROWS, _MOST_ROWS))

    @classmethod
    def fit(
        cls, space: Space, slow: np.ndarray, x: np.ndarray, outputs: np.ndarray, typical: np.ndarray
    ) -> Standalone:
        """`typical` marks the calls where it should be best. The rows should be in random order."""
        x = x[:, slow]
        choices, weights = [], np.where(typical, 1, 1e-4)
        for logarithmic in False, True:
            encoding, codes = Encoding.fit(outputs, weights, logarithmic)
            codes -= codes[typical].mean(0)
            codes *= _RESOLUTION / (np.linalg.norm(codes[typical], axis=1).mean() + 1e-300)
            # A call whose outputs are far from the typical ones may be predicted less closely.
            remoteness = np.maximum(np.sum(codes**2, axis=1) / _RESOLUTION**2 - 4, 0)
            kernel = min(
                _kernels(space, slow, x, typical),
                key=lambda each: each.surprise(x, codes, remoteness),
            )
            values = np.log(np.abs(outputs), out=outputs.copy(), where=encoding.signs != 0)
            values = np.nan_to_num(values - encoding.mean, nan=0, posinf=0, neginf=0)
            misses = Process.fit(kernel, x, values, remoteness).left_out()[0]
            misses *= np.where(encoding.signs != 0, np.nan_to_num(outputs), 1)
            loss = np.log(np.mean(np.abs(misses[typical]), axis=0) + 1e-300).sum()
            choices.append((loss, kernel, encoding, codes, values, remoteness))
            if logarithmic is False and not ((outputs > 0).all(0) | (outputs < 0).all(0)).any():
                break
        _, kernel, encoding, codes, values, remoteness = min(choices, key=lambda each: each[0])
        process = Process.fit(
            kernel.tuned(x, codes, remoteness, _ITERATIONS), x, values, remoteness
        )
        misses, variances = process.left_out()
        own = process.kernel.nuggets(remoteness) - process.kernel.nuggets(0 * remoteness)
        variances = np.maximum(variances - own, 1e-6 * variances)  # as `predict` would state them
        mean = np.where(np.isfinite(outputs).any(0), encoding.mean, np.nan)
        floor = _FINEST * np.nan_to_num(outputs[typical], posinf=0, neginf=0).std(0)
        misses = misses**2 / variances[:, None]
        return cls(slow, process, encoding.signs, mean, misses, variances, outputs, floor)

    def values(self, x: np.ndarray) -> np.ndarray:
        """The flat outputs at each row."""
        kernel = self.process.kernel
        weights = kernel.between(kernel.scales(x[:, self.slow]), self.process.inputs)
        return self._decoded(weights @ self.process.coefficients)

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat outputs, and their standard errors.

        The process says how the error grows with the distance from the calls, and the misses of
        the nearest calls give its size.
        """
        kernel, x = self.process.kernel, x[:, self.slow]
        values, variances = self.process.predict(x)
        gaps = cdist(kernel.scales(x) @ kernel.metric, self.process.inputs @ kernel.metric)
        is_near = gaps <= np.sort(gaps, axis=1)[:, :_NEIGHBOURS][:, -1:]
        # A call that had a close twin was easy to predict, and says little about other points.
        weights = is_near * np.minimum(self.variances, variances[:, None])
        errors = _MARGIN * np.sqrt((variances / weights.sum(1))[:, None] * (weights @ self.misses))
        outputs = self._decoded(values)
        # Two such errors reach as far up as two of the logarithm's do.
        upper = np.abs(self._decoded(values + 2 * errors) - outputs) / 2
        errors = np.where(self.signs != 0, upper, errors)
        return outputs, np.hypot(errors + self.floor, self._extrapolation(x, outputs))

    def _extrapolation(self, x: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """An error for leaving the calls behind, since a smooth trend among them need not go on.

        It sets in where a point is further from the nearest call than that is from its neighbours.
        """
        kernel = self.process.kernel
        calls = self.process.inputs @ kernel.whitening
        gaps = cdist(kernel.scales(x) @ kernel.whitening, calls)
        nearest = gaps.argmin(1)
        radii = np.sort(cdist(calls[nearest], calls), axis=1)[:, :_NEIGHBOURS][:, -1]
        share = np.clip((gaps.min(1) / radii - 1) / (_FARTHEST - 1), 0, 1) ** 2
        known = np.nan_to_num(self.outputs, posinf=0, neginf=0)
        return np.nan_to_num(share)[:, None] * (np.abs(outputs - known[nearest]) + known.std(0))

    def _decoded(self, values: np.ndarray) -> np.ndarray:
        values = values + self.mean
        return np.where(self.signs != 0, self.signs * np.exp(values.clip(-700, 700)), values)


def _kernels(space: Space, slow: np.ndarray, x: np.ndarray, is_typical: np.ndarray) -> list[Kernel]:
    """With the parameters on their own scales, or as logarithms of the way from a lower bound."""
    typical = x[is_typical]
    for i in np.flatnonzero(np.ptp(typical, axis=0) == 0):  # as a whole number may be
        typical[:, i] += np.linspace(0, np.ptp(x[:, i]) or 1, len(typical))
    centre, low, whole = np.median(typical, axis=0), space.low[slow], np.zeros(len(slow), bool)
    room = np.where(space.periodic[slow] | (centre <= low), np.inf, centre - low)
    scales = (
        Scales(centre, room, space.period[slow], whole, np.log(offsets))
        for offsets in (np.full(len(slow), 5.0), np.where(low >= 0, low / room + 1e-6, 5))
    )
    return [kernel for each in scales for kernel in Kernel.choices(typical, each)]
