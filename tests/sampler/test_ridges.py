"""Slices across a ridge, against a Gaussian's own."""

import numpy as np
import pytest

from leapfit.adapt.newton import solve
from leapfit.adapt.ridges import follow, weigh_slice

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a run silences these itself


@pytest.mark.parametrize("seed", range(5))
def test_a_slice_seen_from_its_flank_is_given_at_least_its_mass(seed):
    rng = np.random.default_rng(seed)
    top, widths = np.r_[0, rng.normal(size=3)], np.r_[1, rng.uniform(0.5, 1.7, 3)]

    def log_prob(rows):
        return -0.5 * np.sum(((rows - top) / widths) ** 2, axis=1)

    slices = [weigh_slice(np.vstack([start, np.eye(4)[1:]])) for start in (top, 0 * top)]
    from_top, from_flank = solve(slices, log_prob)
    assert from_top == pytest.approx(np.log(widths).sum())
    assert from_flank >= from_top


def test_a_parabola_is_followed_to_the_crest_of_a_slice_past_its_mass():
    rng = np.random.default_rng(0)

    def log_prob(rows):
        return -0.5 * (rows[:, 0] ** 2 + (20 * (rows[:, 1] - rows[:, 0] ** 2)) ** 2)

    t = rng.uniform(-0.5, 0.5, 200)
    u = np.c_[t, t**2 + rng.normal(size=200) / 20]
    (ridge,) = solve([follow(u, -log_prob(u), 0, 1, 30, rng, polishes=3)], log_prob)
    along, across = ridge.end[0]
    assert 3 < along < 5
    assert across == pytest.approx(along**2, abs=0.01)


def test_points_that_share_one_coordinate_have_no_ridge():
    rng = np.random.default_rng(0)
    u = np.c_[rng.normal(size=(200, 7)), np.full(200, 1.502)]
    (ridge,) = solve([follow(u, np.zeros(200), 0, 1, 30, rng)], lambda rows: 0 * rows[:, 0])
    assert np.isnan(ridge.end).all()
