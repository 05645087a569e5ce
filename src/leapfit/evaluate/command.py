"""A model that is another program."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from .blackbox import CallFailed, one_point
from .environment import mpi_membership
from .printed import NO_WRAPPING, NotNumbers, read_numbers
from .processes import allow_for_shutdown, describe_exit, kill_family

# A worker sets this variable, so that the folder of a call that it was killed in can be found.
FOLDER_PREFIX = "LEAPFIT_FOLDER_PREFIX"

_PLACEHOLDER = re.compile(r"\{(input|output|seed)\}")
_TAIL_BYTES = 2**20
_QUOTED, _KEPT = 300, 8_000  # characters of standard error in a failure's message and traceback

PathLike = str | os.PathLike[str]


class Command:
    """A program as `log_prob`. Each call runs it in an empty folder of its own, with no shell.

    The program gets the parameters on standard input, one on each line. The last line that it
    prints is the log-density; any further numbers on that line are kept as blobs.

    >>> leapfit.sample(leapfit.Command("Rscript model.R", files=["model.R"]), x0, workers=8)

    Args:
        command: The program and its arguments, as a list or as a line with shell-style quotes.
            In an argument, `{input}` becomes the path of a file with the parameters, `{output}`
            the path of a file to read in place of what is printed, and `{seed}` a number that
            differs from call to call.
        files: Files and folders to copy into each call's folder.
    """

    def __init__(
        self, command: PathLike | Sequence[PathLike], *, files: Sequence[PathLike] = ()
    ) -> None:
        program, *self._arguments = _parse_command(command)
        if (found := shutil.which(program)) is None:
            raise InputError(
                f"The program {program!r} was not found, or may not be executed. Give its path, "
                f"such as './{Path(program).name}', and check its permissions."
            )
        self._program = Path(found).absolute()
        self._files = _parse_files(files)

    def __call__(
        self, x: ArrayLike, rng: np.random.Generator | None = None
    ) -> float | tuple[float, ...]:
        value, *blobs = self._numbers(x, rng)
        return (value, *blobs) if blobs else value

    def __repr__(self) -> str:
        return f"leapfit.Command({[str(self._program), *self._arguments]!r})"

    def _numbers(self, x: ArrayLike, rng: np.random.Generator | None) -> list[float]:
        point = one_point(x, "Command")
        prefix = os.environ.get(FOLDER_PREFIX, "leapfit-")
        with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as name:
            root = Path(name)
            (root / "input.txt").write_text("".join(f"{value!r}\n" for value in point))
            self._furnish(root / "work")
            status = self._run(root, seed=np.random.default_rng(rng).integers(2**31))
            if status:
                allow_for_shutdown(status)
                kind = "crash" if status < 0 else "exception"
                raise self._failure(kind, describe_exit(status), root)
            return self._read(root, point)

    def _furnish(self, folder: Path) -> None:
        folder.mkdir()
        for path in self._files:
            (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / path.name)

    def _run(self, root: Path, seed: np.integer) -> int:
        words = {"input": root / "input.txt", "output": root / "output.txt", "seed": seed}
        arguments = [_PLACEHOLDER.sub(lambda m: str(words[m[1]]), a) for a in self._arguments]
        environment = NO_WRAPPING | dict(os.environ)
        for name in mpi_membership():
            del environment[name]
        # Files, not pipes: a child that the program leaves behind would hold a pipe open.
        with (
            (root / "input.txt").open("rb") as stdin,
            (root / "stdout").open("wb") as stdout,
            (root / "stderr").open("wb") as stderr,
        ):
            process = subprocess.Popen(
                [self._program, *arguments],
                cwd=root / "work", stdin=stdin, stdout=stdout, stderr=stderr, env=environment,
            )  # fmt: skip
        try:
            return process.wait()
        finally:
            if process.poll() is None:
                kill_family(process.pid)
                process.wait()

    def _read(self, root: Path, point: list[float]) -> list[float]:
        to_file = any("{output}" in argument for argument in self._arguments)
        if to_file and not (root / "output.txt").exists():
            raise self._failure("exception", "did not write its {output} file", root)
        try:
            return read_numbers(root / ("output.txt" if to_file else "stdout"), point)
        except NotNumbers as line:
            problem = f"ended its output with {str(line)[-_QUOTED:]!r}, not with the log-density"
            raise self._failure("exception", problem, root) from None

    def _failure(self, kind: str, what: str, root: Path) -> CallFailed:
        stderr = _tail(root / "stderr")
        message = f"{self._program.name} {what}" + (f": {stderr[-_QUOTED:]}" if stderr else "")
        for word in self._arguments:
            if word in stderr and os.path.isfile(word) and not (root / "work" / word).exists():  # noqa: PTH113
                message += (
                    f"\nEach call runs in a folder of its own. Pass files=[{word!r}] to Command, "
                    "or give the full path."
                )
        details = f"Standard error:\n{stderr[-_KEPT:]}" if len(stderr) > _QUOTED else ""
        return CallFailed(kind, message, details)


def _parse_command(command: PathLike | Sequence[PathLike]) -> list[str]:
    remedy = "Give the program and its arguments, such as ['./model', '{input}']."
    try:
        if isinstance(command, str):
            words = split_words(command)
        else:
            listed = [command] if isinstance(command, os.PathLike) else command
            # Path("./model") forgets its dot, and would be looked for on PATH.
            words = [str(Path(w).absolute() if isinstance(w, os.PathLike) else w) for w in listed]
    except (TypeError, ValueError) as error:
        raise InputError(f"The command {command!r} cannot be read: {error}. {remedy}") from None
    if not words:
        raise InputError(f"The command is empty. {remedy}")
    return words


def split_words(line: str, separator: str = os.sep) -> list[str]:
    """As a shell would, but that a backslash escapes nothing where it is the paths' `separator`."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = lexer.escape.replace(separator, "")
    return list(lexer)


def _parse_files(files: Sequence[PathLike]) -> list[Path]:
    listed = [files] if isinstance(files, str | os.PathLike) else files
    paths = [Path(os.path.abspath(file)) for file in listed]  # noqa: PTH100 (keeps a link's name)
    for path in paths:
        if not path.exists():
            raise InputError(f"files lists {path}, which does not exist. Check the path.")
        if sum(other.name == path.name for other in paths) > 1:
            raise InputError(f"files lists {path.name!r} twice. List their folders instead.")
    return paths


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return file.read().decode(errors="replace").strip()
