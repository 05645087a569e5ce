"""The first calls, which show whether the simulator works, and draws new random numbers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from ...core.calls import SEARCH
from ...core.errors import ModelError
from ..context import Asking, Batch, Context
from ..start.guesses import describe_failure

_REPEATS, _OTHERS, _MOST_FAILED = 12, 8, 60
TRIAL_CALLS = _MOST_FAILED + _REPEATS  # at most
_MOST_PER_COPY, _PROOF = 12.0, 20.0  # nats against chance: from one copy, and from all

_OWN_NUMBERS = (
    "Give the simulator an argument `rng`, and draw from that alone. A program gets its own seed "
    "through {seed}, and a Sampler's request has one as request.seed."
)
_NOT_RANDOM = (
    "The simulator gave the same outputs whenever a call was repeated, so there is no likelihood "
    "to learn. If it is not random, describe the noise of your measurements with a ready "
    "likelihood: Normal, LogNormal, StudentT, Poisson or NegativeBinomial. If it is meant to be "
    f"random, it sets the same seed in every call. {_OWN_NUMBERS}"
)
_SHARED_NUMBERS = (
    "Several calls at one point gave the very same outputs, while others differed. So the "
    "simulator repeats its random numbers, as when each worker starts from the same seed. "
    f"{_OWN_NUMBERS}"
)


def try_simulator(
    x: np.ndarray, read: Callable[[np.ndarray], np.ndarray], context: Context
) -> Asking[None]:
    """At draws `x` of the prior. `read` gives the outputs of calls, with NaN for a failure."""
    centre = x[np.argmin(np.sum(((x - np.median(x, axis=0)) / x.std(0)) ** 2, axis=1))]
    # The repeats come first, while workers with one seed are still in step.
    ids = yield Batch(np.vstack([np.tile(centre, (_REPEATS, 1)), x[:_OTHERS]]), SEARCH)
    failures = context.calls.failures
    if all(id in failures for id in ids):
        ids = np.r_[ids, (yield Batch(x[_OTHERS : _MOST_FAILED - _REPEATS], SEARCH))]
    if all(id in failures for id in ids):
        raise ModelError(
            f"The simulator failed in all of its first {len(ids)} calls, at draws of the prior. "
            f"Mend it, or narrow the prior. {describe_failure(failures[ids[0]])}"
        )
    worked = np.array([id not in failures for id in ids])
    repeats, others = read(ids[:_REPEATS][worked[:_REPEATS]]), ids[_REPEATS:][worked[_REPEATS:]]
    if len(np.unique(repeats, axis=0)) > 1:
        if _evidence_of_copies(repeats, read(others)) > _PROOF:
            raise ModelError(_SHARED_NUMBERS)
    elif len(np.unique(np.vstack([repeats, read(others)]), axis=0)) > 1:
        # At the centre it may be certain by nature, as an epidemic that cannot start is.
        others = np.resize(others, _REPEATS)
        again = read((yield Batch(context.calls.points[others], SEARCH)))
        if np.all(np.isclose(again, read(others), rtol=1e-9, atol=0) | np.isnan(again)):
            raise ModelError(_NOT_RANDOM)


def require_variation(outputs: np.ndarray) -> None:
    """Of all the simulations from the prior."""
    if not np.ptp(outputs, axis=0).any():
        raise ModelError(
            f"The simulator gave the very same outputs in all {len(outputs):,} calls at draws of "
            "the prior, so there is nothing to learn. Check that it uses its parameters and its "
            "random numbers, or narrow the prior to where something happens."
        )


def _evidence_of_copies(repeats: np.ndarray, others: np.ndarray) -> float:
    """In nats, against the identical rows among `repeats` being so by chance.

    Counts do agree by chance, and runs of one value, such as the zeros after an extinction, agree
    as a whole. So each distinct value of a row counts once, and less if other rows have it too.
    """
    rows, counts = np.unique(repeats, axis=0, return_counts=True)
    known = np.unique(np.vstack([rows, others]), axis=0)
    # Values that are no small fractions may still lie on a grid, as logarithms of counts do.
    gaps = np.diff(np.sort(known, axis=0), axis=0)
    cells = np.where((known % 1 == 0).all(0), 1.0, np.where(gaps > 0, gaps, np.inf).min(0))
    by_grid = np.fmin(cells / (2 * repeats.std(0)), 1)
    total = 0.0
    for row, count in zip(rows[counts > 1], counts[counts > 1], strict=True):
        chances = np.maximum(by_grid, (np.sum(known == row, axis=0) - 1) / len(known))
        distinct = np.unique(row, return_index=True)[1]
        surprise = -np.log(chances[distinct] + 1e-300).sum()
        if not (others == row).all(1).any():
            total += (count - 1) * min(surprise, _MOST_PER_COPY)
    # Less the log of the number of ways to sort the calls into groups of these sizes.
    orders = special.gammaln(np.r_[counts, np.bincount(counts)] + 1).sum()
    return total - special.gammaln(len(repeats) + 1) + orders
