import bilby
import numpy as np
import pytest
from bilby.core import prior
from bridges.known import QUICK, assert_moments, in_chains, moments
from scipy import special, stats

import leapfit

ANGLES = np.linspace(-np.pi, np.pi, 20_001)


class Datum(bilby.Likelihood):
    calls = 0

    def log_likelihood(self, parameters=None):
        Datum.calls += 1
        value = stats.norm.logpdf(0.25, parameters["a"] + parameters["offset"], 0.5)
        return value + 8 * np.cos(parameters["angle"])

    def noise_log_likelihood(self):
        return -3.0


def with_cube(parameters):
    return {**parameters, "cube": parameters["a"] ** 3}


def run(folder, constrained=True, **options):
    """`a` is held above 0 by a constraint, and the angle's posterior straddles its ends."""
    priors = {
        "a": prior.Normal(0, 1),
        "angle": prior.Uniform(0, 2 * np.pi, boundary="periodic"),
        "offset": 0.25,
    }
    if constrained:
        priors["cube"] = prior.Constraint(0, np.inf)
    priors = prior.PriorDict(priors, conversion_function=with_cube)
    return bilby.run_sampler(Datum(), priors, sampler="leapfit", outdir=folder, **QUICK | options)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("bilby"))
    return folder, run(folder, npool=2)


def test_the_posterior_and_evidence_match_closed_forms(finished):
    result = finished[1]
    draws = in_chains(result.posterior[["a", "angle"]].to_numpy(copy=True))
    draws[..., 1] = (draws[..., 1] + np.pi) % (2 * np.pi)
    half, spread = stats.halfnorm(scale=0.2**0.5), moments(ANGLES, np.exp(8 * np.cos(ANGLES)))[1]
    assert result.meta_data["leapfit"]["converged"]
    assert_moments(draws, [half.mean(), np.pi], [half.std(), spread])
    # The constraint halves both the integral and the prior's mass.
    expected = stats.norm.logpdf(0, 0, 1.25**0.5) + np.log(special.i0(8))
    assert abs(result.log_evidence - expected) < min(0.1, 4 * result.log_evidence_err + 0.01)
    assert result.log_bayes_factor == pytest.approx(result.log_evidence + 3)


def test_the_saved_result_has_each_draws_values_and_the_verdict(finished):
    saved = bilby.read_in_result(outdir=finished[0], label="label")
    rows = saved.posterior
    assert saved.meta_data["leapfit"] == finished[1].meta_data["leapfit"]
    assert saved.use_ratio
    np.testing.assert_allclose(rows["log_likelihood"], Datum().log_likelihood(rows) + 3, atol=1e-9)
    np.testing.assert_allclose(
        rows["log_prior"], stats.norm.logpdf(rows["a"]) - np.log(np.pi), atol=0.02
    )


def test_an_unfinished_run_warns_and_the_same_script_goes_on(tmp_path):
    guess = {"x0": {"a": 0.5, "angle": 1.0}, "use_ratio": False, "constrained": False}
    Datum.calls = 0
    with pytest.warns(leapfit.LeapfitWarning, match="NOT converged"):
        short = run(str(tmp_path), max_evals=400, ess=1_000, **guess)
    assert not short.meta_data["leapfit"]["converged"]
    whole = run(str(tmp_path), **guess)
    assert whole.meta_data["leapfit"]["converged"]
    # bilby tries the likelihood once in each run, and a spread of calls checks the store.
    assert 3 <= Datum.calls - whole.num_likelihood_evaluations <= 2 + 37
    with pytest.raises(leapfit.FileError, match="resume=False"):
        run(str(tmp_path), **guess, seed=2)
    with pytest.raises(leapfit.ModelError, match="no draws"):
        run(str(tmp_path), **guess, seed=2, resume=False, max_evals=3)


class Flat(bilby.Likelihood):
    def log_likelihood(self, parameters=None):
        return 0.0


def below_a(reference_params, a):
    return {"minimum": 0, "maximum": a}


def test_the_ends_of_a_conditional_prior_move(tmp_path):
    priors = prior.ConditionalPriorDict(
        {"a": prior.Uniform(1, 2), "b": prior.ConditionalUniform(below_a, minimum=0, maximum=1)}
    )
    result = bilby.run_sampler(
        Flat(),
        priors,
        sampler="leapfit",
        outdir=str(tmp_path),
        x0={"a": 1.2, "b": 0.5},
        save=False,
        **QUICK,
    )
    a, b = result.posterior["a"], result.posterior["b"]
    assert_moments(in_chains(np.column_stack([a, b / a])), [1.5, 0.5], 12**-0.5)


def test_bad_input_names_its_remedy(tmp_path):
    with pytest.raises(leapfit.InputError, match="a dict with a value for: a, angle"):
        run(str(tmp_path), x0=[0.5, 1.0])
    with pytest.raises(leapfit.InputError, match="prior of k puts weight on single values"):
        bilby.run_sampler(
            Flat(), {"k": prior.Categorical(3)}, sampler="leapfit", outdir=str(tmp_path)
        )
