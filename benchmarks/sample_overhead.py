"""The sampler's own time and memory, compilation included, each run in a fresh process.

python benchmarks/sample_overhead.py
"""

import math
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import leapfit

RUNS = [(8, 4_000), (8, 40_000), (50, 20_000)]


def log_prob(x):
    """Curved and heavy-tailed, so that the surrogate has work to do. It costs microseconds."""
    z = np.r_[x[0], 3 * (x[1] - 0.5 * x[0] ** 2), x[2:]]
    return -0.5 * (10 + len(x)) * math.log1p(z @ z / 10)


def measure(dim, calls):
    began, used = time.perf_counter(), time.process_time()
    result = leapfit.sample(
        log_prob, np.ones(dim), ess=math.inf, max_evals=calls, seed=0, progress=False
    )
    wall, cpu = time.perf_counter() - began, time.process_time() - used
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return (
        f"| {dim} | {calls:,} | {wall:.0f} | {cpu:.0f} | {1e3 * wall / calls:.1f} | {peak:.2f} "
        f"| {result.ess:,.0f} |"
    )


if __name__ == "__main__":
    print("| Parameters | Calls | Seconds | CPU seconds | ms a call | Peak GB | ESS |")
    print("|---|---|---|---|---|---|---|")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for row in pool.map(measure, *zip(*RUNS, strict=True)):
            print(row, flush=True)
