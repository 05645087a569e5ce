"""Slices across a ridge, against a Gaussian's own."""

from dataclasses import replace

import numpy as np
import pytest
from sampler.truth import normal, sample

from leapfit.geometry.transform import Transform
from leapfit.mcmc.walk import Biased
from leapfit.method.checks.ridges.continuation import follow
from leapfit.method.checks.ridges.extrapolation import Track
from leapfit.method.checks.ridges.following import follow_ridges
from leapfit.method.draw.exact import Exact

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a run silences these itself


def solve(search, log_prob):
    """The points that a search gives, on a function of rows."""
    values = None
    while True:
        try:
            values = log_prob(search.send(values))
        except StopIteration as end:
            return end.value


def test_a_flat_thread_ends_at_the_bound_that_another_parameter_runs_into():
    rng, low, high = np.random.default_rng(0), np.full(2, -np.inf), np.array([np.inf, 10])
    frame = Transform(np.zeros(2, bool), low, high, np.full(2, 0.01))

    def log_prob(u):
        x = frame.constrain(u)
        along = np.logaddexp(-(x[:, 0] ** 2) / 0.08, -4)
        return along - (100 * (x[:, 1] - x[:, 0])) ** 2 / 2 + frame.log_jacobian(x)

    u = rng.normal(size=(200, 1)) / 5 + rng.normal(size=(200, 2)) / 140
    ridge, _ = solve(follow(frame, u, -log_prob(u), 0, 1, 80, rng), log_prob)
    assert frame.constrain(ridge[ridge[:, 0].argmax()]) == pytest.approx([9.7, 9.7], abs=0.4)


def test_a_twisting_ribbon_is_predicted_from_tops_that_scatter_across_it():
    """It is the surface z = t y, of width 1 in y and thickness 0.001."""
    rng, misses = np.random.default_rng(0), []
    for _ in range(40):
        t, y = 0.01 * rng.normal(size=100), rng.normal(size=100)
        track = Track(np.c_[t, y, y * (1 + t) + rng.normal(size=100) / 1e3], 0)
        for t, y in zip(np.linspace(1, 2, 11), 0.3 * rng.normal(size=11), strict=True):
            track.add(np.array([t, y, t * y]), np.array([[0, 0], [1, 0], [t, 1e-3]]))
        alone = np.array(track.tops[-3:]).T @ [1, -3, 3]  # a parabola through each coordinate
        misses.append([abs(z - t * y) for t, y, z in (*track.ahead(np.array([0.1])), alone)])
    together, control = np.median(misses, axis=0)
    assert together < 2e-3 < control / 10


def test_a_parabola_is_followed_to_the_crest_of_a_slice_past_its_mass():
    rng = np.random.default_rng(0)

    def log_prob(rows):
        return -0.5 * (rows[:, 0] ** 2 + (20 * (rows[:, 1] - rows[:, 0] ** 2)) ** 2)

    t = rng.uniform(-0.5, 0.5, 200)
    u = np.c_[t, t**2 + rng.normal(size=200) / 20]

    def followed(steps):
        return solve(follow(Transform.identity(2), u, -log_prob(u), 0, 1, steps, rng), log_prob)

    (ridge, has_ended), (short, has_ended_too) = followed(30), followed(4)
    assert (has_ended, has_ended_too) == (True, False)
    assert short[:, 0].max() < 3
    assert 3 < ridge[:, 0].max() < 5
    along, across = ridge[-1]  # the top of the last slice that had mass
    assert across == pytest.approx(along**2, abs=0.01)


def test_points_that_share_one_coordinate_have_no_ridge():
    rng = np.random.default_rng(0)
    u = np.c_[rng.normal(size=(200, 7)), np.full(200, 1.502)]
    search = follow(Transform.identity(8), u, np.zeros(200), 0, 1, 30, rng)
    assert not len(solve(search, lambda rows: 0 * rows[:, 0])[0])


def test_calls_along_a_whole_ridge_judge_later_surrogates_for_no_call(monkeypatch):
    begin, findings = Exact.begin, []

    def checked(self, state, context):
        proposal, spent = state.proposal, context.calls.n_evals
        whole = yield from follow_ridges(proposal, (), 0, context)
        assert context.calls.n_evals > spent
        spent = context.calls.n_evals
        # The control keeps only the middle of the ridge.
        constrain = proposal.geometry.constrain
        middle = Biased(proposal.surrogate, lambda u: 20 * (np.abs(constrain(u)[:, 0]) > 1))
        for each in proposal, replace(proposal, surrogate=middle):
            findings.append((yield from follow_ridges(each, whole.traced, 0, context)))
        assert context.calls.n_evals == spent
        return (yield from begin(self, state, context))

    monkeypatch.setattr(Exact, "begin", checked)
    sample(lambda x: normal(np.r_[x[0], 20 * (x[1] - x[0] ** 2)]), [0.5, 0], ess=50)
    assert [finding.passed for finding in findings] == [True, False]
