"""Priors, fixed parameters and a limit on time, in the TOML file and as options."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from leapfit.cli.problem import read_problem

TOML = """
[model]
function = "model.py:logarithm"

[likelihood]
function = "model.py:compare"

[run]
approximate = true
ess = 300
seed = 1

[[parameters]]
name = "mass"
prior = "lognorm(0.5, scale=2)"

[[parameters]]
name = "spin"
fixed = 0.3

[[parameters]]
name = "shift"
bounds = [0, 5]
"""
MODEL = """
import numpy as np

def logarithm(x):
    return np.array([np.log(x[0]) + x[1], x[2]])

def compare(x, outputs):
    return -2 * np.sum((outputs - [1.3, 2.5]) ** 2) + np.log(2 / np.pi)

def transform(u):
    return 4 * u
"""


@pytest.fixture
def job(leapfit):
    def write(toml=TOML):
        Path("model.py").write_text(MODEL)
        Path("fit.toml").write_text(toml)
        return "fit.toml"

    return write


def test_priors_in_the_file_give_the_closed_form_after_a_stop_for_time(leapfit, job):
    stopped = leapfit(f"sample {job()} --max-time 1e-6 --json")
    assert stopped.status == 3
    assert stopped.json["reasons"][-1].startswith("--max-time ended the run")
    run = leapfit("sample fit.toml --json").json
    assert run["converged"]
    evidence = stats.norm(math.log(2), 0.5**0.5).logpdf(1) - math.log(5)
    assert abs(run["normalised_log_evidence"] - evidence) < 0.1
    mass, spin, _ = run["parameters"]
    truth = stats.lognorm(0.125**0.5, scale=math.exp((math.log(2) + 1) / 2))
    error = truth.std() / mass["ess_bulk"] ** 0.5
    assert abs(mass["mean"] - truth.mean()) < 4 * error < abs(mass["mean"] - math.exp(1.125))
    assert (spin["mean"], spin["sd"], spin["r_hat"]) == (0.3, 0, None)
    assert leapfit("summary fit.db --json").json["parameters"] == run["parameters"]


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("norm(-1, 2)", stats.norm(-1, 2)),
        (" scipy.stats.Gamma(a=2, scale=1e-1) ", stats.gamma(2, scale=0.1)),
        ("truncnorm(0, inf, scale=pi / 2)", stats.halfnorm(scale=np.pi / 2)),
        ("uniform(loc=2, scale=3)", stats.uniform(2, 3)),
        ("randint(1, 9)", stats.randint(1, 9)),
    ],
)
def test_a_prior_as_an_option(job, text, truth):
    job()
    problem = read_problem("model.py:compare", None, "a,b", ["b=0:1"], (), priors=[f"a={text}"])
    shares = [0.1, 0.6]
    np.testing.assert_allclose(problem["priors"]["a"].ppf(shares), truth.ppf(shares))


def test_a_transform_needs_only_names(job):
    toml = TOML[: TOML.index("prior =")].replace(
        "[likelihood]", 'prior_transform = "model.py:transform"\n[likelihood]'
    )
    problem = read_problem(job(toml), None, None, (), ())
    assert problem["prior_transform"](0.5) == 2
    assert not problem.keys() & {"x0", "bounds", "priors"}


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ("lognormal(0.5)", "Did you mean 'lognorm'?"),
        ("lognorm", "with its arguments"),
        ("lognorm(0.5", "with its arguments"),
        ("lognorm()", "lognorm(s, loc=0, scale=1)"),
        ("lognorm(0.5, sigma=2)", "lognorm(s, loc=0, scale=1)"),
        ("lognorm(-1)", "does not allow"),
        ("uniform(2, 5)", "from 2 to 7"),
        ("norm(open('ran', 'w'))", "must be numbers"),
        ("open('ran', 'w').close()", "with its arguments"),
        ('lognorm(1)"\nguess = -1 #', "outside the support"),
        ('lognorm(1)"\nfixed = true #', "the number to fix it at"),
    ],
)
def test_a_slip_in_a_prior(refused, job, new, message):
    assert message in refused(f"sample {job(TOML.replace('lognorm(0.5, scale=2)', new))} --quiet")
    assert not Path("ran").exists()
    assert not Path("fit.db").exists()
