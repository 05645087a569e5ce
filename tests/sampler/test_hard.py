"""Posteriors that defeat a naive warm-up, and a verdict that must stay true."""

import json
import math
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sampler.truth import assert_evidence, assert_exact, normal, sample, worst_z, z_score
from scipy import stats

import leapfit
from leapfit import likelihoods
from leapfit.core.settings import Settings, using
from leapfit.method.draw import exact
from leapfit.method.learn.proposal import Proposal
from leapfit.method.state import Sampling

LOG_2PI = math.log(2 * math.pi)


def test_a_far_guess_and_a_condition_number_of_1e8():
    root = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0] * np.logspace(-4, 0, 5)
    whiten = np.linalg.inv(root)
    result = sample(lambda x: normal(whiten @ (x - 1)), np.zeros(5))
    assert_exact(result, 1, np.linalg.norm(root, axis=1))
    assert_evidence(result, 2.5 * LOG_2PI + np.linalg.slogdet(root)[1])


def test_fifty_parameters_with_heavy_tails():
    dim, dof, scale = 50, 12, np.logspace(-1, 1, 50)

    def log_prob(x):
        return -0.5 * (dof + dim) * math.log1p(np.sum((x / scale) ** 2) / dof)

    result = sample(log_prob, scale / 2)
    assert result.converged
    assert worst_z(result.draws, 0, scale * math.sqrt(dof / (dof - 2))) < 4.5
    assert abs(z_score(np.mean((result.draws / scale) ** 2, axis=-1), dof / (dof - 2))) < 4


def test_a_funnel():
    def log_prob(x):
        return -(x[0] ** 2) / 8 - 2 * x[0] - 0.5 * x[1:] @ x[1:] * np.exp(min(-x[0], 500))

    result = sample(log_prob, np.ones(5))
    assert result.converged
    neck = result.draws[..., :1]
    assert worst_z(neck, 0, 2) < 4
    assert worst_z(result.draws[..., 1:] * np.exp(-neck / 2), 0, 1) < 4


@pytest.mark.parametrize("seed", range(2))
def test_both_arms_of_a_thin_curved_ridge_are_found(seed):
    def log_prob(x):
        return normal(np.r_[x[0], 10 * (x[1] - x[0] ** 2)])

    result = sample(log_prob, [0.1, 0], seed=seed)
    assert_exact(result, [0, 1], [1, math.sqrt(2.01)])
    assert_evidence(result, LOG_2PI - math.log(10))


def test_a_ridge_that_winds_is_followed_to_its_ends():
    """The surrogate's own continuation of it ends early, where the true one bends away."""
    benchmark = runpy.run_path(Path(__file__).parents[2] / "benchmarks/sample_ridges.py")
    found = benchmark["run"]("sine", seed=0, ess=400)
    assert found["converged"]
    assert found["worst"] < 4


@pytest.mark.parametrize("seed", [1, 4, 15])
def test_a_thread_a_hundred_times_longer_than_it_looks_from_its_top(seed):
    def log_prob(x):
        return normal(np.r_[x[0], 3_000 * (x[1] - np.exp(x[0] / 2)), x[2] - x[1]])

    result = sample(log_prob, [1, 1.6, 0], seed=seed)
    assert result.converged
    assert result.n_evals < 6_000  # one that takes its two ends for two modes needs far more
    assert worst_z(result.draws[..., :1], 0, 1) < 4 < worst_z(result.draws[..., :1], 0, 1.35)
    assert_evidence(result, 1.5 * LOG_2PI - math.log(3_000))


def test_a_product_whose_ridge_runs_into_the_bounds():
    """Its factors lie on a hyperbola, along which `a` has the density 1 / a."""

    def log_prob(x):
        return normal(np.r_[(x[0] * x[1] - 1) / 0.02, np.log1p(np.exp(x[2])) / 0.1])

    result = sample(log_prob, [1, 1, -5], bounds=[(0, 4), (0, 4), (-12, 0)], multimodal=False)
    logs, sd = np.log(result.draws[..., :2]), math.log(16) / 12**0.5
    assert result.converged
    assert worst_z(logs, 0, sd) < 4 < worst_z(logs, 0, 1.2 * sd)


def test_coefficients_that_span_seven_decades():
    """NIST's Hahn1. Its 236 points make the posterior nearly normal about the certified fit."""
    table = json.loads((Path(__file__).parents[2] / "benchmarks/data/nist.json").read_text())
    t, y, start, best = (np.array(table["Hahn1"][key]) for key in ("x", "y", "start", "certified"))

    def log_prob(b):
        misfits = (y - np.polyval(b[3::-1], t) / np.polyval([*b[6:3:-1], 1], t)) / b[7]
        return -0.5 * misfits @ misfits - (len(y) + 1) * math.log(b[7])

    box = [(0, 3), (-0.5, 0), (0, 0.02), (-1e-5, 0), (-0.02, 0), (0, 1e-3), (-1e-6, 0), (0, 10)]
    result = sample(log_prob, [*start, 0.6], bounds=box, max_evals=8_000)
    assert result.converged
    certified = [0.1707, 0.01200, 2.251e-4, 2.758e-7, 2.471e-4, 1.045e-5, 1.303e-8]
    draws = result.draws[..., :7].reshape(-1, 7)
    assert (np.abs(draws.mean(0) - best[:7]) < 0.3 * np.array(certified)).all()
    np.testing.assert_allclose(draws.std(0), certified, rtol=0.2)


@pytest.mark.parametrize(
    ("penalty", "guess"), [(-1e300, [1, 1]), (-1e18, [-0.5, 1]), (-1e10, [-0.5, 1])]
)
def test_a_large_constant_is_taken_for_minus_infinity(penalty, guess):
    result = sample(lambda x: penalty if x[0] < 0 else normal(x), guess)
    assert_exact(result, [math.sqrt(2 / math.pi), 0], [math.sqrt(1 - 2 / math.pi), 1])
    assert_evidence(result, math.log(math.pi))
    assert result.n_evals < 2_000


def test_a_guess_far_out_on_a_flat_penalty_is_named():
    with pytest.raises(leapfit.ModelError, match=r"flat penalty -1e\+10 at x0"):
        sample(lambda x: normal(x) if x[0] > 1e3 else -1e10, [1, 1])


def test_a_guess_in_a_worthless_mode_does_not_spoil_the_rest():
    def log_prob(x):
        return np.logaddexp(normal(x), normal(x - 30) - 40)

    assert_exact(sample(log_prob, [[30, 30], [8, 8]]), 0, 1)


def test_an_optimisation_that_ends_in_a_minor_mode_is_begun_again():
    def log_prob(x):
        return np.logaddexp(normal(x), 40 - 12 * np.log1p(np.sum((x - 4) ** 2) / 0.5))

    result = sample(log_prob, np.zeros(4))
    assert_exact(result, 4, math.sqrt(0.5 / 18))
    assert "minor mode" in result.summary()
    assert result.n_evals < 4000


def test_a_call_far_above_the_mode_gives_a_better_one_away():
    def log_prob(x):
        rugged = normal(x) + 3 * np.sin(40 * x).sum() * (x @ x > 1)
        return rugged if x[0] < 3 else 100 + normal(x - 8)

    result = sample(log_prob, np.zeros(4))
    assert_exact(result, 8, 1)
    assert "minor mode" in result.summary()
    assert result.n_evals < 2000


def test_small_jumps_and_a_flat_direction():
    def log_prob(x):
        return -0.5 * x[0] ** 2 + 0.2 * np.sign(np.sin(1e4 * x.sum()))

    result = sample(log_prob, [20, 0.9], bounds=[(None, None), (0, 1)])
    assert_exact(result, [0, 0.5], [1, 12**-0.5])


def test_a_region_that_the_surrogate_has_never_seen_is_entered():
    """The two Gaussians of the KMC lite notebook, from one of them."""
    result = sample(lambda x: np.logaddexp(normal(x - 2), normal(x + 2)), [2, 2])
    assert_exact(result, 0, 5**0.5)


def run_with_a_narrow_surrogate(calls_left):
    """Once it has passed its tail checks, squeeze the surrogate to a third of its width in x1."""
    sampler, planted = leapfit.Sampler([1, 1], ess=400, seed=0), False
    run = sampler._run
    end_round = run._end_round

    def plant(state, report):
        nonlocal planted
        if isinstance(state, Sampling) and not planted:
            proposal = state.learning.proposal
            (net,) = proposal.surrogate.networks
            along = net.whitening.root[1] / np.linalg.norm(net.whitening.root[1])
            base = net.base.copy()
            base[:, :2] += 2 * np.outer(base[:, :2] @ along, along)
            narrow = replace(proposal.surrogate, networks=(net._replace(base=base),))
            proposal = replace(proposal, surrogate=narrow)
            state, planted = (
                replace(state, learning=replace(state.learning, proposal=proposal)),
                True,
            )
            run.limits = run.limits._replace(max_evals=run.calls.n_evals + calls_left)
        end_round(state, report)

    run._end_round = plant
    while not sampler.done:
        for request in sampler.ask():
            sampler.tell(request.id, normal(request.point))
    assert planted
    return sampler.result()


def test_the_verdict_catches_a_planted_narrow_surrogate():
    result = run_with_a_narrow_surrogate(calls_left=900)
    assert not result.converged
    assert "found mass that the surrogate lacks" in result.reasons[0]


def test_with_calls_to_spare_it_is_mended_and_its_draws_are_dropped():
    result = run_with_a_narrow_surrogate(calls_left=5_000)
    assert_exact(result, 0, 1)
    assert (result.calls()["stage"] == "sampling").sum() > result.log_prob.size + 400


def test_a_hopeless_surrogate_gives_no_evidence():
    """Ripples of tens of nats, far finer than any network here can follow."""
    result = sample(lambda x: normal(x) + 60 * np.sin(1e14 * x).sum(), [1, 1], max_evals=400)
    assert not result.converged
    assert result.draws.size
    assert math.isnan(result.log_evidence)


def test_a_warm_up_that_the_budget_ended_is_not_begun_again():
    result = sample(lambda x: normal(x) + 60 * np.sin(1e14 * x).sum(), [1, 1], max_evals=2_000)
    assert not result.converged
    assert result.log_prob.size > 0.25 * 2_000


@pytest.mark.parametrize("has_outputs", [False, True])
def test_a_thin_ridge_that_turns_near_its_end_is_not_cut_off(has_outputs):
    def misfits(x):
        return np.r_[x[0], 30 * x[1] - 10 * np.logaddexp(0, 6 * (x[0] - 1.3)), x[2:]]

    def error(settings, seed):
        """Of the share past the turn, in standard errors. NaN unless the run has converged."""
        model = (
            likelihoods.Normal(np.zeros(5), 1.0) if has_outputs else lambda x: normal(misfits(x))
        )
        options = {"simulator": misfits} if has_outputs else {}
        with using(settings):
            result = sample(model, [-1, 0, 0, 0, 0], seed=seed, **options)
        p = stats.norm.sf(1.5)
        z = (np.mean(result.draws[..., 0] > 1.5) - p) * math.sqrt(result.ess / (p * (1 - p)))
        return z if result.converged else math.nan

    assert [error(Settings(), seed) for seed in range(2)] == pytest.approx([0, 0], abs=4)
    # The control: without profiles and detours, about every other run converges short of the turn.
    assert any(error(Settings(profiles=False, detours=False), seed) < -4 for seed in range(6))


@pytest.mark.parametrize("is_watched", [True, False])
def test_chains_that_linger_send_the_run_back_to_warm_up(is_watched, monkeypatch):
    """The first walk seldom moves, though every one of its proposals is accepted."""
    usual, walks = Proposal.move, []

    def move(proposal, tempering, rng, share):
        walks.append(proposal.walk)
        kernel = usual(proposal, tempering, rng, share)

        def lazy(x):
            (y, log_ratio), stays = kernel(x), rng.random(len(x)) > 0.01
            return np.where(stays[:, None], x, y), np.where(stays, 0, log_ratio)

        return lazy if proposal.walk is walks[0] else kernel

    monkeypatch.setattr(Proposal, "move", move)
    if is_watched:
        assert_exact(sample(normal, np.ones(2), max_evals=2_600), 0, 1)
        return
    monkeypatch.setattr(exact, "_is_slow", lambda *_: False)
    with pytest.warns(leapfit.NotConvergedWarning, match="effective draws"):
        sample(normal, np.ones(2), max_evals=2_600)
