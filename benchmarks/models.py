"""Problems posed by their priors alone, each with an event whose probability is known exactly.

The probabilities come from a symmetry, a closed form, or a parameter that the data cannot see.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from leapfit.likelihoods import Normal


class Problem(NamedTuple):
    arguments: dict  # of `leapfit.sample`
    event: Callable  # of draws, with the parameters on the last axis
    probability: float


def simulated(simulator, truth, noise, priors, event, probability, **options):
    clean = simulator(np.array(truth, dtype=float))
    data = clean + noise * np.random.default_rng(len(clean)).normal(size=len(clean))
    arguments = {
        "log_prob": Normal(data, sd="noise"),
        "simulator": simulator,
        "priors": priors | {"noise": stats.loguniform(noise / 10, 10 * noise)},
        "slow": list(priors),
    }
    return Problem(arguments | options, event, probability)


def beats():
    """Two tones, which can trade places, among many side lobes."""
    t = np.sort(np.random.default_rng(0).uniform(0, 6, 40))

    def tones(x):
        return x[0] * np.sin(x[1] * t) + x[2] * np.sin(x[3] * t)

    priors = {"a": (0, 3), "f": (0.5, 12), "b": (0, 3), "g": (0.5, 12)}

    def event(x):
        return (np.abs(x[..., 1] - 2.3) < 0.2) & (np.abs(x[..., 3] - 7.1) < 0.2)

    return simulated(tones, [1.5, 2.3, 0.8, 7.1], 0.3, priors, event, 0.5)


def lifetimes():
    """Fluorescence with three lifetimes, in any of six orders."""
    t = np.geomspace(0.01, 60, 50)

    def light(x):
        return np.log(np.exp(-t[:, None] / x[3:]) @ x[:3] + 0.01)

    priors = {name: stats.loguniform(0.05, 20) for name in ("a", "b", "c", "s", "t", "u")}

    def event(x):
        return (x[..., 3] < x[..., 4]) & (x[..., 4] < x[..., 5])

    return simulated(light, [4, 1.5, 0.5, 0.15, 1.2, 9], 0.01, priors, event, 1 / 6)


def chain():
    """A tracer passes four tanks in a row. Their rates lie on a curved sheet, in any order."""
    t = np.linspace(0.5, 12, 24)
    omega = np.linspace(0.025, 30, 600)
    waves = np.exp(1j * t[:, None] * omega) * 0.05 / np.pi

    def outflow(x):
        return x[4] * (waves @ np.prod(1 / (1 + 1j * omega[:, None] / x[:4]), axis=1)).real

    priors = {f"rate_{i}": stats.loguniform(0.3, 10) for i in range(4)} | {"dose": (0, 30)}

    def event(x):
        return x[..., :4].argmin(-1) == 0

    return simulated(outflow, [0.8, 1.0, 1.3, 2.0, 10], 0.03, priors, event, 1 / 4)


def receptors():
    """A response that shows only sums and products of eight constants. Two pairs are alike."""
    dose = np.geomspace(0.01, 100, 20)

    def response(x):
        half, top = x[0] * x[1] + x[2] * x[3], x[4] + x[5]
        return top * dose ** x[6] / (half ** x[6] + dose ** x[6]) + x[7]

    priors = {name: stats.loguniform(0.1, 10) for name in "abcdef"} | {"n": (0.5, 3), "o": (0, 1)}

    def event(x):
        return (x[..., 0] * x[..., 1] > x[..., 2] * x[..., 3]) & (x[..., 4] > x[..., 5])

    return simulated(response, [1, 1.5, 0.6, 1, 2, 1, 1.4, 0.3], 0.02, priors, event, 1 / 4)


def channels():
    """A reaction by five channels, each of any speed over ten decades. The last two are alike."""
    coldness = np.linspace(-1, 1, 30)
    shapes = np.exp(-np.outer(coldness, [9, 0, -9, 4, 4]))

    def rate(x):
        return np.log(shapes @ x)

    priors = {name: stats.loguniform(1e-9, 10) for name in "abcde"}
    truth = [0.01, 1, 0.005, 1e-6, 1e-6]
    return simulated(rate, truth, 0.1, priors, lambda x: x[..., 3] > x[..., 4], 0.5)


def hurried():
    """The reaction by five channels, with approximate draws from few calls."""
    problem = channels()
    return problem._replace(arguments=problem.arguments | {"approximate": True, "max_evals": 500})


def sheets():
    """One plain function. The data show a sum of two products, which runs into the bounds."""

    def log_prob(x):
        half, top = x[0] * x[1] + x[2] * x[3], x[4] * x[0] * x[2]
        return -(np.log(half / 2) ** 2 + np.log(top) ** 2) / 0.02**2 / 2

    priors = {name: stats.loguniform(0.1, 10) for name in "abcde"}
    arguments = {"log_prob": log_prob, "priors": priors, "max_evals": 13_000}
    return Problem(arguments, lambda x: x[..., 0] * x[..., 1] > x[..., 2] * x[..., 3], 0.5)


def thread():
    """One plain function, on a curved ridge 3,000 times thinner than it is long."""

    def log_prob(x):
        return -(x[0] ** 2 + (3_000 * (x[1] - np.exp(x[0] / 2))) ** 2 + (x[2] - x[1]) ** 2) / 2

    arguments = {"log_prob": log_prob, "x0": [1, 1.6, 0], "max_evals": 8_000}
    return Problem(arguments, lambda x: np.abs(x[..., 0]) > 1.5, 2 * stats.norm.sf(1.5))


def banana():
    """One plain function in eight parameters, with two long arms."""

    def log_prob(x):
        return -(x[0] ** 2 / 100 + (x[1] - x[0] ** 2 / 10) ** 2 + x[2:] @ x[2:]) / 2

    arguments = {"log_prob": log_prob, "x0": np.ones(8), "max_evals": 8_000}
    return Problem(arguments, lambda x: np.abs(x[..., 0]) > 15, 2 * stats.norm.sf(1.5))


def elbow():
    """One plain function, on a thin ridge that runs straight until its last tenth."""

    def log_prob(x):
        return -(x[0] ** 2 + (20 * x[1] - 10 * np.logaddexp(0, 6 * (x[0] - 1.3))) ** 2) / 2

    arguments = {"log_prob": log_prob, "x0": [-1, 0]}
    return Problem(arguments, lambda x: x[..., 0] > 1.6, stats.norm.sf(1.6))


def tendril():
    """A simulator and a guess. The first parameter is lognormal, and the others curve with it."""

    def misfits(x):
        return np.array(
            [math.log(x[0]), 2e3 * (x[1] - x[0] / (3 + x[0])), 300 * (x[2] - x[0] ** 0.7)]
        )

    bounds = [(0, np.inf), (-np.inf, np.inf), (-np.inf, np.inf)]
    arguments = {"log_prob": Normal(np.zeros(3), 1.0), "simulator": misfits, "bounds": bounds}
    return Problem(
        arguments | {"x0": [1, 0.3, 1]}, lambda x: np.log(x[..., 0]) > 2.5, stats.norm.sf(1.5)
    )


def tails(dim=5):
    """One plain function: Student's t with three degrees of freedom, to an ESS of 2,000."""

    def log_prob(x):
        return -(3 + dim) / 2 * math.log1p(x @ x / 3)

    arguments = {"log_prob": log_prob, "x0": np.ones(dim), "ess": 2_000, "max_evals": 12_000}
    return Problem(arguments, lambda x: np.abs(x[..., 0]) > 4, 2 * stats.t.sf(4, 3))


def skirt(dim=6):
    """One plain function: half of the mass is five times as wide as the other half."""

    def log_prob(x):
        return np.logaddexp(-x @ x / 2, -x @ x / 50 - dim * math.log(5))

    outside = (stats.chi2.sf(5 * dim, dim) + stats.chi2.sf(dim / 5, dim)) / 2
    arguments = {"log_prob": log_prob, "x0": np.ones(dim), "max_evals": 10_000}
    return Problem(arguments, lambda x: np.sum(x**2, -1) > 5 * dim, outside)


def foothill():
    """One plain function with no bounds. The guess is in a minor mode, beside the real one."""

    def log_prob(x):
        return np.logaddexp(-x @ x / 2, 40 - 12 * np.log1p(np.sum((x - 4) ** 2) / 0.5))

    arguments = {"log_prob": log_prob, "x0": np.zeros(4), "max_evals": 6_000}
    return Problem(arguments, lambda x: x[..., 0] > 4, 0.5)


def needle(dim=5):
    """One plain function in a box: a narrow mode beside a wide one of the same mass."""

    def log_prob(x):
        narrow = -np.sum((x - 3) ** 2) / 0.32 - dim * math.log(0.4)
        return np.logaddexp(narrow, -np.sum((x + 2) ** 2) / 2)

    arguments = {"log_prob": log_prob, "bounds": [(-10, 10)] * dim}
    return Problem(arguments, lambda x: x.mean(-1) > 1.5, 0.5)


PROBLEMS = {
    make.__name__: make
    for make in (
        beats, lifetimes, chain, receptors, channels, hurried, sheets, thread, banana, elbow,
        tendril, tails, skirt, foothill, needle,
    )
}  # fmt: skip
