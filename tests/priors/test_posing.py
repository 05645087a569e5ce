"""The forms that a problem may be posed in, and the slips in them. No run is needed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import leapfit
from leapfit.problem.evidence import normalised_evidence
from leapfit.problem.posing import pose

NORMAL = stats.norm(0, 1)


def first_points(*x0, **problem):
    sampler = leapfit.Sampler(*x0, **problem)
    return np.array([request.point for request in sampler.ask()]), sampler.result()


@pytest.mark.parametrize(
    ("prior", "bounds"),
    [
        ((2, 5), None),
        ((2, 5), (3, None)),
        (stats.norm(1, 2), (0, 2)),
        (stats.lognorm(3), None),
        (stats.loguniform(1e-6, 1e3), None),
        (stats.cauchy(5, 0.1), None),
        (stats.halfcauchy(), (None, 1e4)),
        (stats.vonmises(2, loc=1), None),
        (stats.Normal(mu=1, sigma=2), None),
        (stats.poisson(4), None),
        (stats.poisson(4), (1.5, 6)),
        (stats.bernoulli(0.2), None),
        (stats.rv_discrete(values=([1, 2, 4, 8], [0.1, 0.2, 0.3, 0.4])), None),
    ],
)
def test_a_prior_keeps_its_mass_and_its_shape_in_the_method_s_coordinates(prior, bounds):
    problem, found = pose(None, priors={"a": prior}, bounds=bounds and [bounds])
    low, high = np.clip([problem.space.low[0], problem.space.high[0]], -40.5, 40.5)
    step = (high - low) / 81_000
    x, _, log_prior = found.locate(np.arange(low + step / 2, high, step)[:, None])
    masses, posed = np.exp(log_prior) * step, problem.as_posed.space
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    cdf = getattr(prior, "cdf", stats.uniform(2, 3).cdf)
    below, top = cdf(posed.low[0] - 1e-9), cdf(posed.high[0])
    for (guess,) in found.locate(problem.guesses).points:
        share = (cdf(guess) - below) / (top - below)
        assert masses[x[:, 0] <= guess].sum() == pytest.approx(share, abs=2e-3)


def test_a_density_is_a_joint_prior_matched_by_name():
    density = leapfit.load(Path(__file__).parents[1] / "data" / "model-v1.safetensors")
    names = density.names[::-1]
    problem, prior = pose(None, priors={"own": (0, 2), names: density})
    x, _, log_prior = prior.locate(problem.guesses)
    np.testing.assert_allclose(log_prior, density.log_pdf(x[:, :0:-1]) - np.log(2))
    np.testing.assert_array_equal(problem.space.low[:0:-1], density._space.low)
    np.testing.assert_array_equal(problem.space.periodic[:0:-1], density._space.periodic)


def test_a_transform_s_coordinates_carry_the_cube_s_measure():
    def transform(u):
        u[0], u[1] = -5 + 10 * u[0], special.ndtri(u[1])  # in place, as many scripts do
        return u

    problem, prior = pose(None, prior_transform=transform, names=["a", "b"], periodic=["a"])
    posed, z = problem.as_posed.space, np.linspace(-8, 8, 801)
    assert (posed.low[0], posed.high[0], posed.periodic[0]) == (-5, 5, True)
    x, _, log_prior = prior.locate(np.column_stack([np.full(801, 0.25), z]))
    assert np.all(x[:, 0] == -2.5)
    assert integrate.trapezoid(np.exp(log_prior) * x[:, 1] ** 2, z) == pytest.approx(1)


def test_a_transform_that_takes_rows():
    def transform(u):
        return np.column_stack([u[:, 0], u[:, 0] + u[:, 1]])

    problem, prior = pose([0.25, 0.5], prior_transform=transform, vectorize=True)
    assert prior.locate(problem.guesses).points.tolist() == [[0.25, 0.75]]


@pytest.mark.parametrize(
    ("x0", "options"),
    [
        ({"a": 1, "b": 2}, {}),
        (pd.Series({"a": 1, "b": 2}), {}),
        (pd.DataFrame({"a": [1], "b": [2]}), {}),
        ({"a": [1, 0], "b": [2, 0]}, {}),
        ({"b": 2, "a": 1}, {"names": ["a", "b"]}),
        (pd.Series([1, 2]), {"names": ["a", "b"]}),
        ([1, 2], {"bounds": {"a": (0, 5), "b": (0, None)}}),
        ({"a": 1}, {"priors": {"a": NORMAL, "b": (0, 4)}}),
        (None, {"priors": {"a": stats.norm(1, 3), "b": 2}}),
        (None, {"bounds": {"a": (0, 2), "b": (2, 2)}}),
        (None, {"bounds": [(0, 2), (0, 4)], "names": ["a", "b"]}),
        ([0.5, 0.5], {"prior_transform": lambda u: u * [2, 4], "names": ["a", "b"]}),
    ],
)
def test_names_and_the_first_guess(x0, options):
    points, result = first_points(x0, **options)
    assert result.names == ("a", "b")
    assert points[0].tolist() == [1, 2]


def test_bounds_by_name_leave_the_others_open():
    problem, _ = pose([1, 2, 3], names=["a", "b", "c"], bounds={"c": (0, 5), 0: (0, None)})
    assert problem.space.low.tolist() == [0, -np.inf, 0]
    assert problem.space.high.tolist() == [np.inf, np.inf, 5]


def test_the_prior_is_called_normalised_only_if_it_is():
    def said(*x0, **problem):
        return first_points(*x0, **problem)[1].prior_is

    assert said(priors={"a": NORMAL}) == "normalised"
    assert said([0, 1], priors={"a": NORMAL, "b": (0, None)}) == "unknown"
    assert said(priors={"a": NORMAL}, log_prior=lambda x: 0.0) == "unknown"
    assert said(bounds=[(0, 4), (1, 1)]) == "unknown"
    space = pose(None, bounds=[(0, 4), (1, 1)], prior_is="uniform")[0].as_posed.space
    assert normalised_evidence(0, "uniform", space) == -np.log(4)


def test_log_prior_gets_the_whole_vector_and_saves_calls():
    points, _ = first_points(
        priors={"a": 7, "b": stats.lognorm(3)}, log_prior=lambda x: 0 if x[1] > x[0] else -np.inf
    )
    assert len(points)
    assert np.all(points[:, 1] > 7)


def coupled(u):
    return [u[0] * u[1], u[1]]


CUBE = {"names": ["a", "b"]}


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ({}, "Give x0, priors, or finite bounds"),
        ({"bounds": {"a": (0, 1), "b": (0, None)}}, "no guess for b"),
        ({"x0": {"a": 1}, "bounds": {"A": (0, 2)}}, "bounds names 'A', which is no parameter"),
        ({"x0": {"a": 1}, "bounds": {"a": 2}}, "Equal bounds fix"),
        ({"x0": {"b": 1}, "priors": {"a": NORMAL}}, "x0 names 'b', which is no parameter"),
        ({"x0": {"a": 1}, "names": ["a", "b"]}, "no guess for b"),
        ({"x0": [1, 2], "priors": {"a": NORMAL}}, "x0 has 2 parameters, and priors has 1"),
        ({"priors": {"a": NORMAL}, "names": ["b"]}, "leave names out"),
        ({"priors": {"a": NORMAL}, "periodic": ["b"]}, "no parameter"),
        ({"priors": {"a": NORMAL}, "prior_is": "uniform"}, "priors are given"),
        ({"x0": [-1], "priors": {"a": stats.lognorm(1)}}, "a = -1 is outside the support"),
        ({"x0": [0, 0], "priors": {"a": NORMAL, "b": stats.lognorm(1)}}, "b = 0 is outside the"),
        ({"x0": [1.5], "priors": {"a": stats.poisson(3)}}, "a = 1.5 is outside the support"),
        ({"x0": [0, 1], "priors": {"a": NORMAL, "b": 2}}, "not its fixed value"),
        ({"priors": {"a": 1, "b": (2, 2)}}, "Every parameter is fixed"),
        ({"x0": [1], "bounds": [(1, 1)]}, "Every parameter is fixed"),
        ({"priors": {"a": stats.norm}}, "not frozen"),
        ({"priors": {"a": stats.poisson}}, "not frozen"),
        ({"priors": {"a": stats.Normal}}, "not frozen"),
        ({"priors": {"a": stats.norm(0, -1)}}, "scale is positive"),
        ({"priors": {"a": stats.norm([0, 1], 1)}}, "arrays as its arguments"),
        ({"priors": {"a": stats.poisson(3, loc=0.5)}}, "not whole"),
        ({"priors": {"a": "norm(0, 1)"}}, "Give a SciPy distribution"),
        ({"priors": {"a": (5, 0)}}, "reversed"),
        ({"priors": {"a": np.nan}}, "NaN"),
        ({"priors": [NORMAL]}, "Give a dict"),
        ({"priors": {"a": NORMAL}, "bounds": [(50, 60)]}, "next to no mass"),
        ({"priors": {"a": stats.multivariate_normal([0, 0])}}, "over 2 parameters"),
        ({"priors": {("a", "b"): stats.multivariate_normal}}, "a frozen one"),
        ({"priors": {("a", "b"): stats.dirichlet([1, 2])}}, "has no density"),
        ({"priors": {("a", "b"): stats.multivariate_normal([0, 0]), "a": 1}}, "used twice"),
        ({"priors": {"a": 1, "b": NORMAL}, "simulator": abs, "slow": ["a"]}, "never change"),
        ({"priors": {"a": NORMAL}, "prior_transform": abs}, "Leave out one of the two"),
        ({"x0": {"a": (0, 1), "b": (0, 5)}}, "a pair for a.*Pass the dict as priors="),
        ({"x0": {"a": 1, "b": NORMAL}}, "a distribution for b.*Pass the dict as priors="),
        ({"x0": coupled}, "x0 is a function.*prior_transform="),
        ({"prior_transform": abs}, "Give names, or x0"),
        ({"prior_transform": abs, "x0": [3]}, "outside the unit cube"),
        ({"prior_transform": abs, "x0": [0.5], "bounds": [(0, 1)]}, "Leave bounds out"),
        (CUBE | {"prior_transform": lambda u: np.log(u - 0.05)}, "returned NaN for"),
        (CUBE | {"prior_transform": lambda u: u[:1]}, "returned 1 numbers"),
        (CUBE | {"prior_transform": lambda u: None}, "Return the parameters as an array"),
        (CUBE | {"prior_transform": lambda u: u[2]}, "raised IndexError"),
        (CUBE | {"prior_transform": lambda u: [1, 2]}, "Every parameter is fixed"),
        (CUBE | {"prior_transform": np.random.default_rng(0).normal}, "other numbers each time"),
        (CUBE | {"prior_transform": coupled, "simulator": abs, "slow": ["a"]}, "Add b to slow"),
        ({"x0": [1], "max_time": "1h"}, "Give the seconds"),
        ({"x0": [1], "max_time": 0}, "Give the seconds"),
    ],
)
def test_a_slip_is_named_before_any_call(problem, message):
    with pytest.raises(leapfit.InputError, match=message):
        leapfit.sample(lambda *_: pytest.fail("called"), **problem)
