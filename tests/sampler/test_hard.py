"""Posteriors that defeat a naive warm-up, and a verdict that must stay true."""

import math
from dataclasses import replace

import numpy as np
import pytest
from sampler.truth import assert_evidence, assert_exact, normal, sample, worst_z, z_score

import leapfit
from leapfit.sampler import coverage, evidence, schedule, strays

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


def test_a_guess_in_a_worthless_mode_does_not_spoil_the_rest():
    def log_prob(x):
        return np.logaddexp(normal(x), normal(x - 30) - 40)

    assert_exact(sample(log_prob, [[30, 30], [8, 8]]), 0, 1)


def test_a_climb_that_ends_in_a_minor_mode_is_begun_again():
    def log_prob(x):
        return np.logaddexp(normal(x), 40 - 12 * np.log1p(np.sum((x - 4) ** 2) / 0.5))

    result = sample(log_prob, np.zeros(4))
    assert_exact(result, 4, math.sqrt(0.5 / 18))
    assert "minor mode" in result.summary()
    assert result.n_evals < 4000


def test_a_call_above_every_climb_gives_a_better_mode_away(monkeypatch):
    def log_prob(x):
        rugged = normal(x) + 3 * np.sin(40 * x).sum() * (x @ x > 1)
        return rugged if x[0] < 3 else 100 + normal(x - 8)

    monkeypatch.setattr(strays, "_ASTONISHING", math.inf)  # so no scout gives it away first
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


def run_with_a_narrow_surrogate(monkeypatch, mend, strand=False):
    """Once draws are about to be kept, squeeze the surrogate to a third of its width in x1.

    Chance leaves a chain in the tail that this cuts off in most runs, and `strand` in all.
    """
    sampler, planted = leapfit.Sampler([1, 1], ess=100, max_evals=3_000, seed=0), False
    run = sampler._run
    end_round = run._end_round

    def plant():
        nonlocal planted
        state = run._round.state
        if state.keeping and not planted:
            mode = state.guide.surrogate.modes[0]
            along = mode.frame.root[1] / np.linalg.norm(mode.frame.root[1])
            base = mode.base.copy()
            base[:, :2] += 2 * np.outer(base[:, :2] @ along, along)
            surrogate = replace(state.guide.surrogate, modes=(mode._replace(base=base),))
            guide = replace(state.guide, surrogate=surrogate, trial=state.guide.trial / [1, 3])
            if strand:
                in_tail = np.linalg.norm(np.abs(run.calls.points) - [0, 3], axis=1).argmin()
                state = replace(state, heads=np.r_[in_tail, state.heads[1:]])
            run._round.state, planted = replace(state, guide=guide, previous=guide), True
            if not mend:
                monkeypatch.setattr(schedule, "refit_due", lambda *_: False)
        end_round()

    monkeypatch.setattr(run, "_end_round", plant)
    while not sampler.done:
        for request in sampler.ask():
            sampler.tell(request.id, normal(request.point))
    assert planted
    return sampler.result()


def test_the_verdict_catches_a_planted_narrow_surrogate(monkeypatch):
    result = run_with_a_narrow_surrogate(monkeypatch, mend=False)
    assert not result.converged
    assert "found mass that the surrogate lacks" in result.reasons[0]


def test_only_a_narrow_surrogate_leaves_chains_stuck(monkeypatch):
    verdicts, stuck = [], schedule._stuck
    monkeypatch.setattr(schedule, "_stuck", lambda *a: verdicts.append(stuck(*a)) or verdicts[-1])
    run_with_a_narrow_surrogate(monkeypatch, mend=True, strand=True)
    assert verdicts[0]
    assert not verdicts[-1]


def test_a_planted_narrow_surrogate_is_mended(monkeypatch):
    result = run_with_a_narrow_surrogate(monkeypatch, mend=True)
    assert result.converged
    assert worst_z(result.draws, 0, 1) < 4


def test_a_bridge_that_runs_out_of_steps_costs_only_the_evidence(monkeypatch):
    monkeypatch.setattr(evidence, "_MOST_WORK", 100)
    result = sample(normal, [1, 1])
    assert_exact(result, 0, 1)
    assert math.isnan(result.log_evidence)


def test_a_hopeless_surrogate_gives_no_evidence():
    """Ripples of tens of nats, far finer than any network here can follow."""
    result = sample(lambda x: normal(x) + 60 * np.sin(1e14 * x).sum(), [1, 1], max_evals=400)
    assert not result.converged
    assert result.draws.size
    assert math.isnan(result.log_evidence)


def test_one_chains_stay_in_a_tail_does_not_discredit_earlier_draws():
    log_weights = np.random.default_rng(0).normal(size=(16, 19)) / 4
    stay, spread = log_weights.copy(), log_weights.copy()
    stay[0] += 10
    spread[:, 0] += 10
    assert not coverage.chains_find_mass(stay, noise=0)
    assert coverage.chains_find_mass(spread, noise=0)
