"""The check of the fit over whole runs, what a design saves, and the errors of `emulate`.

python -m benchmarks.sample_fit [DATA_SETS]
"""

import sys

import numpy as np
from scipy import signal, stats

import leapfit
from leapfit.likelihoods import Normal

from .ledger import measure, publish
from .models import PROBLEMS

TIMES = np.linspace(0, 4, 60)
# The correlation and the size of the true noise, and the `sd` that the likelihood states.
FAULTS = {
    "None": (0, 0.1, 0.1),
    "A correlation of 0.6": (0.6, 0.1, 0.1),
    "Noise stated at half its size": (0, 0.1, 0.05),
}
SIMULATORS, RUNS = ("beats", "lifetimes", "chain", "receptors"), 500


def decay(x):
    return x[0] * np.exp(-x[1] * TIMES)


def check(fault, seed):
    """Whether the check complains, and the share of fresh data in the 90% band of replicates."""
    rho, size, stated = FAULTS[fault]
    shocks = np.random.default_rng(seed).normal(size=(2, 50 + len(TIMES)))
    errors = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)[:, 50:]
    data, fresh = decay([2, 0.8]) + size * errors
    result = leapfit.sample(
        Normal(data, stated), [2, 1], simulator=decay, ess=100, seed=seed, progress=False
    )
    low, high = np.quantile(result.replicates(seed), [0.05, 0.95], axis=(0, 1))
    return bool(result.check_fit()), np.mean((low < fresh) & (fresh < high))


def from_design(problem, runs):
    """New calls of an approximate run, its verdict, and the emulator's coverage at its draws."""
    arguments = PROBLEMS[problem]().arguments
    simulator, priors = arguments["simulator"], [arguments["priors"][n] for n in arguments["slow"]]
    if runs:
        shares = stats.qmc.LatinHypercube(len(priors), rng=0).random(runs).T
        priors = [stats.uniform(p[0], p[1] - p[0]) if isinstance(p, tuple) else p for p in priors]
        points = np.column_stack([p.ppf(each) for p, each in zip(priors, shares, strict=True)])
        arguments["warm_start"] = points, list(map(simulator, points))
    result = leapfit.sample(**arguments, approximate=True, seed=0, progress=False)
    draws = result.draws[:, :20, : len(priors)].reshape(-1, len(priors))
    outputs, errors = result.emulate(draws)
    covered = np.abs(outputs - list(map(simulator, draws))) <= 2 * errors
    return result.n_evals, result.converged, covered.mean()


def main(count=100):
    rows = []
    for fault in FAULTS:
        blamed, held = np.mean([measure(check, fault, seed) for seed in range(count)], axis=0)
        rows.append([fault, f"{blamed:.0%}", f"{held:.1%}"])
    header = ["Fault", f"Complaints in {count} runs", "Fresh data in the 90% band"]
    publish("benchmarks.md", "check of the fit", header, rows)

    rows = []
    for problem in SIMULATORS:
        both = [measure(from_design, problem, runs) for runs in (0, RUNS)]
        calls = [f"{n:,}" + " (unconverged)" * (not converged) for n, converged, _ in both]
        rows.append([problem, *calls, f"{min(covered for *_, covered in both):.1%}"])
    header = ["Model", "Calls", f"With {RUNS} runs given", "Outputs within two stated errors"]
    publish("benchmarks.md", "designs", header, rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
