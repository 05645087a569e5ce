"""Peak memory and CPU time with long outputs, each run in a fresh process and without a store.

python benchmarks/long_outputs.py [NUMBERS A CALL ...]
"""

import math
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import leapfit
from leapfit.likelihoods import Normal

SIZES, CALLS = (10_000, 100_000), 2_000
TRUTH = np.array([2.0, 0.8, 0.3])


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure(size):
    times = np.linspace(0, 5, size)

    def decay(x):
        return x[0] * np.exp(-x[1] * times) + x[2]

    data = decay(TRUTH) + 0.2 * np.random.default_rng(0).normal(size=size)
    began = time.process_time()
    result = leapfit.sample(
        Normal(data, sd="x[3]"), [1, 1, 0, 1], simulator=decay, slow=[0, 1, 2],
        bounds=[(0, 10), (0, 10), (-5, 5), (0, 5)], ess=math.inf, max_evals=CALLS, seed=0,
        progress=False,
    )  # fmt: skip
    sampled, peak = time.process_time(), peak_gigabytes()
    result.summary()
    result.plot_predictions(x=times)
    with tempfile.TemporaryDirectory() as folder:
        result.report(Path(folder) / "run.html")
    np.testing.assert_array_equal(result.outputs[3, -1], decay(result.draws[3, -1]))
    result.outputs.mean(axis=(0, 1))
    return (
        f"| {size:,} | {result.n_evals:,} | {result.ess:,.0f} | {sampled - began:.0f} | {peak:.2f} "
        f"| {time.process_time() - sampled:.0f} | {peak_gigabytes():.2f} |"
    )


if __name__ == "__main__":
    print("| Numbers a call | Calls | ESS | CPU s | Peak GB | CPU s to show it | Peak GB then |")
    print("|---|---|---|---|---|---|---|")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for row in pool.map(measure, list(map(int, sys.argv[1:])) or SIZES):
            print(row, flush=True)
