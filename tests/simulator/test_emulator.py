"""The parts of the emulator, each against a function that is known."""

from dataclasses import replace

import numpy as np
import pytest
from simulator.cases import BOUNDS, DATA, GUESS, NOISE, decay

import leapfit
from leapfit.likelihoods import Normal
from leapfit.method.learn import round as learning
from leapfit.surrogates.outputs.process import Kernel, Process
from leapfit.surrogates.outputs.scales import Scales, Warp


@pytest.mark.parametrize("seed", range(3))
def test_slopes_are_pulled_back_through_every_scale(seed):
    rng, period = np.random.default_rng(seed), np.array([np.inf, np.inf, 5])
    warp = Warp(-np.ones(3), np.full(3, 2.0), 4 * rng.normal(size=3))
    room, whole = np.array([4, np.inf, np.inf]), np.zeros(3, bool)
    scales = Scales(np.zeros(3), room, period, whole, rng.normal(size=3), warp)
    x, slopes = rng.uniform(-2, 2, (50, 3)), rng.normal(size=(50, 4))
    changes = np.array([scales(x + step) - scales(x - step) for step in 1e-6 * np.eye(3)]) / 2e-6
    np.testing.assert_allclose(scales.pull_back(x, slopes), np.sum(changes * slopes, 2).T, 0, 1e-6)


def test_a_warp_turns_the_cliffs_of_logarithmic_rates_into_slopes():
    x, fresh = np.split(np.random.default_rng(0).uniform(-6, 0, (600, 4)), [150])
    endless, zeros = np.full(4, np.inf), np.zeros(4)
    plain = Scales(zeros - 3, endless, endless, zeros > 0, zeros)

    def outputs(x):
        return 100 * np.log1p(10**x @ np.vander([0.5, 1, 1.5, 2], 3))

    def error(scales):
        kernel = Kernel.choices(x, scales)[0].tuned(x, outputs(x), np.zeros(len(x)), 60)
        process = Process.fit(kernel, x, outputs(x), np.zeros(len(x)))
        return np.std(process.predict(fresh)[0] - outputs(fresh))

    assert error(plain.warped(x, None)) < error(plain) / 10


def test_an_emulator_that_overrates_its_draws_turns_cautious_and_cannot_pass(monkeypatch):
    gather, seen = learning.gather, []

    def misinformed(*arguments):
        return gather(*arguments)._replace(overrating=99.0 * (len(seen) < 3))

    def watched(state, *arguments):
        trial = yield from put_on_trial(state, *arguments)
        seen.append((state.proposal.surrogate, trial.passed))
        return trial

    put_on_trial = learning.put_on_trial
    monkeypatch.setattr(learning, "gather", misinformed)
    monkeypatch.setattr(learning, "put_on_trial", watched)
    result = leapfit.sample(
        Normal(DATA, NOISE), GUESS, simulator=decay, bounds=BOUNDS, multimodal=False, ess=100,
        seed=1, progress=False,
    )  # fmt: skip
    assert result.converged
    assert [each.setbacks for each, _ in seen[:6]] == [1, 2, 3, 2, 1, 0]
    assert not any(passed for _, passed in seen[:5])
    cautious, points = seen[2][0], np.array([result.draws[0, 0], [4, 2]])
    near, far = replace(cautious, caution=0).log_density(points) - cautious.log_density(points)
    assert 0 < near < far
