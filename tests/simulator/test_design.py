"""Runs made elsewhere, and the emulator that a result gives back."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sampler.truth import assert_exact, worst_z
from scipy import stats
from simulator.cases import BOUNDS, DATA, NEAR, NOISE, TRUTH, decay, fit, integrate, log_density

import leapfit
from leapfit.core.outputs import Layout
from leapfit.likelihoods import Normal
from leapfit.method.start.design import columns_for

POINTS = 10 * stats.qmc.LatinHypercube(2, rng=0).random(150)
NAMES = ["size", "rate"]
QUICK = {"x0": None, "names": NAMES, "approximate": True}


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    answers, store = decay(POINTS), tmp_path_factory.mktemp("design") / "run.db"
    answers[:5] = np.nan
    table = pd.DataFrame({"note": "text", "rate": POINTS[:, 1], "size": POINTS[:, 0]})
    fit(**QUICK, warm_start=(table, pd.DataFrame(answers)[::-1]), store=store)
    return leapfit.load(store)


def test_a_design_of_500_runs_saves_two_calls_in_five():
    points = 10 * stats.qmc.LatinHypercube(2, rng=0).random(500)
    assert fit(**QUICK, warm_start=(points, decay(points))).n_evals < 0.6 * fit(**QUICK).n_evals


def test_a_design_saves_calls(warm):
    assert warm.converged
    assert worst_z(warm.draws, TRUTH.mean, TRUTH.sd) < 4
    assert "145 runs of warm_start were reused" in warm.summary()
    assert warm.n_evals == len(warm.calls()) < fit(**QUICK).n_evals


def test_a_design_of_a_coarser_model_leaves_the_draws_exact():
    def coarse(x):
        return decay(x * [0.8, 1.2])

    result = fit(warm_start=(POINTS, coarse(POINTS)))
    assert_exact(result, TRUTH.mean, TRUTH.sd)
    assert "do not match this model" in result.summary()
    assert not np.isin(result.draws, POINTS).any()
    other = integrate(lambda x: stats.norm.logpdf(DATA, coarse(x), NOISE).sum(1), NEAR)
    assert worst_z(result.draws, other.mean, other.sd) > 4


def test_a_design_that_covers_one_mode_does_not_hide_the_other():
    points = POINTS / 2
    result = leapfit.sample(
        Normal([4, 1], 0.2), simulator=lambda x: [x[0] ** 2, x[1]], bounds=[(-5, 5), (0, 5)],
        warm_start=(points, points ** [2, 1]), approximate=True, ess=200, seed=1, progress=False,
    )  # fmt: skip
    assert np.mean(result.draws[..., 0] < 0) == pytest.approx(0.5, abs=2 / np.sqrt(result.ess))


def test_ask_and_tell_takes_a_design_of_log_densities():
    design = POINTS, log_density(POINTS)
    sampler = leapfit.Sampler(bounds=BOUNDS, warm_start=design, ess=100, seed=1)
    with pytest.raises(leapfit.InputError, match=r"warm_start=\(points, answers\)"):
        sampler.tell(POINTS[0], 0.0)
    while not sampler.done:
        for request in sampler.ask():
            sampler.tell(request.id, log_density(request.point))
    assert_exact(sampler.result(), TRUTH.mean, TRUTH.sd)
    assert "150 runs of warm_start were reused" in sampler.result().summary()


def test_columns_are_matched_to_keys_by_their_names():
    given = Layout(("b_1", "a", "b_2", "b2", "junk"), ((), (2, 2), (), (), ()))
    wanted = Layout(("a", "b", "b2"), ((2, 2), (2,), ()))
    assert columns_for(given, wanted).tolist() == [1, 2, 3, 4, 0, 5, 6]


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ((pd.DataFrame(POINTS, columns=["size", "speed"]), decay(POINTS)), "no column 'rate'"),
        ((POINTS[:, :1], decay(POINTS)), "a column for each of size, rate"),
        ((POINTS, decay(POINTS)[1:]), r"150 points, and answers of the shape \(149, 20\)"),
        ((POINTS, decay(POINTS)[:, 1:]), r"shape \(19,\), and the simulator's outputs"),
        ((POINTS, log_density(POINTS)), "all that the simulator returns"),
        ((POINTS, np.nan * decay(POINTS)), "No run of warm_start has a finite answer"),
        ((POINTS, [[1, 2], [3]] * 75), "rows of one length"),
        (POINTS, r"a pair \(points, answers\)"),
    ],
)
def test_a_bad_design_is_refused_before_any_call(design, message):
    with pytest.raises(leapfit.InputError, match=message):
        fit(pytest.fail, **QUICK, warm_start=design)


def test_emulated_errors_cover_the_truth_near_and_far(warm):
    rng = np.random.default_rng(0)
    near = rng.normal(TRUTH.mean, TRUTH.sd, (300, 2))
    for points, largest in (near, NOISE / 10), (rng.uniform(0, 10, (300, 2)), NOISE):
        outputs, errors = warm.emulate(points)
        assert np.mean(np.abs(outputs - decay(points)) <= 2 * errors) >= 0.9
        assert np.median(errors) < largest
    assert np.isinf(warm.emulate([2, -1])[1]).all()
    outputs, _ = pickle.loads(pickle.dumps(warm)).emulate({"rate": near[:, 1], "size": near[:, 0]})
    np.testing.assert_allclose(outputs, warm.emulate(near)[0])
    for points in [1, 2, 3], [np.nan, 1], {"size": 1}:
        with pytest.raises(leapfit.InputError, match="The points"):
            warm.emulate(points)


def test_far_from_every_call_the_errors_are_large():
    result = fit(x0=TRUTH.mean, multimodal=False, approximate=True)
    outputs, errors = result.emulate([TRUTH.mean, [9, 0.05]])
    assert np.mean(np.abs(outputs[1] - decay([9, 0.05])) < 2 * errors[1]) >= 0.9
    assert errors[1].mean() > 100 * errors[0].mean()
