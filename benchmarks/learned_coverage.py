"""Do the intervals of a learned likelihood cover the truth, over data sets drawn from the prior?

python -m benchmarks.learned_coverage [DATA_SETS]
"""

import sys
import warnings

import numpy as np
from scipy import stats

import leapfit

from .ledger import measure, publish

PRIORS = {"source": stats.lognorm(0.7, scale=30), "rate": stats.lognorm(0.5, scale=0.4)}


def counts(x, rng):
    """Of a source that decays. The last ones are often zero."""
    return rng.poisson(x[0] * np.exp(-x[1] * np.arange(6)))


def run(seed):
    """The share of the draws that lie below each true parameter; None if it has not converged."""
    rng = np.random.default_rng([seed, 1])
    truth = np.array([prior.rvs(random_state=rng) for prior in PRIORS.values()])
    with warnings.catch_warnings(action="ignore"):
        result = leapfit.sample(
            leapfit.likelihoods.Learned(counts(truth, rng)), simulator=counts, priors=PRIORS,
            max_evals=250, ess=200, seed=seed, progress=False,
        )  # fmt: skip
    return np.mean(result.draws < truth, axis=(0, 1)) if result.converged else None


if __name__ == "__main__":
    runs = [measure(run, seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 100)]
    ranks, rows = np.array([each for each in runs if each]), []
    for level in 0.5, 0.95:
        held, error = np.mean(abs(ranks - 0.5) < level / 2, 0), np.sqrt(level * (1 - level))
        cells = (f"{share:.0%} ± {error / len(ranks) ** 0.5:.0%}" for share in held)
        rows.append([f"{level:.0%}", f"{len(ranks)} of {len(runs)}", *cells])
    header = ["Interval", "Converged", *(f"Holds `{name}`" for name in PRIORS)]
    publish("benchmarks.md", "coverage", header, rows)
