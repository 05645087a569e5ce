"""The scales that Newton's method finds through noise, against a Gaussian's own."""

import numpy as np
import pytest

from leapfit.adapt.newton import maximise, solve

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a run silences these itself
DIM, NOISE = 6, 0.5


def scales(start, first_error, errors):
    """Of the mode found on a standard normal. `errors(n)` is added to each batch of n values."""
    start = np.full(DIM, start)
    value = first_error - start @ start / 2
    search = maximise(start, value, np.eye(DIM) / 100, np.full(DIM, np.inf), NOISE, budget=500)
    points = next(search)
    while True:
        try:
            points = search.send(errors(len(points)) - np.sum(points**2, axis=1) / 2)
        except StopIteration as end:
            return np.linalg.svd(end.value.root)[1]


@pytest.mark.parametrize("seed", range(5))
def test_a_lucky_first_value_is_not_taken_for_a_sharp_peak(seed):
    rng = np.random.default_rng(seed)
    found = scales(0.0, 4.0, lambda n: rng.normal(0, NOISE, n))
    np.testing.assert_allclose(np.log(found), 0, atol=np.log(2))


@pytest.mark.parametrize("seed", range(5))
def test_one_wild_value_in_a_probe_does_not_flatten_the_shape(seed):
    rng = np.random.default_rng(seed)
    spoilt = iter([True])

    def errors(n):
        wild = n == 2 * DIM and next(spoilt, False)
        return rng.normal(0, NOISE, n) + 5 * wild * (np.arange(n) == 0)

    np.testing.assert_allclose(np.log(scales(2.0, 0.0, errors)), 0, atol=np.log(3))


def test_the_mode_has_the_value_that_is_claimed_for_it():
    """On a bent ridge's flank the Hessian can be singular, and its step lead anywhere."""

    def bent(x):
        return -0.5 * (x[..., 0] ** 2 + 16 * (x[..., 1] - x[..., 0] ** 2) ** 2)

    starts = np.vstack([[1, 0], np.random.default_rng(0).uniform(-2, 2, (300, 2))])
    period = np.full(2, np.inf)
    searches = [maximise(x, bent(x), np.eye(2) / 10, period, 0, 500, alone=True) for x in starts]
    errors = [mode.value - bent(mode.centre) for mode in solve(searches, bent)]
    assert np.abs(errors).max() < 3
