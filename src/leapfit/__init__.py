"""Exact posterior draws from slow black-box models, and normalised densities from tables."""

import importlib.util

import lazy_loader

# Names load on first use, so that a worker process never imports JAX.
# `__init__.pyi` is the one list of what is public.
_load, _, __all__ = lazy_loader.attach_stub(__name__, __file__)

# `import *` and `help` load every listed name. Asked for by name, this one says what to install.
if importlib.util.find_spec("sklearn") is None:
    __all__.remove("DensityEstimator")


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version  # slow to import

        return version("leapfit")
    return _load(name)


def __dir__() -> list[str]:
    return list(__all__)
