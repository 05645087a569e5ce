"""The BCE paper's two figures, and its claim about the variance of gradients."""

from functools import partial

import equinox as eqx
import jax
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from matplotlib.figure import Figure
from scipy.special import expit

import leapfit
from leapfit import objectives
from leapfit.bijections import Shift

from ..densities import GRID, PLANES, SIDE, log_integral
from ..ledger import keep, measure, publish, save

UNIT_SHIFTS = Shift(1.0, accuracy=None)
RECIPES = {"quick": (128, 10_000, 1e-3), "full": (1000, 50_000, 1e-4)}  # width, steps, rate


def by_the_recipe(rows, width, steps, rate, activation=jax.nn.relu):
    network = eqx.nn.MLP(rows.shape[1], "scalar", width, 3, activation, key=jax.random.key(0))
    return leapfit.train(
        network, rows, objectives.bce_symmetric, UNIT_SHIFTS, optimizer=optax.adam(rate),
        steps=steps, schedule=None, seed=0,
    ).energy  # fmt: skip


def classifiers():
    """Figure 1. A ripple whose period is one shift cannot be seen by that shift, only by others."""
    x, rng = np.linspace(-3, 3, 301), np.random.default_rng(0)
    figure = Figure((10, 4.6), layout="constrained")
    for (left, middle, right), depth in zip(
        figure.subplots(2, 3, sharex=True), (0, 0.8), strict=True
    ):

        def log_p(x, depth=depth):
            return -(x**2) / 4 + depth * (np.cos(np.pi * x) - 1)

        rows = rng.normal(0, 2**0.5, 200_000)
        rows = rows[np.log(rng.random(len(rows))) < log_p(rows) + rows**2 / 4]
        energy = jax.vmap(by_the_recipe(rows[:, None], 64, 4000, 3e-3, jax.nn.silu))
        left.plot(x, np.exp(log_p(x)), "k", x, np.exp(log_p(x - 2)), "k--")
        for axes, shifts in (middle, [2]), (right, [0.5, 1, 1.5, 2]):
            for shift in shifts:
                axes.plot(x, expit(log_p(x) - log_p(x - shift)), "C0", alpha=0.2 + 0.4 * shift)
                axes.plot(x, expit(energy(x[:, None] - shift) - energy(x[:, None])), "C3:")
    titles = "a density, and its shift by 2", "the best classifier (dotted: BCE's)", "four shifts"
    for axes, title in zip(figure.axes, titles, strict=False):
        axes.set_title(title)
    return figure


def plane_fit(name, recipe):
    truth, rng = PLANES[name], np.random.default_rng(0)
    energy = jax.vmap(by_the_recipe(truth.draw(rng, 200_000), *RECIPES[recipe]))
    grid, held = -np.asarray(energy(GRID), float), truth.draw(rng, 20_000)
    kl = np.mean(truth.log_pdf(held) + np.asarray(energy(held))) + log_integral(grid)
    density = np.exp(grid - grid.max()).reshape(len(SIDE), -1)[::2, ::2]
    return {"kl": kl, "percent_of_peak": np.rint(100 * density).astype(int)}


def planes(fits):
    """Figure 2: draws from each density, then a row for each recipe."""
    figure = Figure((12, 6.2), layout="constrained")
    top, *below = figure.subplots(1 + len(fits), len(PLANES))
    for axes, (name, truth) in zip(top, PLANES.items(), strict=True):
        axes.hist2d(*truth.draw(np.random.default_rng(1), 300_000).T, [SIDE[::2]] * 2)
        axes.set_title(name)
    for row, (recipe, found) in zip(below, fits.items(), strict=True):
        row[0].set_ylabel(f"{recipe} recipe")
        for axes, fit in zip(row, found, strict=True):
            axes.pcolormesh(SIDE[::2], SIDE[::2], fit["percent_of_peak"])
    for axes in figure.axes:
        axes.set(xticks=[], yticks=[], aspect=1)
    return figure


def gradient_noise(objective, contrasts):
    """Over batches of 256, early in training: the total variance, and the squared mean."""
    rng, loss = np.random.default_rng(0), getattr(objectives, objective)
    energy = by_the_recipe(PLANES["two_spirals"].draw(rng, 50_000), 64, 500, 1e-3)
    loss = partial(loss, contrasts=contrasts) if contrasts > 1 else loss
    gradient = eqx.filter_jit(lambda *args: ravel_pytree(eqx.filter_grad(loss)(*args))[0])
    found = np.array([
        gradient(energy, PLANES["two_spirals"].draw(rng, 256), key, UNIT_SHIFTS)
        for key in jax.random.split(jax.random.key(1), 1000)
    ])  # fmt: skip
    variance = found.var(0, ddof=1).sum()
    return variance, np.sum(found.mean(0) ** 2) - variance / len(found)


def main(full=False):
    save(classifiers(), "bce-classifiers")
    # The full recipe takes six hours, and tests only the objective, so its results are kept.
    ledgers = {"quick": measure, "full": measure if full else keep}
    fits = {r: [ledgers[r](plane_fit, name, r) for name in PLANES] for r in RECIPES}
    save(planes(fits), "bce-planes")
    rows = [[recipe, *(f"{fit['kl']:.3f}" for fit in found)] for recipe, found in fits.items()]
    publish("papers.md", "planes", ["Recipe", *(f"`{name}`" for name in PLANES)], rows)
    many = [(name, n) for name in ("bce_multiclass_biased", "bce_multiclass") for n in (4, 16)]
    rows = []
    for name, contrasts in [("bce_symmetric", 1), *many]:
        variance, signal = measure(gradient_noise, name, contrasts)
        rows.append([f"`{name}`", contrasts, f"{variance:.4f}", f"{variance / signal:.2f}"])
    header = ["Objective", "Contrasts", "Variance", "Variance over squared mean"]
    publish("papers.md", "variance", header, rows)
