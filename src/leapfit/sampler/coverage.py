"""Looking for mass where the surrogate says there is little.

A surrogate that is too narrow makes only good proposals, and all chains share it, so neither
acceptance nor R-hat shows the fault. Scouts spend true calls where the chains do not go.
"""

from __future__ import annotations

import math
import operator
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..mcmc.wander import reshape
from .guide import Guide
from .scouts import Scouts

_FEWEST_SCOUTS = 48
TOLERATED = 0.01  # of the posterior's mass
_FRINGE = 3.0  # nats past the draws: little mass, but on a curved ridge much of the variance


class Coverage(NamedTuple):
    """What scouts have found since the surrogate last learned of a gap."""

    scouts: int = 0
    excess: float = 0.0  # their share of mass that the surrogate lacks, times their number
    strays: int = 0  # edge and blind scouts that landed on such mass
    frays: int = 0  # scouts that found it wrong just past the draws, since the last refit

    @property
    def gap(self) -> bool:
        return self.strays > 0 or self.excess > TOLERATED * self.scouts

    @property
    def passed(self) -> bool:
        return self.scouts >= _FEWEST_SCOUTS and not self.gap

    def plus(self, other: Coverage) -> Coverage:
        return Coverage._make(map(operator.add, self, other))


def survey(guide: Guide, scouts: Scouts, values: np.ndarray, slack: float) -> Coverage:
    """The surrogate lacks mass where its log-density is more than `slack` too low."""
    predicted = guide.energies(scouts.x)
    true = guide.surrogate.true_energies(scouts.x, values)
    proposed, hot = reshape(guide.cool, predicted, np), reshape(guide.hot, predicted, np)
    lacking = proposed - true > slack
    # Importance sampling from the tempered surrogate: the lacking mass, over the mass it knows.
    walked = np.arange(len(true)) < scouts.hot
    known = np.logaddexp.reduce((hot - proposed)[walked])
    missed = np.logaddexp.reduce((hot - true)[walked & lacking], initial=-np.inf)
    share = float(np.exp(missed - np.logaddexp(missed, known)))
    strays = int(np.sum(~walked & lacking & (true < guide.top)))
    # Where a learned ridge veers off the true one, scouts follow it and find it too high.
    wrong = np.isfinite(true) & (np.abs(proposed - true) > slack)
    frays = int(np.sum(wrong & (np.minimum(proposed, true) < guide.top + _FRINGE)))
    return Coverage(len(true), share * len(true), strays, frays)


def slack(log_weights: np.ndarray, noise: float) -> float:
    """The largest log-weight that noise and the surrogate's usual error explain."""
    finite = log_weights[np.isfinite(log_weights)]
    scatter = np.subtract(*np.quantile(finite, [0.84, 0.5])) if len(finite) else 0.0
    return 2 + 2.5 * float(np.clip(scatter, noise, max(1, noise)))


def underrated(log_weights: np.ndarray, noise: float) -> np.ndarray:
    """Which exact draws lie where a surrogate is far too low."""
    return log_weights > np.median(log_weights) + slack(log_weights, noise) + 1


def lacks_mass(log_weights: np.ndarray, noise: float) -> bool:
    """Whether more than a tolerable share of exact draws are underrated."""
    return _intolerable(underrated(log_weights, noise).sum(), log_weights.size)


def chains_find_mass(log_weights: np.ndarray, noise: float) -> bool:
    """Likewise for (chains, draws), where no chain counts for more than the next.

    One chain's stay in a far tail can fill a short round, and says little of the mass there.
    """
    *others, _ = np.sort(underrated(log_weights, noise).sum(1))
    return _intolerable(sum(others) + others[-1], log_weights.size)


def _intolerable(count: int, draws: int) -> bool:
    tolerated = 1.5 * TOLERATED * draws
    return bool(count > tolerated + 2 * math.sqrt(tolerated))


def newly_found(guide: Guide, previous: Guide, x: np.ndarray) -> float:
    """The share of the points `x` at which a refit has raised the density many times over."""
    change = guide.change(previous, x)
    return float(np.mean(change > np.median(change) + 4))


def quality(log_weights: np.ndarray, noise: float) -> float:
    """The acceptance of independent proposals with these weights, over the best noise allows."""
    if not np.isfinite(log_weights).any():
        return 0.0
    weights = np.sort(np.exp(log_weights - log_weights.max()))
    smaller = 2 * weights @ np.arange(len(weights))[::-1] / max(len(weights) - 1, 1)
    return float(smaller / weights.sum() / (2 * stats.norm.sf(noise / math.sqrt(2))))
