"""A prior's density, support and draws are made to agree, or it is refused. No run is needed."""

import numpy as np
import pytest
from scipy import stats

import leapfit
from leapfit.cli.written_priors import parse_prior
from leapfit.core.space import Space
from leapfit.problem.distributions import parse_priors
from leapfit.problem.posing import pose

TURN = 2 * np.pi


@pytest.mark.parametrize(
    ("prior", "bounds", "wraps"),
    [
        (stats.vonmises(2), (0, TURN), True),
        (stats.vonmises(2, loc=3), (-np.pi, np.pi), True),
        (stats.vonmises(2, 10, 180 / np.pi), (0, 360), True),
        (stats.vonmises(2), (0, 6.2832), True),
        (stats.vonmises(2), (2, 5), False),
        (stats.wrapcauchy(0.5), (-np.pi, np.pi), True),
    ],
)
def test_a_circular_prior_covers_its_bounds(prior, bounds, wraps):
    problem, found = pose(None, priors={"a": prior}, bounds=[bounds])
    space, grid = problem.as_posed.space, np.linspace(*bounds, 20_001)
    np.testing.assert_allclose([space.low[0], space.high[0]], bounds, atol=1e-4)
    assert space.periodic[0] == wraps
    truth = prior.pdf(grid % TURN if prior.dist.name == "wrapcauchy" else grid)
    truth /= np.trapezoid(truth, grid)
    np.testing.assert_allclose(np.exp(found.locate(grid[:, None]).log_prior), truth, rtol=1e-3)
    shares = np.linspace(0.01, 0.99, 9)[:, None]
    (marginal,) = parse_priors({"a": prior}, Space.parse(1, [bounds]), shares).marginals
    below = np.interp(marginal.guesses, grid, np.cumsum(truth) / truth.sum())
    np.testing.assert_allclose(below, shares[:, 0], atol=1e-3)


@pytest.mark.parametrize(
    "prior",
    [
        stats.invgamma(0.001, scale=0.001),
        stats.gamma(0.001, scale=1000),
        stats.beta(0.001, 0.001),
        stats.t(0.001),
        stats.lognorm(300),
        stats.poisson_binom([0.1, 0.6, 0.7]),
    ],
)
def test_an_awkward_prior_has_its_density_and_usable_guesses(prior):
    problem, found = pose(None, priors={"a": prior})
    x, log_jacobian, log_prior = found.locate(problem.guesses)
    assert len(x) > 2
    assert np.all(abs(x) < 1e4)
    truth = (getattr(prior, "logpmf", None) if hasattr(prior.dist, "pmf") else prior.logpdf)(
        x[:, 0]
    )
    np.testing.assert_allclose(log_prior - log_jacobian, truth)


def exponential(**methods):
    sound = {
        "_pdf": lambda self, x: np.exp(-x),
        "_cdf": lambda self, x: -np.expm1(-x),
        "_ppf": lambda self, u: -np.log1p(-u),
    }
    return type("Own", (stats.rv_continuous,), sound | methods)(a=0, b=methods.pop("b", None))()


class Flat(stats.rv_continuous):
    def _pdf(self, x):
        return np.ones_like(x)


class Counts(stats.rv_discrete):
    def _pmf(self, k):
        return 0.5**k


class Joint:
    def __init__(self, shift=0.0, scale=1.0, constant=0.0):
        self.rvs = stats.multivariate_normal([shift, 0], scale**2).rvs
        self.logpdf = lambda x: stats.multivariate_normal([0, 0]).logpdf(x) + constant


@pytest.mark.parametrize(
    ("key", "prior", "message"),
    [
        ("a", exponential(_pdf=lambda self, x: 2 * np.exp(-2 * x)), "times that of its draws"),
        ("a", exponential(_pdf=lambda self, x: 3 * np.exp(-x)), "is 3 times"),
        ("a", exponential(_cdf=lambda self, x: -np.expm1(-2 * x)), "cdf and its quantiles"),
        ("a", exponential(_rvs=lambda self, size, random_state: np.ones(size)), "rvs and its cdf"),
        ("a", exponential(b=1), r"its support is \(0, 1\)"),
        ("a", Flat(a=0, b=2)(), "goes on past"),
        ("a", Flat(a=0, b=0.5)(), "disagrees with itself"),
        ("a", Counts()(), "add up to"),
        (("a", "b"), Joint(shift=2), "do not follow its density"),
        (("a", "b"), Joint(scale=3), "do not follow its density"),
        (("a", "b"), Joint(constant=np.log(0.25)), "integrates to about 0.2"),
        (("a", "b", "c"), stats.vonmises_fisher([0, 0, 1], 5), "has no density"),
        (tuple("abcdefghij"), stats.dirichlet(np.ones(10)), "has no density"),
        (("a", "b"), stats.multivariate_normal([0, 0], np.ones((2, 2)), True), "has no density"),
        (tuple("abcd"), stats.wishart(3, np.eye(2)), "draws matrices"),
        (("a", "b"), stats.norm([0, 1]), "Give each its own"),
    ],
)
def test_a_prior_that_disagrees_with_itself_is_refused(key, prior, message):
    with pytest.raises(leapfit.InputError, match=message):
        pose(None, priors={key: prior})


def test_sound_priors_pass():
    gaps = np.histogram(np.random.default_rng(0).normal(size=300), 500)
    for prior in exponential(), Flat(a=0, b=1)(), stats.rv_histogram(gaps), stats.dgamma(0.3):
        pose(None, priors={"a": prior})
    for prior in Joint(), stats.multivariate_t([0, 0], df=0.5):
        pose(None, priors={("a", "b"): prior})


def test_bounds_that_span_more_than_a_turn_are_refused():
    with pytest.raises(leapfit.InputError, match="at most a period apart"):
        pose(None, priors={"a": stats.vonmises(2)}, bounds=[(0, None)])


@pytest.mark.parametrize(
    "text",
    ["halfnorm(2)", "gamma(2, 3)", "expon(5)", "lognorm(0, 1)", "cauchy(2.5)", "beta(2, 3, 1, 4)"],
)
def test_a_written_number_that_scipy_would_take_for_a_shift_needs_its_keyword(text):
    with pytest.raises(leapfit.InputError, match=r"for loc.*scale="):
        parse_prior("a", text)


def test_a_written_centre_or_a_shift_of_zero_needs_none():
    assert parse_prior("a", "t(3, 1, 2)").median() == pytest.approx(1)
    assert parse_prior("a", "halfnorm(0, 2)").std() == stats.halfnorm(scale=2).std()
    assert parse_prior("a", "gamma(2, loc=3)").support()[0] == 3
