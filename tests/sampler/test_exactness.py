"""The draws follow the true density however wrong the surrogate is.

Each invariance test starts from exact draws and calls `exact_step` itself, with the very move that
a run would give it. Its control hides the true density from the step, and must fail.
"""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from kernel.cases import Banana
from scipy import stats

import leapfit
from leapfit.core.settings import Settings
from leapfit.core.space import Space
from leapfit.geometry.modes import Geometry, Mode
from leapfit.geometry.straightening import Straightening
from leapfit.geometry.transform import Transform
from leapfit.mcmc.exact import exact_step
from leapfit.method.learn.proposal import Proposal, gaussian_relevance
from leapfit.surrogates.given import Given
from leapfit.surrogates.values.surrogate import Values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a run silences these itself
BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
CHAINS = 2_000
GAMMA, VON_MISES, NORMAL = stats.gamma(2), stats.vonmises(1.0), stats.norm()


def step(x, log_p, move, n, rng, halvings=0):
    """The chains' draws, of shape (chains, n, d), and their next states."""
    steps = exact_step(x, log_p(x), move, n, rng, halvings)
    new = next(steps)
    with pytest.raises(StopIteration) as end:
        steps.send(log_p(new.reshape(-1, x.shape[1])).reshape(len(x), n))
    points, chains = np.concatenate([x[:, None], new], axis=1), np.arange(len(x))
    draws, following = end.value.value
    return points[chains[:, None], draws], points[chains, following]


def assert_invariant(truths, move, log_q, rng, n=3, halvings=0):
    def log_p(x):
        return sum(truth.logpdf(column) for truth, column in zip(truths, x.T, strict=True))

    def least_p_value(log_density):
        x = start = np.column_stack([truth.rvs(CHAINS, random_state=rng) for truth in truths])
        for _ in range(3):
            draws, x = step(x, log_density, move, n, rng, halvings)
        assert (x != start).any(1).mean() > 0.5
        columns = [
            (rows[:, i], truth.cdf) for rows in (x, draws[:, -1]) for i, truth in enumerate(truths)
        ]
        return min(stats.kstest(*column).pvalue for column in columns)

    assert least_p_value(log_p) > 3e-4
    assert least_p_value(log_q) < 1e-8


def assert_walk_is_invariant(truths, proposal, rng, **options):
    eased = proposal.eased(0.5)
    move = proposal.move(eased, rng, share=3 / proposal.walk.moves)  # so that reversibility matters
    assert_invariant(truths, move, lambda x: proposal.log_density(x, eased), rng, **options)


def tuned(surrogate, rng):
    starts = np.vstack([whitening.draw(100, rng) for whitening in surrogate.geometry.whitenings])
    lowest = surrogate.energy(starts).min()
    relevance = gaussian_relevance(lowest, starts.shape[1])
    return Proposal.tuned(surrogate, starts, lowest, relevance, None, 2, Settings(), rng)


def assert_proposal_is_invariant(truths, surrogate, rng, **options):
    assert_walk_is_invariant(truths, tuned(surrogate, rng), rng, **options)


def geometry(space, *modes, transform=None):
    modes = [Mode(np.array(c, float), np.array(r, float), 0.0, np.zeros(2, bool)) for c, r in modes]
    return Geometry.at(space, transform or Transform.around(space, np.ones((1, 2))), modes)


@pytest.mark.parametrize(("n", "halvings"), [(1, 0), (5, 0), (2, 2)])
def test_a_wrong_network_in_bent_coordinates(n, halvings):
    rng, space = np.random.default_rng(0), Space.parse(2, [(0, None), (None, None)])
    t = rng.normal(size=200)
    bent = Straightening.fit(
        np.c_[2 + t, 0.5 * t**2 + 0.3 * rng.normal(size=200)], np.arange(2), rng
    )
    transform = replace(Transform.around(space, np.ones((1, 2))), straightening=bent)
    wrong = geometry(space, ([0.5, -0.5], [[1.5, 0], [0.9, 1.5]]), transform=transform)
    assert_proposal_is_invariant(
        [GAMMA, NORMAL], Values.gaussians(wrong, [0], rng), rng, n=n, halvings=halvings
    )


@pytest.mark.parametrize("hamiltonian", [0.0, 1.0])
def test_each_kind_of_move_alone_between_wrong_modes(hamiltonian):
    rng = np.random.default_rng(1)
    wrong = geometry(Space.parse(2), ([1, 1], 0.4 * np.eye(2)), ([-1, 0], [[1.5, 0], [1, 0.7]]))
    proposal = tuned(Values.gaussians(wrong, [0, 1], rng), rng)
    proposal = replace(proposal, walk=replace(proposal.walk, hamiltonian=hamiltonian))
    assert_walk_is_invariant([NORMAL, NORMAL], proposal, rng)


def test_a_straightened_mixture_on_a_wrong_energy():
    rng, wrong = np.random.default_rng(3), geometry(Space.parse(2), ([0, 0], np.eye(2)))
    proposal = tuned(Given(geometry=wrong, given=Banana(width=0.7, bend=1.5), levels=(0.0,)), rng)
    assert proposal.walk.mixture.straightenings[0] is not None
    assert_walk_is_invariant([NORMAL, NORMAL], proposal, rng)


def test_a_wrong_given_energy_with_a_bound_and_a_period():
    rng, space = (
        np.random.default_rng(2),
        Space.parse(2, [(0, None), (-np.pi, np.pi)], periodic=[1]),
    )
    wrong = geometry(space, ([1, 0], [[1, 0], [0.5, 0.8]]))
    given = Given(geometry=wrong, given=Banana(scale=1.5, width=2.0, bend=0.4), levels=(0.0,))
    assert_proposal_is_invariant([GAMMA, VON_MISES], given, rng)


def learned_from_another_model(answer, x0, **options):
    sampler = leapfit.Sampler(x0, seed=0, **options)
    while not hasattr(sampler._run.state, "current"):
        assert not sampler.done
        for request in sampler.ask():
            sampler.tell(request.id, answer(request.point))
    return sampler._run.state


@pytest.mark.parametrize("periodic", [False, True])
def test_an_emulator_of_the_wrong_simulator_with_fast_and_slow_parameters(periodic):
    """The right simulator would give x[0] itself, and so x[1] would be independent of it."""

    def log_prob(x, outputs):
        fast = np.cos(x[1]) if periodic else -(x[1] ** 2) / 2
        return np.log(x[0]) - outputs[0] + fast + np.sin(x[1]) * (outputs[0] - x[0])

    bounds = [(0, None), (-np.pi, np.pi) if periodic else (None, None)]
    options = {"log_prob": log_prob, "slow": [0], "bounds": bounds, "periodic": [1] * periodic}
    proposal = learned_from_another_model(
        lambda x: 0.6 * x + np.sin(2 * x), [1, 0], **options
    ).learning.proposal
    far = proposal.geometry.unconstrain(np.c_[np.logspace(6, 15, 10), np.full(10, -1.5)])
    assert (proposal.surrogate.energy(far) > proposal.relevance.reach).all()  # it is proper
    rng, truths = np.random.default_rng(3), [GAMMA, VON_MISES if periodic else NORMAL]
    assert_walk_is_invariant(truths, proposal, rng)


def test_the_move_of_kernel_hmc_on_wrong_kernels():
    def other(x):
        return -((x[0] - 1) ** 2) - x[1] ** 2 / 8

    options = {"surrogate": leapfit.KernelLite(size=60), "bounds": [(0, None), (None, None)]}
    state, rng = learned_from_another_model(other, [1, 0], **options), np.random.default_rng(4)
    move = state.chains.kernels.move(state.learning.proposal.geometry.space, rng)
    assert_invariant([GAMMA, NORMAL], move, lambda x: other(x.T), rng, n=1)


def test_a_kernel_that_is_reversible_for_nothing():
    """Only its ratio need be known: this one drifts."""
    rng = np.random.default_rng(5)

    def drift(x):
        y = x + 0.3 + rng.normal(size=x.shape)
        return y, (NORMAL.logpdf(x - y - 0.3) - NORMAL.logpdf(y - x - 0.3)).sum(1)

    assert_invariant([NORMAL, NORMAL], drift, lambda x: -np.sum((x - 1) ** 2, 1), rng, n=6)


def test_one_new_point_is_accepted_as_metropolis_would():
    rng, x = np.random.default_rng(2), np.zeros((20_000, 1))
    for ratio in (0.1, 0.7, 3.0):
        flip = lambda x: (1 - x, np.zeros(len(x)))  # noqa: E731
        _, moved = step(x, lambda x, ratio=ratio: x[:, 0] * np.log(ratio), flip, 1, rng)
        assert moved.mean() == pytest.approx(min(ratio, 1), abs=4 * 0.5 / len(x) ** 0.5)


@pytest.mark.parametrize("seed", range(5))
def test_every_draw_of_a_path_follows_a_discrete_truth(seed):
    rng, count = np.random.default_rng(seed), 5_000
    weights = np.r_[rng.dirichlet(np.ones(5)), 0]

    def hop(x):
        return (x + rng.choice([-1, 1], x.shape)) % 6, np.zeros(len(x))

    x = rng.choice(6, (count, 1), p=weights).astype(float)
    draws, _ = step(
        x, lambda x: np.log(weights[x[:, 0].astype(int)]), hop, 5, rng, halvings=seed % 2
    )
    for column in draws[..., 0].T:
        counts = np.bincount(column.astype(int), minlength=6)
        assert counts[5] == 0
        assert stats.chisquare(counts[:5], count * weights[:5]).pvalue > 1e-4


def test_a_balanced_path_has_nearly_the_moments_of_one_eight_times_as_long():
    rng, scale = np.random.default_rng(0), np.array([1e-30, 1, 1, 1e30])

    def log_p(x):
        return -np.sum((x / scale) ** 2, axis=1) / 2

    def independent(x):
        y = scale * rng.normal(size=x.shape)
        return y, log_p(x) - log_p(y)

    def worth(halvings):
        x = scale * rng.normal(size=(200, 4))
        z = (
            np.concatenate([x[:, None], step(x, log_p, independent, 31, rng, halvings)[0]], 1)
            / scale
        )
        return 2 / np.mean(z.mean(1) ** 2 + ((z**2).mean(1) - 1) ** 2 / 2)

    assert worth(3) == pytest.approx(256, rel=0.2)
    assert worth(0) == pytest.approx(32, rel=0.2)


def test_two_seeds_share_no_call_seed():
    def seeds(seed):
        sampler, found = leapfit.Sampler([1, 1], seed=seed), []
        while len(found) < 200:
            for request in sampler.ask():
                found.append(request.seed)
                sampler.tell(request.id, -request.point @ request.point)
        return found

    both = seeds(0) + seeds(1)
    assert len(set(both)) == len(both)


def test_whole_runs_show_no_bias():
    benchmark = runpy.run_path(BENCHMARKS / "sample_exactness.py")
    runs = [benchmark["run"]("skewed", seed, ess=200) for seed in range(16)]
    found = benchmark["summarise"](runs)
    assert max(found["bias"], found["bias of every fifth"], found["evidence bias"]) < 4
    assert 0.4 < found["scatter"] < 1.5
    narrowed = [benchmark["run"]("skewed", seed, ess=200, narrowing=0.8) for seed in range(4)]
    assert benchmark["summarise"](narrowed)["bias"] > 4


def test_balancing_a_heavy_tail_does_not_cost_its_quantiles():
    rng = np.random.default_rng(0)

    def log_p(x):
        return -np.log1p(x**2).sum(1)

    def independent(x):
        y = rng.standard_cauchy(x.shape)
        return y, log_p(x) - log_p(y)

    def worth(halvings):
        draws = step(rng.standard_cauchy((400, 3)), log_p, independent, 31, rng, halvings)[0]
        return 0.25 / np.mean((np.mean(np.abs(draws) < 1, axis=1) - 0.5) ** 2)

    assert worth(0) == pytest.approx(31, rel=0.2)
    assert worth(3) > 1.5 * 31
