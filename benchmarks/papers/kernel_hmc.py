"""Kernel HMC with given samples: on Gaussians of growing dimension, and on the banana."""

import math

import numpy as np

import leapfit

from ..densities import Banana
from ..ledger import measure, publish
from .chains import acceptance, hmc, least_ess, random_walk

DIMENSIONS, SIZES = (2, 4, 8, 16, 32), (50, 200, 800)
PACE = {"step_size": (0.3, 0.6), "steps": (10, 40)}  # for true HMC and Kernel HMC alike


def kept_draws(log_prob, start, surrogate, calls, chains):
    return leapfit.sample(
        log_prob, start, surrogate=surrogate, chains=chains, ess=math.inf, max_evals=calls, seed=0,
        progress=False,
    ).draws  # fmt: skip


def gaussian_acceptance(dim, size):
    rows = np.random.default_rng(0).normal(size=(size, dim))
    finite = leapfit.KernelFinite(samples=rows, size=size, step_size=0.1, steps=(10, 20))
    draws = kept_draws(lambda x: -x @ x / 2, rows[0], finite, 6000, chains=4)
    return acceptance(draws) if draws.size else math.nan


def banana_gradient(x):
    across = Banana.across(x)
    return -np.array([x[0] / 100 - 0.06 * x[0] * across, across, *x[2:]])


def banana_chain(method, size):
    rng, start = np.random.default_rng(0), np.r_[0, -3.0, np.zeros(6)]
    if method == "Random walk":
        draws = random_walk(Banana.log_prob, start, 20_000, rng)
    elif method == "True HMC":
        draws = hmc(Banana.log_prob, banana_gradient, start, **PACE, count=16_000, rng=rng)
    else:
        rows = Banana.draw(rng, size)
        kind = leapfit.KernelLite if method == "KMC lite" else leapfit.KernelFinite
        draws = kept_draws(
            Banana.log_prob, start, kind(samples=rows, size=min(size, 1000), **PACE), 24_000, 4
        )
    flat = draws.reshape(-1, 8)
    return acceptance(draws), 1000 * least_ess(draws) / len(flat), np.linalg.norm(flat.mean(0))


def main():
    rows = [
        [size, *(f"{measure(gaussian_acceptance, dim, size):.2f}" for dim in DIMENSIONS)]
        for size in SIZES
    ]
    publish("papers.md", "dimension", ["Samples", *(f"d = {dim}" for dim in DIMENSIONS)], rows)
    kernels = [(kind, size) for kind in ("KMC lite", "KMC finite") for size in (200, 2000)]
    rows = [
        [
            method,
            size or "",
            *"{:.2f} {:.1f} {:.2f}".format(*measure(banana_chain, method, size)).split(),
        ]
        for method, size in [("Random walk", 0), *kernels, ("True HMC", 0)]
    ]
    header = ["Sampler", "Samples", "Acceptance", "Least ESS in 1,000 draws", "Error of the mean"]
    publish("papers.md", "banana", header, rows)
