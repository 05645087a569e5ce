"""One small model. Most tests share its shapes, and so what is compiled for them."""

import numpy as np

import leapfit
from leapfit.core import settings
from leapfit.likelihoods import Learned

DATA, NOISE = np.array([1.0, -0.5]), 0.3
PRIORS = {"a": (-4, 4), "b": (-4, 4)}
BASE_ALONE = settings.Settings(correction=False)


def gaussian(x, rng):
    return rng.normal(x, NOISE)


def run(simulator=gaussian, data=DATA, using=BASE_ALONE, **options):
    options = {"priors": PRIORS, "max_evals": 200, "ess": 200, "seed": 1} | options
    with settings.using(using):
        return leapfit.sample(Learned(data), simulator=simulator, progress=False, **options)


def rows(result):
    return result.draws.reshape(-1, result.draws.shape[-1])


def is_near(result, mean, sd, simulations):
    """Within four standard errors, of so many simulations and of the draws."""
    x, error = rows(result), np.sqrt(1 / simulations + 1 / result.ess)
    return bool(
        np.all(np.abs(x.mean(0) - mean) < 4 * error * sd)
        and np.all(np.abs(np.log(x.std(0) / sd)) < 4 * error)
    )
