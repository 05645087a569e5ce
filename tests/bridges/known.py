"""Checks that the tests of all bridges share."""

import importlib
from functools import wraps

import numpy as np
import pytest
from sampler.truth import worst_z

from leapfit import sample as REAL

QUICK = {"ess": 300, "seed": 1, "progress": False}


def assert_moments(draws, mean, sd):
    """`draws` is (chains, draws, d)."""
    assert worst_z(draws, mean, sd) < 4
    # The control: these draws are enough to tell a posterior that is half as wide again.
    assert worst_z(draws, mean, 1.5 * np.asarray(sd)) > 4


class _Posed(Exception):
    pass


def posed(monkeypatch, start):
    """The arguments that a bridge gives `leapfit.sample`, when `start` is called."""

    def sample(log_prob, x0=None, **options):
        raise _Posed(options | {"log_prob": log_prob, "x0": x0})

    monkeypatch.setattr(
        importlib.import_module("leapfit.run.sample"), "sample", wraps(REAL)(sample)
    )
    with pytest.raises(_Posed) as caught:
        start()
    return caught.value.args[0]


def in_chains(rows, chains=16):
    return np.reshape(rows, (chains, -1, np.shape(rows)[-1]))


def moments(grid, density):
    """Of a density in one variable."""
    mean = np.average(grid, weights=density)
    return mean, np.sqrt(np.average((grid - mean) ** 2, weights=density))
