"""Comparing draws with known answers, within Monte Carlo error."""

import numpy as np
from arviz_stats.base import array_stats

import leapfit


def sample(log_prob, x0, **options):
    return leapfit.sample(log_prob, x0, **{"seed": 1, "ess": 400, "progress": False} | options)


def normal(x):
    return -0.5 * x @ x


def z_score(series, expected):
    """Of the mean of a (chains, draws) array."""
    series = np.asarray(series, dtype=float)
    ess = min(array_stats.ess(series, method="mean"), series.size)
    return (series.mean() - expected) / series.std() * np.sqrt(ess)


def worst_z(draws, mean, sd):
    """Over the first two moments of all parameters."""
    standard = np.moveaxis((draws - mean) / sd, -1, 0)
    return max(max(abs(z_score(z, 0)), abs(z_score(z**2, 1))) for z in standard)


def assert_exact(result, mean, sd):
    assert result.converged, result.summary()
    assert worst_z(result.draws, mean, sd) < 4
    # The control: these draws are enough to tell a posterior that is a third wider.
    assert worst_z(result.draws, mean, 1.35 * np.asarray(sd)) > 4


def assert_evidence(result, expected):
    assert abs(result.log_evidence - expected) < min(0.1, 3.5 * result.log_evidence_error)


class Counted:
    """A function that keeps the points it is called at."""

    def __init__(self, function):
        self.function, self.points = function, []

    def __call__(self, x):
        self.points.append(x.copy())
        return self.function(x)

    def __getstate__(self):
        """The points are no part of the model, so they do not change its fingerprint."""
        return vars(self) | {"points": []}
