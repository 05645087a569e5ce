"""A decay curve with noisy data, and its posterior by quadrature."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

import leapfit
from leapfit.likelihoods import Normal

TIMES = np.linspace(0, 4, 20)
NOISE = 0.15
DATA = 2 * np.exp(-0.8 * TIMES) + NOISE * np.random.default_rng(0).normal(size=len(TIMES))
GUESS, BOUNDS = [4.0, 3.0], [(0, 10), (0, 10)]
NEAR = [(1.2, 3.0), (0.3, 1.6)]  # holds all of the posterior's mass


def decay(x):
    """Also of points as rows."""
    x = np.asarray(x)
    return x[..., :1] * np.exp(-x[..., 1:2] * TIMES)


def log_density(x):
    """Of points as rows, with no part of leapfit."""
    return stats.norm.logpdf(DATA, decay(x), NOISE).sum(-1)


def fit(simulator=decay, log_prob=None, x0=GUESS, **options):
    defaults = {"bounds": BOUNDS, "ess": 250, "seed": 1, "progress": False}
    log_prob = log_prob or Normal(DATA, sd=NOISE)
    return leapfit.sample(log_prob, x0, simulator=simulator, **defaults | options)


class Truth(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray
    log_evidence: float


def integrate(log_density, box, points=60):
    """By the midpoint rule."""
    low, high = np.array(box, dtype=float).T
    axes = low[:, None] + (high - low)[:, None] * (np.arange(points) + 0.5) / points
    x = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(box))
    values = log_density(x)
    weights = special.softmax(values)
    mean = weights @ x
    log_evidence = special.logsumexp(values) + np.log((high - low) / points).sum()
    return Truth(mean, np.sqrt(weights @ (x - mean) ** 2), log_evidence)


TRUTH = integrate(log_density, NEAR)
