"""The time of one fit, on the CPU and on a GPU if JAX finds one.

python -m benchmarks.fit_speed [ROWS COLUMNS]     by default, a million rows of 32 columns
"""

import sys
import time

import jax
import numpy as np

import leapfit

from .ledger import measure, publish


def bent_chain(count, columns, rng):
    """Two lobes in the first column, and each later one bent round the one before."""
    rows = rng.normal(size=(count, columns))
    rows[:, 0] += rng.choice([-2, 2], count)
    for i in range(1, columns):
        rows[:, i] = 2 * np.sin(rows[:, i - 1]) + 0.5 * rows[:, i]
    return rows


def timed_fit(device, count, columns):
    """Seconds on the clock to fit, and to score 100,000 fresh rows; and their mean score."""
    rng = np.random.default_rng(0)
    rows, fresh = bent_chain(count, columns, rng), bent_chain(100_000, columns, rng)
    with jax.default_device(jax.devices(device)[0]):
        began = time.perf_counter()
        model = leapfit.fit(rows, seed=0, progress=False)
        fitted = time.perf_counter()
        score = model.log_pdf(fresh).mean()
    return [f"{fitted - began:.0f}", f"{time.perf_counter() - fitted:.1f}", f"{score:.3f}"]


if __name__ == "__main__":
    shape = [*map(int, sys.argv[1:])] or [1_000_000, 32]
    devices = dict.fromkeys(["cpu", jax.default_backend()])
    rows = [[one, *measure(timed_fit, one, *shape, fresh_process=True)] for one in devices]
    header = ["Device", "Seconds to fit", "Seconds to score", "Mean log-density"]
    publish("benchmarks.md", "fit speed", header, rows)
