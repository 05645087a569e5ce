"""Ridges that bend away from any guess at where they go: is a claim of convergence ever false?

python -m benchmarks.sample_ridges [SEEDS]
"""

import sys
from functools import cache

import numpy as np

import leapfit

# The first parameter is a unit normal. Each later one is normal about a function of those before.
RIDGES = {
    "sine": [
        (lambda a: np.sin(2 * a), 1 / 4),
        (lambda a, b: a * b, 1 / 4),
        (lambda a, b, c: c**2, 1 / 2),
    ],
    "hook": [(lambda a: a**3 / 4 - a, 1 / 10), (lambda a, b: np.exp(-b * b), 1 / 10)],
    "helix": [(lambda a: np.cos(1.5 * a), 1 / 8), (lambda a, b: np.sin(1.5 * a), 1 / 8)],
    "elbow": [
        (lambda a: np.logaddexp(0, 6 * (a - 1.2)) / 2, 1 / 20),
        (lambda a, b: np.tanh(a + b), 1 / 10),
    ],
}
BOUNDS = [(-10, 10), (-30, 30), (-10, 10), (-10, 80)]


def log_prob(x, ridge):
    misfits = [(x[i] - mean(*x[:i])) / sd for i, (mean, sd) in enumerate(RIDGES[ridge], start=1)]
    return -0.5 * (x[0] ** 2 + np.dot(misfits, misfits))


@cache
def truth(ridge):
    """The mean, the variance, and the standard deviation of one draw's squared deviation."""
    columns = list(np.random.default_rng(0).normal(size=(len(RIDGES[ridge]) + 1, 1_000_000)))
    for i, (mean, sd) in enumerate(RIDGES[ridge], start=1):
        columns[i] = mean(*columns[:i]) + sd * columns[i]
    x = np.transpose(columns)
    return x.mean(0), x.var(0), ((x - x.mean(0)) ** 2).std(0)


def run(ridge, seed, **options):
    """`worst` is the largest error of a variance, in standard errors at the stated ESS."""
    mean, variance, scatter = truth(ridge)
    result = leapfit.sample(
        log_prob, np.ones(len(mean)), args=(ridge,), bounds=BOUNDS[: len(mean)], max_evals=15_000,
        seed=seed, progress=False, **options,
    )  # fmt: skip
    found = np.mean((result.draws - mean) ** 2, axis=(0, 1)) if result.draws.size else 0 * mean
    worst = np.abs((found - variance) / scatter).max() * np.sqrt(result.ess)
    return {
        "converged": result.converged,
        "calls": result.n_evals,
        "worst": worst,
        "ratios": found / variance,
    }


if __name__ == "__main__":
    from benchmarks.ledger import measure, publish

    seeds, rows = range(int(sys.argv[1]) if sys.argv[1:] else 20), []
    for ridge in RIDGES:
        claims = [found for seed in seeds if (found := measure(run, ridge, seed))["converged"]]
        calls, worst, ratios = (
            np.array([each[key] for each in claims]) for key in ("calls", "worst", "ratios")
        )
        rows.append(
            [
                ridge,
                f"{len(claims)} of {len(seeds)}",
                f"{np.median(calls):,.0f}",
                f"{worst.max():.1f}",
                f"{ratios.mean(0).min():.2f}",
                f"{((ratios.mean(0) - 1) / ratios.std(0, ddof=1)).min() * len(ratios) ** 0.5:.1f}",
            ]
        )
    header = [
        "Ridge",
        "Converged",
        "Median calls",
        "Worst variance, in standard errors",
        "Least mean variance, over the truth",
        "Least, in standard errors of that mean",
    ]
    publish("benchmarks.md", "ridges", header, rows)
