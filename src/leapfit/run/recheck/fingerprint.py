"""A digest of a model: its code, the values that it refers to, and the files that those name.

A fingerprint decides only how many stored calls are repeated. So it may change when the model has
not, at the cost of some calls, but it should not stay the same when the model has changed.
"""

from __future__ import annotations

import copyreg
import dis
import functools
import hashlib
import io
import os
import re
import sys
import sysconfig
import threading
import types
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...core.files import is_store
from ...evaluate.command import Command
from ...evaluate.umbridge import UMBridge

_MOST_OBJECTS, _MOST_FILES = 200_000, 2_000
_LARGEST_FILE_READ = 2**28  # bytes. A larger file counts by its size and time
_LARGEST_SCRIPT = 2**20
_PLAIN = (type(None), bool, int, float, complex, bytes)
# These differ from one process to the next, and are no part of what a model computes.
_IGNORED = (
    np.random.Generator, np.random.RandomState, io.IOBase, weakref.ref, type(threading.Lock()),
    type(threading.RLock()), types.GetSetDescriptorType, types.MemberDescriptorType,
)  # fmt: skip
_BOOKKEEPING = {
    "__builtins__", "__cached__", "__doc__", "__file__", "__firstlineno__", "__loader__",
    "__path__", "__spec__", "__warningregistry__", "__annotations__", "__annotate__",
    "__annotate_func__", "__dataclass_fields__", "__slotnames__", "_abc_impl",
}  # fmt: skip
# Code that uses one of these names can run other code, which cannot be seen from here.
_DOORS = {
    "subprocess", "system", "popen", "ctypes", "ctypeslib", "cffi", "socket", "urllib", "http",
    "requests", "httpx", "umbridge", "importlib", "runpy", "exec", "eval", "__import__", "rpy2",
    "juliacall", "julia", "matlab", "oct2py",
}  # fmt: skip
_ABSOLUTE_PATH = re.compile(r"(?<![\w.])/[\w.+/-]+")


class _Opaque(Exception):
    """Part of the model is out of sight."""


def fingerprint(*parts: Any) -> str | None:
    """None if the model depends on something that cannot be seen, such as a server."""
    digest = _Digest()
    try:
        digest.add(parts)
    except Exception:  # any object of the user's may refuse to be looked into
        return None
    return digest.hash.hexdigest()


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that no id is reused
        self._files: set[Path] = set()
        self._in_command = False

    def add(self, value: Any) -> None:
        if type(value) in _PLAIN:
            self._write(value)
        elif isinstance(value, str | Path):
            self._text(str(value))
        elif isinstance(value, _IGNORED):
            return
        elif id(value) in self._seen:
            self._write("again", self._seen[id(value)][0])
        elif len(self._seen) > _MOST_OBJECTS or isinstance(value, UMBridge):
            raise _Opaque
        else:
            self._seen[id(value)] = len(self._seen), value
            self._object(value)

    def _write(self, *words: Any) -> None:
        self.hash.update(repr(words).encode(errors="backslashreplace"))

    def _all(self, *values: Any) -> None:
        self._write(len(values))
        for value in values:
            self.add(value)

    def _object(self, value: Any) -> None:
        if type(value) in (list, tuple):
            self._all(*value)
        elif type(value) in (dict, types.MappingProxyType):
            self._all(*(part for pair in value.items() for part in pair))
        elif isinstance(value, set | frozenset):
            self._all(*sorted(value, key=repr))
        elif type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            self._write(value.dtype, value.shape)
            self.hash.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif isinstance(value, types.ModuleType):
            self._module(value)
        elif isinstance(value, types.FunctionType):
            self._function(value)
        elif isinstance(value, type):
            self._class(value)
        elif isinstance(value, types.MethodType):
            self._all(value.__func__, value.__self__)
        elif isinstance(value, property):
            self.add(value.fget)
        elif isinstance(value, functools.cached_property):
            self.add(value.func)
        elif isinstance(value, Command):
            self._command(value)
        elif _is_wrapper(value):
            self._all(type(value), value.__wrapped__)
        else:
            self._instance(value)

    def _instance(self, value: Any) -> None:
        """By what pickle would keep of it, which reaches the state of compiled types too."""
        reducer = copyreg.dispatch_table.get(type(value))
        recipe: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(recipe, str):  # it goes by name, as a compiled function does
            self._all(recipe, sys.modules.get(getattr(value, "__module__", None) or ""))
        else:
            self._all(type(value), *(list(p) if isinstance(p, Iterator) else p for p in recipe))

    def _module(self, module: types.ModuleType) -> None:
        file, package = getattr(module, "__file__", None), module.__name__.partition(".")[0]
        if not _is_users(module.__name__):
            self._write(
                module.__name__,
                getattr(sys.modules.get(package), "__dict__", {}).get("__version__"),
            )
            if file:  # a package that is installed anew may keep its version
                self._file(Path(file), may_be_script=False)
                self._write(Path(file).stat().st_mtime_ns)
        elif file and not file.endswith(".py"):
            self._file(Path(file))
        else:
            self._members(vars(module))

    def _class(self, kind: type) -> None:
        self._write(kind.__qualname__)
        if _is_users(kind.__module__):
            self._members(vars(kind))
            self._all(*kind.__bases__)
        else:
            self.add(sys.modules.get(kind.__module__))

    def _members(self, members: Mapping[str, Any]) -> None:
        self.add({name: each for name, each in members.items() if name not in _BOOKKEEPING})

    def _function(self, function: types.FunctionType) -> None:
        home = function.__globals__.get("__name__")
        if _is_users(home):
            self._code(function.__code__, function.__globals__)
        else:
            self._all(function.__qualname__, sys.modules.get(str(home)))
        if _is_users(home) or "<locals>" in function.__code__.co_qualname:
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
            self._all(function.__defaults__, function.__kwdefaults__, vars(function), *cells)

    def _code(self, code: types.CodeType, scope: Mapping[str, Any]) -> None:
        self._write(code.co_code, code.co_names, code.co_exceptiontable)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self._code(constant, scope)
            else:
                self.add(constant)
        for step in dis.get_instructions(code):
            name = step.argval
            if step.opname == "IMPORT_NAME":
                if name.partition(".")[0] in _DOORS or name not in sys.modules:
                    raise _Opaque
                self.add(sys.modules[name])
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR", "LOAD_METHOD"):
                is_global = step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
                value = scope.get(name) if is_global else None
                if name in _DOORS or _package_of(value) in _DOORS:
                    raise _Opaque
                self.add(value)

    def _command(self, command: Command) -> None:
        self._in_command = True
        self._all(type(command), vars(command))
        self._in_command = False

    def _text(self, text: str) -> None:
        """It may be the name of a file, or of an environment variable."""
        self._write(text)
        if not text or "\0" in text:
            return
        self._write(os.environ.get(text))
        path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path raises for an unknown user)
        if os.path.isfile(path):  # noqa: PTH113 (and for a name that is too long)
            self._file(path)
        elif self._in_command and path.is_absolute() and os.path.isdir(path):  # noqa: PTH112
            for file in sorted(_at_most(path.rglob("*"))):
                if file.is_file() and "__pycache__" not in file.parts:
                    self._write(str(file.relative_to(path)))
                    self._file(file)

    def _file(self, path: Path, may_be_script: bool = True) -> None:
        if (path := path.resolve()) in self._files or is_store(path):
            return
        self._files.add(path)
        status = path.stat()
        if len(self._files) > _MOST_FILES:
            raise _Opaque
        if status.st_size > _LARGEST_FILE_READ:
            self._write(status.st_size, status.st_mtime_ns)
        elif status.st_size:  # an empty one may be a lock, which closing it would release
            with path.open("rb") as file:
                self._write(hashlib.file_digest(file, "sha256").digest())
            if may_be_script and self._in_command and status.st_size < _LARGEST_SCRIPT:
                self._script(path)

    def _script(self, path: Path) -> None:
        """A script may load files by their full paths, or scripts and packages beside it."""
        content = path.read_bytes()
        if b"\0" in content:
            return
        text = content.decode(errors="replace")
        files = [Path(name) for name in _ABSOLUTE_PATH.findall(text)]
        beside = sorted(_at_most(path.parent.iterdir()))
        files += [file for file in beside if file.suffix == path.suffix and file.stem in text]
        for package in (each for each in beside if each.name in text):
            if os.path.isfile(package / "__init__.py"):  # noqa: PTH113 (it may be unreadable)
                files += sorted(_at_most(package.rglob("*.py")))
        for file in filter(os.path.isfile, files):
            self._file(file)


def _at_most(paths: Iterator[Path]) -> Iterator[Path]:
    for count, path in enumerate(paths):
        if count > _MOST_FILES:
            raise _Opaque
        yield path


def _is_wrapper(value: Any) -> bool:
    """As `jax.jit` and `functools.cache` make. Their own state is only a cache."""
    return not _is_users(type(value).__module__) and hasattr(value, "__wrapped__")


def _package_of(value: Any) -> str:
    is_module = isinstance(value, types.ModuleType)
    name = value.__name__ if is_module else getattr(value, "__module__", None)
    return str(name).partition(".")[0]


def _is_users(module_name: str | None) -> bool:
    """False for the standard library and installed packages, which are not looked into."""
    package = (module_name or "").partition(".")[0]
    if (module := sys.modules.get(module_name or "")) is None or package == "__main__":
        return True
    if (file := getattr(module, "__file__", None)) is None:
        if (parent := sys.modules.get(package)) not in (None, module):
            return _is_users(parent.__name__)
        return package not in sys.stdlib_module_names
    is_installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not (
        is_installed or package == "leapfit" or file.startswith(sysconfig.get_path("stdlib"))
    )
