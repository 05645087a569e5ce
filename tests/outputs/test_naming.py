"""Labels and derived names as a run is posed, and how a run that was stopped reads."""

import numpy as np
import pytest

import leapfit
from leapfit.core.calls import Calls
from leapfit.core.records import Limits, Report
from leapfit.core.space import Space
from leapfit.problem.derived import with_names
from leapfit.results.verdict import judge
from leapfit.run.ending import conclude


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ["$k_{e$", "b"]}, "label of a.*broken mathematics"),
        ({"derived": ["b"]}, "'b' is a parameter's too"),
        ({"derived": ["c", "c"]}, "used twice"),
        ({"derived": {"c": np.sum}}, r"result\.derive"),
        ({"prior_is": "uniform"}, "bounds of a are not finite"),
        ({"prior_is": "uniform", "bounds": [(0, 2)] * 2, "log_prior": np.sum}, "log_prior"),
    ],
)
def test_a_slip_costs_no_call(options, message):
    with pytest.raises(leapfit.InputError, match=message):
        leapfit.sample(pytest.fail, [1, 1], names=["a", "b"], **options)


@pytest.mark.parametrize(
    ("blob", "names", "named"),
    [
        (1.5, "p", {"p": 1.5}),
        ((1, 2), "pq", {"p": 1, "q": 2}),
        (np.array([1, 2]), "pq", {"p": 1, "q": 2}),
        ({"q": 2, "p": 1}, "pq", {"p": 1, "q": 2}),
        ({"q": 2}, "p", None),
        ((1, 2), "p", None),
        (1.5, "pq", None),
    ],
)
def test_names_go_with_values_in_order(blob, names, named):
    assert with_names(blob, tuple(names)) == named


def answer_once(value, **options):
    sampler = leapfit.Sampler([1.0, 1.0], names=["a", "b"], **options)
    sampler.tell(sampler.ask()[0].id, value)


def test_names_that_do_not_fit_show_at_the_first_call():
    with pytest.raises(leapfit.InputError, match=r"are p, q, but .* returned \(1, 2, 3\)"):
        answer_once((0.0, 1, 2, 3), derived=["p", "q"])
    with pytest.warns(leapfit.LeapfitWarning, match="returns 'a', which is a parameter's name"):
        answer_once((0.0, {"a": 1}))
    with pytest.warns(leapfit.LeapfitWarning, match="label for 'x9', but no quantity"):
        answer_once((0.0, {"x1": 1}), labels={"x9": "T"})


@pytest.mark.parametrize("done", [False, True])
def test_with_no_draws_nothing_is_said_of_them(done):
    space, calls = Space.parse(1), Calls(1)
    report = Report(Report.empty(4).draws, doubts=("So the draws are too narrow.",))
    verdict = judge(space, calls, report, 100)
    result = conclude(space, calls, report, verdict, Limits(100, 50), done, lambda: None)
    assert "narrow" not in result.summary()
    assert result.reasons[0] == "Warm-up has not finished."
