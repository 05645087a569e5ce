import threading

import cloudpickle
import cobaya
import getdist
import numpy as np
import pytest
from bridges.known import QUICK, assert_moments, in_chains, moments, posed
from cobaya.likelihood import Likelihood
from cobaya.sampler import get_sampler
from cobaya.theory import Theory
from scipy import special, stats

import leapfit

ANGLES = np.linspace(-np.pi, np.pi, 20_001)
CONCENTRATION = 8


def problem(**options):
    """A normal prior and likelihood for `a`, and an angle whose posterior straddles its ends."""

    def datum(a, offset):
        return stats.norm.logpdf(1.0, a + offset, 0.5), {"square": a**2}

    return {
        "likelihood": {
            "datum": {"external": datum, "output_params": ["square"]},
            "phase": "lambda angle: -8 * np.cos(angle)",
        },
        "params": {
            "a": {"prior": {"dist": "norm", "loc": 0, "scale": 1}, "ref": 0.2},
            "angle": {"prior": {"min": -np.pi, "max": np.pi}, "ref": 2.0, "periodic": True},
            "offset": 0.25,
            "square": None,
            "double": {"derived": "lambda a: 2 * a"},
        },
        "sampler": {"leapfit": QUICK | options},
    }


def draws_of(sample, names):
    return in_chains(np.repeat(sample[names].to_numpy(), sample["weight"].astype(int), axis=0))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    prefix = str(tmp_path_factory.mktemp("cobaya") / "run")
    return prefix, cobaya.run(problem(workers=2), output=prefix)[1].products()


def test_the_posterior_and_evidence_match_closed_forms(finished):
    products = finished[1]
    draws = draws_of(products["sample"], ["a", "angle"])
    draws[..., 1] %= 2 * np.pi
    spread = moments(ANGLES, np.exp(CONCENTRATION * np.cos(ANGLES)))[1]
    assert products["converged"]
    assert_moments(draws, [0.6, np.pi], [0.2**0.5, spread])
    expected = stats.norm.logpdf(0.75, 0, 1.25**0.5) + np.log(special.i0(CONCENTRATION))
    assert abs(products["logZ"] - expected) < min(0.1, 4 * products["logZstd"])


def test_each_row_of_the_chain_files_is_what_the_model_gives(finished):
    prefix, products = finished
    loaded = cobaya.load_samples(prefix, combined=True)
    a, angle = loaded["a"], loaded["angle"]
    assert loaded["weight"].sum() == products["leapfit"].log_prob.size
    np.testing.assert_allclose(loaded["square"], a**2, rtol=1e-6)
    np.testing.assert_allclose(loaded["double"], 2 * a, rtol=1e-6)
    np.testing.assert_allclose(loaded["chi2__phase"], 16 * np.cos(angle), atol=1e-5)
    prior = stats.norm.logpdf(a) - np.log(2 * np.pi)
    posterior = prior + stats.norm.logpdf(0.75, a, 0.5) - 8 * np.cos(angle)
    np.testing.assert_allclose(loaded["minuslogpost"], -posterior, atol=1e-5)
    read = getdist.loadMCSamples(prefix, no_cache=True)
    assert read.sampler == "mcmc"
    assert read.mean("a") == pytest.approx(products["leapfit"].draws[..., 0].mean())


def test_resume_goes_on_and_force_starts_afresh(tmp_path, finished):
    prefix, whole = str(tmp_path / "run"), finished[1]["leapfit"]
    with pytest.warns(leapfit.LeapfitWarning, match="NOT converged"):
        short = cobaya.run(problem(max_evals=whole.n_evals // 5), output=prefix)[1].products()
    assert not short["converged"]
    assert "NOT converged" in (tmp_path / "run.verdict").read_text()
    resumed = cobaya.run(problem(), output=prefix, resume=True)[1].products()
    assert resumed["converged"]
    earlier = short["leapfit"].calls()
    assert resumed["leapfit"].calls()["finished"][: len(earlier)].equals(earlier["finished"])
    assert len(cobaya.load_samples(prefix, combined=True)) == len(resumed["sample"])
    cobaya.run(problem(), output=prefix, force=True, test=True)
    assert not [*tmp_path.glob("*.txt"), *tmp_path.glob("*.db"), *tmp_path.glob("*.verdict")]


TIMES = np.linspace(-1, 1, 5)
DATA = np.array([-0.4, 0.3, 0.4, 1.2, 1.5])


class Line(Theory):
    params = {"slope": None}  # noqa: RUF012
    calls = 0

    def calculate(self, state, want_derived=True, *, slope):
        Line.calls += 1
        state["line"], state["derived"] = {"values": slope * TIMES}, {"rise": 2 * slope}

    def get_can_provide(self):
        return ["line"]

    def get_can_provide_params(self):
        return ["rise"]


class Opaque(Line):
    def calculate(self, state, want_derived=True, **values):
        super().calculate(state, want_derived, **values)
        state["solver"] = object()


def in_two_parts(theory):
    def data(_self, level):
        return -2 * np.sum((_self.provider.get_result("line")["values"] + level - DATA) ** 2)

    wide = {"prior": {"min": -9, "max": 9}, "ref": 0.1}
    return {
        "theory": {"line": theory},
        "likelihood": {"data": {"external": data, "requires": ["line"]}},
        "prior": {"pull": "lambda level: -0.5 * 5 * level**2"},
        "params": {"level": dict(wide), "slope": dict(wide), "rise": None},
        "sampler": {"leapfit": QUICK | {"fast_slow": True}},
    }


def test_fast_slow_calls_the_theory_only_as_a_simulator():
    Line.calls = 0
    products = cobaya.run(in_two_parts(Line))[1].products()
    sample = products["sample"]
    assert products["converged"]
    mean = [4 * DATA.sum() / 25, TIMES @ DATA / 2.5]
    assert_moments(draws_of(sample, ["level", "slope"]), mean, [25**-0.5, 10**-0.5])
    np.testing.assert_allclose(sample["rise"], 2 * sample["slope"])
    assert 0 < Line.calls <= products["leapfit"].n_evals + 1


def test_fast_slow_refuses_what_it_cannot_learn():
    with pytest.raises(leapfit.ModelError, match=r"holds a object as solver\. Leave fast_slow out"):
        cobaya.run(in_two_parts(Opaque))
    with pytest.raises(leapfit.InputError, match="needs a theory"):
        cobaya.run(problem(fast_slow=True))


class Solver(Line):
    def calculate(self, state, want_derived=True, *, slope):
        if slope > 2:
            raise ArithmeticError("too stiff")
        super().calculate(state, want_derived, slope=slope)
        state["line"] |= {"order": np.arange(5)[::-1], "used": TIMES > 0}
        return bool(slope > -2)


def by_index(_self, level):
    line = _self.provider.get_result("line")
    return level + line["values"][line["order"]][line["used"]].sum() if level < 5 else -np.inf


@pytest.mark.parametrize("fast_slow", [False, True])
def test_a_theory_may_hold_indices_and_its_failures_are_seen(monkeypatch, fast_slow):
    info = in_two_parts(Solver) | {"sampler": {"leapfit": {"fast_slow": fast_slow}}}
    info["likelihood"]["data"]["external"] = by_index
    found = posed(monkeypatch, lambda: cobaya.run(info))

    def log_prob(*x):
        outputs = [found["simulator"](np.array(x[1:]))] if fast_slow else []
        return found["log_prob"](np.array(x), *outputs)

    assert log_prob(0.5, 1.0)[0] == 0.5 - 1.5
    assert log_prob(6.0, 1.0) == -np.inf
    with pytest.raises(ArithmeticError, match="too stiff"):
        log_prob(0.5, 3.0)
    with pytest.raises(leapfit.ModelError, match="line returned False"):
        log_prob(0.5, -3.0)


class Centred(Likelihood):
    params = {"a": None}  # noqa: RUF012
    centre = 0.0

    def logp(self, a, **_):
        return -((a - self.centre) ** 2) if a < 8 else 1 / 0


def test_a_worker_gets_the_model_s_edits_or_refuses_to_work(monkeypatch):
    wide = {"prior": {"min": -9, "max": 9}, "ref": 2.0}  # where the edit changes nothing
    model = cobaya.get_model({"likelihood": {"own": Centred}, "params": {"a": wide}})

    def in_a_worker():
        sampler = get_sampler({"leapfit": {"workers": 2}}, model)
        return cloudpickle.loads(cloudpickle.dumps(posed(monkeypatch, sampler.run)["log_prob"]))

    model.likelihood["own"].lock = threading.Lock()  # so that the model is built from its input
    assert in_a_worker()(np.ones(1))[0] == -1
    with pytest.raises(ZeroDivisionError):
        in_a_worker()(np.array([8.5]))
    model.likelihood["own"].centre = 4.0
    with pytest.raises(leapfit.ModelError, match="Make your changes in its input"):
        in_a_worker()
    del model.likelihood["own"].lock
    assert in_a_worker()(np.ones(1))[0] == -9
