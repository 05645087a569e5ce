"""How busy 16 workers are over a whole run, for leapfit and for emcee.

python benchmarks/runs_busy.py [PARAMETERS]

The model sleeps for a log-normal time, so two cores are enough.
"""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import emcee
import numpy as np

import leapfit

WORKERS, MEAN_SECONDS, SIGMA = 16, 0.5, 0.5


def slow_banana(x):
    seconds = np.random.default_rng().lognormal(np.log(MEAN_SECONDS) - SIGMA**2 / 2, SIGMA)
    time.sleep(seconds)
    z = np.r_[x[0] / 10, x[1] - 0.03 * (x[0] ** 2 - 100), x[2:]]
    return -0.5 * z @ z, seconds


def report(name, slept, wall):
    print(
        f"{name}: {slept.sum() / WORKERS / wall:.1%} busy, {slept.size:,} calls in {wall:.0f} s "
        f"(load average {os.getloadavg()[0]:.1f})",
        flush=True,
    )


def measure_leapfit(dim, seed):
    began, cpu = time.time(), time.process_time()
    result = leapfit.sample(slow_banana, np.ones(dim), workers=WORKERS, seed=seed, progress=False)
    wall, calls = time.time() - began, result.calls()
    report("leapfit", calls["blob"].to_numpy(), wall)
    # The sampler thinks while no call is in flight.
    ends = (calls["finished"] - calls["finished"].min()).dt.total_seconds().to_numpy()
    order = np.argsort(starts := ends - calls["seconds"].to_numpy())
    covered = np.maximum.accumulate(ends[order])
    in_flight = np.sum(covered - np.maximum(starts[order], np.r_[starts.min(), covered[:-1]]))
    print(
        f"  no call in flight for {wall - in_flight:.0f} s; the sampler used "
        f"{time.process_time() - cpu:.0f} s of CPU; converged: {result.converged}"
    )


def measure_emcee(dim, walkers, steps):
    slept = []

    def counted(x):
        value, seconds = slow_banana(x)
        slept.append(seconds)
        return value

    with ThreadPoolExecutor(WORKERS) as pool:
        sampler = emcee.EnsembleSampler(walkers, dim, counted, pool=pool)
        began = time.time()
        sampler.run_mcmc(np.random.default_rng(1).normal(size=(walkers, dim)), steps)
    report(f"emcee, {walkers} walkers", np.array(slept), time.time() - began)


if __name__ == "__main__":
    dim = int(sys.argv[1]) if sys.argv[1:] else 8
    spawn = multiprocessing.get_context("spawn")
    for seed in range(3):
        # A fresh process each time, so that every run pays for compiling.
        (run := spawn.Process(target=measure_leapfit, args=(dim, seed))).start()
        run.join()
    measure_emcee(dim, walkers=max(2 * WORKERS, 2 * dim), steps=20)
    measure_emcee(dim, walkers=8 * WORKERS, steps=6)
