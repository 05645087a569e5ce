"""A default run of leapfit from the priors alone, and the calls that peers need to match it.

python -m benchmarks.peers.sampling
"""

import contextlib
import time
import warnings

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gmean

import leapfit

from ..ledger import keep, measure, publish, save
from .posteriors import POSTERIORS, truth
from .samplers import FOR_FIELDS, PEERS
from .trial import TARGET, Enough, Trial, cost, score

SEEDS = {"emcee": 3}  # the others are slower, and get one


def by_leapfit(problem):
    arguments, began = POSTERIORS[problem]().for_leapfit(), time.process_time()
    result = leapfit.sample(**arguments, seed=0, progress=False)
    draws = result.draws.reshape(-1, result.draws.shape[-1])
    return {
        "calls": result.n_evals,
        "converged": result.converged,
        "error": score(draws, None, keep(truth, problem)) if len(draws) else 1.0,
        "seconds": time.process_time() - began,
    }


def sample(sampler, settings, problem, seed):
    warnings.simplefilter("ignore")
    trial = Trial(POSTERIORS[problem](), keep(truth, problem))
    with contextlib.suppress(Enough):
        (PEERS | FOR_FIELDS)[sampler][settings](trial, seed)
    return trial.looks


def peer_runs(problem):
    """For each peer, and each of its settings, the looks of each seed."""
    keep(truth, problem)
    peers = PEERS if POSTERIORS[problem]().field is None else FOR_FIELDS
    return {
        name: [
            [keep(sample, name, settings, problem, seed) for seed in range(SEEDS.get(name, 1))]
            for settings in tried
        ]
        for name, tried in peers.items()
    }


def shown(value, is_bound=False):
    return f"{'over ' * is_bound}{float(f'{value:.2g}'):,g}"


def picture(table):
    """`table` has, for each problem and sampler, the calls and whether they are a lower bound."""
    figure = Figure((8, 3.8), layout="constrained")
    axes, names = figure.subplots(), ["leapfit", *(PEERS | FOR_FIELDS)]
    for i, name in enumerate(names):
        axes.plot([], [], "o", color=f"C{i}", label=name)
        for place, row in enumerate(table.values()):
            if name in row:
                calls, is_bound = row[name]
                axes.plot(calls, place + 0.1 * (i - 2.5), ">" if is_bound else "o", color=f"C{i}")
    axes.plot([], [], ">", color="black", label="at least")
    axes.set_yticks(range(len(table)), table)
    axes.set_yticks(np.arange(len(table)) - 0.5, minor=True)
    axes.grid(axis="y", which="minor")
    axes.set(xscale="log", ylim=(len(table) - 0.5, -0.5), xlabel="calls for the same accuracy")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def main():
    own, theirs, leads, table = [], [], [], {}
    for problem in POSTERIORS:
        runs, ours = peer_runs(problem), measure(by_leapfit, problem, fresh_process=True)
        target, calls = max(ours["error"], TARGET), ours["calls"]
        costs = {name: [cost(one, target) for one in tried] for name, tried in runs.items()}
        usual = {name: tried[0] for name, tried in costs.items()}
        best = min(usual.values()), min(map(min, costs.values()))
        leads.append([(needed / calls, is_bound) for needed, is_bound in best])
        table[problem] = {"leapfit": (calls, False)} | usual
        verdict, worth = "yes" if ours["converged"] else "**no**", shown(1 / ours["error"])
        own.append([f"`{problem}`", f"{calls:,}", verdict, worth, f"{ours['seconds']:.0f}"])
        cells = (shown(*usual[name]) if name in usual else "" for name in PEERS | FOR_FIELDS)
        theirs.append([f"`{problem}`", *cells, *(shown(*lead) for lead in leads[-1])])
    means = [f"**{shown(mean)}**" for mean in gmean(np.array(leads)[..., 0])]
    theirs.append(["Geometric mean", *[""] * len(PEERS | FOR_FIELDS), *means])
    header = ["Problem", "Calls", "Converged", "Worth", "CPU seconds"]
    publish("benchmarks.md", "own calls", header, own)
    header = ["Problem", *(PEERS | FOR_FIELDS), "Lead", "Lead if tuned"]
    publish("benchmarks.md", "calls of peers", header, theirs)
    save(picture(table), "calls")


if __name__ == "__main__":
    main()
