"""Results made from exact draws, so that what they should show is known."""

import numpy as np

import leapfit
from leapfit.core.calls import EXPLORE, SAMPLING, Calls
from leapfit.core.outputs import Layout, Outputs
from leapfit.core.records import Answer, Failure, Report
from leapfit.core.space import Space
from leapfit.likelihoods._kept import describe
from leapfit.results.verdict import Verdict, judge

HOSTILE = ("<script>alert(1)</script>", "=1+1", "a$b_c$^ 5%", r"$\theta_1$", r"$\nope{$", "m/s")
CHAINS, WARM_UP = 4, 100


class Gaussian(leapfit.Energy):
    precision: np.ndarray

    def __call__(self, x):
        return x @ self.precision @ x / 2 + 7


def correlated(dim):
    """The first two parameters have unit variance and correlation 0.8."""
    covariance = np.eye(dim)
    covariance[:2, :2] = np.array([[1, 0.8], [0.8, 1]])[:dim, :dim]
    return covariance


def make_result(
    names=("a", "b"),
    length=250,
    blob=None,
    failing=(),
    move=None,
    surrogate=True,
    seed=0,
    report=None,
    simulator=None,
    data=None,
    **space,
):
    """`failing` lists the points and messages of failed calls; `move` maps the draws.

    `report` holds further fields of the sampler's report.
    """
    dim = len(names)
    covariance, space = correlated(dim), Space.parse(dim, names=names, **space)
    energy, calls = Gaussian(np.linalg.inv(covariance)), Calls(dim)
    count = WARM_UP + CHAINS * length
    points = np.random.default_rng(seed).multivariate_normal(np.zeros(dim), covariance, count)
    calls.data = data
    ids = np.r_[calls.reserve(WARM_UP, EXPLORE), calls.reserve(count - WARM_UP, SAMPLING)]
    for id, x in zip(ids.tolist(), points, strict=True):
        calls.place(id, move(x) if move else x, 0.0)
        outputs = simulator and simulator(x)
        calls.record(Answer(id, 7 - energy(x), blob and blob(x), seconds=0.25, outputs=outputs))
    for x, message in failing:
        id = int(calls.reserve(1, SAMPLING)[0])
        calls.place(id, x, 0.0)
        calls.record(Answer(id, np.nan, None, Failure(np.array(x), "exception", message)))
    report = Report(ids[WARM_UP:].reshape(CHAINS, length), acceptance=1.0, **report or {})
    verdict = judge(space, calls, report, 100)
    given = (lambda: lambda rows: -np.array([energy(x) for x in rows])) if surrogate else None
    return leapfit.Result(space, calls, report, verdict, "The run ended.", surrogate=given)


def linear_result(likelihood, basis, x, names=None, bounds=None):
    """From exact draws `x`, whose first parameters are the coefficients of `basis`."""
    space = Space.parse(x.shape[1], bounds, names=names)
    likelihood, calls = likelihood._for_run(space.names), Calls(x.shape[1])
    calls.data, calls.statement = likelihood.data, {"likelihood": describe(likelihood)}
    calls.outputs = Outputs(Layout(None, (basis.shape[:1],)))
    ids = calls.add(x, np.zeros(len(x)), SAMPLING, x[:, : basis.shape[1]] @ basis.T)
    verdict = Verdict(*np.ones((3, space.dim)), (), ())  # exact draws need no diagnostics
    return leapfit.Result(space, calls, Report(ids.reshape(CHAINS, -1)), verdict, "")


def regression_draws(data, basis, covariance, count, rng):
    """Of the coefficients, under a flat prior."""
    present = ~np.isnan(data)
    weights = np.linalg.inv(covariance[np.ix_(present, present)])
    spread = np.linalg.inv(basis[present].T @ weights @ basis[present])
    return rng.multivariate_normal(
        spread @ basis[present].T @ weights @ data[present], spread, count
    )
