"""What a check must do.

A surrogate that is too narrow makes only good proposals, and all chains share it, so neither the
acceptance nor R-hat shows the fault. A check plans true calls where the chains do not go, and
judges the surrogate by them.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from ...core.settings import Settings

MISSING_MASS, GOES_ON, LOST_RIDGE = "missing-mass", "goes-on", "lost-ridge"


class Errors(NamedTuple):
    """Of the surrogate, at the calls of one check."""

    ids: np.ndarray
    excess: np.ndarray  # log p - log q, less its usual value; -inf where a call had no value
    scatter: float  # of that, at the surrogate's own draws


class Finding(NamedTuple):
    code: str  # what is wrong, if it has not passed
    size: float  # of the fault that was seen, where 1 is the most that may pass
    calls: int
    suspect: int | None = None  # the id of a call that may be at the foot of another mode
    heavy: tuple[int, ...] = ()  # the ids of calls that each stand for much mass that it lacks
    traced: tuple[int, ...] = ()  # the ids of calls along a ridge, from one end to the other

    @property
    def passed(self) -> bool:
        return self.size <= 1

    def pooled(self, other: Finding) -> Finding:
        """With a later one of the same check, on the same surrogate."""
        calls = self.calls + other.calls
        size = (self.size * self.calls + other.size * other.calls) / max(calls, 1)
        return other._replace(size=size, calls=calls)


class Check(Protocol):
    """Each has a class method `plan`, which makes it from a proposal."""

    @property
    def u(self) -> np.ndarray:
        """The points to call, in unconstrained coordinates."""

    def judge(self, errors: Errors, settings: Settings) -> Finding: ...


def missing_mass(log_shares: np.ndarray, errors: Errors, settings: Settings) -> Finding:
    """The posterior mass that the surrogate underrates, by importance sampling.

    `log_shares` is the log of the surrogate's own mass that each call stands for.
    """
    underrated = errors.excess > settings.underrated + 2.5 * errors.scatter
    sizes = np.exp(np.minimum(log_shares + errors.excess, 10)) / settings.missing_mass
    heavy = tuple(errors.ids[underrated & (sizes > 1)].tolist())
    return Finding(MISSING_MASS, float(sizes[underrated].sum()), len(errors.ids), heavy=heavy)
