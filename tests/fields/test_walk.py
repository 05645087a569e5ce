"""The split walk keeps the true density, however wrong its surrogate or gradient is."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from sampler.test_exactness import GAMMA, NORMAL, VON_MISES, assert_walk_is_invariant
from scipy import stats

from leapfit.core.settings import Settings
from leapfit.core.space import Space
from leapfit.geometry.field import FieldTransform
from leapfit.geometry.low_rank import LowRank
from leapfit.geometry.modes import Geometry
from leapfit.geometry.transform import Transform
from leapfit.mcmc.split import SplitWalk
from leapfit.mcmc.tempering import Tempering
from leapfit.method.field.proposal import FieldProposal
from leapfit.problem.gaussian import Gaussian
from leapfit.surrogates.protocol import Surrogate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a run silences these itself
PLAIN = Tempering(-1e6)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sheet(Surrogate):
    """A standard normal that is narrowed about a curved sheet. Its gradient is off by a factor."""

    roughness: float = 1.0
    begin = fitted = None

    def energy(self, u):
        energy = np.sum(u**2, axis=1) / 2 + 2 * (u[:, 0] - 0.3 * u[:, 1] ** 2) ** 2
        if self.geometry is None:
            return energy
        return np.where(
            self.geometry.transform.interior(self.geometry.constrain(u)), energy, np.inf
        )

    def gradient(self, u):
        gradient, pull = u.copy(), 4 * self.roughness * (u[:, 0] - 0.3 * u[:, 1] ** 2)
        gradient[:, :2] += np.c_[pull, -0.6 * u[:, 1] * pull]
        return gradient


def tuned(surrogate, dim, rng):
    return SplitWalk.tuned(surrogate, PLAIN, rng.normal(size=(128, dim)), None, Settings(), rng)


@pytest.mark.parametrize(("n", "roughness"), [(2, 1.0), (4, 0.5)])
def test_the_exact_step_keeps_a_field_beside_a_bound_and_a_period(n, roughness):
    rng, free = np.random.default_rng(n), (None, None)
    space = Space.parse(5, [free, free, (0, None), free, (-np.pi, np.pi)], periodic=[4])
    field = Gaussian(np.array([0, 1, 3]), np.full(3, 0.3), np.tril(0.4 + np.eye(3)))
    x = rng.uniform(0.1, 3, (50, 5))
    transform = FieldTransform.of((field,), space, Transform.around(space, x), x)
    transform = replace(transform, spread=np.array([2.0, 1.5]))
    surrogate = Sheet(geometry=Geometry(space, transform, (None,), 0.0), roughness=roughness)
    walk, trail = tuned(surrogate, 5, rng)
    walk = replace(walk, reference=walk.reference._replace(centre=walk.reference.centre + 0.3))
    proposal = FieldProposal(surrogate, walk, None, PLAIN, trail[0], trail[0])
    assert_walk_is_invariant([NORMAL, NORMAL, GAMMA, NORMAL, VON_MISES], proposal, rng, n=n)


def test_a_finer_mesh_needs_no_more_steps():
    target, rng = Sheet(geometry=None), np.random.default_rng(0)
    (coarse, _), (fine, trail) = (tuned(target, dim, rng) for dim in (10, 4_000))
    assert fine.microseconds(target) <= 1.5 * coarse.microseconds(target)
    moved = fine.transition(target, PLAIN, trail[-1], rng)
    assert abs(np.mean(moved[:, 2:] * trail[-1][:, 2:])) < 0.15
    assert stats.kstest(moved[:, 2:].ravel(), "norm").pvalue > 1e-3


def test_the_reference_of_a_gaussian_is_exact_from_few_points_that_lie_elsewhere():
    rng = np.random.default_rng(0)
    slopes, data = rng.normal(size=(4, 30)) * [[100], [10], [1], [0.3]], rng.normal(size=4)
    precision = np.eye(30) + slopes.T @ slopes
    truth = stats.multivariate_normal(
        np.linalg.solve(precision, slopes.T @ data), np.linalg.inv(precision)
    )
    u = 3 + rng.normal(size=(20, 30))
    found = LowRank.fit(u, u + (u @ slopes.T - data) @ slopes)
    x = truth.rvs(5, random_state=rng)
    np.testing.assert_allclose(found.log_density(x), truth.logpdf(x), atol=1e-4)
