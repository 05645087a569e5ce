import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest
from runs.cases import assert_same, is_gone, lines, run, wait_for

import leapfit
from leapfit import Command
from leapfit.evaluate.command import split_words

GAUSSIAN = '{x[NR] = $1} END {printf "%.17g\\n", -0.5 * (x[1]^2 + (x[2] - x[1])^2)}'


def shell(script, *arguments, **options):
    return Command(["sh", "-c", script, "sh", *arguments], **options)


def failure_of(command, **settings):
    (failure,) = run(command, max_evals=1, **settings).failures
    return failure


def test_a_program_gives_the_same_draws_as_python(unbroken):
    assert_same(run(Command(["awk", GAUSSIAN]), workers=2), unbroken)


def test_parameters_travel_exactly_by_file():
    x = np.array([1 / 3, -1e-300, 6.02e23])
    assert shell('echo chatter; echo $(cat "$1") > "$2"', "{input}", "{output}")(x) == tuple(x)


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("step 1\n -2.5 \n\n", -2.5),
        ("-1.5D+02", -150),
        ("-1.0+100", -1e100),
        ("-1.0-100 2.5D+00", (-1e-100, 2.5)),
        ("-12.500-13.250 2*3.0", (-12.5, -13.25, 3, 3)),
        ("-20\r-15\r-12.5\n", -12.5),
        ("1MODEL\n STEP 1\n0  -12.5000\n", -12.5),
        ("-Inf", -np.inf),
    ],
)
def test_the_last_line_is_the_value(printed, value):
    assert Command(["printf", "%s", printed])([0.0]) == value


FORTRAN = """
program model
character(40) :: form
real(8) :: x(3), y(20)
integer :: i
read *, x
y = [(-1d0 / i, i = 1, 20)]
call get_command_argument(1, form)
print *, x
if (form == "*") then
    print *, y
else
    print form, y
end if
end
"""
FRACTIONS = tuple(-1 / i for i in range(1, 21))


@pytest.mark.parametrize("compiler", ["gfortran", "flang-new"])
def test_a_long_fortran_line_gives_every_number(tmp_path, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    (tmp_path / "model.f90").write_text(FORTRAN)
    subprocess.run([compiler, "model.f90", "-o", "model"], cwd=tmp_path, check=True)

    def numbers(form):
        return Command([tmp_path / "model", form])([1.5, 2.5, 3.5])

    with warnings.catch_warnings(action="error"):
        assert numbers("*") == numbers("(*(ES25.16E3))") == FRACTIONS
    for form in "(3ES25.16)", "(5D24.17)", "(4ES23.16)", "(3ES26.17)":
        with pytest.raises(leapfit.ModelError, match="one line that wrapped"):
            numbers(form)
        whole = Command([tmp_path / "model", form], shape=23)([1.5, 2.5, 3.5])
        assert whole[3:] == FRACTIONS


def columns(*rows, form="{:19.14f}     "):
    """As Intel Fortran's `print *` lays them out."""
    return "".join("".join(map(form.format, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("printed", "numbers"),
    [
        (columns([1, 2, 3], [-4], form="{:21.16f}     "), -4),  # gfortran's, which never wraps
        (columns([1, 2, 3], [], [-4]), -4),
        (columns([1, 2], [-4]), -4),
        (columns([7, 8, 9], [-4]), -4),  # the parameters
        ("       1     0.5     0.2\n    -4.0\n", -4),
        ("0.1 0.2 0.3\n0.4 0.5 0.6\n", (0.4, 0.5, 0.6)),
    ],
)
def test_the_last_line_of_a_log_is_read(printed, numbers):
    assert Command(["printf", "%s", printed])([7, 8, 9]) == numbers


@pytest.mark.parametrize(
    ("printed", "message"),
    [
        ("start\n" + columns([-1, 2, 3], [4, 5, 6], [7]), "give shape=7"),
        (columns([-1, 2, 3], [4, 5]).replace("\n", "\r\n"), "give shape=5"),
        (columns([-9, 2, 3], [-5, 2, 1], [-4, 2, 0], form="{:10.4f}"), "a log of iterations"),
        ("  -1.500-101", "one number with an exponent, or two"),
        ("  -1.500******", "asterisks"),
        ("0  -12.5000", "carriage control"),
        ("-2,5", "not with the log-density"),
    ],
)
def test_a_last_line_that_reads_in_two_ways_is_a_failure(printed, message):
    with pytest.raises(leapfit.ModelError, match=message):
        Command(["printf", "%s", printed])([7, 8, 9])


def test_a_line_of_megabytes_is_read_whole():
    command = shell('echo chatter; seq 300000 | tr "\\n" " "')
    assert command([0.0]) == tuple(range(1, 300001))


def test_a_windows_path_keeps_its_backslashes():
    line = r'C:\bin\model.exe "C:\my data\" #1'
    assert split_words(line, "\\") == [r"C:\bin\model.exe", "C:\\my data\\", "#1"]
    assert split_words(r"./my\ model #1", "/") == ["./my model", "#1"]


def test_each_call_has_its_own_folder_and_seed(tmp_path):
    (tmp_path / "data").write_text("7\n")
    command = shell(
        'pwd >> "$1"; echo $(cat data) $(ls | wc -l) $2; echo 8 > data; touch litter',
        tmp_path / "folders",
        "{seed}",
        files=[tmp_path / "data"],
    )
    first, second, again = (command([0.0], np.random.default_rng(seed)) for seed in (1, 2, 1))
    assert first[:2] == second[:2] == (7, 1)
    assert first[2] == again[2] != second[2]
    folders = set(lines(tmp_path / "folders"))
    assert len(folders) == 3
    assert not any(Path(folder).exists() for folder in folders)


def test_no_shell_reads_the_arguments(tmp_path):
    words = ["$HOME", "a b; exit 1", "*", "{other}"]
    shell('f=$1; shift; printf "%s\\n" "$@" > "$f"; echo 0', tmp_path / "seen", *words)([0.0])
    assert lines(tmp_path / "seen") == words


def test_relative_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model").write_text("#!/bin/sh\necho 4\n")
    Path("model").chmod(0o755)
    assert Command("./model")([0.0]) == Command(Path("model"))([0.0]) == 4
    assert Command("sh 'model'", files=["model"])([0.0]) == 4
    assert "files=['model']" in failure_of(Command("sh model")).message


@pytest.mark.parametrize(
    ("script", "kind", "message"),
    [
        ("echo 1; echo 'no mesh' >&2; exit 3", "exception", "sh exited with status 3: no mesh"),
        ("kill -SEGV $$", "crash", "signal 11"),
        ("echo done", "exception", "'done', not with the log-density"),
        ("true", "exception", "'', not with the log-density"),
        ("true {output}", "exception", "did not write"),
        ("echo NaN", "nan", "NaN"),
    ],
)
def test_failures_say_what_happened(script, kind, message):
    failure = failure_of(shell(script))
    assert failure.kind == kind
    assert message in failure.message


def test_a_timeout_ends_the_program_and_its_children(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)
    script = '(sleep 600 & echo $! >> "$1"); sleep 600 & echo $! >> "$1"; echo $$ >> "$1"; wait'
    assert failure_of(shell(script, tmp_path / "pids"), timeout=2).kind == "timeout"
    pids = lines(tmp_path / "pids")
    assert len(pids) == 3
    wait_for(lambda: all(map(is_gone, pids)), 10)
    assert not list(scratch.glob("leapfit*"))


def test_ctrl_c_ends_the_program_and_stores_no_failure(tmp_path, store):
    command = shell('sleep 600 & echo $! >> "$1"; sleep 0.2; kill -INT $PPID; wait', tmp_path / "p")
    with pytest.raises(KeyboardInterrupt):
        run(command, store=store)
    wait_for(lambda: is_gone(*lines(tmp_path / "p")), 10)
    assert leapfit.load(store).n_evals == 0


@pytest.mark.parametrize(
    ("command", "files", "message"),
    [
        ("", (), "is empty"),
        ("./no-such-program", (), "was not found"),
        ("sh 'open", (), "cannot be read"),
        (None, (), "cannot be read"),
        ([sys.executable], ["no-such-file"], "does not exist"),
    ],
)
def test_bad_commands_are_refused_at_once(command, files, message):
    with pytest.raises(leapfit.InputError, match=message):
        Command(command, files=files)
