"""Simulation-based calibration: among exact draws, the rank of the true parameter is uniform.

python benchmarks/sample_calibration.py [DATA_SETS]
"""

import sys

import numpy as np
from scipy import stats

import leapfit

TIMES = np.array([0.2, 0.5, 1.0, 2.0, 4.0])
NOISE, DRAWS = 0.15, 39


@np.errstate(over="ignore")  # tail checks try absurd rates
def curve(theta):
    """Saturating growth, with a log-normal rate."""
    return theta[0] * (1 - np.exp(-np.exp(theta[1]) * TIMES))


@np.errstate(over="ignore")
def log_likelihood(theta, data):
    return -0.5 * np.sum(((data - curve(theta)) / NOISE) ** 2)


def simulate(seed):
    """The true parameters, the data, and nearly independent posterior draws."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=2)
    data = curve(truth) + NOISE * rng.normal(size=len(TIMES))
    result = leapfit.sample(
        log_likelihood, [0.0, 0.0], log_prior=lambda theta: -0.5 * theta @ theta, args=(data,),
        ess=200, seed=seed, progress=False,
    )  # fmt: skip
    pooled = result.draws.reshape(-1, 2)
    return truth, data, pooled[np.linspace(0, len(pooled) - 1, DRAWS).astype(int)]


def ranks(truth, data, draws):
    """Of both parameters, and of the likelihood, which shows a wrong joint shape."""
    values = np.array([[*theta, log_likelihood(theta, data)] for theta in (truth, *draws)])
    return (values[1:] < values[0]).sum(0)


def p_values(simulations):
    spread = np.array([ranks(*simulation) for simulation in simulations], dtype=float)
    spread += np.random.default_rng(0).random(spread.shape)
    return stats.kstest(spread / (DRAWS + 1), "uniform").pvalue


def narrowed(simulations, factor):
    """The control."""
    return [(t, y, x.mean(0) + factor * (x - x.mean(0))) for t, y, x in simulations]


if __name__ == "__main__":
    runs = [simulate(seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 200)]
    print("p-values of uniform ranks (amplitude, log rate, likelihood):", p_values(runs).round(3))
    print("the same, with draws narrowed by 30%:", p_values(narrowed(runs, 0.7)).round(6))
