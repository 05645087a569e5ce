"""Do the intervals of a learned likelihood cover the truth, over data sets drawn from the prior?

python -m benchmarks.learned_coverage [DATA_SETS]
"""

import sys
import warnings

import numpy as np
from scipy import special, stats

import leapfit

from .ledger import measure, publish

PRIORS = {"source": stats.lognorm(0.7, scale=30), "rate": stats.lognorm(0.5, scale=0.4)}


def counts(x, rng):
    """Of a source that decays. The last ones are often zero."""
    return rng.poisson(x[0] * np.exp(-x[1] * np.arange(6)))


def drawn(seed):
    """True parameters, and their data."""
    rng = np.random.default_rng([seed, 1])
    truth = np.array([prior.rvs(random_state=rng) for prior in PRIORS.values()])
    return truth, counts(truth, rng)


def exact(seed):
    """As `run`, from the true likelihood on a grid. It shows the luck of these data sets."""
    (truth, data), scores = drawn(seed), np.linspace(-4.5, 4.5, 300)
    grids = np.meshgrid(*(prior.ppf(special.ndtr(scores)) for prior in PRIORS.values()))
    means = grids[0][..., None] * np.exp(-grids[1][..., None] * np.arange(len(data)))
    log_prior = -np.add.outer(scores**2, scores**2) / 2
    weights = special.softmax(log_prior + np.log(means) @ data - means.sum(-1))
    return [weights[grid < value].sum() for grid, value in zip(grids, truth, strict=True)]


def run(seed):
    """The share of the draws that lie below each true parameter; None if it has not converged."""
    truth, data = drawn(seed)
    with warnings.catch_warnings(action="ignore"):
        result = leapfit.sample(
            leapfit.likelihoods.Learned(data), simulator=counts, priors=PRIORS,
            max_evals=250, ess=200, seed=seed, progress=False,
        )  # fmt: skip
    return np.mean(result.draws < truth, axis=(0, 1)) if result.converged else None


if __name__ == "__main__":
    runs = [measure(run, seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 100)]
    kept, rows = [seed for seed, each in enumerate(runs) if each], []
    ranks = np.array([[runs[seed], exact(seed)] for seed in kept])
    for level in 0.5, 0.95:
        held = np.mean(abs(ranks - 0.5) < level / 2, axis=0)
        cells = (f"{ours:.0%} ({true:.0%})" for ours, true in held.T)
        error = np.sqrt(level * (1 - level) / len(kept))
        rows.append([f"{level:.0%} ± {error:.0%}", f"{len(kept)} of {len(runs)}", *cells])
    header = ["Interval", "Converged", *(f"Holds `{name}`" for name in PRIORS)]
    publish("benchmarks.md", "coverage", header, rows)
