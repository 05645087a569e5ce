"""What workers and the store add to each call, and how long a store of a million takes to open.

python benchmarks/runs_overhead.py
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import leapfit
from leapfit.core.calls import SAMPLING, Calls
from leapfit.core.problem import Problem
from leapfit.core.records import Limits, Report
from leapfit.results.verdict import judge
from leapfit.store.codec import fields_of
from leapfit.store.saved import Progress
from leapfit.store.writer import open_store

DIM, MILLION, REPEATS = 10, 1_000_000, 3


def timed(work):
    """Wall and CPU seconds, children included, and what the work returns."""

    def cpu():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, used = time.perf_counter(), cpu()
    outcome = work()
    return time.perf_counter() - began, cpu() - used, outcome


def per_call(store, keep=False, **settings):
    """Milliseconds for each call of a whole run, the workers' start included: the best of three."""
    times = []
    for _ in range(REPEATS):
        store.unlink(missing_ok=True)
        *seconds, result = timed(
            lambda: leapfit.sample(
                lambda x: -0.5 * x @ x, np.ones(2), ess=3000, seed=1, progress=False,
                store=store if keep else None, **settings,
            )
        )  # fmt: skip
        times.append(1e3 * np.array(seconds) / result.n_evals)
    return np.min(times, axis=0)


def write_million(path):
    """Independent draws with a blob each, written as a run would write them."""
    problem, calls = Problem.parse(np.zeros(DIM), seed=1), Calls(DIM)
    ids = calls.reserve(MILLION, SAMPLING)
    calls.points[:] = np.random.default_rng(1).normal(size=(MILLION, DIM))
    calls.rows["log_prob"], calls.rows["called"] = -0.5 * np.sum(calls.points**2, 1), True
    calls.blobs = dict(enumerate(calls.points[:, 0].tolist()))
    report = Report(ids.reshape(problem.chains, -1))
    verdict = fields_of(judge(problem.space, calls, Report(report.draws[:, :100]), 1000))
    progress = Progress(MILLION, report, verdict, Limits(1000, MILLION), True)
    with open_store(path) as store:
        store.save(problem, progress, "", calls)
        store.add(calls, range(MILLION))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "run.db")
        bare = per_call(store)
        for name, settings in {
            "2 workers": {"workers": 2},
            "the store": {"keep": True},
            "1 worker and the store": {"timeout": 60, "keep": True},
            "2 workers and the store": {"workers": 2, "keep": True},
        }.items():
            wall, cpu = per_call(store, **settings) - bare
            print(f"{name}: {wall:.2f} ms a call ({cpu:.2f} ms of CPU)", flush=True)

        write_million(store := Path(folder, "million.db"))
        code = f"import sys, leapfit; assert leapfit.load(sys.argv[1]).n_evals == {MILLION}"
        wall, cpu, _ = timed(
            lambda: subprocess.run([sys.executable, "-c", code, store], check=True)
        )
        print(
            f"a million calls ({store.stat().st_size / 1e6:.0f} MB) open in a fresh process in "
            f"{wall:.1f} s ({cpu:.1f} s of CPU); load average {os.getloadavg()[0]:.1f}"
        )
