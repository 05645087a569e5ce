"""Approximate draws from a few hundred calls: leapfit beside PyVBMC and GPry.

python -m benchmarks.peers.few_calls
"""

import contextlib
import time
import warnings

import jax
import numpy as np
from scipy.stats import gmean

from ..ledger import measure, publish, recall, ship
from .posteriors import POSTERIORS, truth
from .trial import Enough, Trial, score

PROBLEMS = ("lynx_and_hare", "sunspots", "stack_loss", "adsorption", "enzyme", "thermistor")
BUDGETS = (50, 70, 100, 140, 200, 280, 400)
SEEDS, DRAWS, MOST_SECONDS = 3, 4000, 300
_FLOOR = -1e10  # both peers need finite values


def _plausible(trial):
    """The peers start from a box: a tenth of the bounds on each side of the guess."""
    (low, high), width = trial.bounds.T, np.ptp(trial.bounds, axis=1)
    ends = np.clip(
        trial.guess + np.outer([-0.1, 0.1], width), low + width / 500, high - width / 500
    )
    return np.clip(trial.guess, ends[0] + width / 500, ends[1] - width / 500), *ends


def pyvbmc(trial):
    from pyvbmc import VBMC

    def log_prob(x):
        return max(trial.log_prob(np.reshape(x, (1, -1)))[0], _FLOOR)

    guess, low, high = _plausible(trial)
    vbmc = VBMC(log_prob, guess, *trial.bounds.T, low, high, {"display": "off"}, seed=0)
    return vbmc.optimize()[0].sample(DRAWS)[0], None


def gpry(trial):
    from gpry import Runner

    def log_prob(x):
        return trial.log_prob(np.reshape(x, (1, -1)))[0]

    def watch(_):
        if trial.seconds > MOST_SECONDS:
            raise Enough

    runner = Runner(
        log_prob, trial.bounds.tolist(), np.transpose(_plausible(trial)[1:]).tolist(),
        options={"max_total": 50 * (trial.dim + 2)}, callback=watch, seed=0, verbose=1,
    )  # fmt: skip
    with contextlib.suppress(Enough):
        runner.run()
    if runner.last_mc_samples() is None:
        runner.generate_mc_sample()
    found = runner.last_mc_samples()
    return found["X"], found["w"]


PEERS = {"PyVBMC": pyvbmc, "GPry": gpry}


def peer(name, problem):
    """Calls, the error of the quantiles, and own seconds, when it stops by itself."""
    warnings.simplefilter("ignore")
    trial = Trial(POSTERIORS[problem](), known := recall(truth, problem))
    draws, weights = PEERS[name](trial)
    return trial.calls, score(draws, weights, known)[0], trial.seconds


def ours(problem, form, budget, seed):
    """Likewise, within `budget`. The seconds include the model's, which are few."""
    import leapfit

    posterior, began = POSTERIORS[problem](), time.process_time()
    if form == "plain":
        rows = posterior.compiled()
        log_prob, options = lambda x: rows(x[None])[0], {}
    else:
        jax.config.update("jax_enable_x64", True)
        simulate, slow, compare = posterior.parts
        log_prob, options = jax.jit(compare), {"simulator": jax.jit(simulate), "slow": range(slow)}
    result = leapfit.sample(
        log_prob, posterior.guess, bounds=posterior.bounds, approximate=True, max_evals=budget,
        seed=seed, progress=False, **options,
    )  # fmt: skip
    draws = result.draws.reshape(-1, len(posterior.guess))
    error = score(draws, None, recall(truth, problem))[0] if len(draws) else 1.0
    return result.n_evals, error, time.process_time() - began


def _median(problem, form, budget):
    runs = [measure(ours, problem, form, budget, seed, fresh_process=True) for seed in range(SEEDS)]
    return np.median(runs, axis=0)


def _worth(error):
    return f"{float(f'{1 / error:.2g}'):,g}"


if __name__ == "__main__":
    rows, savings = [], []
    for problem in PROBLEMS:
        found = [measure(peer, name, problem, fresh_process=True) for name in PEERS]
        ship([(peer, name, problem) for name in PEERS])
        calls, error, _ = min(found, key=lambda each: each[1])
        tries = (_median(problem, "simulator", budget) for budget in BUDGETS)
        matched = next((each for each in tries if each[1] <= error), [np.inf] * 3)
        savings.append(calls / matched[0])
        cells = [*found, _median(problem, "plain", calls), matched]
        rows.append(
            [f"`{problem}`", *(f"{_worth(e)} from {n:.0f}, {s:.0f} s" for n, e, s in cells)]
        )
        rows[-1].append(f"{savings[-1]:.1f}")
    rows.append(["Geometric mean", *[""] * 4, f"**{gmean(savings):.1f}**"])
    header = ["Problem", *PEERS, "leapfit, plain", "leapfit, simulator", "Times fewer calls"]
    publish("benchmarks.md", "few calls", header, rows)
