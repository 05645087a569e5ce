"""What is carried from one round to the next. Warm-up and sampling have a state each."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..surrogates.protocol import Surrogate
from .proposal import Proposal
from .tail_checks import Record


class Findings(NamedTuple):
    """What is known of the problem, whatever the surrogate."""

    noise: float = 0.0  # the standard deviation of a value
    first_spread: np.ndarray | None = None  # of each parameter, to tell if it grows for ever
    fruitless: int = 0  # optimisations from outliers, to what proved to be no new mode
    trust: float = 1.0  # in the values of a warm start
    inherited: np.ndarray | None = None  # the draws in a store whose state could not be taken up
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    on_ridges: tuple[int, ...] = ()  # the ids of calls along the ridges that were truly followed
    outliers: tuple[int, ...] = ()  # the ids of calls that may yet prove to be in another mode
    walkers: np.ndarray | None = None  # of an annealed Gaussian process, for warm-up to begin from


class Trial(NamedTuple):
    """What true calls said of a surrogate that had not been fitted to them."""

    ids: np.ndarray  # of its own draws
    acceptance: float  # of such draws as independent proposals, over the best that noise allows
    error: float  # the standard deviation of log p - log q at them
    blocked: float  # the share that had no value
    missing_mass: tuple[
        float, int
    ]  # summed over the tempered checks; the draws that they stand for
    gap: bool  # the tail checks found mass that it lacks
    passed: bool  # they did not, and every end has been checked


@dataclass(frozen=True, eq=False)
class Unstarted:
    findings: Findings


@dataclass(frozen=True, eq=False)
class WarmUp:
    findings: Findings
    proposal: Proposal
    ends: Record
    chains: np.ndarray  # (chains, n) ids: the history of a surrogate's own move
    began: int  # at this many calls
    spent: int = 0  # on trials. It sets the size of the next round
    trial: Trial | None = None
    stale: bool = False  # there are calls that the surrogate has yet to be fitted to
    expected_error: float = math.inf  # of the next trial


@dataclass(frozen=True, eq=False)
class Sampling:
    """The proposal is frozen."""

    warm_up: WarmUp  # as it ended
    current: np.ndarray  # the id of each chain's current state
    draws: np.ndarray  # (chains, n) ids
    proposals: np.ndarray  # likewise: the points of the paths
    normaliser: tuple[float, float] = (
        math.nan,
        math.nan,
    )  # of the proposal: its log, and the error
    missing_mass: tuple[float, int] = (0.0, 0)  # as in a trial, from the checks since
    gap: bool = False


@dataclass(frozen=True, eq=False)
class Approximation:
    warm_up: WarmUp
    draws: np.ndarray  # (chains, n) ids, of rows that cost no call
    normaliser: tuple[float, float]
    extensions: int = 0


State = Unstarted | WarmUp | Sampling | Approximation


def surrogate_of(state: State) -> Surrogate | None:
    if isinstance(state, Unstarted):
        return None
    return (state if isinstance(state, WarmUp) else state.warm_up).proposal.surrogate
