"""Random simulators with 1,000 simulations each: the learned likelihood beside sbi's methods.

python -m benchmarks.peers.simulators
"""

import contextlib
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, special, stats
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import leapfit

from .. import influenza
from ..ledger import keep, measure, publish

SIMULATIONS, ROUNDS, DRAWS = 1_000, 4, 2_000


class Task(NamedTuple):
    simulate: Callable
    priors: dict
    data: np.ndarray
    reference: Callable  # from a number of draws and a generator


def with_likelihood(simulate, priors, truth, log_likelihood):
    """Its reference is by importance sampling from the prior."""
    data = simulate(np.array(truth), np.random.default_rng(0))

    def reference(count, rng):
        x = np.column_stack([prior.rvs(2_000_000, rng) for prior in priors.values()])
        logs = np.concatenate([log_likelihood(part, data) for part in np.split(x, 100)])
        return rng.choice(x, count, p=special.softmax(logs))

    return Task(simulate, priors, data, reference)


def outbreak():
    return Task(influenza.outbreak, influenza.PRIORS, influenza.IN_BED, influenza.reference)


def decay():
    """Counts of a source that decays, over a background."""

    def rates(x):
        return x[..., :1] * np.exp(-x[..., 1:2] * np.arange(12)) + x[..., 2:]

    priors = {
        "source": stats.lognorm(1, scale=30),
        "rate": stats.lognorm(0.7, scale=0.4),
        "background": stats.lognorm(1, scale=2),
    }
    return with_likelihood(
        lambda x, rng: rng.poisson(rates(x)), priors, [50, 0.5, 3],
        lambda x, data: stats.poisson.logpmf(data, rates(x)).sum(1),
    )  # fmt: skip


def moving_average(length=12):
    """An MA(2) series. Its mean is zero, so only its covariance tells of the parameters."""

    def simulate(x, rng):
        return np.convolve(rng.normal(size=length + 2), [1, *x], "valid")

    def log_likelihood(x, data):
        lags = np.zeros((len(x), length))
        lags[:, :3] = np.c_[1 + np.sum(x**2, axis=1), x[:, 0] * (1 + x[:, 1]), x[:, 1]]
        roots = np.linalg.cholesky(lags[:, linalg.toeplitz(np.arange(length))])
        standard = np.linalg.solve(roots, data)
        return -np.log(np.diagonal(roots, 0, 1, 2)).sum(1) - np.sum(standard**2, axis=1) / 2

    priors = {"first": stats.uniform(-1, 2), "second": stats.uniform(0, 1)}
    return with_likelihood(simulate, priors, [0.6, 0.2], log_likelihood)


TASKS = {make.__name__: make for make in (outbreak, decay, moving_average)}


def score(task, draws):
    """The accuracy of a classifier that tells the draws from the reference's: 0.5 is perfect."""
    rng = np.random.default_rng(0)
    reference = task.reference(DRAWS, rng)
    rows = np.r_[reference, rng.permutation(draws)[:DRAWS]]
    white = rows @ np.linalg.cholesky(np.linalg.inv(np.cov(reference.T)))
    return cross_val_score(KNeighborsClassifier(50), white, np.arange(len(rows)) < DRAWS).mean()


def by_leapfit(name):
    task, began = TASKS[name](), time.process_time()
    result = leapfit.sample(
        leapfit.likelihoods.Learned(task.data), simulator=task.simulate, priors=task.priors,
        max_evals=SIMULATIONS, ess=DRAWS, seed=0, progress=False,
    )  # fmt: skip
    seconds = time.process_time() - began
    return score(task, result.draws.reshape(-1, len(task.priors))), seconds, result.converged


def by_sbi(method, name):
    """In rounds, with sbi's default networks. It works in the priors' normal scores."""
    import torch
    from sbi import inference

    task, rng, began = TASKS[name](), np.random.default_rng(0), time.process_time()
    torch.manual_seed(0)
    warnings.simplefilter("ignore")

    def parameters(z):
        shares = special.ndtr(z.numpy().astype(float).clip(-7, 7))
        return np.transpose([p.ppf(u) for p, u in zip(task.priors.values(), shares.T, strict=True)])

    dim, observed = len(task.priors), torch.tensor(task.data, dtype=torch.float32)
    proposal = prior = torch.distributions.MultivariateNormal(torch.zeros(dim), torch.eye(dim))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # for its logs
        trainer = getattr(inference, method)(prior, show_progress_bars=False)
        z = prior.sample((SIMULATIONS // ROUNDS,))
        for done in range(1, ROUNDS + 1):
            outputs = np.array([task.simulate(x, rng) for x in parameters(z)], np.float32)
            source = {"proposal": proposal} if method == "NPE" else {}
            trainer.append_simulations(z, torch.tensor(outputs), **source).train()
            proposal = trainer.build_posterior().set_default_x(observed)
            z = proposal.sample((DRAWS if done == ROUNDS else len(z),), show_progress_bars=False)
    seconds = time.process_time() - began
    return score(task, parameters(z)), seconds


if __name__ == "__main__":
    rows = []
    for name in TASKS:
        *own, converged = measure(by_leapfit, name, fresh_process=True)
        runs = [own, *(keep(by_sbi, method, name) for method in ("NPE", "NLE"))]
        cells = [f"{accuracy:.2f} ({seconds:.0f} s)" for accuracy, seconds in runs]
        rows.append([f"`{name}`", "yes" if converged else "**no**", *cells])
    header = ["Simulator", "Converged", "leapfit", "sbi's NPE", "sbi's NLE"]
    publish("benchmarks.md", "simulators", header, rows)
