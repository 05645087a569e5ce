"""What is carried from one round to the next. Each stage has a state of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.settings import Settings
from .checks.protocol import Finding
from .learn.proposal import Proposal
from .start.tally import Tally


class Findings(NamedTuple):
    """What is known of the problem, whatever the surrogate."""

    noise: float = 0.0  # the standard deviation of a value
    first_spread: np.ndarray | None = None  # of each parameter, to tell if it grows for ever
    tally: Tally = Tally()
    fruitless: int = 0  # fits from far, underrated calls that found nothing new
    trust: float = 1.0  # in the values of a warm start
    inherited: np.ndarray | None = None  # the ids of the last draws in a store of another version
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Trial(NamedTuple):
    """What true calls said of a surrogate that had not been fitted to them."""

    ids: np.ndarray  # of its own draws
    acceptance: float  # of such draws as independent proposals, over the best that noise allows
    error: float  # the standard deviation of log p - log q at those that had a value
    blocked: float  # the share that had none
    checks: tuple[Finding, ...]
    complete: bool  # every check was made
    overrating: float = 0.0  # the median of log q - log p at its draws

    @property
    def passed(self) -> bool:
        return self.complete and all(finding.passed for finding in self.checks)

    def is_hopeless(self, settings: Settings) -> bool:
        """Whether most of its draws fell in holes of the surrogate."""
        return self.overrating > 2 * settings.underrated


@dataclass(frozen=True, eq=False)
class Unstarted:
    findings: Findings

    @property
    def log_density(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Learning:
    findings: Findings
    proposal: Proposal
    began: int  # at this many calls
    spent: int = 0  # on trials. It sets the size of the next round
    trial: Trial | None = None
    outrun: int = 0  # rounds in a row whose checks found more of the posterior
    traced: tuple[int, ...] = ()  # the ids of calls along its ridge, from one end to the other
    stale: bool = False  # there are calls that the surrogate has yet to be fitted to
    dropped: int = 0  # draws, when it last began again

    @property
    def log_density(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.proposal.surrogate.log_density


@dataclass(frozen=True, eq=False)
class Sampling:
    """Nothing adapts any more."""

    learning: Learning  # as it ended
    chains: Any  # how they move: a `draw.chains.Chains`
    current: np.ndarray  # the id of each chain's current state, or a row of those of its parts
    draws: np.ndarray  # (chains, n) ids
    proposals: np.ndarray  # likewise
    checks: tuple[Finding, ...] = ()  # pooled since the last trial

    @property
    def log_density(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.chains.log_density(self.learning.proposal)


@dataclass(frozen=True, eq=False)
class Approximation:
    learning: Learning
    draws: np.ndarray  # (chains, n) ids, of rows that cost no call
    normaliser: tuple[float, float]  # of the surrogate: its log, and the error
    memory: float  # the largest correlation of a parameter between the walkers' starts and ends
    extensions: int = 0

    @property
    def log_density(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.learning.log_density


State = Unstarted | Learning | Sampling | Approximation
