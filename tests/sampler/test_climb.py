"""The scales that a climb finds, against a Gaussian's own."""

import numpy as np
import pytest

from leapfit.sampler.climb import climb


@pytest.mark.filterwarnings("ignore:divide by zero")  # a run silences these itself
@pytest.mark.parametrize("seed", range(5))
def test_a_lucky_first_value_is_not_taken_for_a_sharp_peak(seed):
    rng, noise, luck = np.random.default_rng(seed), 0.5, 4.0
    quest = climb(np.zeros(6), luck, np.eye(6) / 100, np.full(6, np.inf), noise, budget=500)

    def answer():
        points = next(quest)
        while True:
            try:
                points = quest.send(rng.normal(-0.5 * np.sum(points**2, axis=1), noise))
            except StopIteration as end:
                return end.value

    np.testing.assert_allclose(np.log(np.linalg.svd(answer().root)[1]), 0, atol=np.log(2))
