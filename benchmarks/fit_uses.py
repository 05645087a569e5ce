"""How well a fitted density serves: its tail probabilities, and the density of a run.

python -m benchmarks.fit_uses [tails] [run]
"""

import sys
import time
import warnings

import numpy as np
from scipy.stats import norm
from sklearn import datasets
from sklearn.model_selection import train_test_split
from statsmodels.datasets import anes96

import leapfit

SPLITS = 10
TABLES = {
    "breast_cancer": lambda: datasets.load_breast_cancer().data,
    "diabetes": lambda: datasets.load_diabetes(scaled=False).data,
    "anes96": lambda: anes96.load_pandas().data,
}


def tails():
    """The share of fresh rows that are flagged at 5%, and that fall below the training rows' 5%."""
    for name, load in TABLES.items():
        shares = []
        for seed in range(SPLITS):
            rows, fresh = train_test_split(load(), test_size=0.3, random_state=seed)
            with warnings.catch_warnings(action="ignore"):  # of rounded columns
                model = leapfit.fit(rows, seed=seed, progress=False)
            is_low = model.log_pdf(fresh) < np.quantile(model.log_pdf(rows), 0.05)
            shares.append([np.mean(model.tail_probability(fresh) < 0.05), is_low.mean()])
        (flagged, naive), error = np.mean(shares, 0), np.std(shares, 0, ddof=1)[0] / SPLITS**0.5
        print(f"{name}: {flagged:.1%} ± {error:.1%}; by training scores, {naive:.1%}", flush=True)


def banana(x):
    """Haario's strongly twisted Gaussian in eight parameters, normalised."""
    first, second, rest = x[..., 0], x[..., 1], x[..., 2:]
    bent = norm.logpdf(first, 0, 10) + norm.logpdf(second, 0.1 * (first**2 - 100))
    return bent + norm.logpdf(rest).sum(-1)


def run():
    """The KL divergence from the truth, with the run's true values and without."""
    fresh = np.random.default_rng(1).normal(size=(50_000, 8)) * [10, *[1] * 7]
    fresh[:, 1] += 0.1 * (fresh[:, 0] ** 2 - 100)
    result = leapfit.sample(banana, np.ones(8), seed=0, progress=False)
    print(result)
    for name, make in {
        "result.density()": lambda: result.density(progress=False),
        "fit(draws)": lambda: leapfit.fit(result.draws.reshape(-1, 8), seed=0, progress=False),
    }.items():
        began = time.process_time()
        model, seconds = make(), time.process_time() - began
        gaps = banana(fresh) - model.log_pdf(fresh)
        error = np.hypot(gaps.std() / len(gaps) ** 0.5, model.normaliser_error)
        print(f"{name}: KL {gaps.mean():.3f} ± {error:.3f}, in {seconds:.0f} CPU s", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["tails", "run"]:
        {"tails": tails, "run": run}[part]()
