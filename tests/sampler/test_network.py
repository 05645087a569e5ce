"""The network's derivatives against differences, and its optimiser against SciPy's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from scipy.optimize import approx_fprime, least_squares

from leapfit.core.space import Space
from leapfit.geometry.modes import Whitening
from leapfit.geometry.transform import Transform
from leapfit.surrogates.values import levenberg
from leapfit.surrogates.values.frame import Frame
from leapfit.surrogates.values.jacobian import Jacobian, flatten, unflatten
from leapfit.surrogates.values.regression import Size, blank_wall, blank_weights
from leapfit.surrogates.values.squares import (
    Network,
    Slopes,
    Support,
    network_energy,
    smooth_energy,
    wall_logit,
)


class Rates(NamedTuple):
    rates: np.ndarray


def shaken(weights, rng):
    return unflatten(weights, flatten(weights) + 0.2 * rng.normal(size=flatten(weights).size))


@pytest.mark.parametrize(("stretch", "shears"), [(16, 2), (10, 1), (4, 0)])
def test_the_derivatives_are_those_of_differences(stretch, shears):
    rng, space = np.random.default_rng(stretch), Space.parse(3, [(-4, 4)] * 3, periodic=[1])
    weights = blank_weights(4, Size(5, 2, shears), rng)._replace(stretch=np.zeros(stretch))
    support = Support(*map(rng.normal, [np.zeros((6, 4)), 3, np.ones(6), np.zeros(4), 2]))
    net = Network(
        Whitening.of(space, np.ones(3), np.eye(3) + 0.3 * rng.normal(size=(3, 3))),
        rng.normal(size=(4, 5)), 1.5, shaken(weights, rng), shaken(blank_wall(4, rng), rng), 2.0,
        support,
    )  # fmt: skip
    u, z = 2 * rng.normal(size=(300, 3)), 2 * rng.normal(size=(4, 300))
    moved = [network_energy(net, u + step)[0] for step in 1e-6 * np.r_[np.eye(3), -np.eye(3)]]
    expected = np.subtract(*np.split(np.array(moved), 2)).T / 2e-6
    np.testing.assert_allclose(network_energy(net, u)[1](), expected, rtol=1e-4, atol=1e-4)

    slope, curvature = rng.normal(size=300), rng.random(300)
    for like, model in (
        (net.weights, lambda weights: smooth_energy(weights, net.base, net.radius, z)),
        (net.wall, lambda wall: wall_logit(wall, net.radius, z)),
    ):
        true = approx_fprime(flatten(like), lambda w, m=model, k=like: m(unflatten(k, w))[0])
        found, gram = Jacobian(model(like)[1]().layers()), np.triu(true.T * curvature @ true)
        np.testing.assert_allclose(found.pulled_back(slope), slope @ true, rtol=1e-3, atol=1e-2)
        np.testing.assert_allclose(found.gram(curvature), gram, atol=1e-5 * gram.max())


@pytest.mark.parametrize("costly", [0, np.inf], ids=["coasting", "plain"])
@pytest.mark.parametrize("seed", range(3))
def test_the_minimum_is_scipys(seed, costly, monkeypatch):
    monkeypatch.setattr(levenberg, "_COSTLY_CURVATURE", costly)
    rng = np.random.default_rng(seed)
    rows, decay = rng.normal(size=(300, 6)) / 2, np.full(6, 0.5)
    target = np.exp(rows @ rng.normal(size=6)) + 0.1 * rng.normal(size=300)

    def loss(predicted):
        error = predicted - target
        return 0.5 * error @ error, error, np.ones(len(error))

    def growth(weights):
        values = np.exp(rows @ weights.rates)
        return values, lambda: Slopes(None, lambda: [(values[None], rows.T)])

    fit = levenberg.minimise(growth, Rates(np.zeros(6)), loss, decay, iterations=25)
    best = least_squares(lambda w: np.r_[np.exp(rows @ w) - target, decay**0.5 * w], np.zeros(6))
    np.testing.assert_allclose(fit.parameters.rates, best.x, atol=1e-4)
    assert fit.determined == pytest.approx(6, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_flat_frame_adds_the_walls_of_the_bounds_and_no_more(seed):
    rng, space = np.random.default_rng(seed), Space.parse(3, [(1, 9), (0, None), (None, None)])
    transform = Transform.around(space, np.full((1, 3), 2.0), np.array([True, False, False]))
    frame, u = Frame(replace(transform, bend=rng.lognormal(size=3)), True), rng.normal(size=(50, 3))
    x = frame.transform.constrain(u)
    np.testing.assert_allclose(frame.place(u), frame.own.unconstrain(x), atol=1e-12)
    walls = frame.own.log_jacobian(x) - frame.transform.log_jacobian(x)
    np.testing.assert_allclose(frame.barrier(u), walls, atol=1e-6)

    def energy(u):
        return np.sin(frame.place(u)).sum(1) + frame.barrier(u)

    slopes = [(energy(u + step) - energy(u - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    found = frame.gradient(u, np.cos(frame.place(u)))
    np.testing.assert_allclose(found, np.transpose(slopes), atol=1e-6)
