"""Approximate draws from a few hundred calls: leapfit beside PyVBMC and GPry.

python -m benchmarks.peers.few_calls
"""

import contextlib
import time
import warnings

import numpy as np
from scipy.stats import gmean

from ..ledger import measure, publish, recall, ship
from .posteriors import POSTERIORS, truth
from .trial import Enough, Trial, score

PROBLEMS = ("lynx_and_hare", "sunspots", "stack_loss", "adsorption", "enzyme", "thermistor")
BUDGETS = [round(40 * 1.15**k) for k in range(17)]
SEEDS, DRAWS, MOST_SECONDS = 3, 4000, 240
UNRIVALLED = 200, 1 / 200  # the calls and the error, where no peer has an answer
_FLOOR = -1e10  # PyVBMC needs finite values


def posed(problem):
    """In a box three times as wide as the 95% intervals, since the peers need a snug one."""
    posterior, (low, _, middle, _, high) = (
        POSTERIORS[problem](),
        recall(truth, problem)["quantiles"],
    )
    box = np.clip(middle + 3 * (np.array([low, high]) - middle), *np.transpose(posterior.bounds))
    return posterior._replace(guess=box.mean(0) + np.ptp(box, axis=0) / 10, bounds=box.T)


def _plausible(trial):
    """Where the peers place their first calls: the middle half of the box."""
    return trial.bounds.mean(1) + np.outer([-0.25, 0.25], np.ptp(trial.bounds, axis=1))


def pyvbmc(trial):
    from pyvbmc import VBMC

    def log_prob(x):
        return max(trial.log_prob(np.reshape(x, (1, -1)))[0], _FLOOR)

    boxes = *trial.bounds.T, *_plausible(trial)
    vbmc = VBMC(log_prob, trial.guess, *boxes, {"display": "off"}, seed=0)
    return vbmc.optimize()[0].sample(DRAWS)[0], None


def gpry(trial):
    """Its defaults stall without PolyChord, so this is the set-up that needs no inner sampler."""
    from gpry import Runner
    from gpry.gp_acquisition import GPAcquisitionError

    def log_prob(x):
        return trial.log_prob(np.reshape(x, (1, -1)))[0]

    def stop(*_, **__):
        raise Enough

    def stop_if_late(_):
        if trial.seconds > MOST_SECONDS:
            stop()

    runner = Runner(
        log_prob, trial.bounds.tolist(), _plausible(trial).T.tolist(),
        options=dict.fromkeys(("max_initial", "max_total"), 50 * (trial.dim + 2)),
        gp_acquisition="BatchOptimizer", convergence_criterion="CorrectCounter", seed=0, verbose=1,
        callback=stop_if_late,
    )  # fmt: skip
    runner.generate_mc_sample = stop
    with contextlib.suppress(Enough, GPAcquisitionError):  # it may find no more points to call
        runner.run()
    with trial.off_the_clock():  # its own sampler would be quicker
        return _emcee_on(runner, trial), None


def _emcee_on(runner, trial):
    from emcee import EnsembleSampler

    def log_prob(rows):
        inside = ((rows > trial.bounds[:, 0]) & (rows < trial.bounds[:, 1])).all(1)
        return np.where(inside, runner.logp(np.clip(rows, *trial.bounds.T)), -np.inf)

    best, rng = runner.surrogate.X[np.argmax(runner.surrogate.y)], np.random.default_rng(0)
    starts = best + 1e-5 * np.ptp(trial.bounds, axis=1) * rng.normal(size=(128, trial.dim))
    sampler = EnsembleSampler(*starts.shape, log_prob, vectorize=True)
    sampler.run_mcmc(starts, 2000)
    return sampler.get_chain(discard=1000, thin=10, flat=True)


PEERS = {"PyVBMC": pyvbmc, "GPry": gpry}


def peer(name, problem):
    """Calls, the error of the quantiles, and own seconds, when it stops by itself."""
    warnings.simplefilter("ignore")
    trial = Trial(posed(problem), known := recall(truth, problem))
    try:
        draws, weights = PEERS[name](trial)
    except (np.linalg.LinAlgError, RuntimeError):  # it gives up on a thread
        return trial.calls, np.inf, trial.seconds
    return trial.calls, score(draws, weights, known)[0], trial.seconds


def ours(problem, form, budget, seed):
    """Likewise, within `budget`. The seconds include the model's, which are few."""
    import leapfit

    posterior, began = posed(problem), time.process_time()
    try:
        result = leapfit.sample(
            **posterior.arguments(form), approximate=True, max_evals=budget, seed=seed,
            ess=DRAWS // 3, progress=False,  # it makes three draws for each that is asked
        )  # fmt: skip
    except leapfit.InputError:  # too few calls for so many parameters
        return budget, np.inf, 0
    draws = result.draws.reshape(-1, len(posterior.guess))
    error = score(draws, None, recall(truth, problem))[0] if len(draws) else np.inf
    return result.n_evals, error, time.process_time() - began


def _median(problem, form, budget):
    runs = [measure(ours, problem, form, budget, seed, fresh_process=True) for seed in range(SEEDS)]
    return np.median(runs, axis=0)


def _cell(calls, error, seconds):
    worth = f"{float(f'{1 / error:.2g}'):,g} from" if np.isfinite(error) else "fails after"
    return f"{worth} {calls:.0f}, {seconds:.0f} s"


if __name__ == "__main__":
    rows, savings = [], []
    for problem in PROBLEMS:
        found = [measure(peer, name, problem, fresh_process=True) for name in PEERS]
        ship([(peer, name, problem) for name in PEERS])
        calls, error, _ = min(found, key=lambda each: each[1])
        if failed := np.isinf(error):
            calls, error = UNRIVALLED
        tries = (_median(problem, "simulator", budget) for budget in BUDGETS)
        matched = next((each for each in tries if each[1] <= error), [np.inf] * 3)
        savings += [] if failed else [calls / matched[0]]
        cells = [_cell(*each) for each in (*found, _median(problem, "plain", calls), matched)]
        rows.append([f"`{problem}`", *cells, "" if failed else f"{savings[-1]:.1f}"])
    rows.append(["Geometric mean", *[""] * 4, f"**{gmean(savings):.1f}**"])
    header = ["Problem", *PEERS, "leapfit, plain", "leapfit, simulator", "Times fewer calls"]
    publish("benchmarks.md", "few calls", header, rows)
