"""How the fits from the prior have ended: whether to make more, and whether to trust the search."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...core.settings import Settings

_MOST_SCATTERS = 3


class Tally(NamedTuple):
    asked: bool = False  # there was a prior to search
    begun: int = 0
    spent: int = 0  # calls
    heights: tuple[float, ...] = ()  # the log-density at the end of each fit; -inf if given up
    votes: tuple[float, ...] = ()  # how much each counts
    level: float = -math.inf  # a fit that ends above this has reached the posterior
    guessed: float = -math.inf  # the height that the user's own guess led to
    poor: bool | None = None  # whether the best fit leaves a pattern in the data, if that is known
    scatters: int = 0  # of many draws, where it is not

    @property
    def agreeing(self) -> float:
        return float(np.dot(self.votes, np.greater(self.heights, self.level)))

    @property
    def is_hard(self) -> bool:
        """Whether the best fit is poor; or, where that cannot be told, most fits fall short."""
        return self._success < 0.3 if self.poor is None else self.poor

    def ended(self, height: float, vote: float) -> Tally:
        return self._replace(heights=(*self.heights, height), votes=(*self.votes, vote))

    def shifted(self, level: float) -> Tally:
        shift = level - self.level
        heights = tuple(height + shift for height in self.heights)
        return self._replace(heights=heights, level=level, guessed=self.guessed + shift)

    def wants_more(self, modes: int, settings: Settings) -> bool:
        """Whether, with the fits under way, too few will agree to have met each of so many modes.

        Many fits may agree on a local optimum that has a wide basin. So unless the best fit is as
        good as the data allow, more are made where some fall short of it.
        """
        wanted = settings.agreeing_fits * max(modes, 2) / 2
        if self.begun >= 4 * settings.thorough_fits * max(modes, 2) / 2:
            is_found = self.guessed > self.level or self._have_agreed(modes, settings)
            return self.begun > 0 and not is_found
        is_doubted = self.agreeing >= wanted / 2 and self.poor is not False
        return self._expected < wanted or (is_doubted and not self._is_thorough(settings))

    def will_do(self, modes: int, settings: Settings) -> bool:
        """Whether, with the fits under way, enough will agree for it to be conclusive."""
        return self._expected >= _fewest_agreeing(modes, settings) and not self.poor

    def wants_scatter(self, modes: int) -> bool:
        return self.poor is None and self.scatters < min(modes, _MOST_SCATTERS)

    def is_enough(self, modes: int, settings: Settings) -> bool:
        """Where the guess led to the only mode, a run knows no less than with no search."""
        return (modes < 2 and self.guessed > self.level) or self.is_conclusive(modes, settings)

    def is_conclusive(self, modes: int, settings: Settings) -> bool:
        """Where there are several modes, a narrow one must have been looked for beside them."""
        is_scanty = modes > 1 and self.wants_scatter(2)
        return self._have_agreed(modes, settings) and not is_scanty

    def _have_agreed(self, modes: int, settings: Settings) -> bool:
        if self.begun >= 1.5 * settings.thorough_fits:
            return self.agreeing >= 1.5 * modes
        enough = self.agreeing >= _fewest_agreeing(modes, settings)
        return enough and (not self.poor or self._is_thorough(settings))

    @property
    def _expected(self) -> float:
        return self.agreeing + self._success * (self.begun - len(self.heights))

    @property
    def _success(self) -> float:
        """Fits that fail end first, so those under way count in its favour."""
        return (self.agreeing + self.begun - len(self.heights) + 1) / (self.begun + 1.1)

    def _is_thorough(self, settings: Settings) -> bool:
        short = np.sum(np.less_equal(self.heights, self.level)) + 8 * bool(self.poor)
        return bool(self.begun >= min(settings.agreeing_fits + 4 * short, settings.thorough_fits))


def _fewest_agreeing(modes: int, settings: Settings) -> float:
    return max(settings.agreeing_fits / 2, 2 * modes)
