import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import leapfit
from leapfit.likelihoods import LogNormal, NegativeBinomial, Normal, Poisson, StudentT

pytestmark = pytest.mark.filterwarnings("error")

NAMES, X = ("rate", "a", "b"), np.array([9.0, 0.7, 2.5])
FAMILIES = {
    "Normal": (Normal, lambda y, m, s: stats.norm.logpdf(y, m, s)),
    "LogNormal": (LogNormal, lambda y, m, s: stats.lognorm.logpdf(y, s, scale=m)),
    "StudentT": (StudentT, lambda y, m, s: stats.t.logpdf(y, 4, m, s)),
    "StudentT's df": (
        lambda y, df: StudentT(y, 1.5, df),
        lambda y, m, df: stats.t.logpdf(y, df, m, 1.5),
    ),
    "NegativeBinomial": (NegativeBinomial, lambda y, m, k: stats.nbinom.logpmf(y, k, k / (k + m))),
    "Poisson": (lambda y, _: Poisson(y), lambda y, m, _: stats.poisson.logpmf(y, m)),
}
families = pytest.mark.parametrize(("make", "truth"), FAMILIES.values(), ids=FAMILIES)


def draw(rng, shape):
    """Counts with gaps, and outputs that are NaN in some of those gaps."""
    outputs = np.array(rng.uniform(1, 30, shape))
    data = np.array(1.0 + rng.poisson(outputs))
    gaps = rng.random(shape) < 0.3
    gaps &= np.arange(data.size).reshape(shape) > 0
    return np.where(gaps, np.nan, data), np.where(gaps & (outputs > 15), np.nan, outputs)


def total(terms, data):
    return pytest.approx(np.sum(terms, where=~np.isnan(data)), rel=1e-11)


def covariance(rng, size):
    root = rng.normal(size=(size, size))
    return root @ root.T + np.eye(size)


@families
@pytest.mark.parametrize("shape", [(), (7,), (5, 2), (3, 4, 2)])
def test_each_form_of_level_agrees_with_scipy(make, truth, shape):
    rng = np.random.default_rng(len(shape))
    data, outputs = draw(rng, shape)
    array = np.where(np.isnan(data), np.nan, rng.uniform(0.5, 3, shape))
    forms = [(2, 2.0), (0.3, 0.3), (array, array), ("a", 0.7), ("x[2]", 2.5), ("x[-2]", 0.7)]
    if len(shape) > 1:
        forms += [(["b", "a"], [2.5, 0.7]), ([4, "a"], [4, 0.7]), ([3, 1], [3, 1])]
    for level, value in forms:
        likelihood = pickle.loads(pickle.dumps(make(data, level)._for_run(NAMES)))
        found = likelihood(X, np.array(outputs, order="F"))
        assert type(found) is float
        assert found == total(truth(data, outputs, np.array(value)), data)


@families
def test_a_dict_is_matched_by_key(make, truth):
    rng = np.random.default_rng(0)
    (u, mean_u), (v, mean_v) = draw(rng, (6,)), draw(rng, (2, 3))
    data, outputs = {"u": u, "v": v}, {"unmeasured": [np.nan], "v": mean_v, "u": list(mean_u)}
    for level, (of_u, of_v) in [("a", (0.7, 0.7)), ({"v": "b", "u": 3.0}, (3.0, 2.5))]:
        terms = np.append(truth(u, mean_u, of_u), truth(v, mean_v, of_v))
        likelihood = make(data, level)._for_run(NAMES)
        assert likelihood(X, outputs) == total(terms, np.append(u, v))
    np.testing.assert_equal(likelihood.data, data)


def test_tables_are_matched_by_column_and_their_missing_values_skipped():
    table = pd.DataFrame({"u": pd.array([1, None, 3], dtype="Int64"), "v": [4.0, 5.0, np.nan]})
    data, outputs = np.array([[1, 4], [np.nan, 5], [3, np.nan]]), np.arange(6.0).reshape(3, 2)
    expected = total(stats.norm.logpdf(data, outputs, [0.7, 2.0]), data)
    by_name = {"v": outputs[:, 1], "u": outputs[:, 0]}
    for sd in (
        ["a", 2],
        {"v": 2, "u": "a"},
        pd.Series({"v": 2, "u": 0.7}),
        pd.DataFrame({"v": [2, 2, None], "u": 0.7}),
    ):
        likelihood = Normal(table, sd, names=NAMES)
        for form in outputs, by_name, pd.DataFrame(by_name):
            assert likelihood(X, form) == expected
    np.testing.assert_array_equal(likelihood.data, data)
    for column in table["u"], table[["u"]], np.ma.masked_equal([1, -99, 3], -99):
        assert Normal(column, [1, 1, 1])(X, [1, 7, 3]) == pytest.approx(-math.log(2 * math.pi))


def test_the_data_are_copied():
    data = np.zeros(2)
    likelihood = Normal(data, 1.0)
    data += 1
    assert likelihood.data.tolist() == [0, 0]


@pytest.mark.parametrize("seed", range(4))
def test_a_covariance_gives_the_marginal_of_the_data_that_are_present(seed):
    rng = np.random.default_rng(seed)
    data, outputs = draw(rng, (4, 2))
    present = ~np.isnan(data.ravel())

    def truth(cov):
        y, mean = data.ravel()[present], outputs.ravel()[present]
        return pytest.approx(stats.multivariate_normal.logpdf(y, mean, cov[present][:, present]))

    cov, scale = covariance(rng, 8), np.tile([0.7, 2.5], 4)
    assert Normal(data, cov=np.where(present, cov, np.nan))(X, outputs) == truth(cov)
    scaled = Normal(data, ["a", "b"], cov=cov, names=NAMES)
    assert scaled(X, outputs) == truth(cov * np.outer(scale, scale))
    parts, means = {"u": data[:1], "v": data[1:]}, {"v": outputs[1:], "u": outputs[:1]}
    assert Normal(parts, cov=cov)(X, means) == truth(cov)
    blocks = Normal(parts, cov={"v": cov[2:, 2:], "u": cov[:2, :2]})
    assert blocks(X, means) == truth(linalg.block_diag(cov[:2, :2], cov[2:, 2:]))


def test_a_key_with_no_data_adds_nothing():
    data, cov = {"u": [np.nan], "v": [1.0]}, {"u": [[1.0]], "v": [[4.0]]}
    assert Normal(data, cov=cov)(X, {"u": [0], "v": [0]}) == pytest.approx(
        stats.norm.logpdf(1, 0, 2)
    )


def test_the_limits_keep_their_digits():
    data, outputs = np.array([0, 3, 40]), np.array([0.5, 4, 30])
    assert NegativeBinomial(data, 1e15)(X, outputs) == pytest.approx(Poisson(data)(X, outputs))
    assert StudentT(data, 3.0, 1e15)(X, outputs) == pytest.approx(Normal(data, 3.0)(X, outputs))


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "Poisson"])
@pytest.mark.parametrize("level", ["x[0]", ["x[0]", 1]])
@pytest.mark.parametrize("value", [0.0, -0.5, -1.0, np.inf])
def test_an_impossible_level_has_no_density(family, level, value):
    likelihood = FAMILIES[family][0]([1, 2], level)
    assert likelihood([value], [1.0, 3.0]) == -np.inf
    assert math.isnan(likelihood([value], [1.0, np.nan]))


@families
def test_outputs_that_are_not_finite(make, truth):
    likelihood = make([1, 2], 1.0)
    assert math.isnan(likelihood(X, [-1.0, np.nan]))
    assert math.isnan(likelihood(X, np.ma.masked_equal([1, 2], 2)))
    assert likelihood(X, [1.0, np.inf]) == likelihood(X, [-np.inf, 1.0]) == -np.inf


def test_means_of_zero_and_below():
    for likelihood in Poisson([0, 0]), NegativeBinomial([0, 0], 2.0):
        assert likelihood(X, [0, 0]) == pytest.approx(0, abs=1e-14)
        assert likelihood(X, [-1e-9, 1]) == -np.inf
    for likelihood in Poisson([1]), NegativeBinomial([1], 2.0), LogNormal([1], 1.0):
        assert likelihood(X, [0]) == likelihood(X, [-5]) == -np.inf


def test_names_come_from_the_run_or_are_given():
    likelihood, expected = Normal([0.0], "b"), pytest.approx(stats.norm.logpdf(0, 1, 2.5))
    assert likelihood._for_run(NAMES)(X, [1]) == expected
    with pytest.raises(leapfit.InputError, match=r"Pass an index.*names="):
        likelihood(X, [1])
    with pytest.raises(leapfit.InputError, match=r"one of \['p', 'q'\]"):
        likelihood._for_run(("p", "q"))
    named = Normal([0.0], "b", names=NAMES)
    assert named(X, [1]) == named._for_run(("x0", "x1", "x2"))(X, [1]) == expected
    with pytest.raises(leapfit.InputError, match="Leave names= out"):
        named._for_run(("b", "a", "rate"))
    with pytest.raises(leapfit.InputError, match="3 names, and x has 4"):
        named(np.ones(4), [1])
    for use in lambda beyond: beyond(X, [1]), lambda beyond: beyond._for_run(NAMES):
        with pytest.raises(leapfit.InputError, match="x has 3 parameters"):
            use(Normal([0.0], "x[3]"))


def test_a_whole_number_that_might_be_meant_as_an_index_is_a_number_and_says_so():
    with pytest.warns(leapfit.LeapfitWarning, match=r"sd='x\[2\]'"):
        assert Normal([0.0], 2)(X, [1]) == pytest.approx(stats.norm.logpdf(0, 1, 2))


@pytest.mark.parametrize(
    ("data", "outputs", "message"),
    [
        (np.ones(3), np.ones(4), r"shape \(4,\), and data has \(3,\)"),
        (np.ones(3), 1.0, r"shape \(\)"),
        (np.ones((3, 2)), np.ones((2, 3)), "same layout"),
        (np.ones(2), {"u": np.ones(2)}, "Give the data as a dict"),
        (np.ones(2), np.ones(2) * 1j, "complex"),
        ({"u": [1]}, np.ones(1), "return a dict"),
        ({"u": [1]}, {"v": [1]}, r"have 'u', and the outputs have only \['v'\]"),
        ({"u": [1]}, {"u": [1, 2]}, r"outputs\['u'\] has the shape \(2,\)"),
        (pd.DataFrame({"u": [1]}), {"u": [1, 2]}, "one number for each row"),
    ],
)
def test_outputs_that_do_not_match(data, outputs, message):
    with pytest.raises(leapfit.ModelError, match=message):
        Normal(data, 1.0)(X, outputs)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Normal([1]), "no noise level"),
        (lambda: Normal([np.nan], 1), "all NaN"),
        (lambda: Normal([np.inf], 1), "infinity"),
        (lambda: Normal(["one"], 1), "not an array of real numbers"),
        (lambda: Normal([1, 2], [1, 0]), "sd holds 0"),
        (lambda: Normal([1, 2], [1, np.nan]), "sd holds nan"),
        (lambda: Normal([1, 2], [1, 2, 3]), "does not fit"),
        (lambda: Normal([1, 2], np.eye(2)), "does not fit"),
        (lambda: Normal([1], {"u": 1}), "the data have none"),
        (lambda: Normal({"u": [1]}, {"v": 1}), "one for each key"),
        (lambda: Normal([1, 2], cov=[1, 1]), r"the shape \(2, 2\)"),
        (lambda: Normal([1, 2], cov=[[1, 0], [0.5, 1]]), "not symmetric"),
        (lambda: Normal([1, 2], cov=[[1, 2], [2, 1]]), "not positive definite"),
        (lambda: Normal([1], cov=[[np.nan]]), "not finite"),
        (lambda: LogNormal([1, 0], 1), "positive data"),
        (lambda: Poisson([1.5]), "whole numbers"),
        (lambda: NegativeBinomial([-1], 1), "whole numbers"),
    ],
)
def test_bad_arguments_are_refused_at_once(make, message):
    with pytest.raises(leapfit.InputError, match=message):
        make()


def test_jax_is_not_imported():
    script = "import sys, leapfit; leapfit.likelihoods.Poisson([1]); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
