import signal

import bilby
import numpy as np
import pytest
from bilby.core import prior
from bridges.known import QUICK, assert_moments, in_chains, moments, posed
from scipy import special, stats

import leapfit
from leapfit.bridges._bilby_prior import LogPrior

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


def test_a_symmetric_log_uniform_keeps_both_halves_and_its_gap(monkeypatch, tmp_path):
    priors = {"a": prior.SymmetricLogUniform(0.1, 10)}
    found = posed(
        monkeypatch, lambda: bilby.run_sampler(Flat(), priors, sampler="leapfit", outdir=tmp_path)
    )
    np.testing.assert_allclose(found["bounds"], [(-10, 10)])
    densities = np.exp([found["log_prior"](np.array([a])) for a in (-2.0, 0.05, 2.0)])
    np.testing.assert_allclose(densities, np.array([1, 0, 1]) / (4 * np.log(100)))


def test_a_joint_gaussian_has_the_density_of_its_draws():
    joint = prior.MultivariateGaussianDist(
        ["a", "b"], nmodes=2, mus=[[0, 0], [4, 4]], covs=[[[1, 0.5], [0.5, 1]], 0.25 * np.eye(2)],
        weights=[0.8, 0.2], bounds=[(0, 7), (0, np.inf)],
    )  # fmt: skip
    priors = prior.PriorDict({name: prior.MultivariateGaussian(joint, name) for name in "ab"})
    log_prior = LogPrior(priors, ["b", "a"])
    # A third of the first mode lies within the bounds.
    first = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]]).logpdf([0.3, 0.2])
    assert log_prior(np.array([0.2, 0.3])) == pytest.approx(first + np.log(0.8 * 3), abs=1e-3)
    assert log_prior(np.array([4.0, 4.0])) == pytest.approx(np.log(0.2 * 2 / np.pi), abs=1e-3)
    assert np.mean(priors.sample(400)["a"] < 2.7) == pytest.approx(0.8, abs=0.12)


def test_a_prior_whose_rescale_folds_keeps_its_density():
    folded = bilby.gw.prior.UniformInComponentsMassRatio(0.1, 1, equal_mass=True)
    assert LogPrior(prior.PriorDict({"q": folded}), ["q"])([0.5]) == folded.ln_prob(0.5)


class Ramp(prior.Prior):
    power = 0.5

    def rescale(self, val):
        return val**self.power

    def prob(self, val):
        return val * self.is_in_prior_range(val)  # which integrates to a half


def test_a_prior_of_one_s_own_is_normalised_or_refused():
    ramp = Ramp(minimum=0, maximum=1)
    assert LogPrior(prior.PriorDict({"a": ramp}), ["a"])([0.25]) == pytest.approx(np.log(0.5), 1e-3)
    ramp.power = 1
    with pytest.raises(leapfit.InputError, match="disagrees with itself"):
        LogPrior(prior.PriorDict({"a": ramp}), ["a"])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGALRM])
def test_a_signal_ends_the_script_with_its_exit_code(tmp_path, number):
    class Signalling(bilby.Likelihood):
        calls = 0

        def log_likelihood(self, parameters=None):
            self.calls += 1
            if self.calls == 3:
                signal.raise_signal(number)
            return -(parameters["a"] ** 2)

    priors = {"a": prior.Uniform(0, 1)}
    with pytest.warns(leapfit.LeapfitWarning), pytest.raises(SystemExit) as end:
        bilby.run_sampler(Signalling(), priors, sampler="leapfit", outdir=tmp_path, exit_code=77)
    assert end.value.code == 77
