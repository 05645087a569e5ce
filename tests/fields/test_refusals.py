"""Which priors make a field, and what is refused before any call."""

import numpy as np
import pytest
from scipy import stats

import leapfit
from leapfit.problem.posing import pose


def names(count):
    return tuple(f"k{i}" for i in range(count))


def joint(covariance, count=None, **options):
    prior = stats.multivariate_normal(None, covariance, **options)
    return {names(count or prior.dim): prior}


def never(x):
    pytest.fail("The simulator was called.")


GAPS = np.subtract.outer(np.arange(60), np.arange(60))
ROUGH = np.exp(-np.abs(GAPS) / 10)
NEGATIVE = stats.multivariate_normal(None, ROUGH)
NEGATIVE.cov_object._covariance = 1.0 * (np.abs(GAPS) < 5)
NORMALS = dict.fromkeys(names(1_001), stats.norm())


@pytest.mark.parametrize(
    ("priors", "options", "message"),
    [
        (joint(ROUGH, 59), {}, r"k0, k1, \.\.\., k58 is over 60 parameters, and its key names 59"),
        (joint(np.exp(-(GAPS**2) / 200), allow_singular=True), {}, "singular, and SciPy ignores"),
        (joint(np.tril(ROUGH)), {}, "not symmetric"),
        ({names(60): NEGATIVE}, {}, "not positive definite"),
        (joint(ROUGH), {"max_evals": 100}, "too few to learn a field of 60 parameters"),
        (joint(ROUGH), {"max_evals": 100, "approximate": True}, "too few to learn a field"),
        (dict.fromkeys(names(10_001), stats.norm()), {}, "or 10,000 with a Gaussian prior"),
        (dict.fromkeys(names(1_001), stats.laplace()), {}, "since 1,001 of them have bounds or"),
        (NORMALS, {"simulator": None}, "since there is no simulator"),
        (NORMALS, {"multimodal": True}, "since multimodal=True"),
    ],
)
def test_bad_input_is_refused_with_its_cause(priors, options, message):
    likelihood = leapfit.likelihoods.Normal([1.0], sd=0.1)
    with pytest.raises(leapfit.InputError, match=message):
        leapfit.sample(likelihood, priors=priors, **{"simulator": never} | options)


def test_a_field_of_several_priors_has_their_density():
    priors = {
        "fixed": 2.0,
        **joint(ROUGH),
        "rate": stats.gamma(2),
        "level": stats.norm(3, 0.5),
        ("a", "b"): stats.multivariate_normal([1, 2], [4, 9]),
    }
    problem, prior = pose(None, priors=priors, has_simulator=True)
    assert (problem.field, problem.directions) == (63, 9)
    x, _, found = prior.locate(prior.draw(3, np.random.default_rng(0)))
    columns = [slice(1, 61), 61, 62, slice(63, 65)]
    densities = zip(list(priors.values())[1:], columns, strict=True)
    np.testing.assert_allclose(found, sum(each.logpdf(x[:, i]) for each, i in densities))


@pytest.mark.parametrize(
    "options",
    [{"has_simulator": False}, {"noisy": True}, {"multimodal": True}, {"slow": names(49)}],
)
def test_other_problems_are_sampled_as_they_are_with_any_prior(options):
    assert pose(None, priors=joint(ROUGH), **{"has_simulator": True} | options)[0].field == 0
