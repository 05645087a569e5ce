"""The likelihood of a random simulator, which the run learns."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ._base import Likelihood


class Learned(Likelihood):
    """For a random `simulator(x, rng)` with no likelihood: the run learns one from its calls.

    The simulator must make data like yours, with the noise of measurement, and every parameter
    needs a proper prior. `max_evals` is the number of simulations, and all are made. The draws are
    approximate, and converge only if fresh simulations bear the likelihood out.

    Args:
        data: What was observed, laid out as the simulator's outputs: an array, a table, or a dict
            of arrays. NaN marks a missing datum.
    """

    def __init__(self, data: Any) -> None:
        super().__init__(data)

    def __call__(self, x: Any, outputs: Any) -> float:
        """0 for outputs that can be learned from, and NaN for any others."""
        return 0.0 if np.isfinite(self._data.select(outputs)).all() else math.nan
