"""Held-out log-likelihood, for leapfit and its peers; and the part of leapfit's that BCE earns.

python -m benchmarks.peers.fitting
"""

import time
import warnings
from dataclasses import replace

import numpy as np
import statsmodels.datasets as sm
from sklearn import datasets
from sklearn.model_selection import train_test_split

import leapfit

from ..densities import PLANES, Sheet
from ..ledger import keep, measure, publish
from .estimators import ESTIMATORS

SYNTHETIC = {name: PLANES[name] for name in ("two_spirals", "checkerboard")} | {"sheet_8": Sheet(8)}
# Categories, counts of few values and dates are left out: they have no density.
REAL = {
    "iris": lambda: datasets.load_iris().data,
    "wine": lambda: datasets.load_wine().data,
    "diabetes": lambda: np.delete(datasets.load_diabetes(scaled=False).data, 1, axis=1),
    "breast_cancer": lambda: datasets.load_breast_cancer().data,
    "engel": lambda: sm.engel.load_pandas().data,
    "grunfeld": lambda: sm.grunfeld.load_pandas().data[["invest", "value", "capital"]],
    "macrodata": lambda: sm.macrodata.load_pandas().data.iloc[:, 2:],
}


def split(table):
    if table in SYNTHETIC:
        return np.split(SYNTHETIC[table].draw(np.random.default_rng(0), 15_000), [5000])
    return train_test_split(np.asarray(REAL[table](), float), test_size=0.3, random_state=0)


def by_leapfit(table):
    (training, held), began = split(table), time.process_time()
    model = leapfit.fit(training, seed=0, progress=False)
    seconds, scores = time.process_time() - began, model.log_pdf(held)
    base = replace(model.energy.continuous, tilt=None, log_normaliser=np.zeros(()))
    gains = scores - replace(model, energy=replace(model.energy, continuous=base)).log_pdf(held)
    error = gains.std() / len(gains) ** 0.5
    part = f"{gains.mean():.2f} ± {error:.2f}" if model.gain else "none"
    return [f"{scores.mean():.2f}", part, f"{seconds:.0f}"]


def fit(estimator, table):
    """A peer is credited with its best settings on the test rows."""
    warnings.simplefilter("ignore")
    training, held = split(table)
    return max(float(np.mean(one(training)(held))) for one in ESTIMATORS[estimator].values())


if __name__ == "__main__":
    rows = []
    for table in SYNTHETIC | REAL:
        peers = [keep(fit, name, table) for name in ESTIMATORS]
        shape = " x ".join(map(str, split(table)[0].shape))
        own = measure(by_leapfit, table)
        rows.append([f"`{table}`", shape, *own, *(f"{score:.2f}" for score in peers)])
    header = ["Table", "Training rows", "leapfit", "BCE's part", "Seconds", *ESTIMATORS]
    publish("benchmarks.md", "fit", header, rows)
