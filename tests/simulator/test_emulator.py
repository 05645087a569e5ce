"""The parts of the emulator, each against a function that is known."""

from dataclasses import replace

import numpy as np
import pytest
from simulator.cases import BOUNDS, DATA, GUESS, NOISE, TIMES, decay, fit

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


def test_after_hopeless_trials_the_walkers_stay_near_good_calls_and_no_check_passes(monkeypatch):
    put_on_trial, seen = learning.put_on_trial, []

    def misinformed(state, *arguments):
        trial = yield from put_on_trial(state, *arguments)
        seen.append((state.proposal.setbacks, state.proposal.walk.moves, trial.passed))
        return trial._replace(overrating=99.0, complete=False) if len(seen) <= 3 else trial

    monkeypatch.setattr(learning, "put_on_trial", misinformed)
    result = fit(multimodal=False, ess=100)
    assert result.converged
    setbacks, moves, passed = np.transpose(seen)
    assert list(setbacks[:6]) == [0, 1, 2, 2, 1, 0]
    assert moves[1:5].max() < moves[5]
    assert not passed[1:5].any()


@pytest.fixture(scope="module")
def misfitted():
    """The first proposal, for data that free outputs would fit far better than any decay does."""
    data = DATA + 10 * NOISE * np.sin(3 * TIMES)
    sampler = leapfit.Sampler(GUESS, log_prob=Normal(data, NOISE), bounds=BOUNDS, seed=1)
    while not hasattr(sampler._run.state, "proposal"):
        for request in sampler.ask():
            sampler.tell(request.id, decay(request.point))
    return sampler._run.state.proposal


def test_doubt_promises_no_better_fit_than_the_model_can_give(misfitted):
    emulator, u = misfitted.surrogate, misfitted.pool
    unsure = replace(emulator, errors=emulator.errors + 3 / emulator.usual_variance)
    unfloored = replace(unsure, floor=-np.inf)
    assert unfloored.energy(u).min() + 5 < emulator.energy(u).min() < unsure.energy(u).min()


def test_hopeless_calls_bar_their_place_even_if_it_has_been_fitted_to_them(misfitted):
    emulator, u = misfitted.surrogate, misfitted.pool
    inputs, is_near = emulator.process.inputs, emulator.process.remoteness < 50
    barred = replace(emulator, barred=inputs[is_near], hopeful=~is_near)
    unparted = replace(barred, hopeful=np.ones(len(inputs), bool))
    rises = [np.median(each.energy(u) - emulator.energy(u)) for each in (barred, unparted)]
    assert rises[0] > 3
    assert rises[1] < 0.3


def test_a_warp_keeps_its_form_where_the_calls_end():
    warp, s = Warp(np.zeros(1), np.ones(1), np.full(1, 0.5)), np.linspace(-1, 2, 31)[:, None]
    np.testing.assert_allclose(warp(s)[0], np.expm1(s / 2) / np.expm1(0.5), atol=1e-12)


def smooth_process(seed):
    """Of a smooth function, from calls so dense that it is far more exact than it need be."""

    def outputs(x):
        return 1e3 * np.c_[np.exp(x[:, 0] / 2), np.sin(x[:, 0] + x[:, 1]), 1 / (4 + x[:, 1])]

    x, endless = np.random.default_rng(seed).uniform(-1, 1, (300, 2)), np.full(2, np.inf)
    scales, near = (
        Scales(np.zeros(2), endless, endless, np.zeros(2, bool), np.zeros(2)),
        x[:, 0] * 0,
    )
    kernel = Kernel.choices(x, scales)[0].tuned(x, outputs(x), near, 24)
    return Process.fit(kernel, x, outputs(x), near), outputs


@pytest.mark.parametrize("seed", range(2))
def test_the_stated_error_holds_past_the_calls(seed):
    process, outputs = smooth_process(seed)
    angles = np.linspace(0, 2 * np.pi, 40)
    predicted, variances = process.predict(x := 2.2 * np.c_[np.cos(angles), np.sin(angles)])
    ratio = np.median(np.sum((predicted - outputs(x)) ** 2, axis=1) / variances)
    assert 1 / 4 < np.sqrt(ratio / process.error_axes(np.arange(300))[0].sum()) < 4
    # The control: the misses among the calls alone make it far too sure of itself.
    misses, variances = process.left_out()
    assert np.sqrt(ratio / np.median(np.sum(misses**2, axis=1) / variances)) > 4


def test_jacobians_are_the_slopes_of_the_predictions():
    process, _ = smooth_process(0)
    x = np.random.default_rng(1).uniform(-1, 1, (9, 2))
    changes = [process.predict(x + h)[0] - process.predict(x - h)[0] for h in 0.01 * np.eye(2)]
    np.testing.assert_allclose(process.jacobians(x), np.stack(changes, 1) / 0.02, atol=0.1)
