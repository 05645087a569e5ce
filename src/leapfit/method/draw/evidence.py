"""The evidence: the normaliser of the proposal density, times the mean of the weights `p / q`.

The normaliser costs no true call. It is bridged to from a mixture, whose normaliser is known.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import optimize
from scipy.special import expit, logsumexp

from ...mcmc.tempering import Tempering
from ..learn.proposal import Proposal

_WALKERS, _TRANSITIONS, _MIXTURE_DRAWS = 128, 6, 3_000


def log_normaliser(
    proposal: Proposal, tempering: Tempering, rng: np.random.Generator
) -> tuple[float, float]:
    """Of `proposal.log_density`, with its standard error. The walk must be tuned for it."""
    geometry, mixture, u = proposal.geometry, proposal.walk.mixture, proposal.pool[:_WALKERS]
    # The mixture was fitted to these walkers, so they move on before they are compared with it.
    trail = [u := proposal.transition(u, tempering, rng, 0.3) for _ in range(_TRANSITIONS + 2)]

    def log_ratios(u: np.ndarray) -> np.ndarray:
        ratios = -tempering(proposal.surrogate.energy(u)) - mixture.log_density(u)
        return np.where(geometry.transform.interior(geometry.constrain(u)), ratios, -np.inf)

    drawn, uncut = mixture.place(*mixture.draw_standard(_MIXTURE_DRAWS, rng))
    at_mixture = np.where(uncut, log_ratios(drawn), -np.inf)
    estimate, error = _bridge(at_mixture, np.array([log_ratios(u) for u in trail[2:]]))
    return geometry.zero + estimate, error


def log_evidence(normaliser: tuple[float, float], log_weights: np.ndarray) -> tuple[float, float]:
    """From log p - log q at draws of `q`, with a row for each chain."""
    if not np.isfinite(log_weights).any() or math.isnan(normaliser[0]):
        return math.nan, math.nan
    log_mean = logsumexp(log_weights) - math.log(log_weights.size)
    weights = np.exp(log_weights - log_mean)
    variance = max(weights.var() / weights.size, weights.mean(1).var(ddof=1) / len(weights))
    return float(normaliser[0] + log_mean), math.sqrt(variance + normaliser[1] ** 2)


def _bridge(at_mixture: np.ndarray, at_walkers: np.ndarray) -> tuple[float, float]:
    """Bennett's estimate, from log(q / mixture) at draws of each. Walkers are columns."""
    if not (np.isfinite(at_mixture).any() and np.isfinite(at_walkers).all()):
        return math.nan, math.nan

    def terms(estimate: float) -> tuple[np.ndarray, np.ndarray]:
        odds = estimate + math.log(at_mixture.size / at_walkers.size)
        return expit(at_mixture - odds), expit(odds - at_walkers)

    def imbalance(estimate: float) -> float:
        forward, backward = terms(estimate)
        return forward.sum() - backward.sum()

    low, high = at_walkers.min() - 50, max(at_mixture.max(), at_walkers.max()) + 50
    if not imbalance(low) > 0 > imbalance(high):  # rounding has swallowed the overlap
        return math.nan, math.nan
    estimate = optimize.brentq(imbalance, low, high, maxiter=500)
    forward, backward = terms(estimate)
    # The scatter of the walkers' means allows for their autocorrelation.
    parts = forward, backward.mean(0)
    return estimate, math.sqrt(
        sum(part.var(ddof=1) / part.mean() ** 2 / len(part) for part in parts)
    )
