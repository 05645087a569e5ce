import itertools

import numpy as np
import pytest
from learned.cases import DATA, gaussian, run

from leapfit import InputError, ModelError
from leapfit.method.learned.randomness import _PROOF, _evidence_of_copies


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"a": (0, None), "b": (0, 1)}, "x0": [1, 0.5]}, "a has no proper prior"),
        ({"priors": None, "x0": [1, 0.5]}, "x0, x1 have no proper prior.*finite bounds"),
        ({"max_evals": 100}, "too few simulations.*at least 200"),
        ({"surrogate": "kernel-lite"}, "Leave surrogate out"),
    ],
)
def test_before_any_call(options, message):
    with pytest.raises(InputError, match=message):
        run(lambda x: pytest.fail("it was called"), **options)


def two_workers(draw):
    """Calls go in turn to two generators with one seed."""
    generators = itertools.cycle([np.random.default_rng(0), np.random.default_rng(0)])
    return lambda x: draw(x, next(generators))


@pytest.mark.parametrize(
    ("simulator", "data", "message", "most_calls"),
    [
        (np.sin, DATA, "If it is not random.*Normal, LogNormal, StudentT, Poisson", 32),
        (lambda x: gaussian(x, np.random.default_rng(0)), DATA, "same seed in every call", 32),
        (two_workers(gaussian), DATA, "each worker starts from the same seed.*`rng`", 20),
        (two_workers(lambda x, rng: rng.poisson(50 + x[0], 8)), [50] * 8, "each worker", 20),
        (lambda x: DATA, DATA, "very same outputs in all 45 calls", 45),
        (gaussian, [1, 2, 3], r"shape \(2,\), and data has \(3,\)", 1),
        (lambda x: 1 / 0, DATA, "(?s)failed in all of its first 60 calls.*ZeroDivisionError", 60),
    ],
)
def test_after_few_calls(simulator, data, message, most_calls):
    with pytest.raises(ModelError, match=message) as raised:
        run(simulator, data)
    assert raised.value.result.n_evals <= most_calls


def test_a_store_does_not_let_a_refused_simulator_through(tmp_path):
    for _ in range(2):
        with pytest.raises(ModelError, match="not random"):
            run(np.sin, store=tmp_path / "run.db")


def branching(rate, rng):
    return list(itertools.accumulate(range(9), lambda n, _: rng.poisson(rate * n), initial=1))


@pytest.mark.parametrize(
    "draw",
    [
        branching,
        lambda rate, rng: [rng.poisson(100 * rate)],
        lambda rate, rng: [np.log1p(rng.poisson(5 * rate))],
        lambda rate, rng: [max(rng.normal(rate - 1), 0), 2.5],
    ],
)
def test_outputs_that_agree_by_chance_pass(draw):
    rng = np.random.default_rng(0)
    for _ in range(200):
        repeats = np.array([draw(1.1, rng) for _ in range(12)], float)
        others = np.array([draw(rate, rng) for rate in rng.lognormal(0, 0.7, 8)], float)
        with np.errstate(all="ignore"):
            assert _evidence_of_copies(repeats, others) < _PROOF
