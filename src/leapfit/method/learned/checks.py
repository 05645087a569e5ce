"""The evidence that `converged` needs, from fresh simulations around the posterior.

The ranks are those of simulation-based calibration (Talts and others, 2018), with the proposal for
a prior. Each true parameter is one of the pool that it is ranked in, so under the true likelihood
its rank is exactly uniform, however small the pool.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from ..context import Context
from .likelihood import Likelihood
from .networks import FOLDS
from .posterior import Proposal

FEWEST_FRESH = 30
_POOL = 1_000
_FALSE_ALARM = 0.005  # of each kind of check, over all parameters
_HARMLESS = 0.2  # a shift in standard deviations, or the log of a ratio of widths
_LEAST_HELD = 0.85  # of the fresh simulations, by a region that should hold 0.9
_MOST_DISAGREEMENT = 0.35  # standard deviations
_MOST_CHANGE = 1.0  # as `_HARMLESS`, of the posterior by the last simulations


class Evidence(NamedTuple):
    doubts: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def check(
    likelihood: Likelihood, proposal: Proposal, x: np.ndarray, outputs: np.ndarray,
    observed: np.ndarray, context: Context,
) -> Evidence:  # fmt: skip
    """Of a likelihood that has not seen these simulations, which were drawn from `proposal`."""
    fresh = np.flatnonzero(likelihood.describes(outputs))
    if len(fresh) < FEWEST_FRESH:
        return Evidence(
            (f"Only {len(fresh)} fresh simulations were there to check the likelihood.",)
        )
    pool = np.vstack([x, proposal.draw(_POOL, context)])
    forecast, base = likelihood.base.forecast(pool), likelihood.base
    places = context.problem.space.offset(pool, context.problem.space.centre(pool))
    ranks, own, least = [], [], []
    for i in fresh:
        log_weights, misfits = likelihood.at(forecast, outputs[i])
        weights, is_below = special.softmax(log_weights), places < places[i]
        ranks.append(weights @ is_below + weights[i] * context.rng.random(x.shape[1]))
        own.append(misfits[i])
        least.append(misfits.min())
    held = int(np.sum(np.array(own) <= likelihood.misfit_bound))
    doubts = _miscalibrated(np.array(ranks), context.problem.space.names)
    if stats.binom.cdf(held, len(fresh), _LEAST_HELD) < _FALSE_ALARM:
        doubts += (
            f"The learned likelihood predicts fresh simulations badly: its 90% region holds "
            f"{held / len(fresh):.0%} of them.",
        )
    misfit, worst = likelihood.at(forecast, observed)[1].min(), max(least)
    by_chance = stats.chi2.isf(_FALSE_ALARM, len(base.mean.whitening))
    is_strange = misfit > max(by_chance, worst + (worst - np.median(least)) / 2)
    faults = (_unreachable(outputs[fresh], observed),) * bool(is_strange)
    covered = np.mean(np.abs(np.array(ranks) - 0.5) < 0.45)
    visible = max(_threshold(x.shape[1]) / math.sqrt(len(fresh)), _HARMLESS)
    note = (
        f"Checked on {len(fresh):,} fresh simulations near the posterior: the likelihood's 90% "
        f"region held {held / len(fresh):.0%} of them, 90% intervals held {covered:.0%} of their "
        f"parameters, and {np.mean(np.array(least) >= misfit):.0%} were fitted worse than the "
        f"data. These are averages over simulations. They cannot see a bias under {visible:.1f} "
        "standard deviations, intervals that are wide because the outputs were not fully used, "
        "wrong weights of separate modes, or a mode that no simulation came near."
    )
    return Evidence(doubts, faults, (note,))


def unsettled(before: np.ndarray, after: np.ndarray, context: Context) -> tuple[str, ...]:
    """From particles of the posterior that was checked, and of the one that is given."""
    space = context.problem.space
    both = [space.offset(x, space.centre(after)) for x in (before, after)]
    # Quantiles would jump between modes as their weights change a little.
    shifts = np.abs(both[0].mean(0) - both[1].mean(0)) / both[1].std(0)
    changes = np.maximum(shifts, 2 * np.abs(np.log(both[0].std(0) / both[1].std(0))))
    if changes.max() <= _MOST_CHANGE:
        return ()
    return (
        f"The last simulations still changed the posterior of {space.names[changes.argmax()]}.",
    )


def disagreement(
    likelihood: Likelihood, x: np.ndarray, observed: np.ndarray, context: Context
) -> tuple[str, ...]:
    """Between the networks of the folds, at particles `x` of the posterior.

    The ranks average over many data sets. This sees an error that is peculiar to the user's.
    """
    space, values = context.problem.space, likelihood(x, observed)
    places = space.offset(x, space.centre(x))
    means = [
        special.softmax(likelihood.of_fold(fold)(x, observed) - values) @ places
        for fold in range(FOLDS)
    ]
    errors = np.std(means, axis=0, ddof=1) / places.std(0)
    if errors.max() <= _MOST_DISAGREEMENT:
        return ()
    return (
        f"Likelihoods that are learned from different parts of the simulations disagree about the "
        f"mean of {space.names[errors.argmax()]}, by {errors.max():.1f} standard deviations.",
    )


def _threshold(dim: int) -> float:
    return float(stats.norm.isf(_FALSE_ALARM / (2 * dim)))


def _miscalibrated(ranks: np.ndarray, names: tuple[str, ...]) -> tuple[str, ...]:
    """Errors that are beyond chance, and large enough to matter."""
    count, dim = ranks.shape
    scores, limit = special.ndtri(ranks.clip(1e-3, 1 - 1e-3)), _threshold(dim) / math.sqrt(count)
    shifts, widths = scores.mean(0), np.log(scores.std(0))
    found = []
    if abs(shifts[i := np.abs(shifts).argmax()]) > max(limit, _HARMLESS):
        found.append(
            f"On fresh simulations, the posterior of {names[i]} is too "
            f"{'low' if shifts[i] > 0 else 'high'} by {abs(shifts[i]):.1f} standard deviations."
        )
    if abs(widths[i := np.abs(widths).argmax()]) > max(limit / math.sqrt(2), _HARMLESS):
        found.append(
            f"On fresh simulations, the posterior of {names[i]} is "
            f"{math.exp(abs(widths[i])):.1f} times too {'narrow' if widths[i] > 0 else 'wide'}."
        )
    return tuple(found)


def _unreachable(outputs: np.ndarray, observed: np.ndarray) -> str:
    low, high = outputs.min(0), outputs.max(0)
    beyond = np.maximum(low - observed, observed - high) / (high - low + 1e-300)
    i = beyond.argmax()
    example = (
        f"datum {i + 1} is {observed[i]:.4g}, and the nearest simulations gave {low[i]:.4g} to "
        f"{high[i]:.4g}"
        if beyond[i] > 0
        else "each datum is within their range, but not the pattern of the data"
    )
    return (
        f"No simulation comes near the data: {example}. The draws then mean nothing. Check the "
        "units and the order of the data, widen the prior, or let the simulator add the noise of "
        "measurement."
    )
