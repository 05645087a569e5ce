import numpy as np
import pints
import pints.toy
import pytest
from bridges.known import QUICK, assert_moments, moments, posed
from scipy import stats

import leapfit
from leapfit.bridges.pints import _given_outputs, _support, sample

TIMES = np.arange(1.0, 21)
DATA = 0.5 * TIMES + np.random.default_rng(0).normal(size=20)


def line(calls):
    class Line(pints.ForwardModel):
        def n_parameters(self):
            return 1

        def simulate(self, parameters, times):
            calls.append(parameters)
            return parameters[0] * times

    return pints.SingleOutputProblem(Line(), TIMES, DATA)


def test_a_problems_model_is_the_simulator(tmp_path):
    calls = []
    prior = pints.ComposedLogPrior(pints.GaussianLogPrior(0.4, 0.03), pints.ExponentialLogPrior(3))
    posterior = pints.LogPosterior(pints.GaussianLogLikelihood(line(calls)), prior)
    options = QUICK | {"store": tmp_path / "run.db", "names": ["slope", "noise"]}
    chains = sample(posterior, [0.3, 2], timeout=600, **options)  # which takes a worker
    assert not calls

    slopes, noises = np.linspace(0.3, 0.7, 300), np.linspace(0.3, 3, 300)
    density = stats.norm.pdf(DATA, slopes[:, None, None] * TIMES, noises[:, None]).prod(-1)
    density *= stats.norm.pdf(slopes, 0.4, 0.03)[:, None] * np.exp(-3 * noises)
    mean, sd = np.transpose([moments(slopes, density.sum(1)), moments(noises, density.sum(0))])
    assert chains.leapfit.converged
    assert_moments(np.asarray(chains), mean, sd)
    assert type(chains.mean()) is np.float64
    np.testing.assert_allclose(pints.MCMCSummary(chains).mean(), chains.mean((0, 1)))

    np.testing.assert_array_equal(sample(posterior, [0.3, 2], **options), chains)
    assert [len(x) for x in calls] == [1]  # the check of the store, without the noise
    np.testing.assert_allclose(chains.leapfit.log_prob[0], [*map(posterior, chains[0])])


class Doubling(pints.ProblemLogLikelihood):
    def __call__(self, x):
        return -0.5 * np.sum((self._problem.evaluate(2 * np.asarray(x)) - self._values) ** 2)


def test_a_likelihood_that_simulates_elsewhere_is_called_whole_and_needs_no_guess():
    posterior = pints.LogPosterior(Doubling(line([])), pints.LogUniformLogPrior(0.01, 3))
    chains = sample(posterior, **QUICK)  # that prior gives its value as an array
    slopes = np.linspace(0.2, 0.3, 400)
    density = stats.norm.pdf(DATA, 2 * slopes[:, None] * TIMES).prod(-1) / slopes
    assert_moments(np.asarray(chains), *moments(slopes, density))


@pytest.mark.parametrize(
    ("make", "noise"),
    [
        (pints.AR1LogLikelihood, [0.3, 1.0]),
        (pints.GaussianIntegratedLogUniformLogLikelihood, []),
        (pints.ConstantAndMultiplicativeGaussianLogLikelihood, [1.0, 1.0, 0.1]),
        (lambda problem: pints.StudentTLogLikelihood(problem), [4.0, 1.0]),
        (lambda problem: pints.ScaledLogLikelihood(pints.CauchyLogLikelihood(problem)), [1.0]),
    ],
)
def test_likelihoods_give_their_own_values_from_outputs(make, noise):
    calls, x = [], np.array([0.6, *noise])
    likelihood = make(line(calls))
    value = _given_outputs(likelihood, x / 2)(x, 0.6 * TIMES)
    assert not calls
    assert value == likelihood(x)


def test_the_bounds_are_the_priors_support():
    prior = pints.ComposedLogPrior(
        pints.UniformLogPrior([0, -1], [2, 1]),
        pints.CauchyLogPrior(0, 1),
        pints.LogNormalLogPrior(0, 1),
        pints.BetaLogPrior(2, 2),
        pints.MultivariateGaussianLogPrior([0, 0], np.eye(2)),
    )
    free = (-np.inf, np.inf)
    expected = [(0, 2), (-1, 1), free, (0, np.inf), (0, 1), free, free]
    np.testing.assert_array_equal(_support(prior, np.full(7, 0.5)), expected)


def test_bad_input_costs_no_call():
    likelihood = pints.GaussianLogLikelihood(line(calls := []))
    with pytest.raises(leapfit.InputError, match="Give x0"):
        sample(likelihood)
    with pytest.raises(leapfit.InputError, match="and then of the noise"):
        sample(likelihood, [0.5])
    with pytest.raises(leapfit.InputError, match=r"goes to leapfit\.sample"):
        sample(lambda x: 0.0, [0.5])
    assert not calls


def test_infinite_outputs_are_a_solver_that_failed(monkeypatch):
    class Failing(pints.toy.ConstantModel):
        def simulate(self, parameters, times):
            return np.full(len(times), np.inf if parameters[0] > 1 else parameters[0])

    problem = pints.SingleOutputProblem(Failing(1), [0.0, 1.0], [0.4, 0.6])
    found = posed(monkeypatch, lambda: sample(pints.GaussianLogLikelihood(problem), [0.5, 1]))
    for x, check in (0.5, np.isfinite), (2.0, np.isnan):
        assert check(found["log_prob"](np.array([x, 1]), found["simulator"](np.array([x]))))
