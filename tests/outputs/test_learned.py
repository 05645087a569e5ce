"""`learned` against the divergence by quadrature."""

import numpy as np
import pytest
from scipy import stats

import leapfit
from leapfit.core.calls import SAMPLING, Calls
from leapfit.core.records import Report
from leapfit.problem.posing import pose
from leapfit.results.verdict import Verdict
from leapfit.run.statement import statement_of

PAIRS = {
    "narrowed": (stats.norm(0, 1), stats.norm(0.5, 0.1)),
    "far_out": (stats.norm(0, 1), stats.norm(6, 0.3)),
    "in_a_corner": (stats.uniform(0, 1e4), stats.norm(0.8, 0.01)),
    "decades": (stats.loguniform(1e-3, 1e3), stats.lognorm(1.5)),
    "skewed": (stats.gamma(2), stats.gamma(30, scale=0.1)),
    "whole": (stats.poisson(4), stats.binom(6, 0.8)),
    "unmoved": (stats.lognorm(2), stats.lognorm(2)),
    "pressed": (stats.uniform(0, 1), stats.beta(8, 1)),
}


def result_of(x, log_prior=None, **posing):
    problem, prior = pose(None, **posing)
    rng, calls = np.random.default_rng(0), Calls(problem.space.dim, problem.coordinates)
    calls.statement = statement_of(problem, prior, log_prior, None)
    z = prior.coordinates_of(x) if prior else x
    z = z + problem.resolution * rng.uniform(-0.5, 0.5, z.shape)
    ids = calls.add(z, np.zeros(len(z)), SAMPLING).reshape(4, -1)
    calls.rows["called"] = True
    if prior:
        calls.rows["posed"], calls.rows["log_jacobian"] = x, 0
    verdict = Verdict(*np.ones((3, x.shape[1])), (), ())
    return leapfit.Result(problem.as_posed.space, calls.as_posed(), Report(ids), verdict, "")


def test_bits_and_the_names_in_the_summary():
    rng = np.random.default_rng(0)
    x = np.column_stack([after.rvs(4000, rng) for _, after in PAIRS.values()])
    result = result_of(x, priors={name: prior for name, (prior, _) in PAIRS.items()})
    found = result.derive("twice", "2 * skewed").table()["learned"]
    for (name, (prior, after)), values in zip(PAIRS.items(), x.T, strict=True):
        method = "logpmf" if name == "whole" else "logpdf"
        nats = np.mean(getattr(after, method)(values) - getattr(prior, method)(values))
        assert found[name] == pytest.approx(nats / np.log(2), abs=0.07), name
    assert np.isnan(found["twice"])
    assert "Still at their prior: unmoved." in result.summary()
    assert "Pressing on a bound: pressed (upper, 1)." in result.summary()


def test_bounds_a_cube_and_a_joint_prior_are_priors_too_but_log_prior_hides_them():
    x = np.random.default_rng(0).normal(0, 0.3, (2000, 2))
    flat, normal = np.log2(8 / 0.3) - stats.norm.entropy() / np.log(2), np.log2(1 / 0.3) - 0.656
    for posing, bits in (
        ({"bounds": [(-4, 4)] * 2}, flat),
        ({"prior_transform": lambda u: 8 * u - 4, "names": ["a", "b"]}, flat),
        ({"priors": {("a", "b"): stats.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]])}}, normal),
        ({"bounds": [(-4, 4)] * 2, "log_prior": sum}, np.nan),
    ):
        np.testing.assert_allclose(result_of(x, **posing).table()["learned"], bits, atol=0.12)
