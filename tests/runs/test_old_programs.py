"""A `Command` with a template of its input, and with a table as its output."""

import pickle
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from runs.cases import evaluate, lacks

import leapfit
from leapfit import Command
from leapfit.likelihoods import Normal

pytestmark = pytest.mark.filterwarnings("error::leapfit.LeapfitWarning")
needs_gfortran = pytest.mark.skipif(lacks("gfortran"), reason="needs gfortran")

EXAMPLE = Path(__file__).parents[2] / "examples" / "fortran_river"
NAMES = ("decay", "reaeration", "load")


def compiled(source, folder):
    subprocess.run(["gfortran", source, "-o", folder / "program"], check=True)
    return folder / "program"


def printing(text, **options):
    return Command(["printf", "%s", text], **options)


def filled(folder, template, **values):
    (folder / "model.in.tpl").write_bytes(template)
    script = 'cp model.in "$1"; echo 0'
    Command(["sh", "-c", script, "sh", folder / "seen"], template=folder / "model.in.tpl")(values)
    return (folder / "seen").read_bytes()


@pytest.fixture(scope="module")
def river(tmp_path_factory):
    return Command(
        compiled(EXAMPLE / "river.f", tmp_path_factory.mktemp("river")),
        template=EXAMPLE / "RIVER.IN.tpl",
        output="RIVER.OUT",
        after="PROFILE DOWNSTREAM",
        columns={"bod": "BOD", "oxygen": 2},
    )


def assert_streeter_phelps(outputs, decay, reaeration, load):
    days = 0.5 * np.arange(1, 17)
    bod, recovery = load * np.exp(-decay * days), np.exp(-reaeration * days)
    deficit = decay / (reaeration - decay) * (bod - load * recovery) + recovery
    np.testing.assert_allclose(outputs["bod"], bod, rtol=1e-6)
    np.testing.assert_allclose(outputs["oxygen"], 9.1 - deficit, atol=1e-5)


@needs_gfortran
def test_the_example_gives_the_closed_form(river):
    simulator = pickle.loads(pickle.dumps(river._for_run(NAMES[::-1], simulator=True)))
    for x in np.random.default_rng(0).uniform([0.1, 0.6, 5], [0.5, 2, 40], (5, 3)):
        assert_streeter_phelps(simulator(x[::-1]), *x)
    with pytest.raises(leapfit.ModelError, match="ERROR 12: A RATE IS NEGATIVE"):
        simulator([20, 0.7, -1])


@needs_gfortran
def test_the_example_s_data_have_the_stated_noise(river):
    table = pd.read_csv(EXAMPLE / "measured.csv")[["bod", "oxygen"]]
    outputs = river.outputs({"decay": 0.35, "reaeration": 0.7, "load": 20})
    stated, halved, doubled = (
        Normal(table, [0.5 * factor, 0.15 * factor])([], outputs) for factor in (1, 0.5, 2)
    )
    assert stated > max(halved, doubled)


def test_workers_do_not_share_their_files(tmp_path):
    (tmp_path / "in").write_text("value {a}\n")
    script = "sleep 0.05; cp in out; echo Normal termination >> out"
    model = Command(["sh", "-c", script], template=tmp_path / "in", output="out", after="value")
    answers = evaluate(model._for_run(("a",), simulator=False), 6, workers=2)
    assert [answer.value for answer in answers] == list(range(6))


ECHO = """
real(8) :: x(5)
integer :: n
read (*, '(F10.4,E15.7,D25.16,G12.5,F10.4,I4)') x, n
print *, 'AS READ'
print '(4ES26.17E3)', x, dble(n)
end
"""


@needs_gfortran
def test_fortran_reads_what_fixed_fields_hold(tmp_path):
    (tmp_path / "echo.f90").write_text(ECHO)
    (tmp_path / "cards").write_text("{a:F10.4}{a:E15.7}{a:D25.16}{a:g12.5}{b:10.3e}{n:I4}\n")
    model = Command(compiled(tmp_path / "echo.f90", tmp_path), template=tmp_path / "cards", shape=6)
    rng = np.random.default_rng(0)
    for a in [0, 3, 1e-5, *rng.normal(size=25) * 10.0 ** rng.integers(-9, 9, 25)]:
        *copies, b, n = model.outputs({"a": a, "b": -0.125, "n": -123})
        assert np.all(np.abs(np.subtract(copies, a)) <= np.abs(a) * np.array([1e-3, 1e-7, 0, 1e-4]))
        assert (b, n) == (-0.125, -123)


def test_only_the_placeholders_change(tmp_path):
    text = b'\xb5m %s {"k": {}} ${HOME} \\end{x} {{%s}}\r\n\t%s|%s|%s|%s'
    template = text % (b"{a}", b"{k[1]}", b"{a:F8.2}", b"{a:8.4f}", b"{n:I3}", b"{n:F3.2}")
    written = text % (b"0.3333333333333333", b"1.0e-05", b" 0.33333", b"  0.3333", b"  2", b" 2.")
    assert filled(tmp_path, template, a=1 / 3, n=2, **{"k[1]": 1e-5}) == written


def test_a_narrow_field_keeps_the_decimals_of_its_format(tmp_path):
    assert filled(tmp_path, b"{a:F5.2}{b:F4.3}", a=12.34, b=0.125) == b"12.34.125"


def test_templates_replace_copied_files_and_get_the_seed(tmp_path):
    (case := tmp_path / "case").mkdir()
    (case / "in").write_text("1 1\n")
    (case / "in").chmod(0o444)
    (tmp_path / "first").write_text("{a} {seed}\n")
    (tmp_path / "second").write_text("{b} 0\n")
    templates = {"case/in": tmp_path / "first", "new/fort.5": tmp_path / "second"}
    script = 'cat - "$1" case/in new/fort.5; echo 0 $2'
    model = Command(
        ["sh", "-c", script, "sh", "{input}", "{seed}"], files=[case], template=templates
    )
    table = model.outputs({"a": 7, "b": 8})
    assert table.tolist() == [[7, table[-1, 1]]] * 3 + [[8, 0], [0, table[-1, 1]]]
    assert (case / "in").read_text() == "1 1\n"


@pytest.mark.parametrize(
    ("template", "value", "message"),
    [
        (b"{a:6.2f}", 1234.5, "does not fit"),
        (b"{a:I3}", 1000, "does not fit"),
        (b"{a:F3.1}", -123.0, "does not fit"),
        (b"{a:I3}", 1.5, "takes a whole number"),
        (b"{a:Q3}", 1, "not a format"),
        (b"a", 1, "has no {a}"),
        (b"{A}", 1, "Check its spelling"),
        (b"{a} {b:F10.4}", 1, "Check its spelling"),
    ],
)
def test_a_value_that_cannot_be_written(tmp_path, template, value, message):
    with pytest.raises(leapfit.LeapfitError, match=message):
        filled(tmp_path, template, a=value)


@pytest.mark.parametrize(
    ("template", "message"),
    [(b"{a:.2f} {b}", "rounds values"), (b"{a} {b} {bb}", "left as it is"), (b"{a}", "no {b}")],
)
def test_a_doubtful_template_is_warned_of(tmp_path, template, message):
    with pytest.warns(leapfit.LeapfitWarning, match=message):
        filled(tmp_path, template, a=0.123, b=1)


def test_a_template_needs_names_that_it_has(tmp_path):
    (tmp_path / "in").write_text("{a}")
    model = Command("cat", template=tmp_path / "in")
    assert model._for_run(("a",), simulator=True)([0.1]).tolist() == [0.1]
    with pytest.raises(leapfit.InputError, match="call it with a dict"):
        model([0.1])
    with pytest.raises(leapfit.InputError, match=r"no \{noise\}.*slow="):
        model._for_run(("a", "noise"), simulator=True)


TABLE = [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1\n2\n3", {}, [1, 2, 3]),
        ("version 2.1\n 1 2 3\nNormal termination\n", {}, [1, 2, 3]),
        ("*****\r\n 1 2\r\n\r\n 3 4\r\n*****\r\n2026-12-29\r\n", {}, TABLE),
        ("\ufeff1,2\n3, 4,\n", {}, TABLE),
        ("| 1 | 2 |\n|---|---|\n| 3 | 4 |", {}, TABLE),
        ("1;;NA;-Inf", {}, [1, np.nan, np.nan, -np.inf]),
        (" 1.5D+02-2.5E-01 1.0-100-12.500-.5 2*3.0", {}, [150, -0.25, 1e-100, -12.5, -0.5, 3, 3]),
        ("9 9\nRESULTS\n a b\n ---\n1 2\n3 4\n\n9\n", {"after": "RESULTS"}, TABLE),
        ("** RESULTS **\n1 2\n3 4\nEND OF RESULTS\n9 9", {"after": "RESULTS"}, TABLE),
        ("y at step 1\n9 9\ny at step 2\n1 2\n3 4", {"after": "y at"}, TABLE),
        ("E = 9 eV\nE = -1.5 eV\nKINETIC E = 9 eV\n", {"after": "KINETIC E"}, [9]),
        ("E = 9\nE = -1.5\nKINETIC E = 9\n", {"after": "E ="}, [-1.5]),
        ("Y1 = 2\nY10 = 9", {"after": "Y1"}, [2]),
        ("1\n-nan(ind)\n-1.#IND00", {}, [1, np.nan, np.nan]),
        ("E = 9\nE = NaN\n", {"after": "E ="}, [np.nan]),
        ("f(x) [m]: 1, 2\ndone", {"after": "f(x) [m]"}, [1, 2]),
        ("Y 1 2\n 3 4\n 5\nbye", {"after": "Y", "shape": -1}, [1, 2, 3, 4, 5]),
        ("Y\n1 2\nPAGE 2\n3 4\nEND\n9 9", {"after": "Y", "until": "END"}, TABLE),
        ("0 1\n2\n0 3\n4\n", {"shape": (-1, 3), "columns": [1, 2]}, TABLE),
        ('"t","u","v"\n0,2,1\n0,4,3', {"columns": ["v", 1]}, TABLE),
        ("# t u\n# s m\n 0.0 1\n**** 2", {"columns": "u"}, [1, 2]),
        ("1 2\n3 4", {"columns": {"u": -1, "v": [0]}}, {"u": [2, 4], "v": [[1], [3]]}),
        ("U\n1 2\nV\n3", {"after": {"u": "U", "v": "V"}}, {"u": [1, 2], "v": [3]}),
    ],
)
def test_tables_are_read(text, options, expected):
    found = printing(text, **options)._for_run(("a",), simulator=True)([0.0])
    found, expected = (a if isinstance(a, dict) else {"": a} for a in (found, expected))
    assert found.keys() == expected.keys()
    for key, array in found.items():
        np.testing.assert_array_equal(array, np.array(expected[key], dtype=float), strict=True)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("no mesh", {}, "no line of numbers. It ended with 'no mesh'"),
        ("1 2\ntext\n3 4", {}, "in 2 places"),
        ("1 2 3\n4 5", {}, "3 numbers in line 1 and 2 in line 2"),
        ("1,5 2,5", {}, "no line of numbers"),
        ("1 2\n3", {"shape": 4}, "3 numbers, in lines 1 to 2"),
        ("  1.00  2.00\n  3.00******", {}, "asterisks"),
        ("  1.00\n******\n******", {}, "asterisks"),
        ("******\n  1.00", {}, "asterisks"),
        ("E = 9\nE = *****", {"after": "E ="}, "asterisks"),
        ("  1.00  2.00\n  3.00400.00", {}, "ran numbers together in line 2"),
        ("1 2\n3 4 (extrapolated)", {}, "more than numbers in line 2"),
        ("1 2", {"after": "Y"}, "did not write 'Y'"),
        ("Y\n1 2", {"until": "END"}, "did not write 'END'"),
        ("Y OLD\n1\nY NEW\n2", {"after": "Y"}, "Give more text"),
        ("E = 9\nE = diverged", {"after": "E ="}, "Give more text"),
        ("E = diverged\nseconds\n2", {"after": "E"}, "no plain value"),
        ("Y 1 = 5", {"after": "Y"}, "no plain value"),
        ("Y\n1.00200.00\nseconds\n2", {"after": "Y"}, "ran numbers together"),
        ("CASE 1\n2\n3", {"after": "CASE"}, "both beside"),
        ("Y\na\nb\nc\nd\nseconds\n2", {"after": "Y"}, "no numbers soon after"),
        ("1 2", {"columns": 2}, "Count from 0"),
        ("time s u\n1 2", {"columns": "u"}, "no line of 2 headings"),
    ],
)
def test_what_might_be_misread_is_a_failure(text, options, message):
    with pytest.raises(leapfit.ModelError, match=message):
        printing(text, **options).outputs([0.0])


def test_a_log_density_after_a_marker():
    model = printing("LOGL = -2.5 7\n 1 2 3\nNormal termination", after="LOGL")
    assert model([0.0]) == model._for_run(("a",), simulator=False)([0.0]) == (-2.5, 7)
    assert printing("LOGL\n-2.5\nNormal termination", after="LOGL")([0.0]) == -2.5


def test_a_decimal_comma_is_not_taken_for_a_log_density_and_a_blob():
    with pytest.raises(leapfit.ModelError, match="comma between digits"):
        printing("LOGL = -2,5", after="LOGL")([0.0])


def test_a_table_is_not_taken_for_a_log_density():
    with pytest.raises(leapfit.ModelError, match="as simulator="):
        printing("Y\n1\n2", after="Y")([0.0])
    with pytest.raises(leapfit.InputError, match="as simulator="):
        printing("1", columns={"u": 0})._for_run(("a",), simulator=False)


def test_a_copy_of_an_earlier_result_is_not_read(tmp_path):
    (tmp_path / "out").write_text("1\n")
    with pytest.raises(leapfit.ModelError, match=r"did not write out.*'no licence'"):
        printing("no licence", files=[tmp_path / "out"], output="out").outputs([0.0])
    assert (tmp_path / "out").exists()


def test_several_output_files():
    model = Command(["sh", "-c", "echo 1 > u; echo 2 > v"], output={"a": "u", "b": "v"})
    assert model.outputs([0.0]) == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "no-such-file"}, "cannot be read"),
        ({"template": ["a", "b"]}, "Give a path, or a dict"),
        ({"template": {"../in": __file__}}, "inside the call's own folder"),
        ({"template": {"io": __file__}, "output": "io"}, "both the input and the output"),
        ({"output": "/results/out"}, "inside the call's own folder"),
        ({"after": " "}, "Give text"),
        ({"columns": [1.5]}, "Give a heading"),
        ({"columns": 1, "shape": 4}, "the whole table"),
        ({"shape": (-1, -1)}, "Give one such as"),
        ({"after": {"u": "U"}, "columns": {"v": 1}}, "the same keys"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(leapfit.InputError, match=message):
        Command("true", **options)
