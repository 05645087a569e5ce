"""Calls to a given true error, for leapfit and its peers.

python -m benchmarks.peers.sampling [SAMPLER ...]
"""

import contextlib
import math
import sys
import warnings

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gmean

from ..ledger import measure, publish, recall, save, ship
from .posteriors import POSTERIORS, truth
from .samplers import OURS, PEERS
from .trial import MOMENTS, QUANTILES, Enough, Trial, cost

SAMPLERS = OURS | PEERS
SEEDS = {"leapfit": 3, "emcee": 3}  # the others take minutes a run, and get one
UNMEASURED = (math.inf, math.inf, False)


def sample(sampler, settings, problem, seed):
    warnings.simplefilter("ignore")
    trial = Trial(POSTERIORS[problem](), recall(truth, problem), sampler in SEEDS)
    with contextlib.suppress(Enough):
        SAMPLERS[sampler][settings](trial, seed)
    return [[float(f"{value:.4g}") for value in look] for look in trial.looks]


def runs(sampler, settings, problem):
    return [(sampler, settings, problem, seed) for seed in range(SEEDS.get(sampler, 1))]


def costs(sampler, problem, column=QUANTILES):
    """At the recommended settings, and at the best of those measured."""
    tries = ([recall(sample, *run) for run in runs(sampler, s, problem)] for s in SAMPLERS[sampler])
    found = [cost(looks, column) if all(looks) else UNMEASURED for looks in tries]
    return found[0], min(found)


def lead(problem, which, column):
    best = min(costs(name, problem, column)[which] for name in PEERS)
    return best[0] / costs("leapfit", problem, column)[0][0]


def _tenths(value):
    return f"{value:.1f}"


def show(calls, _, unfinished):
    if math.isinf(calls):
        return "not run"
    return f"{'over ' * unfinished}{float(f'{calls:.2g}'):,.0f}"


def report():
    table = {name: {problem: costs(name, problem) for problem in POSTERIORS} for name in SAMPLERS}
    ours = {problem: pair[0] for problem, pair in table["leapfit"].items()}
    idle = {name for name, row in table.items() if min(row.values())[1] == UNMEASURED}
    for which, title in enumerate(["recommended", "tuned"]):
        names = [name for name in (PEERS if which else SAMPLERS) if name not in idle]
        leads = {p: [lead(p, which, column) for column in (QUANTILES, MOMENTS)] for p in ours}
        rows = [
            [f"`{p}`", *(show(*table[name][p][which]) for name in names), *map(_tenths, leads[p])]
            for p in ours
        ]
        means = map(_tenths, gmean([*leads.values()]))
        rows.append(["Geometric mean", *[""] * len(names), *(f"**{mean}**" for mean in means)])
        header = ["Problem", *names, "Lead", "Lead by moments"]
        publish("benchmarks.md", f"calls, {title}", header, rows)

    rows, shown = [], [name for name in ("leapfit", *PEERS) if name not in idle]
    for p, (calls, seconds, _) in ours.items():
        theirs, their_seconds, unfinished = table["emcee"][p][0]
        even = max(seconds - their_seconds, 0) / (theirs - calls)
        own = (table[name][p][0] for name in shown)
        cells = [f"{'over ' * short}{seconds:.0f}" for _, seconds, short in own]
        rows.append([f"`{p}`", *cells, "" if unfinished else f"{1000 * even:.2f} ms"])
    publish("benchmarks.md", "own time", ["Problem", *shown, "Break-even"], rows)
    save(picture({name: table[name] for name in shown}), "calls")


def ship_peers():
    tried = [(name, settings, p) for name in PEERS for settings in PEERS[name] for p in POSTERIORS]
    truths = [(truth, problem) for problem in POSTERIORS]
    ship(truths + [(sample, *run) for one in tried for run in runs(*one)])


def picture(table):
    figure = Figure((9, 5.4), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(POSTERIORS))
    for i, name in enumerate(table):
        calls = np.array([[pair[0][0], pair[1][0]] for pair in table[name].values()])
        heights = places + 0.14 * (i - (len(table) - 1) / 2)
        axes.hlines(heights, *calls.T, color=f"C{i}", linewidth=1)
        axes.plot(calls[:, 1], heights, "o", color=f"C{i}", markerfacecolor="white")
        axes.plot(calls[:, 0], heights, "o", color=f"C{i}", label=name)
    axes.set_yticks(places, POSTERIORS)
    axes.set_yticks(places - 0.5, minor=True)
    axes.grid(axis="y", which="minor")
    axes.set(xscale="log", xlim=(5e2, 5e5), ylim=(len(places) - 0.5, -0.5))
    axes.set_xlabel("calls for the error of 1,000 independent draws (hollow: tuned)")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


if __name__ == "__main__":
    for problem in POSTERIORS:
        measure(truth, problem)
    for sampler in ("leapfit", *(sys.argv[1:] or SAMPLERS)):  # the tables need leapfit's runs
        for settings in SAMPLERS[sampler]:
            for problem in POSTERIORS:
                for run in runs(sampler, settings, problem):
                    measure(sample, *run, fresh_process=True)
    ship_peers()
    report()
