"""Approximate draws: whether the error that they state is true, and what going on to exact costs.

python -m benchmarks.sample_approximate [SEEDS]
"""

import sys
import tempfile
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.stats import gmean

import leapfit

from .ledger import measure, publish
from .peers.posteriors import POSTERIORS

PLAIN = "lynx_and_hare", "sunspots", "stack_loss", "adsorption", "enzyme", "copper"
PROBLEMS = {"plain": PLAIN, "simulator": (*PLAIN, "thermistor")}
STARVED = (0.5, 0.7, 0.9)  # of the calls that a run takes when it may stop by itself


def _sampler(problem, form, seed):
    posterior = POSTERIORS[problem]()
    return partial(leapfit.sample, **posterior.arguments(form), seed=seed, progress=False)


def exact_alone(problem, form, seed):
    result = _sampler(problem, form, seed)()
    return {
        "calls": result.n_evals,
        "converged": result.converged,
        "draws": result.draws.reshape(-1, result.draws.shape[-1]),
        "log_prob": result.log_prob.ravel(),
    }


def approximate_first(problem, form, seed):
    """The calls until exact, and for each approximate run its claim, stated error and true one."""
    sample, exact = _sampler(problem, form, seed), measure(exact_alone, problem, "plain", 0)
    if not exact["converged"]:
        sys.exit(f"{problem} has no exact draws to judge by")

    def judged(result):
        if not result.converged:
            return False, np.nan, np.nan
        errors = exact["log_prob"] - result._log_q(np.array(exact["draws"]))
        return True, result.surrogate_error, errors.std()

    with tempfile.TemporaryDirectory() as folder:
        rough = sample(approximate=True, store=f"{folder}/run.db")
        runs, calls = [judged(rough)], sample(store=f"{folder}/run.db").n_evals
    for share in STARVED:
        with suppress(leapfit.InputError):  # a budget that is refused makes no run
            runs.append(judged(sample(approximate=True, max_evals=int(share * rough.n_evals))))
    return {"approximate calls": rough.n_evals, "calls": calls, "runs": runs}


if __name__ == "__main__":
    seeds, rows = range(int(sys.argv[1]) if sys.argv[1:] else 3), []
    for form, problems in PROBLEMS.items():
        cases = [(problem, form, seed) for problem in problems for seed in seeds]
        alone = np.array([measure(exact_alone, *case)["calls"] for case in cases])
        found = [measure(approximate_first, *case) for case in cases]
        runs = np.array([run for each in found for run in each["runs"]], dtype=float)
        _, stated, true = runs[runs[:, 0] == 1].T
        rows.append(
            [
                form,
                f"{np.median([each['approximate calls'] for each in found]):,.0f}",
                f"{len(stated)} of {len(runs)}",
                f"{np.sum(true < 2 * stated + 0.05)} of {len(stated)}",
                f"{np.median(true / stated):.1f}",
                f"{gmean([each['calls'] for each in found] / alone):.2f}",
            ]
        )
    header = ["Form", "Calls", "Converged", "Honest", "True error over stated", "On to exact"]
    publish("benchmarks.md", "approximate", header, rows)
