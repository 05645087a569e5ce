"""A function in the user's own file or module."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from ..core.errors import FileError, InputError, ModelError
from .reading import find


class Function(functools.partial):
    """A worker imports the file for itself, so nothing in it has to survive pickling.

    As a `partial`, it has the function's signature and adds no line to a traceback.
    """

    module: ModuleType
    address: tuple[str, Path]

    def __reduce__(self) -> tuple[Any, ...]:
        return load_function, (*self.address, self.keywords)


def load_function(address: str, folder: Path, kwargs: dict[str, Any] | None = None) -> Function:
    """`address` is FILE.py:FUNCTION or MODULE:FUNCTION, as seen from `folder`."""
    source, name = split_address(address)
    is_file = source.lower().endswith(".py")
    module = _import_file(folder / source) if is_file else _import_module(source, folder)
    if not hasattr(module, name):
        functions = [
            key for key, value in vars(module).items() if callable(value) and key[0] != "_"
        ]
        if not functions:
            raise InputError(f"{source} defines no function. Define {name}(x) in it.")
        name = functions[find(name, functions, f"function in {source} called")]
    if not callable(target := getattr(module, name)):
        raise InputError(f"{name} in {source} is of type {type(target).__name__}. Name a function.")
    function = Function(target, **kwargs or {})
    function.module, function.address = module, (address, folder.absolute())
    return function


def split_address(address: str) -> tuple[str, str]:
    source, _, name = address.strip().rpartition(":")
    if not source or not name.isidentifier():
        example = f"{address.rstrip(':')}:log_prob" if ".py" in address else "model.py:log_prob"
        raise InputError(f"{address!r} names no function. Write it like {example}.")
    return source, name


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise FileError(f"{path} does not exist. Check the path.")
    file = path.resolve()
    # Under its own name, a file called random.py or test.py would displace a library.
    name = f"leapfit_model_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        if spec is None or spec.loader is None:
            raise InputError(f"Python cannot import {path}. End its name with .py.")
        _look_in(file.parent)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            with _running(str(path)):
                spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _import_module(name: str, folder: Path) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{name!r} is neither a .py file nor a module. Write model.py:log_prob.")
    _look_in(folder.absolute())
    with _running(name):
        return importlib.import_module(name)


def _look_in(folder: Path) -> None:
    """As for a script, the files beside it can be imported."""
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


@contextlib.contextmanager
def _running(source: str) -> Iterator[None]:
    """An error in the user's code is shown with their own lines alone."""
    arguments, sys.argv = sys.argv, [source]
    try:
        yield
    except SystemExit:
        raise ModelError(
            f"{source} exits when it is imported. Put its script under "
            "`if __name__ == '__main__':`."
        ) from None
    except Exception as error:
        trace = traceback.TracebackException.from_exception(error)
        machinery = ("<frozen importlib", __file__, importlib.__file__)
        trace.stack[:] = [
            frame for frame in trace.stack if not frame.filename.startswith(machinery)
        ]
        raise ModelError(f"Importing {source} failed:\n\n{''.join(trace.format())}") from None
    finally:
        sys.argv = arguments
