"""One run of one sampler, scored against the truth as it goes."""

import contextlib
import time

import numpy as np

from .posteriors import LEVELS

TARGET = 1 / 1000  # the error of a thousand independent draws
MOST_CALLS, MOST_SECONDS = 200_000, 300
QUANTILES, MOMENTS = 1, 2  # the columns of a look that hold those errors


class Enough(BaseException):
    """The run is well past the target, or out of calls or time. No peer may catch it."""


def score(draws, weights, truth):
    """Two mean squared errors, each over that of a single exact draw.

    One is of the shares below the true quantiles. The other is of the means and variances.
    """
    quantiles, mean, variance, square_sd = (np.array(part) for part in truth.values())
    below = np.array([np.average(draws < row, 0, weights) for row in quantiles])
    shares = (below.T - LEVELS) ** 2 / (LEVELS * (1 - LEVELS))
    first = np.average(draws - mean, 0, weights) ** 2 / variance
    second = ((np.average((draws - mean) ** 2, 0, weights) - variance) / square_sd) ** 2
    return float(shares.mean()), float(np.mean([first, second]))


class Trial:
    def __init__(self, posterior, truth, averaged=True):
        """A run that is `averaged` with others goes on past the target, as they may lag."""
        self._goal = TARGET / 2 if averaged else TARGET
        self.guess, self.bounds = (
            np.array(posterior.guess, float),
            np.array(posterior.bounds, float),
        )
        self.dim, self.multimodal = len(self.guess), posterior.multimodal
        self.calls = 0
        self.looks = []  # calls, both errors, and the sampler's own CPU seconds
        self._log_prob, self._truth = posterior.compiled(), truth
        self._began = time.process_time()

    @property
    def seconds(self):
        return time.process_time() - self._began

    def log_prob(self, rows):
        """A point outside the box costs no call."""
        with self.off_the_clock():
            self.calls += int(
                ((rows > self.bounds[:, 0]) & (rows < self.bounds[:, 1])).all(1).sum()
            )
            return self._log_prob(rows)

    def look(self, gather, growth=1.08):
        """Score `gather()`, which gives draws and weights, if the calls have grown enough."""
        if self.calls <= (growth * self.looks[-1][0] if self.looks else 0):
            return
        with self.off_the_clock():
            draws, weights = gather()
            lost = (1e6 / (self.calls + 1),) * 2
            errors = score(draws, weights, self._truth) if len(draws) else lost
        if not self.looks or errors != self.looks[-1][1:3]:  # or else the draws are the old ones
            self.looks.append((self.calls, *errors, self.seconds))
        met = errors[0] < TARGET / 2 or max(errors) < self._goal
        if met or self.calls > MOST_CALLS or self.seconds > MOST_SECONDS:
            raise Enough

    @contextlib.contextmanager
    def off_the_clock(self):
        began = time.process_time()
        yield
        self._began += time.process_time() - began


def cost(runs, column=QUANTILES):
    """The calls and own seconds at which the runs' mean error meets the target.

    After a run's last look, its error is taken to fall as 1 / calls and its time to grow in
    proportion. If that puts the answer past the end of every run, it gives that end, and says so.
    """
    grid = np.geomspace(100, 1e10, 4000)
    errors, seconds = [], []
    for calls, error, own in (np.transpose(run)[[0, column, -1]] for run in runs):
        beyond = np.maximum(grid / calls[-1], 1)
        errors.append(
            np.exp(np.interp(np.log(grid), np.log(calls), np.log(error), np.inf)) / beyond
        )
        seconds.append(np.interp(grid, calls, own) * beyond)
    met = np.append(np.mean(errors, 0)[:-1] <= TARGET, True).argmax()
    last = np.searchsorted(grid, max(run[-1][0] for run in runs))
    return grid[min(met, last)], np.mean(seconds, 0)[min(met, last)], bool(met > last)
