"""Records that pass between the layers."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


class Request(NamedTuple):
    """A point that the sampler wants evaluated. `seed` is for a model that draws random numbers."""

    id: int
    point: np.ndarray
    seed: int


@dataclass(frozen=True, eq=False)
class Failure:
    """A call that gave no usable value.

    `kind` is "exception", "nan", "inf", "timeout" or "crash".
    """

    point: np.ndarray
    kind: str
    message: str
    traceback: str = field(default="", repr=False)


class Answer(NamedTuple):
    """What came of one request. `value` is NaN exactly when there is a `failure`."""

    id: int
    value: float
    blob: Any = None
    failure: Failure | None = None
    seconds: float = 0.0
    outputs: Any = None  # of a simulator: an array, or a dict of arrays
    axes: Any = None  # the labels that those had: `Axes`, or a dict of them


class Limits(NamedTuple):
    """When to stop: at `ess` effective draws, or after `max_evals` calls."""

    ess: float
    max_evals: int
    approximate: bool = False  # the surrogate's own draws will do


@dataclass(frozen=True, eq=False)
class Report:
    """What a sampling method has to show at the end of a round."""

    draws: np.ndarray  # (chains, n): the id of the call behind each kept draw
    acceptance: float = math.nan
    doubts: tuple[str, ...] = ()  # bar convergence until more calls lift them
    faults: tuple[str, ...] = ()  # bar convergence, and more calls will not help
    notes: tuple[str, ...] = ()
    hopeless: bool = False  # the run should end now; `faults` says why
    log_evidence: float = math.nan
    log_evidence_error: float = math.nan
    exact: bool = True  # False if the draws are the surrogate's
    surrogate_error: float = math.nan  # the SD of log p - log q, on calls that q was not fitted to
    searched: bool | None = None  # whether the whole prior was searched for modes, if that is known
    learned: bool = False  # the likelihood is learned from a random simulator

    @classmethod
    def empty(cls, chains: int) -> Report:
        return cls(np.empty((chains, 0), dtype=np.int64))


def ess_of_repeats(ids: np.ndarray) -> float:
    """The effective size of draws that are independent, but for those that share an id."""
    repeats = np.unique(ids, return_counts=True)[1]
    return float(repeats.sum() ** 2 / max(repeats @ repeats, 1))
