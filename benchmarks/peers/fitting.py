"""Held-out log-likelihood and time, for leapfit and its peers.

python -m benchmarks.peers.fitting [ESTIMATOR ...]
python -m benchmarks.peers.fitting time             only the table of times
"""

import sys
import time
import warnings

import numpy as np
import statsmodels.datasets as sm
from sklearn import datasets
from sklearn.model_selection import train_test_split

from ..densities import PLANES, Sheet
from ..ledger import measure, publish, recall
from .estimators import ESTIMATORS

SYNTHETIC = {name: PLANES[name] for name in ("two_spirals", "pinwheel", "checkerboard")}
SYNTHETIC |= {"sheet_8": Sheet(8), "sheet_16": Sheet(16)}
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
TIMED = "leapfit", "zuko"


def split(table):
    if table in SYNTHETIC:
        return np.split(SYNTHETIC[table].draw(np.random.default_rng(0), 15_000), [5000])
    return train_test_split(np.asarray(REAL[table](), float), test_size=0.3, random_state=0)


def fit(estimator, settings, table):
    warnings.simplefilter("ignore")
    (training, held), began = split(table), time.process_time()
    log_pdf = ESTIMATORS[estimator][settings](training)
    return {"seconds": time.process_time() - began, "scores": log_pdf(held)}


def fits(estimator, table):
    scored = estimator != "torchebm" or table in PLANES
    return [(estimator, settings, table) for settings in ESTIMATORS[estimator] if scored]


def report_scores():
    rows = []
    for table in SYNTHETIC | REAL:
        means = (
            [np.mean(recall(fit, *one)["scores"]) for one in fits(name, table)]
            for name in ESTIMATORS
        )
        shape = " x ".join(map(str, split(table)[0].shape))
        rows.append([f"`{table}`", shape, *(f"{max(each):.2f}" if each else "" for each in means)])
    publish("benchmarks.md", "fit", ["Table", "Training rows", *ESTIMATORS], rows)


def report_times():
    """The two take turns, so that a change in the machine's load falls on both."""
    rows = []
    for table in SYNTHETIC | REAL:
        found = (measure(fit, *fits(name, table)[0], fresh_process=True) for name in TIMED)
        rows.append([f"`{table}`", *(f"{one['seconds']:.1f}" for one in found)])
    publish("benchmarks.md", "fit time", ["Table", *TIMED], rows)


if __name__ == "__main__":
    if (asked := sys.argv[1:]) in ([], ["time"]):
        report_times()
    if asked != ["time"]:
        for estimator in asked or ESTIMATORS:
            for table in SYNTHETIC | REAL:
                for one in fits(estimator, table):
                    measure(fit, *one, fresh_process=True)
    if not asked:
        report_scores()
