"""One aquifer on ever finer meshes: do the calls grow with the number of cells?

python -m benchmarks.fields [SIDE ...]
"""

import resource
import sys
import time

import numpy as np
from scipy import sparse, stats
from scipy.linalg import solveh_banded
from scipy.spatial.distance import cdist

import leapfit

from .ledger import measure, publish

WELLS = np.array([0.2, 0.4, 0.6, 0.8])  # along each side of the unit square
NOISE = 0.02


def centres(side):
    return (np.arange(side) + 0.5) / side


def heads(log_conductivity):
    """At 16 wells, for steady flow from a head of 1 on one side to 0 on the other."""
    side = round(len(log_conductivity) ** 0.5)
    logs = log_conductivity.reshape(side, side)
    # Between two cells the conductivity is their geometric mean. An edge is half a cell away.
    along = np.exp(np.r_[logs[:1] + np.log(2), (logs[1:] + logs[:-1]) / 2, logs[-1:] + np.log(2)])
    across = np.pad(np.exp((logs[:, 1:] + logs[:, :-1]) / 2), ((0, 0), (1, 1)))
    diagonals = {
        0: along[1:] + along[:-1] + across[:, 1:] + across[:, :-1],
        1: -across[:, 1:],
        side: -np.pad(along[1:-1], ((0, 1), (0, 0))),
    }
    band = np.zeros((side + 1, side * side))
    band[list(diagonals)] = [each.ravel() for each in diagonals.values()]
    solved = solveh_banded(band, np.pad(along[0], (0, side * side - side)), lower=True)
    hats = sparse.csr_array(np.maximum(1 - side * np.abs(WELLS[:, None] - centres(side)), 0))
    return (hats @ solved.reshape(side, side) @ hats.T).ravel()


def measured():
    x, y = np.meshgrid(centres(64), centres(64))
    field = np.sin(5 * x + 2 * y) - 1.5 * np.exp(-((x - 0.3) ** 2 + (y - 0.6) ** 2) / 0.05)
    return heads(field.ravel()) + NOISE * np.random.default_rng(0).normal(size=16)


def prior(side):
    """Matern's covariance of order 3/2. Given by its factor, SciPy need not decompose it."""
    cells = centres(side)[np.indices((side, side)).reshape(2, -1).T]
    distances = cdist(cells, cells) / 0.2
    root = np.linalg.cholesky((1 + distances) * np.exp(-distances) + 1e-6 * np.eye(side**2))
    names = tuple(f"k_{i}_{j}" for i, j in np.ndindex(side, side))
    return {names: stats.multivariate_normal(None, stats.Covariance.from_cholesky(root))}


def run(side):
    likelihood, priors = leapfit.likelihoods.Normal(measured(), sd=NOISE), prior(side)
    began, started = time.process_time(), time.perf_counter()
    result = leapfit.sample(
        likelihood, simulator=heads, priors=priors, ess=200, seed=0, progress=False
    )
    share = result.calls()["seconds"].sum() / (time.perf_counter() - started)
    own = (time.process_time() - began) * (1 - share)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    verdict = "yes" if result.converged else "**no**"
    return [f"{side**2:,}", f"{result.n_evals:,}", verdict, f"{own:.0f}", f"{peak:.1f}"]


if __name__ == "__main__":
    rows = [measure(run, int(side), fresh_process=True) for side in sys.argv[1:] or [16, 32, 64]]
    header = ["Cells", "Calls", "Converged", "Own CPU seconds", "Peak GB"]
    publish("benchmarks.md", "fields", header, rows)
