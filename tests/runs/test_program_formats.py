"""What real C and Fortran programs are sent, and how their listings are read."""

import subprocess

import numpy as np
import pytest
from runs.cases import SETTINGS, lacks
from scipy import stats

import leapfit
from leapfit import Command
from leapfit.cli.problem import read_problem
from leapfit.evaluate.fields import Unreadable
from leapfit.evaluate.output_table import OutputTable
from leapfit.evaluate.printed import stop_message

needs_cc = pytest.mark.skipif(lacks("cc"), reason="needs cc")
needs_gfortran = pytest.mark.skipif(lacks("gfortran"), reason="needs gfortran")


def compiled(folder, source, suffix=".f90"):
    (folder / f"source{suffix}").write_text(source)
    compiler = "cc" if suffix == ".c" else "gfortran"
    subprocess.run([compiler, f"source{suffix}", "-o", "program"], cwd=folder, check=True)
    return folder / "program"


SCANF = """
#include <stdio.h>
int main(void) {
    int n = 0; double k = 0;
    scanf("%d %lf", &n, &k);
    printf("%.17g %d %.17g\\n", -k * k, n, k);
}
"""


@needs_cc
@pytest.mark.parametrize("template", [False, True])
@pytest.mark.parametrize("count", [stats.randint(1, 6), 3])
@pytest.mark.filterwarnings("ignore::leapfit.LeapfitWarning")
def test_c_reads_a_whole_parameter_and_the_next(tmp_path, count, template):
    (tmp_path / "in").write_text("{n} {k}\n")
    program = compiled(tmp_path, SCANF, ".c")
    model = Command(program, template=tmp_path / "in" if template else None)
    priors = {"n": count, "k": (0, 1)}
    result = leapfit.sample(model, {"n": 3, "k": 0.5}, priors=priors, max_evals=8, **SETTINGS)
    calls = result.calls()
    np.testing.assert_allclose(
        calls["log_prob"] - calls["log_prob"].iloc[0], 0.25 - calls["k"] ** 2
    )
    assert Command(program)(np.array([3, 0.5])) == (-0.25, 3, 0.5)


@pytest.mark.filterwarnings("ignore::leapfit.LeapfitWarning")
def test_only_whole_parameters_lose_their_point(tmp_path):
    (tmp_path / "job.toml").write_text(f"""
        parameters = [
            {{name = "a", guess = 2}}, {{name = "b", fixed = 3}}, {{name = "c", fixed = 4.0}},
        ]
        model.command = ["sh", "-c", "cat >> '{tmp_path / "seen"}'; echo 0"]
    """)
    problem = read_problem(str(tmp_path / "job.toml"), None, None, (), ())
    leapfit.sample(**problem | SETTINGS | {"max_evals": 1, "store": None})
    assert (tmp_path / "seen").read_text().split() == ["2.0", "3", "4.0"]


@needs_gfortran
def test_a_scale_factor_changes_no_value(tmp_path):
    source = "real(8) x(4)\nread '(1P,E12.4,D16.8,G12.4,F12.4)', x\nprint '(4ES25.16)', x\nend\n"
    (tmp_path / "in").write_text("{k:E12.4}{k:D16.8}{k:G12.4}{k:1PF12.4}\n")
    model = Command(compiled(tmp_path, source), template=tmp_path / "in")
    for k in 0.35, -12.0, 1 / 3, 0.0, 7e-120:
        np.testing.assert_allclose(model.outputs({"k": k}), k, rtol=1e-5)


def stage(tmp_path, form):
    (tmp_path / "in").write_text(f"{{stage:{form}}}\n")
    script = '{printf "%.17g\\n", -0.5 * (($1 - 1523.43) / 0.014)^2}'
    model = Command(["awk", script], template=tmp_path / "in")
    return model._for_run(("stage",), simulator=False)


@pytest.mark.filterwarnings("ignore::leapfit.LeapfitWarning")
def test_a_run_whose_template_rounds_too_much_does_not_converge(tmp_path):
    model = stage(tmp_path, "F6.1")
    result = leapfit.sample(model, bounds={"stage": (1523.35, 1523.45)}, **SETTINGS)
    assert not result.converged
    assert any("{stage:F6.1} in in rounds stage by about 0.03" in r for r in result.reasons)


def test_rounding_is_judged_against_the_width_of_a_peak_or_a_ridge(tmp_path):
    rng = np.random.default_rng(0)
    wide, narrow = rng.normal(1523.43, [[5], [0.014]], (2, 2000))

    def is_refused(form, *columns):
        names = ("stage", "other")[: len(columns)]
        return bool(stage(tmp_path, form)._rounding_faults(names, np.column_stack(columns)))

    assert not is_refused("F6.1", wide)
    assert not is_refused("F10.4", narrow)
    assert not is_refused(".1f", wide - 1523, np.ones(2000))  # a large share of a value near 0
    assert is_refused("g", narrow)
    assert is_refused("F6.1", wide, wide + narrow)
    assert is_refused("F6.1", narrow + 50 * rng.integers(2, size=2000))


@needs_gfortran
def test_a_stop_with_a_complaint_is_a_failed_call(tmp_path):
    source = """
        read *, x
        print '(A,F8.2)', ' LOGLIK =', -20.0
        if (x > 0) stop 'DID NOT CONVERGE'
        print '(A,F8.2)', '0LOGLIK  =', -12.5
        stop 'Normal termination'
        end
    """
    program = compiled(tmp_path, source)
    for command in [program], ["sh", "-c", f"'{program}' > log 2> errors; cat log errors"]:
        model = Command(command, after="LOGLIK =")
        assert model([-1.0]) == -12.5
        with pytest.raises(leapfit.ModelError, match="gave up with STOP 'DID NOT CONVERGE'"):
            model([1.0])


@pytest.mark.parametrize(
    ("text", "is_failure"),
    [
        ("STOP 0", False),
        ("STOP  ", False),
        ("STOP run completed", False),
        ("STOPPING RULE MET", False),
        ("STOP 256", True),
        ("STOP SINGULAR MATRIX", True),
        ("STOP Abnormal termination", True),
        ("STOP NOT CONVERGED", True),
        ("STOP END OF FILE", True),
        ("Fortran STOP: too many steps", True),
    ],
)
def test_which_stops_are_failures(text, is_failure):
    assert bool(stop_message(f"Note: IEEE_UNDERFLOW_FLAG\n{text}")) == is_failure


def listing(tmp_path, *statements):
    source = "\n".join(f"print {each}" for each in statements) + "\nend\n"
    return subprocess.check_output(compiled(tmp_path, source), text=True)


@needs_gfortran
@pytest.mark.parametrize(
    ("statements", "options", "expected"),
    [
        (["'(4F6.2)', 1., 1e4, 1e4, 2."], {"columns": 2}, "asterisks"),
        (["'(4F6.2)', 1., 1e4, 1e4, 2."], {"columns": 0}, [1]),
        (["'(4F6.2)', 1., 400., 3., 2."], {"columns": 2}, "ran numbers together"),
        (["'(2F6.2)', 1., 2., 1e4, 1e4, 3., 4."], {}, "asterisks for a whole row in line 2"),
        (["'(2(1X,F6.2))', 1., 2., 3., 4., 1e4, 1e4"], {}, "asterisks for a whole row in line 3"),
        (["'(F6.2,\",\",F6.2)', 1e4, 1e4, 1., 2."], {}, "asterisks for a whole row in line 1"),
        (["'(F8.3,I4)', 1.5, -101"], {}, "with an exponent, or two"),
        (["'(F8.3,I4)', 1.5, -101"], {"shape": 2}, [1.5, -101]),
        (["'(F8.3,I4)', 1.5, -101, 2.5, 7"], {}, [[1.5, -101], [2.5, 7]]),
        (["'(F8.3,I3)', 1.5, -11"], {}, [1.5, -11]),
        (["'(ES12.3)', 1.5d-101, 2.5d0"], {}, [1.5e-101, 2.5]),
        (
            ["'(A)', '1TABLE', '   T   Y'", "'(A,2F4.1)', '0', 1., 2., ' ', 3., 4."],
            {},
            [[1, 2], [3, 4]],
        ),
    ],
)
def test_what_fortran_formats_write(tmp_path, statements, options, expected):
    text, table = listing(tmp_path, *statements), OutputTable(**options)
    if isinstance(expected, str):
        with pytest.raises(Unreadable, match=expected):
            table.read(text)
    else:
        assert table.read(text).tolist() == expected


HOB = """\
"SIMULATED EQUIVALENT"   "OBSERVED VALUE"    "OBSERVATION NAME"
   1.00500000000E+02   1.01800000000E+02  hob1.1
   9.85000000000E+01   9.90000000000E+01  1002
   9.75000000000E+01   9.70000000000E+01  3-2
"""


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (HOB, {"columns": "SIMULATED EQUIVALENT"}, [100.5, 98.5, 97.5]),
        (HOB, {"columns": 1}, [101.8, 99, 97]),
        ("date,flow\n2001-03-01,0.52\n2001-03-02,0.5\n", {"columns": "flow"}, [0.52, 0.5]),
        ("date,flow\n2001-03-01,0.52\nelapsed 3.5 s", {"columns": "flow"}, [0.52]),
        ("date,q\n2001-03-01,\n2001-03-02,0.5\n", {"columns": "q"}, [np.nan, 0.5]),
        ("date,q,\n2001-03-01,0.1,\n2001-03-02,0.5,\n", {"columns": "q"}, [0.1, 0.5]),
        ("2001-03-01,0.52\n", {"columns": 1}, [0.52]),
        ('n;q\n"A; east";1\n"B 2";\n', {"columns": "q"}, [1, np.nan]),
        ("SITE Q\n101 0.1\n102 0.2\n103A 0.3\nDone", {"columns": "Q"}, [0.1, 0.2, 0.3]),
        ("SITE Q\n99B 0.1\n102 0.2\n", {"columns": -1, "after": "SITE"}, [0.1, 0.2]),
        ("SITE Q\nIN 0.1\n102 0.2\nMID 0.3\n104 0.4", {"columns": "Q"}, [0.1, 0.2, 0.3, 0.4]),
        ("SITE    Q\n 101  0.1\n OUT  0.2\nTOTAL 0.3", {"columns": "Q"}, [0.1, 0.2]),
        ("site q\nMill Creek 0.1\nDee 0.2\n", {"columns": "q"}, [0.1, 0.2]),
        ("time q\n2001-03-01 12:00 0.1\n2001-03-01 13:00 0.2", {"columns": "q"}, [0.1, 0.2]),
        ("day hour q\n01.03.2001 12:00 0.1\n01.03.2001 13:00 0.2", {"columns": "q"}, [0.1, 0.2]),
        ("a = 1.5\nb = 2.5\nt q\n1 0.1\n2 0.2\n", {"columns": 1}, [0.1, 0.2]),
        (
            "R\nn q\nx 0.1\nPAGE 2\nn q\ny 0.2\nEND",
            {"columns": "q", "after": "R", "until": "END"},
            [0.1, 0.2],
        ),
        ("t y\ns 1\n1.0 2.0\n4.0 5.0\nSteps 40", {"columns": "y"}, [2, 5]),
        ("t,10,20\n1.0,2.0,3.0\n4.0,5.0,6.0", {"columns": "20"}, [3, 6]),
        ("step 1 done\nstep 2 done\n1 0.5\n2 0.6", {"columns": 1}, [0.5, 0.6]),
        ("SITE Q\nPage 0.5\nMean-Creek 0.6\nDee 0.7", {"columns": "Q"}, [0.5, 0.6, 0.7]),
        ("Mesh 40\n1 2\n3 4\nelapsed 0.5", {}, [[1, 2], [3, 4]]),
    ],
)
def test_rows_with_names_give_the_chosen_column(text, options, expected):
    np.testing.assert_array_equal(OutputTable(**options).read(text), expected)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("101 0.1\n102 0.2\n103A 0.3", {}, "choose its numbers with columns="),
        ("2001-03-01,0.52\n2001-03-02,0.5", {}, "give columns="),
        ("101 0.1\n102 0.2\nelapsed 0.3", {"columns": 1}, "a row of the table or a remark"),
        ("n q\nx 0.1\ny 0.2\nsteps 40", {"columns": "q"}, "a row of the table or a remark"),
        ("n q\nx 0.1\ny DRY\nz 0.3", {"columns": "q", "after": "n q"}, "line 3"),
        ("n,q\nx,0.1\ny,DRY", {"columns": "q"}, "line 3"),
        ("n q\n1 0.1\n2 DRY\n3 0.3", {"columns": "q"}, "line 3"),
        ("R\nDX 0.4\nDY 0.3\nt q\n1 0.5", {"columns": 1, "after": "R"}, "in 2 places"),
        ("1,5 2,5\n3,5 4,5", {"columns": 0}, "no line of numbers"),
    ],
)
def test_no_row_is_lost_and_no_remark_is_read(text, options, message):
    with pytest.raises(Unreadable, match=message):
        OutputTable(**options).read(text)


@pytest.mark.parametrize(
    "text",
    [" L = -20\n0L = -12.5", " L = -20\n1L=-12.5\n", " L = -20\n+L   = -12.5", "L = -20 L = -12.5"],
)
def test_the_last_marker_is_found_however_it_is_spaced(text):
    assert OutputTable("L =").single_line(text) == [-12.5]
