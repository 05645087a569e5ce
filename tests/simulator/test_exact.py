"""Whole runs with a simulator, against quadrature and closed forms."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sampler.truth import Counted, assert_evidence, assert_exact, z_score
from scipy import linalg, special, stats
from simulator.cases import BOUNDS, DATA, GUESS, NEAR, NOISE, TIMES, TRUTH, decay, fit, integrate

import leapfit
from leapfit.core.settings import Settings, using
from leapfit.likelihoods import Normal
from leapfit.method.checks.making import make_checks
from leapfit.method.checks.tips import Tips
from leapfit.method.draw.exact import Exact
from leapfit.surrogates.outputs.surrogate import Emulator


def in_parts(x):
    rate, size = x
    curve = decay([size, rate])
    return {"late": np.r_[curve[8:], 1.0], "early": curve[:8].reshape(2, 4), "version": 3.0}


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """A dict that is constant in part, a noise level by name, and `slow` in another order."""
    data = {"early": DATA[:8].reshape(2, 4), "late": np.r_[DATA[8:], np.nan]}
    simulator, store = Counted(in_parts), tmp_path_factory.mktemp("named") / "run.db"
    result = fit(
        simulator, Normal(data, sd="noise"), [4.0, 1.0, 3.0], names=["size", "noise", "rate"],
        slow=["rate", "size"], bounds=[(0, 10), (0, 2), (0, 10)], store=store,
    )  # fmt: skip
    truth = integrate(
        lambda x: stats.norm.logpdf(DATA, decay(x[:, ::2]), x[:, 1:2]).sum(1),
        [NEAR[0], (0.04, 0.4), NEAR[1]],
        points=40,
    )
    return SimpleNamespace(result=result, truth=truth, points=simulator.points, store=store)


def test_a_ready_likelihood_gives_the_posterior_and_the_evidence(named):
    assert_exact(named.result, named.truth.mean, named.truth.sd)
    assert_evidence(named.result, named.truth.log_evidence)
    assert named.result.exact


def test_only_the_simulator_s_calls_count_and_none_is_out_of_bounds(named):
    np.testing.assert_array_equal(named.points, named.result.calls()[["rate", "size"]])
    assert len(named.points) == named.result.n_evals < 1000
    assert 0 <= np.min(named.points) < np.max(named.points) <= 10


def test_the_outputs_and_the_data_are_kept(named):
    curves = decay(named.result.draws[..., ::2])
    for result in named.result, leapfit.load(named.store):
        np.testing.assert_allclose(result.outputs["early"], curves[..., :8].reshape(16, -1, 2, 4))
        np.testing.assert_allclose(result.outputs["late"][..., :-1], curves[..., 8:])
        np.testing.assert_array_equal(result.outputs["version"], np.full(curves.shape[:2], 3.0))
        np.testing.assert_array_equal(result.to_arviz()["observed_data"]["late"][:-1], DATA[8:])


def test_many_decades_and_a_comparison_in_scipy():
    """Linear in the logs, so the posterior is normal."""
    design = np.column_stack([np.ones(20), -10 * TIMES])
    logs = design @ [20.0, 1.5] + 2 * (DATA - decay([2, 0.8]))

    def log_prob(x, outputs, sd):
        if (outputs <= 0).any():
            return -math.inf, math.nan
        total = sum(stats.norm.logpdf(logs - np.log(outputs), scale=sd).tolist())
        return total, math.log10(outputs[0] / outputs[-1])

    result = fit(lambda x: np.exp(design @ x), log_prob, [15, 1], bounds=None, args=(0.3,))
    covariance = 0.3**2 * linalg.inv(design.T @ design)
    mean = linalg.lstsq(design, logs)[0]
    assert_exact(result, mean, np.sqrt(np.diag(covariance)))
    peak = stats.norm.logpdf(logs, design @ mean, 0.3).sum()
    assert_evidence(result, peak + np.log(linalg.det(2 * np.pi * covariance)) / 2)
    np.testing.assert_allclose(result.blobs, 40 * result.draws[..., 1] / math.log(10))
    assert result.blobs.min() > 25
    assert result.n_evals < 600


def test_fifty_fast_parameters_cost_about_as_many_calls_as_one():
    calls = {}
    for count in 1, 50:
        # Offsets with normal priors add up to one, of the same variance whatever their number.
        def log_prob(x, outputs, scale=0.1 / count**0.5):
            z = (DATA - outputs - scale * x[2:].sum()) / NOISE
            return -0.5 * (z @ z + x[2:] @ x[2:])

        bounds = BOUNDS + [(None, None)] * count
        result = fit(decay, log_prob, GUESS + [0] * count, slow=[0, 1], bounds=bounds, ess=150)
        errors = stats.multivariate_normal(DATA, NOISE**2 * np.eye(20) + 0.1**2)
        truth = integrate(lambda x, errors=errors: errors.logpdf(decay(x)), NEAR)
        result.draws = result.draws[..., :2]
        assert_exact(result, truth.mean, truth.sd)
        calls[count] = result.n_evals
    assert calls[50] < 1.5 * calls[1]


def test_a_posterior_across_a_period_s_seam_and_against_a_bound():
    def wave(x):
        return np.array([np.cos(x[0]), np.sin(x[0]), x[1]])

    bounds = [(0, 2 * np.pi), (0, None)]
    result = fit(wave, Normal([1, 0, 0], sd=0.3), [2, 2], bounds=bounds, periodic=[0])
    result.draws[..., 0] = (result.draws[..., 0] + np.pi) % (2 * np.pi) - np.pi
    angle, height = stats.vonmises(1 / 0.3**2), stats.halfnorm(scale=0.3)
    assert_exact(result, [0, height.mean()], [angle.std(), height.std()])
    assert_evidence(result, np.log(special.i0e(1 / 0.3**2) / 0.3**2 / 2))


def test_two_modes_get_their_weights():
    def simulator(x):
        return np.array([x[0] ** 2, x[1] - x[0], 0.01 * x[0]])

    def log_density(x):
        return stats.norm.logpdf([4, 0, 0.25], simulator(x.T).T, 0.1).sum(1)

    modes = [integrate(log_density, [(c - 0.2, c + 0.2), (c - 0.7, c + 0.7)]) for c in (2, -2)]
    masses = [mode.log_evidence for mode in modes]
    result = fit(
        simulator, Normal([4, 0, 0.25], sd=0.1), [-1, 0], bounds=[(-5, 5)] * 2, multimodal=True
    )
    assert result.converged, result.summary()
    is_right = result.draws[..., 0] > 0
    assert abs(z_score(is_right, special.softmax(masses)[0])) < 4 < abs(z_score(is_right, 0.5))
    assert_evidence(result, special.logsumexp(masses))


def test_calls_that_fail_at_random_leave_the_draws_exact():
    def flaky(x):
        luck = int(x[0] * 1e9 + x[1] * 7e8 + 5) % 40
        if luck == 0:
            raise ValueError("stiff")
        return {1: math.nan, 2: np.where(TIMES > 3, np.nan, decay(x))}.get(luck, decay(x))

    result = fit(flaky)
    assert_exact(result, TRUTH.mean, TRUTH.sd)
    messages = {(failure.kind, failure.message) for failure in result.failures}
    assert messages == {("exception", "ValueError: stiff"), ("nan", "The simulator returned NaN")}
    assert np.isfinite(result.outputs).all()


def unsolved_above_the_mean(x):
    return decay(x) * (np.nan if x[1] > TRUTH.mean[1] else 1)


def test_nan_is_no_failure_if_log_prob_answers_for_it():
    normal = Normal(DATA, sd=NOISE)

    def log_prob(x, outputs):
        return -math.inf if np.isnan(outputs).any() else normal(x, outputs)

    result = fit(unsolved_above_the_mean, log_prob, [4, 0.1])
    truth = integrate(
        lambda x: stats.norm.logpdf(DATA, decay(x), NOISE).sum(1), [NEAR[0], (0.3, TRUTH.mean[1])]
    )
    assert_exact(result, truth.mean, truth.sd)
    assert not result.failures


def test_failures_in_half_of_the_posterior_bar_convergence():
    result = fit(unsolved_above_the_mean, x0=[4, 0.1], ess=150)
    assert not result.converged, result.summary()
    assert any("Failed calls cluster" in reason for reason in result.reasons)


def test_tips_find_an_envelope_that_cuts_off_the_tails(monkeypatch):
    """No other check need: all is right within it, and few blind calls go just past it."""
    begin, sizes = Exact.begin, []

    def checked(self, state, context):
        for half_width in 1.7, 17:
            emulator = state.proposal.surrogate
            middle = emulator.geometry.unconstrain(TRUTH.mean)
            emulator = replace(emulator, envelope=np.array([middle, half_width * TRUTH.sd]))
            proposal = replace(state.proposal, surrogate=emulator)
            hot_pool = proposal.transition(proposal.hot_pool, proposal.hot, context.rng, 3)
            tips = Tips.plan(proposal := replace(proposal, hot_pool=hot_pool), context)
            none = context.calls.points[:0]
            _, (found,) = yield from make_checks(
                proposal, [tips], none, state.trial.ids, 0, context
            )
            sizes.append(found.size)
        return (yield from begin(self, state, context))

    monkeypatch.setattr(Exact, "begin", checked)
    fit(ess=50, multimodal=False)
    assert sizes[0] > 1 > sizes[1]


def test_the_first_envelope_holds_the_posterior_though_every_fit_ends_at_its_top(monkeypatch):
    fitted, envelopes = Emulator.fitted, []

    def noted(self, data, rng):
        envelopes.append((emulator := fitted(self, data, rng)).envelope)
        return emulator

    monkeypatch.setattr(Emulator, "fitted", noted)
    likelihood = Normal(np.zeros(20), sd="noise")
    priors = {"a": (-5, 5), "b": (-5, 5), "noise": (0.01, 0.011)}
    with using(Settings(agreeing_fits=30)):
        leapfit.sample(
            likelihood, simulator=lambda x: np.tile(x, 10), slow=["a", "b"], priors=priors, ess=50,
            seed=0, progress=False,
        )  # fmt: skip
    assert (envelopes[0][1, :2] > 4 * 0.01 / math.sqrt(10)).all()
