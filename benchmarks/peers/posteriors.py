"""Posteriors, each with a wide box and a rough guess, and their true quantiles.

They are written in JAX only to be quick: samplers see a function of NumPy rows.
"""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from leapfit.likelihoods import Normal

from ..densities import Banana

LEVELS = np.array([0.025, 0.16, 0.5, 0.84, 0.975])
_EXACT_DRAWS = 1_000_000


class Field(NamedTuple):
    prior: object  # a SciPy multivariate normal, of mean zero
    simulator: Callable
    likelihood: Callable


class Posterior(NamedTuple):
    log_density: Callable
    guess: list  # only for the peers that need one
    bounds: list
    exact: Callable | None = None  # from a generator to reference draws
    multimodal: bool = False
    mode: list | None = None  # for the reference run alone
    field: Field | None = None

    @classmethod
    def in_parts(cls, simulate, slow, compare, guess, bounds, mode=None):
        return cls(lambda x: compare(x, simulate(x[:slow])), guess, bounds, mode=mode)

    def for_leapfit(self):
        """The same function and box as the peers get. A field is posed as the manual says."""
        if self.field is None:
            rows = self.compiled()
            return {"log_prob": lambda x: rows(x[None])[0], "bounds": self.bounds}
        prior, simulator, likelihood = self.field
        names = tuple(f"cell_{i}" for i in range(prior.dim))
        return {"log_prob": likelihood, "simulator": simulator, "priors": {names: prior}}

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


def banana():
    """The twisted Gaussian of the Kernel HMC paper."""
    bounds = [(-60, 60), (-20, 120)] + [(-10, 10)] * 6
    return Posterior(
        Banana.log_prob, np.ones(8), bounds, lambda rng: Banana.draw(rng, _EXACT_DRAWS)
    )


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


def enzyme():
    """Kowalik and Osborne's reaction rates, as a ratio of quadratics: a widening wedge."""

    def rate(t, top, a, b, c):
        return top * (t * t + a * t) / (t * t + b * t + c)

    return regression("MGH09", rate, [(0, 1), (0, 2), (0, 2), (0, 2)])


def aquifer(cells=100, noise=0.005):
    """Rain drains through a strip of ground to a river at each end. Nine wells give its level.

    The parameters are the log-conductivities of the cells. The data are simulated.
    """
    x = (np.arange(cells) + 0.5) / cells
    lags = 3**0.5 * np.abs(x - x[:, None]) / 0.2
    prior = multivariate_normal(np.zeros(cells), 0.5 * (1 + lags) * np.exp(-lags))  # Matern 3/2

    def levels(logs, xp=np):
        resistance = xp.exp(-logs) / cells
        divide = resistance @ x / resistance.sum()
        return xp.cumsum((divide - x) * resistance)[cells // 10 - 1 : -1 : cells // 10]

    rng, precision = np.random.default_rng(0), np.linalg.inv(prior.cov)
    data = rng.normal(levels(np.linalg.cholesky(prior.cov) @ rng.normal(size=cells)), noise)

    def log_density(logs):
        return -(jnp.sum(((levels(logs, jnp) - data) / noise) ** 2) + logs @ precision @ logs) / 2

    def exact(rng):
        with jax.enable_x64(True):
            steps = _hamiltonian(log_density, cells, rng)
            return _until_enough(itertools.islice(steps, 50, None))

    field = Field(prior, levels, Normal(data, sd=noise))
    return Posterior(log_density, np.zeros(cells), [(-10, 10)] * cells, exact, field=field)


def _hamiltonian(log_density, dim, rng, chains=256):
    """The chains' points after each step of HMC, in the metric of the curvature at the mode."""
    energy = jax.jit(jax.value_and_grad(lambda x: -log_density(x)))
    mode = minimize(energy, np.zeros(dim), jac=True).x
    root = np.linalg.cholesky(np.linalg.inv(-jax.jit(jax.hessian(log_density))(mode)))
    both = jax.jit(jax.vmap(jax.value_and_grad(lambda z: -log_density(mode + root @ z))))
    z = np.zeros((chains, dim))
    while True:
        new, momentum, step = z, rng.normal(size=z.shape), rng.uniform(0.02, 0.2, (chains, 1))
        value, slope = map(np.asarray, both(z))
        before = value + (momentum**2).sum(1) / 2
        for _ in range(12):
            momentum = momentum - step * slope / 2
            new = new + step * momentum
            value, slope = map(np.asarray, both(new))
            momentum = momentum - step * slope / 2
        moves = value + (momentum**2).sum(1) / 2 - before < rng.exponential(size=chains)
        z = np.where(moves[:, None], new, z)
        yield mode + z @ root.T


POSTERIORS = {
    make.__name__: make
    for make in (lynx_and_hare, sunspots, stack_loss, enzyme, banana, two_modes, aquifer)
}


def truth(name):
    """Each parameter's quantiles, from exact draws or from a long run that is worth 20,000."""
    posterior, rng = POSTERIORS[name](), np.random.default_rng(0)
    draws = posterior.exact(rng) if posterior.exact else _long_run(posterior, rng)
    return np.quantile(draws, LEVELS, axis=0)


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
    steps = sampler.sample(state, iterations=None, thin_by=10, store=False)
    return _until_enough(step.coords.copy() for step in steps)


def _until_enough(steps):
    chain = np.array(list(itertools.islice(steps, 200)))
    # Each chain's mean is one independent estimate.
    while (chain.shape[1] * chain.var((0, 1)) / chain.mean(0).var(0)).min() < 20_000:
        chain = np.concatenate([chain, list(itertools.islice(steps, 200))])
    return chain.reshape(-1, chain.shape[-1])
