"""Real problems that are thin, bent or badly scaled, each as one plain function.

python -m benchmarks.sample_studies [SEEDS]
"""

import sys
import time

import numpy as np

import leapfit

from .ledger import ROOT, measure, publish
from .peers.posteriors import copper, regression


def _plain(posterior):
    return posterior.plain(), posterior.guess, posterior.bounds


def exponentials():
    """Lanczos's sum of three, given to five digits."""

    def curve(t, *b):
        return sum(size * np.e ** (-rate * t) for size, rate in zip(b[::2], b[1::2], strict=True))

    box = [(0, 1), (0, 2), (0, 5), (2, 4.5), (0, 5), (4.5, 10)]
    return _plain(regression("Lanczos3", curve, box))


def planets():
    """Two eccentric orbits round K2-24, posed as in RadVel's example."""
    days, velocities, errors = np.loadtxt(
        ROOT / "benchmarks/data/k2_24.csv", delimiter=",", skiprows=1, unpack=True
    )
    transits = np.array([[20.885258, 2072.79438], [42.363011, 2082.62516]])  # period, time

    def velocity(period, transit, root_cos, root_sin, amplitude):
        e, omega = root_cos**2 + root_sin**2, np.arctan2(root_sin, root_cos)
        at_transit = 2 * np.arctan(np.tan(np.pi / 4 - omega / 2) * np.sqrt((1 - e) / (1 + e)))
        mean = 2 * np.pi * (days - transit) / period + at_transit - e * np.sin(at_transit)
        anomaly = mean + 0.85 * e * np.sign(np.sin(mean))
        for _ in range(12):
            anomaly -= (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
        true = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(anomaly / 2))
        return amplitude * (np.cos(true + omega) + e * np.cos(omega))

    def log_prob(x):
        orbits, trend, jitter = x[:10].reshape(2, 5), x[10:13], x[13]
        if (np.sum(orbits[:, 2:4] ** 2, 1) >= 0.99).any() or (orbits[:, 4] < 0).any():
            return -np.inf
        fitted = sum(velocity(*orbit) for orbit in orbits) + np.polyval(trend, days - 2420)
        variances = errors**2 + jitter**2
        misfit = np.sum((velocities - fitted) ** 2 / variances + np.log(variances))
        return -0.5 * (misfit + np.sum(((orbits[:, :2] - transits) / 0.01) ** 2))

    guess = np.r_[np.c_[transits, [[0.01, 0.01, 10]] * 2].ravel(), 0, 0, 0, 2.6]
    return log_prob, guess, [(None, None)] * 13 + [(0, 10)]


STUDIES = {"copper": lambda: _plain(copper()), "exponentials": exponentials, "planets": planets}


def run(study, seed):
    (log_prob, guess, bounds), began = STUDIES[study](), time.process_time()
    result = leapfit.sample(
        log_prob, guess, bounds=bounds, max_evals=15_000, seed=seed, progress=False
    )
    return result.converged, result.n_evals, result.ess, time.process_time() - began


if __name__ == "__main__":
    seeds, rows = range(int(sys.argv[1]) if sys.argv[1:] else 3), []
    for study in STUDIES:
        runs = np.array([measure(run, study, seed) for seed in seeds])
        medians = (f"{each:,.0f}" for each in np.median(runs[:, 1:], axis=0))
        rows.append([f"`{study}`", f"{runs[:, 0].sum():.0f} of {len(seeds)}", *medians])
    header = ["Study", "Converged", "Calls", "ESS", "CPU seconds"]
    publish("benchmarks.md", "studies", header, rows)
