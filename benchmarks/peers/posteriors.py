"""Posteriors, each with a wide box and a rough guess, and their true quantiles and moments.

They are written in JAX only to be quick: samplers see a function of NumPy rows.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats

LEVELS = np.array([0.025, 0.16, 0.5, 0.84, 0.975])
_EXACT_DRAWS = 1_000_000


class Posterior(NamedTuple):
    log_density: Callable
    guess: list
    bounds: list
    exact: Callable | None = None  # from a generator to reference draws
    multimodal: bool = False
    parts: tuple | None = None  # the simulator, the number of its parameters, and the comparison
    mode: list | None = None  # for the reference run alone

    @classmethod
    def in_parts(cls, simulate, slow, compare, guess, bounds, mode=None):
        def log_density(x):
            return compare(x, simulate(x[:slow]))

        return cls(log_density, guess, bounds, parts=(simulate, slow, compare), mode=mode)

    def plain(self):
        """A function of one point."""
        rows = self.compiled()
        return lambda x: rows(x[None])[0]

    def arguments(self, form):
        """For `leapfit.sample`, as one "plain" function or with a "simulator"."""
        box = {"x0": self.guess, "bounds": self.bounds}
        if form == "plain":
            return box | {"log_prob": self.plain()}
        jax.config.update("jax_enable_x64", True)
        simulate, slow, compare = self.parts
        return box | {
            "log_prob": jax.jit(compare),
            "simulator": jax.jit(simulate),
            "slow": range(slow),
        }

    def compiled(self):
        """A function of rows. Batches are padded, so that it compiles for two sizes only."""
        batched, (low, high) = jax.jit(jax.vmap(self.log_density)), np.transpose(self.bounds)

        def log_prob(rows):
            size = 4 if len(rows) <= 4 else 64
            padded = np.resize(rows, (-(-len(rows) // size), size, len(low)))
            with jax.enable_x64(True):
                values = np.concatenate([np.asarray(batched(part)) for part in padded])[: len(rows)]
            inside = ((rows > low) & (rows < high)).all(1)
            return np.where(inside & np.isfinite(values), values, -np.inf)

        return log_prob


def lynx_and_hare():
    """Lotka-Volterra equations for the Hudson's Bay pelt counts that PINTS ships."""
    import pints.toy

    logs = np.log(pints.toy.LotkaVolterraModel().suggested_values())
    guess = np.array([0.8, 0.04, 0.8, 0.04, 25, 5, 0.4, 0.4])

    def simulate(x):
        def growth(y):
            return jnp.array([x[0] - x[1] * jnp.exp(y[1]), x[3] * jnp.exp(y[0]) - x[2]])

        def quarter(y, _):
            middle = growth(y + (first := growth(y)) / 8)
            again = growth(y + middle / 8)
            return y + (first + 2 * middle + 2 * again + growth(y + again / 4)) / 24, y

        return jax.lax.scan(quarter, jnp.log(x[4:6]), length=4 * len(logs))[1][::4]

    def compare(x, path):
        prior = -jnp.sum(0.5 * jnp.log(x / guess) ** 2 + jnp.log(x))
        return prior + stats.norm.logpdf(logs, path, x[6:]).sum()

    return Posterior.in_parts(simulate, 6, compare, guess, [(0, 3 * value) for value in guess])


def sunspots():
    """ARMA(2, 1) for the square roots of the yearly sunspot numbers, 1700 to 2008."""
    from statsmodels.datasets import sunspots

    series = np.sqrt(sunspots.load_pandas().data["SUNACTIVITY"].to_numpy())

    def simulate(x):
        mean, first, second, memory = x
        y = series - mean
        gaps = y[2:] - first * y[1:-1] - second * y[:-2]
        return jax.lax.scan(lambda last, gap: (gap - memory * last,) * 2, 0.0 * mean, gaps)[1]

    def compare(x, shocks):
        return stats.norm.logpdf(shocks, 0, x[4]).sum() - jnp.log(x[4])

    bounds = [(0, 15), (-2, 2), (-1, 1), (-1, 1), (0.1, 5)]
    return Posterior.in_parts(simulate, 4, compare, [5, 0.5, 0, 0, 2], bounds)


def stack_loss():
    """A regression with Student-t errors of unknown freedom, on Brownlee's 21 days of a plant."""
    from statsmodels.datasets import stackloss

    table = stackloss.load_pandas().data.to_numpy()

    def simulate(x):
        return x[0] + table[:, 1:] @ x[1:]

    def compare(x, fitted):
        prior = jnp.log(x[5]) - 0.1 * x[5] - jnp.log(x[4])
        return prior + stats.t.logpdf(table[:, 0], x[5], fitted, x[4]).sum()

    bounds = [(-120, 40), (-2, 3), (-2, 4), (-2, 2), (0.1, 10), (1, 60)]
    return Posterior.in_parts(simulate, 4, compare, [-20, 0.5, 0.5, 0, 5, 10], bounds)


def tumours():
    """A logistic regression on ten collinear measures of the Wisconsin breast cancer table."""
    from sklearn.datasets import load_breast_cancer

    table, labels = load_breast_cancer(return_X_y=True)
    design = np.column_stack(
        [np.ones(len(table)), ((table - table.mean(0)) / table.std(0))[:, :10]]
    )

    def log_density(x):
        return jax.nn.log_sigmoid((2 * labels - 1) * (design @ x)).sum() - x @ x / 18

    return Posterior(log_density, np.zeros(11), [(-15, 15)] * 11)


def banana():
    """The twisted Gaussian of the Kernel HMC paper."""

    def log_density(x):
        return -0.5 * (x[0] ** 2 / 100 + (x[1] - 0.03 * (x[0] ** 2 - 100)) ** 2 + x[2:] @ x[2:])

    def exact(rng):
        z = rng.normal(size=(_EXACT_DRAWS, 8))
        return np.column_stack([10 * z[:, 0], z[:, 1] + 3 * (z[:, 0] ** 2 - 1), z[:, 2:]])

    return Posterior(log_density, np.ones(8), [(-60, 60), (-20, 120)] + [(-10, 10)] * 6, exact)


def student():
    """A rotated Student-t with 12 degrees of freedom, and scales from 0.1 to 1."""
    root = np.linalg.qr(np.random.default_rng(0).normal(size=(12, 12)))[0] * np.geomspace(
        0.1, 1, 12
    )
    whiten = np.linalg.inv(root)

    def log_density(x):
        return -12 * jnp.log1p(jnp.sum((whiten @ x) ** 2) / 12)

    def exact(rng):
        shrink = np.sqrt(rng.chisquare(12, (_EXACT_DRAWS, 1)) / 12)
        return rng.normal(size=(_EXACT_DRAWS, 12)) @ root.T / shrink

    return Posterior(log_density, np.ones(12), [(-10, 10)] * 12, exact)


def funnel():
    """Neal's funnel, with a standard normal log-variance."""

    def log_density(x):
        return -0.5 * (x[0] ** 2 + x[1:] @ x[1:] * jnp.exp(-x[0]) + 5 * x[0])

    def exact(rng):
        z = rng.normal(size=(_EXACT_DRAWS, 6))
        return np.column_stack([z[:, 0], z[:, 1:] * np.exp(z[:, :1] / 2)])

    return Posterior(log_density, np.ones(6), [(-6, 6)] + [(-30, 30)] * 5, exact)


def two_modes():
    """Separate Gaussians, of weights 0.3 and 0.7."""
    centres, widths = np.array([[-4.0, 3, -2, 1], [3, -2, 4, -3]]), np.array([[0.7], [0.4]])

    def log_density(x):
        return jax.nn.logsumexp(np.log([0.3, 0.7]) + stats.norm.logpdf(x, centres, widths).sum(1))

    def exact(rng):
        mode = (rng.random(_EXACT_DRAWS) < 0.7).astype(int)
        return centres[mode] + widths[mode] * rng.normal(size=(_EXACT_DRAWS, 4))

    return Posterior(log_density, np.zeros(4), [(-10, 10)] * 4, exact, multimodal=True)


def regression(name, curve, box):
    """One of NIST's Statistical Reference Datasets, from its second start, with unknown noise."""
    table = json.loads((Path(__file__).parents[1] / "data" / "nist.json").read_text())[name]
    t, y = np.array(table["x"]), np.array(table["y"])

    def compare(x, fitted):
        return stats.norm.logpdf(y, fitted, x[-1]).sum() - jnp.log(x[-1])

    guess, bounds = [*table["start"], y.std() / 10], [*box, (1e-7 * y.std(), 2 * y.std())]
    return Posterior.in_parts(
        lambda b: curve(t, *b), len(box), compare, guess, bounds, table["certified"]
    )


def adsorption():
    """Misra's volumes adsorbed, which stop far short of saturation: a thin hyperbola."""
    box = [(0, 1000), (0, 0.005)]
    return regression("Misra1a", lambda t, top, rate: top * (1 - jnp.exp(-rate * t)), box)


def enzyme():
    """Kowalik and Osborne's reaction rates, as a ratio of quadratics: a widening wedge."""

    def rate(t, top, a, b, c):
        return top * (t * t + a * t) / (t * t + b * t + c)

    return regression("MGH09", rate, [(0, 1), (0, 2), (0, 2), (0, 2)])


def thermistor():
    """Meyer's resistances: a curved thread."""
    box = [(0, 0.1), (1000, 10_000), (100, 600)]
    posed = regression("MGH10", lambda t, size, heat, c: size * jnp.exp(heat / (t + c)), box)

    # emcee cannot follow it, but in logarithms it is nearly straight.
    def in_logs(u):
        return posed.log_density(jnp.exp(u)) + u.sum()

    logs = Posterior(in_logs, np.log(posed.mode), np.log(np.maximum(posed.bounds, 1e-9)))
    return posed._replace(exact=lambda rng: np.exp(_long_run(logs, rng)))


def copper():
    """Hahn's thermal expansion, as a ratio of cubics whose coefficients span seven decades."""

    def expansion(t, *b):
        return jnp.polyval(jnp.array(b[3::-1]), t) / jnp.polyval(jnp.array([*b[:3:-1], 1]), t)

    box = [(0, 3), (-0.5, 0), (0, 0.02), (-1e-5, 0), (-0.02, 0), (0, 1e-3), (-1e-6, 0)]
    return regression("Hahn1", expansion, box)


POSTERIORS = {
    make.__name__: make
    for make in (
        lynx_and_hare, sunspots, stack_loss, tumours, adsorption, enzyme, thermistor, copper,
        banana, student, funnel, two_modes,
    )
}  # fmt: skip


def truth(name):
    """From exact draws, or else from a long run of emcee that is worth 20,000 of them."""
    posterior, rng = POSTERIORS[name](), np.random.default_rng(0)
    draws = posterior.exact(rng) if posterior.exact else _long_run(posterior, rng)
    squares = (draws - draws.mean(0)) ** 2
    return {
        "quantiles": np.quantile(draws, LEVELS, axis=0),
        "mean": draws.mean(0),
        "variance": squares.mean(0),
        "square_sd": squares.std(0),
    }


def _long_run(posterior, rng, walkers=1024):
    import emcee

    dim, width = len(posterior.guess), np.ptp(posterior.bounds, axis=1)
    sampler = emcee.EnsembleSampler(walkers, dim, posterior.compiled(), vectorize=True)
    jitter = 1e-3 * rng.normal(size=(walkers, dim))
    points = posterior.mode * (1 + jitter) if posterior.mode else posterior.guess + width * jitter
    for _ in range(3):  # walkers that are stranded in a worthless mode start again
        state = sampler.run_mcmc(points, 400, store=False)
        points = rng.choice(state.coords[np.argsort(state.log_prob)[walkers // 2 :]], walkers)
        points += 1e-6 * width * rng.normal(size=points.shape)
    state = sampler.run_mcmc(points, 1000, store=False)
    while True:
        state = sampler.run_mcmc(state, 200, thin_by=10)
        chain = sampler.get_chain()
        # Each walker's mean is one independent estimate.
        if (walkers * chain.var((0, 1)) / chain.mean(0).var(0)).min() > 20_000:
            return chain.reshape(-1, dim)
