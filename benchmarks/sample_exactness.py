"""Whole default runs against exact quantiles: any bias of adapting, restarting or stopping shows.

python -m benchmarks.sample_exactness [RUNS]
"""

import math
import sys

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats

import leapfit

LEVELS = np.array([0.025, 0.5, 0.975])
LOG_2PI = math.log(2 * math.pi)


def skewed(x):
    return math.log(x[0]) - x[0] + x[1] - math.exp(min(x[1], 700))


def bent(x):
    return -0.5 * (x[0] ** 2 + 16 * (x[1] - x[0] ** 2) ** 2)


def two_modes(x):
    narrow = math.log(0.3 / 0.25) - 2 * ((x[0] - 4) ** 2 + (x[1] - 4) ** 2)
    return np.logaddexp(narrow, math.log(0.7) - 0.5 * ((x[0] + 3) ** 2 + (x[1] + 3) ** 2))


# Each: the function, its options, the log of its integral, and exact distribution functions.
PROBLEMS = {
    "skewed": (
        skewed,
        {"x0": [1, 1], "bounds": [(0, None), (None, None)]},
        0.0,
        lambda a, b: [stats.gamma(2).cdf(a), stats.gumbel_l.cdf(b)],
    ),
    "bent": (
        bent,
        {"x0": [1, 0]},
        LOG_2PI - math.log(4),
        lambda a, b: [stats.norm.cdf(a), stats.norm.cdf(4 * (b - a**2))],
    ),
    "two modes": (
        two_modes,
        {"x0": [[3, 3], [-2, -2]]},
        LOG_2PI,
        lambda *x: [0.3 * stats.norm.cdf(a, 4, 0.5) + 0.7 * stats.norm.cdf(a, -3) for a in x],
    ),
}


def run(problem, seed, narrowing=1.0, **options):
    """Errors of the shares below each quantile. `narrowing` spoils the draws, for a control."""
    log_prob, posed, evidence, ranks = PROBLEMS[problem]
    result = leapfit.sample(log_prob, seed=seed, progress=False, **posed, **options)
    centre = result.draws.mean((0, 1))
    draws = centre + narrowing * (result.draws - centre)
    below = np.array(ranks(*np.moveaxis(draws, -1, 0)))[:, None] < LEVELS[:, None, None]
    return {
        "errors": below.mean((2, 3)) - LEVELS,
        "errors of every fifth": below[..., ::5].mean((2, 3)) - LEVELS,
        "ess": result.ess,
        "ess of every fifth": array_stats.ess(np.moveaxis(draws[:, ::5], -1, 0)).min(),
        "evidence": [result.log_evidence - evidence, result.log_evidence_error],
        "converged": result.converged,
        "calls": result.n_evals,
    }


def summarise(runs):
    """Biases are in standard errors. Scatter is the error made over the error that was stated."""

    def column(name):
        return np.array([each[name] for each in runs])

    def bias(errors):
        return np.abs(errors.mean(0) / errors.std(0, ddof=1)).max() * math.sqrt(len(runs))

    def scatter(suffix):
        stated = np.sqrt(LEVELS * (1 - LEVELS) / column("ess" + suffix)[:, None, None])
        return np.sqrt(np.mean((column("errors" + suffix) / stated) ** 2, axis=0)).max()

    error, stated = column("evidence").T
    return {
        "converged": column("converged").mean(),
        "calls": np.median(column("calls")),
        "bias": bias(column("errors")),
        "scatter": scatter(""),
        "bias of every fifth": bias(column("errors of every fifth")),
        "scatter of every fifth": scatter(" of every fifth"),
        "evidence bias": bias(error),
        "evidence scatter": np.sqrt(np.mean((error / stated) ** 2)),
    }


if __name__ == "__main__":
    from benchmarks.ledger import measure, publish

    count, rows = int(sys.argv[1]) if sys.argv[1:] else 200, []
    for problem in PROBLEMS:
        found = summarise([measure(run, problem, seed) for seed in range(count)])
        converged, calls, *rest = found.values()
        rows.append(
            [
                problem,
                f"{converged * count:.0f} of {count}",
                f"{calls:,.0f}",
                *(f"{x:.2f}" for x in rest),
            ]
        )
    publish("benchmarks.md", "exactness", ["Posterior", *map(str.capitalize, found)], rows)
