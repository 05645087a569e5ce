"""Transforms invert, and have the Jacobians that they state."""

import numpy as np
import pytest
from scipy import stats

from leapfit.core.space import Space
from leapfit.geometry.mixture import Mixture
from leapfit.geometry.modes import Geometry, Mode
from leapfit.geometry.straightening import Straightening
from leapfit.geometry.transform import Transform

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a run silences these itself


@pytest.mark.parametrize("seed", range(10))
def test_the_transform_inverts_and_has_the_stated_jacobian(seed):
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-30, 30, 4)
    low, high = scale * [-np.inf, 1, -np.inf, -2], scale * [np.inf, np.inf, 3, 5]
    logs, bend = np.array([False, seed % 2, False, False], bool), 10 ** rng.uniform(-1, 2, 4)
    low = np.where(logs, np.log(low), low)
    transform = Transform(logs, low, high, np.where(logs, 1, scale) * bend)
    x = scale * rng.uniform(1.001, 2.999, 4)
    u, h = transform.unconstrain(x), 1e-5 * transform.bend
    np.testing.assert_allclose(transform.constrain(u), x, rtol=1e-9)
    slopes = (transform.constrain(u + h) - transform.constrain(u - h)) / (2 * h)
    assert transform.log_jacobian(x) == pytest.approx(np.log(slopes).sum(), abs=1e-5)
    np.testing.assert_allclose(transform.derivative(u, x), slopes, rtol=1e-5)


@pytest.mark.parametrize("side", [1, -1])
def test_the_transform_holds_as_close_to_a_bound_as_floating_point_goes(side):
    transform = Transform(
        np.array([False]), *np.sort([[0.0], [side * np.inf]], axis=0), np.array([0.125])
    )
    depths = np.linspace(50, 725, 28)  # in bends: the last is 1e-316 from the bound
    u = -side * transform.bend * depths[:, None]
    x = transform.constrain(u)
    np.testing.assert_allclose(transform.unconstrain(x), u, rtol=1e-8)
    np.testing.assert_allclose(transform.log_jacobian(x), -depths, rtol=1e-8)


def test_a_curbed_step_stops_short_of_burying_a_parameter_in_its_bound():
    transform = Transform(
        np.zeros(2, bool), np.array([0.0, -np.inf]), np.array([1.0, np.inf]), np.full(2, 0.01)
    )
    first = transform.curbed(np.full(2, 0.5), np.full(2, -100.0))
    second = transform.curbed(first, np.full(2, -100.0))
    assert transform.constrain(first) == pytest.approx([0.01 / 50, -100], rel=0.02)
    assert transform.constrain(second) == pytest.approx([0.01 / 50**2, -100], rel=0.02)


def thread(rng, count):
    """Its columns are not in the order in which each is a function of the earlier ones."""
    t, across = rng.normal(size=count), 0.01 * rng.normal(size=(2, count))
    return np.column_stack([t**2 + across[0], t, 1e6 * (t**3 + across[1])])


@pytest.mark.parametrize("seed", range(3))
def test_straightening_finds_a_thread_inverts_and_keeps_volume(seed):
    rng = np.random.default_rng(seed)
    found = Straightening.fit(thread(rng, 400), np.arange(3), rng)
    fresh = thread(rng, 1_000)
    np.testing.assert_allclose(found.straighten(fresh).std(0).prod(), 0.01 * 1e4, rtol=0.3)
    anywhere, scale = rng.normal(size=(5, 3)) * [3, 3, 3e6], np.array([1, 1, 1e6])
    np.testing.assert_allclose(
        found.bend(found.straighten(anywhere)) / scale, anywhere / scale, atol=1e-7
    )
    steps = np.diag(1e-6 * scale)
    jacobian = (found.straighten(fresh[0] + steps) - found.straighten(fresh[0] - steps)) / 2e-6
    assert np.linalg.det(jacobian / scale) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_threads_long_tail_is_drawn_in_with_the_stated_jacobian(seed):
    rng, space = np.random.default_rng(seed), Space.parse(2)
    t = rng.lognormal(size=500)
    x = np.c_[t, t**2 + 0.01 * rng.normal(size=500)]
    transform = Transform.identity(2).refitted(x, space, rng, straighten=True)
    u = transform.unconstrain(x)
    assert abs(stats.skew(u[:, transform.ridge_axis])) < 1 < stats.skew(t)
    np.testing.assert_allclose(transform.constrain(u), x, atol=1e-8)
    slopes = (transform.constrain(u[0] + 1e-6 * np.eye(2)) - x[0]) / 1e-6
    assert transform.log_jacobian(x[0]) == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_bystander_is_not_taken_for_the_thread(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(500, 6))
    x[:, 4] = x[:, 3] ** 2 + 0.05 * x[:, 4]
    assert Transform.identity(6).refitted(x, Space.parse(6), rng, straighten=True).ridge_axis == 3


def test_straightening_leaves_a_gaussian_alone():
    rng = np.random.default_rng(0)
    found = Straightening.fit(
        rng.normal(size=(300, 5)) @ rng.normal(size=(5, 5)), np.arange(5), rng
    )
    assert found is None or found.gain < 0.05


@pytest.mark.parametrize("shape", ["ring", "parabola"])
def test_a_mixture_is_the_density_of_its_own_draws(shape):
    """Importance sampling gives the area of a band. No straightening can undo the ring."""
    rng, space = np.random.default_rng(0), Space.parse(2)
    t, across = rng.uniform(-np.pi, np.pi, 800), 0.1 * rng.normal(size=800)
    ring = (3 + across[:, None]) * np.c_[np.cos(t), np.sin(t)]
    rows = ring if shape == "ring" else np.c_[t, t**2 + across]
    mode = Mode(np.zeros(2), np.eye(2), 0.0, np.zeros(2, bool))
    geometry = Geometry.at(space, Transform.identity(2), [mode])
    mixture = Mixture.fit(geometry, rows, 16, True, None, rng)
    assert (mixture.straightenings[0] is None) == (shape == "ring")
    u, _ = mixture.place(*mixture.draw_standard(50_000, rng))
    if shape == "ring":
        inside, area = np.abs(np.linalg.norm(u, axis=1) - 3) < 0.1, 2 * np.pi * 3 * 0.2
    else:
        inside, area = (np.abs(u[:, 1] - u[:, 0] ** 2) < 0.1) & (np.abs(u[:, 0]) < 3), 6 * 0.2
    areas = inside * np.exp(-mixture.log_density(u))
    assert areas.mean() == pytest.approx(area, abs=4 * areas.std() / len(areas) ** 0.5)


def test_a_straightened_mixture_covers_a_ridge_that_runs_straight_on_past_its_draws():
    rng, space = np.random.default_rng(0), Space.parse(2)
    t = rng.uniform(-2, 2, 800)
    rows, past = np.c_[t, t**2 + 0.01 * rng.normal(size=800)], np.array([[2.5, 4.0]])
    mode = Mode(np.zeros(2), np.eye(2), 0.0, np.zeros(2, bool))
    geometry = Geometry.at(space, Transform.identity(2), [mode])
    mixture = Mixture.fit(geometry, rows, 16, True, None, rng)
    gaussian = stats.multivariate_normal(rows.mean(0), np.cov(rows.T)).logpdf(past)
    assert mixture.log_density(past)[0] > gaussian - 3
    # The control: its straightened components alone would trap a walker there.
    assert np.logaddexp.reduce(mixture.standardise(past)[1][mixture.modes == 0])[0] < gaussian - 10
