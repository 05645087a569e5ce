"""One run of one sampler, scored against the truth as it goes."""

import contextlib
import time

import numpy as np

TARGET = 1 / 1000  # the error of a thousand independent draws
MOST_CALLS, MOST_SECONDS = 200_000, 1200


class Enough(Exception):
    """The run is well past the target, or out of calls or time."""


class Trial:
    def __init__(self, posterior, truth):
        self.guess, self.bounds = (
            np.array(posterior.guess, float),
            np.array(posterior.bounds, float),
        )
        self.dim, self.multimodal = len(self.guess), posterior.multimodal
        self.calls = 0
        self.looks = []  # calls, error, and the sampler's own CPU seconds
        self._log_prob, self._truth = posterior.compiled(), truth
        self._began = time.process_time()

    def log_prob(self, rows):
        """A point outside the box costs no call."""
        with self._off_the_clock():
            self.calls += int(
                ((rows > self.bounds[:, 0]) & (rows < self.bounds[:, 1])).all(1).sum()
            )
            return self._log_prob(rows)

    def look(self, gather, growth=1.08):
        """Score `gather()`, which gives draws and weights, if the calls have grown enough."""
        if self.calls <= (growth * self.looks[-1][0] if self.looks else 0):
            return
        with self._off_the_clock():
            draws, weights = gather()
            error = self._error(draws, weights) if len(draws) else 1e6 / (self.calls + 1)
        seconds = time.process_time() - self._began
        if not self.looks or error != self.looks[-1][1]:  # or else the draws are the old ones
            self.looks.append((self.calls, error, seconds))
        if error < TARGET / 2 or self.calls > MOST_CALLS or seconds > MOST_SECONDS:
            raise Enough

    def _error(self, draws, weights):
        """The mean squared error of the means and variances, over that of a single exact draw."""
        mean, variance, square_sd = (np.array(part) for part in self._truth.values())
        first = np.average(draws - mean, 0, weights) ** 2 / variance
        second = ((np.average((draws - mean) ** 2, 0, weights) - variance) / square_sd) ** 2
        return float(np.mean([first, second]))

    @contextlib.contextmanager
    def _off_the_clock(self):
        began = time.process_time()
        yield
        self._began += time.process_time() - began


def cost(runs):
    """The calls and own seconds at which the runs' mean error meets the target.

    After a run's last look, its error is taken to fall as 1 / calls and its time to grow in
    proportion. Also says whether the answer lies past the end of every run.
    """
    grid = np.geomspace(100, 1e10, 4000)
    errors, seconds = [], []
    for calls, error, own in (np.transpose(run) for run in runs):
        beyond = np.maximum(grid / calls[-1], 1)
        errors.append(
            np.exp(np.interp(np.log(grid), np.log(calls), np.log(error), np.inf)) / beyond
        )
        seconds.append(np.interp(grid, calls, own) * beyond)
    met = np.append(np.mean(errors, 0)[:-1] <= TARGET, True).argmax()
    return grid[met], np.mean(seconds, 0)[met], grid[met] > max(run[-1][0] for run in runs)
