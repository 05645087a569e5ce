"""The influenza outbreak of 1978 in an English boarding school, and its exact posterior.

The counts are of the boys in bed, from 22 January to 4 February, out of 763 (Anonymous, "Influenza
in a boarding school", British Medical Journal 1, 587, 1978), as in the R package `outbreaks`.
"""

import numpy as np
from scipy import special, stats

IN_BED = np.array([3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4])
PRIORS = {"infection": stats.lognorm(0.7, scale=1.5), "recovery": stats.lognorm(0.7, scale=0.4)}
BOYS, STEPS, BACKGROUND = 763, 8, 0.1  # steps in a day; boys in bed for other reasons


def one_day(susceptible, ill, infection, recovery, rng):
    for _ in range(STEPS):
        caught = rng.binomial(susceptible, -np.expm1(-infection * ill / BOYS / STEPS))
        recovered = rng.binomial(ill, -np.expm1(-recovery / STEPS))
        susceptible, ill = susceptible - caught, ill + caught - recovered
    return susceptible, ill


def outbreak(x, rng):
    """From one case on the day before the first count. About a quarter die out at once."""
    susceptible, ill, counts = BOYS - 1, 1, []
    for _ in IN_BED:
        susceptible, ill = one_day(susceptible, ill, *x, rng)
        counts.append(rng.poisson(ill + BACKGROUND))
    return np.array(counts)


def particle_filter(x, particles, rng):
    """The log of an unbiased estimate of the likelihood."""
    susceptible, ill, total = np.full(particles, BOYS - 1), np.ones(particles, int), 0.0
    for count in IN_BED:
        susceptible, ill = one_day(susceptible, ill, *x, rng)
        log_weights = count * np.log(ill + BACKGROUND) - ill
        total += special.logsumexp(log_weights) - np.log(particles)
        kept = rng.choice(particles, particles, p=special.softmax(log_weights))
        susceptible, ill = susceptible[kept], ill[kept]
    return total


def reference(count, rng, points=1_500, particles=1_000):
    """Draws, by importance sampling with the filter's estimates, from a box round the posterior."""
    x = stats.qmc.scale(stats.qmc.Halton(2, seed=rng).random(points), [1.3, 0.38], [2.7, 0.62])
    log_weights = np.array([particle_filter(each, particles, rng) for each in x])
    log_weights += sum(
        prior.logpdf(column) for prior, column in zip(PRIORS.values(), x.T, strict=True)
    )
    # Smoothing keeps a classifier from learning the points themselves. It keeps both moments.
    weights = special.softmax(log_weights)
    mean, covariance = weights @ x, np.cov(x.T, aweights=weights)
    jitter = rng.multivariate_normal([0, 0], covariance, count)
    return mean + 0.96 * (rng.choice(x, count, p=weights) - mean) + 0.28 * jitter
