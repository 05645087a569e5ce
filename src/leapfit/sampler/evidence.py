"""The evidence: the normaliser of the proposal density, times the mean of the weights `p / q`.

The normaliser costs no true call. It is bridged to from Gaussians, whose normaliser is known,
through as many densities between the two as their overlap needs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import optimize
from scipy.special import expit, logsumexp

from ..core.calls import Calls
from ..core.compiled import quick_jit
from ..mcmc.wander import reference_energy, reshape
from ..surrogates.values.chunks import in_chunks
from ..surrogates.values.squares import Frame
from .frames import draw
from .guide import Guide
from .rounds import Context
from .state import Epoch, State
from .walkers import LANES, Walkers

_REFERENCE_DRAWS, _STRIDES_A_RUNG, _MOST_RUNGS = 16_384, 96, 40
_FEWEST_PROPOSALS = 300  # an epoch with fewer adds too little to earn its bridge
_POOREST = 0.15  # quality: below it, a few weights would decide the mean
_PRECISE = 0.04  # nats
_OVERLAP = 0.25  # the effective share of one rung's draws at the next
_MOST_WORK = 4_000_000  # leapfrog steps times parameters, for one normaliser: under a minute


def log_evidence(epochs: Sequence[Epoch], calls: Calls) -> tuple[float, float]:
    """The estimate and its standard error, from the epochs whose normaliser is known."""
    estimates = np.array([_estimate(epoch, calls) for epoch in epochs if epoch.normalised])
    estimates = np.array([pair for pair in estimates if np.isfinite(pair).all()])
    if not len(estimates):
        return math.nan, math.nan
    values, variances = estimates.T
    variance = 1 / np.sum(1 / variances)
    return float(np.average(values, weights=1 / variances)), math.sqrt(variance)


def normalise(state: State, context: Context, calls_left: int) -> State:
    """Find the last epoch's normaliser, once that is worth its time."""
    *older, last = state.epochs
    # While the posterior drifts, the next refit is likely to discredit this epoch.
    lasting = not state.drifting or calls_left < _FEWEST_PROPOSALS
    useful = last.proposals.size >= _FEWEST_PROPOSALS or not any(e.normalised for e in older)
    if last.normaliser or not (lasting and useful and state.qualities[-1] > _POOREST):
        return state
    u = last.guide.surrogate.warp.free(context.calls.points[last.proposals.ravel()])
    last = replace(last, normaliser=_log_normaliser(last.guide, u, context.rng))
    return replace(state, epochs=(*older, last))


def _log_normaliser(
    guide: Guide, proposals: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    """Of the proposal density, with its error. `proposals` are draws from it, in free units.

    Both are NaN if the surrogate is too rugged to bridge to in a bounded time.
    """
    allowance = _MOST_WORK // max(proposals.shape[1], 8)
    estimate, error, left = _climb_rungs(guide, proposals, 1, allowance, rng)
    if error > _PRECISE and left > 0.7 * allowance:
        again, smaller, _ = _climb_rungs(guide, proposals, 4, left, rng)
        if math.isfinite(again):
            return again, smaller
    return estimate, error


def _climb_rungs(
    guide: Guide, proposals: np.ndarray, effort: int, left: int, rng: np.random.Generator
) -> tuple[float, float, int]:
    """The estimate, its error, and what remains of the `left` leapfrog steps."""
    surrogate, walkers = guide.surrogate, Walkers(guide.surrogate, rng)
    reference = partial(_reference_energies, jax.device_put(surrogate.energy.modes.frame))

    def gaps(u: np.ndarray) -> np.ndarray:
        gap = reshape(guide.cool, surrogate.energies(u), np) - in_chunks(reference, u)
        return np.where(surrogate.warp.resolves(u) & ~np.isnan(gap), gap, np.inf)

    u, total, variance = _draw_reference(surrogate.frames, rng)
    share, gait, lower = 0.0, guide.gait, gaps(u)
    for rung in range(_MOST_RUNGS):
        rise = 1 - share if rung == _MOST_RUNGS - 1 else _next_rise(lower, 1 - share, rung == 0)
        share, relief = share + rise, guide.cool._replace(share=share + rise)
        chances = np.exp(-rise * lower - logsumexp(-rise * lower))
        starts = rng.choice(proposals, LANES) if share > 0.999 else rng.choice(u, LANES, p=chances)
        gait, strides = walkers.tune_step(starts, relief, gait), _STRIDES_A_RUNG + 6
        affordable = max(1, left // (4 * strides * gait.steps))
        gait = gait._replace(moves=min(effort * max(2, guide.gait.moves // 6), affordable))
        if (left := left - strides * gait.steps * gait.moves) < 0:
            return math.nan, math.nan, 0
        u = walkers.roam(starts, relief, gait, strides)[6:].reshape(-1, u.shape[1])
        upper = gaps(u)
        step, error = _bridge(rise * lower, rise * upper)
        # Neighbouring bridges share a rung, which at worst doubles the variance.
        total, variance, lower = total + step, variance + 2 * error**2, upper
        if share >= 1 - 1e-12:
            break
    return total, math.sqrt(variance), left


def _estimate(epoch: Epoch, calls: Calls) -> tuple[float, float]:
    assert epoch.normaliser is not None
    guide, ids, (normaliser, error) = epoch.guide, epoch.proposals.ravel(), epoch.normaliser
    log_weights = guide.log_weights(calls.points[ids], calls.values(ids), guide.cool)
    log_mean = logsumexp(log_weights) - math.log(len(ids))
    weights = np.exp(log_weights - log_mean).reshape(epoch.proposals.shape)
    variance = max(weights.var() / weights.size, weights.mean(1).var(ddof=1) / len(weights))
    return guide.surrogate.zero + normaliser + log_mean, variance + error**2


def _draw_reference(
    frames: Sequence[Frame], rng: np.random.Generator
) -> tuple[np.ndarray, float, float]:
    """Draws from the frames' Gaussians, cut to one period; their log-mass, and its variance."""
    count, rows = _REFERENCE_DRAWS // len(frames), []
    for frame in frames:
        u = draw(frame, count, rng)
        rows.append(u[(np.abs(u - frame.centre)[:, frame.angles] < frame.periods / 2).all(1)])
    u = rng.permutation(np.vstack(rows))
    mass = math.log(len(u) / count) + u.shape[1] / 2 * math.log(2 * math.pi)
    return u[: len(u) - len(u) % LANES], mass, 1 / len(u) - 1 / (count * len(frames))


def _next_rise(gaps: np.ndarray, most: float, plentiful: bool) -> float:
    wanted = _OVERLAP * min(len(gaps), _STRIDES_A_RUNG * LANES * (2 if plentiful else 1))
    rise = most
    while rise > 1e-12 and 2 * logsumexp(-rise * gaps) - logsumexp(-2 * rise * gaps) < math.log(
        wanted
    ):
        rise /= 1.5
    return rise


def _bridge(lower: np.ndarray, upper: np.ndarray) -> tuple[float, float]:
    """Bennett's estimate of log(Z_upper / Z_lower), from the energy gaps at draws of each."""

    def terms(ratio: float) -> tuple[np.ndarray, np.ndarray]:
        odds = ratio + math.log(len(lower) / len(upper))
        return expit(-lower - odds), expit(upper + odds)

    def imbalance(ratio: float) -> float:
        forward, backward = terms(ratio)
        return forward.sum() - backward.sum()

    finite = np.r_[lower, upper][np.isfinite(np.r_[lower, upper])]
    ratio = optimize.brentq(imbalance, -finite.max() - 50, -finite.min() + 50, maxiter=500)
    # Each lane is one walker, so the scatter of the lanes' means allows for autocorrelation.
    lanes = [term.reshape(-1, LANES).mean(0) for term in terms(ratio)]
    return ratio, math.sqrt(sum(each.var(ddof=1) / each.mean() ** 2 / LANES for each in lanes))


@quick_jit()
def _reference_energies(frames: Frame, rows: Any) -> Any:
    return jax.vmap(reference_energy, (None, 0))(frames, rows)
