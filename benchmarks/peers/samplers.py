"""Each peer, driven through its public interface until its trial has seen enough."""

import math
from functools import partial

import numpy as np

_BURN_IN = 0.2  # of a chain


def emcee(trial, seed, walkers=32, differential=False):
    from emcee import EnsembleSampler, moves

    np.random.seed(seed)  # noqa: NPY002 - emcee copies the global state
    walkers = max(walkers, 2 * trial.dim + 2)
    mix = [(moves.DEMove(), 0.9), (moves.DEMove(gamma0=1.0), 0.1)] if differential else None
    sampler = EnsembleSampler(walkers, trial.dim, trial.log_prob, moves=mix, vectorize=True)
    chain = []
    for state in sampler.sample(_starts(trial, walkers, seed), iterations=None, store=False):
        chain.append(state.coords.copy())
        trial.look(partial(_kept, chain))


def pints(trial, seed):
    from pints import HaarioBardenetACMC

    np.random.seed(seed)  # noqa: NPY002 - PINTS has no other generator
    scale = np.ptp(trial.bounds, axis=1) / 100
    samplers = [HaarioBardenetACMC(start, scale**2) for start in _starts(trial, 3, seed)]
    chain = []
    while True:
        values = trial.log_prob(np.array([sampler.ask() for sampler in samplers]))
        chain.append(
            [sampler.tell(value)[0] for sampler, value in zip(samplers, values, strict=True)]
        )
        if len(chain) == 200:  # as its controller does
            for sampler in samplers:
                sampler.set_initial_phase(False)
        trial.look(partial(_kept, chain))


def nautilus(trial, seed, **settings):
    from nautilus import Sampler

    low, high = trial.bounds.T
    sampler = Sampler(
        lambda unit: low + unit * (high - low), trial.log_prob, n_dim=trial.dim, vectorized=True,
        seed=seed, **settings,
    )  # fmt: skip

    def gather():
        points, log_weights, _ = sampler.posterior()
        return points, np.exp(log_weights)

    while True:
        sampler.run(n_eff=math.inf, n_like_max=1.04 * sampler.n_like + 1000)
        trial.look(gather, growth=1)


def pocomc(trial, seed):
    from pocomc import Prior, Sampler
    from scipy.stats import uniform

    def gather():
        return sampler.posterior(trim_importance_weights=False)[:2]

    def log_prob(rows):
        if sampler.t > seen[-1]:  # an iteration has ended
            seen.append(sampler.t)
            trial.look(gather, growth=1)
        return trial.log_prob(rows)

    prior, seen = Prior([uniform(low, high - low) for low, high in trial.bounds]), [0]
    sampler = Sampler(prior, log_prob, vectorize=True, random_state=seed)
    sampler.run(n_total=10**7, progress=False)


def pcn(trial, seed, chains=4):
    """Preconditioned Crank-Nicolson. The step adapts, ever less, to accept one in four."""
    rng, root = np.random.default_rng(seed), np.linalg.cholesky(trial.posterior.field.prior.cov)
    white, values = rng.normal(size=(chains, trial.dim)), np.full(chains, -np.inf)
    chain, step = [], 0.2
    while True:
        new = np.cos(step) * white + np.sin(step) * rng.normal(size=white.shape)
        found = trial.log_prob(new @ root.T) + (new**2).sum(1) / 2
        moves = found - values > -rng.exponential(size=chains)
        white[moves], values[moves] = new[moves], found[moves]
        chain.append(white @ root.T)
        step = min(step * np.exp((moves.mean() - 0.25) / len(chain) ** 0.7), np.pi / 2)
        trial.look(partial(_kept, chain))


def _starts(trial, count, seed):
    """A small ball at a guess; or draws of the prior, for a field or for several modes."""
    rng, (low, high) = np.random.default_rng(seed), trial.bounds.T
    if (field := trial.posterior.field) is not None:
        return field.prior.rvs(count, rng)
    if trial.posterior.multimodal:
        return rng.uniform(low, high, (count, trial.dim))
    return trial.posterior.guess + 1e-3 * (high - low) * rng.normal(size=(count, trial.dim))


def _kept(chain):
    return np.concatenate(chain[int(_BURN_IN * len(chain)) :]), None


# The first settings of each are the ones that its makers recommend.
PEERS = {
    "emcee": {
        "32 walkers": emcee,
        "differential moves": partial(emcee, differential=True),
        "differential moves, few walkers": partial(emcee, walkers=16, differential=True),
    },
    "PINTS": {"3 chains": pints},
    "nautilus": {
        "2000 live": nautilus,
        "400 live": partial(nautilus, n_live=400),
    },
    "pocoMC": {"512 effective": pocomc},
}
FOR_FIELDS = {"emcee": {"fewest walkers": emcee}, "pCN": {"adapted step": pcn}}
