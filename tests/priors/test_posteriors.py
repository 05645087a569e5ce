"""Draws and evidences under priors, against closed forms."""

import math
import pickle

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import special, stats

import leapfit
from leapfit.likelihoods import Normal

pytestmark = pytest.mark.filterwarnings("error::leapfit.LeapfitWarning")

NAMES = ["mass", "spin", "count", "shift"]
PRIORS = {"mass": stats.lognorm(2), "spin": 0.3, "count": stats.randint(1, 9), "shift": (0, 5)}
DATA, SD = np.array([1.0, 3.6, 2.3]), np.array([1.0, 1.5, 0.4])
COUNTS, LOG_PEAK = np.arange(1, 9), stats.norm.logpdf(0, 0, SD).sum()


def transform(u):
    return [np.exp(2 * special.ndtri(u[0])), 0.3, 1 + np.floor(8 * u[2]), 5 * u[3]]


def simulate(x):
    assert x[1] == 0.3
    assert x[2] in COUNTS
    return np.array([np.log(x[0]), x[2], x[3] + x[1]])


def log_likelihood(x):
    return LOG_PEAK - 0.5 * np.sum(((simulate(x) - DATA) / SD) ** 2)


def errors(result, spread=2.0):
    """In Monte Carlo errors, and the evidence's in nats. `spread` is that of the mass's prior."""
    weights = stats.norm.pdf(DATA[1], COUNTS, SD[1]) / 8
    evidence = stats.norm.pdf(DATA[0], 0, math.hypot(spread, 1)) * weights.sum() / 5
    shrunk, chances = spread**2 / (spread**2 + 1), weights / weights.sum()
    mass, _, count, shift = result.draws.reshape(-1, 4).T
    z = np.array([(np.log(mass) - shrunk) / shrunk**0.5, (shift - 2) / 0.4])
    shares = (count[:, None] == COUNTS).mean(0)
    gaps = np.r_[z.mean(1), z.std(1) - 1, (shares - chances) / np.sqrt(chances * (1 - chances))]
    return np.abs(gaps).max() * math.sqrt(result.ess), abs(result.log_evidence - np.log(evidence))


def assert_right(result):
    assert result.converged, result.reasons
    assert result.names == tuple(NAMES)
    assert result.prior_is == "normalised"
    assert np.all(result.draws[..., 1] == 0.3)
    draws, evidence = errors(result)
    assert draws < 4
    assert evidence < 0.1
    assert np.all(np.array(errors(result, spread=0.7)) > [4, 0.1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("priors")


@pytest.fixture(scope="module")
def by_priors(folder):
    options = {"ess": 400, "seed": 1, "progress": False, "store": folder / "priors.db"}
    return leapfit.sample(log_likelihood, priors=PRIORS, **options)


@pytest.fixture(scope="module")
def by_transform(folder):
    options = {"ess": 400, "seed": 1, "progress": False, "store": folder / "cube.db"}
    return leapfit.sample(log_likelihood, prior_transform=transform, names=NAMES, **options)


def test_priors_give_the_closed_form(by_priors):
    assert_right(by_priors)
    x = by_priors.draws[0, 0]
    log_prior = stats.lognorm(2).logpdf(x[0]) - np.log(8 * 5)
    assert by_priors.log_prob[0, 0] == pytest.approx(log_likelihood(x) + log_prior)


def test_a_transform_gives_the_closed_form(by_transform):
    assert_right(by_transform)
    x = by_transform.draws[0, 0]
    assert by_transform.log_prob[0, 0] == pytest.approx(log_likelihood(x))


def test_the_two_have_the_same_evidence(by_priors, by_transform):
    assert abs(leapfit.compare(by_priors, by_transform)["log_bayes_factor"].iloc[1]) < 0.1


@pytest.mark.parametrize(
    ("run", "store"), [("by_priors", "priors.db"), ("by_transform", "cube.db")]
)
def test_a_store_and_a_pickle_give_the_user_s_units(request, folder, run, store):
    result = request.getfixturevalue(run)
    for copy in leapfit.load(folder / store), pickle.loads(pickle.dumps(result)):
        np.testing.assert_array_equal(copy.draws, result.draws)
        np.testing.assert_array_equal(copy.log_prob, result.log_prob)
        assert copy.summary() == result.summary()
        calls = copy.calls()
        values = [log_likelihood(x) for x in calls[NAMES].to_numpy()[::50]]
        np.testing.assert_allclose(calls["log_prob"][::50], values)


def test_a_store_refuses_another_prior(by_priors, by_transform, folder):
    for store, problem in [
        ("priors.db", {"priors": PRIORS | {"mass": stats.lognorm(3)}}),
        ("priors.db", {"priors": PRIORS | {"spin": 0.4}}),
        ("priors.db", {"prior_transform": transform, "names": NAMES}),
        ("cube.db", {"prior_transform": lambda u: transform(u * [u[0], 1, 1, 1]), "names": NAMES}),
    ]:
        with pytest.raises(leapfit.FileError, match="give a new path"):
            leapfit.sample(pytest.fail, store=folder / store, **problem)


@pytest.mark.parametrize("run", ["by_priors", "by_transform"])
def test_diagnostics_and_pictures_skip_a_fixed_parameter(request, run):
    result = request.getfixturevalue(run)
    spin = result.table().loc["spin"]
    assert (spin["mean"], spin["sd"], math.isnan(spin["r_hat"])) == (0.3, 0, True)
    assert result.summary().count("spin") == 1
    assert "Fixed: spin = 0.3." in result.summary()
    assert "spin & $0.3$ (fixed)" in result.to_latex()
    assert list(result.to_dataframe()[NAMES].iloc[0]) == list(result.draws[0, 0])
    assert len(result.plot_corner().axes) == 6
    assert "spin" not in {axes.get_ylabel() for axes in result.plot_traces().axes}
    pyplot.close("all")


def test_the_surrogate_is_shown_in_the_user_s_units(by_priors, by_transform):
    x, values = by_priors.draws[:, -1], by_priors.log_prob[:, -1]
    assert np.std(by_priors._log_q(x) - values) < 0.5 * np.std(np.log(x[:, 0]))
    axes = by_priors.plot_gradients(["mass", "shift"]).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("mass", "shift")
    pyplot.close("all")
    with pytest.raises(leapfit.InputError, match="unit cube"):
        by_transform.plot_surrogate()


def simulator(slow):
    return simulate([slow[2], slow[1], 1, slow[0]])[[0, 2]]


def compare(x, outputs):
    misfits = (np.array([outputs[0], x[2], outputs[1]]) - DATA) / SD
    return LOG_PEAK - 0.5 * misfits @ misfits


# The count is fast, and the simulator takes a fixed parameter.
IN_TWO_PARTS = {
    "simulator": simulator, "slow": ["shift", "spin", "mass"], "names": NAMES, "ess": 300,
    "approximate": True, "seed": 2, "progress": False,
}  # fmt: skip


@pytest.fixture(scope="module")
def earlier(folder):
    other = PRIORS | {"mass": stats.lognorm(3), "shift": stats.norm(2, 1)}
    return leapfit.sample(compare, priors=other, store=folder / "earlier.db", **IN_TWO_PARTS)


@pytest.mark.parametrize("posed", [{"priors": PRIORS}, {"prior_transform": transform}])
def test_a_simulator_with_approximate_draws_and_a_warm_start(folder, earlier, posed):
    loaded = leapfit.load(folder / "earlier.db")
    np.testing.assert_array_equal(loaded.draws, earlier.draws)
    again = leapfit.sample(compare, warm_start=loaded, multimodal=False, **posed, **IN_TWO_PARTS)
    assert_right(again)
    assert not again.exact
    assert again.n_evals < earlier.n_evals
    assert (again._calls.rows["phase"] == "reused").sum() > 0.8 * earlier.n_evals


def test_a_change_point_among_100_gets_its_exact_probabilities():
    t, places = np.arange(101), np.arange(1, 101)
    y = np.random.default_rng(0).normal(size=101) + 1.5 * (t >= 40)
    after = np.array([y[k:].sum() for k in places])
    logs = after**2 / (2 * (101.25 - places)) - np.log(1 + 4 * (101 - places)) / 2 - y @ y / 2
    result = leapfit.sample(
        lambda x: -0.5 * np.sum((y - x[1] * (t >= x[0])) ** 2),
        priors={"change": stats.randint(1, 101), "step": stats.norm(0, 2)},
        seed=1,
        progress=False,
    )
    assert result.converged, result.reasons
    assert abs(result.log_evidence - special.logsumexp(logs, b=0.01)) < 0.1
    chances = special.softmax(logs)
    shares = (result.draws[..., :1] == places).mean((0, 1))
    allowed = 4 * np.sqrt((chances * (1 - chances) + 1 / result.ess) / result.ess)
    assert np.all(np.abs(shares - chances) < allowed)
    assert np.any(np.abs(shares - np.roll(chances, 1)) > allowed)


def test_a_joint_prior_and_a_cut_one():
    covariance = np.array([[1, 0.8], [0.8, 2]])
    priors = {("a", "b"): stats.multivariate_normal([0, 1], covariance), "c": stats.norm(0, 1)}
    result = leapfit.sample(
        Normal([1.0], 1.0), priors=priors, bounds={"c": (0, None)}, simulator=lambda a: a,
        slow=["a"], approximate=True, ess=400, seed=1, progress=False,
    )  # fmt: skip
    assert result.converged
    assert abs(result.log_evidence - stats.norm(0, 2**0.5).logpdf(1)) < 0.1
    rows = result.draws.reshape(-1, 3)
    z = (rows.mean(0) - [0.5, 1.4, (2 / np.pi) ** 0.5]) / rows.std(0) * result.ess**0.5
    assert np.abs(z).max() < 4
    assert (rows[:, 1].mean() - 1) / rows[:, 1].std() * result.ess**0.5 > 4  # b's own prior


def test_the_priors_lead_the_search_for_modes():
    result = leapfit.sample(
        Normal([9.0], 0.5), [3.0], priors={"root": stats.norm(1, 3)}, simulator=np.square,
        multimodal=True, approximate=True, ess=400, seed=1, progress=False,
    )  # fmt: skip
    share = special.expit(-12 / 18)
    error = math.sqrt(share * (1 - share) / result.ess)
    assert result.converged
    assert abs((result.draws < 0).mean() - share) < 4 * error < share
