"""Transforms invert, and have the Jacobians that they state."""

import numpy as np
import pytest
from scipy import stats

from leapfit.core.geometry import Geometry, Mode
from leapfit.core.space import Space
from leapfit.core.straightening import Straightening
from leapfit.core.transform import Transform
from leapfit.mcmc.mixture import Mixture

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a run silences these itself


@pytest.mark.parametrize("seed", range(10))
def test_the_transform_inverts_and_has_the_stated_jacobian(seed):
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(-30, 30, 4)
    low, high = scale * [-np.inf, 1, -np.inf, -2], scale * [np.inf, np.inf, 3, 5]
    transform = Transform(low, high, scale * 10 ** rng.uniform(-1, 2, 4))
    x = scale * rng.uniform(1.001, 2.999, 4)
    u, h = transform.unconstrain(x), 1e-5 * transform.bend
    np.testing.assert_allclose(transform.constrain(u), x, rtol=1e-9)
    slopes = (transform.constrain(u + h) - transform.constrain(u - h)) / (2 * h)
    assert transform.log_jacobian(x) == pytest.approx(np.log(slopes).sum(), abs=1e-5)


@pytest.mark.parametrize("side", [1, -1])
def test_the_transform_holds_as_close_to_a_bound_as_floating_point_goes(side):
    transform = Transform(*np.sort([[0.0], [side * np.inf]], axis=0), np.array([0.125]))
    depths = np.linspace(50, 725, 28)  # in bends: the last is 1e-316 from the bound
    u = -side * transform.bend * depths[:, None]
    x = transform.constrain(u)
    np.testing.assert_allclose(transform.unconstrain(x), u, rtol=1e-8)
    np.testing.assert_allclose(transform.log_jacobian(x), -depths, rtol=1e-8)


def test_a_curbed_step_stops_short_of_burying_a_parameter_in_its_bound():
    transform = Transform(np.array([0.0, -np.inf]), np.array([1.0, np.inf]), np.full(2, 0.01))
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
    assert abs(stats.skew(u[:, transform.thread])) < 1 < stats.skew(t)
    np.testing.assert_allclose(transform.constrain(u), x, atol=1e-8)
    slopes = (transform.constrain(u[0] + 1e-6 * np.eye(2)) - x[0]) / 1e-6
    assert transform.log_jacobian(x[0]) == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_bystander_is_not_taken_for_the_thread(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(500, 6))
    x[:, 4] = x[:, 3] ** 2 + 0.05 * x[:, 4]
    assert Transform.identity(6).refitted(x, Space.parse(6), rng, straighten=True).thread == 3


def test_straightening_leaves_a_gaussian_alone():
    rng = np.random.default_rng(0)
    found = Straightening.fit(
        rng.normal(size=(300, 5)) @ rng.normal(size=(5, 5)), np.arange(5), rng
    )
    assert found is None or found.gain < 0.05


def test_a_curved_mixture_is_the_density_of_its_own_draws():
    rng, space = np.random.default_rng(0), Space.parse(2)
    # A ring, since no straightening can undo that.
    ring = np.exp(2j * np.pi * rng.random(800)) * rng.normal(3, 0.1, 800)
    rows = np.c_[ring.real, ring.imag]
    mode = Mode(np.zeros(2), np.eye(2), 0.0, np.zeros(2, bool))
    mixture = Mixture.fit(Geometry.at(space, Transform.identity(2), [mode]), rows, rng)
    assert mixture.curves.any()
    s, _ = mixture.place(*mixture.draw_standard(50_000, rng))
    # Importance sampling of a band within the rows' range.
    inside = np.abs(np.linalg.norm(mixture.bend(s), axis=1) - 3) < 0.1
    areas = inside * np.exp(-mixture.log_density(s))
    assert areas.mean() == pytest.approx(
        2 * np.pi * 3 * 0.2, abs=4 * areas.std() / len(areas) ** 0.5
    )
