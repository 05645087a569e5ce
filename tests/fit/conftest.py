"""Fitted models that several tests share, since each costs seconds."""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leapfit


def without_networks(model):
    """The model's base alone. Where there are bounds, any mass past them is not made up for."""
    bare = replace(model.energy.continuous, tilt=None, log_normaliser=np.zeros(()))
    return replace(model, energy=replace(model.energy, continuous=bare))


@pytest.fixture
def _unoptimised():
    """Halves the compilation, for a test that runs its compiled code only a few times."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture(scope="session")
def fit_once(tmp_path_factory, worker_id):
    """`leapfit.fit`, unless another worker has saved the model of that name."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder if worker_id == "master" else folder.parent

    def fit(name, *arguments, **options):
        if (file := folder / f"{name}.pickle").exists():
            return pickle.loads(file.read_bytes())
        model = leapfit.fit(*arguments, **options, seed=0, progress=False)
        file.with_suffix(f".{worker_id}").write_bytes(pickle.dumps(model))
        file.with_suffix(f".{worker_id}").replace(file)
        return model

    return fit


@pytest.fixture(scope="session")
def modes(fit_once):
    """A DataFrame in wild units: a square and a far Gaussian, weighted to shares of 3 to 1."""
    units = np.array([1e25, 1e-12])

    def draw(rng, count, share=0.75):
        square = rng.random((count, 1)) < share
        return units * np.where(
            square, rng.uniform(-1, 1, (count, 2)), rng.normal(6, 0.5, (count, 2))
        )

    def log_pdf(x):
        x = x / units
        blob = stats.norm.pdf(x, 6, 0.5).prod(1)
        return np.log((0.75 / 4 * (np.abs(x) < 1).all(1) + 0.25 * blob) / units.prod())

    rows = pd.DataFrame(draw(np.random.default_rng(0), 6000, 0.5), columns=["mass", "length"])
    weights = np.where(rows.mass < 3e25, 3, 1)
    model = fit_once("modes", rows, weights=weights)
    return SimpleNamespace(model=model, draw=draw, log_pdf=log_pdf, units=units)


@pytest.fixture(scope="session")
def cylinder(fit_once):
    """A fraction that piles up at its bound, and an hour that follows it across midnight."""

    def draw(rng, count):
        fraction = rng.beta(1, 2, count)
        return np.column_stack([fraction, rng.vonmises(4 * fraction - 1, 8) * 12 / np.pi % 24])

    def log_pdf(x):
        hour = stats.vonmises.logpdf(x[:, 1] * np.pi / 12, 8, 4 * x[:, 0] - 1) + np.log(np.pi / 12)
        return stats.beta.logpdf(x[:, 0], 1, 2) + hour

    rows = draw(np.random.default_rng(0), 1500)
    rows[0, 0] = 0
    model = fit_once("cylinder", rows, [(0, 1), (0, 24)], [1])
    return SimpleNamespace(model=model, draw=draw, log_pdf=log_pdf)


@pytest.fixture(scope="session")
def shell():
    """Uniform between two spheres in five columns: edges that no smooth base can follow."""
    volume = 8 * np.pi**2 / 15 * (1 - 0.8**5)

    def draw(rng, count):
        radii = rng.uniform(0.8**5, 1, (count, 1)) ** 0.2
        return radii * stats.uniform_direction(5).rvs(count, random_state=rng)

    def log_pdf(x):
        return np.where(np.abs(np.linalg.norm(x, axis=1) - 0.9) < 0.1, -np.log(volume), -np.inf)

    model = leapfit.fit(draw(np.random.default_rng(0), 3000), seed=0, progress=False)
    return SimpleNamespace(model=model, draw=draw, log_pdf=log_pdf)
