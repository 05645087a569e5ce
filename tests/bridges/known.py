"""Checks that the tests of all bridges share."""

import numpy as np
from sampler.truth import worst_z

QUICK = {"ess": 300, "seed": 1, "progress": False}


def assert_moments(draws, mean, sd):
    """`draws` is (chains, draws, d)."""
    assert worst_z(draws, mean, sd) < 4
    # The control: these draws are enough to tell a posterior that is half as wide again.
    assert worst_z(draws, mean, 1.5 * np.asarray(sd)) > 4


def in_chains(rows, chains=16):
    return np.reshape(rows, (chains, -1, np.shape(rows)[-1]))


def moments(grid, density):
    """Of a density in one variable."""
    mean = np.average(grid, weights=density)
    return mean, np.sqrt(np.average((grid - mean) ** 2, weights=density))
