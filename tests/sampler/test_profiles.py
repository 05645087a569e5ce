"""Profiles of a surrogate, against ridges whose mass is known."""

import math
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import leapfit
from leapfit.core.settings import Settings, using
from leapfit.core.space import Space
from leapfit.geometry.modes import Geometry, Whitening
from leapfit.geometry.transform import Transform
from leapfit.likelihoods import Normal
from leapfit.method.checks.protocol import Errors
from leapfit.method.checks.tips import Tips
from leapfit.method.learn.profiles import Profiles
from leapfit.surrogates.protocol import Surrogate

THIN = 300


@dataclass(frozen=True, eq=False, kw_only=True)
class Thread(Surrogate):
    """A standard normal `u[0]`, and `u[1]` very near its square. An envelope may end it."""

    edge: float
    begin = fitted = None

    def energy(self, u):
        walls = 50 * np.maximum(np.abs(u[:, 0]) - self.edge, 0) ** 2
        return (u[:, 0] ** 2 + (THIN * (u[:, 1] - u[:, 0] ** 2)) ** 2) / 2 + walls

    def gradient(self, u):
        across = THIN**2 * (u[:, 1] - u[:, 0] ** 2)
        return np.c_[u[:, 0] * (1 - 2 * across), across]

    def unconfined(self):
        return Thread(geometry=self.geometry, edge=np.inf)


def followed(edge, seed):
    """From walkers that have got no further than 1 on either side."""
    rng, endless = np.random.default_rng(seed), np.full(2, np.inf)
    space = Space(-endless, endless, np.zeros(2, bool), ("a", "b"))
    t = stats.truncnorm.rvs(-1, 1, size=600, random_state=rng)
    pool = np.c_[t, t**2 + rng.normal(size=600) / THIN]
    geometry = Geometry(space, Transform.identity(2), (Whitening.fit(space, pool),), 0.0)
    problem = SimpleNamespace(space=space, costly=np.arange(2))
    context = SimpleNamespace(problem=problem, settings=Settings(), rng=rng)
    return Profiles.follow(Thread(geometry=geometry, edge=edge), pool, context)


@pytest.mark.parametrize("seed", range(3))
def test_profiles_run_along_a_thin_curve_until_its_mass_has_died_away(seed):
    profiles = followed(np.inf, seed)
    along, across = profiles.ends[[0, 2]].T
    assert along * [1, -1] == pytest.approx([3.8, 3.8], abs=0.6)
    assert across == pytest.approx(along**2, abs=2 / THIN)
    assert not profiles.vetoed.any()
    along, across = profiles.draws.T
    assert np.abs(along).min() > 0.9
    assert np.sum(np.abs(along) > 2) > 20
    assert np.abs(across - along**2).max() < 4 / THIN


def test_a_profile_stops_just_past_an_envelope_and_says_what_that_has_cut_off():
    profiles = followed(1.2, 0)
    assert 1.2 < profiles.ends[0, 0] < 2.5
    assert profiles.vetoed[0] > 4
    assert profiles.depths[0] - profiles.vetoed[0] < 2


@pytest.mark.parametrize(
    ("fall", "excess", "doubt", "passes"),
    [
        (2, 14, 0, False),
        (2, 5, 0, True),
        (2, -50, 30, False),
        (2, -500, 30, True),
        (7, 18, 0, True),
    ],
)
def test_a_call_that_just_misses_a_cut_ridge_does_not_clear_the_cut(fall, excess, doubt, passes):
    """The envelope adds 18 nats at the outer tip, and all is well at the inner ones."""
    outer = np.array([1.0, 0, 0])
    tips = Tips(np.zeros((3, 1)), 4 + (fall + 14) * outer, doubt * outer, 18 * outer)
    assert tips.judge(Errors(np.arange(3), excess * outer, 0.0), Settings()).passed == passes


@pytest.mark.filterwarnings("ignore::leapfit.NotConvergedWarning")
def test_a_long_thin_tail_is_drawn_from_a_guess():
    """`log(x[0])` is normal about 1, and the others follow it closely along a curve."""

    def misfits(x):
        return np.array([math.log(x[0]), 500 * (x[1] - 1 / (1 + x[0])), 100 * (x[2] - x[0] ** 0.5)])

    def error(settings, seed):
        """Of the share in the outer twentieth, in standard errors. NaN unless it has converged."""
        with using(settings):
            result = leapfit.sample(
                Normal(np.zeros(3), 1.0), [1, 0.5, 1], simulator=misfits, multimodal=False,
                bounds=[(0, np.inf), (-np.inf, np.inf), (-np.inf, np.inf)], ess=400,
                max_evals=2_500, seed=seed, progress=False,
            )  # fmt: skip
        share = np.mean(np.log(result.draws[..., 0]) > stats.norm.isf(0.05, 1))
        return (share - 0.05) * math.sqrt(result.ess / 0.0475) if result.converged else math.nan

    assert [error(Settings(), seed) for seed in range(2)] == pytest.approx([0, 0], abs=3)
    # The control: walkers alone seldom get to the end in time.
    assert not all(abs(error(Settings(profiles=False), seed)) < 3 for seed in (3, 2, 1, 0))
