"""One run of a peer, scored against the truth as it goes."""

import time

import numpy as np

from .posteriors import LEVELS

TARGET = 1 / 1000  # the error of a thousand independent draws
MOST_CALLS, MOST_SECONDS = 200_000, 300


class Enough(BaseException):
    """The run is well past the target, or out of calls or time. No peer may catch it."""


def score(draws, weights, quantiles):
    """The mean squared error of the shares below the true quantiles, over one exact draw's."""
    below = np.array([np.average(draws < row, 0, weights) for row in np.array(quantiles)])
    return float(np.mean((below.T - LEVELS) ** 2 / (LEVELS * (1 - LEVELS))))


class Trial:
    def __init__(self, posterior, quantiles):
        self.posterior, self.bounds = posterior, np.array(posterior.bounds, float)
        self.dim, self.calls = len(self.bounds), 0
        self.looks = []  # the calls so far, and the error
        self._log_prob, self._quantiles = posterior.compiled(), quantiles
        self._began = time.process_time()

    def log_prob(self, rows):
        """A point outside the box costs no call."""
        self.calls += int(((rows > self.bounds[:, 0]) & (rows < self.bounds[:, 1])).all(1).sum())
        return self._log_prob(rows)

    def look(self, gather, growth=1.08):
        """Score `gather()`, which gives draws and weights, if the calls have grown enough."""
        if self.calls <= (growth * self.looks[-1][0] if self.looks else 0):
            return
        error = score(*gather(), self._quantiles)
        self.looks.append((self.calls, float(f"{error:.4g}")))
        is_late = time.process_time() - self._began > MOST_SECONDS
        if error < TARGET / 2 or self.calls > MOST_CALLS or is_late:
            raise Enough


def cost(runs, target):
    """The calls at which the runs' mean error meets the target, and whether that is a lower bound.

    After a run's last look, its error is taken to fall as 1 / calls. If that puts the answer past
    the end of every run, the end is given as a lower bound.
    """
    grid, errors = np.geomspace(100, 1e10, 4000), []
    for calls, error in map(np.transpose, runs):
        logs = np.interp(np.log(grid), np.log(calls), np.log(error), np.inf)
        errors.append(np.exp(logs) / np.maximum(grid / calls[-1], 1))
    met = np.append(np.mean(errors, 0)[:-1] <= target, True).argmax()
    last = np.searchsorted(grid, max(run[-1][0] for run in runs))
    return grid[min(met, last)], bool(met > last)
