"""A model that is another program."""

from __future__ import annotations

import contextlib
import copy
import numbers
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError, LeapfitWarning
from .blackbox import CallFailed, one_point
from .environment import mpi_membership
from .fields import Unreadable
from .output_table import OutputTable
from .printed import NO_WRAPPING, read_last_line, stop_message
from .processes import allow_for_shutdown, describe_exit, kill_family
from .rounding import rounding_faults
from .template import DoesNotFit, Template

# A worker sets this variable, so that the folder of a call that it was killed in can be found.
FOLDER_PREFIX = "LEAPFIT_FOLDER_PREFIX"

_PLACEHOLDER = re.compile(r"\{(input|output|seed)\}")
_TEMPLATE_SUFFIXES = (".tpl", ".tmpl", ".template")
_TAIL_BYTES = 2**20
_MOST_ROUNDING = 1e-3  # relative, for calls whose draws are not seen
_QUOTED, _KEPT = 300, 8_000  # characters of standard error in a failure's message and traceback

PathLike = str | os.PathLike[str]
Parameters = ArrayLike | Mapping[str, float]
Columns = int | str | Sequence[int | str]
Shape = int | Sequence[int]


class Command:
    """A program as `log_prob` or `simulator`. Each call runs in a folder of its own, with no shell.

    The program gets the parameters on standard input, one on each line, or in a `template`. As
    `log_prob`, the last line that it prints is the log-density; any further numbers on that line
    are kept as blobs. As `simulator`, it gives the table of numbers that it prints.

    >>> leapfit.sample(leapfit.Command("Rscript model.R", files=["model.R"]), x0, workers=8)
    >>> leapfit.Command("./tank", template="tank.in.tpl", output="tank.out", after="RESULTS")

    Args:
        command: The program and its arguments, as a list or as a line with shell-style quotes.
            In an argument, `{input}` becomes the path of a file with the parameters, `{output}`
            the path of a file to read in place of what is printed, and `{seed}` a number that
            differs from call to call.
        files: Files and folders to copy into each call's folder.
        template: The program's input file, with `{name}` or `{name:F10.4}` for each parameter. It
            is filled in and written to the call's folder, under its name less `.tpl`. A dict maps
            the names of input files to their templates. The first is also standard input.
        output: The file in the call's folder to read, in place of what is printed.
        after: Text that comes just before the numbers. They end at the next line of text.
        until: Text that comes after the numbers. Other lines of text are then passed over.
        columns: Which to keep: a heading or an index from 0, or a list of them.
        shape: That of the numbers in reading order, whatever the lines, before `columns` is used.

    If any of the last five is a dict, the outputs are a dict of arrays with its keys.
    """

    def __init__(
        self,
        command: PathLike | Sequence[PathLike],
        *,
        files: Sequence[PathLike] = (),
        template: PathLike | Mapping[str, PathLike] | None = None,
        output: PathLike | Mapping[str, PathLike] | None = None,
        after: str | Mapping[str, str] | None = None,
        until: str | Mapping[str, str] | None = None,
        columns: Columns | Mapping[str, Columns] | None = None,
        shape: Shape | Mapping[str, Shape] | None = None,
    ) -> None:
        program, *self._arguments = _parse_command(command)
        if (found := shutil.which(program)) is None:
            raise InputError(
                f"The program {program!r} was not found, or may not be executed. Give its path, "
                f"such as './{Path(program).name}', and check its permissions."
            )
        self._program = Path(found).absolute()
        self._files = _parse_files(files)
        self._templates = _parse_templates(template)
        self._sources = _parse_sources(
            output=output, after=after, until=until, columns=columns, shape=shape
        )
        if both := self._templates.keys() & {file for file, _ in self._sources.values()}:
            raise InputError(
                f"{both.pop()} is both the input and the output, so a call that wrote nothing "
                "would be read as a result. Have the program write another file."
            )
        self._names: tuple[str, ...] | None = None
        self._reals: tuple[str, ...] = ()  # which keep their point when they are whole
        self._is_simulator = False

    def __call__(self, x: Parameters, rng: np.random.Generator | None = None) -> Any:
        if self._is_simulator:
            return self.outputs(x, rng)
        self._check_one_source()
        with self._finished(x, rng) as (root, point):
            value, *blobs = self._log_density(root, point)
        return (value, *blobs) if blobs else value

    def __repr__(self) -> str:
        return f"leapfit.Command({[str(self._program), *self._arguments]!r})"

    def outputs(
        self, x: Parameters, rng: np.random.Generator | None = None
    ) -> np.ndarray | dict[str, np.ndarray]:
        """Run the program once, as a `simulator`.

        Args:
            x: The parameters. With a template, a dict by name.
            rng: The generator that `{seed}` is drawn from.
        """
        with self._finished(x, rng) as (root, _):
            arrays = {
                key: self._read(root, file, table.read)
                for key, (file, table) in self._sources.items()
            }
        return arrays.get(None, arrays)

    def _for_run(self, names: tuple[str, ...], simulator: bool) -> Self:
        """A copy for one role in a run, which knows the names of what it is handed."""
        if not simulator:
            self._check_one_source()
        self._check_placeholders(names, simulator)
        model = copy.copy(self)
        model._names, model._is_simulator = tuple(names), simulator
        return model

    def _with_reals(self, names: Sequence[str]) -> Self:
        model = copy.copy(self)
        model._reals = tuple(names)
        return model

    def _rounding_faults(self, names: Sequence[str], draws: np.ndarray) -> tuple[str, ...]:
        return rounding_faults(self._templates.values(), names, draws)

    def _placed(self, names: Sequence[str]) -> list[str]:
        """Those of the names that a template has a placeholder for."""
        found = {name for each in self._templates.values() for name in each.check([*names, "seed"])}
        return [name for name in names if name in found]

    def _check_one_source(self) -> None:
        if None not in self._sources:
            raise InputError(
                f"This Command reads the outputs {list(self._sources)}, not a log-density. Pass it "
                "as simulator=, or call its outputs method."
            )

    def _check_placeholders(self, names: Sequence[str], simulator: bool) -> None:
        found = self._placed(names)
        if self._templates and (missing := [name for name in names if name not in found]):
            message = (
                f"The template has no {{{missing[0]}}}, so the program would not see that "
                "parameter. Add the placeholder, or make names= agree with it"
            )
            if simulator:
                raise InputError(f"{message}, or list only the program's parameters in slow=.")
            if len(missing) == len(names):
                raise InputError(f"{message}.")
            # Only log_prior may need it.
            warnings.warn(f"{message}.", LeapfitWarning, stacklevel=3)

    @contextlib.contextmanager
    def _finished(
        self, x: Parameters, rng: np.random.Generator | None
    ) -> Iterator[tuple[Path, list[float]]]:
        """The folder of a call that has ended well, and its point."""
        point, names = self._named(x)
        seed = int(np.random.default_rng(rng).integers(2**31))
        prefix = os.environ.get(FOLDER_PREFIX, "leapfit-")
        with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as name:
            root = Path(name)
            self._furnish(root / "work")
            if self._templates:
                values = {"seed": seed, **dict(zip(names, point, strict=True))}
                source = self._fill_in(root / "work", values)
            else:
                source = root / "input.txt"
                source.write_text("".join(f"{value!r}\n" for value in point))
            if status := self._run(root, source, seed):
                allow_for_shutdown(status)
                kind = "crash" if status < 0 else "exception"
                raise self._failure(kind, describe_exit(status), root)
            # A wrapper may have sent standard error to standard output.
            ending = _tail(root / "stdout").rpartition("\n")[2]
            if message := stop_message(f"{_tail(root / 'stderr')}\n{ending}"):
                problem = (
                    f"gave up with STOP {message[:_QUOTED]!r}. If that is how it ends well, run it "
                    "as ['sh', '-c', 'PROGRAM 2> errors']"
                )
                raise self._failure("exception", problem, root)
            yield root, point

    def _named(self, x: Parameters) -> tuple[list[float], Sequence[str]]:
        """The values, of which those to be written with no point are ints; and any names."""
        if isinstance(x, Mapping):
            self._check_placeholders(list(x), simulator=False)
            point, names = one_point(list(x.values()), "Command"), tuple(x)
            is_real = [not isinstance(value, numbers.Integral) for value in x.values()]
            self._warn_of_rounding(dict(zip(names, point, strict=True)))
        else:
            point, names = one_point(x, "Command"), self._names or ()
            if self._templates and len(names) != len(point):
                raise InputError(
                    "A Command with a template needs the name of each parameter. Pass it to "
                    "sample itself, or call it with a dict, such as {'rate': x[0]}."
                )
            is_real = [name in self._reals for name in names] or [False] * len(point)
        pairs = zip(point, is_real, strict=True)
        # Beyond 2**53 every float is whole, and none is meant as a count.
        return [v if real or v % 1 or abs(v) > 2**53 else int(v) for v, real in pairs], names

    def _warn_of_rounding(self, values: Mapping[str, float]) -> None:
        """A run judges this by its draws, but not for a Command inside a function of the user's."""
        for place in (p for each in self._templates.values() for p in each.placeholders([*values])):
            value = values[place.name]
            with contextlib.suppress(DoesNotFit):  # which fails the call
                if abs(float(place.written(value)) - value) > _MOST_ROUNDING * abs(value):
                    warnings.warn(
                        f"{place} rounds values by more than {_MOST_ROUNDING:.1%}. Give it more "
                        "digits, or pass the Command itself to sample, which checks the rounding "
                        "against the posterior's width.",
                        LeapfitWarning,
                        stacklevel=1,
                    )

    def _furnish(self, folder: Path) -> None:
        folder.mkdir()
        for path in self._files:
            (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / path.name)
        for file, _ in self._sources.values():
            if file:  # a copy of an earlier result must not pass for this call's
                (folder / file).unlink(missing_ok=True)

    def _fill_in(self, folder: Path, values: Mapping[str, float]) -> Path:
        """Write the input files, and give the first."""
        for file, template in self._templates.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).unlink(missing_ok=True)  # a copy may be read-only
            try:
                (folder / file).write_bytes(template.filled(values))
            except DoesNotFit as error:
                raise CallFailed("exception", str(error)) from None
        return folder / next(iter(self._templates))

    def _run(self, root: Path, source: Path, seed: int) -> int:
        words = {"input": source, "output": root / "output.txt", "seed": seed}
        arguments = [_PLACEHOLDER.sub(lambda m: str(words[m[1]]), a) for a in self._arguments]
        environment = NO_WRAPPING | dict(os.environ)
        for name in mpi_membership():
            del environment[name]
        # Files, not pipes: a child that the program leaves behind would hold a pipe open.
        with (
            source.open("rb") as stdin,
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

    def _log_density(self, root: Path, point: list[float]) -> list[float]:
        file, table = self._sources[None]
        if file or table != OutputTable():
            return self._read(root, file, table.single_line)
        try:
            return read_last_line(self._written(root, None), point)
        except Unreadable as problem:
            raise self._failure("exception", str(problem), root) from None

    def _read(self, root: Path, file: Path | None, parse: Callable[[str], Any]) -> Any:
        try:
            return parse(self._written(root, file).read_text("utf-8-sig", errors="replace"))
        except Unreadable as problem:
            raise self._failure("exception", str(problem), root) from None

    def _written(self, root: Path, file: Path | None) -> Path:
        if file:
            if not (root / "work" / file).is_file():
                left = sorted(path.name for path in (root / "work").iterdir())[:20]
                problem = (
                    f"did not write {file}. Its folder holds {left}, and it printed "
                    f"{_tail(root / 'stdout')[-_QUOTED:]!r}. Check its input, and output="
                )
                raise self._failure("exception", problem, root)
            return root / "work" / file
        if not any("{output}" in argument for argument in self._arguments):
            return root / "stdout"
        if not (root / "output.txt").exists():
            raise self._failure("exception", "did not write its {output} file", root)
        return root / "output.txt"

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


def _parse_templates(template: PathLike | Mapping[str, PathLike] | None) -> dict[Path, Template]:
    if template is None:
        return {}
    if isinstance(template, str | os.PathLike):
        path = Path(template)
        template = {path.stem if path.suffix.lower() in _TEMPLATE_SUFFIXES else path.name: path}
    if not isinstance(template, Mapping):
        raise InputError(
            f"template is {template!r}. Give a path, or a dict such as {{'fort.5': 'input.tpl'}}."
        )
    return {_inside(file, "template"): Template(Path(path)) for file, path in template.items()}


def _parse_sources(**options: Any) -> dict[Any, tuple[Path | None, OutputTable]]:
    """A file and how to read it, for each key of the outputs; for None, if they are one array."""
    dicts = {name: list(each) for name, each in options.items() if isinstance(each, Mapping)}
    keys: list[Any] = next(iter(dicts.values()), [None])
    if not keys or any(set(others) != set(keys) for others in dicts.values()):
        raise InputError(f"The outputs are named by {dicts}. Give each dict the same keys.")
    sources = {}
    for key in keys:
        own = {name: each[key] if name in dicts else each for name, each in options.items()}
        file = own.pop("output")
        sources[key] = None if file is None else _inside(file, "output"), OutputTable(**own)
    return sources


def _inside(file: Any, option: str) -> Path:
    path = Path(file) if isinstance(file, str | os.PathLike) else Path()
    if not path.parts or path.anchor or ".." in path.parts:
        raise InputError(
            f"{option} names {file!r}, which is not a file inside the call's own folder, where "
            "calls cannot disturb each other. Give a relative name, such as 'model.dat'."
        )
    return path


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return file.read().decode(errors="replace").strip()
